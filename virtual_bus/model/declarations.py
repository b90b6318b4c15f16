"""What a model's class declares in its body, or inherits: values, options, faults and modem lines."""

from collections.abc import Mapping
from inspect import isasyncgenfunction, iscoroutinefunction
from types import FunctionType
from typing import Any

from virtual_bus.model.events import ModemLines
from virtual_bus.model.modem import READY, ModemLine
from virtual_bus.model.values import Option, Value


class Declarations:
    def __init__(self, model: type) -> None:
        self.values: dict[str, Value[Any]] = {}
        self.options: dict[str, Value[Any]] = {}
        self.faults: dict[str, str] = inherited_table(model, "faults")
        self.modem_lines: ModemLines | None = None
        """The modem lines that the device asserts at power-on, or None if the model declares none."""
        self.async_methods: list[str] = []
        """The names of the async methods. A model that has any is refused, as nothing would await them."""
        for name, member in members(model).items():
            if isinstance(member, Value):
                if member.attribute != name:
                    raise TypeError(
                        f"{model.__name__}.{name} and {member.attribute} are one Value; declare each apart"
                    )
                _refuse_hiding(model, member)
                table = self.options if isinstance(member, Option) else self.values
                table[member.name] = member
            elif isinstance(member, ModemLine):
                others = READY if self.modem_lines is None else self.modem_lines
                self.modem_lines = member.applied(others, member.default)
            if _is_async(member):
                self.async_methods.append(name)


def members(model: type) -> dict[str, object]:
    """A class's attributes, with those that it inherits."""
    return {name: member for base in reversed(model.__mro__) for name, member in vars(base).items()}


def inherited_table(model: type, name: str) -> dict[str, Any]:
    """Merge a table of a class with its bases'. A subclass's entry wins, and None removes one."""
    table: dict[str, Any] = {}
    for base in model.__mro__:
        table |= {key: entry for key, entry in vars(base).get(name, {}).items() if key not in table}
    return {key: entry for key, entry in table.items() if entry is not None}


def _refuse_hiding(model: type, value: Value[Any]) -> None:
    """Refuse a value whose attribute would hide a method or a setting of a base class."""
    name = value.attribute
    for base in model.__mro__:
        if isinstance(vars(base).get(name), FunctionType | property | Mapping | bytes):
            if value.compute:
                advice = "give it another name"
            else:
                advice = f'write {name}_ = {type(value).__name__}(..., name="{name}")'
            raise TypeError(f"{model.__name__}.{name} would hide {base.__name__}.{name}; {advice}")


def _is_async(member: object) -> bool:
    method = member.compute if isinstance(member, Value) else member
    return isinstance(method, FunctionType) and (iscoroutinefunction(method) or isasyncgenfunction(method))
