"""Reads a worklist from one sheet of an Excel workbook."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from sims.files.sheet import Sheet, SheetError, no_header
from sims.files.workbook import best_sheets, headed_sheets
from sims.pipetting.worklist.columns import Headings
from sims.pipetting.worklist.table import read_table
from sims.pipetting.worklist.transfers import Worklist
from virtual_bus.errors import quote


def read_workbook(path: Path, headings: Headings, chosen: str | None) -> Worklist:
    """Read the sheet whose title is `chosen`, or else the only visible sheet that holds a worklist."""
    with (headed_sheets if chosen else best_sheets)(path, headings.score_as_header) as tables:
        if not tables:
            raise no_header(("source", "destination", "volume_uL"))
        title = _titled(tables, chosen) if chosen else _only_filled(tables)
        worklist = read_table(tables[title], headings)
    return worklist._replace(read_as=", ".join(filter(None, (f"the sheet {quote(title)}", worklist.read_as))))


def _titled(tables: Mapping[str, Sheet], chosen: str) -> str:
    for title in tables:
        if title.casefold() == chosen.casefold():
            return title
    raise SheetError(f"no visible sheet {quote(chosen)} holds a worklist; choose from {_listed(tables)}")


def _only_filled(tables: Mapping[str, Sheet]) -> str:
    """The title of the one sheet with rows. A sheet with only a header is an empty form."""
    filled = [title for title, table in tables.items() if any(table.rows)]
    if len(filled) > 1:
        raise SheetError(
            f"the sheets {_listed(filled)} each hold a worklist, and a run reads only one; "
            "choose it with --sheet, or put all the rows on one sheet"
        )
    return next(iter(filled or tables))


def _listed(titles: Iterable[str]) -> str:
    return ", ".join(map(quote, titles))
