"""Formulas, such as `clip(10 * generator.output, -4, 4)`. A formula is data, and can run no code.

The text is parsed with `ast`. A new tree is built from the few kinds of node that are allowed, and only that
tree is compiled. It has no loops, and all its numbers are floats, so its time is bounded by its size.
"""

import ast
import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.model.branches import Branches

_LONGEST_FORMULA = 2000
_DEEPEST_FORMULA = 100
_MOST_TERMS = 2 * _LONGEST_FORMULA
"""In `a < b < c`, `b` is translated twice. So each chain inside another chain's middle doubles the terms."""

_ANY = range(2, _LONGEST_FORMULA)
_ARGUMENTS = {"abs": (1,), "min": _ANY, "max": _ANY, "clip": (3,)} | dict.fromkeys(
    ("exp", "log", "sqrt", "sin", "cos"), (1,)
)
"""How many arguments each function takes."""
_CONSTANTS = {"pi": math.pi, "true": 1.0, "false": 0.0}
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)


def _exp(power: float) -> float:
    """Overflow gives infinity and no error, so that a `min` or a `clip` around the call can limit it."""
    return math.exp(power) if power < 709 else math.inf


_OF_NUMBERS: dict[str, Any] = {
    "abs": abs,
    "min": min,
    "max": max,
    "clip": lambda number, low, high: min(max(number, low), high),
    "exp": _exp,
    "log": math.log,
    "sqrt": math.sqrt,
    "sin": math.sin,
    "cos": math.cos,
    "power": math.pow,
    "number": float,
    "truth": bool,
}


def _of_arrays() -> dict[str, Any]:
    import numpy as np

    return {name: getattr(np, name) for name in ("abs", "clip", "exp", "log", "sqrt", "sin", "cos")} | {
        "min": lambda *arrays: reduce(np.minimum, arrays),
        "max": lambda *arrays: reduce(np.maximum, arrays),
        "power": np.power,
        "number": lambda truths: np.asarray(truths, float),
        "truth": lambda numbers: np.not_equal(numbers, 0),
        "where": np.where,
        "And": lambda *arrays: reduce(np.logical_and, arrays),
        "Or": lambda *arrays: reduce(np.logical_or, arrays),
        "Not": np.logical_not,
    }


class Moment(NamedTuple):
    """A time at which a formula may jump, because it compares `t`, or `t % period_s`, with this number."""

    seconds: float
    period_s: float | None


class Formula:
    def __init__(self, text: str, variables: Sequence[str] = ()) -> None:
        """`variables` are the plain names that the formula may use besides `t`, such as `v` for a load."""
        self.text = text
        self.variables = tuple(variables)
        self._tree = _parse(text)
        translation = _Translation(self.variables, for_arrays=False)
        try:
            self.unchecked = _compile(translation.number(self._tree), _OF_NUMBERS)
        except BenchError as error:
            raise BenchError(f"{error}, in the formula {quote(text)}") from None
        except RecursionError:  # From `ast.unparse`, when it quotes a part that is not allowed.
            raise BenchError(f"the formula {quote(text)} is nested too deeply") from None
        self.names = tuple(translation.names)
        """Each DEVICE.VALUE that the formula reads, once."""
        self.names_as_numbers = translation.names_as_numbers
        """The names that are used as numbers, and not only compared with text."""
        self.compares_text = len(self.names_as_numbers) < len(self.names)
        self.uses_time = translation.uses_time
        self.can_jump = translation.can_jump
        self.moments = tuple(translation.moments)

    def __call__(self, t: float, levels: Sequence[Any], where: str = "", *, finite: bool = True) -> float:
        """The result. `levels` holds the `variables`, and then the `names`. An error begins with `where`."""
        try:
            result: float = self.unchecked(t, levels)
            if -math.inf < result < math.inf or not finite:
                return result
            problem = "overflows"
        except ZeroDivisionError:
            problem = "divides by zero"
        except OverflowError:
            problem = "overflows"
        except ValueError:
            problem = "takes a root, a power or a logarithm that has no real result"
        message = f"the formula {quote(self.text)} {problem}"
        raise BenchError(f"{where}: {message}" if where else message)

    def over(self, t: Any, levels: Sequence[Any]) -> Any:
        """The results for arrays of times and levels, all of one length."""
        import numpy as np

        with np.errstate(all="ignore"):
            results = np.array(np.broadcast_to(self._array_function(t, levels), t.shape), float)
        # numpy gives NaN or infinity in place of an error. Working such a result out again raises the error.
        for index in np.flatnonzero(~np.isfinite(results)):
            results[index] = self(float(t[index]), [float(each[index]) for each in levels])
        return results

    @cached_property
    def _array_function(self) -> Callable[..., Any]:
        return _compile(_Translation(self.variables, for_arrays=True).number(self._tree), _of_arrays())

    @cached_property
    def branches(self) -> Branches:
        tree = _Translation(self.variables, for_arrays=False).number(self._tree)
        return Branches(tree, _OF_NUMBERS, _compile)


def _compile(translated: ast.expr, functions: dict[str, Any]) -> Callable[..., Any]:
    function = ast.parse("lambda t, levels: 0", mode="eval")
    function.body.body = translated  # type: ignore[attr-defined]
    code = compile(ast.fix_missing_locations(function), "<formula>", "eval")
    return eval(code, {"__builtins__": {}} | functions)  # type: ignore[no-any-return]


def _parse(text: str) -> ast.expr:
    if len(text) > _LONGEST_FORMULA:
        raise BenchError(f"a formula has at most {_LONGEST_FORMULA} characters; split it into several values")
    try:
        # A formula may run over several lines.
        return ast.parse(text.replace("\r", " ").replace("\n", " ").strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise BenchError(f"{quote(text)} is not a formula: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):
        raise BenchError(f"the formula {quote(text)} is nested too deeply") from None


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _reference(node: ast.expr) -> str | None:
    """The DEVICE.VALUE that `device.value`, `device.message.signal` or `device["any name"]` stands for."""
    match node:
        case ast.Subscript(ast.Name(device), ast.Constant(str(value))):
            return f"{device}.{value}"
        case ast.Attribute():
            parts = []
            while isinstance(node, ast.Attribute):
                parts.append(node.attr)
                node = node.value
            return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None
    return None


class _Translation:
    """Builds the tree of a function of `t` and `levels`, and notes what the formula uses."""

    def __init__(self, variables: Sequence[str], *, for_arrays: bool) -> None:
        self._variables = variables
        self._for_arrays = for_arrays
        self._depth = 0
        self._terms = 0
        self.names: list[str] = []
        self.names_as_numbers: set[str] = set()
        self.uses_time = False
        self.can_jump = False
        self.moments: list[Moment] = []

    def number(self, node: ast.expr) -> ast.expr:
        self._depth += 1
        if self._depth > _DEEPEST_FORMULA:
            raise BenchError(f"more than {_DEEPEST_FORMULA} operations are nested")
        self._terms += 1
        if self._terms > _MOST_TERMS:
            raise BenchError("too many chains such as a < b < c are nested; make the inner ones values")
        translated = self._translate(node)
        self._depth -= 1
        return translated

    def _translate(self, node: ast.expr) -> ast.expr:
        if name := _reference(node):
            self.names_as_numbers.add(name)
            return self._level_of(name)
        match node:
            case ast.Constant(int(number) | float(number)) if abs(number) < 1e308:
                return ast.Constant(float(number))
            case ast.Name(name):
                return self._plain_name(name)
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                return ast.UnaryOp(sign, self.number(operand))
            case ast.BinOp(left, ast.Pow(), right):
                return _call("power", self.number(left), self.number(right))
            case ast.BinOp(_, ast.BitXor(), _):
                raise BenchError("for a power, write ** and not ^")
            case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC):
                self.can_jump = self.can_jump or isinstance(operator, ast.FloorDiv | ast.Mod)
                return ast.BinOp(self.number(left), operator, self.number(right))
            case ast.Call(ast.Name(function), arguments, []):
                return self._function(function, arguments)
            case ast.IfExp(test, body, otherwise):
                self.can_jump = True
                parts = [self.number(part) for part in (test, body, otherwise)]
                return _call("where", *parts) if self._for_arrays else ast.IfExp(*parts)
            case ast.UnaryOp(ast.Not(), operand):
                return self._logic(ast.Not(), [self.number(operand)])
            case ast.BoolOp(operator, operands):
                return self._logic(operator, [_call("truth", self.number(each)) for each in operands])
            case ast.Compare(left, operators, others) if all(isinstance(o, _COMPARISONS) for o in operators):
                pairs = zip([left, *others], operators, others, strict=False)
                return self._logic(ast.And(), [self._comparison(*pair) for pair in pairs])
        raise BenchError(f"{quote(ast.unparse(node))} is not allowed")

    def _plain_name(self, name: str) -> ast.expr:
        if name == "t":
            self.uses_time = True
            return ast.Name("t", ast.Load())
        if name in self._variables:
            return self._level_at(self._variables.index(name))
        if name in _CONSTANTS:
            return ast.Constant(_CONSTANTS[name])
        others = ", ".join(["t", "pi", *self._variables])
        raise BenchError(f"unknown name {quote(name)}; write DEVICE.VALUE, or one of {others}")

    def _level_of(self, name: str) -> ast.expr:
        if name not in self.names:
            self.names.append(name)
        return self._level_at(len(self._variables) + self.names.index(name))

    def _level_at(self, index: int) -> ast.expr:
        return ast.Subscript(ast.Name("levels", ast.Load()), ast.Constant(index), ast.Load())

    def _function(self, name: str, arguments: list[ast.expr]) -> ast.expr:
        if name not in _ARGUMENTS:
            raise unknown("function", name, _ARGUMENTS)
        counts = _ARGUMENTS[name]
        if len(arguments) not in counts:
            wanted = f"at least {counts[0]}" if len(counts) > 1 else counts[0]
            raise BenchError(f"the number of arguments of {name} must be {wanted}, not {len(arguments)}")
        return _call(name, *map(self.number, arguments))

    def _logic(self, operator: ast.boolop | ast.Not, operands: list[ast.expr]) -> ast.expr:
        """`and`, `or` or `not`, whose result is 1 or 0."""
        self.can_jump = True
        if self._for_arrays:
            return _call("number", _call(type(operator).__name__, *operands))
        if isinstance(operator, ast.Not):
            return _call("number", ast.UnaryOp(operator, *operands))
        return _call("number", ast.BoolOp(operator, operands) if len(operands) > 1 else operands[0])

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
        for one, other in ((left, right), (right, left)):
            if _is_text(one) and isinstance(operator, ast.Eq | ast.NotEq) and (name := _reference(other)):
                return ast.Compare(self._level_of(name), [operator], [one])
        compared = ast.Compare(self.number(left), [operator], [self.number(right)])
        self._note_moments(left, right)
        self._note_moments(right, left)
        return compared

    def _note_moments(self, time: ast.expr, limit: ast.expr) -> None:
        match time, limit:
            case ast.Name("t"), ast.Constant(int(seconds) | float(seconds)):
                self.moments.append(Moment(seconds, None))
            case (
                ast.BinOp(ast.Name("t"), ast.Mod(), ast.Constant(int(period_s) | float(period_s))),
                ast.Constant(int(seconds) | float(seconds)),
            ) if period_s:
                self.moments += [Moment(0, period_s), Moment(seconds, period_s)]
