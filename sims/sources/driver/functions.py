"""SCPI's measuring function, which says what a query such as `READ?` measures."""

import re
from collections.abc import Sequence

from sims.devices.headers import without_optional_nodes
from sims.devices.memory import canonical, short_form

_QUANTITIES = ("VOLT", "CURR", "RES", "FRES", "FREQ", "PER", "TEMP", "CAP", "CHAR", "POW", "DIOD", "CONT")
_CHOICE = re.compile(
    r"""(?:^|;)\s*:?(?P<command>CONF:(?:SCAL:)?|MEAS:(?:SCAL:)?|(?:SENS1?:)?FUNC(?::ON)?\s+["']?)"""
    r"(?P<function>[A-Z]+(?::AC\b)?)(?P<rest>[^;]*)"
)
_FURTHER_FUNCTION = re.compile(r""",\s*["']""")
_STAND_INS = {"VOLT:AC": "VOLT", "CURR:AC": "CURR", "FRES": "RES", "CONT": "RES", "DIOD": "VOLT"}
"""If a driver has no measurement named for a key's function, the one named for its value answers."""
_QUERIES_OF_ANY_FUNCTION = ("READ?", "FETC?", "MEAS?")


def function_after(message: str, function: str) -> str:
    """The measuring function that is in force after a message, such as "VOLT:AC".

    `function` was in force before. The result is empty if the message selects several functions at once.
    """
    for choice in _CHOICE.finditer(short_form(message)):
        if choice["command"].startswith("MEAS"):
            if choice["function"].removesuffix(":AC") in _QUANTITIES and "?" in choice["rest"]:
                function = choice["function"]
        elif "?" not in choice["rest"]:
            function = "" if _FURTHER_FUNCTION.search(choice["rest"]) else choice["function"]
    return function


def function_of(name: str) -> str:
    """The function that a measurement is named for. For `ch_1.voltage_ac` it is "VOLT:AC"."""
    words = short_form(name.rpartition(".")[2]).split("_")
    quantity = "_".join(word for word in words if word not in ("AC", "DC", "4W"))
    if "4W" in words and quantity == "RES":
        return "FRES"
    return f"{quantity}:AC" if "AC" in words else quantity


def chosen_by(function: str, names: Sequence[str]) -> list[str]:
    """Of the measurements that share a query, those that answer it under this function."""
    for wanted in (function, _STAND_INS.get(function)):
        if chosen := [name for name in names if function_of(name) == wanted]:
            return chosen
    return []


def are_alternatives(query: str, name: str, other: str) -> bool:
    """Whether two measurements with one query are different quantities, and not two names for one."""
    functions = {function_of(name), function_of(other)}
    if len(functions) == 1:
        return False
    if without_optional_nodes(canonical(query)) in _QUERIES_OF_ANY_FUNCTION:
        return True
    return all(function.removesuffix(":AC") in _QUANTITIES for function in functions)
