"""Tells which branches a model's own Python code takes as it computes a value.

The code is run once more, with its time and its inputs replaced by *watched* numbers. These note each `<`,
`<=`, `>`, `>=`, `%`, `//`, `**`, `abs` and `int` that they take part in. Arithmetic on a watched number gives
a watched number, but a function such as `math.sin` gives a plain float. The result of that run is thrown
away: its branches only tell the solver where to look.
"""

import math
import operator
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from virtual_bus.model.branches import BRANCH_OF, Branch

_MOST_VISITS = 2
"""How often one place in the code may be noted. A place that is reached more often is in a loop."""


class Watch:
    """The branches of one run."""

    def __init__(self) -> None:
        self.taken: list[Branch] = []
        self._visits: Counter[object] = Counter()
        self._has_looped = False

    def number(self, level: float) -> float:
        number = _Watched(level)
        number.watch = self
        return number

    def note(self, branch: Branch) -> None:
        """Note a branch, unless the model's code has entered a loop.

        In a loop that converges, the last comparisons depend only on rounding error.
        """
        caller = sys._getframe(2)  # noqa: SLF001
        place = caller.f_code, caller.f_lasti
        self._visits[place] += 1
        self._has_looped = self._has_looped or self._visits[place] > _MOST_VISITS
        if not self._has_looped:
            self.taken.append(branch)


def _method(operation: Callable[..., Any], branch: Callable[..., Branch] | None = None) -> Any:
    """A method of `_Watched` that does `operation`, and notes its `branch` if it has one."""

    def method(self: "_Watched", *others: Any) -> Any:
        if not all(isinstance(other, int | float) for other in others):
            return NotImplemented
        numbers = [float(each) for each in (self, *others)]
        result = operation(*numbers)
        if branch:
            self.watch.note(branch(*numbers))
        return self.watch.number(result) if type(result) is float else result

    return method


def _swapped(operation: Callable[[float, float], float]) -> Any:
    return _method(lambda right, left: operation(left, right))


def _whole(operation: Callable[[float], int]) -> Any:
    return _method(operation, lambda number: Branch(operation(number)))


class _Watched(float):
    watch: Watch

    # A watched number cannot be hashed, so that no cache keeps it and returns it in a real reading.
    __hash__ = None  # type: ignore[assignment]

    __add__ = __radd__ = _method(operator.add)
    __mul__ = __rmul__ = _method(operator.mul)
    __sub__ = _method(operator.sub)
    __rsub__ = _swapped(operator.sub)
    __truediv__ = _method(operator.truediv)
    __rtruediv__ = _swapped(operator.truediv)
    __neg__ = _method(operator.neg)

    __pow__ = _method(operator.pow, BRANCH_OF["power"])
    __abs__ = _method(abs, BRANCH_OF["abs"])
    __mod__ = _method(operator.mod, BRANCH_OF["Mod"])
    __floordiv__ = _method(operator.floordiv, BRANCH_OF["FloorDiv"])
    __divmod__ = _method(divmod, BRANCH_OF["FloorDiv"])
    __lt__ = _method(operator.lt, BRANCH_OF["Lt"])
    __le__ = _method(operator.le, BRANCH_OF["LtE"])
    __gt__ = _method(operator.gt, BRANCH_OF["Gt"])
    __ge__ = _method(operator.ge, BRANCH_OF["GtE"])
    __int__ = _whole(int)
    __floor__ = _whole(math.floor)
    __ceil__ = _whole(math.ceil)
