"""Signals, which make a value vary with simulated time: the tables that users write, and their noise.

A signal's time starts when it is set.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import Field, NonNegativeFloat, Strict, field_validator

from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.model.courses import Course, Points, SineWave, Tracking
from virtual_bus.model.values import LARGEST_LEVEL, Value
from virtual_bus.schema import Table
from virtual_bus.time.timeline import SECOND, Timeline, nanoseconds

if TYPE_CHECKING:
    import numpy

    from virtual_bus.model.waveforms import Waveform

Seconds = Annotated[float, Field(ge=1e-9, le=1e9)]
Instant = Annotated[float, Field(ge=0, le=1e9)]


class Shape(Table):
    """A signal as the user has written it. A table with no `signal` adds noise to the model's own level."""

    signal: str | None = None
    noise: NonNegativeFloat = 0
    """The standard deviation of Gaussian noise."""
    # Whether the shape suits only numeric values.
    numbers_only: ClassVar[bool] = True

    def course(self) -> Course:
        return Tracking()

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
        """The levels that the value must be able to take."""
        return ()


class Constant(Shape):
    """One level, to which noise can be added."""

    value: Any
    numbers_only = False

    def course(self) -> Course:
        return Points([0], [self.value], end=0)

    def levels(self) -> Iterable[Any]:
        return (self.value,)


class Ramp(Shape):
    """A straight line from `start` to `stop`, which then holds or repeats."""

    start: float
    stop: float
    duration_s: Seconds
    repeat: bool = False

    def course(self) -> Course:
        duration = nanoseconds(self.duration_s)
        return Points([0, duration], [self.start, self.stop], end=duration, repeat=self.repeat, joined=True)

    def levels(self) -> Iterable[float]:
        return (self.start, self.stop)


class Sine(Shape):
    """A sine wave about `offset`."""

    amplitude: float
    period_s: Seconds
    offset: float = 0
    phase_deg: float = 0

    def course(self) -> Course:
        return SineWave(self.amplitude, nanoseconds(self.period_s), self.phase_deg, self.offset)

    def levels(self) -> Iterable[float]:
        return (self.offset - self.amplitude, self.offset + self.amplitude)


class Steps(Shape):
    """Each [seconds, level] step holds until the next. Before the first step, the model gives the level."""

    steps: list[Annotated[tuple[Instant, Any], Strict(False)]] = Field(min_length=1)
    numbers_only = False

    @field_validator("steps")
    @classmethod
    def _in_order(cls, steps: list[tuple[float, Any]]) -> list[tuple[float, Any]]:
        for (earlier, _), (later, _) in pairwise(steps):
            if later <= earlier:
                raise ValueError(f"the times must rise, but {later:g} follows {earlier:g}")
        return steps

    def course(self) -> Course:
        times = [nanoseconds(seconds) for seconds, _ in self.steps]
        return Points(times, list(self.levels()), end=times[-1], after_source=True)

    def levels(self) -> Iterable[Any]:
        return (level for _, level in self.steps)


class Samples(Shape):
    """Each sample holds for `interval_s`. The last sample holds forever, unless `repeat` is set."""

    samples: list[float] = Field(min_length=1)
    interval_s: Seconds
    repeat: bool = False

    def course(self) -> Course:
        interval = nanoseconds(self.interval_s)
        end = len(self.samples) * interval
        return Points(range(0, end, interval), self.samples, end=end, repeat=self.repeat)

    def levels(self) -> Iterable[float]:
        return self.samples


class Follow(Shape):
    """Another value, given as DEVICE.VALUE, times `gain` plus `offset`."""

    source: str
    gain: float = 1
    offset: float = 0
    numbers_only = False

    def course(self) -> Course:
        return Tracking(self.gain, self.offset)


class Lowpass(Shape):
    """Another value, given as DEVICE.VALUE, through a first-order filter."""

    source: str
    cutoff_hz: Annotated[float, Field(ge=1e-6, le=1e12)]

    def course(self) -> Course:
        return Tracking(cutoff_hz=self.cutoff_hz)


SHAPES: dict[str, type[Shape]] = {
    "constant": Constant,
    "ramp": Ramp,
    "sine": Sine,
    "steps": Steps,
    "table": Samples,
    "follow": Follow,
    "lowpass": Lowpass,
}


def parse_shape(table: Mapping[str, Any]) -> Shape:
    if "signal" not in table:
        if set(table) != {"noise"}:
            raise BenchError(f'the key "signal" is missing (one of: {", ".join(SHAPES)})')
        return Shape.parse(table)
    if (name := str(table["signal"])) not in SHAPES:
        raise unknown("signal", name, SHAPES)
    return SHAPES[name].parse(table)


class NoiseStream:
    """A seeded source of noise. Calling it returns the random generator for the current reader.

    A test that reads the value directly, and each value that follows it, get separate generators, so that
    their reads do not change the noise that other readers see.
    """

    def __init__(self, timeline: Timeline, name: str) -> None:
        self._timeline = timeline
        self._name = name
        self._generators: dict[tuple[str, bool], numpy.random.Generator] = {}

    def for_reader(self) -> Callable[[], "numpy.random.Generator"]:
        """The stream of whoever is reading now, for a waveform whose noise is drawn later."""
        return partial(self._generator, self._timeline.follower)

    def __call__(self) -> "numpy.random.Generator":
        return self._generator(self._timeline.follower)

    def _generator(self, follower: str) -> "numpy.random.Generator":
        key = follower, self._timeline.observing
        if key not in self._generators:
            import numpy

            name = f"{self._name}/{follower}" if follower else self._name
            digest = hashlib.sha256(f"{self._timeline.seed}/{name}".encode()).digest()
            self._generators[key] = numpy.random.default_rng([int(self._timeline.observing), *digest])
        return self._generators[key]


class Source(NamedTuple):
    """What a signal works on: the model's own value, or the value that it follows."""

    level: Callable[[], Any]
    waveform: Callable[[], "Waveform"]


class Signal:
    """A shape that has been set going. Call it for the level now."""

    def __init__(self, shape: Shape, source: Source, timeline: Timeline, name: str, default: Any) -> None:
        """Start the signal now. `default` is the level that it gives if reading it leads back to itself."""
        self.shape = shape
        self._course = shape.course()
        self._source = source
        self._timeline = timeline
        self._noise = NoiseStream(timeline, name)
        self._start = timeline.ns
        self._default = default
        self._reading = False

    def __call__(self) -> Any:
        if self._reading:  # The signal's source is computed from this very signal.
            return self._default
        # `lookahead` moves the time forward while a device takes a run of samples.
        ns = int(self._timeline.moment())
        if isinstance(self.shape, Lowpass):  # Its level depends on the source's past.
            return self.waveform().level(ns / SECOND)
        self._reading = True
        try:
            level = self._course.level(ns - self._start, self._source.level)
        finally:
            self._reading = False
        if self.shape.noise:
            level += self._noise().normal(0, self.shape.noise)
        return level

    def waveform(self) -> "Waveform":
        from virtual_bus.model.waveforms import Waveform

        if self._reading:
            return Waveform(float(self._default))
        self._reading = True
        try:
            shaped = self._course.waveform(self._source.waveform(), self._start)
        finally:
            self._reading = False
        return shaped.noisy(self.shape.noise, self._noise.for_reader())
