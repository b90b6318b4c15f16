"""Parses SCPI arguments into settings for declared values, and formats choices and strings as responses."""

import copy
import math
import re
from typing import Any, TypeVar

from sims.protocols.scpi.grammar import HEADER, STRING, Argument, forms
from sims.protocols.scpi.patterns import header_pattern
from sims.protocols.scpi.status import ScpiError
from virtual_bus.errors import BenchError
from virtual_bus.model.values import Value

_DECIMAL = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:\s*E\s*([+-]?\d+))?\s*([A-Z/%][A-Z0-9/.%]*)?")
"""Matches a decimal number. The groups are the mantissa, the exponent and the suffix."""
_INTEGER = re.compile(r"[+-]?\d{1,64}")
_NON_DECIMAL = re.compile(r"#(?:H[0-9A-F]{1,64}|Q[0-7]{1,64}|B[01]{1,64})")
_WORD = re.compile(r"[A-Z]\w*")
_STRING = re.compile(STRING)
_PREFIXES = {"EX": 18, "PE": 15, "T": 12, "G": 9, "MA": 6, "K": 3, "": 0}
_PREFIXES |= {"M": -3, "U": -6, "N": -9, "P": -12, "F": -15, "A": -18}
"""The power of ten of each multiplier in a suffix. M is milli, and MA is mega (IEEE 488.2, 7.7.3)."""
_MEGA_EXCEPTIONS = ("MHZ", "MOHM")
"""The two suffixes in which M is mega."""
_BASES = {"H": 16, "Q": 8, "B": 2}
_LARGEST_EXPONENT = 32000  # IEEE 488.2, 7.7.2.4.1
_SPECIAL = {"INF": 9.9e37, "INFINITY": 9.9e37, "NINF": -9.9e37, "NINFINITY": -9.9e37, "NAN": 9.91e37}
_NOT_FINITE = {9.9e37: math.inf, -9.9e37: -math.inf, 9.91e37: math.nan}  # SCPI-99 vol. 1, 7.2.1

V = TypeVar("V", bound=Value[Any])


def widened(value: V, minimum: float, maximum: float) -> V:
    """Let a bench set `value` within these wider limits. Commands must still keep to its original limits."""
    vars(value)["for_commands"] = copy.copy(value)
    value.minimum, value.maximum = minimum, maximum
    return value


def for_commands(value: V) -> V:
    """The value with the limits that commands must keep to."""
    return getattr(value, "for_commands", value)


def show(answer: str, value: Value[str]) -> str:
    """A text value as a response. Free text is quoted, and a choice is in its short form.

    Where the choices are headers, that short form is quoted too, as in `"VOLT:AC"`.
    """
    if not value.choices:
        return '"{}"'.format(answer.replace('"', '""'))
    if any(":" in choice and HEADER.fullmatch(choice) for choice in value.choices):
        without_optional_nodes = re.sub(r"\[.*?]", "", answer)
        short, _ = forms(without_optional_nodes)
        return f'"{short.lstrip(":")}"'
    short, _ = forms(answer)
    return short


def limit(text: Argument, value: Value[Any]) -> Any:
    """What MINimum, MAXimum or DEFault stands for."""
    if isinstance(text, bytes):
        raise ScpiError(-168)  # Block data not allowed.
    value = for_commands(value)
    for word, number in (("MINimum", value.minimum), ("MAXimum", value.maximum), ("DEFault", value.default)):
        if text.upper() in forms(word) and math.isfinite(number):
            return value.type(number)
    raise ScpiError(-224)  # Illegal parameter value.


def block(argument: Argument) -> bytes:
    if isinstance(argument, str):
        # #H, #Q and #B begin hexadecimal, octal and binary numbers. Any other # begins a block.
        looks_like_block = re.match("#(?![HQB])", argument.upper())
        raise ScpiError(-161 if looks_like_block else -104)  # Invalid block data, or else data type error.
    return argument


def real(argument: Argument, value: Value[float]) -> float:
    """Parse a method's float argument, for which 9.9E37 becomes infinity and 9.91E37 becomes NaN."""
    number: float = parse(argument, value)
    return _NOT_FINITE.get(number, number)


def parse(text: Argument, value: Value[Any]) -> Any:
    """An argument as a setting for `value`, checked against its type, unit, limits and choices."""
    if isinstance(text, bytes):
        raise ScpiError(-168)  # Block data not allowed.
    word = text.upper() if text[:1].isalpha() and _WORD.fullmatch(text.upper()) else None
    if value.type is str:
        return _text(text, word, value)
    if value.type is bool:
        if word and word not in ("ON", "OFF"):
            raise ScpiError(-224)  # Illegal parameter value.
        # A number means ON unless it rounds to zero.
        return word == "ON" if word else abs(_number(text, None)) >= 0.5
    if word in _SPECIAL and value.type is float and value.minimum <= _SPECIAL[word] <= value.maximum:
        number = _SPECIAL[word]
    elif word:
        return limit(word, value)
    elif value.type is int and _INTEGER.fullmatch(text):
        number = int(text)  # A float would lose the low bits of a 64-bit mask.
    else:
        number = _number(text, value.unit)
    if value.type is int and number % 1 > 0:
        number = math.floor(number + 0.5)
    try:
        return for_commands(value).check(number)
    except BenchError:
        raise ScpiError(-222) from None  # Data out of range.


def _text(text: str, word: str | None, value: Value[str]) -> str:
    """Return free text without its quotes, or the choice that the text spells."""
    quoted = _STRING.fullmatch(text)
    content = text
    if quoted:
        quote = text[0]
        content = text[1:-1].replace(quote + quote, quote)
    if not value.choices:
        return content
    for choice in value.choices:
        if text.upper() in forms(choice) or content.upper() in forms(choice):
            return choice
    for choice in filter(HEADER.fullmatch, value.choices):
        match = header_pattern(choice).match(":" + content.removeprefix(":"))
        if match and match.arguments is None and not match.has_wrong_suffix:
            return choice
    raise ScpiError(-224 if word or quoted else -104)  # Illegal parameter value, or else data type error.


def _number(text: str, unit: str | None) -> float:
    text = text.upper()
    if _NON_DECIMAL.fullmatch(text):
        return int(text[2:], _BASES[text[1]])
    if not (found := _DECIMAL.fullmatch(text)):
        raise ScpiError(-104 if text[:1] in "\"'(#" else -102)  # Data type error, or else syntax error.
    exponent = float(found[2] or 0)
    if abs(exponent) > _LARGEST_EXPONENT:
        raise ScpiError(-123)  # Exponent too large.
    # The suffix changes the exponent in the text, because multiplying floats could add a rounding error.
    return float(f"{found[1]}e{int(exponent) + _scale(found[3], unit)}")


def _scale(suffix: str | None, unit: str | None) -> int:
    """The power of ten that a suffix stands for, such as -3 for `MV` on a value in volts."""
    if not suffix:
        return 0
    if not unit:
        raise ScpiError(-138)  # Suffix not allowed.
    prefix = suffix.removesuffix(unit.upper())
    if prefix == suffix or prefix not in _PREFIXES:
        raise ScpiError(-131)  # Invalid suffix.
    return 6 if suffix in _MEGA_EXCEPTIONS else _PREFIXES[prefix]
