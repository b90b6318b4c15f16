"""A multimeter's functions, each with its ranges and its CONFigure and MEASure commands."""

import re
from collections.abc import Callable
from typing import Any

from virtual_bus import command

_VOLTS, _AMPS = (0.1, 1, 10, 100, 1000), (1e-4, 1e-3, 0.01, 0.1, 1, 3)
_OHMS = (100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8)
FUNCTIONS: dict[str, tuple[str, str, tuple[float, ...]]] = {  # The input, its unit, and the ranges.
    **dict.fromkeys(["VOLTage[:DC]", "VOLTage:AC"], ("input", "V", _VOLTS)),
    **dict.fromkeys(["CURRent[:DC]", "CURRent:AC"], ("input_amps", "A", _AMPS)),
    **dict.fromkeys(["RESistance", "FRESistance"], ("input_ohms", "Ohm", _OHMS)),
    "CAPacitance": ("input_farads", "F", (1e-9, 1e-8, 1e-7, 1e-6, 1e-5)),
    "FREQuency": ("input", "Hz", (20e6,)),
    "TEMPerature": ("input_kelvins", "K", (1000,)),
    "CONTinuity": ("input_ohms", "Ohm", (1000,)),
    "DIODe": ("input", "V", (1,)),
}


def stem(function: str) -> str:
    return re.sub(r"\[.*]", "", function).replace(":", "_").lower()


def function_commands(function: str) -> dict[str, Callable[..., Any]]:
    node = f":{function}".replace(":VOLTage", "[:VOLTage]")

    @command(f"CONFigure{node}")
    def configure(self: Any, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure(function, span)

    @command(f"MEASure{node}?")
    def measure(self: Any, span: str = "AUTO", resolution: str = "DEF") -> Any:
        self.configure(function, span)
        return self.read()

    return {f"configure_{stem(function)}": configure, f"measure_{stem(function)}": measure}
