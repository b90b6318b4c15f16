"""Moves the timeline. A real clock runs at `speed` times wall time; a stepped clock waits for `advance`."""

import logging
import math
from typing import Protocol

from virtual_bus.system.native import wall_ns
from virtual_bus.time.timeline import SECOND, Timeline

EVENTS_PER_TURN = 2000
"""After this many events the links and the control calls get a turn."""
_TOLERATED_LAG = SECOND
"""How far, in wall time, the bench may fall behind before simulated time slips."""
_FARTHEST_ALARM = 3600 * SECOND
_SPENT = -1
"""The value of `_alarm_for` once the alarm has rung. It is no event's time, so `sync` sets the alarm anew."""

logger = logging.getLogger("otdp_sim")


class Alarm(Protocol):
    def set(self, wall_ns: int, /) -> None:
        """Call the clock's `ring` at this wall time. A time of zero turns the alarm off."""


class Clock:
    def __init__(self, timeline: Timeline, alarm: Alarm) -> None:
        self._timeline = timeline
        self._alarm = alarm
        self._alarm_for: float | None = None
        """The simulated time for which the alarm is set, or None if it is off."""
        self._speed = 0.0
        self._origin = 0
        self._wall_origin = 0
        """The wall time at which the simulated time was `_origin`."""
        self.overloaded = False
        """Whether simulated time has had to slip, because the bench could not keep up."""

    def run(self, speed: float) -> None:
        """From now on follow the wall clock at this speed. Zero is the stepped clock."""
        self._speed = speed
        self._anchor()
        self.overloaded = False
        self._alarm.set(0)
        self.ring()

    def ring(self) -> None:
        """Called when the alarm goes off."""
        self._alarm_for = _SPENT
        self.sync()

    def sync(self) -> None:
        """Run what is due, and set the alarm for what comes next."""
        self.tick()
        agenda = self._timeline.agenda
        due = agenda[0][0] if agenda else None  # The time of the earliest scheduled event.
        if self._speed and due != self._alarm_for:
            self._alarm_for = due
            self._alarm.set(0 if due is None else self._wall_time(due))

    def tick(self) -> None:
        """Run what is due. A link calls this before it passes input on, and `settle` afterwards."""
        if not self._speed:
            self._timeline.run_until(self._timeline.ns)
            return
        target = self._origin + int((wall_ns() - self._wall_origin) * self._speed)
        if not self._timeline.run_until(target, EVENTS_PER_TURN):
            self._fall_behind(target)

    def settle(self) -> None:
        """Call `sync` if the next event is not the one that the alarm is set for, as after new input."""
        agenda = self._timeline.agenda
        if agenda and agenda[0][0] != self._alarm_for:
            self.sync()

    def _anchor(self) -> None:
        """Tie the present simulated time to the present wall time."""
        self._wall_origin = wall_ns()
        self._origin = self._timeline.ns

    def _wall_time(self, due: float) -> int:
        exact = self._wall_origin + math.ceil((due - self._origin) / self._speed)
        return min(exact, wall_ns() + _FARTHEST_ALARM)

    def _fall_behind(self, target: int) -> None:
        """If the lag behind `target` is too great, let simulated time slip instead of trying to catch up."""
        if (target - self._timeline.ns) / self._speed < _TOLERATED_LAG:
            return
        if not self.overloaded:
            logger.warning("the bench cannot keep up with speed %g; simulated time runs slower", self._speed)
        self.overloaded = True
        self._anchor()
