"""The shapes of waveforms that are known in closed form: a sine, a curve, and a curve through a filter.

Times are nanoseconds, so that a sample which is due on a step falls exactly on it. A lag is the time constant
of a first-order filter, in nanoseconds too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from virtual_bus.errors import BenchError
from virtual_bus.model.branches import Branch
from virtual_bus.model.switches import first_switch

Array = NDArray[np.float64]

NO_CORNERS: Array = np.empty(0)
_MOST_POINTS = 1 << 21
"""The most points of a curve that approximates a function."""
_TOLERANCE = 1e-6
"""How far an approximating curve may be from its function, as a share of the function's swing."""
_ROUNDING = 1e-11
"""The share of a level that is put down to rounding."""
_FIRST_POINTS = 33
_POINTS_PER_SWITCH = 40
"""Finding where a branch changes costs about as much as this many points."""
_TOO_MUCH_DETAIL = "it has too much detail to be worked out for so long a stretch of time"
_GOLDEN = (5**0.5 - 1) / 2


def hair(ns: float) -> float:
    """A time that is negligible, and still large enough to tell the two sides of a step at `ns` apart."""
    return max(0.01, 8 * math.ulp(ns))


class WaveShape:
    @property
    def period(self) -> float | None:
        return None

    @property
    def stride(self) -> float:
        """The longest gap between samples that misses no feature, if the corners are sampled too."""
        return self.period / 8 if self.period else math.inf

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def at(self, ns: Array) -> Array:
        """The levels at these rising times, as a new array."""
        raise NotImplementedError

    def level(self, ns: float) -> float:
        """The same as `at` for one time, without numpy's overhead."""
        raise NotImplementedError

    def corners(self, start: float, end: float) -> Array:
        """The times between `start` and `end` at which the shape may jump or bend."""
        return NO_CORNERS

    @property
    def has_branches(self) -> bool:
        """Whether the shape may also jump or bend at times that only `branches` can tell."""
        return False

    def branches(self, ns: float) -> list[Branch]:
        """The branches that are taken at one time, by the shape and by all that it is worked out from."""
        return []


@dataclass(frozen=True)
class Sinusoid(WaveShape):
    """A sine of amplitude 1. The phase is in radians."""

    cycle: float
    phase: float = 0

    @property
    def period(self) -> float:
        return self.cycle

    @property
    def bounds(self) -> tuple[float, float]:
        return -1, 1

    def at(self, ns: Array) -> Array:
        angles = ns * (math.tau / self.cycle) + self.phase
        return np.sin(angles, out=angles)

    def level(self, ns: float) -> float:
        return math.sin(math.tau / self.cycle * ns + self.phase)

    def branches(self, ns: float) -> list[Branch]:
        """Each half cycle, from a peak to a trough or back, is one branch.

        So the solver stops at every peak, and notices a threshold that the sine passes only there.
        """
        return [Branch((ns / self.cycle + self.phase / math.tau + 0.25) // 0.5)]


def repeated(times: Array, period: float, start: float, end: float) -> Array:
    """Repeat some times of one period, and return those that fall between `start` and `end`."""
    first, last = math.floor(start / period), math.floor(end / period)
    if (last - first) * len(times) > _MOST_POINTS:
        raise BenchError("it has too many edges in that stretch of time")
    laps = [lap * period + between(times, start - lap * period, end - lap * period) for lap in {first, last}]
    whole = np.add.outer(np.arange(first + 1, last) * period, times)
    return np.sort(np.concatenate([*laps, whole.ravel()]))


def between(times: Array, start: float, end: float) -> Array:
    return times[times.searchsorted(start, "right") : times.searchsorted(end)]


class Curve(WaveShape):
    """Straight lines between points. Two points at one time make a step.

    With `repeat`, the first time is 0 and the last is the period. Otherwise the first and the last level hold
    for good. If the points only approximate something smooth, `corners` names the few that are real corners.
    """

    def __init__(
        self, times: ArrayLike, levels: ArrayLike, *, repeat: bool = False, corners: Array | None = None
    ) -> None:
        self.times: Array = np.asarray(times, float)
        self.levels: Array = np.asarray(levels, float)
        self._period = float(self.times[-1]) if repeat else None
        self._corners = self.times if corners is None else corners
        self.spans = np.diff(self.times)
        self.slopes = np.append(np.diff(self.levels) / np.where(self.spans > 0, self.spans, np.inf), 0)

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        return (
            isinstance(other, Curve)
            and self._period == other.period
            and np.array_equal(self.times, other.times)
            and np.array_equal(self.levels, other.levels)
        )

    def __hash__(self) -> int:
        return hash((len(self.times), self.times.item(-1), self.bounds))

    @property
    def period(self) -> float | None:
        return self._period

    @cached_property
    def bounds(self) -> tuple[float, float]:
        return float(self.levels.min()), float(self.levels.max())

    def locate(self, ns: Array) -> tuple[NDArray[np.intp], Array]:
        """For each time, the latest point, and how long ago that was."""
        ns = ns % self._period if self._period else ns
        index = np.maximum(np.searchsorted(self.times, ns, "right") - 1, 0)
        return index, np.maximum(ns - self.times[index], 0)

    def locate_one(self, ns: float) -> tuple[int, float]:
        ns = ns % self._period if self._period else ns
        index = max(int(self.times.searchsorted(ns, "right")) - 1, 0)
        return index, max(ns - self.times.item(index), 0)

    def at(self, ns: Array) -> Array:
        index, since = self.locate(ns)
        return np.asarray(self.levels[index] + self.slopes[index] * since)

    def level(self, ns: float) -> float:
        index, since = self.locate_one(ns)
        return float(self.levels.item(index) + self.slopes.item(index) * since)

    def corners(self, start: float, end: float) -> Array:
        if self._period:
            return repeated(self._corners, self._period, start, end)
        return between(self._corners, start, end)


@dataclass(frozen=True)
class Filtered(WaveShape):
    """A curve through one first-order filter, which has settled on it."""

    curve: Curve
    lag: float

    @property
    def period(self) -> float | None:
        return self.curve.period

    @property
    def bounds(self) -> tuple[float, float]:
        return self.curve.bounds

    def at(self, ns: Array) -> Array:
        index, since = self.curve.locate(ns)
        began = self._at_points[index]
        followed = -np.expm1(-since / self.lag)  # The share of a step that the filter has followed by now.
        ramp = self.curve.slopes[index] * (since - self.lag * followed)
        return np.asarray(began + (self.curve.levels[index] - began) * followed + ramp)

    def level(self, ns: float) -> float:
        index, since = self.curve.locate_one(ns)
        began = self._at_points.item(index)
        followed = -math.expm1(-since / self.lag)
        ramp = self.curve.slopes.item(index) * (since - self.lag * followed)
        return float(began + (self.curve.levels.item(index) - began) * followed + ramp)

    def corners(self, start: float, end: float) -> Array:
        return self.curve.corners(start, end)

    @cached_property
    def _at_points(self) -> Array:
        """The filter's output at each of the curve's points."""
        curve, lag = self.curve, self.lag
        followed = -np.expm1(-curve.spans / lag)
        gained = curve.levels[:-1] * followed + curve.slopes[:-1] * _behind(curve.spans, lag, followed)
        kept = 1 - followed
        step = 1
        while step < len(kept):  # A prefix scan of y[n + 1] = kept[n] * y[n] + gained[n].
            gained[step:] += kept[step:] * gained[:-step]
            kept[step:] = kept[step:] * kept[:-step]
            step *= 2
        first = curve.levels[0]
        if curve.period:  # In the steady state, each period ends at the level at which it began.
            first = gained[-1] / -math.expm1(-curve.period / lag)
        return np.append(first, kept * first + gained)


def _behind(spans: Array, lag: float, followed: Array) -> Array:
    """A filter's response to a ramp of slope 1.

    A short span uses a series, because rounding error would swamp the exact formula.
    """
    shares = spans / lag
    return np.where(shares < 1e-5, spans * shares / 2 * (1 - shares / 3), spans - lag * followed)


def tabulate(
    function: Callable[[Array], Array],
    outline: WaveShape,
    start: float,
    end: float,
    *,
    repeat: bool = False,
    most: int = _MOST_POINTS,
) -> Curve:
    """Approximate a function by a curve. `outline` has the function's stride, corners and branches."""
    count = _FIRST_POINTS + (end - start) / outline.stride
    if count > most:
        raise BenchError("it changes too fast to be worked out for so long a stretch of time")
    # The points are spaced unevenly, so that no frequency can hide between them.
    places = np.arange(math.ceil(count))
    inner = start + (places + places * _GOLDEN % 1) / len(places) * (end - start)
    corners, least = outline.corners(start, end), hair(max(abs(start), abs(end)))

    def points_around(corners: Array) -> Array:
        sides = np.concatenate([corners - least, corners + least, [start + least, end - least]])
        return np.unique(np.concatenate([inner, sides]).clip(start + least, end - least))

    times = points_around(corners)
    if outline.has_branches:
        corners = np.concatenate([corners, _switches(outline, times, least, most // _POINTS_PER_SWITCH)])
        times = points_around(corners)
    levels = function(times)
    doubtful = np.flatnonzero(np.diff(times) > 4 * least)
    while len(doubtful):
        middles = (times[doubtful] + times[doubtful + 1]) / 2
        found = function(middles)
        errors = np.abs(found - (levels[doubtful] + levels[doubtful + 1]) / 2)
        times, levels = np.insert(times, doubtful + 1, middles), np.insert(levels, doubtful + 1, found)
        if len(times) > most:
            raise BenchError(_TOO_MUCH_DETAIL)
        tolerance = _TOLERANCE * np.ptp(levels) + _ROUNDING * np.abs(levels).max()
        halves = (doubtful + np.arange(len(doubtful)))[errors > tolerance]
        doubtful = np.sort(np.concatenate([halves, halves + 1]))
        doubtful = doubtful[times[doubtful + 1] - times[doubtful] > 4 * least]
    is_jump = (np.diff(times) <= 4 * least) & (np.abs(np.diff(levels)) > 1e-3 * np.ptp(levels))
    corners = np.unique(np.concatenate([[start], corners, times[1:][is_jump]]))
    times = np.concatenate([[start], times, [end]])
    return Curve(times, np.pad(levels, 1, "edge"), repeat=repeat, corners=corners)


def _switches(outline: WaveShape, times: Array, least: float, most: int) -> list[float]:
    """The times at which a shape takes another branch. `times` lie on both sides of each known corner."""
    switches: list[float] = []
    branches = lru_cache(maxsize=4)(outline.branches)  # Each interval begins where the last one has ended.
    for start, end in pairwise(times.tolist()):
        while (
            end - start > 4 * least and (switch := first_switch(branches, start, end, least / 2)) is not None
        ):
            switches.append(switch)
            if len(switches) > most:
                raise BenchError(_TOO_MUCH_DETAIL)
            start = switch + least
    return switches
