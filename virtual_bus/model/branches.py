"""Tells which branch a formula takes at each place where it may jump, bend or turn back.

A formula can make a pulse that is far shorter than a step of the solver. Its result is then the same at both
ends of the step, but its branches differ. `switches.py` finds the time at which they change.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

_VANISHING = -30
"""An argument of `exp` below this counts as another branch, in which the result is practically zero.

So the solver stops where a bell-shaped pulse begins to rise, and cannot step over the pulse.
"""


class Branch(NamedTuple):
    side: object
    """Which way the calculation has gone."""
    margin: float = 0
    """How far the calculation was from going another way. This is 0 if there is no such measure."""


def _sign(number: float, *_: float) -> Branch:
    return Branch(number < 0, abs(number))


def _exponent(power: float) -> Branch:
    return _sign(power - _VANISHING)


def _quotient(number: float, divisor: float) -> Branch:
    return Branch(number // divisor)


def _quadrant(angle: float) -> Branch:
    return _quotient(angle, math.pi / 2)


def _choice(*numbers: float, is_max: bool) -> Branch:
    chosen, runner_up, *_ = sorted(numbers, reverse=is_max)
    return Branch(numbers.index(chosen), abs(chosen - runner_up))


def _clipping(number: float, low: float, high: float) -> Branch:
    return Branch((number < low, number > high), min(abs(number - low), abs(number - high)))


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[..., Branch]:
    def branch(left: Any, right: Any) -> Branch:
        if isinstance(left, str):
            return Branch(left == right)
        return Branch(compare(left, right), abs(left - right))

    return branch


_COMPARISONS = {
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Eq": operator.eq,
    "NotEq": operator.ne,
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Mod": operator.mod,
    "FloorDiv": operator.floordiv,
    **_COMPARISONS,
}
"""The operators that have branches, by their names in `ast`."""
BRANCH_OF: dict[str, Callable[..., Branch]] = {
    "abs": _sign,
    "min": partial(_choice, is_max=False),
    "max": partial(_choice, is_max=True),
    "clip": _clipping,
    "power": _sign,
    "exp": _exponent,
    "sin": _quadrant,
    "cos": _quadrant,
    "Mod": _quotient,
    "FloorDiv": _quotient,
}
"""For each function and operator, the branch that it takes with some arguments."""
BRANCH_OF.update({name: _comparison(compare) for name, compare in _COMPARISONS.items()})


class _OperatorsAsCalls(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        [comparison] = node.ops  # A translated formula has no chains, such as a < b < c.
        return ast.Call(ast.Name(type(comparison).__name__, ast.Load()), [node.left, *node.comparators], [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = type(node.op).__name__
        return (
            ast.Call(ast.Name(name, ast.Load()), [node.left, node.right], []) if name in _OPERATORS else node
        )


class Branches:
    def __init__(
        self, tree: ast.expr, functions: Mapping[str, Any], build: Callable[..., Callable[..., Any]]
    ) -> None:
        """`tree` is a formula's syntax tree, as `formulas.py` has rebuilt it.

        `build` compiles such a tree, given the functions that the tree may call.
        """
        tree = _OperatorsAsCalls().visit(tree)
        self.exist = any(isinstance(node, ast.Name) and node.id in BRANCH_OF for node in ast.walk(tree))
        self._taken: list[Branch] = []
        plain = {**functions, **_OPERATORS}
        noting = {name: self._noting(plain[name], branch) for name, branch in BRANCH_OF.items()}
        self._function = build(tree, plain | noting)

    def _noting(self, function: Callable[..., Any], branch: Callable[..., Branch]) -> Callable[..., Any]:
        def call(*arguments: float) -> Any:
            self._taken.append(branch(*arguments))
            return function(*arguments)

        return call

    def taken(self, t: float, levels: Sequence[float]) -> list[Branch]:
        self._taken = []
        self._function(t, levels)
        return self._taken
