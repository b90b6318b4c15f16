"""Plays the host's side of a recording on a bench, event by event, and stops at the first difference."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

from sims.bench import Bench
from sims.protocols.messages import ASSUMED
from sims.recordings.buses import BusView, followers_of
from sims.recordings.chunks import joined
from sims.recordings.exchanges import pair
from sims.recordings.recognition import may_lack_start, protocols_of
from sims.recordings.replay.divergence import Divergence, History
from sims.verify.buses import join_can_buses, with_resets_joined
from sims.verify.compare import Comparison
from sims.verify.replies import Replies
from sims.verify.waiting import RealWaiting, VirtualWaiting
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError, place
from virtual_bus.links.memory import MemoryTransport
from virtual_bus.model.events import BusEvent, Control
from virtual_bus.recording import Header, Recording
from virtual_bus.recording.writing import as_text
from virtual_bus.time.timeline import nanoseconds

_MOST_SURPLUS = 1 << 20
"""How many unexpected bytes or frames may pile up between two recorded events."""
_MILLISECOND = 1_000_000
_NOTHING = "(nothing)"


class Host:
    def __init__(
        self,
        recording: Recording,
        bench: Bench,
        comparison: Comparison,
        timeout_s: float,
        *,
        exact: bool,
        lenient: bool,
    ) -> None:
        """If `exact`, early output and extra CAN frames are differences too.

        If `lenient`, this run is an update, which makes the recording again. A difference is then reported
        only if the new recording would lack part of the conversation.
        """
        self._recording = recording
        self._bench, self._engine = bench, bench.engine
        self._comparison = comparison
        self._timeout = nanoseconds(timeout_s)
        self._exact = exact
        self._lenient = lenient
        self._virtual = bench.clock == "virtual"
        self._waiting = VirtualWaiting(bench.engine.timeline) if self._virtual else RealWaiting()
        # An update gives no warnings, because the verification that came before it has given them.
        self._protocols = protocols_of(recording, warn=not lenient)
        self._histories = {
            name: History(recording, self._protocols.get(name, ASSUMED), compared="out") for name in bench
        }
        # Real devices are not wired together, so each is sent the recorded frames of its neighbours too.
        self._wiring = recording.header if self._virtual else Header({})
        self._bus_view = BusView(self._wiring)
        self._replies: dict[tuple[str, int], Replies] = {}
        """By device and connection, the output in which replies are found by their IDs."""
        self._ends: dict[tuple[str, int], MemoryTransport] = {}
        """By device and connection, the host's end of each open connection."""
        self._unanswered: set[MemoryTransport] = set()
        """The connections whose latest event is a request."""
        self._event = Entry(0, 0, "", "note", 0, "")
        """The recorded event that is being played. A report of a difference gives this event's place."""

    def play(self) -> int:
        """Play the whole recording, and return how many of the device's messages matched."""
        bench, histories = self._bench, self._histories
        count = 0
        actions = {
            "in": self._send,
            "out": self._expect,
            "open": self._end,
            "close": self._close,
            "control": self._control,
        }
        self._engine.call(self._join_can_buses)
        reach, check = self._waiting.reach, self._limit_surplus  # Looked up once, since the loop is hot.
        for event in self._events():
            self._event = event
            kind = event.kind
            if history := histories.get(event.device):
                reach(event.ns, check)
                actions[kind](event)
                if kind == "in":
                    history.add(event)
                elif kind == "out":
                    history.add(event)
                    count += 1
            elif kind == "end":
                reach(event.ns, check)
                for (name, _), end in self._ends.items():
                    self._expect_no_more(name, end)
            elif kind == "note" and bench.engine.recorder:
                bench.engine.recorder.write(event)
        for (name, _), end in self._ends.items():
            self._expect_requests_taken(name, end)
        for (name, connection), replies in self._replies.items():
            if replies.passed_over:
                self._surplus(name, self._ends[name, connection], "sent a reply that was never recorded")
        bench.check()
        return count

    def _events(self) -> Iterator[Entry]:
        """The recorded events, with output that came in pieces joined into lines or messages.

        Binary messages that were recorded from a bench of models stay in pieces, since a model sends the
        same pieces again.
        """
        events = self._recording.events()
        if followers_of(self._wiring):
            events = with_resets_joined(events)
        paired = {name: protocol for name, protocol in self._protocols.items() if protocol.only_answers}
        if not paired or not may_lack_start(self._recording):
            return joined(events, _is_text_output)
        events = (each.event for each in pair(events, paired) if not each.is_stray)
        return joined(events, lambda event: event.device not in paired and _is_text_output(event))

    def _join_can_buses(self) -> None:
        recorded = self._recording.header.devices
        names = [name for name in recorded if recorded[name].link == "can" and name in self._histories]
        ends = join_can_buses(self._engine, names, followers_of(self._wiring), self._waiting.wake)
        self._ends |= {(name, 0): end for name, end in ends.items()}

    def _connect(self, device: str, connection: int) -> MemoryTransport:
        """Connect even if a `refuse` fault is armed, since the recorded connection was accepted."""
        link = self._engine.links[device]
        end = self._engine.call(lambda: MemoryTransport(link.connect, bytearray(), self._waiting.wake))
        end.read_timeout_ms = 0  # `_read` sets this each time that the host begins a read.
        return self._ends.setdefault((device, connection), end)

    def _end(self, event: Entry) -> MemoryTransport:
        """The host's end of an event's connection, which is opened on first use."""
        key = event.device, event.connection
        return self._ends.get(key) or self._connect(*key)

    def _send(self, event: Entry) -> None:
        if not event.connection and not self._bus_view.see(event):
            return  # The device hears this frame from a neighbour, or has heard it on the bus already.
        end = self._end(event)
        if end.closed:
            self._hung_up(event.device)
        self._unanswered.add(end)
        # CAN traffic, which has no connection number, may come between requests at any time.
        if end.output and self._exact and not self._timeout and event.connection:
            self._surplus(event.device, end, "sent this before the request on this line")
        if type(event.data) is Control:
            self._send_control(end, event.data)
        else:
            self._engine.call(partial(end.protocol.receive, event.data))

    def _send_control(self, end: MemoryTransport, control: Control) -> None:
        # Discard unread output at a device clear. A packet capture does not show a reply that the host never
        # read, so the model's reply would otherwise count as a difference.
        if control is Control.CLEAR and not self._exact:
            self._discard(end, len(end.output))
        # This event records that the host began a read when no output was waiting.
        if control is Control.UNTERMINATED:
            self._engine.call(partial(_read, end, 0, lambda: end.output))
        else:
            self._engine.call(partial(end.protocol.receive, control))

    def _expect(self, event: Entry) -> None:
        end, expected = self._end(event), event.data
        self._unanswered.discard(end)
        if type(expected) is not bytes:
            self._bus_view.see(event)
            sent = end.signals if isinstance(expected, BusEvent) else end.output
            self._waiting.until(lambda: sent, self._timeout)
            if not sent:
                self._refuse_gap(event.device, end, expected)
            self._compare(event.device, expected, sent.popleft() if sent else None)
        elif self._protocols[event.device].only_answers and (messages := self._whole_replies(event)):
            for message in messages:
                self._expect_reply(event, end, message)
        elif end.output.startswith(expected):
            self._discard(end, len(expected))
        elif as_text(expected) is None:
            self._expect_piece(event.device, end, expected, b"")
        else:
            for line in expected.splitlines(keepends=True):
                terminator = line[-1:] if line.endswith((b"\r", b"\n")) else b""
                self._expect_piece(event.device, end, line, terminator)

    def _whole_replies(self, event: Entry) -> list[bytes]:
        """Split recorded output into replies. Return [] unless all are whole and can be found by ID."""
        protocol = self._protocols[event.device]
        messages = list(protocol.split(event.data))
        return messages if all(map(protocol.is_whole, messages)) else []

    def _expect_reply(self, event: Entry, end: MemoryTransport, expected: bytes) -> None:
        key = event.device, event.connection
        if key not in self._replies:
            self._replies[key] = Replies(self._protocols[event.device], end.output, in_order=self._exact)
        replies = self._replies[key]
        self._waiting.until(lambda: replies.find(expected) or end.closed, self._timeout)
        if found := replies.find(expected) or replies.first():
            actual = replies.take(found)
            self._discard(end, 0)  # This tells the link that there is room again.
        else:
            self._refuse_gap(event.device, end, expected, bytes(end.output))
            actual = self._take(end, len(end.output))
        self._compare(event.device, expected, actual)

    def _expect_piece(self, device: str, end: MemoryTransport, expected: bytes, terminator: bytes) -> None:
        """Compare the output up to `terminator`. If that is empty, compare `len(expected)` bytes."""

        def length() -> int:
            """The length of the piece, or 0 until all of it has come."""
            if terminator:
                return int(end.output.find(terminator)) + 1
            return len(expected) if len(end.output) >= len(expected) else 0

        if self._engine.runners[device].spec.speaks_when_read:
            self._engine.call(partial(end.protocol.receive, Control.END))  # A request may have no terminator.
            self._engine.call(partial(_read, end, self._timeout, length))
        self._waiting.until(lambda: length() or end.closed, self._timeout)
        if not length():
            self._refuse_gap(device, end, expected, bytes(end.output))
        self._compare(device, expected, self._take(end, length() or len(end.output)))

    def _take(self, end: MemoryTransport, length: int) -> bytes:
        data = bytes(end.output[:length])
        self._discard(end, length)
        return data

    def _discard(self, end: MemoryTransport, length: int) -> None:
        del end.output[:length]
        if self._virtual:
            end.taken()
        else:
            self._engine.call(end.taken)

    def _compare(self, device: str, expected: Any, actual: Any) -> None:
        if not actual:
            self._differ(device, "did not send this in time", expected, _NOTHING)
            return
        try:
            alike = self._comparison.matches(expected, actual)
        except BenchError as error:  # A mask ran out of time.
            raise BenchError(f"{self._recording.place(self._event.serial)}: {error}") from None
        if not alike:
            self._differ(device, "sent something other than was recorded", expected, actual)

    def _close(self, event: Entry) -> None:
        end = self._end(event)
        if event.data == "device":
            self._waiting.until(lambda: end.closed, self._timeout)
        else:
            self._expect_requests_taken(event.device, end)
        self._unanswered.discard(end)
        self._expect_no_more(event.device, end)
        if event.data == "device" and not end.closed:
            self._differ(event.device, "did not hang up", "(closed)", "(a connection that is open)")
        self._engine.call(end.close)
        del self._ends[event.device, event.connection]
        self._replies.pop((event.device, event.connection), None)

    def _control(self, event: Entry) -> None:
        """Repeat a recorded control call on a model. For a real device, the call is skipped."""
        if not self._virtual:
            return
        device, fields = self._bench[event.device], event.data
        with place(self._recording.place(event.serial)):
            if "set" in fields:
                device.repeat_set(fields["set"], fields["to"])
            elif "inject" in fields:
                table = dict(fields["inject"])
                device.inject(str(table.pop("kind", "")), **table)
            elif "clear" in fields:
                device.clear_faults(fields["clear"])
            else:
                # The call is a reset. CAN frames from before it, which are on connection 0, are discarded.
                names = fields.get("together", [event.device])
                for name in names:
                    if not self._exact and (end := self._ends.get((name, 0))):
                        end.output.clear()
                self._engine.change(lambda: self._engine.reset([self._engine.runners[n] for n in names]))

    def _expect_no_more(self, device: str, end: MemoryTransport) -> None:
        is_can = isinstance(end.output, deque)  # A CAN device may well send more frames than were logged.
        if end.output and (self._exact or not is_can):
            self._surplus(device, end, "sent more, where the recording is used up")

    def _surplus(self, device: str, end: MemoryTransport, what: str) -> None:
        surplus = end.output[0] if isinstance(end.output, deque) else self._take(end, len(end.output))
        self._differ(device, what, "(nothing more)", surplus)

    def _limit_surplus(self) -> None:
        for (device, _), end in self._ends.items():
            if len(end.output) > _MOST_SURPLUS:
                self._expect_no_more(device, end)
                end.output.clear()

    def _refuse_gap(self, device: str, end: MemoryTransport, expected: object, part: bytes = b"") -> None:
        """Stop an update if a real device's output is missing.

        Such a device has probably failed, whereas a model may have been changed to say less.
        """
        if self._lenient and not self._virtual:
            if end.closed:
                self._hung_up(device)
            what = "did not finish this" if part else "did not send this"
            cause = "the device stopped part-way" if part else "the device said nothing"
            self._give_up(cause, self._divergence(device, f"{what} in time", expected, part or _NOTHING))

    def _expect_requests_taken(self, device: str, end: MemoryTransport) -> None:
        """Stop an update if a real device has hung up after requests that have no recorded reply.

        An open connection is the only sign that such requests have arrived.
        """
        if self._lenient and not self._virtual and end.closed and end in self._unanswered:
            self._hung_up(device)

    def _hung_up(self, device: str) -> NoReturn:
        divergence = self._divergence(device, "hung up", "(a connection that is open)", "(closed)")
        if self._lenient:
            self._give_up("the device hung up", divergence)
        raise divergence

    def _give_up(self, cause: str, divergence: Divergence) -> NoReturn:
        raise BenchError(f"{self._recording.path} is left as it was, because {cause} at\n{divergence}")

    def _differ(self, device: str, what: str, expected: object, actual: object) -> None:
        """Raise the divergence, unless this run is an update, which accepts differences."""
        divergence = self._divergence(device, what, expected, actual)
        if not self._lenient:
            raise divergence

    def _divergence(self, device: str, what: str, expected: object, actual: object) -> Divergence:
        self._bench.check()  # If a model has raised an exception, report that instead.
        return self._histories[device].divergence(self._event.serial, f"{device} {what}", expected, actual)


def _read(end: MemoryTransport, timeout_ns: int, has_output: Callable[[], object]) -> None:
    """Begin a read, as the controller of an instrument bus does."""
    if not has_output():
        end.read_timeout_ms = timeout_ns // _MILLISECOND
        end.protocol.receive(Control.UNTERMINATED)


def _is_text_output(event: Entry) -> bool:
    return event.kind == "out" and event.data.isascii()
