"""Puts this process on a bench's clock, and takes it off again."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from inspect import isfunction
from typing import Any

from sims.client.clock import (
    alarms,
    children,
    clocks,
    event_loops,
    files,
    replacing,
    scheduler,
    selecting,
    sockets,
    threads,
)
from sims.client.clock.timekeeper import Timekeeper
from virtual_bus.errors import BenchError
from virtual_bus.system.cpython import require_cpython
from virtual_bus.time.loop import as_the_bench
from virtual_bus.time.timeline import SECOND

_MODULES = (alarms, children, clocks, event_loops, files, selecting, sockets, threads)
_is_following = False
_latest_monotonic = 0
"""What the monotonic clock showed at the end of the previous bench. A driver may remember that time."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=scheduler.forget_threads)


@contextmanager
def following(timekeeper: Timekeeper) -> Iterator[None]:
    """Within the block, the calling thread and the threads that it starts live on the bench's time."""
    global _is_following, _latest_monotonic
    require_cpython('the clock "auto"')
    if _is_following:
        raise BenchError('this program is on the clock "auto" of another bench; put the devices on one bench')
    functions = {function: new for module in _MODULES for function, new in module.FUNCTIONS.items()}
    methods = {method: new for module in _MODULES for method, new in module.METHODS.items()}
    methods.update(_flushing_of_streams())
    began = time.monotonic_ns()
    next_whole_second = (max(began, _latest_monotonic) // SECOND + 1) * SECOND
    with replacing.replaced(functions, methods):
        program = scheduler.Scheduler(timekeeper, next_whole_second)
        _is_following = True
        try:
            event_loops.begin(program, (next_whole_second - began) / SECOND)
            yield
        finally:
            _is_following = False
            program.close()
            _latest_monotonic = program.uptime + program.now
            event_loops.move_timers((time.monotonic_ns() - _latest_monotonic) / SECOND)
            _forget_times_in_the_future()


def _flushing_of_streams() -> replacing.Methods:
    """Keep the flushing of a standard stream that is written in Python on the real clock.

    A notebook's stream waits for a thread that is older than the bench, so each flush would time out at once.
    """
    kinds = (type(sys.stdout), type(sys.stderr))
    return {(kind, "flush"): _off_the_clock for kind in kinds if isfunction(getattr(kind, "flush", None))}


def _off_the_clock(_: scheduler.Turn, real: Any, stream: object) -> object:
    return as_the_bench(partial(real, stream))


def _forget_times_in_the_future() -> None:
    """Clear the times at which minimalmodbus last read each port.

    Those times are simulated, and may be far ahead. minimalmodbus would sleep until the real clock got there.
    """
    getattr(sys.modules.get("minimalmodbus"), "_latest_read_times", {}).clear()
