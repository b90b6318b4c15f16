"""Lets a client in this process ask for parity or 7 bits on one of our ptys.

Linux keeps a pty at 8 data bits and no parity (8N), whatever is asked. Debian's C library reads the settings
back, and fails a `tcsetattr` whose only change was to the parity or the data bits. A fix on the master's side
would race with the client. So while we have a pty, we replace `termios.tcsetattr` with a wrapper that asks
for 8N on our ptys. A call for any other terminal passes through untouched.
"""

import os
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_ours: set[tuple[int, int]] = set()
"""The `st_dev` and `st_rdev` of each of our ptys, which together identify it."""
_lock = threading.Lock()


def _identity(terminal: str | int) -> tuple[int, int]:
    status = os.stat(terminal)
    return status.st_dev, status.st_rdev


class _SetAttributes:
    def __init__(self) -> None:
        self.replaced = termios.tcsetattr

    def __call__(self, fd: Any, when: int, attributes: list[Any], /) -> None:
        # Errors are ignored here, so that the real function reports a bad argument in its own way.
        with suppress(OSError, AttributeError, LookupError, TypeError, ValueError, OverflowError):
            if _identity(fd if isinstance(fd, int) else fd.fileno()) in _ours:
                flags = attributes[tty.CFLAG] & ~(termios.PARENB | termios.CSIZE) | termios.CS8
                attributes = attributes.copy()
                attributes[tty.CFLAG] = flags
        self.replaced(fd, when, attributes)


@contextmanager
def any_parity(slave: str) -> Iterator[None]:
    """Within the block, turn any request for parity or data bits on the pty at `slave` into 8N."""
    identity = _identity(slave)
    with _lock:
        if not _ours and not isinstance(termios.tcsetattr, _SetAttributes):
            termios.tcsetattr = _SetAttributes()
        _ours.add(identity)
    try:
        yield
    finally:
        with _lock:
            _ours.remove(identity)
            # If somebody has put their own function over ours, theirs stays.
            if not _ours and isinstance(current := termios.tcsetattr, _SetAttributes):
                termios.tcsetattr = current.replaced
