"""A periodic shape whose frequency is swept, with no jump in its phase, and a swept sine through a filter."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from virtual_bus.model.shapes import NO_CORNERS, Array, Sinusoid, WaveShape
from virtual_bus.model.waveforms import Waveform
from virtual_bus.time.timeline import SECOND

_HALVINGS = 60
"""This many halvings narrow any stretch of time down to a float's precision."""
_AGES, _WEIGHTS = np.polynomial.laguerre.laggauss(8)
_MOST_DRIFT = 0.04
"""The most phase, in radians, that the change of frequency may add during the time that a filter remembers.

Beyond this, the numerical integration in `FilteredChirp._gain` is no longer accurate.
"""
_MEMORY_LAGS = 20
"""After this many time constants, a filter has forgotten a change."""
_MOST_REMEMBERED_SWEEPS = 8


@dataclass(frozen=True)
class Chirp(WaveShape):
    """A sweep that begins at time 0. Before and after a sweep, the frequency is `start_hz`."""

    carrier: WaveShape
    """The shape at 1 Hz."""
    start_hz: float
    stop_hz: float
    sweep_s: float
    is_logarithmic: bool
    every_s: float | None
    """The time from the start of one sweep to the start of the next, or None for a single sweep."""

    @property
    def stride(self) -> float:
        return self.carrier.stride / max(self.start_hz, self.stop_hz)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.carrier.bounds

    @property
    def growth(self) -> float:
        """The rate k of a logarithmic sweep, whose frequency is `start_hz` * exp(k * t), or 0 if linear."""
        return math.log(self.stop_hz / self.start_hz) / self.sweep_s if self.is_logarithmic else 0

    def at(self, ns: Array) -> Array:
        return self.carrier.at(self.cycles(ns / SECOND) * SECOND)

    def level(self, ns: float) -> float:
        return float(self.at(np.array([ns]))[0])

    def corners(self, start: float, end: float) -> Array:
        first, last = self.cycles(np.array([start, end]) / SECOND) * SECOND
        sought = self.carrier.corners(first, last) / SECOND
        if not len(sought):
            return NO_CORNERS
        early, late = np.full(len(sought), float(start)), np.full(len(sought), float(end))
        for _ in range(_HALVINGS):
            middle = (early + late) / 2
            is_reached = self.cycles(middle / SECOND) >= sought
            early, late = np.where(is_reached, early, middle), np.where(is_reached, middle, late)
        return late

    def cycles(self, seconds: Array) -> Array:
        """How many cycles have passed by each time, which is the integral of the frequency."""
        gained = self._gained(seconds)
        if self.every_s:
            sweeps, into_sweep = np.divmod(np.maximum(seconds, 0), self.every_s)
            gained = sweeps * self._gained(np.array([self.sweep_s])) + self._gained(into_sweep)
        return self.start_hz * seconds + gained

    def _gained(self, seconds: Array) -> Array:
        """How many more cycles a single sweep has made by each time than a steady tone at `start_hz`."""
        swept = np.clip(seconds, 0, self.sweep_s)
        if rate := self.growth:
            return np.asarray(self.start_hz * (np.expm1(rate * swept) / rate - swept))
        return np.asarray((self.stop_hz - self.start_hz) / self.sweep_s * swept**2 / 2)


@dataclass(frozen=True)
class FilteredChirp(WaveShape):
    """A swept sine through a first-order filter, at a cost that does not grow with the number of cycles.

    The output is the sine times a complex gain, plus a decay after each start and each end of a sweep.
    """

    chirp: Chirp
    lag_s: float

    @property
    def stride(self) -> float:
        return self.chirp.stride

    @property
    def bounds(self) -> tuple[float, float]:
        return self.chirp.bounds

    @property
    def is_accurate(self) -> bool:
        """Whether the sweep is slow enough, compared with the filter, for `_gain` to be accurate."""
        omega, slope = self._pace(np.linspace(0, self.chirp.sweep_s, 257))
        memory_s = self.lag_s / np.hypot(1, omega * self.lag_s)
        drift = max((abs(slope) * memory_s**2).max(), abs(self.chirp.growth) * memory_s.max())
        return bool(drift <= _MOST_DRIFT) and self._remembered_sweeps <= _MOST_REMEMBERED_SWEEPS

    @property
    def _remembered_sweeps(self) -> int:
        return math.ceil(_MEMORY_LAGS * self.lag_s / self.chirp.every_s) if self.chirp.every_s else 0

    def _pace(self, into_sweep: Array) -> tuple[Array, Array]:
        """The angular frequency and its slope, at some times within a sweep."""
        chirp = self.chirp
        if chirp.growth:
            omega = math.tau * chirp.start_hz * np.exp(chirp.growth * into_sweep)
            return omega, chirp.growth * omega
        slope = math.tau * (chirp.stop_hz - chirp.start_hz) / chirp.sweep_s
        return math.tau * chirp.start_hz + slope * into_sweep, np.full(len(into_sweep), slope)

    def _gain(self, into_sweep: Array) -> Any:
        """The filter's complex gain at some times within a sweep.

        The gain is the convolution integral of the sweep with the filter's impulse response. The integral is
        taken by Gauss-Laguerre quadrature, along a path in complex time on which the integrand decays instead
        of oscillating.
        """
        omega, slope = self._pace(into_sweep)
        steady, rate = 1 / (1 + 1j * omega * self.lag_s), self.chirp.growth
        total = np.zeros(len(omega), complex)
        for age, weight in zip(_AGES, _WEIGHTS, strict=True):
            ago = age * self.lag_s * steady
            bend = (np.expm1(-rate * ago) + rate * ago) / rate**2 if rate else ago**2 / 2
            total += weight * np.exp(1j * slope * bend)
        return steady * total

    def _phasor(self, seconds: Array) -> Any:
        return np.exp(1j * math.tau * self.chirp.cycles(seconds))

    def at(self, ns: Array) -> Array:
        chirp, seconds = self.chirp, ns / SECOND
        every_s = chirp.every_s or 0
        sweeps = np.maximum(seconds // every_s, 0) if every_s else np.zeros(len(ns))
        into_sweep = seconds - sweeps * every_s
        resting = 1 / (1 + 1j * math.tau * chirp.start_hz * self.lag_s)
        is_sweeping = (into_sweep >= 0) & (into_sweep < chirp.sweep_s)
        gain = np.where(is_sweeping, self._gain(into_sweep.clip(0, chirp.sweep_s)), resting)
        output = gain * self._phasor(seconds)
        # The gain jumps at each start and end of a sweep, but a filter's output cannot jump. So a term is
        # added that cancels each jump, and then decays with the filter's time constant.
        first, last = self._gain(np.array([0, chirp.sweep_s]))
        for back in range(self._remembered_sweeps + 1):
            for offset_s, jump in ((0, resting - first), (chirp.sweep_s, last - resting)):
                since = into_sweep + back * every_s - offset_s
                felt = (sweeps >= back) & (since >= 0) & (since < _MEMORY_LAGS * self.lag_s)
                if felt.any():
                    decay = np.exp(-since[felt] / self.lag_s)
                    output[felt] += jump * self._phasor(seconds[felt] - since[felt]) * decay
        return np.array(output.imag)

    def level(self, ns: float) -> float:
        return float(self.at(np.array([ns]))[0])


class SweptWaveform(Waveform):
    """A waveform whose shape is a `Chirp`.

    A swept sine that passes a filter becomes a `FilteredChirp` where that is accurate, so that the solver
    need not step through every cycle.
    """

    def filtered(self, lag: float) -> Waveform | None:
        chirp, (low, high) = self.shape, self.limits
        is_clipped = not low <= self.offset - abs(self.gain) <= self.offset + abs(self.gain) <= high
        if isinstance(chirp, Chirp) and isinstance(chirp.carrier, Sinusoid) and not is_clipped:
            shape = FilteredChirp(chirp, lag / SECOND)
            if shape.is_accurate:
                return replace(self, shape=shape, noises=(), resolution=None)
        return super().filtered(lag)
