"""One channel of an oscilloscope's acquisition. It is sampled only when read, with any number of points."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from virtual_bus.model.waveforms import Array, Waveform
from virtual_bus.time.timeline import SECOND

PARTS = 1000
"""An acquisition's progress is counted in this many parts, since the number of points is chosen later."""
MEASURED_POINTS = 62_500
"""How many points a measurement uses. A client can read no more than this while the oscilloscope runs."""
MEMORY_POINTS = 1_000_000
MIDDLE = 1 << 15
"""The 16-bit code for the middle of the screen."""
CODES_A_BYTE_STEP = 256
"""How many 16-bit codes make one step of an 8-bit code."""
CLIPPED = 127 * CODES_A_BYTE_STEP
"""How far from the middle the codes clip."""
_CODES_A_RANGE = 199 * CODES_A_BYTE_STEP
"""The screen's height in codes. The converter reaches about one division beyond each edge."""
_KEPT_READINGS = 3

Codes = NDArray[np.uint16]


@dataclass
class Record:
    origin_s: float
    """The time of the first point, counted from the trigger."""
    duration_s: float
    range_v: float
    offset_v: float
    kind: str = "NORMal"
    """The ACQuire:TYPE. AVERage and HRESolution use all 16 bits of a code, and the others the upper eight."""
    averages: int = 1
    """How many samples are averaged for each point."""
    start_s: float = 0
    """The simulated time of the first point."""
    seen: list[tuple[slice, Waveform]] = field(default_factory=list)
    """Each slice of the `PARTS` parts that has been acquired, with the input as it was at that time."""
    _readings: dict[tuple[int, bool], Codes] = field(default_factory=dict)

    @property
    def step_v(self) -> float:
        """The voltage of one step of a 16-bit code, to the seven digits that the preamble gives."""
        return float(f"{self.range_v / _CODES_A_RANGE:.7g}")

    def span_s(self, part: slice) -> tuple[float, float]:
        """The simulated times at which some of the `PARTS` parts begin and end."""
        part_s = self.duration_s / PARTS
        return self.start_s + part.start * part_s, self.start_s + part.stop * part_s

    def reached(self, points: int) -> int:
        """How many of a record's `points` have been acquired."""
        if not self.seen:
            return 0
        last_parts, _ = self.seen[-1]
        parts_reached: int = last_parts.stop
        return math.ceil(parts_reached * points / PARTS)

    def codes(self, points: int, *, pairs: bool = False) -> Codes:
        """The record as codes. With `pairs`, each point is a minimum followed by a maximum.

        The last few results are cached, so that reading the record again gives the same noise.
        """
        if (points, pairs) not in self._readings:
            if len(self._readings) >= _KEPT_READINGS:
                del self._readings[next(iter(self._readings))]
            self._readings[points, pairs] = self._convert(points, pairs)
        return self._readings[points, pairs]

    def volts(self, points: int, *, pairs: bool = False) -> Array:
        volts = np.subtract(self.codes(points, pairs=pairs), MIDDLE, dtype=np.float64)
        volts *= self.step_v
        volts += self.offset_v
        return np.asarray(volts)

    def _convert(self, points: int, pairs: bool) -> Codes:
        width = 2 if pairs else 1
        codes = np.empty(width * self.reached(points), np.uint16)
        interval_s = self.duration_s / points
        # `grain` is the number of 16-bit codes in one step of the result. Levels are rounded to whole steps.
        grain = 1 if self.kind in ("AVERage", "HRESolution") else CODES_A_BYTE_STEP
        for part, signal in self.seen:
            first = math.ceil(part.start * points / PARTS)
            stop = math.ceil(part.stop * points / PARTS)
            levels = signal.scaled(1 / (grain * self.step_v), -self.offset_v / (grain * self.step_v))
            start_s = self.start_s + first * interval_s
            if pairs:
                steps = _extremes(levels, start_s, interval_s, stop - first, max(2, MEMORY_POINTS // points))
            else:
                steps = levels.averaged(self.averages).samples(start_s, interval_s, stop - first)
            # The arithmetic is in place, because a record can have a million points.
            np.rint(steps, out=steps).clip(-CLIPPED / grain, CLIPPED / grain, out=steps)
            steps += MIDDLE / grain
            codes[width * first : width * stop] = steps
        codes *= grain
        return codes


@dataclass(kw_only=True)
class ComputedRecord(Record):
    """A record that is worked out from others. For an FFT, its times are hertz and its volts are dBV."""

    compute: Callable[[int], Array]
    """A function that takes a number of points, and returns the record's levels at that many points."""

    def _convert(self, points: int, pairs: bool) -> Codes:
        steps = np.rint((self.compute(points) - self.offset_v) / self.step_v).clip(-CLIPPED, CLIPPED)
        return np.asarray(steps + MIDDLE, np.uint16)


def _extremes(signal: Waveform, start_s: float, bucket_s: float, count: int, samples: int) -> Array:
    """The minimum and the maximum of each of `count` time buckets, with `samples` samples in each."""
    if not count:
        return np.empty(0)
    buckets = signal.samples(start_s, bucket_s / samples, count * samples).reshape(count, samples)
    lows, highs = buckets.min(axis=1), buckets.max(axis=1)
    # A narrow pulse may fall between two samples. So the levels at the waveform's corners, where its slope
    # changes abruptly, and half-way between those corners count too.
    period_s = signal.period_s
    if period_s and period_s <= bucket_s:
        _, at_corners = _between_corners(signal, start_s, period_s)
        cycle = np.append(at_corners, signal.stretch(start_s, period_s))
        lows, highs = np.minimum(lows, cycle.min()), np.maximum(highs, cycle.max())
    else:
        times_s, levels = _between_corners(signal, start_s, count * bucket_s)
        places = ((times_s - start_s) / bucket_s).astype(int).clip(0, count - 1)
        np.minimum.at(lows, places, levels)
        np.maximum.at(highs, places, levels)
    return np.column_stack([lows, highs]).ravel()


def _between_corners(signal: Waveform, start_s: float, duration_s: float) -> tuple[Array, Array]:
    """The times and the noiseless levels at a waveform's corners, and half-way between them.

    Both arrays are empty if the waveform has more corners than the memory has points. The caller then has
    only its regular samples to go by.
    """
    start = start_s * SECOND
    period_s = min(signal.period_s or duration_s, duration_s)
    if len(signal.corners(start, start + period_s * SECOND)) * duration_s / period_s > MEMORY_POINTS:
        return np.empty(0), np.empty(0)
    corners = np.unique(signal.corners(start, start + duration_s * SECOND))
    times = np.sort(np.append(corners, (corners[:-1] + corners[1:]) / 2))
    return times / SECOND, signal.clean().at(times) if len(times) else times
