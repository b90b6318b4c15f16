"""asyncio's event loops, which may be older than the bench and may outlast it."""

import asyncio
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from sims.client.clock.replacing import Functions, Methods
from sims.client.clock.scheduler import Scheduler, Turn

_loops: WeakSet[Any] = WeakSet()
"""The loops that have run on a bench's clock."""


def begin(scheduler: Scheduler, jump_s: float) -> None:
    """Take on the loop that is making the bench, if there is one. The clock has just jumped by `jump_s`."""
    # A loop that another thread is running stays on the real clock.
    _loops.difference_update([loop for loop in _loops if loop.is_running()])
    with suppress(RuntimeError):
        _take_on(scheduler, asyncio.get_running_loop())
    move_timers(jump_s)


def move_timers(jump_s: float) -> None:
    """Let each timer keep the time that it has left, as the clock jumps between real and simulated time."""
    for loop in list(_loops):
        for timer in list(getattr(loop, "_scheduled", ())):
            timer._when += jump_s  # noqa: SLF001


def _take_on(scheduler: Scheduler, loop: Any) -> None:
    """Note that the socket pair by which a loop wakes itself leads back to the program.

    If the loop is older than the bench, the pair is unknown, and every wait on it would pass in real time.
    """
    if waker := getattr(loop, "_ssock", None):
        scheduler.descriptors.add_pair(waker, loop._csock)  # noqa: SLF001
    _loops.add(loop)


def _run_forever(turn: Turn, real: Any, loop: Any) -> None:
    _take_on(turn.scheduler, loop)
    real(loop)


FUNCTIONS: Functions = {}
METHODS: Methods = {(asyncio.BaseEventLoop, "run_forever"): _run_forever}
