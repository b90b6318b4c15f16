"""Timers, the event loop and socket options: Linux's versions on Linux, and portable versions elsewhere."""

import socket
import struct
from contextlib import suppress

from virtual_bus.system import LINUX, WINDOWS

if LINUX:
    from virtual_bus.system.linux import Alarm, acknowledge, claim, new_event_loop, peer_has_closed, wall_ns
else:
    from virtual_bus.system.portable import (  # type: ignore[assignment]
        Alarm,
        acknowledge,
        claim,
        new_event_loop,
        peer_has_closed,
        wall_ns,
    )

__all__ = ["Alarm", "acknowledge", "claim", "new_event_loop", "peer_has_closed", "wall_ns"]


def allow_restart(server: socket.socket) -> None:
    """Let a server take a port that old connections linger on.

    On Windows, the same option would let it take a port that another server is using.
    """
    if not WINDOWS:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)


def reset_on_close(client: socket.socket) -> None:
    """Make `close` reset the connection, by turning lingering on with a time of zero."""
    with suppress(OSError):  # macOS refuses this option if the client has left already.
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("HH" if WINDOWS else "ii", 1, 0))
