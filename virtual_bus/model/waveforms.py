"""A value as a function of simulated time, which is sampled as a whole array.

A waveform is a shape, scaled and with noise added. Noise aside, its level at a time is the same at any
rate of sampling.
Instruments count seconds, and the names of those arguments end in `_s`. Other times are nanoseconds.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from virtual_bus.model.branches import Branch
from virtual_bus.model.shapes import (
    NO_CORNERS,
    Array,
    Curve,
    Filtered,
    Sinusoid,
    WaveShape,
    hair,
    tabulate,
)
from virtual_bus.time.timeline import SECOND

__all__ = ["Array", "Derived", "Known", "Noise", "Waveform"]

Known = dict[Any, "Waveform | None"]
"""A memo for one call of `settled`.

For each `lowpass` state met so far, it holds the settled waveform, or None if that has no closed form.
"""

_UNLIMITED = (-math.inf, math.inf)
_FINE = 1 << 16
"""How many points are sampled over one period, or any other stretch, for a mean or a spectrum."""
_COARSE = 61
"""How many points are enough for a stretch in which the waveform is nearly straight."""
_NEGLIGIBLE = 1e-6
"""The weight below which an earlier sample of noise no longer counts in a filter's output."""

# A crossing is sought on a grid of points, and then on finer grids between the two points that enclose it.
# A waveform that repeats is searched for just over one period, which holds every crossing that it has.
_SEARCHED_PERIODS = 1.01
_FIRST_POINTS = 1025
_CLOSER_POINTS = 129
_SEARCH_ROUNDS = 4


def _ns(seconds: ArrayLike) -> Array:
    """Convert to nanoseconds, rounded to a picosecond."""
    return np.round(np.asarray(seconds, np.float64) * SECOND, 3)


class Derived(WaveShape):
    """A shape that is worked out from other waveforms, or by reading the bench anew at each sample."""

    @property
    def has_memory(self) -> bool:
        """Whether the shape depends on a state (integrator, filter or delay), whose past is recorded."""
        raise NotImplementedError

    @property
    def is_fleeting(self) -> bool:
        """Whether the shape's past can be worked out only until something on the bench is changed."""
        raise NotImplementedError

    def mapped(self, change: "Callable[[Waveform], Waveform]") -> "Waveform":
        """The shape, with a change applied to each waveform that it is worked out from."""
        return Waveform(shape=self)

    def settled(self, known: Known) -> "Waveform | None":
        return None

    def kept(self, start: float, end: float) -> "Waveform":
        raise NotImplementedError


class Noise(NamedTuple):
    """Gaussian noise, which is white at whatever rate it is sampled."""

    deviation: float
    stream: Callable[[], np.random.Generator]
    lags: tuple[float, ...] = ()
    """The time constant of each first-order filter that the noise has passed."""

    def filtered(self, lag: float) -> "Noise":
        return self._replace(lags=(*self.lags, lag))

    def samples(self, interval_ns: float, count: int) -> Array:
        noise = self.stream().normal(0, abs(self.deviation), count)
        if count <= 1:
            return noise
        for lag in self.lags:
            kept = math.exp(-interval_ns / lag)
            # The first sample gets the deviation that the filter's output has in its steady state.
            first = noise[0] * math.sqrt((1 - kept) / (1 + kept))
            noise *= 1 - kept
            noise[0] = first
            step = 1
            while step < count and kept > _NEGLIGIBLE:  # A prefix scan, as in `Filtered`.
                noise[step:] += kept * noise[:-step]
                kept *= kept
                step *= 2
        return noise


@dataclass(frozen=True)
class Waveform:
    """`offset` plus `gain` times the `shape`, plus noise, then clipped and rounded."""

    offset: float = 0
    shape: WaveShape | None = None
    gain: float = 1
    origin_ns: float = 0
    """The simulated time at which the shape's own time is 0."""
    noises: tuple[Noise, ...] = ()
    limits: tuple[float, float] = _UNLIMITED
    resolution: float | None = None

    @classmethod
    def sine(cls, amplitude: float, period_s: float, phase_deg: float = 0) -> Self:
        return cls(0, Sinusoid(period_s * SECOND, math.radians(phase_deg)), amplitude)

    @classmethod
    def through(cls, times_s: ArrayLike, levels: ArrayLike, *, repeat: bool = False) -> Self:
        return cls(0, Curve(_ns(times_s), levels, repeat=repeat))

    @classmethod
    def held(cls, times_s: ArrayLike, levels: ArrayLike, *, repeat: bool = False) -> Self:
        """Each level holds from its time to the next, so there is one time more than there are levels."""
        # Each level becomes two points, so every time except the first and the last is needed twice.
        return cls.through(np.repeat(times_s, 2)[1:-1], np.repeat(levels, 2), repeat=repeat)

    # What is known of the waveform

    @property
    def period_s(self) -> float | None:
        return period / SECOND if self.shape and (period := self.shape.period) else None

    @property
    def stride(self) -> float:
        return self.shape.stride if self.shape else math.inf

    @property
    def has_memory(self) -> bool:
        return isinstance(self.shape, Derived) and self.shape.has_memory

    @property
    def is_fleeting(self) -> bool:
        return isinstance(self.shape, Derived) and self.shape.is_fleeting

    def corners(self, start: float, end: float) -> Array:
        if not self.shape:
            return NO_CORNERS
        return self.shape.corners(start - self.origin_ns, end - self.origin_ns) + self.origin_ns

    @property
    def has_branches(self) -> bool:
        return self.shape is not None and self.shape.has_branches

    def branches(self, ns: float) -> list[Branch]:
        return self.shape.branches(ns - self.origin_ns) if self.shape else []

    # Waveforms that are made from this one

    def delayed(self, ns: float) -> Self:
        return replace(self, origin_ns=self.origin_ns + ns)

    def scaled(self, gain: float, offset: float = 0) -> Self:
        if gain == 1 and offset == 0 and not self.resolution:
            return self
        low, high = sorted(limit * gain + offset for limit in self.limits) if gain else (offset, offset)
        return replace(
            self,
            offset=self.offset * gain + offset,
            gain=self.gain * gain,
            noises=tuple(noise._replace(deviation=noise.deviation * gain) for noise in self.noises),
            limits=(low, high),
            resolution=None,
        )

    def noisy(self, deviation: float, stream: Callable[[], np.random.Generator]) -> Self:
        return replace(self, noises=(*self.noises, Noise(deviation, stream))) if deviation else self

    def sensed(self, minimum: float, maximum: float, resolution: float | None) -> Self:
        """The waveform as it is seen by a sensor, which saturates and has a finite resolution."""
        if (minimum, maximum) == _UNLIMITED and resolution == self.resolution:
            return self
        low, high = (min(max(limit, minimum), maximum) for limit in self.limits)
        return replace(self, limits=(low, high), resolution=resolution)

    def averaged(self, count: int) -> "Waveform":
        """The mean of `count` acquisitions, which has less noise."""
        noises = tuple(noise._replace(deviation=noise.deviation / count**0.5) for noise in self.noises)
        return self._mapped(noises, lambda each: each.averaged(count))

    def clean(self) -> "Waveform":
        """The same waveform without its noise."""
        return self._mapped((), Waveform.clean)

    def settled(self, known: Known) -> "Waveform | None":
        """The closed form that the waveform tends to, or None if it has none."""
        if not isinstance(self.shape, Derived):
            return self
        inner = self.shape.settled(known)
        return inner and self.around(inner)

    def kept(self, start_s: float, end_s: float) -> "Waveform":
        """A copy that is right for this stretch of time, whatever happens on the bench afterwards."""
        if not isinstance(self.shape, Derived):
            return self
        return self.around(
            self.shape.kept(start_s * SECOND - self.origin_ns, end_s * SECOND - self.origin_ns)
        )

    def filtered(self, lag: float) -> "Waveform | None":
        """The waveform, noise and rounding aside, through a first-order filter that has settled on it.

        This is None if there is no closed form for it. `lag` is the filter's time constant.
        """
        clean = self.clean()
        if not clean.shape:
            return Waveform(clean.level_at(0))
        return _filtered(replace(clean, resolution=None), lag)

    def _mapped(self, noises: tuple[Noise, ...], change: "Callable[[Waveform], Waveform]") -> "Waveform":
        """The waveform with other noises, and with a change to each waveform that it is derived from."""
        outer = self if noises == self.noises else replace(self, noises=noises)
        return outer.around(self.shape.mapped(change)) if isinstance(self.shape, Derived) else outer

    def around(self, inner: "Waveform") -> "Waveform":
        """Put another waveform in the place of the shape."""
        if inner.shape is self.shape:
            return self
        outer = inner.scaled(self.gain, self.offset).sensed(*self.limits, self.resolution)
        return replace(outer, origin_ns=outer.origin_ns + self.origin_ns, noises=outer.noises + self.noises)

    # The waveform's levels

    def at(self, ns: Array) -> Array:
        """The levels at these rising times. If there is noise, they must be evenly spaced."""
        if self.shape:
            levels = self.shape.at(ns - self.origin_ns if self.origin_ns else ns)
            levels *= self.gain
            levels += self.offset
        else:
            levels = np.full(len(ns), float(self.offset))
        for noise in self.noises:
            levels += noise.samples(ns[1] - ns[0] if len(ns) > 1 else 0, len(ns))
        if self.limits != _UNLIMITED:
            levels.clip(*self.limits, out=levels)
        return np.round(levels / self.resolution) * self.resolution if self.resolution else levels

    def level_at(self, ns: float) -> float:
        """The level at one time, without noise."""
        level = self.offset + self.gain * self.shape.level(ns - self.origin_ns) if self.shape else self.offset
        if self.limits != _UNLIMITED:
            level = min(max(level, self.limits[0]), self.limits[1])
        return round(level / self.resolution) * self.resolution if self.resolution else level

    def samples(self, start_s: float, interval_s: float, count: int) -> Array:
        times = np.arange(count, dtype=float)
        times *= round(interval_s * SECOND, 9)
        times += _ns(start_s)
        return self.at(times)

    def level(self, time_s: float) -> float:
        return float(self.samples(time_s, 0, 1)[0])

    def stretch(self, start_s: float, duration_s: float) -> Array:
        """Divide the duration into equal parts, and return the level without noise in the middle of each."""
        clean = self.clean()

        def parts(count: int) -> Array:
            return clean.samples(start_s + duration_s / count / 2, duration_s / count, count)

        if not clean.shape:
            return parts(1)
        start, duration = start_s * SECOND, duration_s * SECOND
        if clean.has_memory and duration < clean.stride and not len(clean.corners(start, start + duration)):
            coarse = parts(_COARSE)
            if np.abs(np.diff(coarse, 2)).max() <= _NEGLIGIBLE * np.abs(coarse).max():
                return coarse
        return parts(_FINE)

    def mean(self, start_s: float, duration_s: float) -> float:
        """The mean level without noise. It is as exact for a million periods as for one."""
        # All whole periods have the same mean, so one is sampled. The rest is weighted by its duration.
        rest = duration_s % (self.period_s or math.inf)
        whole = self.stretch(start_s, self.period_s or 0).mean() if rest < duration_s else 0
        return float(whole + (self.stretch(start_s, rest).mean() - whole) * rest / duration_s)

    def crossing(self, start_s: float, end_s: float, level: float, *, rising: bool) -> float | None:
        """The time at which the waveform first passes `level`, noise aside, or None if it does not."""
        low, high = self.limits
        clean = replace(self.clean(), limits=_UNLIMITED, resolution=None)
        if not clean.shape or not low <= level <= high:
            return None
        if clean.period_s:
            end_s = min(end_s, start_s + _SEARCHED_PERIODS * clean.period_s)
        start, end = _ns([start_s, end_s])
        # The start is searched closely, in case the waveform is too fast for the grid over the whole time.
        # A narrow pulse could fall between two points, so both sides of each corner are looked at too.
        closely = min(end, start + _FIRST_POINTS * clean.stride / 8)
        corners = clean.corners(start, closely)
        grids = [np.linspace(start, last, _FIRST_POINTS) for last in {closely, end}]
        times = np.sort(np.concatenate([*grids, corners, np.maximum(corners - hair(end), start)]))
        found = None
        for _ in range(_SEARCH_ROUNDS):
            past = clean.at(times) >= level if rising else clean.at(times) <= level
            edges = np.flatnonzero(~past[:-1] & past[1:])
            if len(edges) == 0:
                break
            times = np.linspace(times[edges[0]], times[edges[0] + 1], _CLOSER_POINTS)
            found = float(times[-1]) / SECOND
        return found


@lru_cache(maxsize=256)
def _filtered(source: Waveform, lag: float) -> Waveform | None:
    shape = source.shape
    assert shape
    low, high = sorted(source.offset + source.gain * bound for bound in shape.bounds)
    is_clipped = not source.limits[0] <= low <= high <= source.limits[1]
    if isinstance(shape, Sinusoid) and not is_clipped:
        turn = math.tau * lag / shape.cycle
        later = Sinusoid(shape.cycle, shape.phase - math.atan(turn))
        return replace(source, shape=later, gain=source.gain / math.hypot(1, turn))
    if isinstance(shape, Curve) and not is_clipped:
        return replace(source, shape=Filtered(shape, lag))
    if shape.period:
        curve = tabulate(replace(source, origin_ns=0).at, shape, 0, shape.period, repeat=True)
        return Waveform(shape=Filtered(curve, lag), origin_ns=source.origin_ns)
    return None
