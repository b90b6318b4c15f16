"""`udp://HOST:PORT`: a datagram is a message, and each address that sends one is a client."""

import socket
from typing import Any, ClassVar

from virtual_bus.core.transport import Protocol, Transport
from virtual_bus.errors import BenchError
from virtual_bus.links.base import Endpoint
from virtual_bus.links.net.gate import RULE
from virtual_bus.links.net.tcp import MOST_CLIENTS, NetworkLink, bind, parse_address, reachable
from virtual_bus.model.events import Control

_DATAGRAMS_PER_TURN = 10_000
_LARGEST_DATAGRAM = 1 << 16


class _Peer(Transport):
    marks_ends = True  # A datagram ends a message, so replies must not be joined into one write.

    def __init__(self, link: "UdpLink", address: Any) -> None:
        self._link = link
        self._address = address
        self.paused = False

    def write(self, data: bytes) -> None:
        self._link.loop.has_news = True
        try:
            self._link.socket.sendto(data, self._address)
        except OSError as error:
            self._link.note(f"a datagram of {len(data)} bytes was lost: {error.strerror}")

    def throttle(self, paused: bool) -> None:
        self.paused = paused

    def close(self, reset: bool = False) -> None:
        self._link.forget(self._address)


class UdpLink(NetworkLink):
    recorded_as = "udp"
    impossible: ClassVar = dict.fromkeys(("disconnect", "refuse"), 'UDP has no connections; use "drop"')

    def open(self) -> None:
        if self.owner_only:
            # The sender cannot be identified: its socket may be gone when the datagram is read, and a sender
            # can choose any source address.
            raise BenchError(
                f"{RULE}, and UDP cannot tell who sent a datagram; "
                "use tcp://, or put this device on a bench of its own"
            )
        self._peers: dict[Any, tuple[_Peer, Protocol]] = {}
        """The clients by address. The client that has been quiet for longest comes first."""
        self.socket = self.resources.enter_context(bind(*parse_address(self.url), socket.SOCK_DGRAM))
        self.resources.callback(self._forget_all)
        self.watch(self.socket.fileno(), self.drain)
        self.loop.addresses.add(self.socket.getsockname()[:2])
        host, port, netloc = reachable(self.socket)
        self.endpoint = Endpoint(f"udp://{netloc}", host=host, port=port)

    def drain(self) -> None:
        for _ in range(_DATAGRAMS_PER_TURN):
            try:
                data, address = self.socket.recvfrom(_LARGEST_DATAGRAM)
            except OSError:
                return
            self.loop.clock.sync()
            known = self._peers.pop(address) if address in self._peers else self._meet(address)
            self._peers[address] = known  # This moves the client to the end.
            peer, protocol = known
            if peer.paused:
                self.note("overflow: too many requests are waiting, so a datagram was dropped")
            elif data:
                protocol.receive(data)
                protocol.receive(Control.END)
            self.loop.clock.sync()

    def _meet(self, address: Any) -> tuple[_Peer, Protocol]:
        """Connect a new client. If there are too many, first forget the one that has been quiet longest."""
        if len(self._peers) >= MOST_CLIENTS:
            self.forget(next(iter(self._peers)))
        peer = _Peer(self, address)
        return peer, self.connect(peer)

    def forget(self, address: Any) -> None:
        if address in self._peers:
            _, protocol = self._peers.pop(address)
            protocol.lost()

    def _forget_all(self) -> None:
        for address in list(self._peers):
            self.forget(address)
