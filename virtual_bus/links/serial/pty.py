"""`pty:PATH`: a pseudo-terminal behind a stable symlink. Each opening of it is one connection.

As on a UART, what is sent while the port is closed is lost. The master learns of a close from a hang-up,
but only inotify reports an open. A terminal is in one of these states:

    CLOSED -> OPENING     a client opens the port
    OPENING -> CONNECTED  the client writes, or flushes its input as pyserial does, or `_OPENING_S` passes
    either -> CLOSED      the last client closes the port
    any -> UNPLUGGED      for good; the link makes a new terminal
"""

import logging
import os
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import ClassVar

from virtual_bus.core.transport import Protocol, Transport
from virtual_bus.errors import BenchError
from virtual_bus.links.base import Link, Site
from virtual_bus.links.serial.line import SerialLine
from virtual_bus.links.serial.symlink import Symlink, sweep
from virtual_bus.links.serial.turnaround import connect_unpaced
from virtual_bus.links.serial.uart import LineSettings
from virtual_bus.links.stream import READ_BYTES, READING, Stream
from virtual_bus.system.files import runtime_directory
from virtual_bus.system.pty import DATA, FLUSHED, Pty
from virtual_bus.system.pty_frame import declared_frame, forget_frame

_OPENING_S = 0.05
"""How long the link waits to connect a client that has opened the port, but has not written or flushed.

pyserial flushes its input as it opens a port, so a greeting that was sent any earlier would be lost.
"""
_MOST_REMAINING_BYTES = 1 << 17
"""The most input that is read after a client has closed the port.

This is more than the kernel holds for one pty, so only a new client that keeps writing could reach it.
"""
_private_paths = count(1)
_sweep_once = cache(sweep)

State = Enum("State", "CLOSED OPENING CONNECTED UNPLUGGED")
_CLOSED, _OPENING, _CONNECTED, _UNPLUGGED = State

logger = logging.getLogger("otdp_sim")


class _Connection(Stream):
    """The connection that lasts from when the first client opens the port until the last one closes it."""

    def __init__(self, terminal: "_Terminal") -> None:
        self._terminal = terminal
        self.read = terminal.read  # type: ignore[method-assign]
        super().__init__(terminal.link.loop, terminal.pty.master, lambda: None)

    @property
    def throttled(self) -> bool:
        return self._input is not READING

    def close(self, reset: bool = False) -> None:
        # A device cannot close a client's port, so it ends the connection by replacing the terminal.
        if not self.closing:
            self._terminal.link.replug()

    def _writable(self) -> None:
        if self._terminal.pty.hung_up():
            self._terminal.end_opening(with_input=True)
        else:
            super()._writable()


class _Terminal:
    """One pty pair, from plugging in to unplugging."""

    _opening: _Connection
    """The current connection or, if the port is closed, the previous one."""

    def __init__(self, link: "PtyLink") -> None:
        self.link = link
        self._watcher = link.loop.watcher
        self._state = _CLOSED
        self._openers = 0
        self.pty = Pty(owner_only=link.owner_only)
        self._watch = self._watcher.watch(self.pty.name, self._noticed)

    @property
    def _open(self) -> bool:
        return self._state in (_OPENING, _CONNECTED)

    def has_settings(self, line: LineSettings) -> bool:
        """Whether the client's port has the line's settings, as far as the master can tell."""
        return line.suit(self.pty.baud(), *declared_frame(self.pty.master))

    def drain(self) -> None:
        drained = None
        # Draining a connection may end it and start the next client's, which must be drained too.
        while self._open and self._opening is not drained:
            drained = self._opening
            drained.drain()
        if drained:
            self._connect(drained)

    def read(self) -> int:
        """Read one packet from the master. Its first byte says whether it is data or news of a flush."""
        try:
            packet = os.read(self.pty.master, READ_BYTES)
        except BlockingIOError:
            return 0
        except OSError:
            # The master's read fails once the last client has closed the port and its input has been read.
            self.end_opening()
            return 0
        self._watcher.poll()  # These bytes may come from a client that we have not heard of yet.
        if packet and (self._state is _CONNECTED or self._state is _OPENING):
            opening = self._opening
            if packet[0] == DATA:
                if self._state is _OPENING:
                    self._connect(opening)
                opening.deliver(packet[1:])
            elif packet[0] & FLUSHED:
                self._flushed(opening)
        return len(packet)

    def end_opening(self, *, with_input: bool = False, reopened: bool = False) -> None:
        """End the current connection, because the last client has closed the port.

        `with_input` means that some of the client's input is still unread. `reopened` means that the next
        client has already opened the port.
        """
        if not self._open:
            return
        opening = self._opening
        self._state = _CLOSED
        self._openers = 0
        rest = self._remaining_input() if with_input else b""
        self.pty.discard_output(keep_settings=reopened)
        if not reopened:
            forget_frame(self.pty.master)
        opening.mute()
        if rest and opening.protocol:
            opening.deliver(rest)
        self.link.loop.clock.sync()
        opening.abandon()
        if self._state is _CLOSED and not reopened:
            self._unlock()

    def unplug(self) -> None:
        was_open = self._open
        self._state = _UNPLUGGED
        self._watcher.forget(self._watch)
        if was_open:
            self._opening.abandon()
        self.pty.close()

    def _unlock(self) -> None:
        """Replace the pty if a client has set TIOCEXCL and died.

        The flag locks out everyone but root, and only a new pty cures that.
        """
        self._watcher.forget(self._watch)  # The check below opens the port, and must not count as a client.
        exclusive = self.pty.is_exclusive()
        self._watch = self._watcher.watch(self.pty.name, self._noticed)
        if not self.pty.hung_up(and_empty=True):  # A client has come meanwhile.
            self._noticed(opened=True)
        elif exclusive:
            self.link.replug()

    def _noticed(self, opened: bool) -> None:
        """Called when inotify reports that a client has opened or closed the port."""
        if not opened:
            self._openers = max(0, self._openers - 1)
            return
        if self._open and not self._openers:  # The port was closed and reopened before we saw the hang-up.
            # If reading was paused, the waiting input is the old client's. Otherwise it is the new one's.
            self.end_opening(with_input=self._opening.throttled, reopened=True)
        self._openers += 1
        if self._state is _CLOSED:
            self._opening = _Connection(self)
            self._state = _OPENING
            self.link.loop.events.call_later(_OPENING_S, partial(self._connect, self._opening))
            self.link.loop.connections += 1

    def _connect(self, opening: _Connection) -> None:
        if self._state is _OPENING and opening is self._opening:
            self._state = _CONNECTED
            self.pty.allow_parity()
            opening.attach(self.link.connect)

    def _flushed(self, opening: _Connection) -> None:
        """Drop the output that is still queued, because the client has flushed its input."""
        if opening.queued:
            opening.discard_output()
            self.pty.discard_output(keep_settings=True)
        if opening.protocol:
            opening.protocol.resume()
        self._connect(opening)

    def _remaining_input(self) -> bytes:
        rest = bytearray()
        with suppress(OSError):
            while len(rest) < _MOST_REMAINING_BYTES and (packet := os.read(self.pty.master, READ_BYTES)):
                rest += packet[1:]
        return bytes(rest)


class PtyLink(Link):
    recorded_as = "pty"
    impossible: ClassVar = {
        "refuse": 'a port cannot refuse a client; to unplug it, use the fault "disconnect" with "ms" set'
    }

    @classmethod
    def complete(cls, url: str, site: Site) -> str:
        path, mark, query = url.removeprefix("pty:").partition("?")
        if not path:
            unique = f"-{os.getpid()}-{next(_private_paths)}" if site.private else ""
            folder = runtime_directory()
            _sweep_once(folder)
            path = str(folder / f"{site.name}{unique}")
        return f"pty:{site.path(path)}{mark}{query}"

    def open(self) -> None:
        path = self.url.removeprefix("pty:").partition("?")[0]
        self._line = SerialLine(self, partial(connect_unpaced, self))
        self._symlink = Symlink(Path(path), self.resources)
        self._terminal: _Terminal | None = None
        self.resources.callback(self._unplug)
        self._plug()
        baud = self._line.baud
        url = f"serial:{path}?baud={baud}" if baud else f"serial:{path}"
        self.endpoint = self._line.endpoint_class(url, path=path, baud=baud, visa=f"ASRL{path}::INSTR")

    def connect(self, transport: Transport) -> Protocol:
        if (terminal := self._terminal) is None:
            return connect_unpaced(self, transport)
        return self._line.connect(transport, terminal.has_settings)

    def drain(self) -> None:
        self.loop.watcher.poll()
        if self._terminal:
            self._terminal.drain()

    def _set_refusing(self, refusing: bool) -> None:
        if refusing:
            self._unplug()
        else:
            self.replug()

    def replug(self) -> None:
        """Replace the terminal. The path leads to the new one before the old client finds its port dead."""
        old = self._terminal
        try:
            self._plug()
        except BenchError as error:
            logger.warning("%s stays unplugged: %s", self.runners[0].name, error)
            self._unplug()
        if old:
            old.unplug()

    def _plug(self) -> None:
        self._terminal = None  # If the next line fails, the old terminal must not be unplugged twice.
        self._terminal = _Terminal(self)
        self._symlink.point_at(self._terminal.pty.name)

    def _unplug(self) -> None:
        self._symlink.remove()  # Remove the symlink first, since the next pty reuses this pty's number.
        terminal, self._terminal = self._terminal, None
        if terminal:
            terminal.unplug()
