"""Parses the ways in which makers write one cell of a register map: a table, type, address or unit."""

import re
from dataclasses import dataclass
from functools import lru_cache

from sims.files.sheet import heading_key
from sims.protocols.modbus.registers import FORMATS
from virtual_bus.errors import BenchError, quote, unknown


def spellings(**others: str) -> dict[str, str]:
    """Build a look-up from the `heading_key` of each spelling to our word for it.

    For example, `spellings(unit="units uom")` maps "unit", "units" and "uom" to "unit".
    """
    return {heading_key(way): word for word, ways in others.items() for way in (word, *ways.split())}


TRUTH = {
    "true": True,
    "on": True,
    "yes": True,
    "1": True,
    "false": False,
    "off": False,
    "no": False,
    "0": False,
}
# Here and below, a trailing `.0` is accepted so that a whole number may be written as a float, as in `4.0`.
BIT_POSITION = re.compile(
    r"(?:b(?:it)? ?)?(\d\d?)(?:\.0| ?(?:[-~:\u2013]|\.\.) ?(?:b(?:it)? ?)?(\d\d?))?", re.I
)
"""One bit, such as `4` or `bit 4`, or the two ends of a field, such as `4-7`."""
_SIGNS = spellings(signed="s y yes true 1", unsigned="u n no false 0")
_TABLES = spellings(
    coil="coils 0x discrete_output_coils",
    discrete="discrete_input discrete_inputs di 1x discrete_input_contacts",
    input="input_register input_registers ir 3x analog_input_registers",
    holding="holding_register holding_registers hr 4x analog_output_holding_registers",
)
_TABLE_OF_FUNCTION = {
    1: "coil",
    2: "discrete",
    3: "holding",
    4: "input",
    5: "coil",
    6: "holding",
    15: "coil",
    16: "holding",
    23: "holding",
}
_TYPES = {name: name for name in FORMATS} | spellings(
    bool="bit boolean",
    int16="s16 i16 sint16 short",
    int32="s32 i32 sint32 dint long",
    int64="s64 i64 sint64 lint",
    uint16="u16 ushort word unsigned_short enum16 bitfield16",
    uint32="u32 udint dword ulong unsigned_long enum32 bitfield32",
    uint64="u64 ulint lword",
    float32="float f32 real single",
    float64="double f64 lreal",
    text="string ascii str",
    int="integer",
    uint="unsigned_int",
)
# An 8-bit type is held in a 16-bit register, so it maps to the 16-bit type of the same sign.
_BYTE_TYPES = spellings(int16="int8 s8 i8 sint", uint16="uint8 u8 usint byte")
_STRUCT_TYPES = {f">{code}": name for name, code in FORMATS.items() if name not in ("bool", "text")} | {
    ">l": "int32",
    ">L": "uint32",
}
_WORD_ORDERS = spellings(big="big_endian abcd", little="little_endian cdab")
_WRITABLE = spellings(no="r ro read read_only false 0", yes="w wo rw wr write read_write write_only true 1")

_MODICON_TABLE_SIZE = 10_000
"""In Modicon's notation, a leading digit names the table: 40001 is the first holding register."""
_NUMBER = r"\d{1,6}|0?x[\da-f]{1,4}|[\da-f]{1,4}h"
_ADDRESS = re.compile(
    rf"({_NUMBER})(?:\.0|\s*[-~\u2013]\s*({_NUMBER})|\.b(?:it)?(\d\d?))?", re.IGNORECASE | re.ASCII
)
"""A number, then perhaps the end of a range or the position of a bit."""
_FUNCTION_NAME = re.compile(
    r"[\dx(): -]{0,9}read (coils?|discrete inputs?|(?:holding|input) registers?)[\dxfc(): -]{0,9}",
    re.IGNORECASE,
)
"""Matches a function's name such as `Read Coils`, perhaps with the function's code before or after it."""
_PULSE_RATE = re.compile(r"(imp(ulses?)?|p(ulses?)?|counts?)\s*(/|per\b)", re.IGNORECASE)
_STEP_AND_UNIT = re.compile(r"(-?\d*[.,]?\d+)\s*((?:[^\W\d]|[%°?℃])[^:.,=]{0,20}|)")


def table_of_function(text: str) -> str | None:
    """The table for a function's code (`3`, `FC04`, `0x03`), several codes (`3/6/16`), or its name."""
    if found := _FUNCTION_NAME.fullmatch(text):
        return find_table(found[1])
    tables = set()
    for code in re.split(r"[\s,;/&]+", re.sub(r"fc\s*", "", text.lower().removesuffix(".0")).strip()):
        is_number = re.fullmatch(_NUMBER, code, re.ASCII)
        tables.add(_TABLE_OF_FUNCTION.get(number_of(code)) if is_number else None)
    return tables.pop() if len(tables) == 1 else None


@lru_cache
def find_table(text: str) -> str | None:
    return _TABLES.get(heading_key(text).removeprefix("modbus"))


def parse_table(text: str) -> str:
    if table := find_table(text) or table_of_function(text):
        return table
    raise unknown("table", text, _TABLES.values())


def parse_word_order(text: str) -> str:
    if order := _WORD_ORDERS.get(heading_key(text)):
        return order
    raise unknown("word order", text, _WORD_ORDERS.values())


def is_signed(text: str) -> bool:
    if word := _SIGNS.get(heading_key(text)):
        return word == "signed"
    raise BenchError(
        f"signed: expected yes or no, found {quote(text)}; "
        'to ignore the column, map "signed" to "" in the option "columns"'
    )


def is_writable(access: str) -> bool:
    if word := _WRITABLE.get(heading_key(access)):
        return word == "yes"
    raise BenchError(f"access: expected R or RW, found {quote(access)}")


@dataclass(frozen=True)
class DataType:
    name: str
    """One of `FORMATS`, or else `int` or `uint`, whose width the rest of the map must tell."""
    bits: int | None = None
    """The width of a number that fills only a part of its register."""
    count: int | None = None
    """The 6 of `string[6]`, which counts registers for some makers and characters for others."""


@lru_cache  # A map repeats a few spellings in all of its rows.
def find_type(text: str) -> DataType | None:
    if text.startswith(("<", ">")):  # Python's struct notation, where the letter case matters.
        return DataType(_STRUCT_TYPES[text]) if text in _STRUCT_TYPES else None
    key = heading_key(text)
    if key in _TYPES:
        return DataType(_TYPES[key])
    if key in _BYTE_TYPES:
        return DataType(_BYTE_TYPES[key], bits=8)
    if found := re.fullmatch(r"(?:string|str|ascii|text)([1-9][0-9]{0,2})", key):
        return DataType("text", count=int(found[1]))
    if found := re.fullmatch(r"([1-9]|1[0-6]|32)bits?(?:flags)?", key):
        bits = int(found[1])
        return DataType(f"uint{bits}") if bits >= 16 else DataType("uint16", bits=bits)
    return None


@dataclass(frozen=True)
class Address:
    first: str
    """The first address as text, because a leading digit, even 0, may name a table."""
    span: int | None
    """How many addresses a range such as `3~7` covers."""
    bit: int | None


def parse_address(text: str) -> Address:
    if not (found := _ADDRESS.fullmatch(text)):
        raise BenchError(f"address: expected one such as 0, 0x0000, 40001, 3~7 or 12.b4, found {quote(text)}")
    first, last, bit = found.groups()
    span = number_of(last) - number_of(first) + 1 if last else None
    if span is not None and span < 1:
        raise BenchError(f"address: the range {quote(text)} ends before it starts")
    return Address(first, span, int(bit) if bit else None)


def number_of(text: str) -> int:
    """The value of `16`, `0x10`, `x10` or `10h`."""
    if text.isdecimal():
        return int(text)
    return int(re.sub("^0?x|h$", "", text.lower()), 16)


def is_same_address(written: str, offset: str) -> bool:
    """Whether `offset` and `written` name the same register. Offsets 0 and 1 both match 40001.

    The offset may count from 0 or from 1, and may lack the leading digit that names the table.
    """
    address, other = _ADDRESS.fullmatch(written), _ADDRESS.fullmatch(offset)
    if not address or not other:
        return False
    return (number_of(address[1]) - number_of(other[1])) % _MODICON_TABLE_SIZE in (0, 1)


def split_unit(unit: str) -> tuple[str, str] | None:
    """Split `0.1V` into the number `0.1` and the unit `V`.

    The numbers in `1/min`, `0-100`, `0.1V or 1%` and `1000 imp/kWh` are not scale factors, so they give None.
    """
    if not (found := _STEP_AND_UNIT.fullmatch(unit)):
        return None
    number, rest = found.groups()
    is_zero = not re.search("[1-9]", number)
    has_alternative = re.search(r"\bor\s*\d", rest, re.IGNORECASE)
    if is_zero or has_alternative or _PULSE_RATE.match(rest):
        return None
    return number, rest
