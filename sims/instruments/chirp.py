"""A periodic shape whose frequency is swept, with no jump in its phase."""

import math
from dataclasses import dataclass

import numpy as np

from virtual_bus.model.shapes import NO_CORNERS, Array, WaveShape
from virtual_bus.time.timeline import SECOND

_HALVINGS = 60
"""So many halvings narrow any stretch of time down to a float's precision."""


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
        """The cycles by which one sweep is ahead of a steady `start_hz`."""
        swept = np.clip(seconds, 0, self.sweep_s)
        if self.is_logarithmic and self.stop_hz != self.start_hz:
            rate = math.log(self.stop_hz / self.start_hz) / self.sweep_s
            return np.asarray(self.start_hz * (np.expm1(rate * swept) / rate - swept))
        return np.asarray((self.stop_hz - self.start_hz) / self.sweep_s * swept**2 / 2)
