"""The stand-ins for `linux.py` on other systems. They use nothing but asyncio and plain sockets."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack

wall_ns = time.perf_counter_ns
"""This is not `monotonic_ns`, which on Windows moves in steps of 16 ms before Python 3.13."""


def new_event_loop() -> asyncio.AbstractEventLoop:
    """Return a selector loop, because the default loop on Windows cannot watch a socket."""
    return asyncio.SelectorEventLoop()


def acknowledge(client: socket.socket) -> None:
    """Do nothing, because only Linux can be asked for an early ACK."""


def peer_has_closed(link: socket.socket) -> bool:
    """Whether the other end has closed the connection. A close behind unread input is not seen."""
    try:
        return not link.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


def claim(thing: str, resources: ExitStack) -> bool:
    """Reserve nothing, and return False, which tells the caller that it has not got `thing`.

    On Linux, this reserves a CAN interface such as vcan0 for one bench. Other systems have no such interface.
    """
    return False


class Alarm:
    def __init__(self, events: asyncio.AbstractEventLoop) -> None:
        self._events = events
        self._timer: asyncio.TimerHandle | None = None

    def connect(self, ring: Callable[[], None]) -> None:
        self._ring = ring

    def set(self, at_ns: int) -> None:
        """Ring once at this time. A time of zero turns the alarm off."""
        if self._timer:
            self._timer.cancel()
        self._timer = self._events.call_later((at_ns - wall_ns()) / 1e9, self._ring) if at_ns else None

    def close(self) -> None:
        pass
