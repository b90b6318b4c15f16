"""What a thread waits for, and how much simulated time passes while it waits for something outside."""

import signal
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from time import perf_counter_ns

from virtual_bus.system.polling import ready
from virtual_bus.time.timeline import SECOND

_BRIEF = SECOND // 5
"""Waits for the outside take no simulated time until they add up to this. So a library that asks `uname` or
`ldconfig` as it starts does not make one run differ from the next."""


@dataclass(slots=True)
class Wait:
    deadline: int | None = None
    condition: Callable[[], object] | None = None
    """The wait ends once this is true."""
    readers: Collection[int] = ()
    writers: Collection[int] = ()
    is_for_bench: bool = False
    is_for_outside: bool = False

    def is_met(self) -> bool:
        if self.condition and self.condition():
            return True
        return bool(self.readers or self.writers) and any(ready(self.readers, self.writers))


@dataclass(slots=True)
class Alarm:
    """The program's timer for SIGALRM, on simulated time."""

    due: int | None = None
    interval: int = 0

    def ring_if_due(self, now: int) -> None:
        if self.due is not None and self.due <= now:
            self.due = self.due + self.interval if self.interval else None
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)


class Pace:
    """Keeps simulated time in step with real time, while the program waits for something outside.

    The real time spent in such waits is owed. It is paid by moving simulated time on by the same amount.
    """

    def __init__(self) -> None:
        self._owed = 0
        self._counting_since: int | None = None
        self._is_paying = False

    def start_counting(self, since: int | None = None) -> None:
        self._counting_since = perf_counter_ns() if since is None else since

    def stop_counting(self) -> None:
        if self._counting_since is not None:
            self._owed += perf_counter_ns() - self._counting_since
            self._counting_since = None

    def limit(self, now: int, deadline: int | None) -> int:
        """How far simulated time may move."""
        if deadline is not None and now + self._owed >= deadline:
            self._is_paying = True
            return deadline
        self._is_paying = self._is_paying or self._owed >= _BRIEF
        return now + self._owed if self._is_paying else now

    def pay(self, passed: int) -> None:
        self._owed -= passed

    def forget(self) -> None:
        self._owed = 0
        self._is_paying = False
