"""Reads a DBC, KCD, SYM or ARXML file with cantools, within limits."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from cantools.database.can.formats import arxml, dbc, kcd, sym
from cantools.database.can.internal_database import InternalDatabase

from sims.files.reading import read_limited
from sims.sources.dbc.flaws import Flaws
from sims.sources.dbc.statements import in_one_line, load_readable_part, refuse_junk
from virtual_bus.errors import BenchError

_LONGEST_MESSAGE = 4095
_MOST_IN_RANGES = 65_536
_MOST_ARXML_BITS = 8 << 20
"""An ARXML file may also describe Ethernet, whose signals are longer than any message on CAN."""


class _Format(NamedTuple):
    load: Callable[..., InternalDatabase]
    largest_file: int
    byte_counts: str
    """A pattern whose groups find the lengths of messages."""
    bit_counts: str
    """A pattern whose groups find the starts and the lengths of signals."""
    is_utf8: bool = False
    """Whether the format is always UTF-8.

    If not, a file is read as Windows-1252, as in cantools, unless it has UTF-8's byte-order mark.
    """


def _load_kcd(text: str, strict: bool) -> InternalDatabase:
    """Load a KCD file, but list only the buses that state a rate. cantools gives the others 500 kbit/s."""
    database = kcd.load_string(text, strict=strict)
    stating = {element.get("name") for element in ElementTree.fromstring(text) if element.get("baudrate")}
    database.buses = [bus for bus in database.buses if bus.name in stating]
    return database


_FORMATS = {
    ".dbc": _Format(
        dbc.load_string,
        8 << 20,
        r"\bBO_\s+\d+\s+\w+\s*:\s*(\d+)",
        r"\bSG_\s+\w+(?:\s+\w+)?\s*:\s*(\d+)\s*\|\s*(\d+)",
    ),
    ".kcd": _Format(
        _load_kcd,
        8 << 20,
        r"""Message\s[^<>]*\blength\s*=\s*["']\s*(\d+)""",
        r"""\b(?:length|offset)\s*=\s*["']\s*(\d+)""",
        is_utf8=True,
    ),
    ".sym": _Format(
        sym.load_string,
        8 << 20,
        r"\bLen\s*=\s*(\d+)",
        r"""\b(?:Var|Sig|Mux)\s*=\s*(?:"[^"\n]*"|\S+)\s+(?:[a-z]+\s+)?(\d+)(?:\s*,\s*(\d+))?""",
    ),
    ".arxml": _Format(
        arxml.load_string, 64 << 20, r"<FRAME-LENGTH>\s*(\d+)", r"<START-POSITION>\s*(\d+)", is_utf8=True
    ),
}
_PAGE_RANGES = re.compile(r"\bSG_MUL_VAL_\s+\d+\s+\w+\s+\w+([-\d\s,]*)")
_ID_RANGE = re.compile(r"\bID\s*=\s*([0-9A-Fa-f]+)h\s*-\s*([0-9A-Fa-f]+)h")


def read_database(path: Path) -> tuple[InternalDatabase, Flaws]:
    suffix = next((each for each in map(str.lower, reversed(path.suffixes)) if each in _FORMATS), ".dbc")
    kind = _FORMATS[suffix]
    data = read_limited(path, kind.largest_file, "a CAN database", "export only the bus that you need")
    if b"\0" in data:
        raise BenchError(
            "it is binary or UTF-16; save it as Windows-1252, or as UTF-8 with a byte-order mark"
        )
    is_utf8 = kind.is_utf8 or data.startswith(BOM_UTF8)
    text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig" if is_utf8 else "cp1252", "replace"))
    if suffix == ".dbc":
        refuse_junk(text)
    _refuse_huge_lengths(text, kind)
    _refuse_huge_ranges(text)
    flaws = Flaws(path, text)
    if garbled := re.search(r"[ÂÃ][\xa0-\xbf]", text):
        problem = "units and names may be garbled; save this UTF-8 file with a byte-order mark"
        flaws.at_line(text.count("\n", 0, garbled.start()) + 1, problem)
    try:
        return kind.load(text, strict=False), flaws
    except Exception as error:  # cantools raises many kinds of exception.
        problem = f"cantools cannot read it: {in_one_line(error)}"
    database = None
    if suffix == ".dbc":
        try:
            database = load_readable_part(text, flaws)
        except Exception as error:
            problem += f"; {in_one_line(error)}"
    if database is None:
        raise BenchError(problem)
    return database, flaws


def _line(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1


def _refuse_huge_lengths(text: str, kind: _Format) -> None:
    """Refuse a huge length before parsing, since cantools would make a list of that size."""
    for pattern, most in (kind.byte_counts, _LONGEST_MESSAGE), (kind.bit_counts, 8 * _LONGEST_MESSAGE):
        for found in re.finditer(pattern, text):
            if max(map(float, found.groups("0"))) > most:
                raise BenchError(
                    f"line {_line(found)}: a message may be at most {_LONGEST_MESSAGE} bytes long"
                )
    for found in re.finditer(r"<LENGTH>\s*(\d+)", text):
        if float(found[1]) > _MOST_ARXML_BITS:
            raise BenchError(f"line {_line(found)}: a LENGTH may be at most {_MOST_ARXML_BITS}")


def _refuse_huge_ranges(text: str) -> None:
    """Refuse a huge range of a DBC's multiplexer values or a SYM file's IDs, which cantools would list."""
    span = 0.0
    for found in _PAGE_RANGES.finditer(text):
        ends = [float(number) for number in re.findall(r"\d+", found[1])]
        firsts, lasts = ends[::2], ends[1::2]
        span += sum(abs(last - first) for first, last in zip(firsts, lasts, strict=False))
        if not span <= _MOST_IN_RANGES:  # Two ends that are too large for a float give NaN.
            raise BenchError(
                f"line {_line(found)}: SG_MUL_VAL_ ranges may span {_MOST_IN_RANGES} values in all"
            )
    ids = 0
    for found in _ID_RANGE.finditer(text):
        ids += abs(int(found[2], 16) - int(found[1], 16))
        if ids > _MOST_IN_RANGES:
            raise BenchError(f"line {_line(found)}: ranges of IDs may span {_MOST_IN_RANGES} values in all")


def attribute(owner: Any, name: str) -> Any:
    """A DBC attribute of a database, a message or a signal, or its default. An enumeration gives its text."""
    specifics = owner.dbc
    if not specifics or not (definition := (specifics.attribute_definitions or {}).get(name)):
        return None
    if not (own := (specifics.attributes or {}).get(name)):
        return definition.default_value
    choices: dict[object, str] = dict(enumerate(definition.choices or ()))
    return choices.get(own.value, own.value)
