"""Lets a program's last requests take effect after the program has ended, as they would on a real bench.

They may still be crossing a paced serial line, or waiting behind a slow command. Without this, the verdict
would not see a mistake in them, and a recording would lack them.
"""

from collections.abc import Callable, Collection

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.time.timeline import SECOND, Timeline

_LONGEST_WAIT = 10 * SECOND
"""The limit on the wait, since a request may be waiting for a trigger that never comes."""
_MOST_INSTANTS = 5000
"""How many instants with events may pass, so that a busy bench does not take long to end."""


def carry_out_last_requests(
    runners: Collection[DeviceRunner], timeline: Timeline, drain: Callable[[], None]
) -> None:
    """Move time on while a device has a request to finish. Then refuse any request that is incomplete.

    `drain` takes in what waits at the links, since a session with many requests stops reading for a while.
    """
    deadline = timeline.ns + _LONGEST_WAIT
    for _ in range(_MOST_INSTANTS):
        inputs = [each for runner in runners for each in runner.inputs]
        if not any(each.at_work for each in inputs):
            for each in inputs:
                each.refuse_unterminated()
            return
        if timeline.peek() > deadline:
            return
        timeline.run_until(int(timeline.peek()))
        drain()
