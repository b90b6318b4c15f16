"""Notices that the thread which has the turn is blocked in a call that we have not replaced."""

import threading
import time

from virtual_bus.system.threads import is_held_up
from virtual_bus.time.timeline import SECOND

_BLOCKED_AFTER = SECOND // 10
_BUSY_SHARE = 0.05
"""A process that takes less than this share of a processor is not working."""
_LONGEST_WORK = 5 * SECOND
"""A thread that works for this long without a call that we see may be spinning until another thread acts."""


def is_harness(thread: threading.Thread) -> bool:
    """Whether a thread is not the program's, and so stays on the real clock.

    Such a thread is ours, pytest-timeout's, or one that C code has started, as xdist's are.
    """
    return thread.name.startswith(("otdp-sim", "pytest_timeout", "Dummy-"))


class Stall:
    def __init__(self) -> None:
        self._calls = -1
        self._quiet_since = 0
        """When the program was last seen to make a call."""
        self.since = 0
        """When the program was last seen to make a call or to use the processor."""
        self._processor_time = 0

    def is_blocked(self, thread: threading.Thread, calls: int) -> bool:
        """Whether `thread` has made no replaced call for `_BLOCKED_AFTER`, while the process was idle.

        Call this repeatedly. `calls` is the scheduler's current count of the program's replaced calls.
        """
        now, processor_time = time.perf_counter_ns(), time.process_time_ns()
        is_idle = processor_time - self._processor_time < _BUSY_SHARE * (now - self.since)
        if calls != self._calls:
            self._calls = calls
            self._quiet_since = now
        elif is_idle and not is_held_up(thread.native_id):
            return now - self.since >= _BLOCKED_AFTER
        self.since = now
        self._processor_time = processor_time
        return False

    def is_endless(self) -> bool:
        return time.perf_counter_ns() - self._quiet_since >= _LONGEST_WORK
