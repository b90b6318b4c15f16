"""What only Linux has: exact timers, inotify, quick ACKs, abstract sockets and the parent-death signal."""

import asyncio
import ctypes
import fcntl
import hashlib
import os
import select
import signal
import socket
import struct
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
_FLAGS = os.O_NONBLOCK | os.O_CLOEXEC
_TFD_TIMER_ABSTIME = 1
_PR_SET_PDEATHSIG = 1
_FLOCK = struct.Struct("hhqqi4x")
"""struct flock: the type of lock, whence, the start, the length and a process ID."""
_IN_CLOSE = 0x18  # IN_CLOSE_WRITE | IN_CLOSE_NOWRITE
_IN_OPEN = 0x20
_INOTIFY_EVENT = struct.Struct("iIII")
"""struct inotify_event: the watch, the mask, a cookie, and the length of a name, which is 0 for a file."""

wall_ns = time.monotonic_ns


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def die_with_parent() -> None:
    """Call this in a child process, to have it get SIGTERM when the thread that forked it ends in any way."""
    _libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


def new_event_loop() -> asyncio.AbstractEventLoop:
    import uvloop

    return uvloop.new_event_loop()


def acknowledge(client: socket.socket) -> None:
    """Send the ACK that the kernel would hold back for 40 ms. The option must be set anew each time."""
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def peer_has_closed(link: socket.socket) -> bool:
    """Whether the other end has closed the connection, even if what it sent before is still unread."""
    poller = select.poll()
    poller.register(link, select.POLLRDHUP)
    return bool(poller.poll(0))


def claim(thing: str, resources: ExitStack) -> bool:
    """Reserve a name, and return False if another bench has it already.

    The kernel frees the name when the process ends, however it ends.
    """
    holder = resources.enter_context(socket.socket(socket.AF_UNIX))
    try:
        holder.bind(f"\0otdp-sim/{hashlib.sha256(os.fsencode(thing)).hexdigest()}")
    except OSError:
        return False
    return True


def claim_path(path: Path, resources: ExitStack) -> bool:
    """Reserve a path, or return False if it is taken. Unlike `claim`, this works across network namespaces.

    We lock one byte of the folder, at an offset made from the file's name. A folder takes only shared locks,
    so we then ask whether anyone else has locked that byte.
    """
    # Seven bytes of the hash always fit in a file offset, which is a signed 64-bit number.
    byte = int.from_bytes(hashlib.sha256(os.fsencode(path.name)).digest()[:7])
    try:
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        resources.callback(os.close, folder)
        fcntl.fcntl(folder, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, byte, 1, 0))
        other = fcntl.fcntl(folder, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0))
    except OSError:  # The folder is missing or unreadable, or its file system has no locks.
        return claim(str(path.parent.resolve() / path.name), resources)
    other_lock, *_ = _FLOCK.unpack(other)
    return bool(other_lock == fcntl.F_UNLCK)


class Alarm:
    """A timerfd, which turns readable at a set time. An event loop's own timers round to the millisecond."""

    def __init__(self, events: asyncio.AbstractEventLoop) -> None:
        self._events = events
        self.fd = _checked(_libc.timerfd_create(time.CLOCK_MONOTONIC, _FLAGS))

    def connect(self, ring: Callable[[], None]) -> None:
        self._events.add_reader(self.fd, ring)

    def set(self, monotonic_ns: int) -> None:
        """Ring once at this time. A time of zero turns the alarm off."""
        seconds, nanoseconds = divmod(monotonic_ns, 1_000_000_000)
        spec = struct.pack("4l", 0, 0, seconds, nanoseconds)  # struct itimerspec, with no interval.
        _checked(_libc.timerfd_settime(self.fd, _TFD_TIMER_ABSTIME, spec, None))

    def close(self) -> None:
        os.close(self.fd)


class OpenWatcher:
    """Reports opens (True) and closes (False) of files, in order. The kernel merges repeats."""

    _spare: list[int] = []  # noqa: RUF012 - closing an inotify descriptor takes 8 ms, so they are reused

    def __init__(self) -> None:
        try:
            self.fd = self._spare.pop()
        except IndexError:
            self.fd = _checked(_libc.inotify_init1(_FLAGS))
        self._poller = select.poll()
        self._poller.register(self.fd, select.POLLIN)
        self._watches: dict[int, Callable[[bool], None]] = {}

    def watch(self, path: str, callback: Callable[[bool], None]) -> int:
        watch = _checked(_libc.inotify_add_watch(self.fd, os.fsencode(path), _IN_OPEN | _IN_CLOSE))
        self._watches[watch] = callback
        return watch

    def forget(self, watch: int) -> None:
        del self._watches[watch]
        _libc.inotify_rm_watch(self.fd, watch)

    def poll(self) -> None:
        # This method runs at every read of a pty, and a poll is cheaper than a read that fails with EAGAIN.
        if not self._poller.poll(0):
            return
        for watch, mask, _, _ in _INOTIFY_EVENT.iter_unpack(os.read(self.fd, 1 << 16)):
            if watch in self._watches and mask & (_IN_OPEN | _IN_CLOSE):
                self._watches[watch](bool(mask & _IN_OPEN))

    def close(self) -> None:
        self._spare.append(self.fd)
