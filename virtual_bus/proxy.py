"""Devices that pass everything on to real ones, so that the log and the faults work on those too.

These are the only devices that do I/O, and they need the real clock.
"""

import logging
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress

import simpy

from virtual_bus.core.can_bus import CanBus, Node
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES, Protocol
from virtual_bus.errors import BenchError, place, unknown
from virtual_bus.links import slcan
from virtual_bus.links.stream import READ_BYTES, Stream, open_stream
from virtual_bus.links.tcp import parse_address
from virtual_bus.model.device import CanDevice, Client, Device, Process, Reply, StreamDevice
from virtual_bus.model.events import BusEvent, Control
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.framing import Framer, Lines
from virtual_bus.system.linux import peer_has_closed
from virtual_bus.time.loop import Loop

_CONNECT_S = 5
_GREETING_S = 0.25
_LINGER_S = 5
"""For how long a client that has sent its last byte still gets replies."""

logger = logging.getLogger("otdp_sim")


class _Proxy(Device):
    _runner: DeviceRunner

    def __init__(self) -> None:
        self._resources = ExitStack()

    def start(self) -> None:
        if self._runner.loop is None:
            raise BenchError(f"{self._proxy_for} is real, and cannot run in virtual time")
        self._loop: Loop = self._runner.loop
        with place(self._proxy_for):
            self._reach()

    def stop(self) -> None:
        self._resources.close()

    def _reach(self) -> None:
        raise NotImplementedError

    def _dial(self) -> socket.socket:
        try:
            far = socket.create_connection(parse_address(self._proxy_for), _CONNECT_S)
        except (OSError, UnicodeError) as error:
            raise BenchError(f"cannot connect: {getattr(error, 'strerror', None) or error}") from None
        far.setblocking(False)
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return far


class _FarEnd(Protocol):
    """Takes what the real device sends to one client, no faster than that client reads."""

    def __init__(self, stream: Stream, client: Client | None = None) -> None:
        self.stream = stream
        self.client = client
        self.request: bytes | None = None
        """The latest request, which a fault on replies is matched against."""
        self.sent: simpy.Event | None = None
        """The event that a handler waits for while the real device is too slow to take more input."""
        stream.attach(lambda _: self)

    def receive(self, data: bytes) -> None:
        if self.client:
            self.client.send(data, self.request)
            self.regulate()

    def regulate(self) -> None:
        client = self.client
        self.stream.throttle(client is not None and not client.gone and client.room() < READ_BYTES)

    def resume(self) -> None:
        if self.sent is not None and not self.stream.queued:
            self.sent.succeed()
            self.sent = None

    def finished(self) -> None:
        self.stream.abandon()

    def lost(self) -> None:
        self.resume()
        if self.client:
            self.client.close()


class _StreamProxy(_Proxy, StreamDevice):
    def _far_end(self, client: Client) -> _FarEnd | None:
        raise NotImplementedError

    def framer(self) -> Framer:
        return Framer()

    def handle(self, request: bytes) -> Reply:
        if (far := self._far_end(self.client)) is None:
            return None
        far.client, far.request = self.client, request
        far.stream.write(request)
        if far.stream.queued <= QUEUE_BYTES:
            return None
        far.sent = self.env.event() if far.sent is None else far.sent
        return self._wait(far.sent)

    def _wait(self, event: simpy.Event) -> Process[None]:
        yield event

    def _event(self, event: BusEvent) -> Reply:
        if event is not Control.EOF:
            return super()._event(event)
        self.after(_LINGER_S, self.client.close)
        return None

    def _writable(self, client: Client) -> None:
        if far := self._far_end(client):
            far.regulate()

    _disconnected = _writable


class _TcpProxy(_StreamProxy):
    """Each client has a connection of its own. The first is opened at the start, to check the address."""

    def _reach(self) -> None:
        self._far_ends: dict[Client, tuple[_FarEnd, socket.socket]] = {}
        self._resources.callback(self._hang_up)
        self._spare: socket.socket | None = self._resources.enter_context(self._dial())
        self._greeting: bytes | None = None
        self.after(_GREETING_S, self._note_greeting)

    def _note_greeting(self) -> None:
        if self._spare:
            self._greeting = _unread(self._spare)

    def _link(self) -> socket.socket:
        """Reuse the first connection, unless it has closed or holds more than the greeting. Else dial."""
        spare, self._spare = self._spare, None
        if spare:
            if not peer_has_closed(spare) and self._greeting in (None, _unread(spare)):
                return spare
            spare.close()
        return self._dial()

    def _hang_up(self) -> None:
        for far, _ in list(self._far_ends.values()):
            far.stream.abandon()

    def connected(self) -> None:
        client = self.client
        try:
            link = self._link()
        except BenchError as error:
            logger.warning("%s: %s", self._proxy_for, error)
            client.close()
            return

        def closed() -> None:
            link.close()
            del self._far_ends[client]

        self._far_ends[client] = _FarEnd(Stream(self._loop, link.fileno(), closed), client), link

    def _far_end(self, client: Client) -> _FarEnd | None:
        return self._far_ends[client][0] if client in self._far_ends else None

    def _event(self, event: BusEvent) -> Reply:
        if event is Control.EOF and self.client in self._far_ends:
            far, link = self._far_ends[self.client]
            if not far.stream.queued:
                with suppress(OSError):
                    link.shutdown(socket.SHUT_WR)
        return super()._event(event)

    def _disconnected(self, client: Client) -> None:
        if far := self._far_end(client):
            far.stream.close()


def _unread(link: socket.socket) -> bytes:
    try:
        return link.recv(READ_BYTES, socket.MSG_PEEK)
    except OSError:
        return b""


class _SerialProxy(_StreamProxy):
    """The port stays open throughout. Its output goes to the client that came or spoke last."""

    default_link = "pty:"

    def _reach(self) -> None:
        from virtual_bus.links.serial import open_port

        port = self._resources.enter_context(open_port(self._proxy_for))
        self._port = _FarEnd(open_stream(self._loop, port.fileno(), self._proxy_for, self._resources))

    def connected(self) -> None:
        self._port.client = self.client
        self._port.regulate()

    def _far_end(self, client: Client) -> _FarEnd:
        return self._port


class _SlcanHost(Protocol):
    """Our side of a real slcan adapter, which may add a timestamp of four digits to each frame."""

    def __init__(self, stream: Stream, proxy: CanDevice) -> None:
        self._stream, self._proxy = stream, proxy
        self._lines = Lines(b"\r", slcan.LONGEST_LINE + 4)
        stream.attach(lambda _: self)
        stream.write(b"O\r")

    def receive(self, data: bytes) -> None:
        for framed in self._lines.feed(data):
            line = b"<too long>" if framed is None else framed.lstrip(b"\n\a")
            if frame := slcan.decode(line) or slcan.decode(line[:-4]):
                self._proxy.send(frame)
            elif line not in (b"", b"z", b"Z"):  # The adapter acknowledges with z or Z.
                self._proxy.note(f"ignored {line!r} from the adapter, which is no frame")

    def transmit(self, frame: CanFrame) -> None:
        if frame.error or self._stream.queued > QUEUE_BYTES:
            self._proxy.note(f"the adapter cannot take {frame}, so it was dropped")
        else:
            self._stream.write(slcan.encode(frame))

    def finished(self) -> None:
        self._stream.abandon()


class _CanProxy(_Proxy, CanDevice):
    """It transmits on the real bus only what a client sends to it."""

    default_link = "slcan://127.0.0.1:0"

    def _reach(self) -> None:
        if self._proxy_for.startswith("socketcan:"):
            from virtual_bus.links.socketcan import Socketcan

            Socketcan(self._proxy_for, far := CanBus(), self._loop, self._resources)
            self._transmit: Callable[[CanFrame], None] = Node(far, self.send).write
        else:
            link = self._resources.enter_context(self._dial())
            stream = open_stream(self._loop, link.fileno(), self._proxy_for, self._resources)
            self._transmit = _SlcanHost(stream, self).transmit

    def handle(self, frame: CanFrame) -> None:
        self._transmit(frame)


_PROXIES: dict[str, type[_Proxy]] = {
    "tcp": _TcpProxy,
    "serial": _SerialProxy,
    "socketcan": _CanProxy,
    "slcan": _CanProxy,
}


def proxy_for(url: str) -> type[Device]:
    """Make a model that forwards to the real device at this address."""
    scheme, _, rest = url.strip().partition(":")
    if scheme.lower() not in _PROXIES:
        raise unknown("kind of address", f"{scheme}:", (f"{known}:" for known in _PROXIES))
    return type("Proxy", (_PROXIES[scheme.lower()],), {"_proxy_for": f"{scheme.lower()}:{rest}"})
