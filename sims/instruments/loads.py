"""A load whose current is a formula of its voltage, and the search for a source's operating point on it.

The curve may be flat or may step, but it must not fall, because a falling curve can cross a level twice.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Self

from sims.instruments.base import tidy
from sims.instruments.source import OperatingPoint, Source
from virtual_bus.errors import BenchError, place
from virtual_bus.time.timeline import SECOND

if TYPE_CHECKING:
    from virtual_bus.model.cells import Cell
    from virtual_bus.model.formulas import Formula

_FIRST_STEP_VOLTS = 0.125
_CLOSE_ENOUGH = 1e-14
"""A bisection ends when its interval is within this share of the voltage, plus `_CLOSE_ENOUGH_VOLTS`."""
_CLOSE_ENOUGH_VOLTS = 1e-18
_ROUNDING = 1e-9
"""A fall of less than this share of the current, plus `_ROUNDING_AMPS`, is put down to rounding."""
_ROUNDING_AMPS = 1e-13
_PROBES = (0, 0.25, 0.5, 0.75)
"""The shares of a forced voltage at which the curve is also looked at, to see whether it falls."""
HIGHEST_LOAD_VOLTS = 1000
"""How far a load, such as a battery, may pull up the terminals of a supply."""


class LoadCurve:
    """A load at one instant. A positive current flows from the instrument into the load."""

    def __init__(self, option: str, amps_at: Callable[[float], float]) -> None:
        self._option = option
        self._amps_at = amps_at
        self._seen: dict[float, float] = {}

    def force_voltage(self, volts: float, most_amps: float, most_volts: float) -> OperatingPoint:
        """Hold a voltage with a source that can also sink, and can swing to ±`most_volts` in compliance."""
        amps = self._probed(volts)
        if abs(amps) <= most_amps:
            return OperatingPoint(volts, amps)
        limit = math.copysign(most_amps, amps)
        found = self._volts_for(limit, volts, -most_volts, most_volts)
        if found is None:
            raise self._error(
                f"the current exceeds the compliance of {most_amps:g} A at every voltage within"
                f" ±{most_volts:g} V; raise the compliance, or give the load a resistance in parallel"
            )
        return OperatingPoint(found, tidy(limit), limited=True)

    def force_current(self, amps: float, most_volts: float) -> OperatingPoint:
        """Drive a current, as far as the voltage limit allows."""
        found = self._volts_for(amps, 0, -most_volts, most_volts)
        if found is not None:
            return OperatingPoint(found, amps)
        volts = tidy(math.copysign(most_volts, amps - self.amps(0)))
        if math.isinf(drawn := self.amps(volts)):
            raise self._overflow(volts)
        return OperatingPoint(volts, tidy(drawn), limited=True)

    def supply(self, volts: float, most_amps: float) -> OperatingPoint:
        """Hold a voltage with a supply, which can neither sink a current nor go below 0 V."""
        amps = self._probed(volts)
        if amps > most_amps:
            return OperatingPoint(self._volts_for(most_amps, volts, 0, volts) or 0.0, most_amps, limited=True)
        if amps >= 0:
            return OperatingPoint(volts, amps)
        found = self._volts_for(0, volts, volts, HIGHEST_LOAD_VOLTS)
        if found is None:
            raise self._error(
                f"the load feeds the supply at every voltage up to {HIGHEST_LOAD_VOLTS} V, and a supply"
                " cannot sink; write the current into the load as positive"
            )
        return OperatingPoint(found)

    def left_open(self, lowest_volts: float, highest_volts: float) -> OperatingPoint:
        """The voltage at which the load draws no current, or 0 V if there is none between these limits."""
        return OperatingPoint(self._volts_for(0, 0, lowest_volts, highest_volts) or 0.0)

    def mirrored(self) -> "LoadCurve":
        """The same load with its leads swapped."""
        return LoadCurve(self._option, lambda volts: -self._amps_at(-volts))

    def amps(self, volts: float) -> float:
        if volts not in self._seen:
            try:
                self._seen[volts] = self._amps_at(volts)
            except BenchError as error:
                raise self._error(f"at v = {volts:g}, {error}") from None
            if math.isnan(self._seen[volts]):
                raise self._overflow(volts)
        return self._seen[volts]

    def _probed(self, volts: float) -> float:
        """The current at a voltage. Raise an error if the curve falls at the `_PROBES` on the way there."""
        for share in _PROBES:
            self.amps(share * volts)
        amps = self.amps(volts)
        self._refuse_a_fall()
        return tidy(amps)

    def _volts_for(self, amps: float, start: float, lowest: float, highest: float) -> float | None:
        """The voltage nearest to `start` at which the curve reaches a current, or None if it never does."""
        if self.amps(start) == amps:
            return tidy(start)
        direction = 1 if self.amps(start) < amps else -1

        def is_reached(volts: float) -> bool:
            return self.amps(volts) >= amps if direction > 0 else self.amps(volts) <= amps

        short = start
        for past in _strides(start, highest if direction > 0 else lowest):
            if is_reached(past):
                break
            short = past
        else:
            self._refuse_a_fall()
            return None
        # Bisection is used because it needs no slope, so a step or a flat stretch cannot mislead it.
        while abs(past - short) > _CLOSE_ENOUGH * abs(past) + _CLOSE_ENOUGH_VOLTS:
            middle = (short + past) / 2
            if is_reached(middle):
                past = middle
            else:
                short = middle
        self._refuse_a_fall()
        # A jump to an infinite current is an overflow in the formula, and not a real step in the curve.
        if math.isinf(self.amps(past)) or math.isinf(self.amps(short)):
            raise self._overflow(past)
        return tidy(round(past, 17))

    def _refuse_a_fall(self) -> None:
        for (left, before), (right, after) in pairwise(sorted(self._seen.items())):
            if after < before and not math.isclose(after, before, rel_tol=_ROUNDING, abs_tol=_ROUNDING_AMPS):
                raise self._error(
                    f"the current falls from {before:g} A at {left:g} V to {after:g} A at {right:g} V;"
                    " write the current into the load, which must not fall as v rises"
                )

    def _overflow(self, volts: float) -> BenchError:
        return self._error(f"the formula overflows at v = {volts:g}; keep the argument of exp below 709")

    def _error(self, problem: str) -> BenchError:
        return BenchError(f"{self._option}: {problem}")


def _strides(start: float, end: float) -> Iterator[float]:
    """Voltages from `start` to `end`, in steps that double.

    If the way crosses 0 V, then 0 V is one of the voltages. This lets a search end there, without
    evaluating a formula that has no result below 0 V.
    """
    for stop in (0, end) if start * end < 0 else (end,):
        step = _FIRST_STEP_VOLTS
        while step < abs(stop - start):
            yield start + math.copysign(step, stop - start)
            step *= 2
        yield stop
        start = stop


class LoadedSource(Source):
    """A source whose loads may be given as formulas, in options. A subclass defines `load_options`."""

    _loads_began_ns: int | None = None
    """The time at which a formula's `t` is 0. A power cycle does not move it."""

    def load_options(self) -> dict[str, tuple[str, ...]]:
        """The name of each option that may hold a formula, with the values that the formula replaces."""
        raise NotImplementedError

    def take_over_from(self, predecessor: Self) -> None:
        super().take_over_from(predecessor)
        self._loads_began_ns = predecessor._loads_began_ns

    def after_power_on(self) -> None:
        super().after_power_on()
        if self._loads_began_ns is None:
            self._loads_began_ns = self.device_runner.timeline.ns
        for option in self._load_formulas:
            self._refuse_two_loads(option)

    def load_curve(self, option: str) -> LoadCurve | None:
        """The load that an option describes, as it is now, or None if the option was not given."""
        if option not in self._load_formulas:
            return None
        self._refuse_two_loads(option)
        formula, cells = self._load_formulas[option]
        t = 0.0
        if formula.uses_time and self._loads_began_ns is not None:
            t = (self.device_runner.timeline.moment() - self._loads_began_ns) / SECOND
        # Each value is read once, since noise that differed at each voltage would make the curve fall.
        levels = [cell.level() for cell in cells]
        return LoadCurve(option, lambda volts: formula(t, [volts, *levels], finite=False))

    def sources_of_options(self) -> dict[str, list[str]]:
        formulas = self._load_formulas.items()
        return {option: [cell.name for cell in cells] for option, (_, cells) in formulas if cells}

    def can_change_unprompted(self) -> bool:
        formulas = (formula for formula, _ in self._load_formulas.values())
        return super().can_change_unprompted() or any(each.uses_time or each.names for each in formulas)

    @cached_property
    def _load_formulas(self) -> "dict[str, tuple[Formula, list[Cell]]]":
        """The formula of each option that was given, with the values that the formula reads."""
        formulas = {}
        for option in self.load_options():
            if text := getattr(self, option, ""):
                from virtual_bus.model.formulas import Formula

                with place(option):
                    formula = Formula(text, variables=("v",))
                    formulas[option] = formula, self.device_runner.values.store.cells_of(formula)
        return formulas

    def _refuse_two_loads(self, option: str) -> None:
        for value in self.load_options()[option]:
            if self.is_set(value):
                raise BenchError(f"{option} and {value} both describe the load; put all of it in {option}")
