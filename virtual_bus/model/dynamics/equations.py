"""The rates of all integrators and filters, as one function for the solver."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

from virtual_bus.errors import BenchError
from virtual_bus.model.combinations import BLIND_STRIDE, Combination, FormulaShape, Sum
from virtual_bus.model.courses import Source
from virtual_bus.model.dynamics.states import Filter, Integrator, State
from virtual_bus.model.shapes import Sinusoid, WaveShape
from virtual_bus.model.waveforms import Waveform
from virtual_bus.time.timeline import SECOND

Term = tuple[Callable[[float, Sequence[float]], float], Callable[[list[float]], Sequence[float]], float]
"""A rate as a function of `t` and its levels, what picks those levels out, and when its `t` is 0."""
Inputs = Mapping[Source | Filter, Waveform]
"""The waveform of each source. For each filter with a closed form, what its source settles on."""


class Equations:
    """They serve for as long as the states are the same, and only the levels of steady inputs change."""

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
        self.outline = Combination(tuple(self._outlines))
        """It has the corners and the stride of all that the rates depend on."""
        self._branching_rates = [
            (state.rate.branches, pick, start)
            for state, (_, pick, start) in zip(states, self._terms, strict=True)
            if isinstance(state, Integrator) and state.rate.branches.exist
        ]
        parts = dict.fromkeys(part for each in self._outlines for part in _parts(each, 0))
        self._branching_inputs = [
            (shape, origin)
            for shape, origin in parts
            if isinstance(shape, FormulaShape) and shape.formula.branches.exist
        ]
        self._sines = [(shape, origin) for shape, origin in parts if isinstance(shape, Sinusoid)]
        self.has_branches = bool(self._branching_rates or self._branching_inputs)

    def suit(self, states: Sequence[State], inputs: Inputs) -> bool:
        return states == self.states and _varying(inputs) == self._varying_inputs

    def rates(self, ns: float, levels: list[float]) -> list[float]:
        """`levels` holds the states, and then the level of each steady input, or anything for the others."""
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

    def branches(self, ns: float, levels: list[float]) -> list[object]:
        """The branches that are taken by the rates, and by the formulas that feed them."""
        for slot, waveform in self._varying.items():
            levels[slot] = waveform.level_at(ns)
        taken: list[object] = [
            branches.taken(ns / SECOND - start, pick(levels))
            for branches, pick, start in self._branching_rates
        ]
        for shape, origin in self._branching_inputs:
            inputs = [each.level_at(ns - origin) for each in shape.inputs]
            taken.append(shape.formula.branches.taken((ns - origin - shape.start) / SECOND, inputs))
        # A sine may pass a threshold only at its very peak, so each half between two peaks is a branch too.
        for sine, origin in self._sines:
            taken.append(((ns - origin) / sine.cycle + sine.phase / math.tau + 0.25) // 0.5)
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
            self._outlines.append(Waveform(shape=_Blind((), formula, state.name, state.start)))
        # The two spare slots make `itemgetter` give a tuple, however few the sources are.
        return formula.unchecked, itemgetter(*map(self._slot, state.sources), 0, 0), state.start / SECOND

    def _of_filter(self, own: int, state: Filter) -> Term:
        per_second, [source] = SECOND / state.lag, state.sources
        if state not in self._inputs:
            return lambda _, x: (x[0] - x[1]) * per_second, itemgetter(self._slot(source), own), 0
        if not self._inputs[source].has_memory:
            return lambda _, x: -x[0] * per_second, itemgetter(own, own), 0
        # The closed form covers what the source settles on. The remainder follows the rest of the source.
        whole, covered = (self._slot(key, has_features=False) for key in (source, state))
        return lambda _, x: (x[0] - x[1] - x[2]) * per_second, itemgetter(whole, covered, own), 0


class _Blind(FormulaShape):
    """Stands for a rate in the outline. It has only the corners that its formula's `t` gives."""

    @property
    def stride(self) -> float:
        return BLIND_STRIDE


def _parts(waveform: Waveform, origin: float) -> Iterator[tuple[WaveShape, float]]:
    """The shapes that a waveform is worked out from, each with the origin of its time."""
    shape, origin = waveform.shape, origin + waveform.origin_ns
    if shape and not isinstance(shape, _Blind):
        yield shape, origin
    if isinstance(shape, FormulaShape | Sum):
        for each in shape.inputs:
            yield from _parts(each, origin)


def _varying(inputs: Inputs) -> list[tuple[object, Waveform | None]]:
    return [(key, waveform if waveform.shape else None) for key, waveform in inputs.items()]


def _unrounded(waveform: Waveform) -> Waveform:
    """A state without a sensor's rounding, which would make the solver stop at every code."""
    return replace(waveform, resolution=None) if waveform.resolution and waveform.has_memory else waveform
