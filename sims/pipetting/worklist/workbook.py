"""Reads a worklist from an Excel workbook, taking the first visible sheet that has a complete header."""

from pathlib import Path

from sims.files.sheet import no_header
from sims.files.workbook import best_sheets
from sims.pipetting.hazards import Hazard
from sims.pipetting.worklist.columns import Headings
from sims.pipetting.worklist.table import read_table
from sims.pipetting.worklist.transfers import Worklist
from virtual_bus.errors import quote


def read_workbook(path: Path, headings: Headings) -> Worklist:
    with best_sheets(path, headings.score_as_header) as tables:
        if not tables:
            raise no_header(("source", "destination", "volume_uL"))
        title, *others = tables
        worklist = read_table(tables[title], headings)
    for other in others:
        message = f"only the sheet {quote(title)} is read, and {quote(other)} looks like a worklist too"
        worklist.warnings.append((tables[title].header_row, Hazard("skipped", message, "warning")))
    return worklist._replace(read_as=", ".join(filter(None, (f"the sheet {quote(title)}", worklist.read_as))))
