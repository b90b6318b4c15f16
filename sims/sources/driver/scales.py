"""Finds the linear conversion between a driver's numbers and those on the wire."""

import math
from collections.abc import Callable
from enum import Enum
from numbers import Integral, Real
from typing import Any

from sims.sources.driver.knobs import Domain
from sims.sources.driver.table import Level, Scale


def plain(value: Any) -> Level | None:
    """A driver's value as the bench can hold it."""
    if isinstance(value, Enum):
        return int(value) if isinstance(value, int) else value.name
    if type(value).__name__ in ("bool", "bool_"):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return str(value) if isinstance(value, str) else None


def numbers_to_set(domain: Domain) -> list[float]:
    """Numbers to set through the driver, to see what it sends: some within its limits, then the limits."""
    low, high = domain.span or (-math.inf, math.inf)
    start = low if abs(low) < 1e12 else min(0, high - 100)
    width = high - start if abs(high) < 1e12 else max(100, 10 * abs(start))
    inside = [float(f"{start + width * share:.3g}") for share in (0.12, 0.57, 0.83)]
    numbers = [each for each in [*inside, 1, 2, 3, low, high] if low <= each <= high and abs(each) < 1e15]
    return list(
        dict.fromkeys(round(each) if domain.whole or each == round(each) else each for each in numbers)
    )


def fit_scale(levels: list[float], fields: list[str]) -> Scale | None:
    """The simplest scale that fits, allowing for the driver's rounding, or None if none fits.

    `levels` are the numbers that were set through the driver, and `fields` the text that it sent for each.
    """
    pairs = sorted(zip(map(float, fields), levels, strict=True))
    (first, first_level), (last, last_level) = pairs[0], pairs[-1]
    gain = (last_level - first_level) / (last - first)
    offset = float(f"{first_level - gain * first:.9g}")
    powers = [Scale(10.0**power) for power in sorted(range(-12, 13), key=abs)]
    candidates = [Scale(), Scale(10.0 ** round(math.log10(abs(gain) or 1))), Scale(gain), Scale(gain, offset)]
    for scale in [*candidates, *powers]:
        if scale.gain and all(
            abs((level - scale.offset) / scale.gain - float(text)) <= _last_digit(text) * 1.0001
            for level, text in zip(levels, fields, strict=True)
        ):
            return scale
    return None


def _last_digit(number: str) -> float:
    """What the last digit of a number is worth."""
    mantissa, _, exponent = number.lower().partition("e")
    worth = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
    return max(worth, abs(float(number)) * 1e-12)


def scale_of(read: Callable[[str], Any]) -> tuple[Scale, Level] | None:
    """The linear conversion that the driver applies to a reply, or None if there is none.

    With it comes a default level: 0 if the driver returns integers, and otherwise 0.0.
    """
    levels: dict[float, float] = {}
    for number in (1, 2, 13, 0, 1013):
        level = plain(read(str(number)))
        if isinstance(level, int | float) and not isinstance(level, bool):
            levels[number] = level
        elif number in (1, 2, 13):
            return None
    gain = float(f"{(levels[13] - levels[1]) / 12:.12g}")
    offset = levels.get(0, float(f"{levels[1] - gain:.12g}"))
    if not gain or not all(
        math.isclose(gain * at + offset, levels[at], abs_tol=abs(gain) * 1e-6) for at in levels
    ):
        return None
    half = plain(read("2.5"))
    is_whole = not (isinstance(half, int | float) and math.isclose(half, gain * 2.5 + offset))
    return Scale(gain, offset, is_whole), 0 if all(isinstance(each, int) for each in levels.values()) else 0.0
