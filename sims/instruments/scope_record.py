"""One channel of an oscilloscope's acquisition. It is sampled when it is read, at any depth."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from virtual_bus.model.waveforms import Array, Waveform

PARTS = 1000
MIDDLE, CLIPPED = 1 << 15, 127 << 8
"""A code has 16 bits. These are the code of the screen's middle, and its distance from the two last codes."""


@dataclass
class Record:
    origin_s: float
    """The time of the first point, counted from the trigger."""
    duration_s: float
    range_v: float
    offset_v: float
    averages: int
    """With more than one, the codes use all their bits. Otherwise they use the upper eight."""
    start_s: float = 0
    seen: list[tuple[slice, Waveform]] = field(default_factory=list)
    """The input, through each run of the record's PARTS that has been reached."""
    _codes: tuple[int, NDArray[np.uint16]] | None = None

    @property
    def step_v(self) -> float:
        return self.range_v / (1 << 16)

    def reached(self, points: int) -> int:
        return math.ceil(self.seen[-1][0].stop * points / PARTS) if self.seen else 0

    def codes(self, points: int) -> NDArray[np.uint16]:
        """Reading them again gives the same noise."""
        if self._codes and self._codes[0] == points:
            return self._codes[1]
        codes, interval_s = np.empty(self.reached(points), np.uint16), self.duration_s / points
        grain = 1 if self.averages > 1 else 256
        for part, signal in self.seen:
            first, stop = (math.ceil(end * points / PARTS) for end in (part.start, part.stop))
            levels = signal.scaled(1 / (grain * self.step_v), -self.offset_v / (grain * self.step_v))
            steps = levels.averaged(self.averages).samples(
                self.start_s + first * interval_s, interval_s, stop - first
            )
            np.rint(steps, out=steps).clip(-CLIPPED / grain, CLIPPED / grain, out=steps)
            steps += MIDDLE / grain
            codes[first:stop] = steps
        codes *= grain
        self._codes = points, codes
        return codes

    def volts(self, points: int) -> Array:
        return np.asarray((self.codes(points) - float(MIDDLE)) * self.step_v + self.offset_v)


def frequency(volts: Array, interval_s: float) -> float:
    """From the rising edges, each of which runs from below 40% of the swing to above 60%."""
    low, high = np.interp([0.4, 0.6], [0, 1], [volts.min(), volts.max()])
    settled = np.flatnonzero((volts < low) | (volts > high))
    is_high = volts[settled] > high
    edges = settled[1:][is_high[1:] & ~is_high[:-1]]
    return float((len(edges) - 1) / ((edges[-1] - edges[0]) * interval_s)) if len(edges) > 1 else math.inf
