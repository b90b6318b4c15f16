"""The formats in which a network analyser shows an S-parameter. Each gives two numbers for a point."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from virtual_bus.model.waveforms import Array

Complex = NDArray[np.complex128]
REFERENCE_OHMS = 50


def _decibels(s: Complex) -> Any:
    # The floor makes a magnitude of zero read as -300 dB, and not as minus infinity.
    return 20 * np.log10(np.maximum(abs(s), 1e-15))


def _degrees(s: Complex) -> Any:
    return np.angle(s, deg=True)


def _unwrapped(s: Complex) -> Any:
    return np.unwrap(_degrees(s), period=360)


def _group_delay(s: Complex, hertz: Array) -> Any:
    """The group delay in seconds, which is minus the slope of the phase, in turns per hertz."""
    if len(s) < 2:
        return np.zeros(1)
    return -np.gradient(_unwrapped(s), hertz) / 360


# Each function takes the S-parameter and the frequencies. A point's two numbers are the result's real and
# imaginary parts, so a real result has 0 as its second number.
FORMATS: dict[str, Callable[[Complex, Array], Any]] = {
    "MLOGarithmic": lambda s, _: _decibels(s),
    "MLINear": lambda s, _: abs(s),
    "PHASe": lambda s, _: _degrees(s),
    "UPHase": lambda s, _: _unwrapped(s),
    "PPHase": lambda s, _: _degrees(s) % 360,
    "GDELay": _group_delay,
    "SWR": lambda s, _: (1 + abs(s)) / (1 - abs(s)),
    "REAL": lambda s, _: s.real,
    "IMAGinary": lambda s, _: s.imag,
    "SMITh": lambda s, _: REFERENCE_OHMS * (1 + s) / (1 - s),
    "SADMittance": lambda s, _: (1 - s) / (1 + s) / REFERENCE_OHMS,
    **dict.fromkeys(["SCOMplex", "POLar"], lambda s, _: s),
    **dict.fromkeys(["SLINear", "PLINear"], lambda s, _: abs(s) + 1j * _degrees(s)),
    **dict.fromkeys(["SLOGarithmic", "PLOGarithmic"], lambda s, _: _decibels(s) + 1j * _degrees(s)),
}

PLOTS: dict[str, tuple[str, tuple[str, ...]]] = {
    **dict.fromkeys(["MLOGarithmic", "SLOGarithmic", "PLOGarithmic"], ("dB", ("",))),
    **dict.fromkeys(["MLINear", "SLINear", "PLINear"], ("", (" magnitude",))),
    **dict.fromkeys(["PHASe", "UPHase", "PPHase"], ("°", (" phase",))),
    **dict.fromkeys(["SCOMplex", "POLar"], ("", (" real", " imaginary"))),
    "GDELay": ("s", (" group delay",)),
    "SWR": ("", (" SWR",)),
    "REAL": ("", (" real",)),
    "IMAGinary": ("", (" imaginary",)),
    "SMITh": ("Ω", (" resistance", " reactance")),
    "SADMittance": ("S", (" conductance", " susceptance")),
}
"""For each format: the unit of its plot, and a suffix for each line in the plot.

A line's name is the S-parameter followed by the suffix, as in "S21 phase".
"""


def formatted(name: str, s: Complex, hertz: Array) -> Array:
    """An S-parameter in the named format, with a row of two numbers for each point."""
    with np.errstate(all="ignore"):
        shown = FORMATS[name](s, hertz)
    return np.column_stack([shown.real, shown.imag])
