"""Signals, which make a value vary with simulated time: the tables that users write, and their noise.

A signal's time starts when it is set.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeFloat, Strict, field_validator

from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.model.courses import Calculation, Course, Points, Setup, SineWave, Tracking
from virtual_bus.model.formulas import Formula
from virtual_bus.model.noise import NoiseStream
from virtual_bus.model.reading import Reader
from virtual_bus.model.values import LARGEST_LEVEL, Value
from virtual_bus.schema import Table
from virtual_bus.time.timeline import SECOND, nanoseconds

if TYPE_CHECKING:
    from virtual_bus.model.dynamics.history import History
    from virtual_bus.model.dynamics.states import State
    from virtual_bus.model.waveforms import Waveform

T = TypeVar("T")
GetHistory = Callable[[], "History"]
"""Returns the bench's `History`, which is made on first use because it needs numpy."""
Seconds = Annotated[float, Field(ge=1e-9, le=1e9)]
Instant = Annotated[float, Field(ge=0, le=1e9)]
FormulaText = Annotated[
    str, BeforeValidator(lambda found: str(found) if type(found) in (int, float) else found)
]
"""A formula that is only a number may be written without quotes."""


class Shape(Table):
    """A signal as the user has written it. A table with no `signal` adds noise to the model's own level."""

    signal: str | None = None
    noise: NonNegativeFloat = 0
    """The standard deviation of Gaussian noise."""
    # Whether the shape suits only numeric values.
    numbers_only: ClassVar[bool] = True

    def course(self, setup: Setup, history: GetHistory) -> Course:
        return Tracking(setup)

    def sources(self) -> Sequence[str]:
        """The values that the signal reads, each as DEVICE.VALUE."""
        return ()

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

    def course(self, setup: Setup, history: GetHistory) -> Course:
        return Points(setup, [0], [self.value], end=0)

    def levels(self) -> Iterable[Any]:
        return (self.value,)


class Ramp(Shape):
    """A straight line from `start` to `stop`, which then holds or repeats."""

    start: float
    stop: float
    duration_s: Seconds
    repeat: bool = False

    def course(self, setup: Setup, history: GetHistory) -> Course:
        duration = nanoseconds(self.duration_s)
        return Points(
            setup, [0, duration], [self.start, self.stop], end=duration, repeat=self.repeat, joined=True
        )

    def levels(self) -> Iterable[float]:
        return (self.start, self.stop)


class Sine(Shape):
    """A sine wave about `offset`."""

    amplitude: float
    period_s: Seconds
    offset: float = 0
    phase_deg: float = 0

    def course(self, setup: Setup, history: GetHistory) -> Course:
        return SineWave(setup, self.amplitude, nanoseconds(self.period_s), self.phase_deg, self.offset)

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

    def course(self, setup: Setup, history: GetHistory) -> Course:
        times = [nanoseconds(seconds) for seconds, _ in self.steps]
        return Points(setup, times, list(self.levels()), end=times[-1], after_source=True)

    def levels(self) -> Iterable[Any]:
        return (level for _, level in self.steps)


class Samples(Shape):
    """Each sample holds for `interval_s`. The last sample holds forever, unless `repeat` is set."""

    samples: list[float] = Field(min_length=1)
    interval_s: Seconds
    repeat: bool = False

    def course(self, setup: Setup, history: GetHistory) -> Course:
        interval = nanoseconds(self.interval_s)
        end = len(self.samples) * interval
        return Points(setup, range(0, end, interval), self.samples, end=end, repeat=self.repeat)

    def levels(self) -> Iterable[float]:
        return self.samples


class Follow(Shape):
    """Another value, given as DEVICE.VALUE, times `gain` plus `offset`."""

    source: str
    gain: float = 1
    offset: float = 0
    numbers_only = False

    def course(self, setup: Setup, history: GetHistory) -> Course:
        return Tracking(setup, self.gain, self.offset)

    def sources(self) -> Sequence[str]:
        return (self.source,)


class Lowpass(Shape):
    """Another value, given as DEVICE.VALUE, through a first-order filter."""

    source: str
    cutoff_hz: Annotated[float, Field(ge=1e-6, le=1e12)]

    def course(self, setup: Setup, history: GetHistory) -> Course:
        from virtual_bus.model.dynamics.states import Filter

        lag = SECOND / (math.tau * self.cutoff_hz)
        return _remembering(Filter(setup.name, setup.sources, setup.start, None, lag), setup, history())

    def sources(self) -> Sequence[str]:
        return (self.source,)


class DeadTime(Shape):
    """Another value, given as DEVICE.VALUE, as it was `delay_s` ago."""

    source: str
    delay_s: Seconds

    def course(self, setup: Setup, history: GetHistory) -> Course:
        from virtual_bus.model.dynamics.states import Delay

        delay = nanoseconds(self.delay_s)
        return _remembering(Delay(setup.name, setup.sources, setup.start, None, delay), setup, history())

    def sources(self) -> Sequence[str]:
        return (self.source,)

    def check(self, value: Value[Any]) -> None:
        if value.type is not bool or self.noise:
            super().check(value)


class WithFormula(Shape):
    @property
    def formula(self) -> Formula:
        raise NotImplementedError

    def sources(self) -> Sequence[str]:
        return self.formula.names


class Expression(WithFormula):
    """A formula of other values and of the time `t`."""

    expression: FormulaText

    @cached_property
    def formula(self) -> Formula:
        with place("expression"):
            return Formula(self.expression)

    def course(self, setup: Setup, history: GetHistory) -> Course:
        return Calculation(setup, self.formula)

    def check(self, value: Value[Any]) -> None:
        if value.type is not bool or self.noise:
            super().check(value)


class Integral(WithFormula):
    """A state that begins at `start`, and changes each second by the formula `rate`."""

    rate: FormulaText
    start: float = 0

    @cached_property
    def formula(self) -> Formula:
        with place("rate"):
            formula = Formula(self.rate)
            if formula.compares_text:
                raise BenchError("a rate cannot compare text; put that comparison in a value of its own")
        return formula

    def course(self, setup: Setup, history: GetHistory) -> Course:
        from virtual_bus.model.dynamics.states import Integrator

        state = Integrator(setup.name, setup.sources, setup.start, self.start, self.formula)
        return _remembering(state, setup, history())

    def levels(self) -> Iterable[float]:
        return (self.start,)


def _remembering(state: "State", setup: Setup, history: "History") -> Course:
    from virtual_bus.model.dynamics.courses import Remembering

    history.add(state)
    return Remembering(setup, history, state)


SHAPES: dict[str, type[Shape]] = {
    "constant": Constant,
    "ramp": Ramp,
    "sine": Sine,
    "steps": Steps,
    "table": Samples,
    "follow": Follow,
    "lowpass": Lowpass,
    "delay": DeadTime,
    "formula": Expression,
    "integrate": Integral,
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
    """A shape that has been set going."""

    def __init__(self, shape: Shape, setup: Setup, history: GetHistory, reader: Reader) -> None:
        self.shape = shape
        self.course = shape.course(setup, history)
        self._setup = setup
        self._reader = reader
        self._noise = NoiseStream(setup.timeline, setup.name)
        self._takes_in_noise = bool(shape.sources()) and not isinstance(shape, Integral)
        """Whether a reading draws the noise of other values. An integrator reads its sources without it."""

    def level(self) -> Any:
        level = self._as_follower(self.course.level) if self._takes_in_noise else self.course.level()
        if self.shape.noise and self._may_have_noise():
            level += self._reader.noise(self, lambda: self._noise().normal(0, self.shape.noise))
        return level

    def waveform(self) -> "Waveform":
        waveform = self._as_follower(self.course.waveform) if self._takes_in_noise else self.course.waveform()
        if self.shape.noise and self._may_have_noise():
            return waveform.noisy(self.shape.noise, self._noise.for_reader())
        return waveform

    def _may_have_noise(self) -> bool:
        timeline = self._setup.timeline
        timeline.noise_was_muted = timeline.noise_was_muted or timeline.is_quiet
        return not timeline.is_quiet

    def _as_follower(self, read: Callable[[], T]) -> T:
        """Call `read` with this value's own random streams.

        So following a noisy value does not change the noise that the value's other readers see.
        """
        timeline = self._setup.timeline
        outer = timeline.follower
        # In a chain of followers, the one that began the read keeps its streams throughout.
        timeline.follower = outer or self._setup.name
        try:
            return read()
        finally:
            timeline.follower = outer
