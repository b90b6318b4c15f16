"""The error that a step may have in each state, however close to zero that state is.

Elsewhere an error is measured against the state itself. A floor is taken from the state's own history and
equation, and so a charge is as accurate in coulombs as in picocoulombs.
"""

from collections import Counter

import numpy as np

from virtual_bus.model.dynamics.radau import TOLERANCE, Attempt, Jacobian, Rates
from virtual_bus.model.shapes import Array, hair
from virtual_bus.time.timeline import SECOND

LEAST_ERROR = 1e-30
"""The floor of a state that has never left zero."""
_SHARE_OF_PEAK = 1e-14
_MOST_CONCESSION = 1e-12
"""The most that a floor is raised because the solver cannot keep to it."""
_ROUNDING_MARGIN = 1e4
_TIMING_MARGIN = 100
"""By what factors the error may exceed what the rounding of numbers, and that of the time, would explain."""
_RELENTING = 100
"""By what factor a floor rises when even the shortest step cannot keep to it."""
_COUNTED_ATTEMPTS = 400
_STAIRS_SHARE = 1e-4
"""The share of a small state that its floor becomes, if it spoils a quarter of that many attempts."""
_GOLDEN = (5**0.5 - 1) / 2
_PROBES = np.cumsum(np.sqrt([2, 3, 5, 6, 7, 10, 11]))
"""Where along a line the rates are taken. At even distances, all could be rounded alike."""


class Floors:
    def __init__(self, states: Array, sizes: Array) -> None:
        """`sizes` holds, for each filter, the size of the closed form to which its state is added."""
        self._sizes = sizes
        self.lasting = LEAST_ERROR + TOLERANCE * sizes + _SHARE_OF_PEAK * np.abs(states)
        """The floors, apart from what rounding adds."""
        self._for_stairs = np.zeros(len(states))
        self._rounding: Array | None = None
        """By how much each rate may be off, once its rounding has been measured."""
        self._attempts = 0
        self._spoilt: Counter[int] = Counter()
        """How many of those attempts each state has spoilt, by its index."""

    def reach(self, magnitudes: Array) -> None:
        """Note how large the states have become, or are about to."""
        np.maximum(self.lasting, _SHARE_OF_PEAK * magnitudes, out=self.lasting)

    def for_step(self, size: float, jacobian: Jacobian) -> Array:
        floors = self.lasting + self._for_stairs
        if self._rounding is not None:
            # A state gathers its rate's error for a whole step, or for its time constant if that is shorter.
            floors += np.minimum(self._rounding / (SECOND / size + jacobian.own_rates), _MOST_CONCESSION)
        return np.asarray(floors)

    def may_rise(self, index: int, states: Array) -> bool:
        """Whether a state is so small that a higher floor would allow it a greater error."""
        return bool(self.lasting[index] + TOLERANCE * abs(states[index]) < _MOST_CONCESSION)

    def relent(self, index: int) -> None:
        """Raise the floor of a state for which even the shortest step is too long."""
        self.lasting[index] = min(_RELENTING * self.lasting[index], _MOST_CONCESSION)

    def count(self, tried: Attempt, states: Array) -> None:
        """Count an attempt, and raise the floor of a small state that keeps spoiling them.

        Such a state's rate climbs by one rounding at a time, as `exp(x) - 1` does while `x` leaves zero.
        """
        self._attempts += 1
        if not tried.error <= 1:
            self._spoilt[tried.worst] += 1
        if self._attempts < _COUNTED_ATTEMPTS:
            return
        for index, spoilt in self._spoilt.items():
            if spoilt > _COUNTED_ATTEMPTS / 4:
                self._for_stairs[index] = min(_STAIRS_SHARE * abs(states[index]), _MOST_CONCESSION)
        self.restart_count()

    def restart_count(self) -> None:
        """Called when a real jump has been found, which explains the attempts that were spoilt."""
        self._attempts = 0
        self._spoilt.clear()

    def measure_rounding(self, rates: Rates, start: float, size: float, states: Array) -> None:
        """Find how much of each rate is rounding, as all of `a - b` is while `a` and `b` are equal.

        The rates are taken along a line so short that they should be straight. What bends them is rounding.
        """
        interval = max(hair(start), 1e-7 * size)
        # Each state moves by another share, or two equal states would be rounded alike.
        shares = 1e-10 * (1 + np.arange(len(states)) * _GOLDEN % 1)
        nudges = shares * np.maximum(np.abs(states), self._sizes)
        try:
            found = [rates(start + n * interval, (states + n * nudges).tolist()) for n in _PROBES.tolist()]
        except (ValueError, ArithmeticError):
            return
        slopes = np.diff(found, axis=0) / np.diff(_PROBES)[:, None]
        # A real jump bends the line at two points, so the third largest bend is taken.
        bends = np.sort(np.abs(np.diff(slopes, axis=0)), axis=0)[-3]
        # The time itself is only known to a hair.
        drifts = np.median(np.abs(slopes), axis=0) * hair(start) / interval
        self._rounding = _ROUNDING_MARGIN * bends + _TIMING_MARGIN * drifts
