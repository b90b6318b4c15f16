"""Where a DBC signal lies in a payload. cantools cannot pack signals that overlap, so they are packed here.

A payload is handled as one little-endian integer.
"""

import struct
from typing import Any

from cantools.database import Signal

_FLOATS = {16: struct.Struct("<e"), 32: struct.Struct("<f"), 64: struct.Struct("<d")}
FLOAT_LENGTHS = tuple(_FLOATS)


def _shift(signal: Signal, size: int) -> int:
    """The place of the lowest bit, if a payload of `size` bytes is read in the signal's own byte order."""
    if signal.byte_order == "little_endian":
        return signal.start
    byte, bit = divmod(signal.start, 8)  # A big-endian signal's start is its highest bit.
    return 8 * (size - 1 - byte) + bit - (signal.length - 1)


def fits(signal: Signal, size: int) -> bool:
    return signal.start >= 0 and 0 <= _shift(signal, size) <= 8 * size - signal.length


class Bits:
    def __init__(self, signal: Signal, size: int) -> None:
        self._size = size
        self._length = signal.length
        self._ones = (1 << signal.length) - 1
        self._shift = _shift(signal, size)
        self._is_signed = signal.is_signed
        self._float = _FLOATS[signal.length] if signal.is_float else None
        self.is_big_endian = signal.byte_order == "big_endian"
        self.mask = self._in_own_order(self._ones << self._shift)

    def _in_own_order(self, payload: int) -> int:
        """Reverse the bytes if the signal is big-endian. Doing so twice gives the payload back."""
        return int.from_bytes(payload.to_bytes(self._size, "little")) if self.is_big_endian else payload

    def put(self, payload: int, raw: Any) -> int:
        if self._float:
            raw = int.from_bytes(self._float.pack(raw), "little")
        bits: int = (raw & self._ones) << self._shift
        if self.is_big_endian:
            bits = self._in_own_order(bits)
        return payload & ~self.mask | bits

    def unsigned(self, payload: int) -> int:
        return self._in_own_order(payload & self.mask) >> self._shift

    def get(self, payload: int) -> Any:
        raw = self.unsigned(payload)
        if self._float:
            return self._float.unpack(raw.to_bytes(self._float.size, "little"))[0]
        if self._is_signed and raw >> (self._length - 1):
            return raw - (1 << self._length)
        return raw
