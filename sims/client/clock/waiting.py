"""The three things that a replaced call does on the program's thread.

`look` notes a call that does not wait, such as a reading of the clock. `times_out` waits on simulated time.
`deliver` lets the bench take in what the program has sent.
"""

from collections.abc import Callable, Collection

from sims.client.clock.descriptors import BENCH, OUTSIDE
from sims.client.clock.scheduler import Turn
from sims.client.clock.waits import Wait
from virtual_bus.time.loop import as_the_bench
from virtual_bus.time.timeline import SECOND, nanoseconds

_LATE = 1000
"""A wait ends a microsecond after its deadline, since programs test for `elapsed > timeout`."""
_ENDLESS_S = 1e9
"""A time-out of this many seconds, some 30 years, is a way to say that there is none."""
_FREE_LOOKS = 1000
_LOOKS_PER_STEP = 10
_STEP = SECOND // 1000
"""A thread that has called `look` more than `_FREE_LOOKS` times at one instant is in a busy loop.

From then on, this much time passes for every `_LOOKS_PER_STEP` calls, so that the loop can end.
"""
_LONGEST_POLL_S = 1
"""After a thread has polled a child process, a wait of up to this long counts as a wait for that child."""


def look(turn: Turn) -> None:
    """Called when the thread looks at the clock or at a descriptor, and does not wait."""
    scheduler = turn.scheduler
    scheduler.calls += 1
    turn.looks += 1
    if turn.looks > _FREE_LOOKS and turn.looks % _LOOKS_PER_STEP == 0:
        scheduler.wait(turn, Wait(scheduler.now + _STEP))
    # The turn was taken from this thread while it was stalled, so it must queue for the turn again.
    elif scheduler.running is not turn:
        give_way(turn)


def give_way(turn: Turn) -> None:
    """Let every other thread that can go on have a turn first."""
    turn.scheduler.wait(turn, Wait(turn.scheduler.now))


def deliver(turn: Turn) -> None:
    """Called when the thread has sent something to the bench."""
    turn.scheduler.deliver()
    look(turn)


def times_out(
    turn: Turn,
    timeout_s: float | None,
    condition: Callable[[], object] | None = None,
    *,
    readers: Collection[int] = (),
    writers: Collection[int] = (),
    is_for_outside: bool = False,
) -> bool:
    """Wait until `condition` holds or a descriptor is ready. Return True if the time runs out first.

    After False, the caller makes the real call, which will not block. The exception is when the bench has
    closed during the wait. The real call then does the waiting, in real time.
    """
    scheduler = turn.scheduler
    wait = Wait(None, condition, readers, writers, is_for_outside=is_for_outside)
    if timeout_s is not None and timeout_s <= 0:
        look(turn)
        return not as_the_bench(wait.is_met)
    if scheduler.running is turn and as_the_bench(wait.is_met):
        scheduler.calls += 1
        return False
    for fd in (*readers, *writers):
        peer = scheduler.descriptors.peer_of(fd)
        wait.is_for_bench = wait.is_for_bench or peer is BENCH
        wait.is_for_outside = wait.is_for_outside or peer is OUTSIDE
    began = scheduler.now
    if timeout_s is not None and timeout_s < _ENDLESS_S:
        wait.deadline = began + nanoseconds(timeout_s) + _LATE
        if turn.is_child_running and timeout_s <= _LONGEST_POLL_S and turn.is_child_running():
            wait.is_for_outside = True
    turn.is_child_running = None
    scheduler.wait(turn, wait)
    if scheduler.now > began:
        turn.looks = 0
    return wait.deadline is not None and scheduler.now >= wait.deadline and not as_the_bench(wait.is_met)
