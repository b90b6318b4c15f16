"""A value as a function of simulated time, which is sampled as a whole array.

A waveform is a sine or a curve, scaled, filtered, and with noise added. Filters are solved in closed form, so
no result depends on the rate at which it is sampled. Callers count seconds. Inside, times are nanoseconds, so
that a sample which is due on a step falls exactly on it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from virtual_bus.time.timeline import SECOND

Array = NDArray[np.float64]

_FINE = 1 << 16
"""The points that stand for one period, or for any other stretch, in a mean or a spectrum."""


def _ns(seconds: ArrayLike) -> Array:
    return np.round(np.asarray(seconds, np.float64) * SECOND, 3)


class Sinusoid(NamedTuple):
    """Of amplitude 1. The phase is in radians."""

    period_s: float
    phase: float = 0

    def at(self, ns: Array, lags: tuple[float, ...]) -> Array:
        rate = math.tau / (self.period_s * SECOND)
        response = math.prod((1 / (1 + 1j * rate * lag) for lag in lags), start=1 + 0j)
        return abs(response) * np.sin(rate * ns + (self.phase + float(np.angle(response))))


class Curve:
    """Straight lines between points, from time 0. Two points at one time make a step.

    With `repeat`, the last time is the period. Otherwise the first and the last level hold for good.
    """

    def __init__(self, times: ArrayLike, levels: ArrayLike, *, repeat: bool = False) -> None:
        self.times, self.levels = _ns(times), np.asarray(levels, float)
        self.period_s = float(self.times[-1]) / SECOND if repeat else None
        self._spans = np.diff(self.times)
        rises = np.diff(self.levels)
        self._slopes = np.append(rises / np.where(self._spans > 0, self._spans, np.inf), 0)
        self._filtered: dict[float, Array] = {}

    def at(self, ns: Array, lags: tuple[float, ...]) -> Array:
        ns = ns % self.times[-1] if self.period_s else ns
        index = np.maximum(np.searchsorted(self.times, ns, "right") - 1, 0)
        since = np.maximum(ns - self.times[index], 0)
        level, slope = self.levels[index], self._slopes[index]
        if not lags:
            return np.asarray(level + slope * since)
        # Filters in a row are a sum of single ones, by partial fractions, if no two are quite alike.
        lags = tuple(lag * (1 + 1e-4 * place) for place, lag in enumerate(sorted(lags)))
        total = np.zeros(len(ns))
        for lag in lags:
            share = math.prod(lag / (lag - other) for other in lags if other != lag)
            began, settled = self._filtered_points(lag)[index], -np.expm1(-since / lag)
            total += share * (began + (level - began) * settled + slope * (since - lag * settled))
        return total

    def corners(self, start: float, end: float) -> Array:
        """The times of the points between these two, which are at most a period apart."""
        times = start + (self.times - start) % self.times[-1] if self.period_s else self.times
        return times[(start < times) & (times < end)]

    def _filtered_points(self, lag: float) -> Array:
        """A filter's output at each point."""
        if lag not in self._filtered:
            settled = -np.expm1(-self._spans / lag)
            gained = self.levels[:-1] * settled + self._slopes[:-1] * (self._spans - lag * settled)
            kept, step = 1 - settled, 1
            while step < len(kept):  # A prefix scan of y[n + 1] = kept[n] * y[n] + gained[n].
                gained[step:] += kept[step:] * gained[:-step]
                kept[step:] = kept[step:] * kept[:-step]
                step *= 2
            first = gained[-1] / -math.expm1(-self.times[-1] / lag) if self.period_s else self.levels[0]
            self._filtered[lag] = np.append(first, kept * first + gained)
        return self._filtered[lag]


class Noise(NamedTuple):
    """Gaussian, and white at whatever rate it is sampled."""

    deviation: float
    stream: Callable[[], np.random.Generator]
    lags: tuple[float, ...] = ()

    def samples(self, interval_ns: float, count: int) -> Array:
        noise = self.stream().normal(0, abs(self.deviation), count)
        for lag in self.lags if count > 1 else ():
            kept, step = math.exp(-interval_ns / lag), 1
            first = noise[0] * math.sqrt((1 - kept) / (1 + kept))  # The filter has been running for long.
            noise *= 1 - kept
            noise[0] = first
            while step < count and kept > 1e-6:
                noise[step:] += kept * noise[:-step]
                kept, step = kept * kept, step * 2
        return noise


@dataclass(frozen=True)
class Waveform:
    offset: float = 0
    shape: Sinusoid | Curve | None = None
    gain: float = 1
    origin_ns: int = 0
    """The simulated time at which the shape's own time is 0."""
    noises: tuple[Noise, ...] = ()
    lags: tuple[float, ...] = ()
    """The time constant of each first-order filter that the shape has passed, in nanoseconds."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    resolution: float | None = None

    @classmethod
    def sine(cls, amplitude: float, period_s: float, phase_deg: float = 0) -> Self:
        return cls(0, Sinusoid(period_s, math.radians(phase_deg)), amplitude)

    @classmethod
    def through(cls, times: ArrayLike, levels: ArrayLike, *, repeat: bool = False) -> Self:
        return cls(0, Curve(times, levels, repeat=repeat))

    @classmethod
    def held(cls, times: ArrayLike, levels: ArrayLike, *, repeat: bool = False) -> Self:
        """Each level holds from its time to the next, so there is one time more than there are levels."""
        return cls.through(np.repeat(times, 2)[1:-1], np.repeat(levels, 2), repeat=repeat)

    @property
    def period_s(self) -> float | None:
        return self.shape.period_s if self.shape else None

    def delayed(self, ns: int) -> Self:
        return replace(self, origin_ns=self.origin_ns + ns)

    def scaled(self, gain: float, offset: float = 0) -> Self:
        low, high = sorted(limit * gain + offset for limit in self.limits) if gain else (offset, offset)
        noises = tuple(noise._replace(deviation=noise.deviation * gain) for noise in self.noises)
        scaled = replace(self, offset=self.offset * gain + offset, gain=self.gain * gain, noises=noises)
        return replace(scaled, limits=(low, high), resolution=None)

    def lowpass(self, cutoff_hz: float) -> Self:
        lag = SECOND / (math.tau * cutoff_hz)
        noises = tuple(noise._replace(lags=(*noise.lags, lag)) for noise in self.noises)
        return replace(self, lags=(*self.lags, lag), noises=noises, resolution=None)

    def noisy(self, deviation: float, stream: Callable[[], np.random.Generator]) -> Self:
        return replace(self, noises=(*self.noises, Noise(deviation, stream))) if deviation else self

    def averaged(self, count: int) -> Self:
        """The mean of that many acquisitions."""
        return replace(
            self, noises=tuple(n._replace(deviation=n.deviation / count**0.5) for n in self.noises)
        )

    def clean(self) -> Self:
        return replace(self, noises=())

    def sensed(self, minimum: float, maximum: float, resolution: float | None) -> Self:
        """As a sensor sees it, which saturates and has a finite resolution."""
        low, high = (min(max(limit, minimum), maximum) for limit in self.limits)
        return replace(self, limits=(low, high), resolution=resolution)

    def samples(self, start_s: float, interval_s: float, count: int) -> Array:
        interval = round(interval_s * SECOND, 9)
        levels = self._shaped(np.arange(count, dtype=float) * interval + (_ns(start_s) - self.origin_ns))
        for noise in self.noises:
            levels += noise.samples(interval, count)
        if self.limits != (-math.inf, math.inf):
            levels.clip(*self.limits, out=levels)
        return np.round(levels / self.resolution) * self.resolution if self.resolution else levels

    def level(self, time_s: float) -> float:
        return float(self.samples(time_s, 0, 1)[0])

    def stretch(self, start_s: float, duration_s: float) -> Array:
        """Fine samples without noise, each from the middle of its share of the time."""
        count = _FINE if self.shape else 1
        return self.clean().samples(start_s + duration_s / count / 2, duration_s / count, count)

    def mean(self, start_s: float, duration_s: float) -> float:
        """Without noise. It is as exact for a million periods as for one."""
        rest = duration_s % (self.period_s or math.inf)
        whole = self.stretch(start_s, self.period_s or 0).mean() if rest < duration_s else 0
        return float(whole + (self.stretch(start_s, rest).mean() - whole) * rest / duration_s)

    def lines(self) -> tuple[Array, Array]:
        """The frequency and RMS level of each of the first 8,192 harmonics, if it repeats."""
        if not self.period_s:
            return np.empty(0), np.empty(0)
        levels = np.abs(np.fft.rfft(self.stretch(0, self.period_s))[1 : _FINE // 8 + 1]) * 2**0.5 / _FINE
        return np.arange(1, len(levels) + 1) / self.period_s, levels

    def crossing(self, start_s: float, end_s: float, level: float, *, rising: bool) -> float | None:
        """When it first passes `level`, noise aside."""
        if not self.shape or not self.limits[0] <= level <= self.limits[1]:
            return None
        start, end = _ns([start_s, min(end_s, start_s + 1.01 * (self.period_s or math.inf))]) - self.origin_ns
        times = np.linspace(start, end, 1025)
        if isinstance(self.shape, Curve):
            corners = self.shape.corners(start, end)
            times = np.sort(np.concatenate([times, corners, np.maximum(corners - 0.01, start)]))
        found = None
        for _ in range(4):  # Each round looks closer.
            past = self._shaped(times) >= level if rising else self._shaped(times) <= level
            if not len(edges := np.flatnonzero(~past[:-1] & past[1:])):
                break
            times = np.linspace(times[edges[0]], times[edges[0] + 1], 129)
            found = float(times[-1] + self.origin_ns) / SECOND
        return found

    def _shaped(self, ns: Array) -> Array:
        if not self.shape:
            return np.full(len(ns), float(self.offset))
        levels = self.shape.at(ns, self.lags)
        levels *= self.gain
        levels += self.offset
        return levels
