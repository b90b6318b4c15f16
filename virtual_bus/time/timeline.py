"""The one SimPy timeline of a bench, in integer nanoseconds. It moves only when it is told to.

This module alone uses SimPy's private `_now` and `_queue`, since SimPy can neither cancel an event nor
run the events that are due exactly at the end of a run.
"""

import heapq
import math
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING

import simpy

SECOND = 1_000_000_000
_MOST_STEPS_AT_ONE_INSTANT = 200_000
DEFAULT_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
_EVENT = 3
"""Where the event stands in an entry of SimPy's queue, after its time, priority and number."""


def nanoseconds(seconds: float) -> int:
    # int() would give one nanosecond too few for 3% of the times that are whole milliseconds.
    return round(seconds * SECOND)


@lru_cache(maxsize=1)
def _utc(epoch: datetime, ns: int) -> str:
    moment = epoch + timedelta(microseconds=ns // 1000)
    precision = "milliseconds" if moment.microsecond >= 1000 else "seconds"
    return moment.isoformat("T", precision)[: -len("+00:00")] + "Z"


def _raise(error: BaseException) -> None:
    raise error


class Timeline(simpy.Environment):
    _now: int

    def __init__(self, seed: int = 0, epoch: datetime = DEFAULT_EPOCH) -> None:
        super().__init__(0)
        self.agenda = self._queue
        """The heap of scheduled events. Each entry starts with its time."""
        self.failed: Callable[[BaseException], object] = _raise
        """Called with any exception that a model's own SimPy event or callback raises."""
        self.seed = seed
        self.epoch = epoch
        self.serials = count(1)
        """Orders the log entries of all devices."""
        self.observing = False
        """Whether a test is reading a value. If so, noise is not drawn from the stream that replies use."""
        self.follower = ""
        """While one value reads another value that it follows, this is the reader's name, as DEVICE.VALUE.

        Each such reader draws noise from a separate random stream, so that it does not change the noise
        that other readers get.
        """
        self._counted_instant: int | None = None
        self._steps_at_instant = 0
        self.lookahead: float = 0
        """Added to the time at which signals are read, while a value is worked out for another time."""
        self.has_varied = False
        """Set by `moment`. To learn whether a value depends on time, clear this, read the value, and look."""
        self.now_was_read = False
        """Set when a model reads its `now`. It shows whether a computed value uses the time directly."""
        self.is_quiet = False
        """Whether values are being worked out without their noise."""
        self.noise_was_muted = False
        """Set when a signal has left its noise out because `is_quiet` was set."""
        self.watchers: list[Callable[[], None]] = []
        """Called when time is about to move. An event that one of them fires still runs at this instant."""
        self.before_moving: Callable[[int], None] | None = None
        """Called just before time moves, with the time that it will move to."""

    if TYPE_CHECKING:
        ns: int
    else:
        # Every message reads `ns`, and `attrgetter` is quicker than a getter written in Python.
        ns = property(attrgetter("_now"))

        def process(self, _):
            raise TypeError("use self.process, not env.process, which would outlast the device's power")

    def moment(self) -> float:
        """The time for which a value is being worked out, in nanoseconds."""
        self.has_varied = True
        return self._now + self.lookahead

    def utc(self) -> str:
        """The simulated time in RFC 3339, to the millisecond."""
        return _utc(self.epoch, self._now)

    def run_until(self, when: int, most: float = math.inf) -> bool:
        """Run what is due up to and including `when`. Return False if `most` events ran first."""
        queue = self._queue
        while queue and queue[0][0] <= when:
            if most <= 0:
                return False
            most -= 1
            if self.watchers and queue[0][0] > self._now:
                self._watch()
            if self.before_moving and queue[0][0] > self._now:
                self.before_moving(int(queue[0][0]))
            try:
                self.step()
            except BaseException as error:
                self.failed(error)
        if when > self._now:
            if self.watchers and self._watch():
                return self.run_until(when, most)
            if self.before_moving:
                self.before_moving(when)
            self._now = when
        self._counted_instant = None
        return True

    def _watch(self) -> bool:
        """Call the watchers, and return whether one of them has fired an event."""
        for watcher in self.watchers:
            watcher()
        return bool(self._queue) and self._queue[0][0] <= self._now

    def stands_still(self) -> bool:
        """Count one step of a model, and say whether this instant has had so many that time seems stuck."""
        if self._counted_instant != self._now:
            self._counted_instant = self._now
            self._steps_at_instant = 0
        self._steps_at_instant += 1
        return self._steps_at_instant > _MOST_STEPS_AT_ONE_INSTANT

    def withdraw(self, event: simpy.Event) -> None:
        """Take a scheduled event off the agenda."""
        self._queue[:] = [entry for entry in self._queue if entry[_EVENT] is not event]
        heapq.heapify(self._queue)


class Timer:
    """Calls back after `delay` nanoseconds, and then on every exact multiple of `period`, if there is one."""

    def __init__(
        self, timeline: Timeline, delay: int, callback: Callable[[], object], period: int = 0
    ) -> None:
        self._timeline = timeline
        self._callback = callback
        self._period = period
        self._event: simpy.Event | None = simpy.Timeout(timeline, delay)
        self._event.callbacks.append(self._ring)

    @property
    def active(self) -> bool:
        return self._event is not None

    def cancel(self) -> None:
        if self._event is not None:
            self._timeline.withdraw(self._event)
            self._event = None

    def _ring(self, event: simpy.Event) -> None:
        if self._period:
            event.callbacks = [self._ring]
            self._timeline.schedule(event, delay=self._period)
        else:
            self._event = None
        self._callback()
