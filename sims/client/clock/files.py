"""Ptys and pipes, which a program reaches through `os`, as pyserial does. On Windows there are none."""

import io
import os
from functools import partial
from typing import Any

from sims.client.clock.descriptors import BENCH
from sims.client.clock.replacing import Functions, Methods, calling_module
from sims.client.clock.scheduler import Turn
from sims.client.clock.sockets import is_for_another_process
from sims.client.clock.waiting import deliver, look, times_out
from virtual_bus.system import WINDOWS
from virtual_bus.time.loop import as_the_bench

_PIECE_BYTES = 2048
"""The most that is written to a pty at once. An empty pty always has room for this much."""


def _open(turn: Turn, real: Any, *arguments: Any, **named: Any) -> Any:
    file = real(*arguments, **named)
    fd = file if isinstance(file, int) else file.fileno()
    descriptors = turn.scheduler.descriptors
    if descriptors.is_bench_pty(fd):
        descriptors.add_bench(fd)
        descriptors.connections += 1
        deliver(turn)
    return file


def _is_to_the_bench(turn: Turn, fd: int) -> bool:
    return turn.scheduler.descriptors.peer_of(fd) is BENCH


def _close(turn: Turn, real: Any, fd: int) -> None:
    is_to_the_bench = _is_to_the_bench(turn, fd)
    real(fd)
    if is_to_the_bench:
        deliver(turn)


def _read(turn: Turn, real: Any, fd: int, most: int, /) -> Any:
    if os.get_blocking(fd) and most:
        times_out(turn, None, readers=(fd,))
    elif _is_to_the_bench(turn, fd):
        look(turn)
    return real(fd, most)


def _write(turn: Turn, real: Any, fd: int, data: Any, /) -> Any:
    if not _is_to_the_bench(turn, fd):
        return real(fd, data)
    rest = memoryview(data).cast("B")
    size = len(rest)
    is_blocking = os.get_blocking(fd)
    while True:
        if is_blocking:
            times_out(turn, None, writers=(fd,))
        rest = rest[real(fd, rest[:_PIECE_BYTES]) :]
        deliver(turn)
        if not rest or not is_blocking:
            return size - len(rest)


def _ioctl(turn: Turn, real: Any, file: Any, *arguments: Any) -> Any:
    """Count an `ioctl` on a bench's pty as a `look`, so that time passes in a loop that polls the pty.

    pyserial's `in_waiting` is such an `ioctl`, and programs often poll it without sleeping.
    """
    fd = file if isinstance(file, int) else file.fileno()
    if _is_to_the_bench(turn, fd):
        look(turn)
        if arguments[0] == termios.FIONREAD and os.isatty(fd):
            from virtual_bus.system.pty import await_pending_input

            as_the_bench(partial(await_pending_input, fd))
    return real(file, *arguments)


def _pipe(turn: Turn, real: Any) -> Any:
    pair = real()
    if not is_for_another_process(calling_module()):
        turn.scheduler.descriptors.add_pair(*pair)
    return pair


FUNCTIONS: Functions = {}
METHODS: Methods = {}
if not WINDOWS:
    import fcntl
    import termios

    FUNCTIONS = {
        (io, "open"): _open,
        (os, "open"): _open,
        (os, "close"): _close,
        (os, "read"): _read,
        (os, "write"): _write,
        (os, "pipe"): _pipe,
        (fcntl, "ioctl"): _ioctl,
    }
