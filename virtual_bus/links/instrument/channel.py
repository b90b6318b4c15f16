"""What the instrument buses have in common: connections whose handlers wait, and named devices.

A client's packets are handled one at a time, in order. A handler may wait, as a read does for its reply.
Such a wait is on the client's clock, which is the wall clock unless the bench's clock is `auto`.
"""

import re
from collections import deque
from collections.abc import Callable, Generator, Mapping
from typing import ClassVar, TypeVar
from urllib.parse import urlsplit

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES, Protocol, Transport
from virtual_bus.errors import BenchError, quote
from virtual_bus.links.instrument.exchange import MessageExchange
from virtual_bus.links.net.tcp import Listener, TcpLink, parse_address
from virtual_bus.links.query import Parser, parse_query
from virtual_bus.model.events import BusEvent
from virtual_bus.model.framing import Framed, Framer

T = TypeVar("T")
Waiting = Generator[None, None, T]
"""A handler, or a part of a handler, that yields each time it must wait and returns a T at the end."""

_PACKET_BYTES = 64
"""The memory that a waiting packet is taken to cost besides its content."""


class Channel(MessageExchange):
    """An exchange of messages over a TCP connection. Whatever the device does wakes the waiting handlers."""

    def __init__(self, connection: "Connection", runner: DeviceRunner) -> None:
        self.connection = connection
        super().__init__(runner)

    def write(self, data: bytes) -> None:
        super().write(data)
        self.connection.link.wake()

    def signal(self, event: BusEvent) -> None:
        super().signal(event)
        self.connection.link.wake()

    def throttle(self, paused: bool) -> None:
        super().throttle(paused)
        self.connection.link.wake()

    def close(self, reset: bool = False) -> None:
        self.connection.transport.close(reset)


class Connection(Protocol):
    """One TCP connection of an instrument bus."""

    def __init__(self, link: "InstrumentLink", transport: Transport, framer: Framer) -> None:
        self.link = link
        self.transport = transport
        self._framer = framer
        self._packets: deque[Framed] = deque()
        self._backlog = 0
        """How many bytes the waiting packets take."""
        self._throttled = False
        self._handler: Waiting[None] | None = None
        self.is_open = True

    def handle(self, packet: Framed) -> Waiting[None]:
        """Act on one packet. A handler may yield only through `wait`."""
        raise NotImplementedError

    def wait(self, ready: Callable[[], object], timeout_ms: int | None = None) -> Waiting[bool]:
        """Wait until `ready()` is true. Returns False if the time runs out first."""
        if (done := ready()) or timeout_ms == 0:
            return bool(done)
        has_expired = False

        def expire() -> None:
            nonlocal has_expired
            has_expired = True
            self.link.wake()

        timer = None if timeout_ms is None else self.link.loop.events.call_later(timeout_ms / 1000, expire)
        self.link.waiting[self] = None
        try:
            while not (done := ready()) and not has_expired:
                yield
            return bool(done)
        finally:
            self.link.waiting.pop(self, None)
            if timer:
                timer.cancel()

    def hang_up(self, reason: str) -> None:
        self.link.note(f"dropped a client: {reason}")
        self.transport.close()

    def receive(self, data: bytes) -> None:
        for packet in self._framer.feed(data):
            self._packets.append(packet)
            self._backlog += len(packet or b"") + _PACKET_BYTES
        self._handle_packets()

    def resume(self) -> None:
        self._handle_packets()

    def _handle_packets(self) -> None:
        if self._handler and self._handler.gi_running:  # type: ignore[attr-defined]
            # This call comes from within the running handler, which cannot be resumed from inside itself.
            return
        while self.is_open and (self._handler or (self._packets and self.transport.queued < QUEUE_BYTES)):
            if not self._handler:
                packet = self._packets.popleft()
                self._backlog -= len(packet or b"") + _PACKET_BYTES
                self._handler = self.handle(packet)
            if next(self._handler, "finished") != "finished":
                break  # The handler waits, and the later packets wait behind it.
            self._handler = None
        is_full = self._backlog > QUEUE_BYTES
        if self._throttled != is_full:
            self._throttled = is_full
            self.transport.throttle(is_full)

    def finished(self) -> None:
        self.transport.close()

    def lost(self) -> None:
        self.is_open = False
        self.link.waiting.pop(self, None)


class InstrumentLink(TcpLink):
    """`SCHEME://HOST:PORT/NAME`: one server, on which a client asks for a device by its name."""

    addressed = True
    default_name: ClassVar[str]
    """A device whose URL gives no name is named by this prefix and a number, as in `inst0` and `inst1`."""
    setting_parsers: ClassVar[Mapping[str, Parser]] = {}
    """The settings that a device's URL may end in, such as `?srq=true`."""

    @classmethod
    def server(cls, url: str) -> str:
        return re.sub(r"(://[^/?]*).*", r"\1", url)

    @classmethod
    def shared_address(cls, url: str) -> str | None:
        return None if cls.server(url).endswith(":0") else cls.server(url)

    def open(self) -> None:
        self.waiting: dict[Connection, None] = {}
        """The connections whose handler waits, as an ordered set."""
        self._woken = False
        self.listener = Listener(self, parse_address(self.server(self.url)), self.connect)
        self.name_devices()

    def name_devices(self) -> None:
        """Read each device's URL, and set `devices`."""
        urls = {runner: urlsplit(url) for runner, url in self.urls.items()}
        self.settings = {runner: parse_query(url.query, self.setting_parsers) for runner, url in urls.items()}
        given = {runner: url.path.strip("/").lower() for runner, url in urls.items()}
        free = (f"{self.default_name}{number}" for number in range(len(given)))
        unused = (name for name in free if name not in given.values())
        self.names = {runner: name or next(unused) for runner, name in given.items()}
        self.devices: dict[str, DeviceRunner] = {}
        for runner, name in self.names.items():
            if not re.fullmatch(r"[a-z]\w*(,\d+){0,2}", name, re.ASCII):
                raise BenchError(
                    f"{quote(name)} cannot name a device here; use one such as {self.default_name}0"
                )
            if (rival := self.devices.setdefault(name, runner)) is not runner:
                raise BenchError(f'{rival.name} and {runner.name} are both "{name}"; give each its own link')

    def wake(self) -> None:
        """Make the waiting handlers check their conditions again, once the device has finished its step."""
        if self.waiting and not self._woken:
            self._woken = True
            self.loop.events.call_soon(self._resume_waiting)

    def drain(self) -> None:
        super().drain()
        self._resume_waiting()

    def _resume_waiting(self) -> None:
        self._woken = False
        for connection in list(self.waiting):
            self.loop.clock.sync()
            connection.resume()
            self.loop.clock.sync()
