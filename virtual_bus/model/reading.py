"""Works out the levels of values that depend on other values.

A *reading* is one request for a level, with all the further levels that it needs. Within a reading, each
value is worked out once, so the time for a chain of values grows in step with its length. A value that turns
out to depend on itself makes a loop, which is solved or refused.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from virtual_bus.model.loops import Unsolved, is_indifferent, solve
from virtual_bus.model.values import Value
from virtual_bus.time.timeline import Timeline

T = TypeVar("T")

_DEEPEST = 30
"""How many values may be nested on Python's stack, each waiting for the level of the next.

A longer chain of values is worked out in parts, from its far end.
"""
_MOST_TRIALS = 20_000


class Dependent(Protocol):
    """A value whose level is not stored, but must be worked out from its signal or by its model."""

    value: Value[Any]

    @property
    def name(self) -> str: ...
    def work_out(self) -> Any: ...


Path = dict[Dependent, None]
"""The values that are being worked out, each of which waits for the next."""


# `_TooDeep` and `_Looped` derive from BaseException, so that a model's `except Exception` lets them pass.


class _TooDeep(BaseException):
    def __init__(self, cell: Dependent, path: Path) -> None:
        self.cell = cell
        self.path = path


class _Looped(BaseException):
    def __init__(self, members: list[Dependent]) -> None:
        self.members = members


class Reader:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._levels: dict[Dependent, Any] | None = None
        """What this reading has worked out so far. Between readings it is None."""
        self._path: Path = {}
        self._deepest = _DEEPEST
        self._noise: dict[object, float] = {}

    def level(self, cell: Dependent) -> Any:
        levels = self._levels
        if levels is not None:
            return levels[cell] if cell in levels else self._work_out(cell, levels)
        self._levels = levels = {}
        self._path = {cell: None}
        self._deepest = _DEEPEST
        try:
            try:
                return cell.work_out()
            except _TooDeep as deep:
                first = deep.cell
            except _Looped:
                first = cell
            # Few readings meet a long chain or a loop, so only they pay for the slower way.
            return self._untangle([first, cell], levels)
        finally:
            self._levels = None
            self._noise.clear()

    def noise(self, signal: object, draw: Callable[[], float]) -> float:
        """A signal's noise. It is drawn once in a reading, however many guesses a loop's solver tries."""
        if signal not in self._noise:
            self._noise[signal] = draw()
        return self._noise[signal]

    def at(self, ns: float, action: Callable[[], T], *, is_quiet: bool = True) -> T:
        """Run `action` as a separate reading, as if the time were `ns`.

        If `is_quiet` is true, signals have no noise in that reading.
        """
        timeline = self._timeline
        ours = self._levels, self._path, self._deepest, self._noise
        theirs = timeline.lookahead, timeline.is_quiet, timeline.has_varied
        self._levels, self._noise = None, {}
        timeline.lookahead, timeline.is_quiet = ns - timeline.ns, is_quiet
        try:
            return action()
        finally:
            self._levels, self._path, self._deepest, self._noise = ours
            timeline.lookahead, timeline.is_quiet, timeline.has_varied = theirs

    def _work_out(self, cell: Dependent, levels: dict[Dependent, Any]) -> Any:
        path = self._path
        if cell in path:
            waiting = list(path)
            raise _Looped(waiting[waiting.index(cell) :])
        if len(path) >= self._deepest:
            raise _TooDeep(cell, dict(path))
        path[cell] = None
        try:
            level = levels[cell] = cell.work_out()
        finally:
            del path[cell]
        return level

    def _untangle(self, cells: list[Dependent], levels: dict[Dependent, Any]) -> Any:
        """Work out these values in turn, solving each loop on the way, and return the last one's level."""
        for cell in cells:
            while cell not in levels:
                try:
                    self._descend(cell, levels)
                except _Looped as loop:
                    self._levels = levels = self._solve(loop.members, levels)
        return levels[cells[-1]]

    def _descend(self, cell: Dependent, levels: dict[Dependent, Any]) -> Any:
        """Work out a value's level. The far end of a long chain is done first, to spare Python's stack."""
        postponed = []
        self._path = {}
        while True:
            self._deepest = len(self._path) + _DEEPEST
            try:
                level = self._work_out(cell, levels)
            except _TooDeep as deep:
                postponed.append((cell, self._path))
                cell, self._path = deep.cell, deep.path
                continue
            if not postponed:
                return level
            cell, self._path = postponed.pop()

    def _solve(self, members: list[Dependent], known: dict[Dependent, Any]) -> dict[Dependent, Any]:
        """Return `known`, with the levels of a loop's members added."""
        members = list(members)
        cuts = [_best_cut(members)]
        trials = 0
        problem: Exception | None = None

        def loop(guesses: list[Any]) -> list[Any] | None:
            nonlocal trials, problem
            trials += 1
            if trials > _MOST_TRIALS:
                return None
            self._levels = levels = known | dict(zip(cuts, guesses, strict=True))
            results = []
            try:
                for cut, guess in zip(cuts, guesses, strict=True):
                    results.append(self._descend(cut, levels))
                    levels[cut] = guess
            except (ArithmeticError, ValueError) as error:
                problem = error
                return None
            return [float(r) if type(g) is float else r for g, r in zip(guesses, results, strict=True)]

        while True:
            try:
                solution = solve(loop, [cut.value for cut in cuts])
                if solution is None:
                    raise _refusal(members, "has no solution that can be found", problem)
                if is_indifferent(loop, solution):
                    raise _refusal(members, "holds at any level", None)
                return known | dict(zip(cuts, solution, strict=True))
            except _Looped as another:
                members += another.members
                cuts.append(_best_cut(another.members))


def _best_cut(members: list[Dependent]) -> Dependent:
    """Choose the member at which to cut a loop, which is the member whose level the solver guesses.

    The choice does not depend on which member was asked for. A float with no resolution is preferred, then a
    value that its model does not compute, and then the largest default. The default of such an input stands
    for nothing being connected, as a load of 1e12 Ω does, and so makes a good first guess.
    """

    def rank(member: Dependent) -> tuple[object, ...]:
        value = member.value
        is_smooth = value.type is float and not value.resolution
        return not is_smooth, value.compute is not None, -abs(value.default) if is_smooth else 0, member.name

    return min(members, key=rank)


def _refusal(members: list[Dependent], what: str, problem: Exception | None) -> Unsolved:
    names = ", ".join(sorted({member.name for member in members}))
    cause = f" (one try ended in {problem!r})" if problem else ""
    return Unsolved(f"the loop of {names} {what}{cause}; a lowpass in it would give it a state")
