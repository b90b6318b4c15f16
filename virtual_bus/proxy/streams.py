"""Proxies for a TCP port and a serial port."""

import logging
import socket
from contextlib import suppress

import simpy

from virtual_bus.core.transport import QUEUE_BYTES, Protocol
from virtual_bus.errors import BenchError
from virtual_bus.links.stream import READ_BYTES, Stream
from virtual_bus.model.device import Reply
from virtual_bus.model.events import BusEvent, Control
from virtual_bus.model.framing import Framer
from virtual_bus.model.surroundings import Client
from virtual_bus.proxy.base import ByteProxy
from virtual_bus.system.native import peer_has_closed

_GREETING_S = 0.25
"""What a real device sends within this time of a connection is taken for its greeting."""

logger = logging.getLogger("otdp_sim")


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
        """Stop reading from the real device while the client has no room for a whole read."""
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


class _StreamProxy(ByteProxy):
    def _far_end(self, client: Client) -> _FarEnd | None:
        raise NotImplementedError

    def framer(self) -> Framer:
        return Framer()

    def handle(self, request: bytes) -> Reply:
        if (far := self._far_end(self.client)) is None:
            return None
        far.client = self.client
        far.request = request
        far.stream.write(request)
        if far.stream.queued <= QUEUE_BYTES:
            return None
        if far.sent is None:
            far.sent = self.env.event()
        return self._wait(far.sent)

    def client_has_room(self, client: Client) -> None:
        if far := self._far_end(client):
            far.regulate()

    def client_has_gone(self, client: Client) -> None:
        """Resume reading from the real device, in case it was paused because this client had no room."""
        self.client_has_room(client)


class TcpProxy(_StreamProxy):
    """Each client gets its own connection to the real device.

    One spare connection is opened at the start, to check the address. The first client may take it over.
    """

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
        """The spare connection, if it is open and holds no more than the greeting, and else a new one."""
        spare, self._spare = self._spare, None
        if spare:
            # The greeting is None until `_GREETING_S` has passed, and until then any input is accepted.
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

        far = _FarEnd(Stream(self._loop, link, closed), client)
        self._far_ends[client] = far, link

    def _far_end(self, client: Client) -> _FarEnd | None:
        return self._far_ends[client][0] if client in self._far_ends else None

    def handle_bus_event(self, event: BusEvent) -> Reply:
        # The client has sent its last byte. The real device is told so, unless data is still queued for it.
        if event is Control.EOF and self.client in self._far_ends:
            far, link = self._far_ends[self.client]
            if not far.stream.queued:
                with suppress(OSError):
                    link.shutdown(socket.SHUT_WR)
        return super().handle_bus_event(event)

    def client_has_gone(self, client: Client) -> None:
        if far := self._far_end(client):
            far.stream.close()


def _unread(link: socket.socket) -> bytes:
    """Return what is waiting on the socket, without consuming it."""
    try:
        return link.recv(READ_BYTES, socket.MSG_PEEK)
    except OSError:
        return b""


class SerialProxy(_StreamProxy):
    """The port stays open throughout. Its output goes to the client that came or spoke last."""

    default_link = "pty:"

    def _reach(self) -> None:
        from virtual_bus.links.serial.port import open_port

        self._port = _FarEnd(open_port(self._loop, self._proxy_for, self._resources))

    def connected(self) -> None:
        self._port.client = self.client
        self._port.regulate()

    def _far_end(self, client: Client) -> _FarEnd:
        return self._port
