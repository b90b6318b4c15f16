"""A fault's `when`: a formula that must hold for the fault to act."""

import math

from virtual_bus.errors import BenchError, quote
from virtual_bus.model.formulas import Formula
from virtual_bus.model.store import Store
from virtual_bus.time.timeline import SECOND, Timeline

INTERVAL = SECOND // 100
"""How often, in nanoseconds, `when` is tested for a fault that needs no message, such as a power cycle."""


class Condition:
    def __init__(self, text: str, store: Store, timeline: Timeline, reader: str) -> None:
        """Parse the formula, and raise `BenchError` if it names a value that the bench lacks.

        `reader` is the name of the random streams from which the formula's values draw their noise.
        """
        self._text = text
        self._evaluate = store.evaluator(Formula(text))
        self._timeline = timeline
        self._reader = reader
        self._is_being_tested = False

    def holds(self) -> bool:
        # Reading a value may make its model ask whether this same fault triggers, which leads back here. The
        # answer is then no, so the formula sees the value as it is without the fault.
        if self._is_being_tested:
            return False
        timeline = self._timeline
        # The formula draws noise from its own random streams, so it does not change any reply's noise.
        outer, timeline.follower = timeline.follower, self._reader
        self._is_being_tested = True
        try:
            result = self._evaluate()
        finally:
            self._is_being_tested = False
            timeline.follower = outer
        if math.isnan(result):
            raise BenchError(f"the formula {quote(self._text)} has no result")
        return bool(result)
