"""One channel of an oscilloscope's acquisition. It is sampled only when read, with any number of points."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from virtual_bus.model.waveforms import Array, Waveform

PARTS = 1000
"""An acquisition's progress is counted in this many parts, since the number of points is chosen later."""
MIDDLE = 1 << 15
"""The 16-bit code for the middle of the screen."""
CODES_A_BYTE_STEP = 256
"""How many 16-bit codes make one step of an 8-bit code."""
CLIPPED = 127 * CODES_A_BYTE_STEP
"""How far from the middle the codes clip."""


@dataclass
class Record:
    origin_s: float
    """The time of the first point, counted from the trigger."""
    duration_s: float
    range_v: float
    offset_v: float
    averages: int
    """How many acquisitions are averaged. Above 1, all 16 bits of a code are used; at 1, the upper eight."""
    start_s: float = 0
    """The simulated time of the first point."""
    seen: list[tuple[slice, Waveform]] = field(default_factory=list)
    """Each slice of the `PARTS` parts that has been acquired, with the input as it was at that time."""
    _codes: NDArray[np.uint16] | None = None
    _codes_points: int = 0

    @property
    def step_v(self) -> float:
        """The voltage of one step of a 16-bit code."""
        return self.range_v / (1 << 16)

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

    def codes(self, points: int) -> NDArray[np.uint16]:
        """The record as codes. They are kept, so that reading the record again gives the same noise."""
        if self._codes is not None and self._codes_points == points:
            return self._codes
        codes = np.empty(self.reached(points), np.uint16)
        interval_s = self.duration_s / points
        # `grain` is the number of 16-bit codes in one step of the result. Levels are rounded to whole steps.
        grain = 1 if self.averages > 1 else CODES_A_BYTE_STEP
        for part, signal in self.seen:
            first = math.ceil(part.start * points / PARTS)
            stop = math.ceil(part.stop * points / PARTS)
            levels = signal.scaled(1 / (grain * self.step_v), -self.offset_v / (grain * self.step_v))
            steps = levels.averaged(self.averages).samples(
                self.start_s + first * interval_s, interval_s, stop - first
            )
            # The arithmetic is in place, because a record can have a million points.
            np.rint(steps, out=steps).clip(-CLIPPED / grain, CLIPPED / grain, out=steps)
            steps += MIDDLE / grain
            codes[first:stop] = steps
        codes *= grain
        self._codes = codes
        self._codes_points = points
        return codes

    def volts(self, points: int) -> Array:
        return np.asarray((self.codes(points) - float(MIDDLE)) * self.step_v + self.offset_v)
