"""Adds up how long a dry run's steps would take, with the waits of a Tecan worklist's timers."""

from collections import deque
from collections.abc import Sequence

from sims.pipetting import timing
from sims.pipetting.ledger import Move
from sims.pipetting.wells import Point
from sims.pipetting.worklist.transfers import Transfer, Worklist


class Stopwatch:
    def __init__(self, worklist: Worklist, waste: Point) -> None:
        self.elapsed_s = 0.0
        self.timers = deque(worklist.timers)
        """The timer records that the run has not reached."""
        self._timer_started_s: dict[str, float] = {}
        self._is_acoustic = worklist.is_acoustic
        self._position = self._waste = waste

    def run_timers(self, before_row: float) -> None:
        while self.timers and self.timers[0].row < before_row:
            _, name, wait_s = self.timers.popleft()
            if wait_s is None:
                self._timer_started_s[name] = self.elapsed_s
            else:
                started_s = self._timer_started_s.get(name, self.elapsed_s)
                self.elapsed_s = max(self.elapsed_s, started_s + wait_s)

    def add_step(self, rows: Sequence[Transfer], moves: Sequence[Move], new_tip: Point | None) -> None:
        """Add the time of one step: the first channel's travel, and the slowest channel's pumping.

        `new_tip` is the place of the first tip that the step picks up, if it picks up any.
        """
        first = moves[0]
        if self._is_acoustic:
            self.elapsed_s += timing.EJECT_S + float(first.draw.volume) / timing.EJECTED_UL_S
            return
        if new_tip:
            self._go(new_tip, timing.PICK_UP_S)
        if first.draw.volume:
            self._go(first.source.mouth)
        if first.release.volume:
            self._go(first.destination.mouth if first.destination else self._waste)
        self.elapsed_s += max(map(_pumping_s, rows, moves))

    def add_drop(self) -> None:
        self._go(self._waste, timing.DROP_S)

    def _go(self, point: Point, stay_s: float = 0) -> None:
        self.elapsed_s += timing.travel_s(self._position, point) + stay_s
        self._position = point


def _pumping_s(row: Transfer, move: Move) -> float:
    """Return how long the plunger moves for one row. An air gap and each mix go both in and out."""
    both_ways = move.air_gap
    if move.mix_before:
        both_ways += row.mix_before * move.mix_before.volume
    if move.mix_after:
        both_ways += row.mix_after * move.mix_after.volume
    (drawn, in_rate, _), (released, out_rate, _) = move.draw, move.release
    return float((drawn + both_ways) / in_rate + (released + both_ways) / out_rate)
