"""The log of a device's traffic and of all else that happens to the device, in a fixed amount of memory."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from virtual_bus.formatting import log_line, printable
from virtual_bus.model.device import Logged
from virtual_bus.model.events import Control, Message
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.framing import Framed, Framer, Overrun, Skipped
from virtual_bus.time.timeline import SECOND, Timeline, nanoseconds

LOG_BYTES = 4 << 20
"""How much memory one device's log may take. Past this, its oldest entries are dropped."""
_ENTRY_BYTES = 200
"""About how much memory an entry takes, besides its data."""
_DROPPED_SHARE = 64
"""A full log drops its oldest entries in batches, for speed. A batch is the log's length divided by this."""
_SHOWN_BYTES = 300
_LOOK_BACK = 2000
"""How many earlier entries a model may search, to describe a message."""

Kind = Literal["in", "out", "open", "close", "note", "fault", "control", "error", "end"]
"""`in` is what the device received, and `out` what it sent. Only a recording has an `end`."""


def spelt(data: object) -> str:
    """Write an entry's data on one line, with every unprintable character spelt out."""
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
    """The connection's number, counted from 1 on each device. Zero if there is no connection, as on CAN."""
    data: Any
    """An event for `in` and `out`, a table for `control`, the side that closed for `close`, or else text."""

    @property
    def time(self) -> float:
        return self.ns / SECOND

    @property
    def text(self) -> str:
        return spelt(self.data)

    def __str__(self) -> str:
        return log_line(self.time, self.device, self.connection, self.kind, self.text)


_Row = tuple[int, int, Kind, int, Any]
"""An entry without its device. Every message makes one, and a plain tuple is the quickest to make."""
_serial_of = itemgetter(0)
_data_of = itemgetter(4)


class Log:
    def __init__(self, device: str, timeline: Timeline) -> None:
        self._device = device
        self._timeline = timeline
        self._serials = timeline.serials
        self._rows: list[_Row] = []
        self._room = LOG_BYTES
        self.dropped = 0
        self.listeners: list[Callable[[Entry], None]] = []
        """Each listener gets every new entry, and hears of output before a client can."""

    def add(self, kind: Kind, data: Any, connection: int = 0) -> None:
        row = (next(self._serials), self._timeline.ns, kind, connection, data)
        self._rows.append(row)
        self._room = room = self._room - len(data) - _ENTRY_BYTES
        if room < 0:
            self._trim()
        if self.listeners:
            for listener in self.listeners:
                listener(self._entry(row))

    def _entry(self, row: _Row) -> Entry:
        serial, ns, kind, connection, data = row
        return Entry(serial, ns, self._device, kind, connection, data)

    def _trim(self) -> None:
        while self._room < 0:
            oldest = self._rows[: 1 + len(self._rows) // _DROPPED_SHARE]
            del self._rows[: len(oldest)]
            self._room += sum(map(len, map(_data_of, oldest))) + _ENTRY_BYTES * len(oldest)
            self.dropped += len(oldest)

    def entries(self, after: int = 0) -> list[Entry]:
        """Return the entries whose serial number is above `after`."""
        newer = self._rows[bisect_right(self._rows, after, key=_serial_of) :]
        return [self._entry(row) for row in newer]

    def messages_before(self, entry: Entry) -> Iterator[Logged]:
        """The messages that precede an entry on its connection, newest first, from a limited look back."""
        end = bisect_right(self._rows, entry.serial - 1, key=_serial_of)
        for index in reversed(range(max(end - _LOOK_BACK, 0), end)):
            _, _, kind, connection, data = self._rows[index]
            if kind in ("in", "out") and connection == entry.connection and isinstance(data, Message):
                yield Logged(kind == "in", data)

    def latest_input(self) -> Any:
        """The last message or event that the device has received, if the log still holds it."""
        return next((data for _, _, kind, _, data in reversed(self._rows) if kind == "in"), None)

    def clear(self) -> None:
        self._rows.clear()
        self._room = LOG_BYTES
        self.dropped = 0


class Traffic(list[Entry]):
    """A snapshot of what crossed one device's wire: a sequence of its `in` and `out` entries."""

    def __init__(self, log: Log, framer: Callable[[], Framer], message: type) -> None:
        self.log = log.entries()
        """Every entry, with opens, closes, notes, faults and control calls."""
        self.dropped = log.dropped
        """How many older entries the log has let go."""
        super().__init__(entry for entry in self.log if entry.kind in ("in", "out"))
        self._framer = framer
        self._message = message

    @property
    def requests(self) -> list[Any]:
        """What clients sent, as the device frames it. An unfinished message is included."""
        framers: dict[int, tuple[Framer, int]] = {}
        framed: list[Framed] = []
        for entry in self:
            if entry.kind == "in":
                framer, last_input_ns = framers.get(entry.connection) or (self._framer(), entry.ns)
                was_silent = framer.gap_s and entry.ns - last_input_ns >= nanoseconds(framer.gap_s)
                if entry.data is Control.END or was_silent:
                    framed += framer.end()
                    framer = self._framer()
                if type(entry.data) is self._message:
                    framed += framer.feed(entry.data)
                framers[entry.connection] = framer, entry.ns
        framed += [framer.pending for framer, _ in framers.values() if framer.pending]
        requests = [item for item in framed if not isinstance(item, Skipped)]
        return [b"<over the limit>" if isinstance(item, Overrun) else item for item in requests]

    @property
    def output(self) -> bytes | list[CanFrame]:
        """All that the device sent: bytes, or a list of frames."""
        sent: list[Any] = [
            entry.data for entry in self if entry.kind == "out" and type(entry.data) is self._message
        ]
        return b"".join(sent) if self._message is bytes else sent

    def count(self, text: str | bytes) -> int:  # type: ignore[override]
        """How many requests contain `text`."""
        wanted = text.encode() if isinstance(text, str) else text
        requests = (each if isinstance(each, bytes) else str(each).encode() for each in self.requests)
        return sum(1 for request in requests if wanted in request)

    def __contains__(self, item: object) -> bool:
        """Text is looked for in the requests, as by `count`."""
        return self.count(item) > 0 if isinstance(item, str | bytes) else super().__contains__(item)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.log)) or "<no traffic>"
