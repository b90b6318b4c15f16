"""IEEE 488.2's exchange of messages, which is the same on every instrument bus, and in memory."""

from collections import deque

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.session import Session
from virtual_bus.core.transport import QUEUE_BYTES, Transport
from virtual_bus.model.events import BusEvent, Control, StatusByte
from virtual_bus.model.spec import Interruption

SERVICE_REQUESTED = 64
"""The RQS (request service) bit of the status byte."""
_HALF_FULL = QUEUE_BYTES // 2
# A global is quicker to read than an enum's member, and every message needs these.
_END = Control.END
_NOTHING = Interruption.NOTHING
_QUESTION_MARK = ord("?")  # Searching bytes for an int is several times as quick as for b"?".


class MessageExchange(Transport):
    """One client's messages to and from one device. Output stays here until the client takes it."""

    marks_ends = True
    keeps_output = True
    events = (Control, StatusByte)

    def __init__(self, runner: DeviceRunner) -> None:
        self.runner = runner
        self.paused = False
        """Whether the device has too much input waiting."""
        self.status: int | None = None
        """The answer to the latest poll, once it has come."""
        self._output = bytearray()
        self._taken = 0
        self._ends: deque[int] = deque()
        """Where each unread message ends, as an offset from the first byte that was ever written."""
        self._mid_message = False
        self._has_asked = False
        """Whether a query has been sent since the latest interruption."""
        self.session = Session(runner, self, next(runner.client_numbers))

    # For the wire protocol

    def interrupt_query(self, *, by_trigger: bool = False) -> None:
        """Interrupt any unanswered query, because the client is about to send a message or a trigger.

        An IEEE 488.2 device then drops its response to an earlier query, whether the response is
        unread, delayed or not yet made (§6.3.2.3).
        """
        rule = self.runner.spec.interrupted_by
        if self._mid_message or rule is _NOTHING or (by_trigger and rule is Interruption.MESSAGE):
            return
        if not self.session.at_work:
            self._has_asked = False
        if self.queued or self.session.output_is_late or self._has_asked:
            self._has_asked = False
            self.session.receive(Control.INTERRUPTED)

    def send(self, data: bytes, *, end: bool) -> None:
        """Pass the client's data to the device. `end` says whether it carries END."""
        self._mid_message = not end and not data.endswith(b"\n")
        self._has_asked = self._has_asked or _QUESTION_MARK in data
        if data:
            self.session.receive(data)
        if end:
            self.session.receive(_END)

    def clear(self) -> None:
        self._mid_message = False
        self.discard()
        self.session.receive(Control.CLEAR)
        self.session.resume()

    def trigger(self) -> None:
        self.interrupt_query(by_trigger=True)
        self.session.receive(Control.TRIGGER)

    def poll(self) -> None:
        self.status = None
        self.session.receive(Control.POLL)

    def address_to_talk(self) -> None:
        """Note that the client begins a read. If no output waits, report an unterminated query."""
        if not self.queued:
            self.session.receive(Control.UNTERMINATED)

    def readable(self, most: int, terminator: bytes = b"") -> int | None:
        """How many bytes a read gets, or None if it must wait for more."""
        count = self._ends[0] - self._taken if self._ends else most
        if count > most:
            count = most
        if terminator and (found := self._output.find(terminator, 0, count)) >= 0:
            return found + 1
        return count if count <= len(self._output) else None

    def take(self, count: int) -> tuple[bytes, bool]:
        """Remove this many bytes of output. Returns them, and whether they end a message."""
        may_lack_room = self.paused or self.queued > _HALF_FULL
        data = bytes(self._output[:count])
        del self._output[:count]
        self._taken += count
        self.queued -= count
        end = bool(self._ends) and self._ends[0] == self._taken
        if end:
            self._ends.popleft()
        if may_lack_room:
            self.session.resume()
        return data, end

    def discard(self) -> None:
        self._output.clear()
        self._ends.clear()
        self.queued = 0

    # For the session

    def request_service(self, status: int) -> None:
        """Send the client a service request, if the wire protocol has them."""

    def write(self, data: bytes) -> None:
        self._output += data
        self.queued = len(self._output)

    def signal(self, event: BusEvent) -> None:
        if event is _END:
            end = self._taken + len(self._output)
            if end > (self._ends[-1] if self._ends else self._taken):
                self._ends.append(end)
        elif event is Control.SERVICE_REQUEST:  # From a replay, whose recording lacks the status byte.
            self.request_service(SERVICE_REQUESTED)
        elif isinstance(event, StatusByte):
            self.status = event.value

    def throttle(self, paused: bool) -> None:
        self.paused = paused
