"""Keeps a serial device from answering in no time, on the clock `auto`.

On that clock, the bench handles a request before the program's write returns. Without this delay, a program
that reads without waiting would find its reply, which it never does on a real port. A line with settings
needs no such delay, because its `Uart` paces it.
"""

from functools import partial

from virtual_bus.core import shared_line
from virtual_bus.core.transport import Connect, Protocol, Transport
from virtual_bus.links.base import Link
from virtual_bus.model.events import BusEvent
from virtual_bus.time.timeline import Timeline, Timer

_DELAY_NS = 1000
"""Any delay forces the program to wait for its reply. One microsecond hardly alters its timing."""


def connect_unpaced(link: Link, transport: Transport) -> Protocol:
    """Connect a client to the devices on a serial link that has no line settings."""
    connect = partial(shared_line.connect, link.runners)
    if not link.loop.answers_at_once:
        return connect(transport)
    return _Turnaround(transport, link.runners[0].timeline, connect).protocol


class _Turnaround(Transport):
    """Passes a device's output on to `transport` a moment late."""

    def __init__(self, transport: Transport, timeline: Timeline, connect: Connect) -> None:
        self._transport = transport
        self._timeline = timeline
        self._held = bytearray()
        self.events = transport.events
        self.protocol = Protocol()  # A device may send and hang up before `connect` has returned.
        self.protocol = connect(self)

    @property
    def queued(self) -> int:  # type: ignore[override]
        return self._transport.queued + len(self._held)

    def write(self, data: bytes) -> None:
        if not self._held:
            Timer(self._timeline, _DELAY_NS, self._ring)
        self._held += data

    def signal(self, event: BusEvent) -> None:
        self._release()
        self._transport.signal(event)

    def throttle(self, paused: bool) -> None:
        self._transport.throttle(paused)

    def close(self, reset: bool = False) -> None:
        self._release()
        self._transport.close(reset)

    def _ring(self) -> None:
        self._release()
        self.protocol.resume()

    def _release(self) -> None:
        if data := bytes(self._held):
            self._held.clear()
            self._transport.write(data)
