"""Reads a worklist that is a table, with one transfer in each row."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

from sims.files.sheet import Numbers, Sheet, SheetError, heading_key
from sims.pipetting.hazards import Hazard
from sims.pipetting.worklist.columns import Columns, Headings
from sims.pipetting.worklist.transfers import SIDES, Place, Reading, Transfer, Worklist
from sims.pipetting.worklist.unused_columns import column_flag
from virtual_bus.errors import quote

ECHO = "an Echo picklist, with volumes in nL and no tips"
_USUAL_MIXES = 3
"""How many times to mix, for a row that asks for mixing and gives no count."""
_MOST_MIXES = 1000

_UL = "[uµμ]l"
# The columns that hold numbers, each with a pattern for the unit that may follow a number in a cell.
_UNITS = {
    **dict.fromkeys(("volume_uL", "air_gap_uL", "mix_before_uL", "mix_after_uL", "mix_uL"), _UL),
    "aspiration_height_mm": "mm",
    "dispense_height_mm": "mm",
    "aspiration_rate_uL_s": f"{_UL}/s",
    "dispense_rate_uL_s": f"{_UL}/s",
    "channel": "",
}
_MIXES = ("mix_before", "mix_after")
_POWER_OF_TEN = {"uL": 0, "nL": -3, "mL": 3}
_UNIT_HEADINGS = {"unit", "units", "volumeunit", "volumeunits"}
_VOLUME_UNITS = {"l", "ml", "ul", "nl", "pl"}
_ADDRESS = re.compile(r"[\w-]+ ?: ?[A-Za-z]{1,2}[0-9]+")
_WELL = re.compile(r"[A-Za-z]{1,2}[0-9]{1,3}")
_NAMING = re.compile("plate|rack|barcode|label|id$", re.IGNORECASE)
"""Matches a heading whose cells each identify one plate. A `Source Labware` cell may be only a type."""
_NUMBERS_PLATES = re.compile(
    r"plate|rack|barcode|container|tray|box|label|(id|name|no\.?|number|#)$", re.IGNORECASE
)
"""Matches a heading under which a cell such as 2 may be the number of a plate, and not of a slot."""
_WITH_A_COMMA = re.compile(r"[0-9]+,(?:[0-9]+|[0-9]{3}\.[0-9]+)")
"""Matches a number with a decimal or thousands comma, such as `12,5` or `1,234.5`."""
# A count of mixes, with or without a volume: `3`, `3x`, `3x50` or `(3, 50)`.
_MIX = re.compile(
    r"\(?([0-9]{1,4})(?:\.0+)?(?: ?x|(?: ?[x\N{MULTIPLICATION SIGN}*] ?|, )([^()]+))?\)?", re.IGNORECASE
)
# The count of mixes that each word in a mixing cell stands for.
_ANSWERS = dict.fromkeys(("yes", "y", "true"), _USUAL_MIXES) | dict.fromkeys(
    ("no", "n", "false", "none", "-"), 0
)


def read_table(sheet: Sheet, headings: Headings) -> Worklist:
    columns = headings.columns(sheet)
    _check_titles(sheet, columns)
    reader = _RowReader(sheet, columns, headings.reading)
    warnings = [(sheet.header_row, Hazard("column", text, "warning")) for text in columns.warnings]
    transfers, causes, unfilled = [], [], _unfilled_rows(sheet, columns)
    for number, cells in sheet.rows:
        if remark := _remark(cells, columns):
            warnings.append((number, Hazard("skipped", f"{quote(remark)} is not a transfer", "warning")))
            continue
        if number in unfilled:
            warnings.append((number, Hazard("skipped", "it has no volume, so it is skipped", "warning")))
            continue
        try:
            transfers.append(reader.read(number, cells))
        except SheetError as error:
            causes.append(f"row {number}: {error}")
    if causes:
        raise headings.reading.refusal(causes)
    if not transfers:
        raise SheetError(f"there are no transfers below the header in row {sheet.header_row}")
    return Worklist(
        transfers,
        warnings,
        headings.reading,
        ECHO if columns.is_echo else "",
        columns.ignored,
        columns.is_echo,
        slot_doubts=_slot_doubts(sheet, columns),
        named_sides=[side for side in SIDES if _NAMING.search(_labware_heading(sheet, columns, side))],
    )


def _remark(cells: list[str], columns: Columns) -> str:
    """Return the text of a row such as `pause`, which has one cell and no well or volume, or else ""."""
    if len(cells) - cells.count("") != 1:
        return ""
    [(index, text)] = ((index, cell) for index, cell in enumerate(cells) if cell)
    could_be_a_transfer = (
        index == columns.at["volume_uL"] or re.search(r"[,;\t|]", text) or _WELL.search(text)
    )
    return "" if could_be_a_transfer else text


def _unfilled_rows(sheet: Sheet, columns: Columns) -> set[int]:
    """Return the numbers of the rows whose volume was left empty on purpose, and not just forgotten.

    There are two kinds of such rows. The first gives a volume in another liquid's column. The second is a
    pre-filled row for a well that is not in use: it gives only its wells, while every row with a volume also
    fills some further column, such as a concentration.
    """
    places = {index for name, index in columns.at.items() if name.startswith(SIDES)}
    volume = columns.at["volume_uL"]
    always_filled = set(range(len(sheet.headings))) - places - {volume}
    of_other_liquids, only_wells = set(), set()
    for number, cells in sheet.rows:
        if volume < len(cells) and cells[volume]:
            always_filled = {index for index in always_filled if index < len(cells) and cells[index]}
            continue
        filled = {index for index, cell in enumerate(cells) if cell}
        if filled.intersection(columns.other_volumes):
            of_other_liquids.add(number)
        elif filled <= places and any(_WELL.fullmatch(cell) or _ADDRESS.fullmatch(cell) for cell in cells):
            only_wells.add(number)
    if always_filled:
        return of_other_liquids | only_wells
    return of_other_liquids


def _labware_heading(sheet: Sheet, columns: Columns, side: str) -> str:
    index = columns.at.get(f"{side}_labware")
    return "" if index is None else sheet.headings[index]


def _slot_doubts(sheet: Sheet, columns: Columns) -> dict[str, str]:
    """Return the sides on which a labware name such as 2 might not mean slot 2, each with advice to show."""
    if columns.is_echo:
        return dict.fromkeys(SIDES, "an Echo has no slots")
    reasons = {}
    for side in SIDES:
        heading = _labware_heading(sheet, columns, side)
        if _NUMBERS_PLATES.search(heading):
            reasons[side] = f"if that column holds slots, add {column_flag(f'{side}_slot', heading)} instead"
    return reasons


def _check_titles(sheet: Sheet, columns: Columns) -> None:
    """Refuse a transfer that stands above the header, as can happen when a sheet is sorted."""
    wells = [at for name, at in columns.at.items() if name in SIDES or name.endswith("_well")]
    for number, cells in enumerate(sheet.titles, 1):
        cell_at = dict(enumerate(cells))
        has_wells = any(_WELL.fullmatch(cell_at.get(at, "")) for at in wells)
        has_volume = cell_at.get(columns.at["volume_uL"], "")[:1].isdigit()
        if (has_wells and has_volume) or sum(bool(_ADDRESS.fullmatch(cell)) for cell in cells) > 1:
            raise SheetError(
                f"row {number} looks like a transfer, but the header is below it, in row {sheet.header_row}; "
                "put the header first"
            )


class _RowReader:
    """Turns rows into transfers. A worklist repeats a few cells many times, so their values are cached."""

    def __init__(self, sheet: Sheet, columns: Columns, reading: Reading) -> None:
        self._sheet, self._columns, at = sheet, columns, columns.at
        self._units = _UNITS | ({} if columns.unit == "uL" else {"volume_uL": columns.unit})
        widths = (len(cells) for _, cells in sheet.rows if not _remark(cells, columns))
        # A row with more cells than the narrowest row may have had a number split at its comma.
        self._narrowest = min([len(sheet.headings), *widths])
        self._unit_columns = [
            index for index, each in enumerate(sheet.headings) if heading_key(each) in _UNIT_HEADINGS
        ]
        written = (
            self._without_unit(name, cell)
            for name, index in at.items()
            if name in _UNITS
            for cell in {cells[index] for _, cells in sheet.rows if index < len(cells)}
        )
        self._numbers = Numbers(written, sheet.separator)
        self._fields: list[tuple[str, int, Callable[[str], Any]]] = [
            (name, index, cache(partial(self._number, name)) if name in _UNITS else str)
            for name, index in at.items()
            if not name.startswith(SIDES)
        ]
        # `read` appends an empty cell to each row, so index -1 stands in for a column that is absent.
        self._parts = {
            side: itemgetter(*(at.get(side + part, -1) for part in ("", "_labware", "_slot", "_well")))
            for side in SIDES
        }
        self._place = cache(_place)
        # Each row must fill in these sides, because `--source` or `--destination` gives no well for them.
        self._needed = [side for side in SIDES if ":" not in getattr(reading, side)]
        self._mixes = any(name.startswith("mix") for name in at)

    def read(self, number: int, cells: list[str]) -> Transfer:
        self._check_alignment(cells)
        cells = cells + [""] * max(len(self._sheet.headings) + 1 - len(cells), 1)
        for index in self._unit_columns:
            self._check_unit(cells[index])
        fields: dict[str, Any] = {side: self._place(*parts(cells)) for side, parts in self._parts.items()}
        for name, index, read in self._fields:
            if cell := cells[index]:
                fields[name] = read(cell)
        for side in self._needed:
            # A row with a volume of 0 moves nothing, so it may leave a side empty.
            if not any(fields[side]) and fields.get("volume_uL") != 0:
                raise SheetError(f"{side} is empty; fill it in, or delete the row")
        if "volume_uL" not in fields:
            raise SheetError("volume_uL is empty; fill it in, or delete the row")
        if self._mixes:
            self._read_mixes(fields)
        return Transfer(number, **fields)

    def _number(self, name: str, cell: str) -> Decimal:
        try:
            number = self._numbers.read(self._without_unit(name, cell))
        except SheetError as error:
            named = f"volume_{self._columns.unit}" if name == "volume_uL" else name
            raise SheetError(f"{named}: {error}") from None
        return number.scaleb(_POWER_OF_TEN[self._columns.unit]) if name == "volume_uL" else number

    def _without_unit(self, name: str, cell: str) -> str:
        return re.sub(rf"(?i)(?<=[0-9.])\s*{self._units[name]}$", "", cell)

    def _read_mixes(self, fields: dict[str, Any]) -> None:
        """Replace the mixing cells in `fields` with a count and a volume for `mix_before` and `mix_after`."""
        shared_volume = fields.pop("mix_uL", None)
        for name in _MIXES:
            cell, volume = fields.get(name, ""), fields.get(f"{name}_uL")
            if not cell:
                times = _USUAL_MIXES if volume else 0
            elif cell.lower() in _ANSWERS:
                times = _ANSWERS[cell.lower()]
            elif (found := _MIX.fullmatch(cell)) and (times := int(found[1])) <= _MOST_MIXES:
                if found[2] and volume is not None:
                    raise SheetError(f"{name} and {name}_uL both give a volume; keep one")
                volume = self._number(f"{name}_uL", found[2]) if found[2] else volume
            else:
                raise SheetError(
                    f"{name}: found {quote(cell)}; write how many times, up to {_MOST_MIXES}, "
                    "or 3x50 for three times 50 uL"
                )
            volume = shared_volume if volume is None else volume
            fields[name] = 0 if volume == 0 else times
            fields[f"{name}_uL"] = volume

    def _check_unit(self, cell: str) -> None:
        unit, found = self._columns.unit, cell.casefold().replace("μ", "u")
        if found in _VOLUME_UNITS and found != unit.lower():
            raise SheetError(
                f"volume_{unit} is ambiguous, as the row's unit is {quote(cell)}; give volumes in {unit}"
            )

    def _check_alignment(self, cells: list[str]) -> None:
        """Refuse a row in which a decimal comma, as in 12,5, may have split or shifted the volume."""
        headings, at = self._sheet.headings, self._columns.at["volume_uL"]
        # A number that was split at its comma leaves a spare cell after the volume. The row is then wider
        # than other rows, or the spare cell has no heading.
        spare_cell = len(cells) > at + 1 and (len(cells) > self._narrowest or not headings[at + 1])
        if self._sheet.separator == "," and spare_cell and cells[at + 1][:1].isdigit():
            for joined in map(",".join, pairwise(cells[: at + 2])):
                if _WITH_A_COMMA.fullmatch(self._without_unit("volume_uL", joined)):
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


def _place(whole: str, labware: str, slot: str, well: str) -> Place:
    """Combine one side's cells into a place.

    `whole` is the cell under `Source` or `Destination`. It holds `labware:well`, or whichever of the two has
    no column of its own.
    """
    for cell in (whole, well):
        if ":" in cell:
            named, _, well = cell.partition(":")
            return Place(named.strip(), well.strip())
    return Place(labware or whole, well, slot) if well else Place(labware, whole, slot)
