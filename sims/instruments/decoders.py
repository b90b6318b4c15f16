"""UART, I²C and SPI frames out of logic levels. A line is an array of booleans, and time is its index."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Line = NDArray[np.bool_]


class Frame(NamedTuple):
    start: int
    end: int
    payload: bytes
    status: str
    address: int = -1
    direction: str = "none"


def _edges(line: Line, *, rising: bool) -> NDArray[np.intp]:
    """The first sample after each edge."""
    return np.flatnonzero((line[1:] != line[:-1]) & (line[1:] == rising)) + 1


def _number(bits: Sequence[bool]) -> int:
    """The most significant bit is first."""
    return sum(bit << place for place, bit in enumerate(reversed(bits)))


def uart(
    rx: Line, bit_samples: float, data_bits: int, parity: Literal["NONE", "EVEN", "ODD"], stop_bits: float
) -> Iterator[Frame]:
    """A frame for each character. The line idles high, and each bit is read in its middle."""
    last, first_stop = len(rx) - 1, 1 + data_bits + (parity != "NONE")
    middles = np.append(np.arange(first_stop + 1) + 0.5, first_stop + stop_bits - 0.5) * bit_samples
    busy_until = 0
    if not rx[0]:
        yield Frame(0, int(rx.argmax()) or last, b"", "truncated")
    for start in _edges(rx, rising=False).tolist():
        if start <= busy_until or rx[min(start + int(middles[0]), last)]:
            continue  # It is an edge inside a character, or a glitch.
        if (busy_until := start + int(middles[-1])) > last:
            yield Frame(start, last, b"", "truncated")
            return
        bits = rx[start + middles.astype(int)].tolist()
        status = "ok" if all(bits[first_stop:]) else "framing"
        if status == "ok" and parity != "NONE" and sum(bits[1:first_stop]) % 2 != (parity == "ODD"):
            status = "parity"
        payload = _number(bits[data_bits:0:-1]).to_bytes(1 + (data_bits > 8))
        yield Frame(start, min(start + round((first_stop + stop_bits) * bit_samples), last), payload, status)


def i2c(scl: Line, sda: Line) -> Iterator[Frame]:
    """A frame from each START to the STOP or repeated START. Addresses have seven bits."""
    last, clocks = len(scl) - 1, _edges(scl, rising=True)
    conditions = (np.flatnonzero((sda[1:] != sda[:-1]) & scl[1:] & scl[:-1]) + 1).tolist()
    if len(clocks) and clocks[0] < (first := conditions[0] if conditions else last):
        yield Frame(0, first, b"", "truncated")
    for start, end in zip(conditions, [*conditions[1:], len(scl)], strict=False):
        if sda[start]:
            continue  # It is a STOP.
        bits = sda[clocks[slice(*clocks.searchsorted([start, end]))]].tolist()
        octets = bytes(_number(bits[at : at + 8]) for at in range(0, len(bits) - 7, 9))
        if not octets:
            yield Frame(start, min(end, last), b"", "truncated")
            continue
        reading, refused = octets[0] & 1, bits[8::9]
        if reading and len(refused) > 1:
            refused.pop()  # A controller ends a read by not acknowledging its last byte.
        # The clock rises once more ahead of a STOP or a repeated START.
        status = "truncated" if end > last or len(bits) % 9 > 1 else "nack" if any(refused) else "ok"
        yield Frame(start, min(end, last), octets[1:], status, octets[0] >> 1, "read" if reading else "write")


def spi(
    clk: Line, cs: Line, data: dict[str, Line], mode: int, word_bits: int, *, lsb_first: bool
) -> Iterator[Frame]:
    """For each time that `cs` is low, a frame of each line in `data`. `mode` is twice CPOL, plus CPHA."""
    last, clocks = len(clk) - 1, _edges(clk, rising=mode in (0, 3))
    bounds = np.flatnonzero(np.diff(cs, prepend=True, append=True)).tolist()
    for start, end in zip(bounds[::2], bounds[1::2], strict=True):
        taken = clocks[slice(*clocks.searchsorted([start, end]))]
        # Where the capture has missed the start, it cannot tell where a word begins.
        whole = len(taken) - len(taken) % word_bits if start else 0
        status = "ok" if start and end <= last and whole == len(taken) else "truncated"
        for direction, line in data.items():
            words = line[taken[:whole]].reshape(-1, word_bits)
            payload = np.packbits(words[:, ::-1] if lsb_first else words).tobytes()
            yield Frame(start, min(end, last), payload, status, direction=direction)
