"""Asks which file descriptors are ready."""

import select
import sys
from collections.abc import Collection

from virtual_bus.system import WINDOWS

LOOPBACK_LAG_S = 0 if sys.platform == "linux" else 0.002
"""How long a short message may take over loopback. On Linux it has arrived by the time `send` returns."""


def ready(
    readers: Collection[int], writers: Collection[int], timeout_s: float = 0
) -> tuple[list[int], list[int]]:
    """The descriptors that can be read, and those that can be written, in the order in which they are given.

    A failed or closed descriptor counts as ready, so that the next call on it raises the proper error.
    """
    if WINDOWS:
        return _select(readers, writers, timeout_s)
    # poll, unlike epoll, first waits for the kernel to pass on what has been written to a pty.
    poller = select.poll()
    for fd in readers:
        poller.register(fd, select.POLLIN)
    for fd in writers:
        poller.register(fd, select.POLLOUT | select.POLLIN if fd in readers else select.POLLOUT)
    events = poller.poll(timeout_s * 1000)
    if not events:
        return [], []
    return (
        [fd for fd, event in events if event != select.POLLOUT and fd in readers],
        [fd for fd, event in events if event != select.POLLIN and fd in writers],
    )


def _select(
    readers: Collection[int], writers: Collection[int], timeout_s: float
) -> tuple[list[int], list[int]]:
    if not readers and not writers:  # Windows refuses to select on nothing.
        return [], []
    try:
        # Windows reports a connection that has failed as an exceptional condition.
        readable, writable, failed = select.select(readers, writers, writers, timeout_s)
    except OSError:
        return list(readers), list(writers)
    return readable, writable + failed
