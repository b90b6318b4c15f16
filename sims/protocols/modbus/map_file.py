"""Reads the rows of a register map from a CSV file or a workbook."""

import re
from pathlib import Path

from sims.files.sheet import NotText, Rating, Sheet, SheetError, no_header, read_text, sheet_in_text
from sims.files.workbook import headed_sheets
from sims.protocols.modbus.cells import interpret_cells
from sims.protocols.modbus.columns import Columns, header_rating
from sims.protocols.modbus.notation import find_table
from sims.protocols.modbus.rows import BY_ACCESS, Reading, Row, logger
from virtual_bus.errors import BenchError, place, quote, unknown

_OR_ENCODING = 'or set the option "encoding", such as to "cp1252" or "utf-16"'
_BARE_NUMBER = re.compile(r"(?<![\w.])[\da-f]{1,4}\b", re.IGNORECASE | re.ASCII)
"""Matches up to four hexadecimal digits that have no prefix such as 0x."""
_BARE_HEXADECIMAL = re.compile(r"\d{1,3}[a-f][\da-f]{0,2}", re.IGNORECASE | re.ASCII)
"""Matches a number such as 000A, which has no prefix but can only be hexadecimal."""
_NUMBER_OR_REMARK = re.compile(r"^[\d.]+ |\(.*\)$")
"""What surrounds the table's name in `3.2 Input registers (read only)`."""
_TABLE_IN_HEADING = re.compile(
    r"\b(?:(?:holding|input)[ _]?registers?|coils|discrete[ _]?inputs)\b", re.IGNORECASE
)


def read_rows(path: Path, reading: Reading) -> list[Row]:
    with place(path):
        sheet = _open(path, reading)
        columns = Columns(sheet, reading.columns)
    if unused := columns.ignored(uses_access=reading.table == BY_ACCESS):
        logger.warning("%s: these columns are ignored: %s", path, ", ".join(map(quote, unused)))
    rows = _register_rows(path, sheet, columns, reading.encoding)
    if not rows:
        raise BenchError(f"{path}: there are no registers below the header")
    _settle_base(rows, columns.has_hexadecimal_addresses)
    interpret_cells(rows, columns, sheet.separator)
    return rows


def _register_rows(path: Path, sheet: Sheet, columns: Columns, encoding: str) -> list[Row]:
    """The rows that are not section headings. A heading that names a table applies to the rows below it."""
    rows = []
    section = None
    for title in sheet.titles:
        section = _section(title) or section
    for number, cells in sheet.rows:
        row = columns.row(f"{path}: row {number}", cells)
        # A row that gives a function code shows its own table, so the heading does not apply to it.
        if section and "function" not in row.keys:
            row.keys.setdefault("table", section)
        if table := _section(cells):
            section = table
        elif len(_filled(cells)) == 1 and not re.search(r"\d", row.keys.get("address", "")):
            logger.warning("%s: row %d is taken for a heading, and skipped", path, number)
            if section and _mentions_other_table(cells, section):
                raise BenchError(
                    f"{row.where}: this heading may end the {section} table; leave only a table's name "
                    'in it, such as "Input registers", or delete it'
                )
        elif "\ufffd" in "".join(row.keys.values()):  # U+FFFD replaces undecodable bytes.
            raise BenchError(
                f"{row.where}: this is not {encoding.upper()} text; "
                f"save the file as CSV UTF-8, {_OR_ENCODING}"
            )
        else:
            rows.append(row)
    return rows


def _filled(cells: list[str]) -> list[str]:
    return list(filter(None, cells))


def _section(cells: list[str]) -> str | None:
    """The table that a heading such as `Input registers` names, or None.

    `Input` alone names no table, because it may mean the mains input.
    """
    filled = _filled(cells)
    if len(filled) == 1 and re.search("register|coils|discrete", filled[0], re.IGNORECASE):
        return find_table(_NUMBER_OR_REMARK.sub("", filled[0]))
    return None


def _mentions_other_table(cells: list[str], section: str) -> bool:
    return any(find_table(words) != section for words in _TABLE_IN_HEADING.findall(" ".join(cells)))


def _settle_base(rows: list[Row], is_hexadecimal: bool) -> None:
    """Prefix the addresses with 0x if their heading is like `Address (hex)`.

    Under any other heading, refuse an address such as `000A`, because it suggests that 0010 may not mean ten.
    """
    for row in rows:
        if is_hexadecimal:
            for key in row.keys.keys() & {"address", "end"}:
                row.keys[key] = _BARE_NUMBER.sub(r"0x\g<0>", row.keys[key])
        elif _BARE_HEXADECIMAL.fullmatch(row.keys.get("address", "")):
            raise BenchError(
                f"{row.where}: the address {quote(row.keys['address'])} is hexadecimal, so others may be; "
                'if all are, head their column "Address (hex)", or else write 0x before this one'
            )


def _open(path: Path, reading: Reading) -> Sheet:
    """Open the file's sheet. Its rows are read here, so that errors in them also name the file."""
    rate = header_rating(reading.columns)
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _open_workbook(path, rate, reading.sheet)
        if not (sheet := sheet_in_text(read_text(path, reading.encoding), rate)):
            raise SheetError(
                f"{no_header(('name', 'address'))}, "
                'or give its headings, as in columns = { address = "Reg" }'
            )
        sheet.read_rows()
        return sheet
    except NotText as error:
        raise BenchError(f"{error}, {_OR_ENCODING}") from None
    except (LookupError, UnicodeError) as error:
        raise BenchError(f"cannot read it with the encoding {quote(reading.encoding)}: {error}") from None
    except (OSError, SheetError) as error:
        raise BenchError(str(getattr(error, "strerror", error))) from None


def _open_workbook(path: Path, rate: Rating, title: str | None) -> Sheet:
    def rate_header(cells: list[str]) -> int:
        """Rate a row as 0 if it has fewer than two known headings. Even a sheet of notes may have one."""
        known_headings = rate(cells)
        return known_headings if known_headings > 1 else 0

    with headed_sheets(path, rate_header) as sheets:
        if not sheets:
            raise no_header(("name", "address"))
        if title is None and len(sheets) > 1:
            choices = " or ".join(f"sheet = {quote(each)}" for each in sheets)
            raise BenchError(f"several sheets hold a map; set the option {choices}")
        if title is not None and title not in sheets:
            raise unknown("sheet", title, sheets)
        sheet = sheets[title or next(iter(sheets))]
        sheet.read_rows()
        return sheet
