"""`tcp://HOST:PORT`: a listening socket, for several clients at once."""

import errno
import logging
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack
from urllib.parse import urlsplit

from virtual_bus.core.session import StreamStation
from virtual_bus.errors import BenchError
from virtual_bus.links.base import Endpoint, Link
from virtual_bus.links.stream import Connect, Stream
from virtual_bus.time.loop import Loop

MOST_CLIENTS = 256
"""Per link."""
_LINGER_OFF = struct.pack("ii", 1, 0)

logger = logging.getLogger("otdp_sim")


def parse_address(url: str) -> tuple[str, int]:
    """The host defaults to loopback."""
    try:
        parts = urlsplit(url)
        if parts.port is not None and parts.path in ("", "/") and not parts.query:
            return parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        pass
    raise BenchError(f"expected {url.partition(':')[0]}://HOST:PORT, with a port from 0 to 65535")


def bind(host: str, port: int) -> socket.socket:
    """A non-blocking socket that holds the address but does not listen yet."""
    server = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.setblocking(False)
        server.bind((host, port))
    except (OSError, TypeError) as error:
        server.close()
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            remedy = "stop what holds it, name another port, or take a free one with port 0 or --free-ports"
            raise BenchError(f"port {port} on {host} is in use; {remedy}") from None
        raise BenchError(
            f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}"
        ) from None
    return server


class _Client(Stream):
    def __init__(self, loop: Loop, client: socket.socket, gone: Callable[["_Client"], None]) -> None:
        def closed() -> None:
            client.close()
            gone(self)

        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = client
        super().__init__(loop, client.fileno(), closed)

    def _unanswered(self) -> None:
        # With Nagle's algorithm on, as PyVISA leaves it, the client's next write waits for this ACK.
        # The option does not stick.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def close(self, reset: bool = False) -> None:
        if reset and not self._gone:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_OFF)
        super().close(reset)


class Listener:
    def __init__(
        self,
        loop: Loop,
        url: str,
        connect: Connect,
        resources: ExitStack,
        admit: Callable[[], bool] = lambda: True,
    ) -> None:
        self._loop = loop
        self._connect = connect
        self._admit = admit
        self._clients: dict[_Client, None] = {}
        self._listening = self._complained = False
        host, port = parse_address(url)
        self._server = bind(host, port)
        resources.callback(self._close)
        self._address: tuple[str, int] = self._server.getsockname()[:2]
        self.host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._address[0], self._address[0])
        self.port = self._address[1]
        self.netloc = f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        self.refuse(False)

    def refuse(self, refusing: bool) -> None:
        if refusing:
            # Only a socket that does not listen refuses. A bound one still keeps the port.
            self._unlisten()
            self._server = bind(*self._address)
        else:
            self._server.listen(socket.SOMAXCONN)
            self._listening = True
            self._watch()

    def drain(self) -> None:
        self._accept()
        for client in list(self._clients):
            client.drain()

    def _watch(self) -> None:
        if self._listening:
            self._loop.events.add_reader(self._server.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(MOST_CLIENTS):
            if not self._listening:
                return
            try:
                accepted, _ = self._server.accept()
            except BlockingIOError:
                return
            except OSError as error:
                self._complain(f"{error.strerror}; close some clients, or raise the limit with ulimit -n")
                self._loop.events.remove_reader(self._server.fileno())
                self._loop.events.call_later(0.1, self._watch)
                return
            self._welcome(accepted)

    def _welcome(self, accepted: socket.socket) -> None:
        if len(self._clients) >= MOST_CLIENTS:
            for client in list(self._clients):
                client.drain()  # Some may have left already.
        if full := len(self._clients) >= MOST_CLIENTS:
            self._complain(f"a link takes at most {MOST_CLIENTS} clients")
        self._loop.clock.sync()
        if full or not self._admit():
            accepted.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_OFF)
            accepted.close()
            return
        self._complained = False
        client = _Client(self._loop, accepted, self._clients.pop)
        self._clients[client] = None
        client.attach(self._connect)

    def _complain(self, cause: str) -> None:
        if not self._complained:
            self._complained = True
            logger.warning("%s cannot take a new client: %s", self.netloc, cause)

    def _unlisten(self) -> None:
        if self._listening:
            self._listening = False
            self._loop.events.remove_reader(self._server.fileno())
        self._server.close()

    def _close(self) -> None:
        self._unlisten()
        for client in list(self._clients):
            client.abandon()


class TcpLink(Link):
    def __init__(self, url: str, runner: StreamStation, loop: Loop, resources: ExitStack) -> None:
        self._listener = Listener(
            loop, url, runner.connect, resources, lambda: not runner.faults.strikes("refuse")
        )
        host, port = self._listener.host, self._listener.port
        visa = f"TCPIP::{f'[{host}]' if ':' in host else host}::{port}::SOCKET"
        self.endpoint = Endpoint(f"tcp://{self._listener.netloc}", host=host, port=port, visa=visa)

    def drain(self) -> None:
        self._listener.drain()

    def refuse(self, refusing: bool) -> None:
        self._listener.refuse(refusing)
