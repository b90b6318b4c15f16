"""Reads a worklist from an Excel workbook, which must have only one visible sheet of transfers."""

from pathlib import Path

from sims.files.sheet import SheetError, no_header
from sims.files.workbook import best_sheets
from sims.pipetting.worklist.columns import Headings
from sims.pipetting.worklist.table import read_table
from sims.pipetting.worklist.transfers import Worklist
from virtual_bus.errors import quote


def read_workbook(path: Path, headings: Headings) -> Worklist:
    with best_sheets(path, headings.score_as_header) as tables:
        if not tables:
            raise no_header(("source", "destination", "volume_uL"))
        # A sheet with only a header, such as an empty form, is no worklist.
        filled = [title for title, table in tables.items() if any(table.rows)]
        title, *others = filled or tables
        worklist = read_table(tables[title], headings)
    if len(filled) > 1:
        raise SheetError(
            f"the sheets {quote(title)} and {', '.join(map(quote, others))} each hold a worklist, and a run "
            "reads only one; hide the others, or put all the rows on one sheet"
        )
    return worklist._replace(read_as=", ".join(filter(None, (f"the sheet {quote(title)}", worklist.read_as))))
