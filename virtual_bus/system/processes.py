"""Starting processes: a command, those that outlive the one that starts them, and one that must not."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

GRACE_S = 5
"""How long an orphan has to act on SIGTERM, before it is killed."""

_WATCHDOG = f"""
import os, signal, sys, time
pid = int(sys.stdin.read())
os.kill(pid, signal.SIGTERM)
if hasattr(signal, "SIGKILL"):  # On Windows, the first one is already final.
    for _ in range({GRACE_S} * 20):
        time.sleep(0.05)
        os.kill(pid, 0)
    os.kill(pid, signal.SIGKILL)
"""
"""Its input ends only when the process that writes it has died. Any error means that nothing is left."""


def argument_room() -> int:
    """The bytes that a command's arguments and environment may have together."""
    return 2 << 20 if sys.platform == "win32" else os.sysconf("SC_ARG_MAX")


def start(command: list[str], variables: dict[str, str]) -> "subprocess.Popen[bytes]":
    """As a shell would. Windows alone would prefer a program beside Python, and miss a .cmd file."""
    program = shutil.which(command[0]) if sys.platform == "win32" else None
    return subprocess.Popen([program or command[0], *command[1:]], env=variables)


def shares_the_keyboard() -> bool:
    """Whether the terminal sends Ctrl-C to the commands that we start, too."""
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def start_detached(command: list[str], **settings: Any) -> "subprocess.Popen[bytes]":
    """Start a process that neither Ctrl-C nor the closing of the terminal reaches."""
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(command, creationflags=flags, **settings)
    return subprocess.Popen(command, start_new_session=True, **settings)


@contextmanager
def watchdog() -> Iterator[Callable[[int], object]]:
    """Gives a function that takes one process ID. If we are killed within the block, that process ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with start_detached([sys.executable, "-I", "-S", "-c", _WATCHDOG], bufsize=0, **pipes) as process:
        try:
            yield lambda pid: process.stdin and process.stdin.write(b"%d" % pid)
        finally:
            process.kill()
