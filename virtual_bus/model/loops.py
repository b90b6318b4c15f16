"""Solves a loop of values that has no state in it.

The loop is cut at one or more values. Given a guess for each, the rest of the loop works each out again. A
solution is a set of guesses that come back unchanged. The search always starts from the values' defaults, so
its result does not depend on earlier readings.
"""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from virtual_bus.errors import BenchError
from virtual_bus.model.values import Value

Loop = Callable[[list[Any]], list[Any] | None]
"""Takes the guesses, and gives what comes back, or None if a member of the loop cannot take them."""

_EXACT = 1e-13
_GOOD_ENOUGH = 1e-9
"""By what share a guess may differ from what comes back, once no better guess can be found."""
_LEAST_SIZE = 1e-9
"""A level below this size is allowed the same error as one of this size, as its solution may be zero."""
_PLAIN_ROUNDS = 8
_NEWTON_ROUNDS = 40
_NUDGE = 1e-6
_MOST_NESTED_SEARCHES = 2
_MOST_STRIDES = 20
"""The most strides that `_walk` takes, each four times as long as the last.

With more, a guess would be so large that rounding hides its miss (the result minus the guess), and it would
look like a solution.
"""
_OTHER_STARTS = (1.0, 0.0, 1e-3, 1e3, 1e-6, 1e6, -1.0, 1e-9, 1e9)


class Unsolved(BenchError):
    """A loop has no solution that we can find, or has no single one."""


def solve(loop: Loop, values: Sequence[Value[Any]]) -> list[Any] | None:
    """Find the levels of `values` that the loop gives back unchanged. Return None if there are none."""
    guesses = [value.default for value in values]
    found = _iterate(loop, guesses)
    if found is None and all(value.type is float for value in values):
        if len(values) > 1:
            found = _newton(loop, guesses)
        if found is None and len(values) <= _MOST_NESTED_SEARCHES:
            found = _nested_search(loop, values)
    return found


def is_indifferent(loop: Loop, solution: list[Any]) -> bool:
    """Whether the levels on both sides of a solution are solutions too, as they are for x = x."""
    if not all(type(level) is float for level in solution):
        return False
    for sign in (1, -1):
        nearby = [level + sign * _NUDGE * (abs(level) or 1) for level in solution]
        if not _agree(nearby, loop(nearby), _EXACT):
            return False
    return True


def _agree(guesses: list[Any], results: list[Any] | None, share: float) -> bool:
    return results is not None and all(
        math.isclose(guess, result, rel_tol=share, abs_tol=share * _LEAST_SIZE)
        if type(guess) is float
        else guess == result
        for guess, result in zip(guesses, results, strict=True)
    )


def _iterate(loop: Loop, guesses: list[Any]) -> list[Any] | None:
    """Feed the results back. This finds the exact solution where the loop's members hold or limit a level."""
    for _ in range(_PLAIN_ROUNDS + len(guesses)):
        results = loop(guesses)
        if results is None:
            return None
        if _agree(guesses, results, _EXACT):
            return results
        guesses = results
    return None


def _newton(loop: Loop, start: list[float]) -> list[float] | None:
    import numpy as np

    def misses(guesses: Any) -> Any:
        results = loop(guesses.tolist())
        return np.full(len(guesses), np.nan) if results is None else results - guesses

    guesses = np.array(start, float)
    first_miss = math.hypot(*misses(guesses))
    for _ in range(_NEWTON_ROUNDS):
        missed = misses(guesses)
        if math.hypot(*(guesses - start)) > first_miss / _GOOD_ENOUGH:
            return None  # So far out, any miss would look small.
        if _agree(guesses.tolist(), (guesses + missed).tolist(), _GOOD_ENOUGH / 100):
            return guesses.tolist()  # type: ignore[no-any-return]
        nudges = _NUDGE * np.where(guesses, np.abs(guesses), 1)
        slopes = np.array([misses(guesses + nudge) - missed for nudge in np.diag(nudges)]).T / nudges
        try:
            step = np.linalg.solve(slopes, -missed)
        except np.linalg.LinAlgError:
            return None
        shares = (2.0**-halvings for halvings in range(30))
        better = (guesses + share * step for share in shares)
        guesses = next((each for each in better if math.hypot(*misses(each)) < math.hypot(*missed)), None)  # type: ignore[arg-type]
        if guesses is None:
            return None
    return None


def _nested_search(loop: Loop, values: Sequence[Value[Any]]) -> list[float] | None:
    """Search for the first value. For each guess at it, solve for the others."""
    first, *others = values

    def completed(guess: float) -> list[float] | None:
        def inner(rest: list[Any]) -> list[Any] | None:
            results = loop([guess, *rest])
            return results and results[1:]

        rest = solve(inner, others) if others else []
        return None if rest is None else [guess, *rest]

    def miss(guess: float) -> float | None:
        guesses = completed(guess)
        results = guesses and loop(guesses)
        return results[0] - guess if results else None

    root = _search(miss, first)
    guesses = None if root is None else completed(root)
    return guesses if guesses and _agree(guesses, loop(guesses), _GOOD_ENOUGH) else None


def _search(miss: Callable[[float], float | None], value: Value[Any]) -> float | None:
    """Find where `miss` is zero. Walk the way that the loop itself would move, until the sign changes."""
    starts = (value.nearest(start) for start in (value.default, *_OTHER_STARTS))
    start, first_miss = next(((at, missed) for at in starts if (missed := miss(at)) is not None), (0.0, None))
    if not first_miss:
        return None if first_miss is None else start
    # An unstable loop, such as an op-amp's equations, moves away from its solution. So the opposite direction
    # is tried too.
    for step in (first_miss, -first_miss):
        near, near_miss = start, first_miss
        for far in _walk(start, step, value):
            far_miss = miss(far)
            if far_miss is None or far_miss * first_miss <= 0:
                if (root := _narrow(miss, near, near_miss, far, far_miss)) is not None:
                    return root
                break
            near, near_miss = far, far_miss
    return None


def _walk(start: float, step: float, value: Value[Any]) -> Iterator[float]:
    for _ in range(_MOST_STRIDES):
        yield value.nearest(start + step)
        if not value.minimum < start + step < value.maximum:
            return
        step *= 4


def _narrow(
    miss: Callable[[float], float | None], near: float, near_miss: float, far: float, far_miss: float | None
) -> float | None:
    """Close in on a zero of `miss`. A level that the loop cannot take counts as lying beyond the zero."""
    is_secant_due = True
    while far_miss != 0 and (middle := _halfway(near, far)) not in (near, far):
        if is_secant_due and far_miss is not None:
            secant = near + (far - near) * near_miss / (near_miss - far_miss)
            middle = secant if min(near, far) < secant < max(near, far) else middle
        is_secant_due = not is_secant_due
        missed = miss(middle)
        if missed is not None and abs(missed) <= _EXACT * abs(middle):
            return middle
        if missed is not None and missed * near_miss > 0:
            near, near_miss = middle, missed
        else:
            far, far_miss = middle, missed
    if far_miss is None:
        return None
    return near if abs(near_miss) < abs(far_miss) else far


def _halfway(one: float, other: float) -> float:
    """The float that has equally many floats between it and each of the two arguments.

    Halving in this way narrows any interval to neighbouring floats in at most 64 rounds.
    """
    if one * other < 0:
        return 0.0
    ranks = struct.unpack("2q", struct.pack("2d", abs(one), abs(other)))
    (size,) = struct.unpack("d", struct.pack("q", sum(ranks) // 2))
    return math.copysign(size, one + other)
