"""`memory:`: a link with no socket or file, for clients in the same process and for virtual time."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from virtual_bus.core.can_bus import CanBus
from virtual_bus.core.transport import QUEUE_BYTES, Connect, Protocol, Transport
from virtual_bus.links.base import Endpoint, Link
from virtual_bus.links.registry import find_link
from virtual_bus.model.events import BusEvent, Control, ModemLines, StatusByte
from virtual_bus.model.frames import CanFrame

if TYPE_CHECKING:
    from virtual_bus.links.serial.uart import Uart

Call = Callable[[Callable[[], Any]], Any]
"""Runs an action with the bench's clock up to date, and on the bench's thread if the bench has a thread."""

_KEPT = 65536
"""How many unread frames or bus events a client keeps. Older ones are dropped."""
_READ_BYTES = 16384
"""A client's write is handed to the device in pieces of at most this size."""


class MemoryTransport(Transport):
    """Holds what the device has sent. Only the bench's thread may use it."""

    events = (Control, StatusByte, ModemLines)

    def __init__(
        self, connect: Connect, output: bytearray | deque[CanFrame], ready: Callable[[], object]
    ) -> None:
        """Connect to the device. `ready` is called when there is output to read, or the device hangs up."""
        self.output: Any = output
        self.signals: deque[BusEvent] = deque(maxlen=_KEPT)
        self.paused = self.closed = False
        self._put: Callable[[Any], None] = output.append if isinstance(output, deque) else output.extend
        self.ready = ready
        self.protocol = Protocol()  # A device may hang up before `connect` has returned.
        self.protocol = connect(self)
        if self.closed:
            self.protocol.lost()

    def write(self, data: Any) -> None:
        self._put(data)
        self.queued = len(self.output)
        self.ready()

    def signal(self, event: BusEvent) -> None:
        self.signals.append(event)
        self.ready()

    def throttle(self, paused: bool) -> None:
        self.paused = paused

    def close(self, reset: bool = False) -> None:
        if reset:
            self.output.clear()
        if not self.closed:
            self.closed = True
            self.protocol.lost()
            self.ready()

    def taken(self) -> None:
        """Note that the client has read some output, and let a device that may be waiting for room go on."""
        was_full = self.paused or self.queued > QUEUE_BYTES // 2
        self.queued = len(self.output)
        if was_full:
            self.protocol.resume()


class _Client:
    """What the clients of a memory link have in common. None of their methods waits for the device."""

    def __init__(self, connect: Connect, output: bytearray | deque[CanFrame], call: Call) -> None:
        self._call = call
        self._transport = MemoryTransport(connect, output, lambda: None)

    @property
    def on_ready(self) -> Callable[[], object]:
        """Called on the bench's thread when there is something to read, or the device has hung up."""
        return self._transport.ready

    @on_ready.setter
    def on_ready(self, callback: Callable[[], object]) -> None:
        self._transport.ready = callback

    @property
    def closed(self) -> bool:
        return self._transport.closed

    def close(self) -> None:
        # A stream's unread output is discarded. A CAN node can still read the frames that it has received.
        self._call(lambda: self._transport.close(reset=isinstance(self, MemoryStream)))


class MemoryStream(_Client):
    """A client's end of a connection."""

    @property
    def events(self) -> deque[BusEvent]:
        """The bus events that the device has sent."""
        return self._transport.signals

    def mark_ends(self) -> None:
        """From now on, `Control.END` follows each of the device's messages among the `events`."""
        self._transport.marks_ends = True

    def signal(self, event: BusEvent) -> None:
        self._call(lambda: self._transport.protocol.receive(event))

    def write(self, data: bytes) -> None:
        self._call(partial(self._write, data))

    def read(self) -> bytes:
        """Take all the bytes that have arrived."""
        data: bytes = self._call(self._read)
        return data

    def _write(self, data: bytes) -> None:
        transport = self._transport
        if transport.closed:
            raise ConnectionResetError("the connection is closed")
        if transport.paused:
            raise BlockingIOError(f"{QUEUE_BYTES} bytes or many requests are waiting; read or advance first")
        start = 0
        while piece := data[start : start + _READ_BYTES]:
            transport.protocol.receive(bytes(piece))
            start += _READ_BYTES

    def _read(self) -> bytes:
        transport = self._transport
        data = bytes(transport.output)
        transport.output.clear()
        transport.taken()
        return data


class MemoryNode(_Client):
    """A client's place on a CAN bus. It keeps the newest 65,536 frames that it has not read."""

    def write(self, frame: CanFrame) -> None:
        self._call(lambda: self._transport.protocol.receive(frame.checked()))

    def read(self) -> list[CanFrame]:
        """Take all the frames that have arrived."""
        frames = self._transport.output
        return [frames.popleft() for _ in range(len(frames))]


class MemoryLink(Link):
    carries = (bytes, CanFrame)
    endpoint = Endpoint("memory:")
    uart: "Uart | None" = None
    """The serial line of the latest client whose bytes were paced at a baud rate.

    It is kept because that client's bytes may still be on the line when the next client connects.
    """

    def open(self) -> None:
        self._bus = CanBus(self.runners) if self.runners[0].spec.is_can else None

    def connect(self, transport: Transport) -> Protocol:
        return self._bus.connect(transport) if self._bus else super().connect(transport)

    def client(self, call: Call) -> MemoryStream | MemoryNode:
        if self._bus:
            return MemoryNode(self.connect, deque(maxlen=_KEPT), call)
        self.admit()
        return MemoryStream(self.connect, bytearray(), call)

    def admit(self) -> None:
        """Raise `ConnectionRefusedError` if a fault turns a new client away."""
        if self._refusals or not self.admits():
            raise ConnectionRefusedError(f"{self.runners[0].name} refused the connection")


class StandInLink(MemoryLink):
    """In virtual time, this takes the place of the link that `url` names.

    It serves devices that a program opens by a hard-coded name (their `known_as`), such as a VISA address.
    A recording names the real link, and the same faults are allowed as on the real link.
    """

    def open(self) -> None:
        super().open()
        real, _ = find_link(self.url, bytes)
        self.addressed = real.addressed  # type: ignore[misc]
        self.recorded_as = real.recorded_as  # type: ignore[misc]
        self.impossible = real.impossible  # type: ignore[misc]
