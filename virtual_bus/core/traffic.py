"""What crossed a device's wire and what else befell it, within a fixed amount of memory."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, Literal, NamedTuple, overload

from virtual_bus.formatting import log_line, printable
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.framing import Framer
from virtual_bus.time.timeline import SECOND, Timeline

LOG_BYTES = 4 << 20
"""Per device. Past it the oldest entries go."""
_ENTRY_BYTES = 200
_SHOWN_BYTES = 300

Kind = Literal["in", "out", "open", "close", "note", "fault", "control", "error", "end"]
"""`in` is what the device received, and `out` what it sent. Only a recording has an `end`."""


def spelt(data: object) -> str:
    """On one line, with every unprintable character spelt out."""
    if isinstance(data, bytes):
        rest = len(data) - _SHOWN_BYTES
        shown = data[:_SHOWN_BYTES].decode("latin-1").encode("unicode_escape").decode()
        return shown + (f"... ({rest} more bytes)" if rest > 0 else "")
    text = json.dumps(data, default=str) if isinstance(data, dict) else str(data)
    return printable(text).replace("\n", "\\n")


class Entry(NamedTuple):
    serial: int
    ns: int
    device: str
    kind: Kind
    connection: int
    """Counts from 1 on each device. Zero where there is none, as on CAN."""
    data: Any
    """Bytes or a `CanFrame` for `in` and `out`; a table for `control`; who did it for `close`; else text."""

    @property
    def time(self) -> float:
        return self.ns / SECOND

    @property
    def text(self) -> str:
        return spelt(self.data)

    def __str__(self) -> str:
        return log_line(self.time, self.device, self.connection, self.kind, self.text)


class Log:
    def __init__(self, device: str, timeline: Timeline) -> None:
        self._device = device
        self._timeline = timeline
        self._serials = timeline.serials
        self._rows: deque[tuple[int, int, Kind, int, Any]] = deque()
        self._room = LOG_BYTES
        self.dropped = 0
        self.listeners: list[Callable[[Entry], None]] = []
        """They hear of output before a client can."""

    def add(self, kind: Kind, data: Any, connection: int = 0) -> None:
        row = (next(self._serials), self._timeline.ns, kind, connection, data)
        self._rows.append(row)
        self._room -= len(data) + _ENTRY_BYTES
        while self._room < 0:
            self._room += len(self._rows.popleft()[4]) + _ENTRY_BYTES
            self.dropped += 1
        for listener in self.listeners:
            listener(Entry(row[0], row[1], self._device, kind, connection, data))

    def entries(self, after: int = 0) -> list[Entry]:
        """Those with a serial number above `after`."""
        newest_first = takewhile(lambda row: row[0] > after, reversed(self._rows))
        return [Entry(serial, ns, self._device, *rest) for serial, ns, *rest in newest_first][::-1]

    def clear(self) -> None:
        self._rows.clear()
        self._room = LOG_BYTES
        self.dropped = 0


class Traffic(Sequence[Entry]):
    """A snapshot of what crossed one device's wire: a sequence of its `in` and `out` entries."""

    def __init__(self, log: Log, framer: Callable[[], Framer] | None) -> None:
        self.log = log.entries()
        """Every entry, with opens, closes, notes, faults and control calls."""
        self.dropped = log.dropped
        """How many older entries the log has let go."""
        self._wire = [entry for entry in self.log if entry.kind in ("in", "out")]
        self._framer = framer

    @property
    def requests(self) -> list[Any]:
        """What clients sent, as the device frames it. An unfinished message is included."""
        if self._framer is None:
            return [entry.data for entry in self._wire if entry.kind == "in"]
        framers: dict[int, Framer] = {}
        messages: list[bytes] = []
        for entry in self._wire:
            if entry.kind == "in":
                if entry.connection not in framers:
                    framers[entry.connection] = self._framer()
                for message in framers[entry.connection].feed(entry.data):
                    messages.append(b"<over the limit>" if message is None else message)
        return messages + [framer.pending for framer in framers.values() if framer.pending]

    @property
    def output(self) -> bytes | list[CanFrame]:
        """All that the device sent: bytes, or a list of frames."""
        sent = [entry.data for entry in self._wire if entry.kind == "out"]
        return sent if self._framer is None else b"".join(sent)

    def count(self, text: str | bytes) -> int:
        """How many requests contain `text`."""
        wanted = text.encode() if isinstance(text, str) else text
        return sum(wanted in (r if isinstance(r, bytes) else str(r).encode()) for r in self.requests)

    def __contains__(self, item: object) -> bool:
        """Text is looked for in the requests, as by `count`."""
        return self.count(item) > 0 if isinstance(item, str | bytes) else item in self._wire

    def __len__(self) -> int:
        return len(self._wire)

    @overload
    def __getitem__(self, index: int) -> Entry: ...
    @overload
    def __getitem__(self, index: slice) -> list[Entry]: ...
    def __getitem__(self, index: int | slice) -> Entry | list[Entry]:
        return self._wire[index]

    def __repr__(self) -> str:
        return "\n".join(map(str, self.log)) or "<no traffic>"
