"""Works out how many registers or bits each row of a map takes, from its type or from the other rows."""

import re
import struct
from itertools import pairwise

from sims.files.sheet import heading_key
from sims.protocols.modbus.notation import DataType
from sims.protocols.modbus.registers import FORMATS, WORD_BITS, registers_for_bytes
from sims.protocols.modbus.rows import Reading, Row, logger, usable
from virtual_bus.errors import BenchError, quote

_HALF = re.compile(r"(.+)[ _]([HL])", re.IGNORECASE)
_UNSIZED_INTEGERS = (DataType("int"), DataType("uint"))

Distances = dict[Row, int]
"""For each row, how much higher the next address in its table is. A table's last row has no entry."""


def join_halves(rows: list[Row], halves: str | None) -> list[Row]:
    """Join neighbouring rows such as `Power H` and `Power L` into one number, if `halves` says so.

    Such rows may be the two words of one number, or a high and a low limit. If the option is not set, a map
    with such a pair is refused, unless both rows are unscaled 16-bit integers.
    """
    if halves == "apart":
        return rows
    joined: set[Row] = set()
    for first, second in pairwise(usable(rows)):
        if first in joined or not (order := _order_of_halves(first, second)):
            continue
        if halves == "joined":
            _join(first, second, order)
            joined.add(second)
        elif not (_is_plain_word(first) and _is_plain_word(second)):
            raise BenchError(
                f"{first.where}: {quote(first.labels[-1])} and {quote(second.labels[-1])} could be the high "
                'and the low word of one number; set the option halves = "joined" if such pairs are, '
                'or halves = "apart" if each is a number of its own'
            )
    return [row for row in rows if row not in joined]


def _order_of_halves(first: Row, second: Row) -> str | None:
    """The word order of two rows that look like the halves of one integer, or None if they do not."""
    if (first.keys["table"], first.keys["address"] + 1) != (second.keys["table"], second.keys["address"]):
        return None
    for row in (first, second):
        if not row.labels or row.span or "bit" in row.keys:
            return None
        if row.written_type and (not row.type or row.type.bits or "int" not in row.type.name):
            return None
    one, other = (_HALF.fullmatch(row.labels[-1]) for row in (first, second))
    if not one or not other or heading_key(one[1]) != heading_key(other[1]):
        return None
    return {"HL": "big", "LH": "little"}.get((one[2] + other[2]).upper())


def _is_plain_word(row: Row) -> bool:
    """Whether the row is an unscaled 16-bit integer, whose register is the same whether joined or apart."""
    is_scaled = row.keys.get("scale", 1) != row.keys.get("divisor", 1)
    return not is_scaled and row.type in (None, DataType("uint16"), DataType("int16"))


def _join(first: Row, second: Row, order: str) -> None:
    is_signed = any(row.type and row.type.name.startswith("int") for row in (first, second))
    first.type = DataType("int32" if is_signed else "uint32")
    first.size = None
    low, high = (second, first) if order == "big" else (first, second)
    # The low word counts in ones, so its scale is that of the whole number. The high word's scale is used
    # only if the low word has none.
    scaled = low if low.keys.keys() & {"scale", "divisor"} else high
    if first.keys.get("value") or second.keys.get("value"):
        first.value_problem = "value: it is given for only a half of the number"
    name = first.keys["name"]
    first.keys = {
        "name": half[1].strip() if (half := _HALF.fullmatch(name)) else name,
        "table": first.keys["table"],
        "address": first.keys["address"],
        "word_order": order,
        "unit": scaled.keys.get("unit") or low.keys.get("unit"),
        "scale": scaled.keys.get("scale", 1),
        "divisor": scaled.keys.get("divisor", 1),
    }


def settle_widths(rows: list[Row], reading: Reading) -> None:
    distances = _distances(usable(rows))
    _settle_sizes(usable(rows), distances, reading)
    _settle_integers(usable(rows), distances, reading.int_bits)
    _settle_texts(usable(rows), distances)
    _settle_fields(usable(rows))


def _place(row: Row) -> tuple[str, int]:
    return row.keys["table"], row.keys["address"]


def _distances(rows: list[Row]) -> Distances:
    by_place = {
        (table, address): next_address - address
        for (table, address), (next_table, next_address) in pairwise(sorted(set(map(_place, rows))))
        if table == next_table
    }
    return {row: by_place[_place(row)] for row in rows if _place(row) in by_place}


def _settle_sizes(rows: list[Row], distances: Distances, reading: Reading) -> None:
    """Turn each `Size` into a length in registers.

    A size may count registers or bytes, but all rows count the same thing. So the rows that show what is
    counted settle it for the rest, unless the option `lengths` says what is counted.
    """
    sizes = {row: row.size for row in rows if row.size}
    shown = {_what_size_counts(row, size, distances.get(row)) for row, size in sizes.items()} - {None}
    counted = reading.lengths or (shown.pop() if len(shown) == 1 else None)
    for row, size in sizes.items():
        if not counted and row.type in _UNSIZED_INTEGERS and size > 1:
            raise BenchError(
                f"{row.where}: the size {size} of this {quote(row.written_type)} could count registers or "
                'bytes; set the option lengths = "registers" or lengths = "bytes"'
            )
        row.keys["length"] = registers_for_bytes(size) if counted == "bytes" else size


def _what_size_counts(row: Row, size: int, distance: int | None) -> str | None:
    """`registers` or `bytes` if the row's type or the next address shows which, and otherwise None."""
    if row.type and (row.type.bits or row.type.name == "bool"):
        return None
    if row.type and row.type.name in FORMATS and row.type.name != "text":
        type_bytes = struct.calcsize(f">{FORMATS[row.type.name]}")
        return {type_bytes: "bytes", registers_for_bytes(type_bytes): "registers"}.get(size)
    # One byte and one register both take one address, so a size of 1 shows nothing.
    if size == 1 or distance is None:
        return None
    return {size: "registers", registers_for_bytes(size): "bytes"}.get(distance)


def _settle_integers(rows: list[Row], distances: Distances, int_bits: int | None) -> None:
    """Give each `INT` and `UINT` a width: from the option, its own length, or else the other rows."""
    unsized = {}
    for row in rows:
        if row.type and row.type in _UNSIZED_INTEGERS:
            # A longer range than two addresses is an array, and says nothing about the width.
            length = row.keys.get("length") or (row.span if row.span == 2 else None)
            if length in (1, 2, 4) and not int_bits:
                row.type = DataType(f"{row.type.name}{WORD_BITS * length}")
            else:
                unsized[row] = row.type.name
    if not unsized:
        return
    bits = int_bits or _width_of_int(rows, next(iter(unsized)), {distances.get(row) for row in unsized})
    for row, name in unsized.items():
        row.type = DataType(f"{name}{bits}")


def _width_of_int(rows: list[Row], example: Row, distances: set[int | None]) -> int:
    """Infer the width of `INT` from the map's other types and from the distances between addresses.

    `INT` has 16 bits in IEC 61131-3, which also has `DINT`. It has 32 bits in C, which also has `SHORT`.
    """
    types = {heading_key(row.written_type) for row in rows}
    # An `INT` with another row at the very next address has room for only 16 bits.
    is_narrow = 1 in distances or bool(types & {"dint", "udint"})
    is_wide = bool(types & {"short", "ushort"})
    if is_narrow != is_wide:
        return 16 if is_narrow else 32
    # Rows without a type are uint16 already, so a maker who writes UINT beside them may mean 32 bits.
    uint_stands_out = "" in types and "uint" in types
    # A distance of 2 may be a 32-bit number, or a 16-bit number and a gap.
    if (is_narrow and is_wide) or 2 in distances or uint_stands_out:
        raise BenchError(
            f"{example.where}: {quote(example.written_type)} has 16 bits for some makers and 32 for others; "
            "set the option int_bits = 16 or int_bits = 32"
        )
    logger.warning(
        "%s: %s is taken to have 16 bits; if it has 32, set the option int_bits = 32",
        example.where,
        quote(example.written_type),
    )
    return 16


def _settle_texts(rows: list[Row], distances: Distances) -> None:
    """Give each text a length. The next address shows whether `string[6]` counts registers or characters."""
    counted = []
    for row in rows:
        if not row.type or row.type.name != "text" or "length" in row.keys:
            continue
        if row.span:
            row.keys["length"] = row.span
        elif row.type.count:
            counted.append((row, row.type.count))
        elif distances.get(row) == 1:
            row.keys["length"] = 1
    # The count is in registers if some text's next row is exactly that far away. It is in characters if some
    # text's next row is too near for that many registers.
    in_registers = any(distances.get(row) == count > 1 for row, count in counted)
    in_characters = any(distances.get(row, count) < count for row, count in counted)
    for row, count in counted:
        distance = distances.get(row)
        if distance == count or (in_registers and not in_characters):
            row.keys["length"] = count
        elif distance == registers_for_bytes(count) or (in_characters and not in_registers):
            row.keys["length"] = registers_for_bytes(count)
        else:
            row.problem = (
                f"{quote(row.written_type)} could count registers or characters; "
                'give a "length", in registers'
            )


def _settle_fields(rows: list[Row]) -> None:
    """Settle the rows that give a bit's position but no width.

    A row with no type, unit or factor becomes a bool. A number in a register that is divided into fields is
    skipped, because its width is unknown.
    """
    # Only a bit position above 0 shows that a register is divided, since a number that fills its register
    # starts at bit 0 too.
    divided_registers = {_place(row) for row in rows if row.keys.get("bit")}
    for row in rows:
        has_unknown_type = row.written_type and not row.type  # register_map.py reports this later.
        if "bit" not in row.keys or "bits" in row.keys or has_unknown_type:
            continue
        is_quantity = any(row.keys.get(key) for key in ("unit", "scale", "divisor"))
        if not row.written_type and not is_quantity:
            row.type = DataType("bool")
        elif _place(row) in divided_registers and row.type in (None, DataType("uint16"), DataType("int16")):
            row.problem = 'it does not say how many bits it takes; give it "bits", or the type bool'
