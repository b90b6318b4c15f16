"""Turns the variables of an FMU's model description into values."""

import math
import re
from enum import Enum
from itertools import product
from typing import Any, NamedTuple

from virtual_bus.errors import BenchError
from virtual_bus.model.values import Value

_MOST_VALUES = 100_000


class Access(Enum):
    """When a variable can be set."""

    ALWAYS = "always"
    """An input or a tunable parameter."""
    AT_START = "at the start"
    """A fixed parameter, or a state whose start value can be chosen."""
    NEVER = "never"


class Variable(NamedTuple):
    reference: int
    fmi_type: str
    """How FMI's functions spell the type, as in fmi2GetReal and fmi3GetFloat64."""
    causality: str
    access: Access
    values: list[Value[Any]]
    """One value, or one for each element of an array."""


class Setting(NamedTuple):
    """The levels that a variable is to take."""

    reference: int
    fmi_type: str
    is_input: bool
    levels: list[Any]


class Batch(NamedTuple):
    """Variables of one type, which one call reads."""

    fmi_type: str
    references: list[int]
    size: int
    """How many levels they have together. An array has several."""


def variables_of(description: Any) -> tuple[list[Variable], list[str]]:
    """The variables in FMPy's model description, and the names of those that no value can hold."""
    enumeration = "Integer" if description.fmiVersion.startswith("2.") else "Int64"
    found = [each for each in description.modelVariables if each.causality != "independent"]
    # A dimension of size 0 counts as 1, or the product would hide a huge dimension of the same array.
    if sum(math.prod(max(size, 1) for size in each.shape or ()) for each in found) > _MOST_VALUES:
        raise BenchError(f"an FMU may have at most {_MOST_VALUES} variables; hide its internal ones")
    variables, left_out = [], []
    for each in found:
        if each.type in ("Binary", "Clock"):
            left_out.append(each.name)
            continue
        fmi_type = enumeration if each.type == "Enumeration" else each.type
        values = _values(each, fmi_type)
        variables.append(Variable(each.valueReference, fmi_type, each.causality, _access(each), values))
    return variables, left_out


def _access(variable: Any) -> Access:
    if variable.causality == "input" or (variable.causality, variable.variability) == (
        "parameter",
        "tunable",
    ):
        return Access.ALWAYS
    # A structural parameter would change the sizes of arrays, and with them the device's values.
    if variable.variability == "constant" or variable.causality == "structuralParameter":
        return Access.NEVER
    return Access.AT_START if variable.initial in ("exact", "approx") else Access.NEVER


def _values(variable: Any, fmi_type: str) -> list[Value[Any]]:
    def fact(name: str) -> Any:
        return getattr(variable, name, None) or getattr(variable.declaredType, name, None)

    names, starts = [variable.name], [variable.start]
    if variable.shape:
        indices = product(*(range(1, size + 1) for size in variable.shape))
        names = [f"{variable.name}[{','.join(map(str, index))}]" for index in indices]
        if variable.start and fmi_type != "String":
            starts = variable.start.split()
        if len(starts) == 1:  # One start value stands for every element.
            starts *= len(names)
    lowest, highest = _range_of(fmi_type)
    minimum = max(lowest, float(fact("min") or lowest))
    maximum = min(highest, float(fact("max") or highest))
    return [
        Value(_level(start, fmi_type), unit=fact("unit"), minimum=minimum, maximum=maximum, name=name)
        for name, start in zip(names, starts, strict=True)
    ]


def _range_of(fmi_type: str) -> tuple[float, float]:
    """The range that a type can hold. An integer outside it would wrap round when passed to the FMU."""
    if not (match := re.fullmatch(r"(U?)Int(\d+)", "Int32" if fmi_type == "Integer" else fmi_type)):
        return -math.inf, math.inf
    count = 1 << int(match[2])
    return (0, count - 1) if match[1] else (-count // 2, count // 2 - 1)


def _level(start: str | None, fmi_type: str) -> bool | int | float | str:
    if fmi_type == "String":
        return start or ""
    if fmi_type == "Boolean":
        return (start or "").strip().lower() in ("true", "1")
    return int(start or 0) if "Int" in fmi_type else float(start or 0)
