"""Reads the CSV logs of python-can and SavvyCAN, even after a spreadsheet has saved them.

The header row tells the two formats apart.
"""

import csv
import re
from base64 import b64decode

from sims.recordings.formats.can_logs.items import (
    SURPLUS,
    Item,
    Logged,
    Loss,
    NoFrame,
    integer,
    microseconds,
    payload,
)
from virtual_bus.errors import quote
from virtual_bus.model.frames import CanFrame

_PYTHON_CAN = ("timestamp", "arbitration_id", "extended", "remote", "error", "dlc", "data")
_SAVVYCAN = ("time stamp", "id", "extended", "len", "d1")
_BYTES = [f"d{number}" for number in range(1, 65)]
_LARGEST_STANDARD_ID = 0x7FF
_FLAGS = {"0": False, "1": True, "false": False, "true": True}
_ROUNDED_DATE = re.compile(r"\d{10}|[\d.,]+E\+09", re.I)
"""Matches seconds since 1970 that a spreadsheet has rounded. python-can itself always writes a fraction."""
_ROUNDED = "this time has no fraction of a second, so a spreadsheet may have rounded it"

HEADERS = f"python-can's columns ({', '.join(_PYTHON_CAN)}) or SavvyCAN's ({', '.join(_SAVVYCAN)}, ...)"


class Csv:
    def __init__(self) -> None:
        self._names: list[str] = []
        self._separator = ","

    def read(self, line: str) -> Item | None:
        separator = self._separator if self._names else max(",;\t", key=line.count)
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        except csv.Error as error:
            raise ValueError(error) from None
        if not any(cells):
            return None
        names = [cell.lower() for cell in cells]
        if not self._names:
            if {*_PYTHON_CAN} <= {*names} or {*_SAVVYCAN} <= {*names}:
                self._names, self._separator = names, separator
                while not self._names[-1]:
                    self._names.pop()
                return None
            # A row that begins with a digit and has a cell such as 0 or true looks like a frame.
            if cells[0][:1].isdecimal() and _FLAGS.keys() & names:
                return Loss("this row is above the header, and is left out", line.strip())
            return NoFrame("line above the header")
        # A repeat of the header row is skipped.
        if names[: len(self._names)] == self._names:
            return None
        row = dict(zip(self._names, cells, strict=False))
        ended = line.endswith("\n")  # A line with no line end may have been cut short.
        if "arbitration_id" not in self._names:
            named = [row[name] for name in _BYTES if name in row]
            # The bytes of a CAN FD frame continue past the header's last column, which is usually D8.
            return _savvycan(row, named + cells[len(self._names) :], ended=ended)
        # The last cell may be missing, since it is empty in a frame with no data.
        if len(cells) < len(self._names) - 1 or any(cells[len(self._names) :]):
            raise ValueError(f"it has {len(cells)} cells, and the header {len(self._names)}")
        return _python_can(row, ended=ended)


def _python_can(row: dict[str, str], *, ended: bool) -> Logged:
    time, identifier, *flags, dlc, encoded = (row.get(name, "") for name in _PYTHON_CAN)
    extended, remote, error = map(_flag, flags)
    length = integer(dlc, 10, "a length")
    data_length = 0 if remote else length
    try:
        data = b64decode(encoded, validate=True)
        # An error frame's data need not match its length, unless the line may have been cut short.
        if len(data) != data_length and not (error and ended):
            raise ValueError
    except ValueError:
        raise ValueError(f"the data is not {data_length} bytes in base64") from None
    frame = CanFrame(
        integer(identifier, 16, "an ID"),
        data,
        extended=extended and not error,
        fd=len(data) > 8,
        remote=remote,
        error=error,
        requested=min(length, 8) if remote else 0,
    )
    doubt = _ROUNDED if _ROUNDED_DATE.fullmatch(time) else ""
    return Logged(microseconds(time), row.get("channel", "0"), frame.checked(), doubt)


def _savvycan(row: dict[str, str], cells: list[str], *, ended: bool) -> Logged:
    time, identifier, extended, dlc, _ = (row.get(name, "") for name in _SAVVYCAN)
    if not time.removeprefix("-").isdecimal():
        raise ValueError(f"expected whole microseconds, not {quote(time)}")
    length = integer(dlc, 10, "a length")
    number = integer(identifier, 16, "an ID")
    # Restore the leading zero that a spreadsheet drops from a byte. A single digit at the very end of the
    # file is refused instead, because the file may have been cut in the middle of that byte.
    data = payload([cell.zfill(2) if cell else cell for cell in cells], length)
    if not ended and len(cells) == length > 0 and len(cells[-1]) == 1:
        raise ValueError("the last byte has one digit")
    frame = CanFrame(number, data, extended=_flag(extended) or number > _LARGEST_STANDARD_ID, fd=length > 8)
    surplus = any(cell.strip("0") for cell in cells[length:])  # SavvyCAN pads a short frame with zeros.
    transmitted = row.get("dir", "").lower() == "tx"
    return Logged(int(time), row.get("bus", "0"), frame.checked(), SURPLUS if surplus else "", transmitted)


def _flag(cell: str) -> bool:
    if cell.lower() not in _FLAGS:
        raise ValueError(f"expected 0, 1, true or false, not {quote(cell)}")
    return _FLAGS[cell.lower()]
