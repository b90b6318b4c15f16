"""The output side of a session: it logs what the device sends, and hands it to the transport in order."""

from collections.abc import Callable, Sequence

from virtual_bus.core.delay_queue import DelayQueue
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES, Transport
from virtual_bus.model.events import BusEvent, Control, ServiceRequest
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.surroundings import Action, Client, Delivered, Delivery, unfinished

_END = Control.END  # Every reply needs END, and a global is quicker to read than an enum's member.


class Output:
    def __init__(
        self, runner: DeviceRunner, transport: Transport, client: Client, moved: Callable[[], None]
    ) -> None:
        """Set up the output to one client. `moved` is called each time that delayed output has left."""
        self.gathered: list[bytes] = []
        """The bytes that the next `flush` writes."""
        self.is_gathering = False
        """While this is set, bytes wait for `flush`, so the replies to one read of input go in one write."""
        self.delayed: DelayQueue[Delivered] = DelayQueue(runner.timeline, self._depart_late, moved)
        """What a fault holds back, and everything that waits behind it."""
        self.late_pieces = 0
        """How many of the items in `delayed` are bytes."""
        self._transport = transport
        self._client = client
        self._number = client.number
        self._log = runner.log.add
        self._is_closed = False
        self._is_overflowing = False

    def room(self) -> int:
        """How many more bytes may wait for the client."""
        return QUEUE_BYTES - self._transport.queued - self.delayed.size

    def transmit(self, deliveries: Sequence[Delivery]) -> None:
        """Send the deliveries that faults have made of one message.

        On a link that marks the ends of messages, END follows them, unless a fault has withheld it by making
        `unfinished` the last delivery.
        """
        for delay, item in deliveries:
            if delay or self.delayed.size:
                if isinstance(item, bytes):
                    self.late_pieces += 1
                self.delayed.put(delay, item)
            else:
                self._depart(item)
        if self._transport.marks_ends and deliveries:
            _, last = deliveries[-1]
            if last is not unfinished:
                self.call_in_turn(lambda _: self.mark_end())

    def offer(self, deliveries: Sequence[Delivery]) -> None:
        """Send an unsolicited message, or drop it whole if the client is too far behind."""
        # This is `room() > 0` without the call, because every CAN frame passes here.
        if self._transport.queued + self.delayed.size < QUEUE_BYTES:
            self._is_overflowing = False
            self.transmit(deliveries)
        elif not self._is_overflowing:
            self._is_overflowing = True
            text = "overflow: the client is not reading, so unsolicited output is dropped"
            self._log("note", text, self._number)

    def call_in_turn(self, action: Action) -> None:
        """Call `action` once all earlier output has left."""
        self.delayed.put(0, action)

    def mark_end(self) -> None:
        """Write the gathered bytes, and tell the transport that they end a message."""
        self.flush()
        if not self._is_closed:
            self._transport.signal(_END)

    def signal(self, event: BusEvent) -> None:
        """Send a bus event, if the link can carry it. It does not wait behind delayed output."""
        logged = Control.SERVICE_REQUEST if isinstance(event, ServiceRequest) else event
        if self._is_closed or not isinstance(logged, self._transport.events):
            return
        self.flush()
        self._log("out", logged, self._number)
        if isinstance(event, ServiceRequest):
            self._transport.request_service(event.status)
        else:
            self._transport.signal(event)

    def flush(self) -> None:
        pieces = self.gathered
        self.gathered = []
        data = b"".join(pieces)
        if data and not self._is_closed:
            self._log("out", data, self._number)
            self._transport.write(data)

    def drop_delayed(self) -> None:
        self.delayed.clear()
        self.late_pieces = 0

    def close(self) -> None:
        """Stop writing and drop the delayed output. This is called when the transport has ended."""
        self._is_closed = True
        self.drop_delayed()

    def _depart_late(self, item: Delivered) -> None:
        if isinstance(item, bytes):
            self.late_pieces -= 1
        self._depart(item)

    def _depart(self, item: Delivered) -> None:
        if type(item) is CanFrame:
            self._log("out", item, self._number)
            self._transport.write(item)
        elif isinstance(item, bytes):
            self.gathered.append(item)
            if not self.is_gathering:
                self.flush()
        elif callable(item):
            item(self._client)
        else:
            raise TypeError(f"send takes bytes, not {type(item).__name__}")
