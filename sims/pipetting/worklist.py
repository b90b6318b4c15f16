"""From a saved worklist to transfers. Whether the deck allows them is for the dry run to say."""

import re
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from sims.sheet import Numbers, Sheet, SheetError, heading_key, read_sheet
from virtual_bus.errors import quote

_MOST_CAUSES = 20


class Transfer(NamedTuple):
    """One row. The fields after `row` are the columns, and the defaults apply to empty cells."""

    row: int
    source: str
    destination: str
    volume_uL: Decimal
    transfer_id: str = ""
    tip_policy: str = "new"
    tip_type: str = ""
    liquid_class: str = ""
    aspiration_height_mm: Decimal = Decimal(0)
    dispense_height_mm: Decimal = Decimal(0)
    aspiration_rate_uL_s: Decimal | None = None
    dispense_rate_uL_s: Decimal | None = None
    channel: Decimal = Decimal(0)


class Worklist(NamedTuple):
    transfers: list[Transfer]
    misspelt: list[tuple[int, str]]
    """A row and a warning for each ignored column that looks like one of ours."""


_COLUMNS = Transfer._fields[1:]
_REQUIRED = _COLUMNS[:3]
# The columns of numbers, and the unit that a cell may repeat.
_UNITS = {
    "volume_uL": "[uµμ]l",
    "aspiration_height_mm": "mm",
    "dispense_height_mm": "mm",
    "aspiration_rate_uL_s": "[uµμ]l/s",
    "dispense_rate_uL_s": "[uµμ]l/s",
    "channel": "",
}
_UNIT_HEADINGS = {"unit", "units", "volumeunit", "volumeunits"}
_OTHER_VOLUME_UNITS = {"l", "ml", "nl", "pl"}
_ADDRESS = re.compile(r"[\w-]+ ?: ?[A-Za-z]{1,2}[0-9]+")
_WITH_A_COMMA = re.compile(r"[0-9]+,(?:[0-9]+|[0-9]{3}\.[0-9]+)")


def read_worklist(path: Path) -> Worklist:
    """Raise SheetError with every row that can't be read, and OSError if the file can't be."""
    try:
        return _worklist(read_sheet(path, _REQUIRED))
    except SheetError as error:
        if "\N{REPLACEMENT CHARACTER}" in str(error):
            raise SheetError(f"{error}\nthe file is not UTF-8; save it as CSV UTF-8") from None
        raise


def _worklist(sheet: Sheet) -> Worklist:
    for number, cells in enumerate(sheet.titles, 1):
        if sum(bool(_ADDRESS.fullmatch(cell)) for cell in cells) > 1:
            raise SheetError(
                f"row {number} looks like a transfer, but the header is below it, in row {sheet.header_row}; "
                "put the header first"
            )
    if not sheet.rows:
        raise SheetError(f"there are no transfers below the header in row {sheet.header_row}")
    reader = _RowReader(sheet)
    transfers, causes = [], []
    for number, cells in sheet.rows:
        try:
            transfers.append(reader.read(number, cells))
        except SheetError as error:
            causes.append(f"row {number}: {error}")
    if causes:
        rest = len(causes) - _MOST_CAUSES
        raise SheetError("\n".join(causes[:_MOST_CAUSES] + [f"and {rest} more rows"] * (rest > 0)))
    return Worklist(transfers, _misspelt(sheet, reader.columns))


class _RowReader:
    def __init__(self, sheet: Sheet) -> None:
        self.columns = _columns(sheet)
        self._sheet = sheet
        self._narrowest = min(len(sheet.headings), *(len(cells) for _, cells in sheet.rows))
        self._unit_columns = [
            at for at, each in enumerate(sheet.headings) if heading_key(each) in _UNIT_HEADINGS
        ]
        numeric = [(name, index) for name, index in self.columns.items() if name in _UNITS]
        written = {
            (name, cells[index]) for _, cells in sheet.rows for name, index in numeric if index < len(cells)
        }
        numbers = Numbers((_without_unit(name, cell) for name, cell in written), sheet.separator)
        self._number = cache(lambda name, cell: numbers.read(_without_unit(name, cell)))

    def read(self, number: int, cells: list[str]) -> Transfer:
        self._check_alignment(cells)
        for index in self._unit_columns:
            if index < len(cells) and cells[index].lower() in _OTHER_VOLUME_UNITS:
                raise SheetError(
                    f"volume_uL is ambiguous, as the row's unit is {quote(cells[index])}; give volumes in uL"
                )
        fields: dict[str, Any] = {}
        for name, index in self.columns.items():
            if index < len(cells) and (cell := cells[index]):
                try:
                    fields[name] = self._number(name, cell) if name in _UNITS else cell
                except SheetError as error:
                    raise SheetError(f"{name}: {error}") from None
            elif name in _REQUIRED:
                raise SheetError(f"{name} is empty; fill it in, or delete the row")
        return Transfer(number, **fields)

    def _check_alignment(self, cells: list[str]) -> None:
        """Refuse a row in which a decimal comma, as in 12,5, may have split or shifted the volume."""
        headings, at = self._sheet.headings, self.columns["volume_uL"]
        spare_cell = len(cells) > at + 1 and (len(cells) > self._narrowest or not headings[at + 1])
        if self._sheet.separator == "," and spare_cell and cells[at + 1][:1].isdigit():
            for joined in map(",".join, pairwise(cells[: at + 2])):
                if _WITH_A_COMMA.fullmatch(_without_unit("volume_uL", joined)):
                    raise SheetError(
                        f"volume_uL is ambiguous: {quote(joined)} could be two cells, or one number with a "
                        "thousands or decimal comma; write numbers without commas, and give each row as many "
                        "cells as the header names"
                    )
        if any(cells[len(headings) :]):
            raise SheetError(
                f"there are {len(cells)} cells under {len(headings)} headings; "
                "name every column, and quote a cell that contains the separator"
            )


def _without_unit(column: str, cell: str) -> str:
    return re.sub(rf"(?i)(?<=[0-9.])\s*{_UNITS[column]}$", "", cell)


def _columns(sheet: Sheet) -> dict[str, int]:
    known = {heading_key(name): name for name in _COLUMNS}
    columns: dict[str, int] = {}
    for index, heading in enumerate(sheet.headings):
        if (name := known.get(heading_key(heading))) and columns.setdefault(name, index) != index:
            raise SheetError(
                f"row {sheet.header_row}: columns {columns[name] + 1} and {index + 1} are both {name}; "
                "rename or delete one"
            )
    return columns


def _misspelt(sheet: Sheet, columns: dict[str, int]) -> list[tuple[int, str]]:
    absent = {heading_key(name): name for name in _COLUMNS if name not in columns}
    return [
        (sheet.header_row, f'the column {quote(heading)} is ignored; did you mean "{absent[guess]}"?')
        for index, heading in enumerate(sheet.headings)
        if index not in columns.values()
        for guess in get_close_matches(heading_key(heading), absent, n=1, cutoff=0.66)
    ]
