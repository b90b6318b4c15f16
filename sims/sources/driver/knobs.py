"""What the study needs of PyMeasure and QCoDeS: how to open a driver, and what it can get and set."""

import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

from virtual_bus.errors import BenchError

_MOST_CHOICES = 300
_serial_numbers = itertools.count()


@dataclass
class Domain:
    """The values that a driver lets through. If it has no choices and no span, the driver does not say."""

    choices: list[Any] = field(default_factory=list)
    span: tuple[float, float] | None = None
    whole: bool = False

    def add_span(self, low: float, high: float) -> None:
        earlier = self.span or (math.inf, -math.inf)
        self.span = float(min(low, earlier[0])), float(max(high, earlier[1]))


@dataclass
class Knob:
    """A property or a parameter, of the driver or of one of its channels."""

    name: str
    get: Callable[[], Any] | None
    set: Callable[[Any], Any] | None
    domain: Callable[[], Domain]
    unit: str | None = None
    hints: list[str] = field(default_factory=list)
    """Replies that the driver is known to understand."""
    code: list[Any] = field(default_factory=list)
    """The functions that parse the reply."""
    separator: str | None = None
    """The text between the columns of the reply, if the driver expects several."""
    is_declared: bool = True
    """Whether the driver declares the commands as strings, rather than sending them from its code."""


def library_of(driver: object) -> str:
    bases = {f"{base.__module__}.{base.__name__}" for base in getattr(driver, "__mro__", ())}
    if "pymeasure.instruments.instrument.Instrument" in bases:
        return "pymeasure"
    if "qcodes.instrument.visa.VisaInstrument" in bases:
        return "qcodes"
    raise BenchError("it is not a subclass of PyMeasure's Instrument or of QCoDeS's VisaInstrument")


def open_driver(driver: Any, address: str, arguments: Mapping[str, Any]) -> Any:
    if library_of(driver) == "qcodes":
        return driver(f"driver{next(_serial_numbers)}", address, **arguments)
    name = inspect.signature(driver).parameters.get("name")
    needs_name = name is not None and name.default is name.empty
    return driver(address, **({"name": "driver"} if needs_name else {}) | dict(arguments))


def knobs_of(instrument: Any) -> list[Knob]:
    walk = _parameters if library_of(type(instrument)) == "qcodes" else _properties
    return list(walk(instrument, "", {id(instrument)}))


def _properties(owner: Any, prefix: str, seen: set[int]) -> Iterator[Knob]:
    from pymeasure.instruments.common_base import CommonBase

    for name, member in inspect.getmembers(type(owner), lambda each: isinstance(each, property)):
        get, set_ = partial(getattr, owner, name), partial(setattr, owner, name)
        declared = _declaration(owner, name, member)
        if "get_command" in declared or "set_command" in declared:
            values = declared.get("values")
            yield Knob(
                prefix + name,
                get if declared.get("get_command") is not None else None,
                set_ if declared.get("set_command") is not None else None,
                partial(_domain_of_property, owner, name, member),
                hints=[str(each) for each in values.values()] if isinstance(values, dict) else [],
                code=[member.fget, declared.get("get_process"), declared.get("get_process_list")],
                separator=_separator_of(member) if _is_given(declared.get("get_process_list")) else None,
            )
        elif not name.startswith("_"):
            yield Knob(
                prefix + name, get, member.fset and set_, Domain, code=[member.fget], is_declared=False
            )
    members = list(vars(owner).items())
    for name, collection in list(members):
        if isinstance(collection, dict | list | tuple):
            items = collection.items() if isinstance(collection, dict) else enumerate(collection)
            members += [(f"{name}.{key}", child) for key, child in items]
    for name, child in members:
        has_controls = isinstance(child, CommonBase) or (hasattr(child, "values") and hasattr(child, "write"))
        if has_controls and id(child) not in seen and name not in ("adapter", "parent"):
            seen.add(id(child))
            yield from _properties(child, f"{prefix}{name}.", seen)


def _is_given(function: Any) -> bool:
    """Whether a function of a `control` is the driver's, and not PyMeasure's default."""
    return function is not None and not getattr(function, "__qualname__", "").startswith("CommonBase")


def _separator_of(member: property) -> str:
    return str(inspect.getclosurevars(member.fget).nonlocals.get("separator") or " ") if member.fget else ","


def _declaration(owner: Any, name: str, member: property) -> dict[str, Any]:
    """The arguments that the driver gave to PyMeasure's `control`.

    They survive as default arguments of the getter and the setter. A dynamic property may override them.
    """
    declared = {
        key: parameter.default
        for function in (member.fget, member.fset)
        if inspect.isfunction(function)
        for key, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty
    }
    if prefix := getattr(member, "prefix", ""):
        return {key: getattr(owner, f"{prefix}{name}_{key}", default) for key, default in declared.items()}
    return declared


def _domain_of_property(owner: Any, name: str, member: property) -> Domain:
    declared = _declaration(owner, name, member)
    domain = Domain(whole=bool(re.search(r"%\d*[di]", str(declared.get("set_command")))))
    domain.whole &= not _is_given(declared.get("set_process"))
    validator, values = declared.get("validator"), declared.get("values", ())
    joined = inspect.getclosurevars(validator).nonlocals if inspect.isfunction(validator) else {}
    pairs = (
        zip(joined["validators"], values, strict=False) if "validators" in joined else [(validator, values)]
    )
    for check, allowed in pairs:
        if not hasattr(allowed, "__iter__") or (isinstance(allowed, range) and not allowed):
            continue
        is_long = isinstance(allowed, range) and len(allowed) > _MOST_CHOICES
        items = [allowed[0], allowed[-1]] if is_long else list(allowed)
        kind = getattr(check, "__name__", "")
        is_numeric = bool(items) and all(isinstance(each, Real) for each in items)
        is_pair = len(items) == 2 and "set" not in kind and not isinstance(items[0], bool)
        is_span = is_long or (("range" in kind or is_pair) and not declared.get("map_values"))
        if is_numeric and (is_span or len(items) > _MOST_CHOICES):
            domain.add_span(0 if kind == "modular_range" else min(items), max(items))
            if kind == "modular_range_bidirectional":
                domain.add_span(-max(items), 0)
            domain.whole |= is_long
        else:
            domain.choices += items
    return domain


def _parameters(owner: Any, prefix: str, seen: set[int]) -> Iterator[Knob]:
    for name, parameter in list(getattr(owner, "parameters", {}).items()):
        if name in ("IDN", "timeout") and not prefix:
            continue
        commands = [getattr(parameter, each, None) for each in ("get_raw", "set_raw")]
        yield Knob(
            prefix + name,
            parameter.get if parameter.gettable else None,
            partial(_set_at_once, parameter) if parameter.settable else None,
            partial(_domain_of_parameter, parameter),
            getattr(parameter, "unit", None) or None,
            hints=[str(each).rstrip("\n") for each in parameter.inverse_val_mapping or ()],
            code=[parameter.get_parser, getattr(commands[0], "exec_function", commands[0])],
            is_declared=all(hasattr(each, "cmd_str") for each in commands),
        )
    # A channel that has a name of its own goes by that name, even if it is also in a list.
    modules = sorted(getattr(owner, "submodules", {}).items(), key=lambda item: hasattr(item[1], "__len__"))
    for name, module in modules:
        is_list = hasattr(type(module), "__len__")
        for child in module if is_list else [module]:
            if id(child) not in seen:
                seen.add(id(child))
                yield from _parameters(child, f"{prefix}{child.short_name if is_list else name}.", seen)


def _set_at_once(parameter: Any, value: Any) -> None:
    """Set a parameter without the ramp that its `step` asks for."""
    step, parameter.step = parameter.step, None
    try:
        parameter.set(value)
    finally:
        parameter.step = step


def _domain_of_parameter(parameter: Any) -> Domain:
    from qcodes import validators

    domain = Domain(list((parameter.inverse_val_mapping or {}).values()))
    waiting = [] if domain.choices else [parameter.vals]
    while waiting:
        match check := waiting.pop():
            case validators.MultiType():
                waiting += check.validators
            case validators.Numbers() | validators.Ints():
                domain.add_span(check.min_value, check.max_value)
                domain.whole = isinstance(check, validators.Ints)
            case validators.Enum() | validators.Bool() | validators.OnOff():
                domain.choices += sorted(check.valid_values, key=_order)
    return domain


def _order(choice: Any) -> tuple[bool, Any]:
    """A sort key for choices that the driver keeps in a set, whose own order may differ from run to run.

    The first choice becomes the simulated value's default, unless a read through the driver gives another.
    """
    return (False, abs(choice)) if isinstance(choice, Real) else (True, str(choice))
