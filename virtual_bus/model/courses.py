"""The courses that a signal can take: through points, along a sine, or worked out from other values.

A course is read in two ways: `level` gives one moment in plain Python, and `waveform` gives all times at
once, with numpy. Times are nanoseconds. The courses that have state are in `dynamics/courses.py`.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from virtual_bus.model.branches import Branch
from virtual_bus.model.formulas import Formula
from virtual_bus.time.timeline import SECOND, Timeline

if TYPE_CHECKING:
    from virtual_bus.model.waveforms import Waveform


class Tangled(BaseException):
    """A waveform cannot be put together from those of other values. The value is then sampled."""


class Source(Protocol):
    """A value that a signal reads."""

    def level(self) -> Any: ...
    def waveform(self) -> "Waveform": ...


class Own(NamedTuple):
    """What a value would be if nobody had set it."""

    level: Callable[[], Any]
    waveform: Callable[[], "Waveform"]


@dataclass(frozen=True)
class Setup:
    """Where and when a signal has been set going."""

    name: str
    """The value that it drives, as DEVICE.VALUE."""
    type: type
    timeline: Timeline
    start: int
    sources: Sequence[Source]
    """The values that the signal names or, if it names none, the value's `Own`."""

    def elapsed(self) -> float:
        """The time since the start, as a plain number even while a model's branches are being watched."""
        return float(self.timeline.moment() - self.start)


@dataclass(frozen=True)
class Course:
    setup: Setup

    def level(self) -> Any:
        raise NotImplementedError

    def waveform(self) -> "Waveform":
        raise NotImplementedError

    def outline(self) -> "Waveform | None":
        """A waveform that says where to sample the course, or None if its sources alone decide that.

        It has the period and the corners (times of a jump or a bend) that the course itself adds.
        """
        return None

    def branches(self) -> list[Branch]:
        """The branches that the course itself takes to give its `level`."""
        return []

    @property
    def has_state(self) -> bool:
        return False

    def stop(self) -> None:
        """Called when the signal no longer drives its value."""


@dataclass(frozen=True)
class Points(Course):
    """Levels at rising times. Each holds until the next. The last holds forever, unless `repeat` is set."""

    times: Sequence[int]
    levels: Sequence[Any]
    end: int
    """The time at which the course is over, or begins again."""
    repeat: bool = False
    joined: bool = False
    """Whether straight lines join the points, in place of steps."""
    after_source: bool = False
    """Whether the source gives the level before the first point. If not, the first point is at time 0."""

    def level(self) -> Any:
        if self.end == 0 and not self.after_source:
            return self.levels[0]
        ns = self.setup.elapsed()
        if self.repeat:
            ns %= self.end
        following = bisect_right(self.times, ns)
        if following == 0:
            return self.setup.sources[0].level() if self.after_source else self.levels[0]
        latest = following - 1
        if not self.joined or following == len(self.times):
            return self.levels[latest]
        rise = self.levels[following] - self.levels[latest]
        span = self.times[following] - self.times[latest]
        return self.levels[latest] + rise * (ns - self.times[latest]) / span

    def waveform(self) -> "Waveform":
        from virtual_bus.model.combinations import Pieces

        # If the first of several steps is at time 0, it is the starting level, and the source plays no part.
        # A lone step at time 0 is a jump from the source's level.
        gives_first_level = self.times[0] == 0 and len(self.times) > 1
        if gives_first_level or not self.after_source:
            return self._own_waveform
        source = self.setup.sources[0].waveform()
        if source.shape:
            return Pieces.of([(-math.inf, source), (self.setup.start + self.times[0], self._own_waveform)])
        return self._through([0, *self.times], [source.level_at(0), *self.levels])

    def outline(self) -> "Waveform":
        # Text has no waveform. Only the corners matter here, so the times serve as levels.
        if self.setup.type is str:
            return self._through(self.times, self.times)
        return self._own_waveform

    @cached_property
    def _own_waveform(self) -> "Waveform":
        """The waveform is made only once, because a table may have a great many points."""
        from virtual_bus.model.waveforms import Waveform

        if self.end == 0:  # A course that takes no time is a constant.
            return Waveform(float(self.levels[0]))
        return self._through(self.times, self.levels)

    def _through(self, times: Sequence[int], levels: Sequence[Any]) -> "Waveform":
        from virtual_bus.model.waveforms import Waveform

        seconds = [ns / SECOND for ns in times]
        if self.joined:
            waveform = Waveform.through(seconds, levels, repeat=self.repeat)
        else:
            waveform = Waveform.held([*seconds, self.end / SECOND], levels, repeat=self.repeat)
        return waveform.delayed(self.setup.start)


@dataclass(frozen=True)
class SineWave(Course):
    amplitude: float
    period: int
    phase_deg: float
    offset: float

    def level(self) -> float:
        angle = math.tau * (self.setup.elapsed() % self.period) / self.period + math.radians(self.phase_deg)
        return self.offset + self.amplitude * math.sin(angle)

    def waveform(self) -> "Waveform":
        return self._waveform

    outline = waveform

    @cached_property
    def _waveform(self) -> "Waveform":
        from virtual_bus.model.waveforms import Waveform

        sine = Waveform.sine(self.amplitude, self.period / SECOND, self.phase_deg)
        return sine.scaled(1, self.offset).delayed(self.setup.start)


@dataclass(frozen=True)
class Tracking(Course):
    """The source, times `gain` plus `offset`. A non-numeric value is passed on unchanged."""

    gain: float = 1
    offset: float = 0

    def level(self) -> Any:
        level = self.setup.sources[0].level()
        return level * self.gain + self.offset if isinstance(level, float) or type(level) is int else level

    def waveform(self) -> "Waveform":
        return self.setup.sources[0].waveform().scaled(self.gain, self.offset)


@dataclass(frozen=True)
class Calculation(Course):
    formula: Formula

    def level(self) -> Any:
        setup = self.setup
        t = setup.elapsed() / SECOND if self.formula.uses_time else 0
        result = self.formula(t, [source.level() for source in setup.sources], setup.name)
        return bool(result) if setup.type is bool else result

    def branches(self) -> list[Branch]:
        if not self.formula.branches.exist:
            return []
        levels = [source.level() for source in self.setup.sources]
        return self.formula.branches.taken(self.setup.elapsed() / SECOND, levels)

    def waveform(self) -> "Waveform":
        from virtual_bus.model.combinations import FormulaShape

        setup = self.setup
        if setup.type is bool or self.formula.compares_text:
            raise Tangled
        inputs = tuple(source.waveform() for source in setup.sources)
        return FormulaShape(inputs, self.formula, setup.name, setup.start).waveform()

    def outline(self) -> "Waveform | None":
        from virtual_bus.model.combinations import FormulaOutline
        from virtual_bus.model.waveforms import Waveform

        setup = self.setup
        return (
            Waveform(shape=FormulaOutline((), self.formula, setup.name, setup.start))
            if self.formula.uses_time
            else None
        )
