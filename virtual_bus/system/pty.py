"""A pseudo-terminal, as its master sees it. Each method hides one oddity of Linux's ptys."""

import errno
import fcntl
import os
import select
import struct
import termios
import tty
from contextlib import ExitStack
from typing import Any

from virtual_bus.errors import BenchError
from virtual_bus.system.parity import any_parity
from virtual_bus.system.polling import ready

DATA = termios.TIOCPKT_DATA
"""The first byte of a read from the master, if data follows."""
FLUSHED = termios.TIOCPKT_FLUSHREAD
"""The bit of that first byte which says that the client has flushed its input."""

_ON = struct.pack("i", 1)
_OFF = struct.pack("i", 0)
_TIOCGEXCL = 0x80045440
_TCGETS2 = 0x802C542A
_TERMIOS2 = struct.Struct("4I20s2I")
"""struct termios2, which ends with the output's baud rate as a plain number."""
_UNSET_BAUD = 50
"""A fresh pty gets this baud rate, which no client uses, so that we can tell if a client has set a rate."""
_CONTROL_CHARACTERS = 17
"""Where the control characters begin in the kernel's struct termios."""


def await_pending_input(slave: int) -> None:
    """Wait until all that the master has written shows in the slave's count of waiting bytes.

    A kernel thread moves the bytes over, so the count lags. `poll` waits for that thread, but only if fewer
    than VMIN bytes are there already. So VMIN is raised for a moment to its greatest value, 255.
    """
    settings = fcntl.ioctl(slave, termios.TCGETS, bytes(_TERMIOS2.size))
    patient = bytearray(settings)
    patient[_CONTROL_CHARACTERS + termios.VTIME] = 0
    patient[_CONTROL_CHARACTERS + termios.VMIN] = 255
    fcntl.ioctl(slave, termios.TCSETS, patient)
    ready([slave], [])
    fcntl.ioctl(slave, termios.TCSETS, settings)


class Pty:
    def __init__(self, *, owner_only: bool) -> None:
        try:
            self.master, slave = os.openpty()
        except OSError as error:
            raise BenchError(
                f"cannot make a pty: {error.strerror}; see ulimit -n and kernel.pty.max"
            ) from None
        if owner_only:
            os.fchmod(slave, 0o600)  # Most systems let the group tty write to a new pty.
        self.name = os.ttyname(slave)
        self._resources = ExitStack()
        self._resources.callback(os.close, self.master)
        self._resources.enter_context(any_parity(self.name))
        tty.setraw(slave)
        os.close(slave)
        os.set_blocking(self.master, False)
        self._fresh = termios.tcgetattr(self.master)
        self._fresh[tty.ISPEED] = self._fresh[tty.OSPEED] = termios.B50  # This is `_UNSET_BAUD`.
        self.discard_output(keep_settings=False)

    def baud(self) -> int | None:
        """The rate that the client has set, if it has."""
        *_, rate = _TERMIOS2.unpack(fcntl.ioctl(self.master, _TCGETS2, bytes(_TERMIOS2.size)))
        return None if rate == _UNSET_BAUD else int(rate)

    def hung_up(self, *, and_empty: bool = False) -> bool:
        """Whether no client has the port open. With `and_empty`, no input may be waiting either."""
        poller = select.poll()
        poller.register(self.master, select.POLLIN if and_empty else 0)
        return poller.poll(0) == [(self.master, select.POLLHUP)]

    def is_exclusive(self) -> bool:
        """Whether a client has set TIOCEXCL, which outlasts the client. This opens the port for a moment."""
        try:
            with open(os.open(self.name, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK), "rb", 0) as slave:
                return fcntl.ioctl(slave, _TIOCGEXCL, _OFF) != _OFF
        except OSError as error:
            return error.errno == errno.EBUSY

    def allow_parity(self) -> None:
        """Clear CLOCAL, so that a client's request for parity succeeds.

        A pty has no parity, and glibc fails a request for it unless something else changes too. Clients set
        CLOCAL along with their other settings, so clearing it gives them something to change.
        """
        fcntl.ioctl(self.master, termios.TIOCSSOFTCAR, _OFF)

    def discard_output(self, *, keep_settings: bool) -> None:
        """Drop what no client has read. Each of the kernel's two buffers needs its own call."""
        attributes = self._current_settings() if keep_settings else self._fresh
        fcntl.ioctl(self.master, termios.TIOCPKT, _OFF)
        termios.tcflush(self.master, termios.TCOFLUSH)
        termios.tcsetattr(self.master, termios.TCSAFLUSH, attributes)
        fcntl.ioctl(self.master, termios.TIOCPKT, _ON)

    def _current_settings(self) -> list[Any]:
        """The pty's settings, with CLOCAL cleared and HUPCL flipped. Neither has any effect on a pty.

        Writing them back may undo a change that a client is making just now. glibc fails the client's call
        if it then finds that nothing has changed, so HUPCL is flipped to make sure that something has.
        """
        attributes = termios.tcgetattr(self.master)
        attributes[tty.CFLAG] &= ~termios.CLOCAL
        attributes[tty.CFLAG] ^= termios.HUPCL
        return attributes

    def close(self) -> None:
        self._resources.close()
