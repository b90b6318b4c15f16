"""A command and all the processes that descend from it, which end together."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from virtual_bus.system.processes import start_detached

_GRACE_S = 5
"""How long a process that is left behind has to act on SIGTERM, before it is killed."""
_POLL_S = 0.02

_GUARDIAN = """
import json, sys
sys.path[:], *arguments = map(json.loads, sys.stdin)
from virtual_bus.system.family import Family
Family(*arguments).end()
"""
"""The program that ends the family if we are killed.

It first reads its standard input to the end, which comes only when our process has died.
"""


class Family:
    """The processes of one command.

    They stay in our process group so that they can use the terminal. A signal to the group would hit us too.
    A member is found by its descent or, once its parent has gone, by an inherited environment variable.
    """

    def __init__(self, variable: str, value: str, pid: int | None = None) -> None:
        self._variable = variable
        self._value = value
        self._members: set[psutil.Process] = set()
        if pid is not None:
            with suppress(psutil.Error):
                self._members.add(psutil.Process(pid))

    def send(self, number: int) -> None:
        """Signal every member, as a terminal does."""
        for process in self._find_members():
            _send(process, number)

    def end(self) -> None:
        """Ask every member to end, and kill those that are left after the grace period."""
        self.send(signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_S
        while self._find_members() and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        self.kill()

    def kill(self) -> None:
        self.send(getattr(signal, "SIGKILL", signal.SIGTERM))

    def _find_members(self) -> set[psutil.Process]:
        found = set(self._members)
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):  # It has ended, or is another user's.
                if process.environ().get(self._variable) == self._value:
                    found.add(process)
        for process in list(found):
            with suppress(psutil.Error):
                found.update(process.children(recursive=True))
        self._members = set(filter(_is_alive, found))
        return self._members


@contextmanager
def guarded(variable: str, value: str) -> Iterator[Callable[[int], Family]]:
    """Start a guardian process, which ends the family if we are killed within the block.

    The members are the processes whose environment has `variable` set to `value`, and their descendants.
    The block gets a function that takes the command's process ID, and returns the family.
    """

    def tell(fact: object) -> None:
        assert guardian.stdin
        guardian.stdin.write(f"{json.dumps(fact)}\n".encode())

    def family_of(pid: int) -> Family:
        tell(pid)
        return Family(variable, value, pid)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with start_detached([sys.executable, "-I", "-c", _GUARDIAN], bufsize=0, **pipes) as guardian:
        try:
            for fact in (sys.path, variable, value):
                tell(fact)
            yield family_of
        finally:
            guardian.kill()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _send(process: psutil.Process, number: int) -> None:
    """Send a signal. On Windows, send SIGTERM instead, the only signal that can be sent to every process."""
    with suppress(psutil.Error):
        process.send_signal(signal.SIGTERM if sys.platform == "win32" else number)
