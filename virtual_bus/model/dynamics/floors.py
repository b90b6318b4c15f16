"""A state's *floor*: the error that a step may have in that state, however close to zero the state is.

Away from zero, the allowed error is a share of the state itself. A floor is derived from the state's own
history and equation, and not fixed, so a charge is as accurate in coulombs as in picocoulombs.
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
"""The factors by which an error may exceed the measured rounding: of the rates, and of the time."""
_RELENTING = 100
"""By what factor a floor rises when even the shortest step cannot keep to it."""
_COUNTED_ATTEMPTS = 400
_STAIRS_SHARE = 1e-4
"""The floor of a small state, as a share of that state, once it keeps spoiling attempts at a step.

That means that its error has failed more than a quarter of `_COUNTED_ATTEMPTS` attempts.
"""
_GOLDEN = (5**0.5 - 1) / 2
_PROBES = np.cumsum(np.sqrt([2, 3, 5, 6, 7, 10, 11]))
"""The points at which `measure_rounding` takes the rates.

They are unevenly spaced, because evenly spaced points could all have the same rounding error.
"""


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
        """By the state's index, how many of the counted attempts have failed because of its error."""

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
        """Count an attempt at a step, and raise the floor of a small state whose error keeps failing them.

        Such a state's rate is a staircase of rounding steps, as `exp(x) - 1` is while `x` leaves zero.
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
        """Measure the rounding error in each rate. A rate `a - b` is nothing else while `a` equals `b`.

        The rates are taken at times and states so close together that they should lie on a straight line. Any
        bend in that line is rounding error.
        """
        interval = max(hair(start), 1e-7 * size)
        # Each state moves by a different share, or two equal states would be rounded alike.
        shares = 1e-10 * (1 + np.arange(len(states)) * _GOLDEN % 1)
        nudges = shares * np.maximum(np.abs(states), self._sizes)
        try:
            found = [rates(start + n * interval, (states + n * nudges).tolist()) for n in _PROBES.tolist()]
        except (ValueError, ArithmeticError):
            return
        slopes = np.diff(found, axis=0) / np.diff(_PROBES)[:, None]
        # A real jump bends the line at two points, so the third largest bend is taken.
        bends = np.sort(np.abs(np.diff(slopes, axis=0)), axis=0)[-3]
        # The time is only exact to within `hair(start)`, so a rate may be off by its change in that time.
        drifts = np.median(np.abs(slopes), axis=0) * hair(start) / interval
        self._rounding = _ROUNDING_MARGIN * bends + _TIMING_MARGIN * drifts
