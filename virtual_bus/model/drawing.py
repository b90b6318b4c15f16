"""Gives any value as a waveform, even one that a model computes in Python.

A signal or an output says how its waveform is made from those of other values. Where that is not known, or
is too tangled, the value is read at as many moments as its curve needs.
"""

import copy
import math
import statistics
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from virtual_bus.errors import BenchError, place
from virtual_bus.model.branches import Branch
from virtual_bus.model.combinations import BLIND_STRIDE, Combination
from virtual_bus.model.courses import Tangled
from virtual_bus.model.noise import NoiseStream
from virtual_bus.model.reading import Reader
from virtual_bus.model.shapes import Array, Curve, tabulate
from virtual_bus.model.signals import Signal
from virtual_bus.model.switches import BranchesAt
from virtual_bus.model.values import NOTHING, Value
from virtual_bus.model.watching import Watch, watching_math
from virtual_bus.model.waveforms import Known, Waveform
from virtual_bus.time.timeline import Timeline

_MOST_PARTS = 40
"""How many values one waveform may be put together from. A loop always exceeds this, and is sampled."""
_MOST_READINGS = 1 << 18
_FEW_READINGS = 200
"""Up to this many samples are read one by one. For more, tracing a curve is quicker."""
_NOISE_READINGS = 32


class Drawable(Protocol):
    """A cell of the store."""

    value: Value[Any]
    signal: Signal | None
    held: Any
    device: Any

    @property
    def name(self) -> str: ...
    def level(self) -> Any: ...
    def own_level(self) -> Any: ...
    def release(self) -> None: ...
    def draw(self) -> Waveform: ...
    def outline(self) -> "tuple[object, Waveform | None, Iterable[Drawable]]": ...


def state_of(device: object) -> dict[str, object]:
    """A copy of a device's plain attributes, to tell later whether what it computes may have changed."""
    plain = (bool, int, float, str, bytes, tuple, list, dict, set)
    return {name: copy.copy(item) for name, item in vars(device).items() if isinstance(item, plain)}


@dataclass(frozen=True)
class _Sampled(Combination):
    """A value that is read at each moment.

    Its `inputs` give no levels. They only tell its period, and when it may jump or bend.
    """

    name: str
    knows_the_time: bool
    """Whether a model has read `self.now`. The value then has no period that we can know."""
    depends_on: list[object] = field(hash=False)
    """The settings that the value may depend on. While they are unchanged, so is the value's waveform."""
    read: Callable[[float], float] = field(compare=False)
    read_branches: BranchesAt = field(compare=False)

    is_fleeting = True
    has_branches = True

    @property
    def period(self) -> float | None:
        return None if self.knows_the_time else super().period

    @property
    def stride(self) -> float:
        return min(super().stride, math.inf if self.period else BLIND_STRIDE)

    def level(self, ns: float) -> float:
        try:
            return self.read(ns)
        except BenchError:
            raise
        except (ArithmeticError, ValueError) as error:
            raise BenchError(f"{self.name} could not be computed: {error!r}") from error

    def branches(self, ns: float) -> list[Branch]:
        return super().branches(ns) + self.read_branches(ns)

    def _read_each(self, ns: Array) -> Array:
        return np.array([self.level(each) for each in ns.tolist()], float)

    def curve(self, start: float, end: float, *, repeat: bool = False) -> Curve:
        with place(self.name):
            return tabulate(self._read_each, self, start, end, repeat=repeat, most=_MOST_READINGS)

    def at(self, ns: Array) -> Array:
        if len(ns) <= _FEW_READINGS or ns[-1] - ns[0] < len(ns):
            return self._read_each(ns)
        return self.curve(ns[0], ns[-1] + 1).at(ns)

    def mapped(self, change: Callable[[Waveform], Waveform]) -> Waveform:
        return Waveform(shape=self)

    def settled(self, known: Known) -> None:
        return None

    def kept(self, start: float, end: float) -> Waveform:
        return Waveform(shape=self.curve(start, end + 1))


class _Probe(NamedTuple):
    level: float
    varies: bool
    knows_the_time: bool
    has_noise: bool


class _Upstream(NamedTuple):
    """All that a value may depend on."""

    settings: list[object]
    waveforms: tuple[Waveform, ...]
    """The waveforms, of the value or of the values that it reads, that vary with time."""
    inputs: dict[Drawable, list[Drawable]]
    """For the value and each value on the way to it, the values that it may read."""


class Drawer:
    def __init__(self, timeline: Timeline, reader: Reader) -> None:
        self._timeline = timeline
        self._reader = reader
        self._parts_left: int | None = None
        """How many more values the waveform under way may draw on. Between waveforms, this is None."""
        self._in_hand: set[Drawable] = set()
        self._periods: dict[object, tuple[_Sampled, Waveform]] = {}
        """For each function that reads a periodic value, its latest shape and a curve of one period."""
        self._noises: dict[Drawable, NoiseStream] = {}

    def waveform(self, cell: Drawable) -> Waveform:
        if self._parts_left is not None:
            self._parts_left -= 1
            if self._parts_left < 0:
                raise Tangled
            return cell.draw()
        self._parts_left = _MOST_PARTS
        try:
            return cell.draw()
        except Tangled:
            return self.sampled(cell, cell.level)
        finally:
            self._parts_left = None

    def constant(self, level: Any) -> Waveform:
        return Waveform(float(level))

    def emitted(self, draw: Callable[[], Waveform]) -> Waveform:
        """The waveform that a model gives for one of its outputs, by calling `draw`.

        That waveform is right only if the settings that `draw` reads are steady. If one varies with time,
        this raises `Tangled`, so that the output is sampled instead.
        """
        timeline = self._timeline

        def traced() -> Waveform:
            timeline.has_varied = False
            waveform = draw()
            if timeline.has_varied:
                raise Tangled
            return waveform.clean() if timeline.is_quiet else waveform

        return self._reader.at(timeline.ns, traced, is_quiet=timeline.is_quiet)

    def sampled(self, cell: Drawable, read: Callable[[], Any]) -> Waveform:
        """The waveform of a value that can only be read, by calling `read`."""
        timeline, reader = self._timeline, self._reader
        probe = reader.at(timeline.ns, lambda: self._probe(read))
        if cell in self._in_hand:  # The value depends on itself, and is already being sampled.
            return Waveform(probe.level)
        parts_left, self._parts_left = self._parts_left, None
        self._in_hand.add(cell)
        try:
            waveform = self._varying(cell, read, probe) if probe.varies else Waveform(probe.level)
            if probe.has_noise and not timeline.is_quiet:
                stream = self._noises.setdefault(cell, NoiseStream(timeline, f"{cell.name}, passed on"))
                waveform = waveform.noisy(self._deviation(read, waveform), stream.for_reader())
            return waveform
        finally:
            self._in_hand.discard(cell)
            self._parts_left = parts_left

    def _probe(self, read: Callable[[], Any]) -> _Probe:
        timeline = self._timeline
        timeline.has_varied = timeline.now_was_read = timeline.noise_was_muted = False
        level = float(read())
        return _Probe(level, timeline.has_varied, timeline.now_was_read, timeline.noise_was_muted)

    def _varying(self, cell: Drawable, read: Callable[[], Any], probe: _Probe) -> Waveform:
        reader, now = self._reader, self._timeline.ns
        upstream = reader.at(now, lambda: _upstream(cell))
        shape = _Sampled(
            upstream.waveforms,
            cell.name,
            probe.knows_the_time,
            upstream.settings,
            read=lambda ns: float(reader.at(ns, read)),
            read_branches=lambda ns: self._branches(upstream, ns),
        )
        if not shape.period:
            return Waveform(shape=shape)
        if read in self._periods:
            earlier, waveform = self._periods[read]
            if earlier == shape:
                return waveform
        waveform = Waveform(shape=shape.curve(0, shape.period, repeat=True))
        self._periods[read] = shape, waveform
        return waveform

    def _branches(self, upstream: _Upstream, ns: float) -> list[Branch]:
        """The branches of each formula and each computed value on the way to a value."""
        taken = []
        for cell, inputs in upstream.inputs.items():
            if cell.held is not NOTHING:
                continue
            if cell.signal:
                with suppress(
                    ArithmeticError, ValueError
                ):  # Reading the level raises the error, with a name.
                    taken += self._reader.at(ns, cell.signal.course.branches)
            elif cell.value.compute and not cell.value.waveform:
                taken += self._branches_of_code(cell, inputs, ns)
        return taken

    def _branches_of_code(self, cell: Drawable, inputs: list[Drawable], ns: float) -> list[Branch]:
        watch = Watch()
        numbers = [each for each in inputs if each.value.type is float and each.held is NOTHING]
        # The model's code may raise on a watched number: a cache, for one, cannot hash it. The branches up to
        # that point still count.
        with suppress(Exception), watching_math(_namespaces_of(cell)):
            levels = self._reader.at(ns, lambda: [each.level() for each in numbers])
            try:
                for each, level in zip(numbers, levels, strict=True):
                    each.held = watch.number(level)
                self._reader.at(watch.number(ns), cell.own_level)
            finally:
                for each in numbers:
                    each.release()
        return watch.taken

    def _deviation(self, read: Callable[[], Any], clean: Waveform) -> float:
        """How much of its inputs' noise a value passes on, on average over one period."""
        period = (clean.shape and clean.shape.period) or 0
        times = [self._timeline.ns + period * index / _NOISE_READINGS for index in range(_NOISE_READINGS)]
        at = self._reader.at
        return statistics.pstdev(
            [float(at(ns, read, is_quiet=False)) - float(at(ns, read)) for ns in times], 0
        )


def _namespaces_of(cell: Drawable) -> list[dict[str, Any]]:
    """The globals of the modules that define a computed value and its model."""
    module = sys.modules.get(type(cell.device).__module__)
    return [getattr(cell.value.compute, "__globals__", {}), getattr(module, "__dict__", {})]


def _upstream(cell: Drawable) -> _Upstream:
    settings, waveforms, inputs = [], [], {}
    cells, seen = [cell], {cell}
    for each in cells:
        setting, waveform, others = each.outline()
        settings.append(setting)
        if waveform and waveform.shape:
            waveforms.append(waveform)
        inputs[each] = list(others)
        for other in inputs[each]:
            if other not in seen:
                seen.add(other)
                cells.append(other)
    return _Upstream(settings, tuple(waveforms), inputs)
