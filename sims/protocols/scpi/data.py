"""SCPI's data types: an argument into a declared value, and a value into a response."""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any

from sims.protocols.scpi.grammar import STRING, forms
from sims.protocols.scpi.status import ScpiError
from virtual_bus.errors import BenchError
from virtual_bus.model.values import Value

_DECIMAL = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:\s*E\s*([+-]?\d+))?\s*([A-Z/%][A-Z0-9/.%]*)?")
_NON_DECIMAL = re.compile(r"#(?:H[0-9A-F]{1,64}|Q[0-7]{1,64}|B[01]{1,64})")
_WORD = re.compile(r"[A-Z]\w*")
_STRING = re.compile(STRING)
_PREFIXES = {"EX": 18, "PE": 15, "T": 12, "G": 9, "MA": 6, "K": 3, "": 0}
_PREFIXES |= {"M": -3, "U": -6, "N": -9, "P": -12, "F": -15, "A": -18}
_LARGEST_EXPONENT = 32000  # IEEE 488.2, 7.7.2.4.1
_NOT_FINITE = {"inf": "9.9E+37", "-inf": "-9.9E+37", "nan": "9.91E+37"}  # SCPI-99 vol. 1, 7.2.1


def decimal(number: float) -> str:
    """The shortest text that reads back as the same number: 5, not 5.0."""
    text = repr(number + 0).removesuffix(".0")
    return _numeric(text) if "e" in text or "n" in text else text


def _numeric(text: str) -> str:
    """Python's spelling of a number as a response. NR3 has a point and a capital E (IEEE 488.2, 8.7.4)."""
    mantissa, _, exponent = text.lower().partition("e")
    if exponent:
        return f"{mantissa}{'' if '.' in mantissa else '.0'}E{int(exponent):+03}"
    return _NOT_FINITE.get(mantissa.removesuffix("inity"), text)


def respond(answer: object) -> str:
    if type(answer) is float:
        return decimal(answer)
    if type(answer) is str:
        return answer
    if isinstance(answer, bool):
        return "1" if answer else "0"
    if isinstance(answer, bytes | bytearray):
        return answer.decode(errors="surrogateescape")  # Block data. It is encoded back to the same bytes.
    if isinstance(answer, list | tuple):
        return ",".join(map(respond, answer))
    if isinstance(answer, float):
        return decimal(float(answer))
    return _numeric(str(answer)) if isinstance(answer, Real | Decimal) else str(answer)


def show(answer: Any, value: Value[Any]) -> str:
    """A choice in its short form, and other text in quotes."""
    if value.type is not str:
        return respond(answer)
    return forms(answer)[0] if value.choices else '"{}"'.format(answer.replace('"', '""'))


def limit(text: str, value: Value[Any]) -> Any:
    """What MINimum, MAXimum or DEFault stands for."""
    for word, number in (("MINimum", value.minimum), ("MAXimum", value.maximum), ("DEFault", value.default)):
        if text.upper() in forms(word) and math.isfinite(number):
            return value.type(number)
    raise ScpiError(-224)


def parse(text: str, value: Value[Any]) -> Any:
    word = text.upper() if _WORD.fullmatch(text.upper()) else None
    if value.type is str:
        return _text(text, word, value)
    if value.type is bool:
        if word and word not in ("ON", "OFF"):
            raise ScpiError(-224)
        return word == "ON" if word else abs(_number(text, None)) >= 0.5
    if word:
        return limit(word, value)
    number = _number(text, value.unit)
    try:
        return value.check(math.floor(number + 0.5) if value.type is int and number % 1 > 0 else number)
    except BenchError:
        raise ScpiError(-222) from None


def _text(text: str, word: str | None, value: Value[str]) -> str:
    if value.choices:
        for choice in value.choices:
            if text.upper() in forms(choice):
                return choice
        raise ScpiError(-224 if word else -104)
    return text[1:-1].replace(text[0] * 2, text[0]) if _STRING.fullmatch(text) else text


def _number(text: str, unit: str | None) -> float:
    text = text.upper()
    if _NON_DECIMAL.fullmatch(text):
        return float(int(text[2:], {"H": 16, "Q": 8, "B": 2}[text[1]]))
    if not (found := _DECIMAL.fullmatch(text)):
        raise ScpiError(-104 if text[0] in "\"'(#" else -102)
    exponent = int(found[2] or 0)
    if abs(exponent) > _LARGEST_EXPONENT:
        raise ScpiError(-123)
    # Scaling the exponent keeps 1100 mV at exactly 1.1.
    return float(f"{found[1]}e{exponent + _scale(found[3], unit)}")


def _scale(suffix: str | None, unit: str | None) -> int:
    if not suffix:
        return 0
    if not unit:
        raise ScpiError(-138)
    prefix = suffix.removesuffix(unit.upper())
    if prefix == suffix or prefix not in _PREFIXES:
        raise ScpiError(-131)
    return 6 if suffix in ("MHZ", "MOHM") else _PREFIXES[prefix]
