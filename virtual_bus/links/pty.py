"""`pty:PATH`: a pseudo-terminal behind a stable symlink. Each opening of it is one connection.

As on a UART, what is sent while the port is closed is lost. The master learns of a close from a
hang-up, and of an open only from inotify.
"""

import errno
import fcntl
import logging
import os
import select
import struct
import termios
import tty
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar

from virtual_bus.core.session import Receiver, StreamStation, Transport
from virtual_bus.errors import BenchError
from virtual_bus.links.base import Endpoint, Link
from virtual_bus.links.stream import READ_BYTES, Stream
from virtual_bus.links.symlink import Symlink
from virtual_bus.links.uart import LineSettings, Uart
from virtual_bus.time.loop import Loop

_ON, _OFF = struct.pack("i", 1), struct.pack("i", 0)
_UNSET_BAUD = termios.B50
_OPENING_S = 0.05
"""pyserial flushes its input as it opens a port. A greeting waits for that, or for this long."""
_TIOCGEXCL = 0x80045440
_TCGETS2, _TERMIOS2 = 0x802C542A, struct.Struct("4I20s2I")

logger = logging.getLogger("otdp_sim")


class _Opening(Stream):
    """From when the first client opens the port until the last one closes it."""

    def __init__(self, loop: Loop, terminal: "_Terminal") -> None:
        super().__init__(loop, terminal.master, lambda: None)
        self._terminal = terminal

    @property
    def throttled(self) -> bool:
        return not self._reading

    def read(self) -> int:
        return self._terminal.read()

    def close(self, reset: bool = False) -> None:
        if not self._closing:
            self._terminal.link.replug()

    def _writable(self) -> None:
        if self._terminal.hung_up():
            self._terminal.end_opening(with_input=True)
        else:
            super()._writable()


class _Terminal:
    """One pty pair, from plugging in to unplugging."""

    def __init__(self, link: "PtyLink", loop: Loop) -> None:
        self.link = link
        self._loop = loop
        self._opening: _Opening | None = None
        self._openers = 0
        self._closed = False
        watcher = loop.watcher
        try:
            self.master, slave = os.openpty()
        except OSError as error:
            raise BenchError(
                f"cannot make a pty: {error.strerror}; see ulimit -n and kernel.pty.max"
            ) from None
        self.name = os.ttyname(slave)
        tty.setraw(slave)
        os.close(slave)
        os.set_blocking(self.master, False)
        self._fresh = termios.tcgetattr(self.master)
        self._fresh[tty.ISPEED] = self._fresh[tty.OSPEED] = _UNSET_BAUD
        self._wipe(self._fresh)
        self._watch = watcher.watch(self.name, self._noticed)

    def baud(self) -> int | None:
        """The rate that the client has set, if it has."""
        *_, rate = _TERMIOS2.unpack(fcntl.ioctl(self.master, _TCGETS2, bytes(_TERMIOS2.size)))
        return None if rate == 50 else int(rate)

    def hung_up(self) -> bool:
        return bool(self._events(select.POLLHUP))

    def _events(self, wanted: int) -> int:
        poller = select.poll()
        poller.register(self.master, wanted)
        return sum(events for _, events in poller.poll(0))

    def drain(self) -> None:
        # A drain can end one opening and find the next.
        drained = None
        while self._opening is not drained and (drained := self._opening):
            drained.drain()
        if self._opening:
            self._attach(self._opening)

    def read(self) -> int:
        try:
            packet = os.read(self.master, READ_BYTES)
        except BlockingIOError:
            return 0
        except OSError:
            self.end_opening()
            return 0
        self._loop.watcher.poll()  # These bytes may come from a client that we have not heard of yet.
        if packet and (opening := self._opening):
            if packet[0] == termios.TIOCPKT_DATA:
                self._attach(opening)
                opening.deliver(packet[1:])
            elif packet[0] & termios.TIOCPKT_FLUSHREAD:
                self._flushed(opening)
        return len(packet)

    def end_opening(self, *, with_input: bool = False, reopened: bool = False) -> None:
        opening, self._opening, self._openers = self._opening, None, 0
        if opening is None:
            return
        rest = self._remaining_input() if with_input else b""
        self._wipe(self._clients_settings() if reopened else self._fresh)
        opening.mute()
        if rest and opening.receiver:
            opening.deliver(rest)
        self._loop.clock.sync()
        opening.abandon()
        if not reopened and not self._closed:
            self._unlock()

    def _unlock(self) -> None:
        """A client that set TIOCEXCL and died has locked out all but root. Only a new pty cures that."""
        self._loop.watcher.forget(self._watch)  # Our own look is no client.
        try:
            with open(os.open(self.name, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK), "rb", 0) as slave:
                locked = fcntl.ioctl(slave, _TIOCGEXCL, _OFF) != _OFF
        except OSError as error:
            locked = error.errno == errno.EBUSY
        self._watch = self._loop.watcher.watch(self.name, self._noticed)
        if self._events(select.POLLIN) != select.POLLHUP:  # A client has come meanwhile.
            self._noticed(True)
        elif locked:
            self.link.replug()

    def close(self) -> None:
        self._closed = True
        opening, self._opening = self._opening, None
        self._loop.watcher.forget(self._watch)
        if opening:
            opening.abandon()
        os.close(self.master)

    def _noticed(self, opened: bool) -> None:
        if not opened:
            self._openers = max(0, self._openers - 1)
            return
        if self._opening and not self._openers:  # Closed and reopened before we saw the hang-up.
            self.end_opening(with_input=self._opening.throttled, reopened=True)
        self._openers += 1
        if self._opening is None:
            self._opening = _Opening(self._loop, self)
            self._loop.events.call_later(_OPENING_S, self._attach, self._opening)

    def _attach(self, opening: _Opening) -> None:
        if opening is self._opening and opening.receiver is None:
            # A pty has no parity, and glibc fails a request for it unless something else changes too.
            # So clear CLOCAL, for the next client to set.
            fcntl.ioctl(self.master, termios.TIOCSSOFTCAR, _OFF)
            opening.attach(self.link.connect)

    def _flushed(self, opening: _Opening) -> None:
        if opening.queued:
            opening.discard_output()
            self._wipe(self._clients_settings())
        if opening.receiver:
            opening.receiver.resume()
        self._attach(opening)

    def _clients_settings(self) -> list[Any]:
        """Changed in an idle bit, or writing them back could undo all that a racing client has just set."""
        attributes = termios.tcgetattr(self.master)
        attributes[tty.CFLAG] = attributes[tty.CFLAG] & ~termios.CLOCAL ^ termios.HUPCL
        return attributes

    def _remaining_input(self) -> bytes:
        rest = bytearray()
        with suppress(OSError):
            while len(rest) < 1 << 17 and (packet := os.read(self.master, READ_BYTES)):
                rest += packet[1:]
        return bytes(rest)

    def _wipe(self, attributes: list[Any]) -> None:
        """Drop the output that no client has read. Each of the kernel's two buffers needs its own call."""
        fcntl.ioctl(self.master, termios.TIOCPKT, _OFF)
        termios.tcflush(self.master, termios.TCOFLUSH)
        termios.tcsetattr(self.master, termios.TCSAFLUSH, attributes)
        fcntl.ioctl(self.master, termios.TIOCPKT, _ON)


class PtyLink(Link):
    impossible: ClassVar = {"refuse": 'a port cannot refuse; unplug it with "disconnect" and "ms"'}

    def __init__(self, url: str, runner: StreamStation, loop: Loop, resources: ExitStack) -> None:
        path, _, query = url.removeprefix("pty:").partition("?")
        self._runner = runner
        self._loop = loop
        self._settings = LineSettings.parse(query) if query else None
        self._symlink = Symlink(Path(path), resources)
        self._terminal: _Terminal | None = None
        self._uart: Uart | None = None
        resources.callback(self._unplug)
        self._plug()
        baud = self._settings.baud if self._settings else None
        url = f"serial:{path}?baud={baud}" if baud else f"serial:{path}"
        self.endpoint = Endpoint(url, path=path, baud=baud, visa=f"ASRL{path}::INSTR")

    def connect(self, wire: Transport) -> Receiver:
        settings, terminal = self._settings, self._terminal
        if settings is None or terminal is None:
            return self._runner.connect(wire)
        self._uart = Uart(
            wire, self._runner, settings, lambda: terminal.baud() in (None, settings.baud), self._uart
        )
        return self._uart

    def drain(self) -> None:
        self._loop.watcher.poll()
        if self._terminal:
            self._terminal.drain()

    def refuse(self, refusing: bool) -> None:
        if refusing:
            self._unplug()
        else:
            self.replug()

    def replug(self) -> None:
        """The path is valid again before the old client finds its port dead."""
        old = self._terminal
        try:
            self._plug()
        except BenchError as error:
            logger.warning("%s stays unplugged: %s", self._runner.name, error)
            self._unplug()
        if old:
            old.close()

    def _plug(self) -> None:
        self._terminal = None
        self._terminal = _Terminal(self, self._loop)
        self._symlink.point_at(self._terminal.name)

    def _unplug(self) -> None:
        self._symlink.remove()  # The kernel gives the number to the next pty.
        terminal, self._terminal = self._terminal, None
        if terminal:
            terminal.close()
