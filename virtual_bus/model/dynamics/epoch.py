"""The states from one change on the bench to the next, worked out as far as anyone has asked."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from virtual_bus.errors import BenchError, place
from virtual_bus.model.combinations import BLIND_STRIDE, Combination, FormulaShape, Pieces, Sum
from virtual_bus.model.courses import Source
from virtual_bus.model.dynamics.radau import LEAST_ERROR, TOLERANCE, Step
from virtual_bus.model.dynamics.states import Delay, Filter, Integrator, State
from virtual_bus.model.dynamics.stepping import Stepper
from virtual_bus.model.shapes import Array, WaveShape, between, hair, tabulate
from virtual_bus.model.waveforms import Known, Waveform
from virtual_bus.time.timeline import SECOND

Rate = Callable[[float, list[float]], float]
Inputs = Mapping[Source, Waveform]

_ZERO = Waveform()
_MOST_RECORDED_POINTS = 1 << 16


class Forgotten(BenchError):
    def __init__(self, state: State) -> None:
        super().__init__(f"{state.name}: its past is not kept that far back; look at a shorter stretch of it")


@dataclass(frozen=True, eq=False)
class _Solution(WaveShape):
    """One state along some of the solver's steps."""

    starts: Array
    sizes: Array
    cubics: Array

    def at(self, ns: Array) -> Array:
        index = np.maximum(self.starts.searchsorted(ns, "right") - 1, 0)
        share = ((ns - self.starts[index]) / self.sizes[index]).clip(0, 1)
        level, slope, square, cube = (row[index] for row in self.cubics)
        return np.asarray(level + share * (slope + share * (square + share * cube)))

    def level(self, ns: float) -> float:
        return float(self.at(np.array([ns])).item())

    def corners(self, start: float, end: float) -> Array:
        return between(self.starts, start, end)


class Epoch:
    def __init__(
        self,
        start: int,
        levels: Mapping[State, float],
        inputs: Inputs,
        previous: "Epoch | None",
    ) -> None:
        """`levels` holds every state, with its level at the start. `inputs` has all their sources."""
        self.start = start
        self.states = tuple(levels)
        self.inputs = inputs
        self.is_stepping = False
        self._known: Known = {}
        self._indexes = {
            state: index for index, state in enumerate(s for s in levels if not isinstance(s, Delay))
        }
        self._settled: dict[State, Waveform] = {
            state: settled
            for state in levels
            if isinstance(state, Filter) and (settled := state.settled(self._known))
        }
        self._recordings: dict[Delay, dict[int, Waveform]] = {
            state: {} for state in levels if isinstance(state, Delay) and inputs[state.sources[0]].is_fleeting
        }
        """For each delay whose source cannot be worked out again later, that source in numbered chunks."""
        self._next_chunks = dict.fromkeys(self._recordings, 0)
        self._trial: list[float] = []
        """The states that the solver is trying just now."""
        self._stepper = self._new_stepper(levels, previous) if self._indexes else None

    # The equations

    def _new_stepper(self, levels: Mapping[State, float], previous: "Epoch | None") -> Stepper:
        # The rates read their levels from one list: the states, and then the other waveforms.
        self._slots = {state.waveform: i for state, i in self._indexes.items() if state not in self._settled}
        self._constants: list[float] = []
        """A level for each slot after the states. Those in `_varying` are filled in for each call."""
        self._varying: list[tuple[int, Waveform]] = []
        self._outlines: list[Waveform] = []
        self._rates = [
            self._integrator_rate(state) if isinstance(state, Integrator) else self._filter_rate(state)  # type: ignore[arg-type]
            for state in self._indexes
        ]
        settled = [self._settled.get(state, _ZERO).level_at(self.start) for state in self._indexes]
        states = np.array([levels[state] for state in self._indexes]) - settled
        # A filter's remainder dies away, so its error is measured against the signal that it started with.
        sizes = np.where([state in self._settled for state in self._indexes], np.hypot(states, settled), 0)
        # A delay's source must be known for a whole step before the step is taken.
        delays = [s for s in levels if isinstance(s, Delay) and _is_live(self.inputs[s.sources[0]])]
        is_fed_back = any(each.is_fleeting for each in self._outlines)
        longest = min((delay.delay / 2 for delay in delays if is_fed_back), default=math.inf)
        before = previous.step_at(self.start) if previous and previous.states == self.states else None
        names = [state.name for state in self._indexes]
        outline = Combination(tuple(self._outlines))
        return Stepper(names, self._all_rates, outline, longest, self.start, states, sizes, before)

    def _slot(self, waveform: Waveform, *, has_features: bool = True) -> int:
        if waveform.has_memory:  # A sensor's rounding would make the solver stop at every code.
            waveform = replace(waveform, resolution=None) if waveform.resolution else waveform
        if waveform not in self._slots:
            slot = self._slots[waveform] = len(self._indexes) + len(self._constants)
            self._constants.append(0 if waveform.shape else waveform.level_at(0))
            if waveform.shape:
                self._varying.append((slot, waveform))
        slot = self._slots[waveform]
        if has_features and waveform.shape and slot >= len(self._indexes):
            self._outlines.append(waveform)
        return slot

    def _integrator_rate(self, state: Integrator) -> Rate:
        formula, name, start = state.rate, state.name, state.start
        inputs = [self.inputs[source] for source in state.sources]
        # The two spare slots make `itemgetter` give a tuple, however few the inputs are.
        pick = itemgetter(*map(self._slot, inputs), 0, 0)
        if formula.uses_time or (formula.can_jump and any(each.shape for each in inputs)):
            self._outlines.append(Waveform(shape=_Blind((), formula, name, start)))
        return lambda ns, levels: formula((ns - start) / SECOND, pick(levels), name)

    def _filter_rate(self, state: Filter) -> Rate:
        own, per_second = self._indexes[state], SECOND / state.lag
        source = self.inputs[state.sources[0]]
        if state not in self._settled:
            slot = self._slot(source)
            return lambda _, levels: (levels[slot] - levels[own]) * per_second
        if not source.has_memory:
            return lambda _, levels: -levels[own] * per_second
        # The closed form covers what the source settles on. The remainder follows the rest of the source.
        source = replace(source, resolution=None)
        whole = self._slot(source, has_features=False)
        covered = self._slot(source.settled(self._known) or _ZERO, has_features=False)
        return lambda _, levels: (levels[whole] - levels[covered] - levels[own]) * per_second

    def _all_rates(self, ns: float, states: list[float]) -> list[float]:
        self._trial = states
        levels = states + self._constants
        for slot, waveform in self._varying:
            levels[slot] = waveform.level_at(ns)
        return [rate(ns, levels) for rate in self._rates]

    # Going on in time

    @property
    def reached(self) -> float:
        """Up to this time, everything has been worked out."""
        recorded = (self._chunk_start(delay, number) for delay, number in self._next_chunks.items())
        return min([self._stepper.reached if self._stepper else math.inf, *recorded])

    @property
    def step_count(self) -> int:
        return 1 + (len(self._stepper.steps) if self._stepper else 0)

    def go_on(self) -> None:
        """Work a little more out, where least has been."""
        reached = self.reached
        for delay, number in self._next_chunks.items():
            if self._chunk_start(delay, number) == reached:
                self._chunk(delay, number)
                return
        self._step_past(reached)

    def _step_past(self, ns: float) -> None:
        stepper = self._stepper
        while stepper and stepper.reached <= ns:
            self.is_stepping = True
            try:
                stepper.step()
            finally:
                self.is_stepping = False

    def step_at(self, ns: float) -> Step | None:
        return self._stepper.step_at(ns) if self._stepper and self._stepper.steps else None

    def forget(self, before: float, kept_steps: int) -> None:
        """Drop what lies before a time, apart from this many of the latest steps."""
        if self._stepper and len(steps := self._stepper.steps) > 2 * kept_steps:
            del steps[: sum(step.end < before for step in steps[:-kept_steps])]
        for delay, chunks in self._recordings.items():
            while len(chunks) > kept_steps and self._chunk_start(delay, next(iter(chunks)) + 1) < before:
                del chunks[next(iter(chunks))]

    # Integrators and filters

    def level(self, state: State, ns: float) -> float:
        stepper = self._stepper
        assert stepper
        if self.is_stepping and ns > stepper.reached + hair(stepper.reached) / 2:
            level = self._trial[self._indexes[state]]
        else:
            level = self._steps(state, ns, ns)[0].state_at(self._indexes[state], ns)
        return level + self._settled[state].level_at(ns) if state in self._settled else level

    def _steps(self, state: State, start: float, end: float) -> Sequence[Step]:
        stepper = self._stepper
        assert stepper
        if not stepper.steps or (end > stepper.reached and not self.is_stepping):
            self._step_past(end)
        if stepper.steps[0].start > max(start, self.start):
            raise Forgotten(state)
        return stepper.steps_between(start, end)

    def stride(self, state: State) -> float:
        return self._settled.get(state, _ZERO).stride

    def settled(self, state: State) -> Waveform | None:
        return self._settled.get(state)

    def waveform(self, state: State, start: float, end: float) -> Waveform:
        steps = self._steps(state, start, end)
        index = self._indexes[state]
        cubics = np.array([step.cubic[:, index] for step in steps]).T
        starts = np.array([step.start for step in steps])
        solved = Waveform(shape=_Solution(starts, [step.end for step in steps] - starts, cubics))
        if state not in self._settled:
            return solved
        settled = self._settled[state]
        size = abs(settled.offset) + (abs(settled.gain) if settled.shape else 0)
        if np.abs(cubics).max() <= LEAST_ERROR + TOLERANCE * size:
            return settled
        return Sum((settled, solved)).waveform()

    # Delays

    def source_of(self, delay: Delay, start: float, end: float) -> Waveform:
        """The source of a delay, for a stretch of this epoch."""
        if delay not in self._recordings:
            return self.inputs[delay.sources[0]]
        length = _chunk_length(delay)
        numbers = range(int((start - self.start) // length), int((end - self.start) // length) + 1)
        return Pieces.of(
            [(self._chunk_start(delay, number), self._chunk(delay, number)) for number in numbers]
        )

    def _chunk_start(self, delay: Delay, number: int) -> float:
        return self.start + number * _chunk_length(delay)

    def _chunk(self, delay: Delay, number: int) -> Waveform:
        chunks, source = self._recordings[delay], self.inputs[delay.sources[0]]
        while (new := self._next_chunks[delay]) <= number:
            span = self._chunk_start(delay, new), self._chunk_start(delay, new + 1)
            with place(delay.name):
                curve = tabulate(source.at, Combination((source,)), *span, most=_MOST_RECORDED_POINTS)
            low, high = curve.bounds
            chunks[new] = Waveform(low) if low == high else Waveform(shape=curve)
            self._next_chunks[delay] = new + 1
        if number not in chunks:
            raise Forgotten(delay)
        return chunks[number]


class _Blind(FormulaShape):
    """Stands for a rate in the solver's outline. It has only the corners that its formula's `t` gives."""

    @property
    def stride(self) -> float:
        return BLIND_STRIDE


def _is_live(source: Waveform) -> bool:
    return source.has_memory or source.is_fleeting


def _chunk_length(delay: Delay) -> float:
    return min(delay.delay / 2, SECOND)
