"""A named value in one of Modbus's four tables, and how it turns into 16-bit words and back."""

import math
import struct
import sys
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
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
_LARGEST_FLOAT32 = 3.4028234663852886e38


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
    address: int = Field(ge=0, le=0xFFFF)
    type: str
    length: int = Field(0, ge=0, le=125)
    """In registers. Only text needs it."""
    word_order: Literal["big", "little"] = "big"
    scale: float = Field(1, ge=1e-30, le=1e30)
    unit: str | None = None
    value: Any = None

    @cached_property
    def _struct(self) -> struct.Struct:
        return struct.Struct(f">{2 * self.length}s" if self.type == "text" else f">{FORMATS[self.type]}")

    @property
    def size(self) -> int:
        return self._struct.size // 2

    def check(self) -> None:
        if self.table in BIT_TABLES and self.type != "bool":
            raise BenchError(f'the {self.table} table holds bits, so the type must be "bool"')
        if not self.size:
            raise BenchError('text needs a "length", in registers of two characters each')
        if self.length not in (0, self.size):
            raise BenchError(f"length: the type {self.type} takes {self.size} registers, not {self.length}")
        if self.address + self.size > 0x10000:
            raise BenchError("it ends past the last address, 65535")

    def new_value(self) -> Value[Any]:
        """One that holds what the register can, and nothing else."""
        common: dict[str, Any] = {"name": self.name, "measured": self.table in ("discrete", "input")}

        def make(default: Any) -> Value[Any]:
            if self.type == "text":
                return _Text(default, 2 * self.size, **common)
            if self.type == "bool":
                return Value(default, **common)
            least, most = (self._scaled(raw) for raw in self._span())
            steps = None if self.scale == 1 or "float" in self.type else self.scale
            return Value(default, unit=self.unit, minimum=least, maximum=most, resolution=steps, **common)

        blank = make(self.decode([0] * self.size))
        return blank if self.value is None else make(blank.check(self.value))

    def encode(self, value: Any) -> list[int]:
        """A number that does not fit saturates, as a sensor's would."""
        if self.type == "text":
            return _words(self._struct.pack(value.encode("latin-1", "replace")))
        least, most = self._span()
        raw = min(max(value if self.scale == 1 else value / self.scale, least), most)
        words = _words(self._struct.pack(raw if "float" in self.type else round(raw)))
        return words if self.word_order == "big" else words[::-1]

    def decode(self, words: list[int]) -> Any:
        ordered = words if self.word_order == "big" or self.type == "text" else words[::-1]
        (raw,) = self._struct.unpack(data := struct.pack(f">{len(words)}H", *ordered))
        if self.type in ("bool", "text"):
            return bool(raw) if self.type == "bool" else raw.rstrip(b"\0").decode("latin-1")
        if self.type == "float32" and abs(raw) < _LARGEST_FLOAT32 / 2:  # 0.1, and not 0.10000000149.
            shortened = (float(f"{raw:.{digits}g}") for digits in range(1, 10))
            raw = next(number for number in shortened if self._struct.pack(number) == data)
        return self._scaled(raw)

    def _span(self) -> tuple[float, float]:
        if "float" in self.type:
            most = _LARGEST_FLOAT32 if self.size == 2 else sys.float_info.max
            return -most, most
        values = 1 << 16 * self.size
        return (-values // 2, values // 2 - 1) if self.type.startswith("int") else (0, values - 1)

    def _scaled(self, raw: float) -> float:
        if self.scale == 1 or not math.isfinite(raw):
            return raw
        return float(Decimal(str(raw)) * Decimal(str(self.scale)))


def _words(data: bytes) -> list[int]:
    return list(struct.unpack(f">{len(data) // 2}H", data))


def lay_out(registers: Iterable[Register]) -> dict[str, dict[int, Register]]:
    """By table, the register that covers each address."""
    tables: dict[str, dict[int, Register]] = {"coil": {}, "discrete": {}, "input": {}, "holding": {}}
    names: dict[str, Register] = {}
    for register in registers:
        if (twin := names.setdefault(register.name, register)) is not register:
            places = " and ".join(f"{each.table} {each.address}" for each in (twin, register))
            raise BenchError(f"{places} are both named {quote(register.name)}; give each its own name")
        for address in range(register.address, register.address + register.size):
            if (rival := tables[register.table].setdefault(address, register)) is not register:
                raise BenchError(
                    f"{quote(rival.name)} and {quote(register.name)} overlap at {register.table} {address}; "
                    "check their addresses and types"
                )
    return tables
