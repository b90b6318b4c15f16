"""Tells which branch a formula takes at each place where it may jump, bend or turn back.

A formula can make a pulse that is far shorter than a step of the solver. Its result is then the same at both
ends of the step, but its branches differ.
"""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_BRANCH_OF: dict[str, Callable[..., object]] = {
    "abs": lambda number: number < 0,
    "min": lambda *numbers: numbers.index(min(numbers)),
    "max": lambda *numbers: numbers.index(max(numbers)),
    "clip": lambda number, low, high: (number < low, number > high),
    "power": lambda base, _: base < 0,
    "sin": lambda angle: angle // (math.pi / 2),
    "cos": lambda angle: angle // (math.pi / 2),
    "Compare": bool,
    "Mod": lambda number, divisor: number // divisor,
    "FloorDiv": lambda number, divisor: number // divisor,
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Compare": bool,
    "Mod": lambda number, divisor: number % divisor,
    "FloorDiv": lambda number, divisor: number // divisor,
}


class _OperatorsAsCalls(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        return ast.Call(ast.Name("Compare", ast.Load()), [node], [])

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
        """`tree` is a translated formula. `build` makes a function of a tree and its `functions`."""
        tree = _OperatorsAsCalls().visit(tree)
        self.exist = any(isinstance(node, ast.Name) and node.id in _BRANCH_OF for node in ast.walk(tree))
        self._taken: list[object] = []
        plain = {**functions, **_OPERATORS}
        noting = {name: self._noting(plain[name], branch) for name, branch in _BRANCH_OF.items()}
        self._function = build(tree, plain | noting)

    def _noting(self, function: Callable[..., Any], branch: Callable[..., object]) -> Callable[..., Any]:
        def call(*arguments: float) -> Any:
            self._taken.append(branch(*arguments))
            return function(*arguments)

        return call

    def taken(self, t: float, levels: Sequence[float]) -> list[object]:
        self._taken = []
        self._function(t, levels)
        return self._taken
