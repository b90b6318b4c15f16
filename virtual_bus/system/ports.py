"""A pyserial port as something that an event loop can watch."""

import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

if sys.platform == "win32":
    TerminalError = OSError
else:
    from termios import error as TerminalError

__all__ = ["TerminalError", "watchable"]

_READ_TIMEOUT_S = 0.05


def watchable(port: Any, resources: ExitStack) -> int | socket.socket:
    """A port of Windows, or one behind RFC 2217, has no descriptor. Two threads then join it to a socket."""
    with suppress(OSError):
        return int(port.fileno())
    ours, theirs = map(resources.enter_context, socket.socketpair())
    port.timeout, done = _READ_TIMEOUT_S, threading.Event()

    def forward(step: Callable[[], object]) -> None:
        with suppress(OSError):
            while not done.is_set():
                step()
        stop()

    def stop() -> None:
        done.set()
        with suppress(OSError):
            theirs.shutdown(socket.SHUT_RDWR)

    for step in (
        lambda: theirs.sendall(port.read(port.in_waiting or 1)),
        lambda: port.write(data) if (data := theirs.recv(4096)) else stop(),
    ):
        (thread := threading.Thread(target=forward, args=[step], daemon=True)).start()
        resources.callback(thread.join, 1)
    resources.callback(stop)
    ours.setblocking(False)
    return ours
