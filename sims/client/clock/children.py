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
    """Note that the thread has looked for a file or a server, and not found it.

    A child process may be about to create it. So if any child is running, the thread's next short wait counts
    as a wait for the outside, and passes in real time.
    """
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
    """Whether a child is still running. Its exit status is left for the program, or asyncio, to collect."""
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
    """Fork, and note that the program's pipes now lead outside, since the child inherits them all.

    A fork by `multiprocessing` is exempt, because its child uses only the pipes that `multiprocessing` made.
    """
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
