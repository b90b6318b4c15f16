"""Chooses the solver's steps through one epoch. If it cannot follow a state, its error names that state."""

import math
from bisect import bisect_right
from collections.abc import Callable
from operator import attrgetter

import numpy as np

from virtual_bus.errors import BenchError
from virtual_bus.model.branches import Branch
from virtual_bus.model.dynamics.equations import Equations
from virtual_bus.model.dynamics.floors import Floors
from virtual_bus.model.dynamics.radau import TOLERANCE, Attempt, Jacobian, Rates, Step, attempt
from virtual_bus.model.shapes import Array, hair
from virtual_bus.model.switches import first_switch
from virtual_bus.time.timeline import SECOND

_LARGEST_STATE = 1e30
_START = attrgetter("start")
_FIRST_SIZE = SECOND / 1024
_LARGEST_SIZE = SECOND * 2.0**20
_SMALL_ERROR = 1 / 32
"""After a step with less than this share of the allowed error, the next step is longer."""
_ATTEMPTS_PER_ROUNDING = 16
"""The rounding in the rates is measured at most once in this many attempts."""
_MOST_FORCED_STEPS = 20
_REVIEWED_ATTEMPTS = 2000
"""Progress is reviewed after this many attempts at a step."""
_STUCK_FLOORS = 1e8
"""A state near zero counts as stuck if it has moved by less than this many times its floor."""
_SHORTEST_MEAN_STEP = 10_000
_MOST_SLOW_REVIEWS = 10
"""The solver gives up when its steps have been shorter than `_SHORTEST_MEAN_STEP` in this many reviews."""


class Stepper:
    def __init__(
        self,
        equations: Equations,
        rates: Rates,
        branches: Callable[[float, list[float]], list[Branch]],
        longest: float,
        start: float,
        states: Array,
        sizes: Array,
        before: Step | None,
    ) -> None:
        """`rates` and `branches` are those of `equations`, with this epoch's steady inputs filled in.

        No step is longer than `longest`. A state's error is measured against the state plus its entry in
        `sizes`. `before` is the step that was under way at `start`, if it solved the same states.
        """
        self.steps: list[Step] = []
        self.reached = start
        self._equations = equations
        self._rates = rates
        self._branches = branches
        self._longest = longest
        self._states = states
        self._floors = Floors(states, sizes)
        self._attempts_until_rounding = 0
        self._size = before.size if before else _FIRST_SIZE
        self._jacobian = before.jacobian if before else None
        self._forced_rates: list[Array] = []
        """The rates at the start of each of the latest steps that `_forced` has taken in a row."""
        self._culprit = 0
        """The index of the state whose error last spoilt a step."""
        self._attempts = self._rejections = self._slow_reviews = 0
        self._reviewed = start, states

    def step_at(self, ns: float) -> Step:
        return self.steps_between(ns, ns)[0]

    def steps_between(self, start: float, end: float) -> list[Step]:
        first = max(bisect_right(self.steps, start, key=_START), 1)
        return self.steps[first - 1 : bisect_right(self.steps, end, first, key=_START)]

    def step(self) -> None:
        """Add one step."""
        start = self.reached
        shortest = 4 * hair(start)
        longest, outline = self._longest, self._equations.outline
        if outline.inputs:
            longest = min(longest, outline.stride)
            corners = outline.corners(start + shortest, start + min(self._size, longest))
            longest = corners.item(0) - start if len(corners) else longest
        jacobian = self._jacobian or self._renew_jacobian()
        may_branch = self._equations.has_branches
        while True:
            size = max(min(self._size, longest), shortest)
            tried = self._attempt(start + size, jacobian, is_last_chance=size == shortest)
            self._review(tried)
            self._adjust_floors(tried, size)
            if tried.error <= 1:
                if may_branch and (smooth := self._smooth_part(tried.cubic, size, shortest)) < size:
                    longest, may_branch = smooth, False
                    self._floors.restart_count()
                    continue
                self._forced_rates.clear()
                break
            if tried.error == math.inf and jacobian.ns < start:
                jacobian = self._renew_jacobian()
            elif size == shortest:
                tried = self._forced(tried, size)
                break
            else:
                # Sizes are powers of two, so that Newton's matrices can be used again.
                self._size = SECOND * 2.0 ** math.ceil(
                    math.log2(size / SECOND) - (1 if tried.error < 12 else 2)
                )
        if self._size <= longest:
            growth = 4 if tried.error < 1e-3 else 2 if tried.error < _SMALL_ERROR else 1
            self._size = min(max(self._size, shortest) * growth, _LARGEST_SIZE)
        states = tried.cubic.sum(axis=0)
        magnitudes = np.abs(states)
        if not magnitudes.max() < _LARGEST_STATE:
            raise self._diverges(int(magnitudes.argmax()))
        self._floors.reach(magnitudes)
        self._states = states
        self.reached = start + size
        self.steps.append(Step(start, self.reached, tried.cubic, self._size, jacobian))

    def _adjust_floors(self, tried: Attempt, size: float) -> None:
        """Raise the floor (least allowed error) of a state near zero, if no step could keep to that floor."""
        self._floors.count(tried, self._states)
        self._attempts_until_rounding -= 1
        if tried.error < _SMALL_ERROR or not self._floors.may_rise(tried.worst, self._states):
            return
        # A state that leaves zero as t**5 does has the same relative error in a step of any size.
        if tried.error < math.inf and size <= _FIRST_SIZE:
            self._floors.reach(np.abs(tried.cubic.sum(axis=0)))
        if self._attempts_until_rounding <= 0:
            self._attempts_until_rounding = _ATTEMPTS_PER_ROUNDING
            self._floors.measure_rounding(self._rates, self.reached, size, self._states)

    def _smooth_part(self, cubic: Array, size: float, margin: float) -> float:
        """The time into a step at which a branch changes, or else `size`. `margin` is skipped at each end."""
        start = self.reached
        # A state that moves by less than its allowed error counts as still. It may be resting on a threshold,
        # where that error alone would flip the branch.
        moves = np.abs(cubic[1:]).sum(axis=0) > self._floors.lasting + TOLERANCE * np.abs(cubic[0])
        rises = cubic[1:] * moves

        def branches(elapsed: float) -> list[Branch]:
            share = elapsed / size
            states = cubic[0] + np.dot([share, share**2, share**3], rises)
            try:
                return self._branches(start + elapsed, states.tolist())
            except (ValueError, ArithmeticError):
                return []

        return first_switch(branches, margin, size - margin, hair(start + size) / 2) or size

    def _renew_jacobian(self) -> Jacobian:
        if self._jacobian:
            self._jacobian.forget_inverses()
        rises = self._size / SECOND * np.abs(self._present_rates())
        scales = np.maximum(self._floors.lasting / TOLERANCE, rises)
        self._jacobian = Jacobian(self._rates, self._just_after_the_start, self._states, scales)
        return self._jacobian

    @property
    def _just_after_the_start(self) -> float:
        return self.reached + hair(self.reached)

    def _present_rates(self) -> Array:
        return np.array(self._rates(self._just_after_the_start, self._states.tolist()))

    def _attempt(self, end: float, jacobian: Jacobian, *, is_last_chance: bool) -> Attempt:
        floors = self._floors.for_step(end - self.reached, jacobian)
        try:
            with np.errstate(all="ignore"):
                return attempt(self._rates, self.reached, end, self._states, floors, jacobian)
        except (ValueError, ArithmeticError):
            # A step that is too long may leave the range in which the formulas hold.
            if is_last_chance:
                raise
            return Attempt(self._states, math.inf, 0)

    def _forced(self, tried: Attempt, size: float) -> Attempt:
        """Cross a jump in a rate with the shortest step. If such steps never end, the solver gives up."""
        if self._floors.may_rise(tried.worst, self._states):
            self._floors.relent(tried.worst)
        self._forced_rates.append(self._present_rates())
        if len(self._forced_rates) > _MOST_FORCED_STEPS:
            rates = [each[tried.worst] for each in self._forced_rates]
            raise self._chatters(tried.worst) if min(rates) < 0 < max(rates) else self._diverges(tried.worst)
        if tried.error < math.inf:
            return tried
        rises = self._forced_rates[-1] * size / SECOND
        return tried._replace(cubic=np.array([self._states, rises, 0 * rises, 0 * rises]))

    def _review(self, tried: Attempt) -> None:
        self._attempts += 1
        if not tried.error <= 1:
            self._rejections += 1
            self._culprit = tried.worst
        if self._attempts < _REVIEWED_ATTEMPTS:
            return
        (then, states), rejections = self._reviewed, self._rejections
        self._reviewed = self.reached, self._states
        self._attempts = self._rejections = 0
        is_slow = self.reached - then < _REVIEWED_ATTEMPTS * _SHORTEST_MEAN_STEP
        self._slow_reviews = self._slow_reviews + 1 if is_slow else 0
        is_stuck = np.allclose(self._states, states, rtol=1e-3, atol=_STUCK_FLOORS * self._floors.lasting)
        is_short = self.reached - then < _REVIEWED_ATTEMPTS * SECOND / 1000
        if is_stuck and is_short and rejections > _REVIEWED_ATTEMPTS / 4:
            raise self._chatters(self._culprit)
        if self._slow_reviews >= _MOST_SLOW_REVIEWS:
            raise BenchError(
                f"{self._name(tried.worst)} changes too fast to follow {self._when}: it keeps needing "
                f"steps of under {_SHORTEST_MEAN_STEP // 1000} µs. Drive it with the mean of any fast signal"
            )

    def _name(self, index: int) -> str:
        return self._equations.states[index].name

    def _chatters(self, index: int) -> BenchError:
        return BenchError(
            f"{self._name(index)} chatters {self._when}: its rate switches back and forth without end. "
            "Make the switch gradual, as in clip(100 * (80 - oven.temperature), 0, 1)"
        )

    def _diverges(self, index: int) -> BenchError:
        return BenchError(f"{self._name(index)} diverges {self._when}; check the signs in its rate")

    @property
    def _when(self) -> str:
        return f"at {self.reached / SECOND:.6g} s"
