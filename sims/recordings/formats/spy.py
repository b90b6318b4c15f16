"""The log that pyserial writes for a `spy://` port, as a recording of one device on a serial line."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sims.recordings.chunks import TOGETHER_NS
from sims.recordings.problems import Problems
from virtual_bus.core.traffic import Entry, Kind
from virtual_bus.errors import BenchError, quote
from virtual_bus.recording import Header, RecordedDevice, Recording

_DEVICE = "device"
_LONGEST_LINE = 64 << 10
_LONGEST_EVENT = 4096

_COLOUR = re.compile(r"\x1b\[\d+m")
# A line holds the seconds, the milliseconds, a label, and the rest. After TX or RX, the rest is a row.
_LINE = re.compile(r"\s*(\d{6,7})\.(\d{3}) (TX|RX|Q-[RT]X|BRK|RTS|DTR|CTS|DSR|RI|CD)\s+(.*)")
# A row of the hex dump holds an offset, up to 16 bytes in hexadecimal, and the same bytes as text.
_ROW = re.compile(r"([0-9A-F]{4,})  ((?:[0-9A-F]{2}(?: {1,2}|$)){1,16})(.*)")
_SHOWN_AS = bytes(byte if 0x20 <= byte < 0x7F else ord(".") for byte in range(256))
"""How each byte appears in the text column of a row."""

logger = logging.getLogger("otdp_sim")


def read_spy_log(path: Path) -> Recording:
    problems = Problems()
    row_count = sum(1 for _ in _rows(path, problems))  # Reading every row finds any damage now.
    if not row_count:
        raise BenchError(f"{path}: it has no TX or RX line with data, if it is a log of pyserial's spy://")
    for warning in problems.lines(f"{path}:"):
        logger.warning("%s", warning)
    return Recording(path, Header({_DEVICE: RecordedDevice(link="pty")}), partial(_events, path), "log line")


def _events(path: Path) -> Iterator[Entry]:
    """Yield the log's events. Rows close in time are joined, because `readline` logs a row for each byte."""
    yield Entry(1, 0, _DEVICE, "open", 1, "")
    held: Entry | None = None
    for row in _rows(path, Problems()):
        if (
            held
            and held.kind == row.kind
            and row.ns - held.ns <= TOGETHER_NS
            and len(held.data) < _LONGEST_EVENT
            # A line of text ends an event. In binary data, a newline byte ends nothing.
            and not (held.data.endswith(b"\n") and held.data.isascii())
        ):
            row = held._replace(ns=row.ns, data=held.data + row.data)
        elif held:
            yield held
        held = row
    if held:
        yield held


def _rows(path: Path, problems: Problems) -> Iterator[Entry]:
    ns = 0
    offsets = {"TX": 0, "RX": 0}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
            if len(line) == _LONGEST_LINE:
                raise BenchError(f"{path}:{number}: a line may take at most {_LONGEST_LINE >> 10} KiB")
            text = _COLOUR.sub("", line).rstrip()
            if not (found := _LINE.fullmatch(text)):
                if text:
                    problems.add(number, "this line is not from spy://, and is left out", text)
                continue
            seconds, milliseconds, label, rest = found.groups()
            if label not in offsets or rest == "<empty>":
                continue
            row = _ROW.fullmatch(rest)
            data = bytes.fromhex(row[2]) if row else b""
            if not row or row[3].strip() != data.translate(_SHOWN_AS).decode().strip():
                if not line.endswith("\n"):
                    problems.add(number, "the last line is torn, and is left out")
                    return
                raise BenchError(
                    f"{path}:{number}: expected an offset, up to 16 bytes in hexadecimal and their text,"
                    f" found {quote(rest)}; if you edited the log, convert the original and edit that"
                )
            # Each read or write is dumped from offset 0, and its further rows follow on from the row before.
            if int(row[1], 16) not in (0, offsets[label]):
                problems.add(number, "a gap, where the rows before this one are missing")
            offsets[label] = int(row[1], 16) + len(data)
            # Joined as text, the two fields give milliseconds. The time is never allowed to go back.
            ns = max(ns, int(seconds + milliseconds) * 1_000_000)
            kind: Kind = "in" if label == "TX" else "out"
            yield Entry(number, ns, _DEVICE, kind, 1, data)
