"""Knows where each of the program's file descriptors leads: to the bench, back to the program, or outside.

While a thread waits on a descriptor that leads outside, simulated time cannot jump, and follows real time.
"""

import os
import socket
import weakref
from collections.abc import Callable
from enum import Enum
from typing import Any

from sims.client.clock.timekeeper import Terms

Peer = Enum("Peer", "BENCH PROGRAM OUTSIDE")
BENCH, _PROGRAM, OUTSIDE = Peer

_ANY_HOST = ("0.0.0.0", "::")
_THIS_HOST = (*_ANY_HOST, "", "localhost")


class Descriptors:
    def __init__(self, terms: Terms) -> None:
        self._hosts: dict[int, set[str]] = {}
        for host, port in terms.addresses:
            self._hosts.setdefault(port, set()).add(host)
        self._ptys = terms.ptys
        self._known: dict[int, tuple[Peer, Callable[[], bool]]] = {}
        """For each descriptor, where it leads and a test of whether that is still true.

        The test is needed because a descriptor can be closed, and its number reused, without our seeing it.
        """
        self.connections = 0
        """How many times the program has connected to the bench, or opened one of its ptys."""

    def peer_of(self, fd: int) -> Peer:
        if known := self._known.get(fd):
            peer, still_holds = known
            if still_holds():
                return peer
            self._known.pop(fd, None)
        return OUTSIDE

    def is_bench_address(self, address: Any) -> bool:
        if not isinstance(address, tuple) or len(address) < 2 or address[1] not in self._hosts:
            return False
        hosts = self._hosts[address[1]]
        return address[0] in hosts or address[0] in _THIS_HOST or not hosts.isdisjoint(_ANY_HOST)

    def is_bench_pty(self, fd: int) -> bool:
        if not self._ptys or not os.isatty(fd):
            return False
        # A path leads to another pty after each replug, and to none while the device is unplugged.
        return os.ttyname(fd) in map(os.path.realpath, self._ptys)

    def add_bench(self, end: socket.socket | int) -> None:
        self._known[_number(end)] = BENCH, _is_open(end)

    def add_pair(self, one: socket.socket | int, other: socket.socket | int) -> None:
        """Note the two ends of a pipe or a socket pair, which lead back to the program while both are open.

        Once the program has closed one end, the other counts as leading outside, since a child process may
        still hold the closed end.
        """
        is_one_open, is_other_open = _is_open(one), _is_open(other)
        pair = _PROGRAM, lambda: is_one_open() and is_other_open()
        self._known[_number(one)] = self._known[_number(other)] = pair

    def share(self, fd: int) -> None:
        """Note that a child process holds `fd`. If it is one end of a pipe, both ends now lead outside."""
        if self.peer_of(fd) is _PROGRAM:
            pair = self._known[fd]
            self._known = {end: known for end, known in self._known.items() if known is not pair}

    def share_all(self) -> None:
        for fd in list(self._known):
            self.share(fd)


def _number(end: socket.socket | int) -> int:
    return end if isinstance(end, int) else end.fileno()


def _is_open(end: socket.socket | int) -> Callable[[], bool]:
    """Make a test of whether this end's number still stands for the same socket or file."""
    fd = _number(end)
    if isinstance(end, socket.socket):
        reference = weakref.ref(end)
        return lambda: (same := reference()) is not None and same.fileno() == fd
    status = os.fstat(fd)

    def is_same_file() -> bool:
        try:
            return os.path.samestat(os.fstat(fd), status)
        except OSError:
            return False

    return is_same_file
