"""Starting processes: the user's command, and processes that outlive ours."""

import os
import shutil
import subprocess
import sys
from typing import Any


def argument_room() -> int:
    """The bytes that a command's arguments and environment may have together."""
    return 2 << 20 if sys.platform == "win32" else os.sysconf("SC_ARG_MAX")


def start(command: list[str], variables: dict[str, str], **streams: Any) -> "subprocess.Popen[bytes]":
    """Start a command, finding its program as a shell would.

    Left to itself, Windows would prefer a program beside Python, and would not find a .cmd file.
    """
    program = shutil.which(command[0]) if sys.platform == "win32" else None
    return subprocess.Popen([program or command[0], *command[1:]], env=variables, **streams)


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
