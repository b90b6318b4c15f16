"""A picture of an oscilloscope's screen, with its grid and its traces, as a PNG or a BMP file."""

import struct
import zlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from sims.instruments.scope_record import Record

_WIDTH = 800
_HEIGHT = 480
# A pixel is an index into the palette: the background, the four channels, and the grid.
_COLOURS = np.array([[0, 0, 0], [255, 255, 0], [0, 255, 0], [80, 120, 255], [255, 0, 160], [90, 90, 90]])
_GRID = 5

Pixels = NDArray[np.uint8]


def picture(records: Mapping[int, Record], file_format: str, *, grey: bool) -> bytes:
    """The file, where `file_format` is "PNG", "BMP" or "BMP8bit"."""
    colours = np.repeat(_COLOURS.mean(axis=1, keepdims=True), 3, axis=1) if grey else _COLOURS
    palette = colours.astype(np.uint8)
    pixels = _draw(records)
    if file_format == "PNG":
        return _png(pixels, palette)
    return _bmp(pixels, palette, indexed=file_format == "BMP8bit")


def _draw(records: Mapping[int, Record]) -> Pixels:
    pixels = np.zeros((_HEIGHT, _WIDTH), np.uint8)
    pixels[:: _HEIGHT // 8] = _GRID
    pixels[:, :: _WIDTH // 10] = _GRID
    rows = np.arange(_HEIGHT)[:, np.newaxis]
    for channel, record in records.items():
        heights = (record.volts(_WIDTH) - record.offset_v) / record.range_v
        trace = np.rint((0.5 - heights) * _HEIGHT).clip(0, _HEIGHT - 1)
        # Each column is filled from its own point to the next, so that an edge shows as a line.
        following = np.append(trace[1:], trace[-1:])
        is_lit = (rows >= np.minimum(trace, following)) & (rows <= np.maximum(trace, following))
        pixels[:, : len(trace)][is_lit] = channel
    return pixels


def _png(pixels: Pixels, palette: Pixels) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", _WIDTH, _HEIGHT, 8, 3, 0, 0, 0)  # Eight bits, with a palette.
    rows = np.pad(pixels, ((0, 0), (1, 0)))  # Each row begins with 0, for "no filter".
    chunks = {
        b"IHDR": header,
        b"PLTE": palette.tobytes(),
        b"IDAT": zlib.compress(rows.tobytes()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(kind, data) for kind, data in chunks.items())


def _bmp(pixels: Pixels, palette: Pixels, *, indexed: bool) -> bytes:
    blue_first = palette[:, ::-1]
    bottom_up = pixels[::-1]
    table = np.pad(blue_first, ((0, 0), (0, 1))).tobytes() if indexed else b""
    data = (bottom_up if indexed else blue_first[bottom_up]).tobytes()
    bits = 8 if indexed else 24
    info = struct.pack("<IiiHHIIiiII", 40, _WIDTH, _HEIGHT, 1, bits, 0, len(data), 0, 0, len(table) // 4, 0)
    offset = 14 + len(info) + len(table)
    return struct.pack("<2sIII", b"BM", offset + len(data), 0, offset) + info + table + data
