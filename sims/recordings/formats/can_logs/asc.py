"""Reads Vector's ASCII log (.asc). Every part of the header is optional, as other tools leave parts out."""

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

_BASE = re.compile(r"base (hex|dec)(?: timestamps (absolute|relative))?")
_HEADER = re.compile(
    r"//.*|(no )?internal events logged|end triggerblock|(date|begin triggerblock)(?!.* [rt]x ).*"
)
_TIME = re.compile(r"-?\d+([.,]\d*)?")
_EVENTS = {
    "start of measurement": re.compile(r"(canfd )?start of measurement$"),
    "bus status": re.compile(r"(can(fd)? )?\d+ status:"),
    "bus statistic": re.compile(r"\d+ statistic:"),
    "overload condition": re.compile(r"\d+ overloadframe$"),
    "request to transmit": re.compile(r"(\d+ \S+|canfd \d+) txrq "),
    "summary of J1939 frames": re.compile(r"\d+ j1939tp "),
    "variable": re.compile(r"sv: |\S+ := "),
    "trigger": re.compile(r"log (trigger|direct) "),
}
_FRAME = re.compile(r" [rt]x [dr]\b| canfd \d+ [rt]x | errorframe")
_DETAILS = re.compile(r"(\w+ = \S+( |$))*(//.*)?")
_STATED_ID = re.compile(r"\bid = (\d+)(x?)")
_NUMBERS = re.compile(r"[0-9a-f ]*")
# Flags of a CANFD line.
_REMOTE = 0x10
_FD = 0x1000


class Asc:
    def __init__(self) -> None:
        self._base = 16
        self._relative = False
        self._now = 0

    def read(self, line: str) -> Item | None:
        words = line.lower().split()
        time, *cells = words
        if not _TIME.fullmatch(time):
            if found := _BASE.fullmatch(" ".join(words)):
                self._base = 16 if found[1] == "hex" else 10
                self._relative = found[2] == "relative"
            elif not _HEADER.fullmatch(" ".join(words)):
                return not_understood(line)
            return None
        if self._relative:  # The time counts from the event before, whether or not that was a frame.
            self._now += microseconds(time)
        else:
            self._now = microseconds(time)
        # A line with no line end is the last of the file, and may have been cut short.
        ended = line.endswith("\n")
        match cells:
            case [channel, name, "rx" | "tx" as direction, "d" | "r" as kind, *rest] if channel.isdecimal():
                logged = self._classic(channel, name, rest, remote=kind == "r", ended=ended)
                return logged._replace(transmitted=direction == "tx")
            case [channel, "errorframe", *rest] | ["canfd", channel, _, "errorframe", *rest]:
                return Logged(self._now, channel, ERROR_FRAME, SURPLUS if _holds_frame(rest) else "")
            case ["canfd", channel, "rx" | "tx" as direction, name, *rest]:
                return self._fd(channel, name, rest, ended=ended)._replace(transmitted=direction == "tx")
        text = " ".join(cells)
        what = next((what for what, pattern in _EVENTS.items() if pattern.match(text)), None)
        # Refuse an event whose text holds a frame, as after a lost line end. A J1939 summary always looks as
        # if it holds one frame, so one match is allowed there.
        lookalikes = 1 if "j1939tp" in cells else 0
        if what and len(_FRAME.findall(f" {text}")) <= lookalikes:
            return NoFrame(what)
        return not_understood(line)

    def _classic(self, channel: str, name: str, cells: list[str], *, remote: bool, ended: bool) -> Logged:
        if remote and (not cells or len(cells[0]) > 2):
            cells = ["0", *cells]  # Before version 8.5, a remote frame had no length.
        # A classic frame has at most 8 bytes, even if its DLC (data length code) is from 9 to 15.
        length = min(self._dlc(cells[0] if cells else ""), 8)
        data = b"" if remote else payload(cells[1:], length, self._base)
        details = " ".join(cells[1 + len(data) :])
        # A message's name, such as ABC, can look like a hexadecimal ID, so an `ID = ` in the details wins.
        stated = _STATED_ID.search(details) if name[0].isalpha() else None
        identifier, extended = (int(stated[1]), bool(stated[2])) if stated else self._identifier(name)
        # A doubt is a warning about a frame that could still be read.
        doubt = "" if _DETAILS.fullmatch(details) else SURPLUS
        # A decimal number at the very end of the file may have lost a digit, and a remote frame its length.
        ends_in_number = not details and (not length if remote else self._base == 10)
        if not ended and (stated or ends_in_number):
            doubt = MAY_BE_CUT
        frame = CanFrame(identifier, data, extended, remote=remote, requested=length if remote else 0)
        return Logged(self._now, channel, frame.checked(), doubt)

    def _fd(self, channel: str, name: str, cells: list[str], *, ended: bool) -> Logged:
        """Read a CANFD line. The flags, in the third cell after the data, tell FD frames from classic."""
        if cells and not cells[0].isdecimal():
            cells = cells[1:]  # The message's name.
        if len(cells) < 4 or not {*cells[:2]} <= {"0", "1"}:
            raise ValueError("expected BRS, ESI, the DLC and the length after the ID")
        # These are the bit rate switch and the error state indicator.
        brs, esi = cells[0] == "1", cells[1] == "1"
        dlc = self._dlc(cells[2])
        length = integer(cells[3], 10, "a length")
        data = payload(cells[4:], length, self._base)
        rest = cells[4 + length :]
        # In a line that was cut short, the flags are known to be whole only if a fourth cell follows them.
        if not ended and len(rest) < 4:
            raise ValueError("expected flags after the data")
        flags = integer(rest[2], 16, "flags") if len(rest) > 2 else _FD
        fd = bool(flags & _FD) or brs or esi or length > 8
        remote = bool(flags & _REMOTE) and not fd and not length
        if not remote and length != (FD_LENGTHS[dlc] if fd else min(dlc, 8)):
            raise ValueError(f"the DLC {dlc} does not mean {length} bytes")
        identifier, extended = self._identifier(name)
        frame = CanFrame(
            identifier,
            data,
            extended=extended,
            fd=fd,
            bitrate_switch=brs,
            remote=remote,
            requested=min(dlc, 8) if remote else 0,
            error_state_indicator=esi,
        )
        doubt = "" if _NUMBERS.fullmatch(" ".join(rest)) else SURPLUS
        return Logged(self._now, channel, frame.checked(), doubt)

    def _dlc(self, text: str) -> int:
        if (dlc := integer(text, 16 if len(text) == 1 else self._base, "a DLC")) > 15:
            raise ValueError(f"expected a DLC, not {quote(text)}")
        return dlc

    def _identifier(self, name: str) -> tuple[int, bool]:
        what = "an ID (export the log with numbers in place of names)"
        return integer(name.removesuffix("x"), self._base, what), name.endswith("x")


def _holds_frame(cells: list[str]) -> bool:
    """Whether free text has a frame in it, as it does if a line end has been lost."""
    return bool(_FRAME.search(" ".join(["", *cells])))
