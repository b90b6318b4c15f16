"""Values that vary with simulated time. A signal's time starts when it is set."""

import bisect
import hashlib
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, Strict, field_validator

from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.model.values import LARGEST_LEVEL, Value
from virtual_bus.schema import Table
from virtual_bus.time.timeline import Timeline, nanoseconds

if TYPE_CHECKING:
    import numpy

Seconds = Annotated[float, Field(ge=1e-9, le=1e9)]
Instant = Annotated[float, Field(ge=0, le=1e9)]


class Shape(Table):
    """With no `signal` named: the model's own value, plus noise."""

    signal: str | None = None
    noise: NonNegativeFloat = 0
    """The standard deviation of Gaussian noise."""
    numbers_only: ClassVar[bool] = True

    def at(self, ns: int, source: Callable[[], Any]) -> Any:
        return source()

    def check(self, value: Value[Any]) -> None:
        """Refuse a shape that `value` cannot take."""
        if not value.numeric and (self.numbers_only or self.noise):
            raise BenchError(
                'this value is not a number: it takes "constant", "steps" or "follow", without noise'
            )
        for level in self.levels():
            if not value.numeric or type(level) not in (int, float):
                value.check(level)
            elif abs(level) <= LARGEST_LEVEL:
                value.check_range(level)
            else:
                raise BenchError(f"expected a level within ±{LARGEST_LEVEL:g}, found {quote(level)}")

    def levels(self) -> Iterable[Any]:
        return ()


class Constant(Shape):
    value: Any
    numbers_only = False

    def at(self, ns: int, source: Callable[[], Any]) -> Any:
        return self.value

    def levels(self) -> Iterable[Any]:
        return (self.value,)


class Ramp(Shape):
    start: float
    stop: float
    duration_s: Seconds
    repeat: bool = False

    def at(self, ns: int, source: Callable[[], Any]) -> float:
        duration = nanoseconds(self.duration_s)
        if ns >= duration and not self.repeat:
            return self.stop
        return self.start + (self.stop - self.start) * (ns % duration) / duration

    def levels(self) -> Iterable[float]:
        return (self.start, self.stop)


class Sine(Shape):
    amplitude: float
    period_s: Seconds
    offset: float = 0
    phase_deg: float = 0

    def at(self, ns: int, source: Callable[[], Any]) -> float:
        period = nanoseconds(self.period_s)
        angle = math.tau * (ns % period) / period + math.radians(self.phase_deg)
        return self.offset + self.amplitude * math.sin(angle)

    def levels(self) -> Iterable[float]:
        return (self.offset - self.amplitude, self.offset + self.amplitude)


class Steps(Shape):
    """Each [seconds, level] holds until the next. Before the first, the model's own value shows."""

    steps: list[Annotated[tuple[Instant, Any], Strict(False)]] = Field(min_length=1)
    numbers_only = False

    @field_validator("steps")
    @classmethod
    def _in_order(cls, steps: list[tuple[float, Any]]) -> list[tuple[float, Any]]:
        for (earlier, _), (later, _) in pairwise(steps):
            if later <= earlier:
                raise ValueError(f"the times must rise, but {later:g} follows {earlier:g}")
        return steps

    def at(self, ns: int, source: Callable[[], Any]) -> Any:
        passed = bisect.bisect_right(self.steps, ns, key=lambda step: nanoseconds(step[0]))
        return self.steps[passed - 1][1] if passed else source()

    def levels(self) -> Iterable[Any]:
        return (level for _, level in self.steps)


class Samples(Shape):
    """Each sample holds for `interval_s`, and the last for good, unless they repeat."""

    samples: list[float] = Field(min_length=1)
    interval_s: Seconds
    repeat: bool = False

    def at(self, ns: int, source: Callable[[], Any]) -> float:
        index, count = ns // nanoseconds(self.interval_s), len(self.samples)
        return self.samples[index % count if self.repeat else min(index, count - 1)]

    def levels(self) -> Iterable[float]:
        return self.samples


class Follow(Shape):
    source: str
    """DEVICE.VALUE"""
    gain: float = 1
    offset: float = 0
    numbers_only = False

    def at(self, ns: int, source: Callable[[], Any]) -> Any:
        level = source()
        return level * self.gain + self.offset if type(level) in (int, float) else level


SHAPES: dict[str, type[Shape]] = {
    "constant": Constant,
    "ramp": Ramp,
    "sine": Sine,
    "steps": Steps,
    "table": Samples,
    "follow": Follow,
}


def parse_shape(table: Mapping[str, Any]) -> Shape:
    if "signal" not in table:
        if set(table) != {"noise"}:
            raise BenchError(f'the key "signal" is missing (one of: {", ".join(SHAPES)})')
        return Shape.parse(table)
    if (name := str(table["signal"])) not in SHAPES:
        raise unknown("signal", name, SHAPES)
    return SHAPES[name].parse(table)


class Signal:
    """A shape that has been set going. Call it for the level now."""

    def __init__(
        self, shape: Shape, source: Callable[[], Any], timeline: Timeline, name: str, rest: Any
    ) -> None:
        self.shape = shape
        self._source = source
        self._timeline = timeline
        self._name = name
        self._start = timeline.ns
        self._rest = rest
        self._reading = False

    @cached_property
    def _streams(self) -> list["numpy.random.Generator"]:
        """One for the wire and one for the back door, so that looking changes nothing."""
        import numpy

        digest = hashlib.sha256(f"{self._timeline.seed}/{self._name}".encode()).digest()
        return [numpy.random.default_rng([looking, *digest]) for looking in (0, 1)]

    def __call__(self) -> Any:
        if self._reading:  # A model's own arithmetic has led back here.
            return self._rest
        timeline = self._timeline
        self._reading = True
        try:
            level = self.shape.at(timeline.ns + timeline.lookahead - self._start, self._source)
        finally:
            self._reading = False
        if self.shape.noise:
            level += self._streams[timeline.observing].normal(0, self.shape.noise)
        return level
