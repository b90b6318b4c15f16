"""Child processes. They are on the real clock, so a wait for one must pass in real time."""

import os
import subprocess
from functools import partial
from inspect import signature
from typing import Any

from sims.client.clock.replacing import Functions, Methods, calling_module
from sims.client.clock.scheduler import Turn
from sims.client.clock.waiting import times_out
from virtual_bus.system import WINDOWS
from virtual_bus.time.loop import as_the_bench


def note_a_look_outside(turn: Turn) -> None:
    """Called when a file or a server is not there. A short sleep after that is a wait for any child."""
    children = turn.scheduler.children
    children[:] = [is_running for is_running in children if is_running()]
    if children:
        turn.is_child_running = lambda: any(is_running() for is_running in children)


def _stat(turn: Turn, real: Any, *arguments: Any, **named: Any) -> Any:
    try:
        return real(*arguments, **named)
    except FileNotFoundError:
        note_a_look_outside(turn)
        raise


def _has_not_ended(pid: int) -> bool:
    """This leaves the exit status for the program, or for asyncio, to collect."""
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False


def _start(turn: Turn, real: Any, child: "subprocess.Popen[Any]", *arguments: Any, **named: Any) -> None:
    real(child, *arguments, **named)
    children = turn.scheduler.children
    children[:] = [is_running for is_running in children if is_running()]
    if hasattr(os, "waitid"):
        children.append(partial(_has_not_ended, child.pid))
    else:  # Windows, and macOS before Python 3.13.
        children.append(partial(_is_running, child) if WINDOWS else lambda: child.returncode is None)
    given = signature(real).bind_partial(child, *arguments, **named).arguments
    for file in (*map(given.get, ("stdin", "stdout", "stderr")), *given.get("pass_fds", ())):
        if file is not None:
            turn.scheduler.descriptors.share(file if isinstance(file, int) else file.fileno())


def _fork(turn: Turn, real: Any) -> Any:
    """The child holds every pipe. A child of `multiprocessing` uses only the pipes of that module."""
    if not calling_module().startswith("multiprocessing."):
        turn.scheduler.descriptors.share_all()
    return real()


def _is_running(child: "subprocess.Popen[Any]") -> bool:
    return as_the_bench(child.poll) is None


def _poll(turn: Turn, real: Any, child: "subprocess.Popen[Any]") -> Any:
    """A loop that polls a child and sleeps is a wait for that child, and so must pass in real time."""
    turn.is_child_running = partial(_is_running, child)
    return real(child)


def _wait(turn: Turn, real: Any, child: "subprocess.Popen[Any]", timeout: float | None = None) -> Any:
    if times_out(turn, timeout, lambda: not _is_running(child), is_for_outside=True):
        raise subprocess.TimeoutExpired(child.args, timeout or 0)
    return real(child, timeout)


FUNCTIONS: Functions = {(os, "fork"): _fork, (os, "stat"): _stat}
METHODS: Methods = {
    (subprocess.Popen, "__init__"): _start,
    (subprocess.Popen, "poll"): _poll,
    (subprocess.Popen, "wait"): _wait,
}
