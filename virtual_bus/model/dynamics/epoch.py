"""An epoch: the states from one change on the bench to the next, solved as far as they have been read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from virtual_bus.errors import BenchError, place
from virtual_bus.model.branches import Branch
from virtual_bus.model.combinations import Combination, Pieces, Sum
from virtual_bus.model.courses import Source
from virtual_bus.model.dynamics.equations import Equations, Inputs
from virtual_bus.model.dynamics.floors import LEAST_ERROR
from virtual_bus.model.dynamics.radau import TOLERANCE, Step
from virtual_bus.model.dynamics.states import Delay, Filter, State
from virtual_bus.model.dynamics.stepping import Stepper
from virtual_bus.model.shapes import Array, WaveShape, between, hair, tabulate
from virtual_bus.model.waveforms import Known, Waveform
from virtual_bus.time.timeline import SECOND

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
        states: tuple[State, ...],
        inputs: Mapping[Source, Waveform],
        previous: "Epoch | None",
    ) -> None:
        """`inputs` has the waveform of each source that the states read.

        Each state goes on from its level in `previous`. A new state begins at its `first_level`.
        """
        self.start = start
        self.states = states
        self.inputs = inputs
        self.is_stepping = False
        solved = [state for state in states if not isinstance(state, Delay)]
        self._indexes = {state: index for index, state in enumerate(solved)}
        self._delays = [state for state in states if isinstance(state, Delay)]
        self._settled: dict[State, Waveform] = {}
        self._recordings: dict[Delay, dict[int, Waveform]] = {
            delay: {} for delay in self._delays if inputs[delay.sources[0]].is_fleeting
        }
        """For each delay whose source cannot be worked out again later, that source in numbered chunks."""
        self._next_chunks = dict.fromkeys(self._recordings, 0)
        self._trial: list[float] = []
        """The states that the solver is trying just now."""
        self.equations: Equations | None = None
        self._stepper = self._new_stepper(solved, previous) if solved else None

    def _new_stepper(self, solved: list[State], previous: "Epoch | None") -> Stepper:
        inputs = self._with_closed_forms(solved)
        equations = previous and previous.equations
        before = (
            previous.step_at(self.start) if previous and equations and equations.states == solved else None
        )
        if not (equations and equations.suit(solved, inputs)):
            equations = Equations(solved, inputs)
        self.equations = equations
        steady = [0 if waveform.shape else waveform.level_at(0) for waveform in inputs.values()]

        def rates(ns: float, states: list[float]) -> list[float]:
            self._trial = states
            return equations.rates(ns, states + steady)

        def branches(ns: float, states: list[float]) -> list[Branch]:
            self._trial = states
            return equations.branches(ns, states + steady)

        earlier = previous.levels_at(self.start) if previous else {}
        states = np.array([earlier.get(state, state.first_level) for state in solved], float)
        sizes = np.zeros(len(solved))
        for state, settled in self._settled.items():
            index = self._indexes[state]
            states[index] -= settled.level_at(self.start)
            # Only the filter's difference from its closed form is solved for. That difference dies away, so
            # its error is measured against the size of the closed form.
            sizes[index] = _size(settled, self.start)
        # A delay's source must be known for a whole step before the step is taken.
        longest = math.inf
        if self._delays and equations.outline.is_fleeting:
            live = [delay for delay in self._delays if _is_live(self.inputs[delay.sources[0]])]
            longest = min((delay.delay / 2 for delay in live), default=math.inf)
        return Stepper(equations, rates, branches, longest, self.start, states, sizes, before)

    def _with_closed_forms(self, solved: list[State]) -> Inputs:
        """Find the filters' closed forms, and return the inputs of the equations."""
        known: Known = {}
        inputs: dict[Source | Filter, Waveform] = dict(self.inputs.items())
        for state in solved:
            if isinstance(state, Filter) and (settled := state.settled(known)):
                self._settled[state] = settled
                covered = self.inputs[state.sources[0]].settled(known) or _ZERO
                inputs[state] = replace(covered, resolution=None) if covered.resolution else covered
        return inputs

    def levels_at(self, ns: float) -> dict[State, float]:
        """The level of each integrator and filter, at a time that has been worked out."""
        step = self.step_at(ns)
        levels = dict(zip(self._indexes, step.states_at(ns).tolist(), strict=True)) if step else {}
        for state, settled in self._settled.items():
            levels[state] += settled.level_at(ns)
        return levels

    # Going on in time

    @property
    def reached(self) -> float:
        """Up to this time, everything has been worked out."""
        reached = self._stepper.reached if self._stepper else math.inf
        for delay, number in self._next_chunks.items():
            reached = min(reached, self._chunk_start(delay, number))
        return reached

    @property
    def step_count(self) -> int:
        return 1 + (len(self._stepper.steps) if self._stepper else 0)

    def go_on(self) -> None:
        """Take one more step or record one more chunk of a delay, whichever is furthest behind."""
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

    @property
    def known_until(self) -> float:
        """The latest time for which the states can be read. During a step, this is the step's start."""
        return self._stepper.reached if self._stepper and self.is_stepping else math.inf

    def closed_form(self, state: State) -> Waveform:
        """The part of a state that is not solved for. Only a filter can have one."""
        return self._settled.get(state, _ZERO)

    def waveform(self, state: State, start: float, end: float) -> Waveform:
        steps = self._steps(state, start, end)
        index = self._indexes[state]
        cubics = np.array([step.cubic[:, index] for step in steps]).T
        starts = np.array([step.start for step in steps])
        solved = Waveform(shape=_Solution(starts, [step.end for step in steps] - starts, cubics))
        if state not in self._settled:
            return solved
        settled = self._settled[state]
        if np.abs(cubics).max() <= LEAST_ERROR + TOLERANCE * _size(settled, start):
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


def _size(closed_form: Waveform, ns: float) -> float:
    """How large a closed form is at a time, or over its period if it repeats."""
    period = closed_form.shape and closed_form.shape.period
    times = [ns + period * quarter / 4 for quarter in range(4)] if period else [ns]
    return max(abs(closed_form.level_at(each)) for each in times)


def _is_live(source: Waveform) -> bool:
    return source.has_memory or source.is_fleeting


def _chunk_length(delay: Delay) -> float:
    return min(delay.delay / 2, SECOND)
