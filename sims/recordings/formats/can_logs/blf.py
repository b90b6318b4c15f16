"""Reads Vector's binary log (BLF), in which one stream of objects is split across containers.

python-can decodes each frame. We step from object to object ourselves, because python-can's reader skips
objects and stops early without saying so, and unpacks a container of any size.

This module alone uses private names of python-can: `_parse_data` and `_flush`.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import IO

from can.io.blf import BLFReader, BLFWriter

from sims.recordings.formats.can_logs.items import (
    ERROR_FRAME,
    MARKED_AS_CUT,
    STOPS_SHORT,
    Item,
    Logged,
    Loss,
    NoFrame,
)
from sims.recordings.formats.can_logs.packing import check_expansion
from virtual_bus.model.frames import CanFrame

_LARGEST_BLOCK = 16 << 20

_FILE = struct.Struct("<4sL8xQ8xL36x")  # Signature, header size, file size, count of objects.
_OBJECT = struct.Struct("<4sHHLL")  # Signature, header size and version, size, type.
_TIME = struct.Struct("<16xL4xQ")  # Unit, time.
_CONTAINER = struct.Struct("<16xH6xL4x")  # Compression, unpacked size.
_TEN_MICROSECONDS = 1
"""The code that says that an object's time is in units of 10 µs. Any other code means nanoseconds."""

# The types of objects.
_CONTAINER_TYPE = 10
_FRAMES = (1, 73, 86, 100, 101)
"""python-can decodes these: CAN_MESSAGE, CAN_ERROR_EXT, CAN_MESSAGE2, CAN_FD_MESSAGE, CAN_FD_MESSAGE_64."""
_ERRORS = (2, 104)
"""The error frames that python-can does not decode."""
_EVENTS = {
    **dict.fromkeys((31, 44, 74), "bus status"),
    **dict.fromkeys((6, 7, 8, 9, 72), "variable"),
    **dict.fromkeys((65, 92, 96), "comment"),
    3: "overload condition",
    4: "bus statistic",
    5: "trigger",
    115: "restore point",
}


def read_blf(file: IO[bytes]) -> Iterator[Item]:
    """Yield one item for each object in the file."""
    head = file.read(_FILE.size)
    if len(head) < _FILE.size or not head.startswith(b"LOGG"):
        raise ValueError("it has no BLF header")
    _, header_size, file_size, promised = _FILE.unpack(head)
    if not _FILE.size <= header_size <= _LARGEST_BLOCK:
        raise ValueError("its header is damaged")
    file.read(header_size - _FILE.size)
    decoder = BLFReader(io.BytesIO(head))
    count = 0
    unpacked = 0
    stream = b""  # The unpacked bytes that are not yet a whole object.
    whole = True
    for content, whole in _contents(file):  # noqa: B007
        unpacked += len(content)
        check_expansion(unpacked, file.tell())
        stream += content
        at = 0
        # The 4 extra bytes allow for padding before the object's header.
        while len(stream) - at >= _OBJECT.size + 4:
            start = stream.find(b"LOBJ", at, at + 8)  # Some types are padded.
            size = _size(stream[start : start + _OBJECT.size] if start >= 0 else b"")
            if start + size > len(stream):
                break
            count += 1
            at = start + size
            yield _item(stream[start:at], decoder)
        stream = stream[at:]
    if not whole or stream.strip(b"\0") or file.tell() < file_size or count < promised:
        yield STOPS_SHORT
    elif file_size <= header_size:
        yield Loss("the file was never closed, so it may stop short")


def flush_blf(writer: BLFWriter) -> None:
    """Write out the current container. python-can holds back 128 KiB, which a killed process would lose."""
    writer._flush()  # noqa: SLF001


def _size(head: bytes) -> int:
    """The size in bytes of the object that begins with `head`, including that header."""
    if not head.startswith(b"LOBJ"):
        raise ValueError("no object begins where one should")
    _, _, _, size, _ = _OBJECT.unpack(head)
    if not _OBJECT.size <= size <= _LARGEST_BLOCK:
        raise ValueError(
            f"an object takes {_OBJECT.size} bytes to {_LARGEST_BLOCK >> 20} MiB, not {size} bytes"
        )
    return int(size)


def _contents(file: IO[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield the content of each container, and whether that content is complete."""
    while head := file.read(_OBJECT.size):
        if head == b"\0":
            raise ValueError(MARKED_AS_CUT)
        if len(head) < _OBJECT.size or not any(head):  # A power cut can leave zeros.
            yield b"", False
            return
        size = _size(head)
        block = head + file.read(size - len(head))
        file.read(size % 4)  # This is BLF's padding, though it does not always reach a multiple of four.
        whole = len(block) == size
        *_, kind = _OBJECT.unpack(head)
        if kind != _CONTAINER_TYPE:
            yield block, whole
        elif len(block) < _CONTAINER.size and not whole:
            yield b"", False
        else:
            yield _unpacked(block, whole=whole), whole


def _unpacked(block: bytes, *, whole: bool) -> bytes:
    try:
        compression, _ = _CONTAINER.unpack_from(block)
        if not compression:
            return block[_CONTAINER.size :]
        unpacker = zlib.decompressobj()
        content = unpacker.decompress(block[_CONTAINER.size :], _LARGEST_BLOCK + 1)
    except (zlib.error, struct.error):
        raise ValueError("its container is damaged") from None
    if len(content) > _LARGEST_BLOCK:
        raise ValueError(f"a container may hold at most {_LARGEST_BLOCK >> 20} MiB")
    # A whole container must hold all of its compressed data. An object's signature after that data means that
    # the container's size is wrong, and has taken in the next object.
    if whole and (not unpacker.eof or b"LOBJ" in unpacker.unused_data):
        raise ValueError("its container is damaged")
    return content


def _item(block: bytes, decoder: BLFReader) -> Item:
    _, header_size, version, _, kind = _OBJECT.unpack_from(block)
    if kind in _EVENTS:
        return NoFrame(_EVENTS[kind])
    if kind not in (*_FRAMES, *_ERRORS) or version not in (1, 2):
        return Loss("this object is not understood, and is left out", f"type {kind}, version {version}")
    try:
        unit, time = _TIME.unpack_from(block)
        microseconds = time * 10 if unit == _TEN_MICROSECONDS else (time + 500) // 1000
        if kind in _ERRORS:  # The first byte after the header is the channel.
            return Logged(microseconds, str(block[header_size]), ERROR_FRAME)
        message = next(decoder._parse_data(block))  # noqa: SLF001
    except (struct.error, IndexError):
        raise ValueError("it is too short for a frame") from None
    channel = str(int(str(message.channel)) + 1)  # python-can counts from 0, and Vector's tools from 1.
    return Logged(
        microseconds, channel, CanFrame.from_message(message).checked(), transmitted=not message.is_rx
    )
