"""The three ways in which Modbus wraps a unit's number and a PDU: RTU, ASCII and TCP."""

import re
from collections.abc import Sequence
from functools import reduce

from virtual_bus.model.framing import Framed, Framer, Lines, Packets, Skipped

_LONGEST_RTU = 256
_FIXED_SIZES = {1: 8, 2: 8, 3: 8, 4: 8, 5: 8, 6: 8, 43: 7}
_COUNT_AT = {15: 6, 16: 6, 23: 10}
"""Where an RTU request says how many bytes of data follow."""
_CRC_STEPS = [reduce(lambda crc, _: crc >> 1 ^ 0xA001 * (crc & 1), range(8), byte) for byte in range(256)]


def _crc(data: bytes) -> int:
    """Over a frame with its own CRC, it is zero."""
    crc = 0xFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRC_STEPS[(crc ^ byte) & 0xFF]
    return crc


class _RtuFramer(Framer):
    """It finds requests by their length and CRC. Silence would not do, for a stepped clock has none."""

    def feed(self, data: bytes) -> Sequence[Framed]:
        data, messages = self.pending + data, list[Framed]()
        used = at = 0
        unfinished = False
        """Whether a request that began earlier may still be on its way, with these bytes as its data."""
        while at + 4 <= len(data):
            end = at + self._size(data, at, first=at == used)
            if end > len(data):
                unfinished = True
            elif at < end and (end == len(data) or not unfinished) and not _crc(data[at:end]):
                messages += [Skipped(data[used:at])] * (at > used) + [data[at:end]]
                used = at = end
                continue
            at += 1
        kept = max(used, len(data) - _LONGEST_RTU)
        self.pending = data[kept:]
        return messages + [Skipped(data[used:kept])] * (kept > used)

    @staticmethod
    def _size(data: bytes, at: int, *, first: bool) -> int:
        """Zero if no request can begin here. One of an unknown function must be all that there is."""
        function = data[at + 1]
        if function in _COUNT_AT:
            head = _COUNT_AT[function] + 1
            return head + sum(data[at + head - 1 : at + head]) + 2
        rest = len(data) - at
        return _FIXED_SIZES.get(function, rest * (first and 0 < function < 0x80 and rest <= _LONGEST_RTU))

    def end(self) -> Sequence[Framed]:
        return [Skipped(self.pending)] if self.pending else []


class Rtu:
    def framer(self) -> Framer:
        return _RtuFramer()

    def unwrap(self, frame: bytes) -> bytes | None:
        """The unit's number and the PDU, or None if the frame is damaged."""
        return None if len(frame) < 4 or _crc(frame) else frame[:-2]

    def wrap(self, message: bytes, request: bytes, *, damaged: bool) -> bytes:
        return message + (_crc(message) ^ damaged).to_bytes(2, "little")


class Ascii(Rtu):
    def framer(self) -> Framer:
        return Lines(b"\r\n", 4096)

    def unwrap(self, frame: bytes) -> bytes | None:
        """A colon begins the frame anew, whatever came before it."""
        found = re.search(rb":((?:[0-9A-Fa-f]{2}){3,255})\Z", frame)
        message = bytes.fromhex(found[1].decode()) if found else b""
        return message[:-1] if message and not sum(message) % 256 else None

    def wrap(self, message: bytes, request: bytes, *, damaged: bool) -> bytes:
        return f":{message.hex().upper()}{-sum(message) % 256 ^ damaged:02X}\r\n".encode()


class Tcp(Rtu):
    def framer(self) -> Framer:
        return Packets(6, lambda header: 6 + int.from_bytes(header[4:]), 260)

    def unwrap(self, frame: bytes) -> bytes | None:
        return frame[6:] if frame[2:4] == b"\0\0" and len(frame) >= 8 else None

    def wrap(self, message: bytes, request: bytes, *, damaged: bool) -> bytes:
        return request[:4] + len(message).to_bytes(2) + message


FRAMINGS = {"rtu": Rtu(), "ascii": Ascii(), "tcp": Tcp()}
