"""The clocks of `time` and `datetime`, and `sleep`."""

import math
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, tzinfo
from typing import Any

from sims.client.clock.replacing import Functions, Methods
from sims.client.clock.scheduler import Turn
from sims.client.clock.waiting import give_way, look, times_out
from virtual_bus.time.timeline import SECOND

_TICKS_PER_SECOND = 1 << 24
"""A monotonic time is rounded down to a whole number of ticks, of which a second has this many.

A float holds such a time exactly, so the difference of two times does not depend on the machine's uptime.
"""
_MONOTONIC_CLOCKS = {
    getattr(time, name, None) for name in ("CLOCK_MONOTONIC", "CLOCK_MONOTONIC_RAW", "CLOCK_BOOTTIME")
}


def _time_ns(turn: Turn, _: object) -> int:
    look(turn)
    return turn.scheduler.epoch + turn.scheduler.now


def _time(turn: Turn, _: object = None) -> float:
    return _time_ns(turn, _) / SECOND


def _monotonic_ns(turn: Turn, _: object) -> int:
    look(turn)
    return turn.scheduler.uptime + turn.scheduler.now


def _monotonic(turn: Turn, _: object) -> float:
    return _monotonic_ns(turn, _) * _TICKS_PER_SECOND // SECOND / _TICKS_PER_SECOND


def _by_clock_id(of_the_day: Callable[..., float], monotonic: Callable[..., float]) -> Callable[..., Any]:
    def clock_gettime(turn: Turn, real: Any, clock_id: int) -> Any:
        if clock_id == time.CLOCK_REALTIME:
            return of_the_day(turn, real)
        return monotonic(turn, real) if clock_id in _MONOTONIC_CLOCKS else real(clock_id)

    return clock_gettime


def _sleep(turn: Turn, real: Any, seconds: float) -> None:
    if not 0 <= seconds < math.inf:
        real(seconds)  # The real `sleep` raises Python's own error for such an argument.
    elif seconds == 0:
        look(turn)
        give_way(turn)
    elif not times_out(turn, seconds):
        real(seconds)


def _of_seconds(turn: Turn, real: Any, seconds: float | None = None, /) -> Any:
    return real(_time(turn) if seconds is None else seconds)


def _asctime(turn: Turn, real: Any, *moment: Any) -> Any:
    return real(*moment or [time.localtime()])


def _strftime(turn: Turn, real: Any, pattern: str, *moment: Any) -> Any:
    return real(pattern, *moment or [time.localtime()])


def _now(turn: Turn, _: object, kind: type[datetime], tz: tzinfo | None = None) -> datetime:
    return kind.fromtimestamp(_time(turn), tz)


def _utcnow(turn: Turn, _: object, kind: type[datetime]) -> datetime:
    return kind.fromtimestamp(_time(turn), UTC).replace(tzinfo=None)


def _today(turn: Turn, _: object, kind: type[date]) -> date:
    return kind.fromtimestamp(_time(turn))


FUNCTIONS: Functions = {
    (time, "time"): _time,
    (time, "time_ns"): _time_ns,
    (time, "monotonic"): _monotonic,
    (time, "monotonic_ns"): _monotonic_ns,
    (time, "perf_counter"): _monotonic,
    (time, "perf_counter_ns"): _monotonic_ns,
    (time, "clock_gettime"): _by_clock_id(_time, _monotonic),
    (time, "clock_gettime_ns"): _by_clock_id(_time_ns, _monotonic_ns),
    (time, "sleep"): _sleep,
    (time, "gmtime"): _of_seconds,
    (time, "localtime"): _of_seconds,
    (time, "ctime"): _of_seconds,
    (time, "asctime"): _asctime,
    (time, "strftime"): _strftime,
}
METHODS: Methods = {(datetime, "now"): _now, (datetime, "utcnow"): _utcnow, (date, "today"): _today}
