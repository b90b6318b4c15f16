"""Ports by which a client uses a memory link as if it were an instrument bus, a socket or a serial port.

No call on a port ever waits.
"""

from collections.abc import Callable

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES, Protocol, Transport
from virtual_bus.links.instrument.exchange import MessageExchange
from virtual_bus.links.memory import MemoryLink
from virtual_bus.links.serial.line import SerialLine
from virtual_bus.links.serial.uart import LineSettings
from virtual_bus.model.events import ModemLines

_OPEN_PORT = ModemLines(frozenset({"DTR", "RTS"}))
"""What a serial port asserts as it opens."""


class BusPort(MessageExchange):
    """A client's place on an instrument bus."""

    def __init__(self, runner: DeviceRunner) -> None:
        self.closed = self._is_connected = False
        super().__init__(runner)
        self._is_connected = True
        if self.closed:  # The device hung up while the session was being made.
            self.session.lost()

    def close(self, reset: bool = False) -> None:
        self.closed = True
        if self._is_connected:
            self.session.lost()  # The device may look at what has been left unread.
            self.discard()
            self.session.resume()


class StreamPort(Transport):
    """A socket or a serial port. As in a kernel, the first `QUEUE_BYTES` of output count as delivered."""

    def __init__(self, link: MemoryLink, has_settings: Callable[[LineSettings], bool]) -> None:
        """Connect to the link's devices.

        If the link has serial settings, bytes are paced at its baud rate. `has_settings` says whether the
        client's port has those same settings, and bytes are garbled while it does not.
        """
        self.received = bytearray()
        self.paused = self.closed = False
        self.protocol = Protocol()  # A device may hang up before it is connected.
        scheme = link.url.partition(":")[0]
        if scheme == "rfc2217":
            self.events = (ModemLines,)
        if scheme in ("pty", "rfc2217"):
            line = SerialLine(link, link.connect, link.uart)
            self.protocol = line.connect(self, has_settings)
            link.uart = line.uart
        else:
            self.protocol = link.connect(self)
        if self.closed:
            self.protocol.lost()
        elif scheme == "rfc2217":
            self.protocol.receive(_OPEN_PORT)

    def take(self, count: int) -> bytes:
        """Remove at most this many of the received bytes, and return them."""
        data = bytes(self.received[:count])
        del self.received[:count]
        if self.queued:
            self.queued = max(0, len(self.received) - QUEUE_BYTES)
            self.protocol.resume()
        return data

    def write(self, data: bytes) -> None:
        self.received += data
        if len(self.received) > QUEUE_BYTES:
            self.queued = len(self.received) - QUEUE_BYTES

    def throttle(self, paused: bool) -> None:
        self.paused = paused

    def close(self, reset: bool = False) -> None:
        if reset:
            self.received.clear()
        if not self.closed:
            self.closed = True
            self.protocol.lost()
