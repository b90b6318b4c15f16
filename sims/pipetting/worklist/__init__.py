"""Reads a worklist file into transfers. The dry run then decides whether the deck allows them."""

from pathlib import Path

from sims.files.sheet import NotText, SheetError, no_header, read_text, sheet_in_text
from sims.pipetting.worklist.columns import Headings
from sims.pipetting.worklist.gwl import read_gwl
from sims.pipetting.worklist.table import read_table
from sims.pipetting.worklist.transfers import Reading, Worklist
from sims.pipetting.worklist.workbook import read_workbook
from virtual_bus.errors import quote

_OR_ENCODING = "or give its --encoding, such as cp1252 or utf-16"


def read_worklist(path: Path, reading: Reading | None = None) -> Worklist:
    """Read a table, a workbook or a Tecan file, as the file's suffix says.

    Raise SheetError, which lists every row that can't be read, or OSError if the file can't be opened.
    """
    reading = reading or Reading()
    try:
        return _read(path, reading)
    except NotText as error:
        # The suffix is checked only now, because some programs give these suffixes to plain text files.
        if (suffix := path.suffix.lower()) in (".xls", ".xlsb", ".ods"):
            raise SheetError(f"an {suffix} workbook is not read; save it as .xlsx, or as CSV UTF-8") from None
        raise SheetError(f"{error}, {_OR_ENCODING}") from None
    except SheetError as error:
        # This character stands for bytes that could not be decoded, so the encoding is the likely cause.
        if "\N{REPLACEMENT CHARACTER}" in str(error):
            advice = f"the file is not {reading.encoding.upper()}; save it as CSV UTF-8, {_OR_ENCODING}"
            raise SheetError(f"{error}\n{advice}") from None
        raise


def _read(path: Path, reading: Reading) -> Worklist:
    suffix, headings = path.suffix.lower(), Headings(reading)
    if reading.trough_rows and suffix != ".gwl":
        raise SheetError("only a .gwl file has Tecan's positions; leave out --trough-rows")
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(path, headings, reading.sheet)
    if reading.sheet:
        raise SheetError("only an .xlsx workbook has sheets; leave out --sheet")
    try:
        text = read_text(path, reading.encoding)
    except (LookupError, UnicodeError) as error:
        raise SheetError(f"cannot read it with --encoding {quote(reading.encoding)}: {error}") from None
    if suffix == ".gwl":
        return read_gwl(text, reading)
    if not (sheet := sheet_in_text(text, headings.score_as_header)):
        raise no_header(("source", "destination", "volume_uL"))
    return read_table(sheet, headings)
