"""Reads a table that a spreadsheet has saved or a person has typed. Anything ambiguous is refused."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from virtual_bus.errors import quote

MOST_CHARACTERS = 32 * 2**20
MOST_ROWS = 250_000
_TITLE_ROWS = 100
"""How many rows at the top of a table are searched for the header."""
_SEPARATORS = ",;\t|"

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,20}(?:[.,][0-9]{0,20})?|[.,][0-9]{1,20})(?:[eE][+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:(?:,[0-9]{3})+\.|(?:\.[0-9]{3})+,)[0-9]+")
"""A number with marks for both thousands and decimals, such as `1,234.5` or `1.234,5`."""
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
"""A number such as `1,500` or `1.500`, whose one mark could separate either thousands or decimals."""
_USUAL_DECIMAL_MARK = {",": ".", "": ".", ";": ","}
"""The usual decimal mark for each cell separator. Locales with a decimal comma separate with semicolons.

The empty separator stands for a workbook.
"""


class SheetError(ValueError):
    """The file is unreadable or ambiguous. Each line of the message is one cause."""


class NotText(SheetError):
    """The file is not text in the encoding that it was read in."""


def heading_key(heading: str) -> str:
    """Normalise a heading, so that `volume_uL`, `VOLUME UL` and `Volume (µL)` give the same key."""
    return "".join(filter(str.isalnum, heading.casefold().replace("μ", "u")))


Rating = Callable[[list[str]], int]
"""A function that rates how much a row's cells look like the header. A rating of 0 means not at all."""


@dataclass(frozen=True)
class Sheet:
    separator: str
    """The character between the cells of a text file. A workbook has none."""
    headings: list[str]
    titles: list[list[str]]
    """The rows above the header."""
    _below: Iterable[list[str]]

    @property
    def header_row(self) -> int:
        return len(self.titles) + 1

    @cached_property
    def rows(self) -> list[tuple[int, list[str]]]:
        """The rows below the header that aren't empty, each with its row number in the spreadsheet.

        They are read on first use, so that a wrong header is reported before a wrong row.
        """
        rows: list[tuple[int, list[str]]] = []
        number = self.header_row
        try:
            for cells in self._below:
                number += 1
                cells = list(map(str.strip, cells))
                # A repeat of the header is skipped, like an empty row.
                if any(cells) and cells != self.headings:
                    rows.append((number, cells))
                if len(rows) > MOST_ROWS:
                    raise SheetError(f"there are more than {MOST_ROWS} rows; split the file")
        except csv.Error as error:
            raise SheetError(f"row {number + 1}: {error}; check its quotation marks") from None
        return rows

    def read_rows(self) -> None:
        """Read the rows now, and not on first use, when a workbook may be closed. May raise `SheetError`."""
        _ = self.rows


def no_header(required: Sequence[str]) -> SheetError:
    return SheetError(
        f"found no header in the first {_TITLE_ROWS} rows; start with one that names the columns "
        f"{', '.join(required)}, separated by commas, semicolons or tabs"
    )


def read_text(path: Path, encoding: str = "utf-8") -> str:
    # Undecodable bytes are replaced: harmless in an ignored column, and refused later in a name or a number.
    with path.open(encoding=encoding, errors="replace") as file:
        text = file.read(MOST_CHARACTERS + 1)
    if len(text) > MOST_CHARACTERS:
        raise SheetError("the file is over the limit of 32 MiB; split it")
    if "\0" in text:
        raise NotText(f"this is not {encoding.upper()} text (a workbook, or UTF-16?); save it as CSV UTF-8")
    return text.replace("\ufeff", "")  # Files that were joined bring a byte-order mark each.


@dataclass(frozen=True)
class _Header:
    """A row that may be the header, if the text is split at `separator`."""

    rating: int
    end: int
    """Where in the text the next row starts."""
    separator: str
    headings: list[str]
    titles: list[list[str]]


def sheet_in_text(text: str, rate: Rating) -> Sheet | None:
    """The table in a text. Every separator is tried, and the header is the first row that rates highest."""
    lines, candidates = io.StringIO(text), []
    for separator in _SEPARATORS:
        lines.seek(0)
        rows = []
        with suppress(csv.Error):  # With the wrong separator, a cell can run on past the size limit.
            for cells in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), _TITLE_ROWS):
                rows.append([cell.strip() for cell in cells])
                if rating := rate(rows[-1]):
                    candidates.append(_Header(rating, lines.tell(), separator, rows[-1], rows[:-1]))
    if not candidates:
        return None
    header = max(candidates, key=lambda each: (each.rating, -each.end))
    lines.seek(header.end)
    below = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    return Sheet(header.separator, header.headings, header.titles, below)


def sheet_in_rows(rows: Iterator[list[str]], rate: Rating) -> Sheet | None:
    """The table in a workbook's rows. The header is the first of the rows that rate highest."""
    first = [[cell.strip() for cell in cells] for cells in islice(rows, _TITLE_ROWS)]
    ratings = list(map(rate, first))
    if not any(ratings):
        return None
    at = ratings.index(max(ratings))
    return Sheet("", first[at], first[:at], chain(first[at + 1 :], rows))


class Numbers:
    """Reads one sheet's numbers. `1.500` is 1.5 only if the sheet shows that a point marks decimals."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        unambiguous = (
            cell for cell in cells if _NUMBER.fullmatch(cell) and not _THOUSANDS_OR_DECIMALS.fullmatch(cell)
        )
        marks = {mark for cell in unambiguous for mark in ".," if mark in cell}
        # These are the sheet's decimal marks. If no cell shows one, the separator decides. A tab or a bar
        # implies neither mark, so a number such as `1.500` is then refused.
        self._marks = marks or {_USUAL_DECIMAL_MARK.get(separator, "")}

    def read(self, cell: str) -> Decimal:
        if (found := _THOUSANDS_OR_DECIMALS.fullmatch(cell)) and self._marks != {found[1]}:
            whole, decimals = cell.replace(found[1], ""), cell.replace(",", ".").rstrip("0").rstrip(".")
            raise SheetError(
                f"{quote(cell)} is ambiguous, as it could be {whole} or {decimals}; write {whole}, or {cell}0"
            )
        if _GROUPED.fullmatch(cell):
            thousands_mark = min(".,", key=cell.index)  # The thousands mark is the first of the two.
            cell = cell.replace(thousands_mark, "")
        if not _NUMBER.fullmatch(cell):
            raise SheetError(f"found {quote(cell)}; write a plain number, such as 12.5")
        return Decimal(cell.replace(",", "."))
