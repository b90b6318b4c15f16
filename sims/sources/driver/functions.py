"""SCPI's measuring function, which says what a query such as `READ?` measures."""

import re

from sims.devices.memory import short_form

_CHOICE = re.compile(
    r"""(?:^|;)\s*:?(?:CONF:|(?:SENS1?:)?FUNC(?::ON)?\s+["']?)(?P<function>[A-Z]+)(?P<rest>[^;]*)"""
)
_QUANTITIES = {"FRES": "RES"}
"""The functions that are not named for the quantity that they measure."""
_FURTHER_FUNCTION = re.compile(r""",\s*["']""")


def function_after(message: str, function: str) -> str:
    """The function that is in force after a message, as in "VOLT". It is empty if there are several."""
    for choice in _CHOICE.finditer(short_form(message)):
        if "?" not in choice["rest"]:
            function = "" if _FURTHER_FUNCTION.search(choice["rest"]) else choice["function"]
    return _QUANTITIES.get(function, function)


def is_named_for(name: str, function: str) -> bool:
    """Whether a measurement, such as `ch_1.voltage`, has the name of a function."""
    return short_form(name.rpartition(".")[2]) == function
