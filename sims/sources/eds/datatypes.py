"""The basic data types of CiA 301 §7.1, and how each is written in a data sheet and on the bus."""

import math
import re
import struct
import sys
from typing import Any

from sims.sources.eds.aborts import Code, require
from virtual_bus.errors import quote

_LARGEST_SINGLE = 3.4028234663852886e38


def whole_number(text: str) -> int:
    """Read a number as CiA 306 writes it: in decimal, in hexadecimal after 0x, or in octal after 0."""
    try:
        return int(text, 8 if re.fullmatch("[+-]?0[0-9]+", text) else 0)
    except ValueError:
        raise ValueError(f"{quote(text)} is not a whole number") from None


def _is_hexadecimal(text: str) -> bool:
    return text.lower().startswith("0x")


class DataType:
    bits = 0
    """The size of a number. It is 0 for a string, whose length varies."""
    lowest: float = -math.inf
    highest: float = math.inf

    @property
    def size(self) -> int:
        return self.bits // 8

    def parse(self, text: str) -> Any:
        """The level for a data sheet's text, which may be empty. Invalid text raises ValueError."""
        raise NotImplementedError

    def encode(self, level: Any) -> bytes:
        raise NotImplementedError

    def decode(self, data: bytes) -> Any:
        """The level for bytes of the right length. Bytes that stand for no level raise `Abort`."""
        raise NotImplementedError


class Integer(DataType):
    def __init__(self, bits: int, *, signed: bool = False) -> None:
        self.bits = bits
        self.signed = signed
        self.lowest = -(1 << bits - 1) if signed else 0
        self.highest = self.lowest + (1 << bits) - 1

    def parse(self, text: str) -> int:
        number = whole_number(text or "0")
        is_twos_complement = self.signed and _is_hexadecimal(text) and self.highest < number < 1 << self.bits
        return number - (1 << self.bits) if is_twos_complement else number

    def encode(self, level: int) -> bytes:
        return level.to_bytes(self.size, "little", signed=self.signed)

    def decode(self, data: bytes) -> int:
        return int.from_bytes(data, "little", signed=self.signed)


class Boolean(DataType):
    bits = 8

    def parse(self, text: str) -> bool:
        number = whole_number(text or "0")
        if number not in (0, 1):
            raise ValueError(f"{quote(text)} is neither 0 nor 1")
        return bool(number)

    def encode(self, level: bool) -> bytes:
        return bytes([bool(level)])

    def decode(self, data: bytes) -> bool:
        require(data[0] <= 1, Code.INVALID_VALUE, "a BOOLEAN is 0 or 1")
        return bool(data[0])


class Real(DataType):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.highest = _LARGEST_SINGLE if bits == 32 else sys.float_info.max
        self.lowest = -self.highest
        self._format = struct.Struct("<f" if bits == 32 else "<d")

    def parse(self, text: str) -> float:
        try:
            if _is_hexadecimal(text):  # Some editors write the number's bits.
                return float(self._format.unpack(int(text, 16).to_bytes(self.size, "little"))[0])
            return float(text or "0")
        except (ValueError, OverflowError):
            raise ValueError(f"{quote(text)} is not a number") from None

    def encode(self, level: float) -> bytes:
        return self._format.pack(level)

    def decode(self, data: bytes) -> float:
        level: float = self._format.unpack(data)[0]
        require(math.isfinite(level), Code.INVALID_VALUE, "the number is not finite")
        return level


class Text(DataType):
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding

    def parse(self, text: str) -> str:
        return text

    def encode(self, level: str) -> bytes:
        return level.encode(self._encoding, errors="replace")

    def decode(self, data: bytes) -> str:
        return data.decode(self._encoding, errors="replace")


class Octets(DataType):
    """Any bytes. Their level is hexadecimal text."""

    def parse(self, text: str) -> str:
        try:
            return self.decode(bytes.fromhex(text.lower().removeprefix("0x")))
        except ValueError:
            raise ValueError(f"{quote(text)} is not pairs of hexadecimal digits") from None

    def encode(self, level: str) -> bytes:
        return bytes.fromhex(level)

    def decode(self, data: bytes) -> str:
        return data.hex().upper()


UNSIGNED8 = Integer(8)
DOMAIN = Octets()

DATA_TYPES: dict[int, DataType] = {
    0x01: Boolean(),
    0x02: Integer(8, signed=True),
    0x03: Integer(16, signed=True),
    0x04: Integer(32, signed=True),
    0x05: UNSIGNED8,
    0x06: Integer(16),
    0x07: Integer(32),
    0x08: Real(32),
    0x09: Text("latin-1"),  # VISIBLE_STRING
    0x0A: Octets(),  # OCTET_STRING
    0x0B: Text("utf-16-le"),  # UNICODE_STRING
    0x0C: Integer(48),  # TIME_OF_DAY
    0x0D: Integer(48),  # TIME_DIFFERENCE
    0x0F: DOMAIN,
    0x10: Integer(24, signed=True),
    0x11: Real(64),
    0x12: Integer(40, signed=True),
    0x13: Integer(48, signed=True),
    0x14: Integer(56, signed=True),
    0x15: Integer(64, signed=True),
    0x16: Integer(24),
    0x18: Integer(40),
    0x19: Integer(48),
    0x1A: Integer(56),
    0x1B: Integer(64),
}
