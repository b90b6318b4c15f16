"""Finds which column of a register map's file holds each key, such as `name`, `address` or `type`."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from sims.files.sheet import Rating, Sheet, heading_key
from sims.protocols.modbus.notation import (
    BIT_POSITION,
    find_table,
    find_type,
    is_same_address,
    spellings,
    table_of_function,
)
from sims.protocols.modbus.rows import Ambiguous, Row
from virtual_bus.errors import BenchError, place, quote, unknown

_HEADINGS = spellings(
    name="register_name parameter tag variable",
    table="register_type register_table area",
    address="register register_address register_number modbus_address addr",
    type="data_type format",
    length="size registers words",
    word_order="",
    scale="multiplier",
    divisor="divider division_factor",
    unit="units",
    value="default default_value initial_value",
)
_FALLBACK_HEADINGS = spellings(
    name="variable_name signal_name point_name parameter_name tag_name documented_name",
    function="function_code fc read_function modbus_function",
    address="point_address start_address starting_address address_dec address_hex",
    end="addr_end address_end end_address last_address",
    length="quantity number_of_registers register_count",
    bit="bit_position bit_number bit_offset",
    bits="",
    signed="sign is_signed signed_unsigned",
    word_swap="swap_words mixed_endian",
    scale="transform",
    access="writable writeable read_write rw",
)
"""A column with one of these headings is used only if no column has one of the `_HEADINGS` for its key."""
_UNSIMULATED = {
    "offset": re.compile(r"(value|data|scal(e|ing))?offset|bias"),
    "exponent": re.compile(r"exponent|poweroften"),
    "byte_order": re.compile(r".*(endian|byteorder|byteswap|swapbytes).*"),
}
"""By key, the headings of columns that would change the numbers in ways that `Register` does not support."""
_WITHOUT_EFFECT = {"0", "00", "000", "no", "false", "big", "bigendian", "abcd", "ab"}
"""The cells, as `heading_key`s, that change nothing in an `_UNSIMULATED` column or a column of decimals."""
_KEYS = list(dict.fromkeys([*_HEADINGS.values(), *_FALLBACK_HEADINGS.values(), "decimals", *_UNSIMULATED]))
_DECIMALS_HEADING = re.compile(r"(numberof|noof)?(decimals|decimal(places?|points?|digits))|dp|precision")
_FACTOR_HEADING = re.compile(r"scal(e|ing).*|gain|(conversion|multiplication)?factor|coefficient|resolution")
_TYPE_HEADING = re.compile(r"sizeof.*|(value|variable)(type|size)|dataformat")
_BLANK = re.compile(r"[-/\u2013\u2014]|n/a", re.I)
"""What manuals print in a cell that does not apply."""


def header_rating(chosen: dict[str, str]) -> Rating:
    """Return a function that rates a row by how many keys its cells name.

    `chosen` is the option `columns`, in which the user gives the heading for a key.
    """
    with place("columns"):
        for key, heading in chosen.items():
            if key not in _KEYS:
                raise unknown("key", key, _KEYS)
            if key in _UNSIMULATED and heading:
                raise BenchError(f'{key} is not simulated, so its heading can only be "", which ignores it')
    known = _FALLBACK_HEADINGS | _HEADINGS | {heading_key(each): key for key, each in chosen.items()}

    def rate(cells: list[str]) -> int:
        keys = {known[key] for key in map(heading_key, cells) if key and key in known}
        return len(keys - {"access"})  # "RW" is more often a value than a heading.

    return rate


def _has_factor(cells: list[str], index: int) -> bool:
    """Whether a row's cell is filled, and with something other than 1."""
    cell = cells[index] if index < len(cells) else ""
    return bool(cell) and not _BLANK.fullmatch(cell) and not re.fullmatch(r"1([.,]0*)?", cell)


class Columns:
    """Which column holds each key.

    The file is refused if it has an unknown column that might change the registers, unless the option
    `columns` (here `chosen`) gives that column a key or says to ignore it.
    """

    def __init__(self, sheet: Sheet, chosen: dict[str, str]) -> None:
        self._sheet = sheet
        self._headings = [heading_key(heading) for heading in sheet.headings]
        """Each column's heading, as its `heading_key`."""
        self._chosen = chosen
        self._index = {key: self._find(heading) for key, heading in chosen.items() if heading}
        """The column of each key."""
        self._name_columns = [self._index["name"]] if "name" in self._index else []
        self.units_hold_scales = self._is_scale_chosen_from_units()
        """Whether the user has said that even a whole number before a unit, as in `100ms`, is a scale."""
        if self.units_hold_scales:
            self._index["unit"] = self._index.pop("scale")
        self._recognise(_HEADINGS)
        self._recognise(_FALLBACK_HEADINGS)
        if not self._name_columns and "description" in self._headings:
            self._name_columns.append(self._headings.index("description"))
        if self._name_columns:
            self._index["name"] = self._name_columns[0]
        self._require("address", r"addr|reg|offset|^id$")
        self._require("name", r"name|desc|label|title")
        self._settle_table()
        self._check_no_table_among_names()
        for index in self._unused():
            self._check_factor(index)
            self._check_effect_on_numbers(index)
            self._check_type_or_table(index)

    @property
    def has_makers_values(self) -> bool:
        """Whether the values stand under a maker's heading such as `Default`, and not under `value`."""
        return "value" in self._index and self._headings[self._index["value"]] != "value"

    @property
    def has_hexadecimal_addresses(self) -> bool:
        """Whether the addresses' heading says hexadecimal: `Address (hex)`, but not `Address (dec/hex)`."""
        key = self._headings[self._index["address"]]
        return "hex" in key and "dec" not in key.replace("hexadec", "")

    @property
    def lengths_may_count_bytes(self) -> bool:
        """Whether the lengths stand under a heading such as `Size`, which does not say what it counts."""
        if "length" not in self._index:
            return False
        return not re.search("register|word|quantity", self._headings[self._index["length"]])

    def check_whole_number_in_unit(self, unit: str) -> None:
        """Refuse a unit such as `100ms`, unless another column or the option `columns` settles the scale."""
        has_factors = self._index.keys() & {"scale", "divisor", "decimals"}
        if not has_factors and "scale" not in self._chosen:
            raise Ambiguous(
                f"the number in the unit {quote(unit)} may be a scale; set the option "
                f"{self._option('scale', None)} to keep the unit as it is written, "
                f"or {self._option('scale', self._index['unit'])} to use its number as the scale"
            )

    def _unused(self) -> list[int]:
        used = {*self._index.values(), *self._name_columns}
        return [index for index, key in enumerate(self._headings) if key and index not in used]

    def ignored(self, *, uses_access: bool) -> list[str]:
        indexes = self._unused()
        if "access" in self._index and not uses_access:
            indexes.append(self._index["access"])
        return [self._sheet.headings[index] for index in sorted(indexes)]

    def row(self, where: str, cells: list[str]) -> Row:
        padded = cells + [""] * (len(self._headings) - len(cells))
        keys = {key: padded[index] for key, index in self._index.items() if key != "name"}
        keys = {key: cell for key, cell in keys.items() if cell and not _BLANK.fullmatch(cell)}
        labels = [padded[index] for index in self._name_columns if padded[index]]
        if labels:
            keys["name"] = labels[0]
        row = Row(where, keys, labels, access=keys.pop("access", ""))
        if any(cells[len(self._headings) :]):
            row.problem = "it has more cells than the header; check its separators"
        return row

    def _is_scale_chosen_from_units(self) -> bool:
        index = self._index.get("scale")
        if index is None:
            return False
        return index == self._index.get("unit") or _HEADINGS.get(self._headings[index]) == "unit"

    def _find(self, heading: str) -> int:
        if heading in self._sheet.headings:
            return self._sheet.headings.index(heading)
        if heading_key(heading) not in self._headings:
            raise unknown("column", heading, filter(None, self._sheet.headings))
        return self._headings.index(heading_key(heading))

    def _recognise(self, headings: dict[str, str]) -> None:
        found: dict[str, list[int]] = {}
        for index in self._unused():
            if (key := headings.get(self._headings[index])) and not self._is_misnamed(key, index):
                found.setdefault(key, []).append(index)
        self._name_columns += found.pop("name", [])
        for key, indexes in found.items():
            if not self._lacks(key):
                continue
            if key == "bits" and "bit" not in found and "bit" not in self._index:
                continue  # Without a column of positions, "Bits" only repeats the type's width.
            if len(indexes) > 1:
                both = ", ".join(self._quoted(index) for index in indexes)
                choices = " or ".join(self._option(key, index) for index in indexes)
                raise BenchError(f"the columns {both} mean the same; set the option {choices}")
            self._index[key] = indexes[0]

    def _is_misnamed(self, key: str, index: int) -> bool:
        """Whether the column's cells hold something other than what its heading suggests."""
        match key:
            case "type":  # Some makers list Modbus tables, such as "holding", under "Type".
                return self._mostly(index, find_table)
            case "table" | "length":  # Others list types under "Register type" or "Size".
                return self._mostly(index, find_type)
            case "function":  # The column may say in words what each register is for.
                return not self._mostly(index, table_of_function)
            case "bit":
                return not self._mostly(index, BIT_POSITION.fullmatch)
        return False

    def _require(self, key: str, likely: str) -> None:
        """Refuse a file without this key, and suggest the columns whose headings match `likely`."""
        if key in self._index:
            return
        choices = [
            self._option(key, index) for index in self._unused() if re.search(likely, self._headings[index])
        ]
        remedy = " or ".join(choices) or f"columns, to give the heading of the {key}"
        header = (self._sheet.separator or ",").join(self._sheet.headings)
        raise BenchError(
            f"row {self._sheet.header_row}: the header {quote(header)} has no column {key}; add it, "
            f"or set the option {remedy}"
        )

    def _settle_table(self) -> None:
        """Prefer a column of tables to a column of functions, and refuse tables given as bare numbers."""
        if (index := self._index.get("table")) is None:
            return
        self._index.pop("function", None)
        if _FALLBACK_HEADINGS.get(self._headings[index]) == "function":
            self._index["function"] = self._index.pop("table")
        elif self._mostly(index, re.compile(r"[\d.]+").fullmatch):
            raise BenchError(
                f"in the column {self._quoted(index)}, 3 could be the function that reads "
                "holding registers, or the 3x of input registers; write the tables' names or, "
                f"for functions, set the option {self._option('function', index)}"
            )

    def _check_no_table_among_names(self) -> None:
        """Refuse a file that has no column of tables, if a row has a table's name as its name.

        Some polling tools export each table's name as a row. We would mistake that row for a register.
        """
        if not self._lacks("table", "function"):
            return
        for row in self._rows():
            name = row.keys.get("name", "")
            if "address" in row.keys and "register" in name.lower() and find_table(name):
                raise BenchError(f"a row has the table {quote(name)} for its name; give the tables a column")

    def _check_factor(self, index: int) -> None:
        """Use a column such as `Factor` as the scale if it holds only fractions, or else refuse the file."""
        heading, factors = self._headings[index], self._distinct(index) - {"1"}
        if not (_FACTOR_HEADING.fullmatch(heading) and factors):
            return
        if not self._lacks("scale", "divisor"):
            self._check_second_factor(index)
            return
        are_fractions = all(re.fullmatch(r"0?[.,]\d+", cell) for cell in factors)
        if not (are_fractions and heading in ("factor", "scaling", "resolution")):
            raise BenchError(
                f"a column such as {self._quoted(index)} multiplies for some makers and divides for others; "
                f"set the option {self._option('scale', index)} if the value is the register times it, "
                f"or {self._option('divisor', index)} if it is the register divided by it"
            )
        self._index["scale"] = index

    def _check_second_factor(self, index: int) -> None:
        """Refuse a column such as `Gain` beside a column of scales, if it has a row's only factor."""
        if self._chosen.keys() & {"scale", "divisor"} or self._headings[index] == "resolution":
            return
        known = [self._index[key] for key in ("scale", "divisor") if key in self._index]
        for number, cells in self._sheet.rows:
            if _has_factor(cells, index) and not any(_has_factor(cells, each) for each in known):
                raise BenchError(
                    f"row {number} has a factor only in the column {self._quoted(index)}; set the option "
                    f"{self._option('scale', index)} if the value is the register times it, "
                    f"{self._option('divisor', index)} if it is the register divided by it, or "
                    f"{self._option('scale' if 'scale' in self._index else 'divisor', known[0])} to ignore it"
                )

    def _check_effect_on_numbers(self, index: int) -> None:
        """Refuse a column of decimal places, offsets or byte orders, unless its cells change nothing."""
        heading, column = self._headings[index], self._quoted(index)
        if set(map(heading_key, self._distinct(index))) <= _WITHOUT_EFFECT:
            return
        if _DECIMALS_HEADING.fullmatch(heading) and self._lacks("decimals"):
            raise BenchError(
                f"the column {column} may scale the integers or only format them; set the option "
                f"{self._option('decimals', index)} if 1 means that the register counts tenths, "
                f"or {self._option('decimals', None)} to ignore the column"
            )
        for key, pattern in _UNSIMULATED.items():
            if not pattern.fullmatch(heading) or key in self._chosen or self._repeats_addresses(index):
                continue
            if key == "byte_order" and self._lacks("word_order", "word_swap"):
                raise BenchError(
                    f"in the column {column}, little-endian may mean swapped words (CDAB) or reversed bytes "
                    "(DCBA), which are not simulated; only if the manual shows CDAB, "
                    f"set the option {self._option('word_order', index)}"
                )
            raise BenchError(
                f"the column {column} seems to hold each value's {key.replace('_', ' ')}, which is not "
                f"simulated; to serve the values without it, set the option {self._option(key, None)}"
            )

    def _repeats_addresses(self, index: int) -> bool:
        """Whether the column gives the addresses again, as an `Offset` of 0 does beside 40001."""
        address = self._index["address"]
        pairs = [
            (cells[address], cells[index])
            for _, cells in self._sheet.rows
            if len(cells) > max(address, index) and cells[address]
        ]
        return all(is_same_address(written, offset) for written, offset in pairs)

    def _check_type_or_table(self, index: int) -> None:
        has_type_heading = _TYPE_HEADING.fullmatch(self._headings[index])
        if self._lacks("type") and (has_type_heading or self._mostly(index, find_type)):
            key = "type"
        elif self._lacks("table", "function") and self._mostly(index, find_table):
            key = "table"
        else:
            return
        raise BenchError(
            f"the column {self._quoted(index)} seems to hold the {key}; set the option "
            f'{self._option(key, index)}, or give {key} the heading "" to ignore the column'
        )

    def _lacks(self, *keys: str) -> bool:
        """Whether none of the keys has a column yet, and the option `columns` mentions none of them."""
        return not any(key in self._index or key in self._chosen for key in keys)

    def _rows(self) -> Iterator[Row]:
        return (self.row("", cells) for _, cells in self._sheet.rows)

    def _filled(self, index: int) -> list[str]:
        column = (cells[index] for _, cells in self._sheet.rows if index < len(cells))
        return [cell for cell in column if cell and not _BLANK.fullmatch(cell)]

    def _distinct(self, index: int) -> set[str]:
        return set(self._filled(index))

    def _mostly(self, index: int, test: Callable[[str], object]) -> bool:
        """Whether the column has filled cells, and at least half of them pass the test."""
        counts = Counter(self._filled(index))
        passing = sum(count for cell, count in counts.items() if test(cell))
        return passing > 0 and passing >= counts.total() / 2

    def _quoted(self, index: int) -> str:
        return quote(self._sheet.headings[index])

    def _option(self, key: str, index: int | None) -> str:
        """Write the option `columns` that gives `key` the column at `index`, or no column if that is None.

        The text includes the user's earlier choices, so that it can be pasted as it is.
        """
        chosen = self._chosen | {key: "" if index is None else self._sheet.headings[index]}
        entries = ", ".join(f"{each} = {quote(heading)}" for each, heading in chosen.items())
        return f"columns = {{ {entries} }}"
