"""Lets a program's last requests take effect after the program has ended, as they would on a real bench.

They may still be crossing a paced serial line, or waiting behind a slow command. Without this, the verdict
would not see a mistake in them, and a recording would lack them.
"""

from collections.abc import Collection

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.time.timeline import SECOND, Timeline

_LONGEST_WAIT = 10 * SECOND
"""The limit on the wait, since a request may be waiting for a trigger that never comes."""


def carry_out_last_requests(runners: Collection[DeviceRunner], timeline: Timeline) -> None:
    """Move time on while a device has a request to finish.

    If all finish in time, a request that still lacks its terminator is then dropped. The verdict may report
    it as an error that the client never read, which fails the run.
    """
    inputs = [each for runner in runners for each in runner.inputs]
    deadline = timeline.ns + _LONGEST_WAIT
    while any(each.at_work for each in inputs) and (due := timeline.peek()) <= deadline:
        timeline.run_until(int(due))
    if not any(each.at_work for each in inputs):
        for each in inputs:
            each.refuse_unterminated()
