"""SCPI's data types: an argument into a declared value, and a choice or a string back into text."""

import math
import re
from typing import Any

from sims.protocols.scpi.grammar import HEADER, STRING, Argument, Header, forms
from sims.protocols.scpi.status import ScpiError
from virtual_bus.errors import BenchError
from virtual_bus.model.values import Value

_DECIMAL = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:\s*E\s*([+-]?\d+))?\s*([A-Z/%][A-Z0-9/.%]*)?")
_INTEGER = re.compile(r"[+-]?\d{1,64}")
_NON_DECIMAL = re.compile(r"#(?:H[0-9A-F]{1,64}|Q[0-7]{1,64}|B[01]{1,64})")
_WORD = re.compile(r"[A-Z]\w*")
_STRING = re.compile(STRING)
_PREFIXES = {"EX": 18, "PE": 15, "T": 12, "G": 9, "MA": 6, "K": 3, "": 0}
_PREFIXES |= {"M": -3, "U": -6, "N": -9, "P": -12, "F": -15, "A": -18}
_LARGEST_EXPONENT = 32000  # IEEE 488.2, 7.7.2.4.1
_SPECIAL = {"INF": 9.9e37, "INFINITY": 9.9e37, "NINF": -9.9e37, "NINFINITY": -9.9e37, "NAN": 9.91e37}
_NOT_FINITE = {9.9e37: math.inf, -9.9e37: -math.inf, 9.91e37: math.nan}  # SCPI-99 vol. 1, 7.2.1


def show(answer: str, value: Value[str]) -> str:
    """A choice in its short form, and other text in quotes. So is a choice among headers, as `"VOLT:AC"`."""
    if not value.choices:
        return '"{}"'.format(answer.replace('"', '""'))
    if any(":" in choice and HEADER.fullmatch(choice) for choice in value.choices):
        return '"{}"'.format(forms(re.sub(r"\[.*?]", "", answer))[0].lstrip(":"))
    return forms(answer)[0]


def limit(text: Argument, value: Value[Any]) -> Any:
    """What MINimum, MAXimum or DEFault stands for."""
    if isinstance(text, bytes):
        raise ScpiError(-168)
    for word, number in (("MINimum", value.minimum), ("MAXimum", value.maximum), ("DEFault", value.default)):
        if text.upper() in forms(word) and math.isfinite(number):
            return value.type(number)
    raise ScpiError(-224)


def block(argument: Argument) -> bytes:
    if isinstance(argument, str):
        raise ScpiError(-161 if re.match("#(?![HQB])", argument.upper()) else -104)
    return argument


def real(argument: Argument, value: Value[float]) -> float:
    """A method's argument, which may be infinite or NaN. A value holds 9.9E37 or 9.91E37 instead."""
    number: float = parse(argument, value)
    return _NOT_FINITE.get(number, number)


def parse(text: Argument, value: Value[Any]) -> Any:
    if isinstance(text, bytes):
        raise ScpiError(-168)
    word = text.upper() if text[:1].isalpha() and _WORD.fullmatch(text.upper()) else None
    if value.type is str:
        return _text(text, word, value)
    if value.type is bool:
        if word and word not in ("ON", "OFF"):
            raise ScpiError(-224)
        return word == "ON" if word else abs(_number(text, None)) >= 0.5
    if word in _SPECIAL and value.type is float and value.minimum <= _SPECIAL[word] <= value.maximum:
        number = _SPECIAL[word]
    elif word:
        return limit(word, value)
    elif value.type is int and _INTEGER.fullmatch(text):
        number = int(text)  # A float would lose the low bits of a 64-bit mask.
    else:
        number = _number(text, value.unit)
    try:
        return value.check(math.floor(number + 0.5) if value.type is int and number % 1 > 0 else number)
    except BenchError:
        raise ScpiError(-222) from None


def _text(text: str, word: str | None, value: Value[str]) -> str:
    quoted = _STRING.fullmatch(text)
    content = text[1:-1].replace(text[0] * 2, text[0]) if quoted else text
    if not value.choices:
        return content
    for choice in value.choices:
        if text.upper() in forms(choice) or content.upper() in forms(choice):
            return choice
    for choice in filter(HEADER.fullmatch, value.choices):
        if isinstance(Header(choice).match(":" + content.upper().removeprefix(":")), dict):
            return choice
    raise ScpiError(-224 if word or quoted else -104)


def _number(text: str, unit: str | None) -> float:
    text = text.upper()
    if _NON_DECIMAL.fullmatch(text):
        return int(text[2:], {"H": 16, "Q": 8, "B": 2}[text[1]])
    if not (found := _DECIMAL.fullmatch(text)):
        raise ScpiError(-104 if text[:1] in "\"'(#" else -102)
    exponent = float(found[2] or 0)
    if abs(exponent) > _LARGEST_EXPONENT:
        raise ScpiError(-123)
    # Scaling the exponent keeps 1100 mV at exactly 1.1.
    return float(f"{found[1]}e{int(exponent) + _scale(found[3], unit)}")


def _scale(suffix: str | None, unit: str | None) -> int:
    if not suffix:
        return 0
    if not unit:
        raise ScpiError(-138)
    prefix = suffix.removesuffix(unit.upper())
    if prefix == suffix or prefix not in _PREFIXES:
        raise ScpiError(-131)
    return 6 if suffix in ("MHZ", "MOHM") else _PREFIXES[prefix]
