"""Builds a `RegisterMap` from a register map as people write it, in a list or a file.

A map that can be read in two ways is refused, and the error names the option that settles it. In a file, a
bad row is skipped, and the map is refused only if most rows are bad. A list is written by the user and not by
a maker, so any mistake in it is refused.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from sims.protocols.modbus import notation
from sims.protocols.modbus.map_file import read_rows
from sims.protocols.modbus.registers import (
    BIT_TABLES,
    FORMATS,
    TABLE_SIZE,
    WORD_BITS,
    Register,
    Tables,
    lay_out,
    overlap,
)
from sims.protocols.modbus.rows import BY_ACCESS, Ambiguous, Reading, Row, logger, usable
from sims.protocols.modbus.widths import join_halves, settle_widths
from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.system.garbage import collection_paused

# A Modicon number, such as 40001, names the table with its first digit. The rest counts from 1.
_MODICON_TABLES = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}
_ASK_FOR_NUMBERING = (
    'the numbering is ambiguous; set the option "numbering" to "zero" if the first register is 0, '
    'to "one" if it is 1, or to "modicon" if it is 40001'
)
# This is enough to fill each of the four tables.
_MOST_REGISTERS = 4 * TABLE_SIZE
_shape_of = attrgetter(*(field for field in Register.model_fields if field not in ("name", "unit")))
"""Gives all the fields of a register that a client can notice."""
_USUAL_START = 100
"""A map in Modicon numbers usually has a register below this address on the wire."""

Entry = tuple[Row, Register]


@dataclass(frozen=True)
class RegisterMap:
    registers: list[Register]
    skipped: dict[tuple[str, int], str]
    """By table and address, why the row that belongs there was skipped."""
    renumbered: dict[int, str]
    """The name of each register whose written address differs from its wire address, by written address."""

    @cached_property
    def tables(self) -> Tables:
        return lay_out(self.registers)


@collection_paused()
def read_map(given: object, folder: Path, reading: Reading) -> RegisterMap:
    reading.check()
    if isinstance(given, str | Path):
        rows = read_rows(folder / given, reading)
    elif isinstance(given, list | tuple) and all(isinstance(row, Mapping) for row in given):
        rows = [Row(f"registers[{index}]", dict(row)) for index, row in enumerate(given)]
    else:
        raise BenchError(
            f"registers: expected a list of tables, or the path of a CSV or .xlsx file, found {quote(given)}"
        )
    for row in usable(rows):
        with row.skipped_on_error():
            if reading.word_order:
                row.keys.setdefault("word_order", reading.word_order)
            _respell(row)
    _locate_all(usable(rows), reading)
    rows = join_halves(rows, reading.halves)
    settle_widths(rows, reading)

    entries: list[Entry] = []
    for row in usable(rows):
        with row.skipped_on_error():
            entries += [(row, register) for register in _build(row)]
        if len(entries) > _MOST_REGISTERS:
            raise BenchError(f"{row.where}: the map has more than {_MOST_REGISTERS} registers")
    if isinstance(given, str | Path):
        entries = _without_overlaps(entries)
        _report(rows, most_bad=len(rows) // 2)
        _warn_of_unstated_word_order(entries, folder / given)
        registers = _named_apart([register for _, register in entries], folder / given)
    else:
        _report(rows, most_bad=0)
        registers = [register for _, register in entries]
    return RegisterMap(registers, _skipped(rows), _renumbered(entries))


def _respell(row: Row) -> None:
    """Replace the maker's notation for the address, the table, the word order and the type with ours."""
    keys = row.keys
    if "address" not in keys:
        raise BenchError("it has no address")
    address = notation.parse_address(str(keys.pop("address")))
    row.written_address, row.span = address.first, address.span
    if address.bit is not None:
        keys["bit"] = address.bit
    for key in ("table", "function"):
        if key in keys:
            keys["table"] = notation.parse_table(str(keys[key]))
    if "word_order" in keys:
        keys["word_order"] = notation.parse_word_order(str(keys["word_order"]))
    if "type" in keys:
        row.written_type = str(keys.pop("type"))
        row.type = notation.find_type(row.written_type)
    if "signed" in keys:
        _apply_sign(row, notation.is_signed(str(keys.pop("signed"))))


def _apply_sign(row: Row, is_signed: bool) -> None:
    """A column `Signed` decides the sign of an integer, unless a type such as `U16` says the opposite."""
    if not row.written_type and is_signed:
        row.type = notation.DataType("int16")
    if not row.type or "int" not in row.type.name:
        return
    # A type that starts with "u" is unsigned. One that starts with "s" is signed, except for "short", which
    # leaves the sign open.
    if re.match("u" if is_signed else "s(?!hort)", row.written_type, re.IGNORECASE):
        raise BenchError(f"its sign contradicts its type {quote(row.written_type)}")
    signed_name = row.type.name.removeprefix("u")
    row.type = replace(row.type, name=signed_name if is_signed else f"u{signed_name}")


# Tables and addresses


def _locate_all(rows: list[Row], reading: Reading) -> None:
    """Give each row its table and its address on the wire.

    Unless the option `numbering` is set, one address that looks like a Modicon number is the `evidence`
    that all decimal addresses are such numbers.
    """
    numbers = [row.written_address for row in rows if re.fullmatch(r"[0134]\d{4,5}", row.written_address)]
    evidence = numbers[0] if numbers and not reading.numbering else None
    has_tables = any("table" in row.keys for row in rows)
    for row in rows:
        with row.skipped_on_error():
            by_function = row.keys.pop("function", None)
            if "table" not in row.keys and reading.table is not None:
                row.keys["table"] = _default_table(row, str(reading.table))
            if row.written_address.isdecimal() and (reading.numbering == "modicon" or evidence):
                if evidence and by_function:  # Maps with function codes usually give wire addresses.
                    raise Ambiguous(
                        f"beside a function, {evidence} may be the address on the wire, "
                        f"so {_ASK_FOR_NUMBERING}"
                    )
                _locate_modicon(row, evidence)
            elif "table" in row.keys:
                row.keys["address"] = notation.number_of(row.written_address)
                if reading.numbering == "one":
                    row.keys["address"] -= 1
            elif has_tables:  # Only this row lacks a table, so only this row is skipped.
                raise BenchError(_ask_for_table(row))
            else:
                raise Ambiguous(_ask_for_table(row))
    # If every address comes out high, the numbers may have been wire addresses after all.
    if evidence and (located := usable(rows)) and min(row.keys["address"] for row in located) >= _USUAL_START:
        first = located[0]
        logger.warning(
            '%s: %s is taken for %s %d; if it is the address on the wire, set the option numbering = "zero"',
            first.where,
            first.written_address,
            first.keys["table"],
            first.keys["address"],
        )


def _is_bool(row: Row) -> bool:
    """Whether the row is a bit with an address of its own, and not a flag within a register."""
    return row.type == notation.DataType("bool") and "bit" not in row.keys


def _default_table(row: Row, option: str) -> str:
    if option == BY_ACCESS:
        if notation.is_writable(row.access):
            return "coil" if _is_bool(row) else "holding"
        return "discrete" if _is_bool(row) else "input"
    table = notation.parse_table(option)
    if _is_bool(row) and row.access and table not in BIT_TABLES:
        logger.warning(
            '%s: this bit is given a whole %s register; table = "%s" would put it in a table of bits',
            row.where,
            table,
            BY_ACCESS,
        )
    return table


def _ask_for_table(row: Row) -> str:
    ask = (
        f"the address {row.written_address} is ambiguous without a table; give it one, "
        'or set the option table = "holding", "input", "coil" or "discrete" for all that have none'
    )
    if row.access:
        ask += f', or table = "{BY_ACCESS}" if what is read-only is an input, and each bool a bit'
    return ask


def _locate_modicon(row: Row, evidence: str | None) -> None:
    """Set the row's table and wire address from its Modicon number, such as 40001.

    `evidence` is the address that suggested Modicon numbers, or None if the option asked for them.
    """
    text, table = row.written_address, row.keys.get("table")
    is_coil = table == "coil" or (table is None and (_is_bool(row) or not evidence))
    digits = text.zfill(5) if is_coil else text  # A spreadsheet drops a coil's leading zeros.
    named = _MODICON_TABLES.get(digits[0]) if len(digits) >= 5 else None
    if not named or table not in (None, named) or not int(digits[1:]):
        beside = f"beside {evidence}, " if evidence and evidence != text else ""
        kind = f" of the {table} table" if table else ""
        raise Ambiguous(f"{beside}{text} is no Modicon number{kind}, so {_ASK_FOR_NUMBERING}")
    row.keys |= {"table": named, "address": int(digits[1:]) - 1}


# Registers


def _build(row: Row) -> list[Register]:
    keys = dict(row.keys)
    # An unknown type is refused only now that the row has its address, so that the log can tell a client that
    # asks for this address why the row was skipped.
    if row.written_type and not row.type:
        raise unknown("type", row.written_type, FORMATS)
    if row.type:
        keys["type"] = row.type.name
        if row.type.bits == 1 and keys["table"] in BIT_TABLES:
            keys["type"] = "bool"
        elif row.type.bits and (row.type.name == "uint16" or "bit" in keys):
            # This branch leaves out a signed byte with no bit position. Such a byte fills its whole register,
            # so that a client gets the same number whether it reads 8 bits or 16.
            keys.setdefault("bits", row.type.bits)
    keys.setdefault("type", "bool" if keys["table"] in BIT_TABLES else "uint16")
    if "bit" in keys and keys["type"] == "bool":
        keys.setdefault("bits", 1)
    if str(keys.get("name")).lower() == "reserved":
        keys["name"] = f"reserved_{keys['table']}_{keys['address']}"
    if "value" in keys and keys["type"] == "bool":
        keys["value"] = notation.TRUTH.get(str(keys["value"]).lower(), keys["value"])
    if "name" not in keys:
        raise BenchError("it has no name")
    register = Register.parse(keys)
    register.check()
    try:
        register.as_value  # noqa: B018 - this checks the starting value
    except BenchError as error:
        row.value_problem = f"value: {error}"
        register = register.changed(value=None)
    if row.span in (None, register.size):
        return [register]
    return _array(register, row.span)


def _array(first: Register, span: int) -> list[Register]:
    """Split a range that is longer than its type into several values, whose names are numbered from 0."""
    if span % first.size or first.is_field or first.address + span > TABLE_SIZE:
        raise BenchError(f"a range of {span} registers does not fit its type, or its table")
    return [
        first.changed(name=f"{first.name}_{index}", address=address)
        for index, address in enumerate(range(first.address, first.address + span, first.size))
    ]


def _without_overlaps(entries: list[Entry]) -> list[Entry]:
    """If two rows overlap, skip both. If they differ only in name or unit, keep the first."""
    taken: dict[tuple[str, int], dict[object, Entry]] = {}
    for row, register in entries:
        shape = _shape_of(register)
        for address in register.addresses:
            sharers = taken.setdefault((register.table, address), {})
            if shape in sharers:
                row.problem = f"it repeats {quote(sharers[shape][1].name)}"
                break
            for rival_row, rival in sharers.values():
                if rival.mask & register.mask:
                    row.problem = rival_row.problem = overlap(rival, register)
            # Keep at most 17 registers per address, since comparing them all would take quadratic time.
            # An address has only 16 bits, so 17 registers are already sure to overlap.
            if len(sharers) <= WORD_BITS:
                sharers[shape] = row, register
    return [(row, register) for row, register in entries if not row.problem]


def _named_apart(registers: list[Register], path: Path) -> list[Register]:
    """Rename every register that shares its name with another, so that a test cannot set the wrong one."""
    counts = Counter(register.name for register in registers)
    renamed = []
    for register in registers:
        if counts[register.name] == 1:
            renamed.append(register)
            continue
        name = f"{register.name}_{register.table}_{register.address}"
        if register.is_field:
            name += f"_b{register.bit}"
        logger.warning(
            "%s: several rows are named %s, so one is now %s", path, quote(register.name), quote(name)
        )
        renamed.append(register.changed(name=name))
    return renamed


def _warn_of_unstated_word_order(entries: list[Entry], path: Path) -> None:
    for row, register in entries:
        if register.size > 1 and register.type != "text" and "word_order" not in row.keys:
            logger.warning(
                "%s: no word order is given for values such as %s, so the high word comes first; "
                'set the option word_order = "big" if the manual agrees, or else word_order = "little"',
                path,
                quote(register.name),
            )
            return


def _report(rows: list[Row], most_bad: int) -> None:
    """Warn of each bad row, or refuse the map if there are more than `most_bad`."""
    bad = [row for row in rows if row.problem or row.value_problem]
    if len(bad) > most_bad:
        share = f" ({len(bad)} of the {len(rows)} rows are bad)" if len(bad) > 1 else ""
        raise BenchError(f"{bad[0].where}: {bad[0].problem or bad[0].value_problem}{share}")
    for row in bad:
        if row.problem:
            logger.warning("%s is skipped: %s", row.where, row.problem)
        else:
            logger.warning("%s starts at zero: %s", row.where, row.value_problem)


def _skipped(rows: list[Row]) -> dict[tuple[str, int], str]:
    return {
        (row.keys["table"], row.keys["address"]): f"{row.where}: {row.problem}"
        for row in rows
        if row.problem and "table" in row.keys and isinstance(row.keys.get("address"), int)
    }


def _renumbered(entries: list[Entry]) -> dict[int, str]:
    numbers = ((notation.number_of(row.written_address), row.keys) for row, _ in entries)
    return {number: keys["name"] for number, keys in numbers if number != keys["address"]}
