"""A table as a spreadsheet saves it or a person types it. What could mean two things is refused."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

from virtual_bus.errors import quote

MOST_CHARACTERS = 32 * 2**20
MOST_ROWS = 250_000
_TITLE_ROWS = 100
_SEPARATORS = ",;\t|"

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,20}(?:[.,][0-9]{0,20})?|[.,][0-9]{1,20})(?:[eE][+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:(?:,[0-9]{3})+\.|(?:\.[0-9]{3})+,)[0-9]+")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


class SheetError(ValueError):
    """The file can't be read, or not in just one way. Each line of the message is one cause."""


def heading_key(heading: str) -> str:
    """What `volume_uL`, `VOLUME UL` and `Volume (µL)` have in common."""
    return "".join(filter(str.isalnum, heading.casefold().replace("μ", "u")))


@dataclass(frozen=True)
class Sheet:
    separator: str
    headings: list[str]
    header_row: int
    rows: list[tuple[int, list[str]]]
    """Those below the header that aren't empty, each with the number that a spreadsheet gives it."""


def read_sheet(path: Path, required: Sequence[str]) -> Sheet:
    """The header is the first row with all of the `required` headings, and it tells the separator."""
    # Whatever matters is ASCII, so a note in another encoding does no harm.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MOST_CHARACTERS + 1)
    if len(text) > MOST_CHARACTERS:
        raise SheetError("the file is over the limit of 32 MiB; split it")
    if "\0" in text:
        raise SheetError("this is not UTF-8 text (a workbook, or UTF-16?); save it as CSV UTF-8")
    lines = io.StringIO(text)
    header_row, separator, headings = _find_header(lines, required)
    rows: list[tuple[int, list[str]]] = []
    number = header_row
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            number += 1
            cells = [cell.strip() for cell in cells]
            if any(cells) and cells != headings:
                rows.append((number, cells))
            if len(rows) > MOST_ROWS:
                raise SheetError(f"there are more than {MOST_ROWS} rows; split the file")
    except csv.Error as error:
        raise SheetError(f"row {number + 1}: {error}; check its quotation marks") from None
    return Sheet(separator, headings, header_row, rows)


def _find_header(lines: Iterable[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    fewest, nearest = list(required), ""
    for number, line in enumerate(islice(lines, _TITLE_ROWS), 1):
        for separator in _SEPARATORS:
            cells = next(
                csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
            )
            keys = set(map(heading_key, cells))
            missing = [name for name in required if heading_key(name) not in keys]
            if not missing:
                return number, separator, [cell.strip() for cell in cells]
            if len(missing) < len(fewest):
                fewest, nearest = missing, f"row {number}: the header {quote(line.strip())}"
    if nearest:
        raise SheetError(
            f"{nearest} has no column {' or '.join(fewest)}; add it, or rename the one you meant"
        )
    raise SheetError(
        f"found no header in the first {_TITLE_ROWS} rows; start with one that names the columns "
        f"{', '.join(required)}, separated by commas, semicolons or tabs"
    )


class Numbers:
    """Reads one sheet's numbers. `1.500` is 1.5 only if the sheet shows that a point marks decimals."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        telling = (
            cell for cell in cells if _NUMBER.fullmatch(cell) and not _THOUSANDS_OR_DECIMALS.fullmatch(cell)
        )
        marks = {mark for cell in telling for mark in ".," if mark in cell}
        # Spreadsheets separate with semicolons just where the comma is taken.
        self._marks = marks or {{",": ".", ";": ","}.get(separator, "")}

    def read(self, cell: str) -> Decimal:
        if (found := _THOUSANDS_OR_DECIMALS.fullmatch(cell)) and self._marks != {found[1]}:
            whole, decimals = cell.replace(found[1], ""), cell.replace(",", ".").rstrip("0").rstrip(".")
            raise SheetError(
                f"{quote(cell)} is ambiguous, as it could be {whole} or {decimals}; write {whole}, or {cell}0"
            )
        if _GROUPED.fullmatch(cell):
            cell = cell.replace(min(".,", key=cell.index), "")
        if not _NUMBER.fullmatch(cell):
            raise SheetError(f"found {quote(cell)}; write a plain number, such as 12.5")
        return Decimal(cell.replace(",", "."))
