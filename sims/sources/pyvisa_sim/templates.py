"""Implements pyvisa-sim's format strings, which make replies and take values out of commands."""

import itertools
import random
import re
from collections.abc import Callable
from functools import partial
from string import Formatter
from typing import Any, NamedTuple

from virtual_bus.errors import BenchError, quote
from virtual_bus.patterns import Pattern

_MOST_RANDOM = 100_000
_LONGEST_RANDOM_REPLY = 10_000_000
_RANDOM = re.compile(r"RANDOM\(([^,()]+), ?([^,()]+), ?(\d+)\)")
_RANDOM_FIELD = re.compile(r"\{" + _RANDOM.pattern)
_REPLY_SPEC = re.compile(r"(?:.?[<>=^])?[-+ ]?z?#?0?\d{0,3}[,_]?(?:\.\d{1,3})?[a-zA-Z%]?")
_SETTER_SPEC = re.compile(
    r"(?:.?[<>=^])?(?P<sign>[-+ ])?(?P<prefix>#)?\d*,?(?:\.\d+)?(?P<type>[bcdeEfFgGnosxX%]*)"
)
"""Matches the start of the format in a setter's field.

pyvisa-sim ignores the rest of the format. So `{:i}`, whose letter is unknown, takes any text, as `{}` does.
"""
_DECIMAL = r"[0-9]+\.?[0-9]+"
"""As in pyvisa-sim, `{:f}` needs at least two digits."""


def _whole(text: str, base: int) -> int:
    """Parse an integer.

    Python refuses to print an integer of very many digits. The call of `str` raises that ValueError here, and
    not later when a reply shows the number.
    """
    return int(str(int(text, base)))


_FIELDS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "s": (".*?", str),
    "d": ("[0-9]+?", int),
    "b": ("[01]+?", partial(_whole, base=2)),
    "o": ("[0-7]+?", partial(_whole, base=8)),
    "x": ("[0-9a-f]+?", partial(_whole, base=16)),
    "X": ("[0-9A-F]+?", partial(_whole, base=16)),
    **dict.fromkeys("fF", (_DECIMAL, float)),
    **{letter: (f"{_DECIMAL}(?:{letter}[-+]?[0-9]+)?", float) for letter in "eE"},
    **dict.fromkeys("gG", (f"{_DECIMAL}(?:[eE][-+]?[0-9]+)?", float)),
    "%": (f"{_DECIMAL}%", lambda text: float(text[:-1]) / 100),
}
"""Maps the type letter of a setter's field to a pattern for its text, and a converter for that text."""
_SIGNS = {None: "-?", "-": "-?", "+": "[-+]", " ": "[- ]"}
"""The pattern for a number's sign, for each sign option of a format."""


def _fields(template: str) -> list[tuple[str, str | None, str]]:
    """Each piece of literal text, with the name and the format of the field that follows it."""
    try:
        return [(literal, name, spec or "") for literal, name, spec, _ in Formatter().parse(template)]
    except ValueError as error:
        raise BenchError(f"{quote(template)}: {error}; write a brace that is only text twice") from None


def _check_fields(template: str) -> None:
    """Refuse a format field that would read an attribute of its value, or that has a very large width."""
    for _, name, spec in _fields(template):
        if not _REPLY_SPEC.fullmatch(spec) or not re.fullmatch(r"\w*(\[\w+\])*", name or ""):
            raise BenchError(f"{quote(template)} has a field that is not like {{}}, {{:d}} or {{0:.3f}}")


def for_channel(query: str, channel: str) -> str:
    """Return the query with the channel's name in place of `{ch_id}`."""
    _check_fields(query)
    try:
        return query.format(ch_id=channel)
    except (ValueError, LookupError, TypeError):
        raise BenchError(f"{quote(query)}: a channel's query may have only the field {{ch_id}}") from None


class _Draws(NamedTuple):
    least: float
    most: float
    numbers: int


class Response:
    """A reply that shows a property's value, or random numbers."""

    def __init__(self, template: str, place: str) -> None:
        self.place = place
        self._template = _RANDOM.sub("", template)
        self._draws: _Draws | None = None
        if "RANDOM" in template:
            try:
                least, most, count = _RANDOM_FIELD.findall(template)[0]
                self._draws = _Draws(float(least), float(most), int(count))
            except (IndexError, ValueError):
                raise BenchError("write a random reply as {RANDOM(MIN, MAX, COUNT):.2f}") from None
            numbers = self._draws.numbers
            if numbers > _MOST_RANDOM or numbers * len(template) > _LONGEST_RANDOM_REPLY:
                raise BenchError(f"a random reply may hold at most {_MOST_RANDOM} numbers")
        _check_fields(self._template)

    def render(self, value: object, source: random.Random) -> bytes:
        try:
            if self._draws is None:
                return self._template.format(value).encode()
            least, most, count = self._draws
            numbers = (source.uniform(least, most) for _ in range(count))
            return ", ".join(map(self._template.format, numbers)).encode()
        except (ValueError, LookupError, TypeError, OverflowError) as error:
            raise BenchError(
                f"{self.place}: {quote(self._template)} cannot show {quote(value)} ({error}); "
                "check the property's default and the type in its specs"
            ) from None


class Command:
    """A setter's command, such as `VOLT {:f}`. A field named `_` is matched, but gives no value."""

    def __init__(self, template: str) -> None:
        self.template = template
        self._fields: list[tuple[str, Callable[[str], Any]]] = []
        parts = _fields(template)
        pattern = ""
        positions = itertools.count()
        for literal, name, spec_text in parts:
            pattern += re.escape(literal)
            if name is None:
                continue
            spec = _SETTER_SPEC.match(spec_text)
            assert spec, "every part of the pattern is optional"
            if (letter := spec["type"] or "s") not in _FIELDS:
                raise BenchError(f"a setter cannot read the type {letter}; use one of {''.join(_FIELDS)}")
            syntax, convert = _FIELDS[letter]
            # The # option asks for a prefix such as 0x.
            if spec["prefix"]:
                syntax = f"0{letter}{syntax}"
            syntax = _SIGNS[spec["sign"]] + syntax
            if name == "_":
                pattern += syntax
            else:
                pattern += f"({syntax})"
                self._fields.append((name or str(next(positions)), convert))
        self._start = parts[0][0] if parts else ""
        self._pattern = Pattern(f"^{pattern}$")

    def parse(self, text: str) -> Any:
        """Return the value in `text`: a list if there are several, or a dict if the fields have names.

        Return None if `text` is another command.
        """
        if not text.startswith(self._start) or (groups := self._pattern.groups(text)) is None:
            return None
        pairs = zip(self._fields, groups, strict=True)
        values = {name: convert(group) for (name, convert), group in pairs}
        positions = [str(index) for index in range(len(values))]
        if not values or values.keys() != set(positions):
            return values
        return [values[position] for position in positions] if len(values) > 1 else values["0"]
