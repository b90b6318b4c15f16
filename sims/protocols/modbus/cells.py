"""Parses the text cells of a register map's file.

Each row then has the form of a register that the user lists directly in the option `registers`.
"""

import re

from sims.files.sheet import Numbers, SheetError
from sims.protocols.modbus.columns import Columns
from sims.protocols.modbus.notation import BIT_POSITION, TRUTH, find_type, split_unit
from sims.protocols.modbus.registers import WORD_BITS, registers_for_bytes
from sims.protocols.modbus.rows import Row, logger, usable
from virtual_bus.errors import BenchError, place, quote

_MOST_DECIMALS = 20
_LENGTH_IN_BYTES = re.compile(r"(\d{1,3})\s*bytes?", re.IGNORECASE)
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,16}", re.IGNORECASE)


def interpret_cells(rows: list[Row], columns: Columns, separator: str) -> None:
    # `Numbers` is shown these cells first, so that it can tell which decimal mark the file uses.
    figures = [row.keys.get(key, "") for row in rows for key in ("scale", "divisor", "value")]
    figures += [split[0] for row in rows if (split := split_unit(row.keys.get("unit", "")))]
    numbers = Numbers(figures, separator)
    for row in usable(rows):
        with row.skipped_on_error():
            _read_layout(row, numbers, columns)
            _read_factors(row, numbers)
            is_scaled_by_unit = _take_scale_from_unit(row, numbers, columns)
            try:
                _read_value(row, numbers, is_scaled_by_unit)
            except BenchError as error:
                row.value_problem = f"value: {error}"
                del row.keys["value"]
    if columns.has_makers_values:
        _warn_of_divided_defaults(usable(rows))


def _read_layout(row: Row, numbers: Numbers, columns: Columns) -> None:
    """Read the cells that say which registers and bits the value takes, and in which order."""
    keys = row.keys
    if "end" in keys and "address" in keys:
        keys["address"] += f"~{keys.pop('end')}"
    if swap := keys.pop("word_swap", None):
        if swap.lower() not in TRUTH:
            raise BenchError(f"word swap: expected TRUE or FALSE, found {quote(swap)}")
        keys.setdefault("word_order", "little" if TRUTH[swap.lower()] else "big")

    if found := _LENGTH_IN_BYTES.fullmatch(keys.get("length", "")):
        keys["length"] = registers_for_bytes(int(found[1]))
    elif "length" in keys:
        _read_numbers(row, numbers, "length")
        if columns.lengths_may_count_bytes:
            row.size = keys.pop("length")

    _read_numbers(row, numbers, "bits")
    if "bit" in keys:
        if not (found := BIT_POSITION.fullmatch(keys["bit"])):
            raise BenchError(f"bit: expected one such as 4 or 4-7, found {quote(keys['bit'])}")
        ends = [int(end) for end in found.groups() if end]
        keys["bit"] = min(ends)
        if len(ends) > 1:
            keys["bits"] = max(ends) - min(ends) + 1
    elif "type" in keys and keys.get("bits", 0) >= WORD_BITS:
        del keys["bits"]  # The row is not a bit field, so the cell only repeats its type's width.


def _read_factors(row: Row, numbers: Numbers) -> None:
    """Read the scale and the divisor. Unless the type is a float, N decimals mean a divisor of 10**N."""
    keys = row.keys
    if found := re.fullmatch(r"scale\((.*)\)", keys.get("scale", "")):  # VOLTTRON's notation.
        keys["scale"] = found[1]
    _read_numbers(row, numbers, "scale", "divisor", "decimals")
    decimals = keys.pop("decimals", 0)
    if not decimals or _type_name(row).startswith("float"):
        return
    if decimals not in range(_MOST_DECIMALS + 1):
        raise BenchError(f"decimals: expected a whole number from 0 to {_MOST_DECIMALS}, found {decimals}")
    if _factor(row) == 1:
        keys |= {"scale": 1, "divisor": 10**decimals}
    elif _factor(row) != 1 / 10**decimals:
        raise BenchError(f"{decimals} decimals contradict its scale of {_factor(row):g}")


def _factor(row: Row) -> float:
    divisor = row.keys.get("divisor") or 1  # A divisor of 0 is refused when the register is built.
    return float(row.keys.get("scale", 1) / divisor)


def _take_scale_from_unit(row: Row, numbers: Numbers, columns: Columns) -> bool:
    """Turn a unit such as `0.1V` into a scale and a plain unit, and return whether that set the scale."""
    keys, unit = row.keys, row.keys.get("unit", "")
    if not (split := split_unit(unit)):
        if re.match(r"0[.,]\d", unit):
            logger.warning("%s: the unit %s gives no single scale, so none is used", row.where, quote(unit))
        return False
    number, plain_unit = split
    with place("unit"):
        scale = _number(numbers, number)
    if scale == _factor(row):
        keys["unit"] = plain_unit or None
        return False
    if "scale" in keys or "divisor" in keys:
        return False  # The row has a factor of its own, so the value is counted in the unit as written.
    if abs(scale) > 1 and not columns.units_hold_scales:
        columns.check_whole_number_in_unit(unit)
        return False
    keys |= {"scale": scale, "unit": plain_unit or None}
    return True


def _read_value(row: Row, numbers: Numbers, is_scaled_by_unit: bool) -> None:
    cell = row.keys.get("value")
    if cell is None or cell.isalpha() or _type_name(row) == "text":
        return
    number = _number(numbers, cell)
    # With a unit such as `0.1V`, a value of 50 could mean 50 V or 5 V. Zero is the same either way.
    if is_scaled_by_unit and number and not re.search("[.,]", cell):
        raise BenchError(
            f"{cell} could count the unit or its steps of {row.keys['scale']}; "
            "write it in the unit, with a decimal mark"
        )
    row.keys["value"] = number


def _warn_of_divided_defaults(rows: list[Row]) -> None:
    """Warn that the defaults of rows with a divisor are taken to be in the row's unit.

    Some makers give a default as the raw number in the register, and the file does not show which is meant.
    """
    divided = [row for row in rows if row.keys.get("divisor", 1) != 1 and row.keys.get("value")]
    if divided:
        logger.warning(
            "%s: this default and the others are taken to be in the unit; if they are the registers' "
            'own numbers, give value the heading "" in the option "columns"',
            divided[0].where,
        )


def _type_name(row: Row) -> str:
    found = find_type(row.keys.get("type", ""))
    return found.name if found else ""


def _read_numbers(row: Row, numbers: Numbers, *keys: str) -> None:
    for key in keys:
        if key in row.keys:
            with place(key):
                row.keys[key] = _number(numbers, row.keys[key])


def _number(numbers: Numbers, cell: str) -> float:
    if _HEXADECIMAL.fullmatch(cell):
        return int(cell, 16)
    try:
        number = numbers.read(cell.replace("\N{MINUS SIGN}", "-"))
    except SheetError as error:
        raise BenchError(str(error)) from None
    return int(number) if number == int(number) else float(number)
