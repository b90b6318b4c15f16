"""The levels and edges of a sampled trace, from which an oscilloscope's measurements are made."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from virtual_bus.model.waveforms import Array

INVALID = math.inf
"""The result of a measurement that cannot be made. It is sent as 9.9E+37."""
_FLAT_SHARE = 0.05
"""A level is the top or the base of a pulse if more than this share of all points lie on it."""
_LEVEL_BINS = 256


class Edges(NamedTuple):
    """The times, counted from the trigger, at which each edge passes 10%, 50% and 90% of its swing.

    The edges are either all rising or all falling.
    """

    starts_s: Array
    middles_s: Array
    ends_s: Array


@dataclass
class Trace:
    volts: Array
    origin_s: float
    interval_s: float

    @cached_property
    def top(self) -> float:
        return _flat_top(self.volts)

    @cached_property
    def base(self) -> float:
        return -_flat_top(-self.volts)

    def time_s(self, index: float) -> float:
        return self.origin_s + index * self.interval_s

    def edges(self, *, rising: bool) -> Edges:
        if self.top <= self.base:
            return Edges(np.empty(0), np.empty(0), np.empty(0))
        way = (self.volts - self.base) / (self.top - self.base)
        if not rising:
            way = 1 - way
        settled = np.flatnonzero((way < 0.1) | (way > 0.9))
        is_done = way[settled] > 0.9
        begins = ~is_done[:-1] & is_done[1:]
        before, after = settled[:-1][begins], settled[1:][begins]
        passes = np.flatnonzero((way[:-1] < 0.5) & (way[1:] >= 0.5))
        halves = passes[np.searchsorted(passes, before)]

        def crossing_s(first: NDArray[np.intp], share: float) -> Array:
            fraction = (share - way[first]) / (way[first + 1] - way[first])
            return np.asarray(self.origin_s + (first + fraction) * self.interval_s)

        return Edges(crossing_s(before, 0.1), crossing_s(halves, 0.5), crossing_s(after - 1, 0.9))

    def cycles_s(self) -> Array:
        """The times at which one cycle ends and the next begins.

        These are the times of the rising edges, or of the falling edges if there are more of those.
        """
        return max((self.edges(rising=rising).middles_s for rising in (True, False)), key=len)

    def period_s(self) -> float:
        """The duration of the cycle that begins nearest to the trigger."""
        times = self.cycles_s()
        return _nearest(times[:-1], np.diff(times))

    def whole_cycles(self) -> Array:
        """The points of all whole cycles, or every point if there is no whole cycle."""
        times = self.cycles_s()
        if len(times) < 2:
            return self.volts
        first, stop = np.rint((times[[0, -1]] - self.origin_s) / self.interval_s).astype(int)
        return self.volts[first:stop]

    def edge_s(self) -> float:
        """The time of the rising edge that is nearest to the trigger."""
        times = self.edges(rising=True).middles_s
        return _nearest(times, times)

    def transition_s(self, *, rising: bool) -> float:
        edges = self.edges(rising=rising)
        return _nearest(edges.middles_s, edges.ends_s - edges.starts_s)

    def width_s(self, *, positive: bool) -> float:
        starts = self.edges(rising=positive).middles_s
        ends = self.edges(rising=not positive).middles_s
        following = np.searchsorted(ends, starts)
        whole = following < len(ends)
        return _nearest(starts[whole], ends[following[whole]] - starts[whole])

    def shoot_percent(self, *, after: bool) -> float:
        """The overshoot (with `after`) or the preshoot, as a percentage of the step from base to top.

        The direction of the edge nearest to the trigger decides whether this is the trace's excursion above
        its top or below its base.
        """
        rise, fall = (self.edges(rising=rising).middles_s for rising in (True, False))
        if not len(rise) + len(fall):
            return INVALID
        is_rising = np.abs(rise).min(initial=math.inf) <= np.abs(fall).min(initial=math.inf)
        beyond = self.volts.max() - self.top if is_rising == after else self.base - self.volts.min()
        return float(100 * beyond / (self.top - self.base))


def _flat_top(volts: Array) -> float:
    """The most common level in the upper half, or the maximum if no level stands out."""
    upper = volts[volts > (volts.min() + volts.max()) / 2]
    if not len(upper) or not np.ptp(upper):
        return float(volts.max())
    bins = ((upper - volts.min()) / np.ptp(volts) * (_LEVEL_BINS - 1)).astype(int)
    flat = upper[bins == np.bincount(bins).argmax()]
    return float(np.median(flat) if len(flat) > _FLAT_SHARE * len(volts) else volts.max())


def _nearest(times_s: Array, results: Array) -> float:
    """The result whose time is nearest to the trigger."""
    return float(results[np.abs(times_s).argmin()]) if len(times_s) else INVALID
