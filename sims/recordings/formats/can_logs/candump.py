"""Reads and writes candump's log format, which canplayer plays.

Also reads candump's and log2long's screen output.
"""

import re
from datetime import UTC, datetime

from sims.recordings.formats.can_logs.items import (
    MAY_BE_CUT,
    SURPLUS,
    Item,
    Logged,
    Loss,
    NoFrame,
    microseconds,
    not_understood,
    payload,
)
from virtual_bus.model.frames import CanFrame

# A logged line is `(time) channel ID#data`. It may go on with `_` and a length code above 8, which is
# dropped, and with R or T for received or transmitted.
_LOG = re.compile(r"\s*\((\d+(?:\.\d*)?)\)\s+(\S+)\s+(\w+)(#\S*?)(?:_[9A-Fa-f])?(\s+[RTrt])?(\s.*)?", re.S)
_SCREEN = re.compile(
    r"\s*(?:\((?P<time>[\d.: -]+)\)\s+)?(?P<channel>\S+)\s+"
    r"(?:(?P<direction>[RT])X (?P<brs>[B-]) (?P<esi>[E-])\s+)?"
    r"(?P<id>\w+)\s+(?:\[(?P<length>\d\d?)\]|\{(?P<dlc>[0-9A-F])\})(?P<data>.*)",
    re.S,
)
# On the screen, the data may be followed by the word ERRORFRAME, by the data as quoted text, or by nothing.
_AFTER_DATA = re.compile(r"ERRORFRAME|'.{0,64}'|")
_XL = re.compile(r"#\w\w:\w\w:\w{8}#")
_ERROR_DETAIL = re.compile(r"\t[a-z][a-z-]+(\{.*\})?\s*")
_BUS_ERROR = 0x80
"""Linux's CAN_ERR_BUSERROR, a class of error frame."""
# The flags that follow `##` in an FD frame.
_BRS = 1
_ESI = 2


class Candump:
    def __init__(self) -> None:
        self._directions = False
        """Whether the previous frame was followed by R or T.

        If it was, a last line that has neither must have been cut short.
        """

    def read(self, line: str) -> Item | None:
        if found := _LOG.fullmatch(line):
            return self._logged(found, ended=line.endswith("\n"))
        if line.lstrip().startswith("#"):
            return NoFrame("comment")
        if found := _SCREEN.fullmatch(line):
            return _printed(found)
        if _ERROR_DETAIL.fullmatch(line):
            return NoFrame("detail of an error")
        if line.lstrip().startswith("("):
            raise ValueError("expected a line as candump -l writes it, like (1.500000) can0 1A2#04D2")
        return not_understood(line)  # This is no error, since canplayer takes such a line for a comment.

    def _logged(self, found: re.Match[str], *, ended: bool) -> Item:
        time, channel, identifier, body, direction, rest = found.groups()
        if _XL.match(body):
            return Loss("CAN XL is not supported, and this frame is left out")
        frame = _frame(identifier, body.replace(".", ""))
        doubt = SURPLUS if rest and not rest.isspace() else ""
        if not (ended or direction or rest):
            if self._directions:
                raise ValueError("expected R or T")
            # Only a classic frame with all 8 bytes is sure to be whole.
            if frame.fd or len(frame.data) < 8:
                doubt = MAY_BE_CUT
        self._directions = bool(direction)
        return Logged(microseconds(time), channel, frame, doubt, (direction or "").strip() in ("T", "t"))


def _printed(found: re.Match[str]) -> Logged:
    length = int(found["length"]) if found["length"] else min(int(found["dlc"], 16), 8)
    doubt = ""
    if found["data"].strip() == "remote request":
        body = f"#R{length}"
    else:
        cells = found["data"].split()
        flags = (_BRS if found["brs"] == "B" else 0) | (_ESI if found["esi"] == "E" else 0)
        fd = len(found["length"] or "") == 2  # An FD frame's length has two digits, as in [08].
        body = (f"##{flags}" if fd else "#") + payload(cells, length).hex()
        if not _AFTER_DATA.fullmatch(" ".join(cells[length:])):
            doubt = SURPLUS
    if not (time := found["time"]):
        when = 0
        doubt = doubt or "this frame has no time, so it follows at once; log with candump -l"
    elif ":" in time:
        when = round(datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp() * 1e6)
    else:
        when = microseconds(time)
    return Logged(when, found["channel"], _frame(found["id"], body), doubt, found["direction"] == "T")


def _frame(identifier: str, body: str) -> CanFrame:
    """Parse a frame. An ID of more than three digits is extended, even if it lacks leading zeros."""
    return CanFrame.parse(identifier.zfill(8 if len(identifier) > 3 else 3) + body)


def candump_line(timestamp: float, frame: CanFrame, *, received: bool) -> str:
    if frame.error and not frame.id:  # Readers need an error class, which other formats do not give.
        frame = frame._replace(id=_BUS_ERROR)
    return f"({timestamp:.6f}) vcan0 {frame} {'R' if received else 'T'}\n"
