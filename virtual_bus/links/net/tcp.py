"""`tcp://HOST:PORT`: a listening socket, for several clients at once."""

import errno
import logging
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from virtual_bus.core.transport import Connect
from virtual_bus.errors import BenchError
from virtual_bus.links.base import LOOPBACK, Endpoint, Link, Site
from virtual_bus.links.net.gate import Gate, input_left_behind, may_be_a_web_page
from virtual_bus.links.stream import CLOSED, Stream
from virtual_bus.system.native import acknowledge, allow_restart, reset_on_close
from virtual_bus.time.loop import Loop

MOST_CLIENTS = 256
"""How many clients one link serves at a time."""
_ACCEPT_AGAIN_S = 0.1
"""How long to pause after `accept` fails, as it does when the process has run out of file descriptors."""

logger = logging.getLogger("otdp_sim")


def parse_address(url: str) -> tuple[str, int]:
    """The host and the port of `SCHEME://HOST:PORT`. The host defaults to loopback."""
    try:
        parts = urlsplit(url)
        if parts.port is not None and parts.path in ("", "/") and not parts.query:
            return parts.hostname or LOOPBACK, parts.port
    except ValueError:
        pass
    raise BenchError(f"expected {url.partition(':')[0]}://HOST:PORT, with a port from 0 to 65535")


def bind(host: str, port: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
    """A non-blocking socket that holds the address but does not listen yet."""
    server = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
    try:
        if kind == socket.SOCK_STREAM:
            allow_restart(server)
        server.setblocking(False)
        server.bind((host, port))
    except (OSError, TypeError) as error:
        server.close()
        cause = getattr(error, "strerror", error)  # A host that cannot be encoded gives a TypeError.
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            remedy = "stop what holds it, name another port, or take a free one with port 0 or --free-ports"
            raise BenchError(f"port {port} on {host} is in use; {remedy}") from None
        if code in (errno.EACCES, errno.EADDRNOTAVAIL):
            cause = f"{cause}; under `otdp-sim run --isolate`, a link may have any address and port"
        raise BenchError(f"cannot listen on {host}, port {port}: {cause}") from None
    return server


def reachable(server: socket.socket) -> tuple[str, int, str]:
    """The host and the port at which a local client reaches the server, and both as a URL spells them."""
    host, port = server.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return host, port, f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _turn_away(client: socket.socket) -> None:
    reset_on_close(client)
    client.close()


class TcpStream(Stream):
    def __init__(self, loop: Loop, client: socket.socket, gone: Callable[["TcpStream"], None]) -> None:
        def closed() -> None:
            client.close()
            gone(self)

        client.setblocking(False)
        with suppress(OSError):  # macOS refuses this option if the client has left already.
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = client
        super().__init__(loop, client, closed)

    @property
    def peer(self) -> str | None:
        """The IP address of the other end, or None once that has gone."""
        with suppress(OSError):
            return str(self._socket.getpeername()[0])
        return None

    def _unanswered(self) -> None:
        # No reply will carry the ACK, so send the ACK now. With Nagle's algorithm on, as PyVISA leaves it,
        # the client's next write waits for that ACK.
        acknowledge(self._socket)
        super()._unanswered()

    def close(self, reset: bool = False) -> None:
        if reset and self._output is not CLOSED:
            reset_on_close(self._socket)
        super().close(reset)


class _GuardedStream(TcpStream):
    """A client of a bench that reaches hardware. It is reset if its first bytes may come from a browser."""

    _has_spoken = False

    def deliver(self, data: bytes) -> None:
        if not self._has_spoken and may_be_a_web_page(data):
            logger.warning(
                "port %d refused a browser's request or TLS, because any web page could send that to"
                " the hardware behind it",
                self._socket.getsockname()[1],
            )
            self.close(reset=True)
            return
        self._has_spoken = True
        super().deliver(data)


class Listener:
    """A listening socket and its clients. Every wire protocol over TCP uses this server."""

    def __init__(self, link: Link, address: tuple[str, int], connect: Connect) -> None:
        self._loop = link.loop
        self._admit = link.admits
        self._connect = connect
        self._runner = link.runners[0]
        self._clients: dict[TcpStream, None] = {}
        self._listening = self._complained = False
        self._server = bind(*address)
        link.resources.callback(self._close)
        self._address: tuple[str, int] = self._server.getsockname()[:2]
        self._loop.addresses.add(self._address)
        self.host, self.port, self.netloc = reachable(self._server)
        self._gate = Gate(self.netloc) if link.owner_only else None
        self.refuse(False)

    def refuse(self, refusing: bool) -> None:
        if refusing:
            # The system refuses clients only if no socket listens. A new, bound socket keeps the port ours.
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
                self._loop.events.call_later(_ACCEPT_AGAIN_S, self._watch)
                return
            self._loop.connections += 1
            self._welcome(accepted)

    def _welcome(self, accepted: socket.socket) -> None:
        if not self._passes_the_gate(accepted):
            _turn_away(accepted)
            return
        if len(self._clients) >= MOST_CLIENTS:
            for client in list(self._clients):
                client.drain()  # Some may have left already.
        full = len(self._clients) >= MOST_CLIENTS
        if full:
            self._complain(f"a link takes at most {MOST_CLIENTS} clients")
        self._loop.clock.sync()
        if full or not self._admit():
            _turn_away(accepted)
            return
        self._complained = False
        kind = _GuardedStream if self._gate else TcpStream
        client = kind(self._loop, accepted, self._clients.pop)
        self._clients[client] = None
        client.attach(self._connect)

    def _passes_the_gate(self, accepted: socket.socket) -> bool:
        """Whether to let a client in. Only an `owner_only` link has a gate, which checks who connects."""
        refusal = self._gate.refusal(accepted) if self._gate else None
        if refusal is None:
            return True
        # `written` is None, unless a local client left before the gate could learn which user ran it.
        written = input_left_behind(accepted, refusal)
        if written:
            self._runner.failed(BenchError(f"a client's input was lost: {refusal}"))
        elif written is not None:
            # A client that has only connected and left is let in, so that its visit is recorded. It can
            # write nothing more, and after this it can read nothing either.
            with suppress(OSError):
                accepted.shutdown(socket.SHUT_WR)
                return True
        return False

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


class NetworkLink(Link):
    @classmethod
    def complete(cls, url: str, site: Site) -> str:
        """Put the bench's host in the URL, unless the user has named a host.

        If `site.private` is set, a model's default address also gets a free port.
        """
        if site.default and site.private:
            return re.sub(r"://[^/?]*", f"://{site.host}:0", url, count=1)
        # Loopback in a model's default address is replaced too, since the user did not choose it.
        replaceable_host = f"({re.escape(LOOPBACK)})?" if site.default else ""
        return re.sub(rf"^(\w+://){replaceable_host}(?=:)", rf"\g<1>{site.host}", url)


class TcpLink(NetworkLink):
    def open(self) -> None:
        self.listener = Listener(self, parse_address(self.url), self.connect)
        self.endpoint = self.describe(self.listener.host, self.listener.port, self.listener.netloc)

    def describe(self, host: str, port: int, netloc: str) -> Endpoint:
        visa = f"TCPIP::{netloc.rpartition(':')[0]}::{port}::SOCKET"
        return Endpoint(f"tcp://{netloc}", host=host, port=port, visa=visa)

    def drain(self) -> None:
        self.listener.drain()

    def _set_refusing(self, refusing: bool) -> None:
        self.listener.refuse(refusing)
