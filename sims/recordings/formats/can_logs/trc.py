"""Reads PEAK's trace files. From version 2 the header names the columns, each by a letter."""

import re

from sims.recordings.formats.can_logs.items import (
    ERROR_FRAME,
    MAY_BE_CUT,
    SURPLUS,
    Item,
    Logged,
    NoFrame,
    integer,
    microseconds,
    not_understood,
    payload,
)
from virtual_bus.errors import quote
from virtual_bus.model.frames import FD_LENGTHS, CanFrame

# Each version's default columns. N is the row's number, O the time offset in ms, T the type, B the bus,
# I the ID, d the direction, R reserved, l the length, L the DLC, and D the data.
_COLUMNS = {
    "1.0": "NOILD",
    "1.1": "NOTILD",
    "1.2": "NOBTILD",
    "1.3": "NOBTIRLD",
    "2.0": "NOTIdlD",
    "2.1": "NOTBIdRLD",
    "3.0": "NOTBIdRLD",
}
_FD = {"FD": (False, False), "FB": (True, False), "FE": (False, True), "BI": (True, True)}
"""The types of FD frames, each with its flags BRS (bit rate switch) and ESI (error state indicator)."""
_EVENTS = {"ST": "bus status", "WARNG": "bus status", "EC": "error count", "EV": "user's event"}
_SETTING = re.compile(r";\s*\$(FILEVERSION|COLUMNS)\s*=(.*)")
_NEXT_LINE = re.compile(r"\d[.,]\d+ .*\b[RT]x\b")
"""A time and then a direction, which show that a frame's line has been joined to the line before it."""
_WORDS_SEARCHED = 66
"""How many words into a line `_NEXT_LINE` is looked for. Without a limit, a very long line would be slow."""


class Trc:
    def __init__(self) -> None:
        self._columns = _COLUMNS["1.0"]

    def read(self, line: str) -> Item | None:
        if line.lstrip().startswith(";"):
            if found := _SETTING.match(line.strip()):
                self._set(found[1], found[2].strip())
            return None
        cells = line.upper().split()
        row = dict(zip(self._columns, cells, strict=False))
        kind = row.get("T", "") if "T" in self._columns else "DT"  # DT is a data frame.
        rest = cells[len(self._columns) - 1 :]  # The data, and whatever follows it.
        if not cells[0][0].isdecimal():
            return not_understood(line)
        # Version 1.0 is assumed where no header says otherwise. Its rows begin with a number and a bracket,
        # as in "1)", which tells them from other lines of numbers.
        if self._columns == _COLUMNS["1.0"] and not cells[0].endswith(")"):
            return not_understood(line)
        # Events and errors have free text, which can hide the next line if a line end has been lost.
        hides = bool(_NEXT_LINE.search(" ".join(line.split()[2:_WORDS_SEARCHED])))
        # A row with the ID FFFFFFFF reports the status of the bus, and is not a frame.
        if kind in _EVENTS or row.get("I") == "FFFFFFFF":
            return not_understood(line) if hides else NoFrame(_EVENTS.get(kind, "bus status"))
        # Version 1 gives a data frame's direction, RX or TX, as its type. RR is a remote request.
        if kind not in ("DT", "RX", "TX", "RR", "ER", "ERROR", *_FD):
            return not_understood(line)
        time = microseconds(row.get("O", ""), per_unit=1000)
        channel = row.get("B", "1")
        if kind in ("ER", "ERROR") or rest[:1] == ["ERROR"]:
            return Logged(time, channel, ERROR_FRAME, SURPLUS if hides else "")
        fd = kind in _FD
        remote = kind == "RR" or rest[:1] == ["RTR"]
        length = integer(row.get("l", row.get("L", "")), 10, "a length")
        # The column L holds a DLC, which is a code for the length, and not the length itself.
        if "l" not in row and length < len(FD_LENGTHS):
            length = FD_LENGTHS[length] if fd else min(length, 8)
        data = b"" if remote else payload(rest, length)
        brs, esi = _FD.get(kind, (False, False))
        frame = CanFrame(
            integer(row["I"], 16, "an ID"),
            data,
            # A standard ID is written with four digits, and an extended ID with eight.
            extended=len(row["I"]) > 4,
            fd=fd,
            bitrate_switch=brs,
            remote=remote,
            requested=min(length, 8) if remote else 0,
            error_state_indicator=esi,
        )
        doubt = "" if rest[len(data) :] in ([], ["RTR"]) else SURPLUS
        if not (length or remote or line.endswith("\n")) and "d" not in row:
            doubt = MAY_BE_CUT  # The line may have been cut just before the "RTR" of a remote frame.
        return Logged(time, channel, frame.checked(), doubt, "TX" in (kind, row.get("d")))

    def _set(self, name: str, value: str) -> None:
        if name == "COLUMNS":
            self._columns = "".join(value.replace(",", " ").split())
            if not re.fullmatch(r"(?=.*O)(?=.*T).*I.*[lL].*D", self._columns[:32]):
                raise ValueError("expected the columns O, T, I, l or L, and last D")
        elif value in _COLUMNS:
            self._columns = _COLUMNS[value]
        else:
            raise ValueError(f"version {quote(value)} is unknown (known: {', '.join(_COLUMNS)})")
