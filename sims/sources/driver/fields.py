"""Finds the level for which the field of a command stands. In `VOLT 5 mV`, the field is `5 mV`."""

import math
import re

from sims.devices.headers import without_optional_nodes
from sims.devices.memory import short_form, split_command
from sims.protocols.scpi import ScpiError
from sims.protocols.scpi.data import parse
from sims.sources.driver.table import NUMBER, Entry, Level, Scale, Writing
from virtual_bus import Value

_SWITCHES = {"ON": "1", "OFF": "0", "1": "ON", "0": "OFF"}
_NUMBER_WITH_UNIT = re.compile(rf"(?>{NUMBER.pattern})\s*[A-Za-z]+")
_UNITS = {"VOLT": "V", "CURR": "A", "RES": "OHM", "FRES": "OHM", "IMP": "OHM", "PHAS": "DEG"}
_UNITS |= dict.fromkeys(("FREQ", "BAND", "BWID"), "HZ")
_UNITS |= dict.fromkeys(("TIME", "TIM", "DEL", "PER", "WIDT", "APER", "DWEL"), "S")
"""SCPI's unit for a number under each of these nodes."""


def level_of(entry: Entry, writing: Writing, text: str) -> Level | None:
    """The level that a field stands for, or None if the setting cannot take that field."""
    if writing.takes_text:
        return text if writing.before and ";" not in text and not text.startswith("?") else None
    bare = text.strip("\"' ")
    number = _number(entry, writing, bare)
    if writing.scale and number is not None:
        level = writing.scale.level(number)
        if math.isfinite(level) and writing.low <= level <= writing.high:
            return level
    word = short_form(bare)
    numbers = [level for level in entry.choices if not isinstance(level, str | bool)]
    low, high = (min(numbers), max(numbers)) if numbers else (writing.low, writing.high)
    limits = {"MIN": low, "MAX": high, "DEF": entry.default} if writing.scale or numbers else {}
    if word in limits and (writing.scale or text not in writing.choices):
        return limits[word] if math.isfinite(float(limits[word])) else word
    if (choice := _choice(writing, text, number)) is not None:
        return choice
    takes_any_word = writing.is_open and writing.before.endswith(" ") and not re.search("[;?]", text)
    if takes_any_word and not has_unknown_unit(entry, writing, text):
        return text or None
    return None


def error_for(entry: Entry, writing: Writing, text: str) -> str:
    """The SCPI error for a field that has no level."""
    if has_unknown_unit(entry, writing, text):
        unit = _unit(entry, writing)
        known = f"{entry.name} is in {unit}" if unit else f"the driver gives no unit for {entry.name}"
        return f'-131,"Invalid suffix;{known}"'
    if writing.scale and _number(entry, writing, text.strip()) is not None:
        return f'-222,"Data out of range;{entry.name} is {writing.low:g} to {writing.high:g}"'
    return f'-224,"Illegal parameter value;the driver has no such {entry.name}"'


def has_unknown_unit(entry: Entry, writing: Writing, text: str) -> bool:
    """Whether a field gives a numeric setting a number in a unit that the device cannot convert."""
    text = text.strip()
    return bool(writing.scale and _NUMBER_WITH_UNIT.fullmatch(text)) and _number(entry, writing, text) is None


def _choice(writing: Writing, text: str, number: float | None) -> Level | None:
    """The choice that a field spells. `number` is the field's value, if it is a number."""
    if text in writing.choices:
        return writing.choices[text]
    word = short_form(text.strip("\"' "))
    known = {short_form(field.strip("\"' ")): choice for field, choice in reversed(writing.choices.items())}
    for field, choice in known.items():
        if NUMBER.fullmatch(field) and float(field) == number:
            return choice
    if not writing.before.endswith(" "):
        return None
    for spelling in (word, _SWITCHES.get(word), word.removesuffix(":DC"), f"{word}:DC"):
        if spelling in known:
            return known[spelling]
    return None


def _number(entry: Entry, writing: Writing, text: str) -> float | None:
    """The number in a field, converted to the unit that the driver uses on the wire, or None."""
    if NUMBER.fullmatch(text):
        return float(text)
    if not _NUMBER_WITH_UNIT.fullmatch(text):
        return None
    try:
        return float(parse(text, Value(0.0, unit=_unit(entry, writing))))
    except ScpiError:
        return None


def _unit(entry: Entry, writing: Writing) -> str | None:
    """The unit of the numbers on the wire. It is unknown if the driver converts them."""
    if writing.scale not in (Scale(), Scale(whole=True), None):
        return None
    own = entry.writing
    if own and own.scale == writing.scale and own.after.strip("; ").isalpha():
        return own.after.strip("; ")  # The driver writes the unit itself.
    if entry.unit:
        return entry.unit
    header, _ = split_command(writing.before.rpartition(";")[2])
    nodes = re.findall("[A-Z]+", without_optional_nodes(header))
    units = [_UNITS[node] for node in nodes if node in _UNITS]
    if nodes[-1:] == ["RES"] and len(units) > 1:  # In VOLT:RES, the last node is the resolution.
        units.pop()
    if "POW" in nodes and not units:
        return "DBM" if writing.low < 0 else "W"
    return units[-1] if units else None
