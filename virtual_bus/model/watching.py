"""Tells which branches a model's own Python code takes as it computes a value.

The code is run once more, with its time and its inputs replaced by *watched* numbers. These note each `<`,
`<=`, `>`, `>=`, `%`, `//`, `**`, `abs` and `int` that they take part in. Arithmetic on a watched number gives
a watched number, and so do the functions of `math` and numpy. The result of that run is thrown away: its
branches only tell the solver where to look.
"""

import math
import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType, ModuleType
from typing import Any

import numpy as np

from virtual_bus.model.branches import BRANCH_OF, Branch

_MOST_VISITS = 2
"""How often one place in the code may be noted. A place that is reached more often is in a loop."""
_BRANCH_OF_FUNCTION: dict[str, Callable[..., Branch]] = {
    **{name: BRANCH_OF[name] for name in ("sin", "cos", "exp", "power")},
    **dict.fromkeys(("fabs", "absolute", "sign"), BRANCH_OF["abs"]),
    **dict.fromkeys(("fmod", "remainder", "floor_divide"), BRANCH_OF["Mod"]),
    "pow": BRANCH_OF["power"],
    "heaviside": BRANCH_OF["power"],
    "copysign": lambda size, sign: BRANCH_OF["abs"](sign),
    "floor": lambda number: Branch(math.floor(number)),
    "ceil": lambda number: Branch(math.ceil(number)),
    "minimum": BRANCH_OF["min"],
    "maximum": BRANCH_OF["max"],
    "less": BRANCH_OF["Lt"],
    "less_equal": BRANCH_OF["LtE"],
    "greater": BRANCH_OF["Gt"],
    "greater_equal": BRANCH_OF["GtE"],
}
"""The branch that a function of `math` or numpy takes, by the function's name."""


class Watch:
    """The branches of one run."""

    def __init__(self) -> None:
        self._taken: list[Branch] = []
        self._turns_only = True
        """Whether each branch so far is only the quadrant of a sine or a cosine."""
        self._visits: Counter[object] = Counter()
        self._has_looped = False

    @property
    def taken(self) -> list[Branch]:
        """The branches. A sine makes no pulse by itself, and stopping at each of its quadrants is slow."""
        return [] if self._turns_only else self._taken

    def number(self, level: float) -> float:
        number = _Watched(level)
        number.watch = self
        return number

    def note(self, branch: Branch, *, is_turn: bool = False) -> None:
        """Note a branch, unless the model's code has entered a loop.

        In a loop that converges, the last comparisons depend only on rounding error.
        """
        caller = sys._getframe(1)  # noqa: SLF001
        while caller.f_globals is globals() and caller.f_back:
            caller = caller.f_back
        place = caller.f_code, caller.f_lasti
        self._visits[place] += 1
        self._has_looped = self._has_looped or self._visits[place] > _MOST_VISITS
        if not self._has_looped:
            self._taken.append(branch)
            self._turns_only = self._turns_only and is_turn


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


def _call(name: str, function: Callable[..., Any], arguments: tuple[Any, ...], **options: Any) -> Any:
    """Call a function of `math` or numpy. If it gets a watched number, note its branch, and give one back."""
    watch = next((each.watch for each in arguments if isinstance(each, _Watched)), None)
    plain = [float(each) if isinstance(each, _Watched) else each for each in arguments]
    result = function(*plain, **options)
    if watch is None or np.ndim(result):
        return result
    if branch := _BRANCH_OF_FUNCTION.get(name):
        watch.note(branch(*map(float, plain)), is_turn=name in ("sin", "cos"))
    return watch.number(result) if isinstance(result, float) else result


def _watching(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: _call(function.__name__, function, arguments, **options)


_WATCHING_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    function: _watching(function)
    for function in vars(math).values()
    # These two call a watched number's own methods.
    if isinstance(function, BuiltinFunctionType) and function not in (math.floor, math.ceil)
}
_WATCHING_MATH = ModuleType("math")
vars(_WATCHING_MATH).update(vars(math), **{each.__name__: new for each, new in _WATCHING_FUNCTIONS.items()})


@contextmanager
def watching_math(namespaces: Iterable[dict[str, Any]]) -> Iterator[None]:
    """Within some modules' globals, replace `math` and its functions by ones that pass watched numbers on.

    Unlike numpy, `math` offers a number no hook. On plain numbers the stand-ins give the same results.
    """
    replaced = []
    for namespace in namespaces:
        for name, found in list(namespace.items()):
            if found is math or (type(found) is BuiltinFunctionType and found in _WATCHING_FUNCTIONS):
                replaced.append((namespace, name, found))
                namespace[name] = _WATCHING_MATH if found is math else _WATCHING_FUNCTIONS[found]
    try:
        yield
    finally:
        for namespace, name, found in replaced:
            namespace[name] = found


def _swapped(operation: Callable[[float, float], float]) -> Any:
    return _method(lambda right, left: operation(left, right))


def _whole(operation: Callable[[float], int]) -> Any:
    return _method(operation, lambda number: Branch(operation(number)))


class _Watched(float):
    watch: Watch

    # A watched number cannot be hashed, so that no cache keeps it and returns it in a real reading.
    __hash__ = None  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        return _call(ufunc.__name__, getattr(ufunc, method), arguments, **options)

    def __getattr__(self, name: str) -> Any:
        """A ufunc's result may be used as one of numpy's numbers, as in `np.exp(x).round(3)`."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.float64(float(self)), name)

    def clip(self, low: float | None, high: float | None, out: None = None) -> float:
        """`numpy.clip` calls this."""
        above = self if low is None else max(self, low)
        return above if high is None else min(above, high)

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
