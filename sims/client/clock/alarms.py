"""`signal.alarm` and `signal.setitimer`, with which programs limit a wait or pace a loop."""

import math
import signal
import threading
from typing import Any

from sims.client.clock.replacing import Functions, Methods, calling_module
from sims.client.clock.scheduler import Turn
from sims.client.clock.waits import Wait
from virtual_bus.time.timeline import SECOND, nanoseconds

_ON_THE_REAL_CLOCK = ("pytest_timeout", "virtual_bus.")


def _is_simulated(turn: Turn, module: str) -> bool:
    """Whether a timer that `module` sets runs on simulated time.

    Only the main thread runs signal handlers, so it must be the thread that put the program on the clock. The
    timers of pytest-timeout and of `virtual_bus` stay on the real clock.
    """
    is_main = turn.scheduler.first.thread is threading.main_thread()
    return is_main and not module.startswith(_ON_THE_REAL_CLOCK)


def _reading(turn: Turn) -> tuple[float, float]:
    alarm = turn.scheduler.alarm
    if alarm.due is None:
        return 0.0, 0.0
    return max(alarm.due - turn.scheduler.now, 1) / SECOND, alarm.interval / SECOND


def _set(turn: Turn, seconds: float, interval: float) -> tuple[float, float]:
    earlier = _reading(turn)
    alarm = turn.scheduler.alarm
    alarm.due = turn.scheduler.now + nanoseconds(seconds) if seconds else None
    alarm.interval = nanoseconds(interval)
    return earlier


def _alarm(turn: Turn, real: Any, seconds: int, /) -> Any:
    if not isinstance(seconds, int) or seconds < 0 or not _is_simulated(turn, calling_module()):
        return real(seconds)
    left, _ = _set(turn, seconds, 0)
    return math.ceil(left)


def _setitimer(turn: Turn, real: Any, which: int, seconds: float, interval: float = 0, /) -> Any:
    if which != signal.ITIMER_REAL or min(seconds, interval) < 0 or not _is_simulated(turn, calling_module()):
        return real(which, seconds, interval)
    return _set(turn, seconds, interval)


def _getitimer(turn: Turn, real: Any, which: int, /) -> Any:
    if which != signal.ITIMER_REAL or not _is_simulated(turn, calling_module()):
        return real(which)
    return _reading(turn)


def _pause(turn: Turn, real: Any) -> None:
    due = turn.scheduler.alarm.due
    if due is None or turn is not turn.scheduler.first:
        real()
    else:
        turn.scheduler.wait(turn, Wait(due))


FUNCTIONS: Functions = {
    (signal, "alarm"): _alarm,
    (signal, "setitimer"): _setitimer,
    (signal, "getitimer"): _getitimer,
    (signal, "pause"): _pause,
}
METHODS: Methods = {}
