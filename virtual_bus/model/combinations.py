"""The shapes that are worked out from other waveforms: a formula of them, their sum, or one after another."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np

from virtual_bus.errors import place
from virtual_bus.model.branches import Branch
from virtual_bus.model.formulas import Formula
from virtual_bus.model.shapes import NO_CORNERS, Array, between, repeated
from virtual_bus.model.waveforms import Derived, Known, Waveform
from virtual_bus.time.timeline import SECOND

BLIND_STRIDE = SECOND / 4
"""The stride (longest safe gap between samples) of a value whose fastest change is not known."""
_MOST_BEATS = 100
"""Two periods have a common multiple if their ratio is a fraction whose denominator is at most this."""
_MEMORY_POINTS = 6
"""How many earlier levels stand for the memory of a filter that has no closed form."""


@dataclass(frozen=True)
class Combination(Derived):
    inputs: tuple[Waveform, ...]

    def waveform(self) -> Waveform:
        """This shape as a waveform, which is a constant if all the inputs are."""
        if any(each.shape or each.noises for each in self.inputs):
            return Waveform(shape=self)
        return Waveform(self.level(0))

    @cached_property
    def period(self) -> float | None:
        varying = [shape for each in self.inputs if (shape := each.clean().shape)]
        periods = [shape.period for shape in varying if shape.period]
        if not periods or len(periods) < len(varying):
            return None
        common = periods[0]
        for period in periods[1:]:
            shorter, longer = sorted((common, period))
            ratio = Fraction(longer / shorter).limit_denominator(_MOST_BEATS)
            if not math.isclose(ratio, longer / shorter, rel_tol=1e-8):
                return None
            common = longer * ratio.denominator
        return common

    @property
    def stride(self) -> float:
        return min((each.stride for each in self.inputs), default=math.inf)

    @property
    def has_memory(self) -> bool:
        return any(each.has_memory for each in self.inputs)

    @property
    def is_fleeting(self) -> bool:
        return any(each.is_fleeting for each in self.inputs)

    def corners(self, start: float, end: float) -> Array:
        return np.sort(np.concatenate([NO_CORNERS, *(each.corners(start, end) for each in self.inputs)]))

    @property
    def has_branches(self) -> bool:
        return any(each.has_branches for each in self.inputs)

    def branches(self, ns: float) -> list[Branch]:
        return [branch for each in self.inputs for branch in each.branches(ns)]

    def mapped(self, change: Callable[[Waveform], Waveform]) -> Waveform:
        inputs = tuple(map(change, self.inputs))
        return Waveform(shape=self) if inputs == self.inputs else replace(self, inputs=inputs).waveform()

    def settled(self, known: Known) -> Waveform | None:
        inputs = tuple(filter(None, (each.settled(known) for each in self.inputs)))
        return replace(self, inputs=inputs).waveform() if len(inputs) == len(self.inputs) else None

    def kept(self, start: float, end: float) -> Waveform:
        return self.mapped(lambda each: each.kept(start / SECOND, end / SECOND))


@dataclass(frozen=True)
class Sum(Combination):
    def at(self, ns: Array) -> Array:
        return sum((each.at(ns) for each in self.inputs), np.zeros(len(ns)))

    def level(self, ns: float) -> float:
        return sum(each.level_at(ns) for each in self.inputs)


@dataclass(frozen=True)
class FormulaShape(Combination):
    formula: Formula
    name: str
    """The value that the formula is for, as DEVICE.VALUE."""
    start: int
    """The time at which the formula's `t` is 0."""

    def waveform(self) -> Waveform:
        return Waveform(shape=self) if self.formula.uses_time else super().waveform()

    @property
    def period(self) -> float | None:
        return None if self.formula.uses_time else super().period

    @property
    def stride(self) -> float:
        """A formula that can jump may give a pulse, even if its inputs change slowly."""
        is_blind = self.formula.uses_time or (self.formula.can_jump and any(e.shape for e in self.inputs))
        return min(super().stride, BLIND_STRIDE) if is_blind else super().stride

    def corners(self, start: float, end: float) -> Array:
        corners = [super().corners(start, end)]
        span = start - self.start, end - self.start
        for seconds, period_s in self.formula.moments:
            moment = np.array([seconds * SECOND], float)
            found = repeated(moment, abs(period_s) * SECOND, *span) if period_s else between(moment, *span)
            corners.append(found + self.start)
        return np.sort(np.concatenate(corners))

    @property
    def has_branches(self) -> bool:
        return self.formula.branches.exist or super().has_branches

    def branches(self, ns: float) -> list[Branch]:
        taken = super().branches(ns)
        if self.formula.branches.exist:
            levels = [each.level_at(ns) for each in self.inputs]
            with suppress(ArithmeticError, ValueError):  # Reading the level raises the error, with a name.
                taken += self.formula.branches.taken((ns - self.start) / SECOND, levels)
        return taken

    def at(self, ns: Array) -> Array:
        levels = [each.at(ns) for each in self.inputs]
        with place(self.name):
            results: Array = self.formula.over((ns - self.start) / SECOND, levels)
        return results

    def level(self, ns: float) -> float:
        return self.formula(
            (ns - self.start) / SECOND, [each.level_at(ns) for each in self.inputs], self.name
        )


class FormulaOutline(FormulaShape):
    """Tells a sampler or the solver at which times to look at a formula.

    It is made with no `inputs`, so nobody may ask it for a level. Its only corners are the times at which a
    comparison of `t` with a number may make the formula jump.
    """

    has_branches = False

    @property
    def stride(self) -> float:
        return BLIND_STRIDE

    def branches(self, ns: float) -> list[Branch]:
        return []


@dataclass(frozen=True)
class Pieces(Combination):
    """One waveform after another."""

    changes: tuple[float, ...]
    """The time at which each input but the first takes over."""

    @staticmethod
    def of(pieces: Sequence[tuple[float, Waveform]]) -> Waveform:
        """Join waveforms, each given with its start. The first also holds before its start."""
        starts, waveforms = zip(*pieces, strict=True)
        return Pieces(waveforms, starts[1:]).waveform()

    def waveform(self) -> Waveform:
        return self.inputs[0] if len(set(self.inputs)) == 1 else Waveform(shape=self)

    @property
    def period(self) -> None:
        return None

    def corners(self, start: float, end: float) -> Array:
        corners = [between(np.array(self.changes, float), start, end)]
        for each, (first, last) in zip(
            self.inputs, pairwise([-math.inf, *self.changes, math.inf]), strict=True
        ):
            if first < end and start < last:
                corners.append(each.corners(max(start, first), min(end, last)))
        return np.sort(np.concatenate(corners))

    def at(self, ns: Array) -> Array:
        parts = np.split(ns, ns.searchsorted(self.changes))
        return np.concatenate(
            [each.at(part) for each, part in zip(self.inputs, parts, strict=True) if len(part)]
        )

    def level(self, ns: float) -> float:
        return self.inputs[bisect_right(self.changes, ns)].level_at(ns)

    def branches(self, ns: float) -> list[Branch]:
        return self.inputs[bisect_right(self.changes, ns)].branches(ns)


def band_limited(signal: Waveform, cutoff_hz: float) -> Waveform:
    """A waveform as it leaves a first-order low-pass filter, such as an oscilloscope's bandwidth limit.

    The filter is taken to have settled, so use this only where it settles between one command and the next.
    """
    lag = SECOND / (math.tau * cutoff_hz)
    filtered = signal.filtered(lag)
    if filtered is None:  # Gauss-Laguerre quadrature of the filter's convolution.
        ages, weights = np.polynomial.laguerre.laggauss(_MEMORY_POINTS)
        terms = (signal.clean().scaled(w).delayed(age * lag) for age, w in zip(ages, weights, strict=True))
        filtered = Sum(tuple(terms)).waveform()
    return replace(filtered, noises=tuple(noise.filtered(lag) for noise in signal.noises))
