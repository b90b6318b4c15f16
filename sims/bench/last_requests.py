"""Lets a program's last requests take effect after the program has ended, as they would on a real bench.

They may still be crossing a paced serial line, or waiting behind a slow command. Without this, the verdict
would not see a mistake in them, and a recording would lack them.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import Protocol
from virtual_bus.time.timeline import SECOND, Timeline


class _Patience(NamedTuple):
    """A limit on a wait, since a device may be waiting for a trigger that never comes."""

    seconds: int
    instants: int
    """How many instants with events may pass, so that a busy bench does not take long to end."""


_FOR_A_TURN = _Patience(seconds=3600, instants=200_000)
"""How long a request may wait until the device begins on it."""
_FOR_THE_END = _Patience(seconds=10, instants=5000)
"""How long the device then gets to finish the last one."""


def carry_out_last_requests(
    runners: Collection[DeviceRunner], timeline: Timeline, drain: Callable[[], None]
) -> None:
    """Move time on while a device has a request to carry out. Refuse any that is stuck or incomplete.

    `drain` takes in what waits at the links, since a session with many requests stops reading for a while.
    """

    def inputs() -> Iterator[Protocol]:
        return (each for runner in runners for each in runner.inputs)

    def wait_while(condition: Callable[[Protocol], object], patience: _Patience) -> None:
        deadline = timeline.ns + patience.seconds * SECOND
        for _ in range(patience.instants):
            if not any(map(condition, inputs())) or timeline.peek() > deadline:
                return
            timeline.run_until(int(timeline.peek()))
            drain()

    wait_while(lambda each: each.first_waiting() is not None, _FOR_A_TURN)
    wait_while(lambda each: each.at_work, _FOR_THE_END)
    for runner in runners:
        _refuse_the_rest(runner)


def _refuse_the_rest(runner: DeviceRunner) -> None:
    inputs = list(runner.inputs)
    for each in inputs:
        if (request := each.first_waiting()) is not None:
            reason = "it never had its turn, as the device was still busy with what came before it"
            runner.refused(reason, depends_on_state=True, request=request)
            return
    for each in inputs:
        each.refuse_unterminated()
