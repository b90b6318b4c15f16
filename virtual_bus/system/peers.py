"""Whether the other end of a TCP connection is a program of our own user.

Only the system can say who holds a socket, and only if that socket is on this host. A socket whose user it
cannot name is treated as belonging to another user.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from typing import Any

from virtual_bus.system import LINUX

Address = tuple[str, int]

_LOOKS = 20
"""How many times we look for a socket's process.

One look is not enough, because Wine lists a socket under process 0 until the socket is first used.
"""
_PAUSE_S = 0.05
_ROOT = 0
UNKNOWN = (
    "its user is unknown: it is on another host (forward the port over SSH), "
    "or it closed the connection at once (let it wait for a reply)"
)


def why_a_stranger(connection: socket.socket) -> str | None:
    """Return the reason to refuse the client, as a clause, or None if it runs as our own user."""
    try:
        ours = _plain(connection.getsockname())
        theirs = _plain(connection.getpeername())
        reason = _ask_the_kernel(theirs, ours) if LINUX else _ask_psutil(theirs, ours)
        # Check that the connection is still up. After a reset this call fails, and the address that we
        # looked up may have gone to another socket.
        connection.getpeername()
    except OSError as error:
        return f"its user cannot be found out: {error.strerror}"
    return reason


def _plain(address: tuple[str, int]) -> Address:
    """One spelling for each address. An IPv6 socket shows an IPv4 address as ::ffff:a.b.c.d."""
    host = ip_address(address[0].partition("%")[0])
    if isinstance(host, IPv6Address) and host.ipv4_mapped:
        host = host.ipv4_mapped
    return str(host), address[1]


def _ask_the_kernel(theirs: Address, ours: Address) -> str | None:
    """Return the reason to refuse the client, or None if the kernel says that it is our user or root.

    Root is let in because it can open any hardware without us, and `usbip attach` must run as root.
    """
    from virtual_bus.system.sock_diag import user_of

    user = user_of(theirs, ours)
    if user is None:
        return UNKNOWN
    return None if user in (os.geteuid(), _ROOT) else f"it belongs to another user (ID {user})"


def _ask_psutil(theirs: Address, ours: Address) -> str | None:
    import psutil

    for _ in range(_LOOKS):
        if (pid := _holder(theirs, ours)) != 0:
            break
        time.sleep(_PAUSE_S)
    with suppress(psutil.Error):  # The process has ended, or is not ours to look into.
        if pid and psutil.Process(pid).username() == psutil.Process().username():
            return None
    return f"it belongs to another user, or {UNKNOWN}"


def _holder(theirs: Address, ours: Address) -> int | None:
    """The ID of the process that holds the client's socket."""
    for pid, held in _sockets_by_process():
        if held.laddr and held.raddr and (_plain(held.laddr), _plain(held.raddr)) == (theirs, ours):
            # A result of 0 makes the caller look again. Windows lists a closed socket under process 0 too,
            # and waiting for such a socket is useless, so the result is then None.
            return pid if pid or held.status == "ESTABLISHED" else None
    return None


def _sockets_by_process() -> Iterator[tuple[int | None, Any]]:
    import psutil

    try:
        yield from ((held.pid, held) for held in psutil.net_connections("tcp"))
    except (psutil.Error, OSError):
        # macOS gives the whole list only to root, but lets a user look into each process of their own.
        for pid in reversed(psutil.pids()):
            with suppress(psutil.Error, OSError):
                yield from ((pid, held) for held in psutil.Process(pid).net_connections("tcp"))
