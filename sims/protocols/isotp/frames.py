"""The four kinds of ISO-TP frame, and their bytes on classic CAN and on CAN FD."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from virtual_bus.model.frames import CLASSIC_LENGTH, FD_LENGTHS

LONGEST_SHORT_MESSAGE = 0xFFF
"""The greatest length that a first frame gives in 12 bits. A longer message takes 32 bits."""
SEQUENCE_NUMBERS = 16
_LONGEST_SEPARATION_MS = 0x7F
_TENTHS_OF_A_MS = 0xF0
"""An STmin (least time between frames) of F1 to F9 is this number plus the time in tenths of a ms."""


class Kind(IntEnum):
    """The high half of a frame's first byte."""

    SINGLE = 0
    FIRST = 1
    CONSECUTIVE = 2
    FLOW_CONTROL = 3


class FlowStatus(IntEnum):
    CONTINUE = 0
    WAIT = 1
    OVERFLOW = 2


class Malformed(ValueError):
    """The bytes are no ISO-TP frame, so a receiver ignores them."""


class Single(NamedTuple):
    data: bytes


class First(NamedTuple):
    length: int
    """The length of the whole message."""
    data: bytes


class Consecutive(NamedTuple):
    number: int
    data: bytes
    """In the last frame of a message, this includes the padding."""


class FlowControl(NamedTuple):
    status: int
    block_size: int = 0
    st_min: int = 0

    def __bytes__(self) -> bytes:
        return bytes([Kind.FLOW_CONTROL << 4 | self.status, self.block_size, self.st_min])


Frame = Single | First | Consecutive | FlowControl


def parse(data: bytes) -> Frame:
    """Read the bytes of one CAN frame, or raise `Malformed`."""
    if not data:
        raise Malformed("the frame is empty")
    kind, low = divmod(data[0], 16)
    if kind == Kind.SINGLE:
        return _parse_single(low, data)
    if kind == Kind.FIRST:
        return _parse_first(low, data)
    if kind == Kind.CONSECUTIVE:
        return Consecutive(low, data[1:])
    if kind != Kind.FLOW_CONTROL:
        raise Malformed(f"no ISO-TP frame begins with {data[0]:02X}")
    if len(data) < 3:
        raise Malformed(f"a flow control has 3 bytes, not {len(data)}")
    return FlowControl(low, data[1], data[2])


def _parse_single(length: int, data: bytes) -> Single:
    start = 1
    if len(data) > CLASSIC_LENGTH:
        if length:
            raise Malformed("a single frame of more than 8 bytes must begin with 00, and then its length")
        length, start = data[1], 2
    if not 0 < length <= len(data) - start:
        raise Malformed(f"a single frame of {len(data)} bytes cannot hold a message of {length}")
    return Single(data[start : start + length])


def _parse_first(low: int, data: bytes) -> First:
    if len(data) < CLASSIC_LENGTH:
        raise Malformed(f"a first frame has at least 8 bytes, not {len(data)}")
    length, start = low << 8 | data[1], 2
    if not length:
        length, start = int.from_bytes(data[2:6]), 6
        if length <= LONGEST_SHORT_MESSAGE:
            raise Malformed(f"a first frame must give the length {length} in 12 bits, not in 32")
    if length <= _room_in_single(len(data)):
        raise Malformed(f"a message of {length} bytes belongs in a single frame")
    return First(length, data[start:])


def _room_in_single(frame_length: int) -> int:
    return frame_length - 1 if frame_length <= CLASSIC_LENGTH else frame_length - 2


def segment(message: bytes, frame_length: int) -> list[bytes]:
    """Cut a message into frames of at most `frame_length` bytes, with no padding."""
    length = len(message)
    if length < CLASSIC_LENGTH:
        return [bytes([length]) + message]
    if length <= _room_in_single(frame_length):
        return [bytes([0, length]) + message]
    if length <= LONGEST_SHORT_MESSAGE:
        head = (Kind.FIRST << 12 | length).to_bytes(2)
    else:
        head = bytes([Kind.FIRST << 4, 0]) + length.to_bytes(4)
    in_first, in_each = frame_length - len(head), frame_length - 1
    frames = [head + message[:in_first]]
    for number, start in enumerate(range(in_first, length, in_each), 1):
        frames.append(consecutive(number, message[start : start + in_each]))
    return frames


def consecutive(number: int, data: bytes) -> bytes:
    return bytes([Kind.CONSECUTIVE << 4 | number % SEQUENCE_NUMBERS]) + data


def pad(data: bytes, byte: int, at_least: int) -> bytes:
    """Fill a frame to `at_least` bytes, and then to a length that CAN FD has."""
    length = next(length for length in FD_LENGTHS if length >= max(len(data), at_least))
    return data.ljust(length, bytes([byte]))


def separation_s(st_min: int) -> float:
    """The seconds that STmin stands for. A reserved number counts as the longest time."""
    if _TENTHS_OF_A_MS < st_min <= _TENTHS_OF_A_MS + 9:
        return (st_min - _TENTHS_OF_A_MS) / 10_000
    return min(st_min, _LONGEST_SEPARATION_MS) / 1000


def st_min_for(milliseconds: float) -> int:
    """The STmin that is nearest to a time."""
    tenths = round(milliseconds * 10)
    return _TENTHS_OF_A_MS + tenths if 0 < tenths < 10 else round(milliseconds)


def completed_message(last: Consecutive, earlier: Iterable[bytes]) -> bytes | None:
    """The message that ends with the frame `last`, or None if that frame completes no message.

    `earlier` gives the frames that the same sender sent before `last`, newest first.
    """
    pieces, number = [last.data], last.number
    for data in earlier:
        try:
            frame = parse(data)
        except Malformed:
            continue
        if isinstance(frame, FlowControl):
            continue
        number = (number - 1) % SEQUENCE_NUMBERS
        if isinstance(frame, First) and number == 0:
            message = frame.data + b"".join(reversed(pieces))
            is_last = len(message) - len(last.data) < frame.length <= len(message)
            return message[: frame.length] if is_last else None
        if not isinstance(frame, Consecutive) or frame.number != number:
            break
        pieces.append(frame.data)
    return None
