"""Keeps a program from a real serial port that it opens as a file, without pyserial.

Python's audit event `open` sees every way to open a file. An audit hook cannot be removed, so this one is
added once, and does nothing while no bench has a serial name.
"""

import errno
import os
import re
import sys
from contextlib import ExitStack
from functools import cache
from typing import Any

from sims.client import directory
from virtual_bus.names import SerialName, plain_port

_REAL_PORT = re.compile(r"/dev/(tty[A-Z][A-Za-z]*\d+|ttymxc\d+|rfcomm\d+|serial/.+/.+|(cu|tty)\..+)|COM\d+")


def install(undo: ExitStack) -> None:
    _add_the_hook()


@cache
def _add_the_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and directory.ACTIVE and isinstance(arguments[0], str | bytes | os.PathLike):
        _refuse_a_real_port(plain_port(os.fsdecode(arguments[0])))


def _refuse_a_real_port(path: str) -> None:
    is_named = any(target.name.port == path for target in directory.targets(SerialName))
    if not (is_named or path.startswith(("/dev/", "COM"))):
        return
    is_isolated = any(bench.is_isolated for bench in directory.ACTIVE)
    if is_isolated or directory.is_on_a_bench_thread() or directory.is_own_port(path):
        return
    if is_named:
        raise OSError(
            errno.ENODEV,
            f"otdp-sim: {path} is on the bench, but is not a file there;"
            " open it with pyserial or PyVISA, or use run --isolate",
        )
    is_port = _REAL_PORT.fullmatch(path) or _REAL_PORT.fullmatch(os.path.realpath(path))
    if is_port and directory.refuses_others(SerialName):
        raise OSError(errno.ENOENT, directory.refusal(path, SerialName))
