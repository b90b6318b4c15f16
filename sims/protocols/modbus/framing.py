"""The three ways in which Modbus wraps a unit's number and a PDU: RTU, ASCII and TCP."""

import re
from collections.abc import Sequence
from typing import Protocol

from virtual_bus.model.framing import Framed, Framer, Lines, Packets, Skipped

_CRC_SIZE = 2
_CRC_POLYNOMIAL = 0xA001
_SHORTEST_RTU, _LONGEST_RTU = 4, 256
_LONGEST_ASCII_LINE = 4096
_TCP_HEADER_SIZE, _SHORTEST_TCP, _LONGEST_TCP = 6, 8, 260
"""The header is a transaction ID, a protocol ID and the length of the rest, of two bytes each."""
_MODBUS_PROTOCOL_ID = b"\0\0"
_REQUEST_FUNCTIONS = range(1, 0x80)
_FIXED_SIZES = {1: 8, 2: 8, 3: 8, 4: 8, 5: 8, 6: 8, 43: 7}
"""By function code, the size of an RTU request that always has the same size."""
_COUNT_AT = {15: 6, 16: 6, 23: 10}
"""By function code, where an RTU request says how many bytes of data follow."""


def _crc_step(crc: int) -> int:
    for _ in range(8):
        crc = (crc >> 1) ^ _CRC_POLYNOMIAL if crc & 1 else crc >> 1
    return crc


_CRC_STEPS = [_crc_step(byte) for byte in range(256)]


def _crc(data: bytes) -> int:
    """Return the Modbus CRC of `data`. It is zero for a frame that ends in its own correct CRC."""
    crc = 0xFFFF
    for byte in data:
        crc = (crc >> 8) ^ _CRC_STEPS[(crc ^ byte) & 0xFF]
    return crc


def _sent_checksum(correct: int, damaged: bool) -> int:
    return correct ^ 1 if damaged else correct


def _known_size(data: bytes, at: int) -> int:
    """The size of the RTU request that begins at `at`, or zero if we do not know its function."""
    function = data[at + 1]
    if function not in _COUNT_AT:
        return _FIXED_SIZES.get(function, 0)
    head_size = _COUNT_AT[function] + 1
    has_count_arrived = at + head_size <= len(data)
    count = data[at + _COUNT_AT[function]] if has_count_arrived else 0
    return head_size + count + _CRC_SIZE


def _unknown_size(data: bytes, at: int) -> int:
    """The size of an RTU request of an unknown function, or zero if no request can begin at `at`.

    Such a request is taken to end where the input ends.
    """
    rest = len(data) - at
    return rest if data[at + 1] in _REQUEST_FUNCTIONS and rest <= _LONGEST_RTU else 0


class _RtuFramer(Framer):
    """Finds requests by their length and CRC.

    On a real line, a silence separates RTU frames. On a stepped clock, no time need pass between them.
    """

    def __init__(self, unit: int) -> None:
        self._unit = unit

    def feed(self, data: bytes) -> Sequence[Framed]:
        data = self.pending + data
        messages: list[Framed] = []
        used = at = 0
        # The units of requests that seem to begin before `at` and have not fully arrived.
        # The bytes at `at` may be only the data of such a request.
        unfinished: set[int] = set()
        while at + _SHORTEST_RTU <= len(data):
            size = _known_size(data, at)
            # Try an unknown function. A CRC alone is weak evidence, so after stray bytes the request must
            # also be for this unit, and must not lie inside an unfinished request for this unit.
            if not size and (at == used or (data[at] == self._unit and self._unit not in unfinished)):
                size = _unknown_size(data, at)
            end = at + size
            if end > len(data):
                unfinished.add(data[at])
            # A frame that follows the start of an unfinished request may be only that request's data, so it
            # counts only if it ends where the input ends.
            elif size and (end == len(data) or not unfinished) and _crc(data[at:end]) == 0:
                if at > used:
                    messages.append(Skipped(data[used:at]))
                messages.append(data[at:end])
                used = at = end
                continue
            at += 1
        # Unused bytes wait for more input, unless they are too far back to be part of a request.
        kept = max(used, len(data) - _LONGEST_RTU)
        self.pending = data[kept:]
        if kept > used:
            messages.append(Skipped(data[used:kept]))
        return messages

    def end(self) -> Sequence[Framed]:
        return [Skipped(self.pending)] if self.pending else []


class Framing(Protocol):
    """A framing turns a message (a unit's number and a PDU) into the frame on the wire, and back."""

    def framer(self, unit: int) -> Framer:
        """A framer that cuts the input of this unit into frames."""

    def unwrap(self, frame: bytes) -> bytes | None:
        """The message in the frame, or None if the frame is damaged."""

    def wrap(self, message: bytes, request: bytes, *, damaged: bool) -> bytes:
        """The frame of a reply to the frame `request`. If `damaged`, its checksum is wrong."""


class Rtu:
    def framer(self, unit: int) -> Framer:
        return _RtuFramer(unit)

    def unwrap(self, frame: bytes) -> bytes | None:
        return frame[:-_CRC_SIZE] if len(frame) >= _SHORTEST_RTU and _crc(frame) == 0 else None

    def wrap(self, message: bytes, request: bytes, *, damaged: bool) -> bytes:
        return message + _sent_checksum(_crc(message), damaged).to_bytes(_CRC_SIZE, "little")


class Ascii:
    def framer(self, unit: int) -> Framer:
        return Lines(b"\r\n", _LONGEST_ASCII_LINE)

    def unwrap(self, frame: bytes) -> bytes | None:
        """Return the message after the last colon, or None if it is malformed or its checksum is wrong."""
        # A frame has 3 to 255 bytes: the unit, a PDU of 1 to 253 bytes, and the checksum (LRC).
        found = re.search(rb":((?:[0-9A-Fa-f]{2}){3,255})\Z", frame)
        message = bytes.fromhex(found[1].decode()) if found else b""
        return message[:-1] if message and sum(message) % 256 == 0 else None

    def wrap(self, message: bytes, request: bytes, *, damaged: bool) -> bytes:
        lrc = _sent_checksum(-sum(message) % 256, damaged)
        return f":{message.hex().upper()}{lrc:02X}\r\n".encode()


class Tcp:
    def framer(self, unit: int) -> Framer:
        return Packets(
            _TCP_HEADER_SIZE, lambda header: _TCP_HEADER_SIZE + int.from_bytes(header[-2:]), _LONGEST_TCP
        )

    def unwrap(self, frame: bytes) -> bytes | None:
        is_modbus = frame[2:4] == _MODBUS_PROTOCOL_ID and len(frame) >= _SHORTEST_TCP
        return frame[_TCP_HEADER_SIZE:] if is_modbus else None

    def wrap(self, message: bytes, request: bytes, *, damaged: bool) -> bytes:
        transaction_id = request[:2]
        return transaction_id + _MODBUS_PROTOCOL_ID + len(message).to_bytes(2) + message


FRAMINGS: dict[str, Framing] = {"rtu": Rtu(), "ascii": Ascii(), "tcp": Tcp()}
