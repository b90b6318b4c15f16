"""Devices that pass everything on to real ones, so that the tap and the faults work on those too.

These are the only devices that do I/O, and they need the real clock.
"""

import logging
import select
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from virtual_bus.core.can_bus import Bus
from virtual_bus.core.delay_queue import QUEUE_BYTES
from virtual_bus.core.session import Connection
from virtual_bus.errors import BenchError, place, unknown
from virtual_bus.links.slcan import Adapter
from virtual_bus.links.stream import READ_BYTES, Stream
from virtual_bus.links.tcp import parse_address
from virtual_bus.model.device import CanDevice, Device, Process, Reply, StreamDevice
from virtual_bus.model.frames import CanFrame
from virtual_bus.time.loop import Loop

_CONNECT_S = 5
_GREETING_S = 0.25
_LINGER_S = 5
"""For how long a client that has sent its last byte still gets replies."""
_RETRY_S = 0.002

logger = logging.getLogger("otdp_sim")


class _Unframed:
    pending = b""

    def feed(self, data: bytes) -> Sequence[bytes | None]:
        return (data,)


class _Proxy(Device):
    def __init__(self) -> None:
        self._resources = ExitStack()
        self._stopping = False

    def start(self) -> None:
        if self._runner.loop is None:
            raise BenchError(f"{self._proxy_for} is real, and cannot run in virtual time")
        self._loop: Loop = self._runner.loop
        with place(self._proxy_for):
            self._reach()

    def stop(self) -> None:
        self._stopping = True
        self._resources.close()

    def _reach(self) -> None:
        raise NotImplementedError

    def _unplugged(self) -> None:
        if not self._stopping:
            logger.warning("%s has gone; start again when it is back", self._proxy_for)

    def _dial(self) -> socket.socket:
        try:
            far = socket.create_connection(parse_address(self._proxy_for), _CONNECT_S)
        except (OSError, UnicodeError) as error:
            raise BenchError(f"cannot connect: {getattr(error, 'strerror', None) or error}") from None
        far.setblocking(False)
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return far


class _FarEnd:
    """Takes what the real device sends to one client, no faster than that client reads."""

    def __init__(self, proxy: Device, stream: Stream) -> None:
        self.stream = stream
        self.client: Connection | None = None
        self.request: bytes | None = None
        """The latest, by which faults are aimed."""
        self._proxy = proxy
        stream.attach(lambda _: self)

    def receive(self, data: bytes) -> None:
        if self.client:
            self.client.send(data, self.request)
            self._regulate()

    def _regulate(self) -> None:
        full = self.client is not None and not self.client.gone and self.client.room() < READ_BYTES
        self.stream.throttle(full)
        if full:
            self._proxy.after(_RETRY_S, self._regulate)

    def resume(self) -> None:
        pass

    def idle(self) -> None:
        pass

    def finished(self) -> None:
        self.stream.abandon()

    def lost(self) -> None:
        if self.client:
            self.client.close()


class _StreamProxy(_Proxy, StreamDevice):
    _far_end: Callable[[Connection], _FarEnd | None]

    def framer(self) -> _Unframed:
        return _Unframed()

    def handle(self, request: bytes) -> Reply:
        if (far := self._far_end(self.client)) is None:
            return None
        far.request = request
        far.stream.write(request)
        return self._until_sent(far) if far.stream.queued > QUEUE_BYTES else None

    def _until_sent(self, far: _FarEnd) -> Process[None]:
        while far.stream.queued:
            yield self.sleep(_RETRY_S)


class _TcpProxy(_StreamProxy):
    """Each client has a connection of its own. The first is made at the start, to prove the address."""

    def _reach(self) -> None:
        self._far_ends: dict[Connection, _FarEnd] = {}
        self._far_end = self._far_ends.get
        self._resources.callback(self._hang_up)
        self._spare: socket.socket | None = self._resources.enter_context(self._dial())
        self._greeting: bytes | None = None
        self.after(_GREETING_S, self._note_greeting)

    def _note_greeting(self) -> None:
        if self._spare:
            self._greeting = _unread(self._spare)

    def _link(self) -> socket.socket:
        """The spare one, unless the device has hung up on it, or has said what a newcomer would not hear."""
        spare, self._spare = self._spare, None
        if spare:
            if not _is_closed(spare) and self._greeting in (None, _unread(spare)):
                return spare
            spare.close()
        return self._dial()

    def _hang_up(self) -> None:
        for far in list(self._far_ends.values()):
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

        def finished() -> None:
            if not far.stream.queued:
                with suppress(OSError):
                    link.shutdown(socket.SHUT_WR)
            self.after(_LINGER_S, client.close)

        far = self._far_ends[client] = _FarEnd(self, Stream(self._loop, link.fileno(), closed))
        far.client = client
        client.on_finished, client.on_lost = finished, far.stream.close


def _unread(link: socket.socket) -> bytes:
    try:
        return link.recv(READ_BYTES, socket.MSG_PEEK)
    except OSError:
        return b""


def _is_closed(link: socket.socket) -> bool:
    poll = select.poll()
    poll.register(link, select.POLLRDHUP)
    return bool(poll.poll(0))


class _SerialProxy(_StreamProxy):
    """The port stays open throughout. Its output goes to the client that came or spoke last."""

    default_link = "pty:"

    def _reach(self) -> None:
        from virtual_bus.links.serial import open_port

        port = self._resources.enter_context(open_port(self._proxy_for))
        self._port = _FarEnd(self, Stream(self._loop, port.fileno(), self._unplugged))
        self._resources.callback(self._port.stream.abandon)
        self._far_end = self._turn_to

    def connected(self) -> None:
        client = self.client
        self._turn_to(client)
        client.on_finished = lambda: self.after(_LINGER_S, client.close)

    def _turn_to(self, client: Connection) -> _FarEnd:
        self._port.client = client
        return self._port


class _CanProxy(_Proxy, CanDevice):
    """It transmits on the real bus only what a client sends to it."""

    default_link = "slcan://127.0.0.1:0"

    def _reach(self) -> None:
        self._far = Bus()
        self._far.join(self)
        if self._proxy_for.startswith("socketcan:"):
            from virtual_bus.links.socketcan import Socketcan

            Socketcan(self._proxy_for, self._far, self._loop, self._resources)
            return
        link = self._resources.enter_context(self._dial())
        stream = Stream(self._loop, link.fileno(), self._unplugged)
        self._resources.callback(stream.abandon)
        stream.attach(lambda wire: Adapter(wire, self._far, self.note, int))
        stream.write(b"O\r")

    def hear(self, frame: CanFrame) -> None:
        self.send(frame)

    def handle(self, frame: CanFrame) -> None:
        self._far.transmit(frame, self)


_PROXIES: dict[str, type[_Proxy]] = {
    "tcp": _TcpProxy,
    "serial": _SerialProxy,
    "socketcan": _CanProxy,
    "slcan": _CanProxy,
}


def proxy_for(url: str) -> type[Device]:
    """The model of whatever is at this address."""
    scheme, _, rest = url.strip().partition(":")
    if scheme.lower() not in _PROXIES:
        raise unknown("kind of address", f"{scheme}:", (f"{known}:" for known in _PROXIES))
    return type("Proxy", (_PROXIES[scheme.lower()],), {"_proxy_for": f"{scheme.lower()}:{rest}"})
