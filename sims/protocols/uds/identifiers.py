"""A data identifier: a named value, and how it turns into bytes and back. The high byte comes first."""

import math
import struct
import sys
from decimal import Decimal
from functools import cached_property
from typing import Any

from pydantic import Field

from virtual_bus import Value
from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.schema import Table

_SIZES = {
    "bool": 1,
    "int8": 1,
    "int16": 2,
    "int32": 4,
    "int64": 8,
    "uint8": 1,
    "uint16": 2,
    "uint32": 4,
    "uint64": 8,
    "float32": 4,
    "float64": 8,
}
_STRINGS = ("text", "bytes")
"""The types whose value is a string: Latin-1 text, or bytes in hexadecimal."""
_LONGEST = 0xFFFF
_LARGEST_FLOAT32 = 3.4028234663852886e38
_FLOAT32_DIGITS = 9
"""This many significant digits are enough to tell any two float32 numbers apart."""


class Identifier(Table):
    name: str = Field(min_length=1)
    id: int = Field(ge=0, le=0xFFFF)
    type: str = "uint16"
    length: int = Field(default=0, ge=0, le=_LONGEST)
    """The length in bytes. For the types `text` and `bytes`, the default is the length of `value`."""
    # The value is the raw number, multiplied by `scale`, plus `offset`.
    scale: float = 1
    offset: float = 0
    unit: str | None = None
    value: Any = None
    writable: bool = False
    read_sessions: list[int] | None = None
    write_sessions: list[int] | None = None
    read_security: int = 0
    write_security: int = 0

    @cached_property
    def size(self) -> int:
        if self.type not in _STRINGS:
            return _SIZES[self.type]
        return self.length or (len(self._string_bytes(self.value)) if isinstance(self.value, str) else 0)

    @property
    def is_string(self) -> bool:
        return self.type in _STRINGS

    def check(self) -> None:
        if self.type not in (*_SIZES, *_STRINGS):
            raise unknown("type", self.type, [*_SIZES, *_STRINGS])
        if not 0 < self.size <= _LONGEST:
            raise BenchError(f'the type {self.type} needs a "length" of 1 to {_LONGEST} bytes')
        if self.length not in (0, self.size):
            raise BenchError(f"length: the type {self.type} takes {self.size} bytes, not {self.length}")
        if not 1e-30 <= abs(self.scale) <= 1e30:
            raise BenchError(f"scale: expected 1e-30 to 1e30, of either sign, found {self.scale:g}")
        if self._is_scaled and (self.is_string or self.type == "bool"):
            raise BenchError(f"the type {self.type} takes no scale or offset")
        if not self.writable and (self.write_sessions is not None or self.write_security):
            raise BenchError("it has rules for writing, so give it writable = true")
        with place("value"):
            self.as_value()

    def as_value(self) -> Value[Any]:
        """A `Value` that accepts only what the identifier can hold.

        It is marked as measured so that it keeps its level across a reset, like data in an EEPROM.
        """
        settings: dict[str, Any] = {"name": self.name, "measured": True}
        make: type[Value[Any]] = Value
        if self.is_string:
            make = _String
            settings["identifier"] = self
        elif self.type != "bool":
            least, most = sorted(map(self._scaled, self._raw_limits))
            settings |= {"unit": self.unit, "minimum": least, "maximum": most}
        blank = make(self.decode(bytes(self.size)), **settings)
        return blank if self.value is None else make(blank.check(self.value), **settings)

    def encode(self, level: Any) -> bytes:
        """Turn a value into bytes. A number that does not fit saturates, as a sensor's reading would."""
        if self.is_string:
            data = self._string_bytes(level)
            if len(data) > self.size:
                raise BenchError(f"expected at most {self.size} bytes, found {len(data)} in {quote(level)}")
            return data.ljust(self.size, b"\0")
        least, most = self._raw_limits
        raw = min(max((level - self.offset) / self.scale if self._is_scaled else level, least), most)
        if self.type.startswith("float"):
            return self._float.pack(raw)
        return int(round(raw)).to_bytes(self.size, signed=least < 0)  # noqa: RUF046 - it may be numpy's

    def decode(self, data: bytes) -> Any:
        if self.type == "text":
            return data.rstrip(b"\0").decode("latin-1")
        if self.type == "bytes":
            return data.hex().upper()
        if self.type == "bool":
            return data != b"\0"
        if not self.type.startswith("float"):
            return self._scaled(int.from_bytes(data, signed=self.type.startswith("int")))
        (raw,) = self._float.unpack(data)
        # Take the fewest digits that give the same bytes: 0.1, and not 0.10000000149.
        # A number near the largest float32 is left as it is, because rounding it up would overflow.
        if self.type == "float32" and abs(raw) < _LARGEST_FLOAT32 / 2:
            shortened = (float(f"{raw:.{digits}g}") for digits in range(1, _FLOAT32_DIGITS + 1))
            raw = next(number for number in shortened if self._float.pack(number) == data)
        return self._scaled(raw)

    def _string_bytes(self, text: str) -> bytes:
        try:
            return text.encode("latin-1") if self.type == "text" else bytes.fromhex(text)
        except ValueError:
            wanted = "Latin-1 text" if self.type == "text" else 'bytes in hexadecimal, such as "01 A2"'
            raise BenchError(f"expected {wanted}, found {quote(text)}") from None

    @property
    def _float(self) -> struct.Struct:
        return struct.Struct(">f" if self.type == "float32" else ">d")

    @property
    def _is_scaled(self) -> bool:
        return self.scale != 1 or self.offset != 0

    @property
    def _raw_limits(self) -> tuple[float, float]:
        if self.type.startswith("float"):
            most = _LARGEST_FLOAT32 if self.type == "float32" else sys.float_info.max
            return -most, most
        count = 256**self.size
        return (-count // 2, count // 2 - 1) if self.type.startswith("int") else (0, count - 1)

    def _scaled(self, raw: float) -> float:
        if not self._is_scaled or not math.isfinite(raw):
            return raw
        # With `Decimal`, 3 steps of 0.1 give 0.3, where floats would give 0.30000000000000004.
        return float(Decimal(str(raw)) * Decimal(str(self.scale)) + Decimal(str(self.offset)))


class _String(Value[str]):
    def __init__(self, default: str, identifier: Identifier, **settings: Any) -> None:
        super().__init__(default, **settings)
        self._identifier = identifier

    def check(self, found: Any) -> str:
        text = super().check(found)
        self._identifier.encode(text)
        return text
