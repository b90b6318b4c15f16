"""A fault's `when`: a formula that must hold for the fault to act."""

import math

from virtual_bus.errors import BenchError, quote
from virtual_bus.model.formulas import Formula
from virtual_bus.model.store import Store
from virtual_bus.time.timeline import SECOND, Timeline

INTERVAL = SECOND // 100
"""How often the condition of a fault that needs no message is tested, in nanoseconds."""


class Condition:
    def __init__(self, text: str, store: Store, timeline: Timeline, reader: str) -> None:
        """Raise if the formula names a value that the bench lacks. `reader` names its streams of noise."""
        self._text = text
        self._evaluate = store.evaluator(Formula(text))
        self._timeline = timeline
        self._reader = reader
        self._is_being_tested = False

    def holds(self) -> bool:
        # A model's own fault may alter a value that the formula reads. The formula gets the unaltered value.
        if self._is_being_tested:
            return False
        timeline = self._timeline
        # With streams of its own, the formula does not change the noise in any reply.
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
