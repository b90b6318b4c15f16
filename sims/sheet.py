"""A table as a spreadsheet saves it or a person types it. What could mean two things is refused."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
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
    titles: list[list[str]]
    """The rows above the header."""
    rows: list[tuple[int, list[str]]]
    """The rows below the header that aren't empty, each with its row number in the spreadsheet."""

    @property
    def header_row(self) -> int:
        return len(self.titles) + 1


def read_sheet(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> Sheet:
    """The header is the first row with all of the `required` headings, and it tells the separator.

    `aliases` gives the heading that another one stands for, by that one's `heading_key`.
    """
    # Text that is not UTF-8 is harmless in an ignored column. In a name or a number it is refused later.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MOST_CHARACTERS + 1)
    if len(text) > MOST_CHARACTERS:
        raise SheetError("the file is over the limit of 32 MiB; split it")
    if "\0" in text:
        raise SheetError("this is not UTF-8 text (a workbook, or UTF-16?); save it as CSV UTF-8")
    lines = io.StringIO(text.replace("\ufeff", ""))  # Files that were joined bring a byte-order mark each.
    separator, (*titles, headings) = _find_header(lines, required, aliases or {})
    rows: list[tuple[int, list[str]]] = []
    number = len(titles) + 1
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
    return Sheet(separator, headings, titles, rows)


def _find_header(
    lines: io.StringIO, required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[str, list[list[str]]]:
    """The separator, and the rows down to the header. `lines` is left just below it."""
    candidates = []
    for separator in _SEPARATORS:
        lines.seek(0)
        rows = []
        with suppress(csv.Error):  # With the wrong separator, a cell can run on past the size limit.
            for cells in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), _TITLE_ROWS):
                rows.append([cell.strip() for cell in cells])
                keys = {heading_key(aliases.get(key, key)) for key in map(heading_key, cells)}
                missing = [name for name in required if heading_key(name) not in keys]
                if len(missing) < len(required):
                    candidates.append((missing, lines.tell(), separator, rows.copy()))
    if not candidates:
        raise SheetError(
            f"found no header in the first {_TITLE_ROWS} rows; start with one that names the columns "
            f"{', '.join(required)}, separated by commas, semicolons or tabs"
        )
    missing, end, separator, rows = min(candidates, key=lambda each: (len(each[0]), each[1]))
    if missing:
        raise SheetError(
            f"row {len(rows)}: the header {quote(separator.join(rows[-1]))} has no column "
            f"{' or '.join(missing)}; add it, or rename the one you meant"
        )
    lines.seek(end)
    return separator, rows


class Numbers:
    """Reads one sheet's numbers. `1.500` is 1.5 only if the sheet shows that a point marks decimals."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        telling = (
            cell for cell in cells if _NUMBER.fullmatch(cell) and not _THOUSANDS_OR_DECIMALS.fullmatch(cell)
        )
        marks = {mark for cell in telling for mark in ".," if mark in cell}
        # Spreadsheets separate with semicolons in the locales that have a decimal comma.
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
