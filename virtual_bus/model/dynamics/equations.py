"""The rates of all integrators and filters, as one function for the solver."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

from virtual_bus.errors import BenchError
from virtual_bus.model.branches import Branch
from virtual_bus.model.combinations import Combination, FormulaOutline
from virtual_bus.model.courses import Source
from virtual_bus.model.dynamics.states import Filter, Integrator, State
from virtual_bus.model.waveforms import Waveform
from virtual_bus.time.timeline import SECOND

Term = tuple[Callable[[float, Sequence[float]], float], Callable[[list[float]], Sequence[float]], float]
"""One state's rate, as three things.

They are the rate's function, a function that picks its inputs out of the list of levels, and the time in
seconds at which the rate's `t` is 0.
"""
Inputs = Mapping[Source | Filter, Waveform]
"""The waveform of each source.

A filter is a key too, if its steady-state response is known without solving (its *closed form*). Its entry is
the waveform on which its source settles. Its state is then only its difference from the closed form.
"""


class Equations:
    """The equations are reused in later epochs, as long as only the levels of steady inputs change."""

    def __init__(self, states: Sequence[State], inputs: Inputs) -> None:
        self.states = states
        self._varying_inputs = _varying(inputs)
        # The rates read one list of levels: the states, and then a slot for each input.
        slots = {key: len(states) + place for place, key in enumerate(inputs)}
        plain = {state.waveform: index for index, state in enumerate(states) if state not in inputs}
        self._slots = {key: plain.get(_unrounded(inputs[key]), slot) for key, slot in slots.items()}
        self._inputs = inputs
        self._varying: dict[int, Waveform] = {}
        self._outlines: list[Waveform] = []
        self._terms = [
            self._of_filter(index, state) if isinstance(state, Filter) else self._of_integrator(state)
            for index, state in enumerate(states)
        ]
        self.outline = Combination(tuple(dict.fromkeys(self._outlines)))
        """A shape that tells the solver when the rates' inputs may jump or bend, and its longest step."""
        self._branching_rates = [
            (state.rate.branches, pick, start)
            for state, (_, pick, start) in zip(states, self._terms, strict=True)
            if isinstance(state, Integrator) and state.rate.branches.exist
        ]
        self.has_branches = bool(self._branching_rates) or self.outline.has_branches

    def suit(self, states: Sequence[State], inputs: Inputs) -> bool:
        return states == self.states and _varying(inputs) == self._varying_inputs

    def rates(self, ns: float, levels: list[float]) -> list[float]:
        """Each state's rate per second, at the time `ns`.

        `levels` holds the states, and then a slot for each input. The caller fills in the steady inputs, and
        this method fills in those that vary.
        """
        for slot, waveform in self._varying.items():
            levels[slot] = waveform.level_at(ns)
        t = ns / SECOND
        try:
            rates = [rate(t - start, pick(levels)) for rate, pick, start in self._terms]
            if math.isfinite(sum(rates)):
                return rates
        except (ArithmeticError, ValueError):
            pass
        # The formula that has failed is worked out again, to raise an error that names it.
        for state, (rate, pick, start) in zip(self.states, self._terms, strict=True):
            if isinstance(state, Integrator):
                state.rate(t - start, pick(levels), state.name)
            elif not math.isfinite(rate(0, pick(levels))):
                raise BenchError(f"{state.name}: its source is not a finite number")
        raise OverflowError("the rates overflow")

    def branches(self, ns: float, levels: list[float]) -> list[Branch]:
        """The branches that are taken by the rates, and by all that feeds them."""
        taken = self.outline.branches(ns)
        if self._branching_rates:
            for slot, waveform in self._varying.items():
                levels[slot] = waveform.level_at(ns)
            for branches, pick, start in self._branching_rates:
                taken += branches.taken(ns / SECOND - start, pick(levels))
        return taken

    def _slot(self, key: Source | Filter, *, has_features: bool = True) -> int:
        slot, waveform = self._slots[key], _unrounded(self._inputs[key])
        if waveform.shape and slot >= len(self.states):
            self._varying[slot] = waveform
            if has_features:
                self._outlines.append(waveform)
        return slot

    def _of_integrator(self, state: State) -> Term:
        assert isinstance(state, Integrator)
        formula = state.rate
        if formula.uses_time or (formula.can_jump and any(self._inputs[s].shape for s in state.sources)):
            self._outlines.append(Waveform(shape=FormulaOutline((), formula, state.name, state.start)))
        # The two spare slots make `itemgetter` give a tuple, however few the sources are.
        return formula.unchecked, itemgetter(*map(self._slot, state.sources), 0, 0), state.start / SECOND

    def _of_filter(self, own: int, state: Filter) -> Term:
        per_second, [source] = SECOND / state.lag, state.sources
        if state not in self._inputs:
            return lambda _, x: (x[0] - x[1]) * per_second, itemgetter(self._slot(source), own), 0
        if not self._inputs[source].has_memory:
            return lambda _, x: -x[0] * per_second, itemgetter(own, own), 0
        # The closed form covers what the source settles on. The remainder follows the rest of the source.
        # The solver does not stop at a periodic source's edges, as a fast source would cost many steps.
        repeats = bool(self._inputs[state].period_s)
        whole, covered = (self._slot(key, has_features=not repeats) for key in (source, state))
        return lambda _, x: (x[0] - x[1] - x[2]) * per_second, itemgetter(whole, covered, own), 0


def _varying(inputs: Inputs) -> list[tuple[object, Waveform | None]]:
    return [(key, waveform if waveform.shape else None) for key, waveform in inputs.items()]


def _unrounded(waveform: Waveform) -> Waveform:
    """Remove a sensor's rounding from a waveform that depends on a state.

    Otherwise the solver would stop each time that the rounded level changes.
    """
    return replace(waveform, resolution=None) if waveform.resolution and waveform.has_memory else waveform
