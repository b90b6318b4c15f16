"""Computes a dataset's derived variables (OTDP rule S19).

An element that can't be computed, as in a division by zero, becomes null. Operands that don't fit together,
such as volts added to amperes, raise DatasetError.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

from otdp_host.datasets.expressions import operands, postfix
from otdp_host.datasets.manifest import Dataset, DatasetError, Derivation, Variable
from otdp_host.descriptor import DerivedVariable

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def derive(dataset: Dataset, declarations: Sequence[DerivedVariable]) -> Dataset:
    """The dataset with each declared variable appended."""
    variables = {variable.id: variable for variable in dataset.variables}
    if len(variables) != len(dataset.variables):
        raise _refusal("duplicate_variable", "two variables have one ID")
    check_markers(dataset)
    for declared in declarations:
        if declared.id in variables:
            raise _refusal("id_collision", f"the dataset already has {declared.id}")
        marker = {"expression": declared.expression, "operand_ids": operands(declared.expression)}
        variables[declared.id] = Variable.model_validate(
            declared.model_dump(exclude={"expression"})
            | {"dtype": "float64", "uncertainty": {"status": "unknown"}, "calibration": {"status": "unknown"}}
            | _computed(declared.expression, variables)
            | {"derivation": {"kind": "expression", **marker}}
        )
    return dataset.model_copy(update={"variables": list(variables.values())})


def check_markers(dataset: Dataset) -> None:
    """Raise DatasetError unless each derived variable is inline, and lists its expression's operands.

    A marker is a variable's `derivation` field. An inline variable has its values in the manifest, and not in
    an artifact.
    """
    for variable in dataset.variables:
        marker = variable.derivation
        if marker and (variable.artifact or not _lists_its_operands(marker)):
            raise _refusal("marker_mismatch", f"{variable.id} is not inline, or misstates its operands")


def _lists_its_operands(marker: Derivation) -> bool:
    try:
        return sorted(marker.operand_ids) == sorted(operands(marker.expression))
    except ValueError:
        return False


def _computed(expression: str, variables: dict[str, Variable]) -> dict[str, Any]:
    """The fields of a derived variable that depend on the data: its channels, shape, values and status."""
    names = operands(expression)
    program = postfix(expression)
    if missing := [name for name in names if name not in variables or variables[name].is_unresolved]:
        empty: dict[str, Any] = {"channel_ids": [], "dimensions": [], "values": [], "status": "invalid"}
        return empty | {"status_reason": f"derivation_operand_missing: {', '.join(missing)}"}
    used = [variables[name] for name in names]
    _check_operands(used, program, variables)
    values: list[float | None] = []
    reasons: dict[str, None] = {}  # A set that keeps its order.
    for row in zip(*(variable.values or [] for variable in used), strict=True):
        values.append(None)
        if None in row:
            reasons[f"derivation_null_operand: {names[row.index(None)]}"] = None
            continue
        try:
            values[-1] = _evaluate(program, dict(zip(names, row, strict=True)))
        except ZeroDivisionError:
            reasons[f"derivation_division_by_zero: {expression}"] = None
        except OverflowError:
            reasons[f"derivation_non_finite_result: {expression}"] = None
    channels = list(dict.fromkeys(channel for variable in used for channel in variable.channel_ids))
    found = {"channel_ids": channels, "dimensions": used[0].dimensions, "values": values, "status": "valid"}
    if reasons:
        status = "invalid" if values.count(None) == len(values) else "partial"
        return found | {"status": status, "status_reason": "; ".join(reasons)}
    return found


def _check_operands(used: list[Variable], program: list[str], variables: dict[str, Variable]) -> None:
    """Raise DatasetError unless the operands are inline float64 variables of one shape.

    Units are compared only where one variable is directly added to, or subtracted from, another.
    """
    for variable in used:
        values = variable.values
        if variable.dtype != "float64" or values is None:
            raise _refusal("dtype_mismatch", f"{variable.id} is not inline float64")
        if any(isinstance(value, int) and abs(value) > 2**53 for value in values):
            raise _refusal("dtype_mismatch", f"{variable.id} has an integer that float64 would round")
        if (variable.dimensions, len(values)) != (used[0].dimensions, len(used[0].values or [])):
            raise _refusal("shape_mismatch", f"{used[0].id} and {variable.id} differ in shape")
    # In postfix order, "a + b" is the three tokens a, b and +.
    for left, right, token in zip(program, program[1:], program[2:], strict=False):
        joins_two_names = token in ("+", "-") and left[0].isalpha() and right[0].isalpha()
        if joins_two_names and variables[left].unit != variables[right].unit:
            raise _refusal("unit_mismatch", f"{left} and {right} differ in unit")


def _evaluate(program: list[str], row: dict[str, float]) -> float:
    """Run a postfix program on one element of each operand. Raise OverflowError if a step is not finite."""
    stack: list[float] = []
    for token in program:
        if token in _OPERATORS:
            right = stack.pop()
            stack[-1] = _OPERATORS[token](stack[-1], right)
        elif token == "-u":  # "-u" and "+u" are the unary signs.
            stack[-1] = -stack[-1]
        elif token != "+u":
            stack.append(float(row.get(token, token)))  # The token is a name in the row, or a number.
        if not math.isfinite(stack[-1]):
            raise OverflowError
    return stack[0]


def _refusal(reason: str, problem: str) -> DatasetError:
    return DatasetError(f"S19: derivation_{reason}: {problem}")
