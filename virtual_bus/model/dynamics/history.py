"""All of a bench's states, through the epochs that have passed and the one that is under way."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import TypeVar

import numpy as np

from virtual_bus.errors import BenchError
from virtual_bus.model.branches import Branch
from virtual_bus.model.combinations import Pieces
from virtual_bus.model.courses import Source
from virtual_bus.model.dynamics.epoch import Epoch, Forgotten
from virtual_bus.model.dynamics.radau import TOLERANCE
from virtual_bus.model.dynamics.states import Delay, Filter, State
from virtual_bus.model.loops import Unsolved
from virtual_bus.model.reading import Reader
from virtual_bus.model.shapes import Array, hair
from virtual_bus.model.waveforms import Derived, Known, Waveform
from virtual_bus.time.timeline import SECOND, Timeline

T = TypeVar("T")

_MOST_STATES = 500
_KEPT_STEPS = 5000
"""How many steps are kept for instruments that look back, besides those that a delay needs."""
_USUAL_SHARE = 0.25
"""By what share a state's slope may differ from its mean slope, and not count as sudden."""
_START = attrgetter("start")


class History:
    def __init__(
        self, timeline: Timeline, reader: Reader, failed: Callable[[str, Exception], object]
    ) -> None:
        """`failed` takes the name of a state, as DEVICE.VALUE, and what went wrong as time moved."""
        self._timeline = timeline
        self._reader = reader
        self._failed = failed
        self._states: dict[State, None] = {}
        self._sources: list[Source] | None = None
        self._epochs: list[Epoch] = []
        self._past_steps = 0
        """The steps of all epochs but the last."""
        self._proposed: Epoch | None = None
        """The epoch that begins when time next moves, unless the bench changes again before then."""
        self._working: Epoch | None = None
        """The epoch that is being worked out just now. Any state that is read is then read for the solver."""
        self._failure: BenchError | None = None
        self._last_levels: dict[State, float] = {}
        """Where the states were when the solver gave up."""

    # Which states there are

    def add(self, state: State) -> None:
        if len(self._states) >= _MOST_STATES:
            raise BenchError(f"a bench holds at most {_MOST_STATES} values with state")
        shape = _Delayed if isinstance(state, Delay) else _Solved
        state.waveform = Waveform(shape=shape(self, state))
        self._states[state] = None
        self._regroup()

    def remove(self, state: State) -> None:
        del self._states[state]
        self._regroup()

    def _regroup(self) -> None:
        self._sources = None
        self._timeline.before_moving = self._move if self._states else None
        if self._failure:  # The user has changed the plant, so the other states go on from where they were.
            for state in self._states.keys() & self._last_levels:
                state.start, state.first_level = self._timeline.ns, self._last_levels[state]
        if self._failure or not self._states:
            self._failure = self._proposed = None
            self._epochs.clear()
            self._past_steps = 0

    def settle(self) -> None:
        """Give each new filter and delay the level that its source has now."""
        new = [state for state in self._states if state.first_level is None]
        now = self._timeline.ns
        # A filter's closed form comes first, since other new states may read that filter.
        known: Known = {}
        for state in new:
            if isinstance(state, Filter):
                with suppress(Unsolved):
                    settled = self._reader.at(now, partial(state.settled, known))
                    if settled and settled.shape:
                        state.first_level = settled.level_at(now)
        new = [state for state in new if state.first_level is None]
        levels = [self._source_level(state) for state in new]
        for state, level in zip(new, levels, strict=True):
            state.first_level = level

    def _source_level(self, state: State) -> float:
        with suppress(Unsolved):  # A loop that has no level to settle on starts from zero.
            return float(self._reader.at(self._timeline.ns, state.sources[0].level))
        return 0.0

    def apart(self, action: Callable[[], T]) -> T:
        """Run `action` as a reading of its own, so that it makes no loop with the reading under way."""
        return self._reader.at(self._timeline.ns, action, is_quiet=False)

    # Epochs

    def upcoming_epoch(self) -> Epoch | None:
        """The epoch that goes on from now, or None if no state is being solved."""
        return self._upcoming() if self._states and not self._failure else None

    def _upcoming(self) -> Epoch:
        """The epoch that goes on from now: the one under way, or a new one if the bench has been changed."""
        return self._working or self._reader.at(self._timeline.ns, self._find_upcoming)

    def _find_upcoming(self) -> Epoch:
        if self._sources is None:
            self._sources = list(dict.fromkeys(source for state in self._states for source in state.sources))
        now, states = self._timeline.ns, tuple(self._states)
        inputs = {source: source.waveform() for source in self._sources}
        latest = self._epochs[-1] if self._epochs else None
        for epoch in (latest, self._proposed):
            if epoch and epoch.states == states and epoch.inputs == inputs:
                return epoch
        self._proposed = Epoch(now, states, inputs, latest)
        return self._proposed

    def _within(self, epoch: Epoch, action: Callable[[], T]) -> T:
        """Run `action` within `epoch`, so that reading a state does not start a search for a newer epoch."""
        outer, self._working = self._working, self._working or epoch
        try:
            return action()
        finally:
            self._working = outer

    def _move(self, target: int) -> None:
        """Called before time moves. Work the states out as far as `target`, from the bench as it is now."""
        if self._failure:
            return
        try:
            epoch = self._upcoming()
            self._proposed = None
            if not self._epochs or epoch is not self._epochs[-1]:
                self._past_steps += self._epochs[-1].step_count if self._epochs else 0
                self._epochs.append(epoch)
            if epoch.reached <= target:
                self._within(epoch, partial(self._go_on, epoch, target))
        except Exception as error:
            self._give_up(error)

    def _go_on(self, epoch: Epoch, target: int) -> None:
        longest_delay = max((state.delay for state in self._states if isinstance(state, Delay)), default=0)
        while epoch.reached <= target:
            epoch.go_on()
            needed_from = min(epoch.reached, target) - 2 * longest_delay
            epoch.forget(needed_from, _KEPT_STEPS)
            while self._past_steps > _KEPT_STEPS and self._epochs[1].start < needed_from:
                self._past_steps -= self._epochs.pop(0).step_count

    def _give_up(self, error: Exception) -> None:
        solved = [state for state in self._states if not isinstance(state, Delay)]
        self._last_levels = {}
        with suppress(Exception):
            self._last_levels = {state: self.level(state, self._timeline.ns) for state in solved}
        self._failure = BenchError(f"the plant has stopped: {error}")
        named = (state for state in self._states if state.name in str(error))
        self._failed(next(named, next(iter(self._states))).name, error)

    def _spans(self, state: State, start: float, end: float) -> Iterator[tuple[Epoch, float, float]]:
        """The epochs that cover a stretch of a state's time, each with its part of that stretch."""
        if self._failure:
            raise self._failure
        epochs = self._epochs[max(bisect_right(self._epochs, start, key=_START) - 1, 0) :]
        has_passed = end <= self._timeline.ns and not self._working and epochs and state in epochs[-1].states
        if not has_passed and state in self._states and (upcoming := self._upcoming()) not in epochs[-1:]:
            epochs = [*epochs, upcoming] if start < upcoming.start else [upcoming]
        if not epochs or epochs[0].start > start:
            raise Forgotten(state)
        for epoch, following in zip(epochs, [*map(_START, epochs[1:]), math.inf], strict=True):
            if epoch.start <= end:
                yield epoch, max(start, epoch.start), min(end, following)

    # Levels

    def level(self, state: State, ns: float) -> float:
        """The level of an integrator or a filter, or that of a delay's source."""
        # Until `settle` has given a new state its first level, the state equals its source.
        if state.first_level is None:
            return float(state.sources[0].level())
        epoch = self._working
        if ns < state.start or (ns == state.start and not isinstance(state, Delay)):
            return state.first_level
        if epoch is None or ns < epoch.start:
            if ns == self._timeline.ns and not isinstance(state, Delay) and not self._failure:
                epoch = self._epochs[-1]
            else:
                [(epoch, _, _)] = self._spans(state, ns, ns)
        if isinstance(state, Delay):
            return self._within(epoch, lambda: epoch.source_of(state, ns, ns).level_at(ns))
        return (
            epoch.level(state, ns) if self._working else self._within(epoch, partial(epoch.level, state, ns))
        )

    def stretch(self, state: State, start: float, end: float) -> Waveform:
        """The waveform of an integrator, a filter or a delay's source, from `start` to `end`."""
        pieces = []
        if start < state.start or state.first_level is None:
            pieces.append((start, Waveform(self.level(state, -math.inf))))
        if end >= state.start and state.first_level is not None:
            for epoch, first, last in self._spans(state, max(start, state.start), end):
                find = epoch.source_of if isinstance(state, Delay) else epoch.waveform
                pieces.append((first, self._within(epoch, partial(find, state, first, last))))  # type: ignore[arg-type]
        return Pieces.of(pieces)

    def stride(self, state: State) -> float:
        if any(each.first_level is None for each in self._states):
            return math.inf
        epoch = self._upcoming()
        if not isinstance(state, Delay):
            return epoch.closed_form(state).stride
        source = epoch.inputs.get(state.sources[0])
        return (
            math.inf if source is None or source.is_fleeting else self._within(epoch, lambda: source.stride)
        )

    def corners(self, state: State, start: float, end: float) -> Array:
        """The times at which an integrator or a filter may bend."""
        epoch = self._working
        if epoch is None:
            return self.stretch(state, start, end).corners(start, end)
        # The caller is the solver, whose later steps do not exist yet. It needs corners from its earlier
        # steps only when a delay makes it read the past.
        known = min(end, epoch.known_until - hair(end))
        corners = epoch.closed_form(state).corners(max(start, epoch.start), end)
        if start < known:
            corners = np.union1d(corners, _sudden_corners(self.stretch(state, start, known), start, known))
        return corners

    def branches(self, state: State, ns: float) -> list[Branch]:
        """The branches of a filter's closed form, or those of a delay's source."""
        if state.first_level is None or ns < state.start:
            return []
        epoch = self._working
        if epoch is None or ns < epoch.start:
            [(epoch, _, _)] = self._spans(state, ns, ns)
        if isinstance(state, Delay):
            return self._within(epoch, lambda: epoch.source_of(state, ns, ns).branches(ns))
        return epoch.closed_form(state).branches(ns)


def _sudden_corners(past: Waveform, start: float, end: float) -> Array:
    """The ends of each earlier step in which a state's slope is far from its mean slope over the stretch.

    If the solver stopped at every earlier step, the steps in a loop through a delay could never grow again.
    """
    corners = past.corners(start, end)
    if not len(corners):
        return corners
    times = np.concatenate([[start], corners, [end]])
    levels = past.at(times)
    even_rises = np.diff(times) * (levels[-1] - levels[0]) / (end - start)
    usual = _USUAL_SHARE * np.abs(even_rises) + TOLERANCE * np.abs(levels).max()
    is_sudden = np.abs(np.diff(levels) - even_rises) > usual
    return np.asarray(corners[is_sudden[:-1] | is_sudden[1:]])


@dataclass(frozen=True, eq=False)
class _Solved(Derived):
    """The level of an integrator or a filter: its past as it was, and its future if nothing is changed."""

    history: History
    state: State

    has_memory = True
    is_fleeting = False

    @property
    def stride(self) -> float:
        return self.history.stride(self.state)

    def at(self, ns: Array) -> Array:
        return self.kept(ns[0], ns[-1]).at(ns)

    def level(self, ns: float) -> float:
        return self.history.level(self.state, ns)

    def corners(self, start: float, end: float) -> Array:
        return self.history.corners(self.state, start, end)

    def branches(self, ns: float) -> list[Branch]:
        return self.history.branches(self.state, ns)

    def settled(self, known: Known) -> Waveform | None:
        return self.state.settled(known) if isinstance(self.state, Filter) else None

    def kept(self, start: float, end: float) -> Waveform:
        return self.history.stretch(self.state, start, end)


@dataclass(frozen=True, eq=False)
class _Delayed(Derived):
    history: History
    state: State

    has_memory = True
    is_fleeting = True
    has_branches = True

    @property
    def _delay(self) -> int:
        assert isinstance(self.state, Delay)
        return self.state.delay

    @property
    def stride(self) -> float:
        return self.history.stride(self.state)

    def _source(self, start: float, end: float) -> Waveform:
        return self.history.stretch(self.state, start - self._delay, end - self._delay).delayed(self._delay)

    def at(self, ns: Array) -> Array:
        return self._source(ns[0], ns[-1]).at(ns)

    def level(self, ns: float) -> float:
        return self.history.level(self.state, ns - self._delay)

    def corners(self, start: float, end: float) -> Array:
        return np.asarray(self._source(start, end).corners(start, end))

    def branches(self, ns: float) -> list[Branch]:
        return self.history.branches(self.state, ns - self._delay)

    def kept(self, start: float, end: float) -> Waveform:
        return self._source(start, end).kept(start / SECOND, end / SECOND)
