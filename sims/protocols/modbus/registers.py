"""A named value in one of Modbus's four tables, and how it turns into 16-bit words and back."""

import math
import struct
import sys
from collections.abc import Iterable
from decimal import Decimal
from functools import cache, cached_property
from typing import Any, Literal

from pydantic import Field

from virtual_bus import Value
from virtual_bus.errors import BenchError, quote
from virtual_bus.schema import Table

TableName = Literal["coil", "discrete", "input", "holding"]
BIT_TABLES = ("coil", "discrete")
FORMATS = {
    "bool": "H",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
    "text": "s",
}
"""Each type's format character in `struct`."""
WORD_BITS = 16
TABLE_SIZE = 0x10000
_LONGEST_READ = 125
"""How many registers one request can read."""
_LARGEST_FLOAT32 = 3.4028234663852886e38
_FLOAT32_DIGITS = 9
"""This many significant digits are enough to tell any two float32 numbers apart."""


def registers_for_bytes(count: int) -> int:
    return math.ceil(count / 2)


class _Text(Value[str]):
    def __init__(self, default: str, room: int, **settings: Any) -> None:
        super().__init__(default, **settings)
        self._room = room

    def check(self, found: Any) -> str:
        text = super().check(found)
        if len(text) > self._room or max(text, default="") > "\xff":
            raise BenchError(f"expected at most {self._room} characters of Latin-1, found {quote(text)}")
        return text


class Register(Table):
    name: str = Field(min_length=1)
    table: TableName
    address: int = Field(ge=0, lt=TABLE_SIZE)
    type: str
    length: int = Field(0, ge=0, le=_LONGEST_READ)
    """The length in registers. Only text needs one."""
    word_order: Literal["big", "little"] = "big"
    bit: int = Field(0, ge=0, lt=WORD_BITS)
    bits: int = Field(WORD_BITS, ge=1, le=WORD_BITS)
    """A field within one register has this many bits, of which `bit` is the lowest."""
    # The value is the raw number in the registers, multiplied by `scale` and divided by `divisor`.
    scale: float = 1
    divisor: float = 1
    unit: str | None = None
    # This is the starting value. Without one, the registers start as zeros.
    value: Any = None

    @property
    def _struct(self) -> struct.Struct:
        return _struct_of(self.type, self.length)

    @cached_property
    def size(self) -> int:
        """How many addresses the value takes."""
        return self._struct.size // 2

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + self.size)

    @property
    def is_field(self) -> bool:
        """Whether the value takes only some bits of one register."""
        return self.bits < WORD_BITS

    @property
    def mask(self) -> int:
        """The mask of the bits that the value occupies in each of its words."""
        return ((1 << self.bits) - 1) << self.bit

    @property
    def _step(self) -> float:
        return self.scale / self.divisor

    def check(self) -> None:
        for key, factor in (("scale", self.scale), ("divisor", self.divisor)):
            if not 1e-30 <= abs(factor) <= 1e30:
                raise BenchError(f"{key}: expected 1e-30 to 1e30, of either sign, found {factor:g}")
        if self.bit + self.bits > WORD_BITS:
            raise BenchError(f"{self.bits} bits from bit {self.bit} do not fit in a register")
        if self.is_field and (self.table in BIT_TABLES or self.type not in ("bool", "int16", "uint16")):
            raise BenchError("only a bool, int16 or uint16 in a register can be a field of bits")
        if self.table in BIT_TABLES and self.type != "bool":
            raise BenchError(f'the {self.table} table holds bits, so the type must be "bool"')
        if not self.size:
            raise BenchError('text needs a "length", in registers of two characters each')
        if self.length not in (0, self.size):
            raise BenchError(f"length: the type {self.type} takes {self.size} registers, not {self.length}")
        if self.address + self.size > TABLE_SIZE:
            raise BenchError("it ends past the last address, 65535")

    def changed(self, **fields: Any) -> "Register":
        """A copy with these fields changed. pydantic's `model_copy` would keep stale cached properties."""
        return Register(**self.model_dump() | fields)

    @cached_property
    def as_value(self) -> Value[Any]:
        """A `Value` that accepts only what the register can hold."""
        settings: dict[str, Any] = {"name": self.name, "measured": self.table in ("discrete", "input")}
        make: type[Value[Any]] = _Text if self.type == "text" else Value
        if self.type == "text":
            settings["room"] = 2 * self.size
        elif self.type != "bool":
            least, most = sorted(map(self._scaled, self._raw_limits))
            resolution = None if self._step == 1 or "float" in self.type else abs(self._step)
            settings |= {"unit": self.unit, "minimum": least, "maximum": most, "resolution": resolution}
        blank = make(self.decode([0] * self.size), **settings)
        return blank if self.value is None else make(blank.check(self.value), **settings)

    def encode(self, value: Any) -> list[int]:
        """Turn a value into words. A number that does not fit saturates, as a sensor's reading would."""
        if self.type == "text":
            return _words(self._struct.pack(value.encode("latin-1", "replace")))
        least, most = self._raw_limits
        raw = min(max(value if self._step == 1 else value / self._step, least), most)
        if self.is_field:
            return [(round(raw) << self.bit) & self.mask]
        words = _words(self._struct.pack(raw if "float" in self.type else round(raw)))
        return words if self.word_order == "big" else words[::-1]

    def decode(self, words: list[int]) -> Any:
        ordered = words if self.word_order == "big" or self.type == "text" else words[::-1]
        data = struct.pack(f">{len(words)}H", *ordered)
        (raw,) = self._struct.unpack(data)
        if self.is_field:
            raw = (raw & self.mask) >> self.bit
            if raw > self._raw_limits[1]:  # The sign bit is set.
                raw -= 1 << self.bits
        if self.type == "bool":
            return bool(raw)
        if self.type == "text":
            return raw.rstrip(b"\0").decode("latin-1")
        # Take the fewest digits that give the same bytes: 0.1, and not 0.10000000149.
        # Near the largest float32, rounding up would overflow.
        if self.type == "float32" and abs(raw) < _LARGEST_FLOAT32 / 2:
            shortened = (float(f"{raw:.{digits}g}") for digits in range(1, _FLOAT32_DIGITS + 1))
            raw = next(number for number in shortened if self._struct.pack(number) == data)
        return self._scaled(raw)

    @property
    def _raw_limits(self) -> tuple[float, float]:
        return _limits_of(self.type, self.bits * self.size)

    def _scaled(self, raw: float) -> float:
        if self._step == 1 or not math.isfinite(raw):
            return raw
        scaled = Decimal(str(raw)) * Decimal(str(self.scale)) / Decimal(str(self.divisor))
        return float(scaled) if raw else 0.0  # A negative scale would give -0.0.


@cache
def _struct_of(type_name: str, length: int) -> struct.Struct:
    return struct.Struct(f">{2 * length}s" if type_name == "text" else f">{FORMATS[type_name]}")


@cache
def _limits_of(type_name: str, bits: int) -> tuple[float, float]:
    """The least and the greatest number that this many bits can hold, before scaling."""
    if "float" in type_name:
        most = _LARGEST_FLOAT32 if type_name == "float32" else sys.float_info.max
        return -most, most
    values = 2**bits
    return (-values // 2, values // 2 - 1) if type_name.startswith("int") else (0, values - 1)


def _words(data: bytes) -> list[int]:
    return list(struct.unpack(f">{len(data) // 2}H", data))


Tables = dict[str, dict[int, list[Register]]]
"""By table, the registers that cover each address. Only bit fields can share an address."""


def lay_out(registers: Iterable[Register]) -> Tables:
    """Index the registers by table and address. Raise BenchError if two overlap or share a name."""
    tables: Tables = {"coil": {}, "discrete": {}, "input": {}, "holding": {}}
    names: dict[str, Register] = {}
    for register in registers:
        if (twin := names.setdefault(register.name, register)) is not register:
            places = " and ".join(f"{each.table} {each.address}" for each in (twin, register))
            raise BenchError(f"{places} are both named {quote(register.name)}; give each its own name")
        for address in register.addresses:
            sharers = tables[register.table].setdefault(address, [])
            for rival in sharers:
                if rival.mask & register.mask:
                    raise BenchError(overlap(rival, register))
            sharers.append(register)
    return tables


def overlap(one: Register, other: Register) -> str:
    """The message for two registers that overlap."""
    address = max(one.address, other.address)
    return (
        f"{quote(one.name)} and {quote(other.name)} overlap at {one.table} {address}; "
        "check their addresses and types"
    )
