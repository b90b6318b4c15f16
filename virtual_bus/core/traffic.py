"""The log of a device's traffic and of all else that happens to the device, in a fixed amount of memory."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, Literal, NamedTuple, Protocol

from virtual_bus.formatting import is_binary, legible_part, log_line, printable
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
SHOWN_BYTES = 300
_SHOWN_MEANING = 1000
"""How many characters of a message's meaning are shown, unless the whole of it is asked for."""
_LOOK_BACK = 2000
"""How many earlier entries a model may search, to describe a message."""

Kind = Literal["in", "out", "open", "close", "note", "fault", "control", "error", "end"]
"""`in` is what the device received, and `out` what it sent. Only a recording has an `end`."""


def spelt(data: object, *, whole: bool = False) -> str:
    """Write an entry's data on one line, with every unprintable character spelt out."""
    if isinstance(data, bytes):
        shown = data if whole else data[:SHOWN_BYTES]
        return shown.decode("latin-1").encode("unicode_escape").decode() + _rest(data, shown)
    text = json.dumps(data, default=str) if isinstance(data, dict) else str(data)
    return printable(text).replace("\n", "\\n")


def text_of(data: object, *, binary: bool = False, whole: bool = False) -> str:
    """Write an entry's data on one line: in spaced hexadecimal if it is binary, and otherwise as text.

    With `binary`, bytes count as binary even if they look like text.
    """
    if isinstance(data, bytes) and (binary or is_binary(data)):
        shown = data if whole else data[:SHOWN_BYTES]
        return shown.hex(" ") + _rest(data, shown)
    return spelt(data, whole=whole)


def _rest(data: bytes, shown: bytes) -> str:
    return f"... ({len(data) - len(shown)} more bytes)" if len(shown) < len(data) else ""


class Wording(NamedTuple):
    """An entry as people read it."""

    text: str
    meaning: str | None
    is_cut: bool
    """Whether the text or the meaning has been cut short."""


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
        """The data on one line. Binary data is in hexadecimal."""
        return self._text(whole=False)

    @property
    def meaning(self) -> str | None:
        """What the message says, if the device can tell."""
        return None

    def wording(self, *, whole: bool = False) -> Wording:
        text, meaning = self._text(whole=whole), self.meaning
        is_cut = not whole and isinstance(self.data, bytes) and len(self.data) > SHOWN_BYTES
        if not whole and meaning and len(meaning) > _SHOWN_MEANING:
            meaning, is_cut = f"{meaning[:_SHOWN_MEANING]}...", True
        return Wording(text, meaning, is_cut)

    def _text(self, *, whole: bool) -> str:
        return text_of(self.data, whole=whole)

    def __str__(self) -> str:
        text, meaning, _ = self.wording()
        return log_line(self.time, self.device, self.connection, self.kind, text, meaning)


class Interpreter(Protocol):
    """Knows what one device's messages mean. The device's runner is one."""

    def meaning_of(self, entry: Entry) -> str | None: ...

    def speaks_binary(self) -> bool: ...


class LiveEntry(Entry):
    """An entry in a bench's log. It asks its device what it means, but only when somebody reads it."""

    interpreter: Interpreter | None = None

    @property
    def meaning(self) -> str | None:
        if self.interpreter and (meaning := self.interpreter.meaning_of(self)):
            return spelt(meaning)
        if isinstance(self.data, bytes) and not self._is_from_binary_device() and is_binary(self.data):
            return legible_part(self.data[:SHOWN_BYTES])
        return None

    def _text(self, *, whole: bool) -> str:
        return text_of(self.data, binary=self._is_from_binary_device(), whole=whole)

    def _is_from_binary_device(self) -> bool:
        return self.interpreter is not None and self.interpreter.speaks_binary()

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy or pickle this as a plain `Entry`, which has no reference to the device."""
        return Entry, tuple(self)


_Row = tuple[int, int, Kind, int, Any]
"""An entry without its device. Every message makes one, and a plain tuple is the quickest to make."""
_serial_of = itemgetter(0)
_data_of = itemgetter(4)


class Log:
    def __init__(self, device: str, timeline: Timeline, interpreter: Interpreter | None = None) -> None:
        self._device = device
        self._interpreter = interpreter
        self._timeline = timeline
        self._serials = timeline.serials
        self._rows: list[_Row] = []
        self._room = LOG_BYTES
        self.dropped = 0
        self.listeners: list[Callable[[Entry], None]] = []
        """Each listener gets every new entry, with no meaning, and hears of output before a client can."""

    @property
    def length(self) -> int:
        return len(self._rows)

    def add(self, kind: Kind, data: Any, connection: int = 0) -> None:
        serial = next(self._serials)
        ns = self._timeline.ns
        self._rows.append((serial, ns, kind, connection, data))
        self._room = room = self._room - len(data) - _ENTRY_BYTES
        if room < 0:
            self._trim()
        if self.listeners:
            # This is quicker than the constructor, and a recorder is given an entry for every message.
            entry = tuple.__new__(Entry, (serial, ns, self._device, kind, connection, data))
            for listener in self.listeners:
                listener(entry)

    def with_meaning(self, entry: tuple[int, int, str, Kind, int, Any]) -> Entry:
        """Return a copy of one of this log's entries that can ask the device what its message means."""
        live = LiveEntry(*entry)
        live.interpreter = self._interpreter
        return live

    def _trim(self) -> None:
        while self._room < 0:
            oldest = self._rows[: 1 + len(self._rows) // _DROPPED_SHARE]
            del self._rows[: len(oldest)]
            self._room += sum(map(len, map(_data_of, oldest))) + _ENTRY_BYTES * len(oldest)
            self.dropped += len(oldest)

    def entries(self, after: int = 0) -> list[Entry]:
        """Return the entries whose serial number is above `after`."""
        newer = self._rows[bisect_right(self._rows, after, key=_serial_of) :]
        return [
            self.with_meaning((serial, ns, self._device, kind, connection, data))
            for serial, ns, kind, connection, data in newer
        ]

    def messages_before(self, entry: Entry) -> Iterator[Logged]:
        """The messages that precede an entry on its connection, newest first, from a limited look back."""
        # The bench's thread may trim the log meanwhile, so this works on a copy, and checks each serial.
        rows = self._rows
        try:
            end = bisect_right(rows, entry.serial - 1, key=_serial_of)
        except IndexError:
            end = len(rows)
        for serial, _, kind, connection, data in reversed(rows[max(end - _LOOK_BACK, 0) : end]):
            is_message = kind in ("in", "out") and isinstance(data, Message)
            if is_message and connection == entry.connection and serial < entry.serial:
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
        """For text or bytes, whether any request contains them. For an entry, whether this list holds it."""
        return self.count(item) > 0 if isinstance(item, str | bytes) else super().__contains__(item)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.log)) or "<no traffic>"
