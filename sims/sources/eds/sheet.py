"""Reads an EDS or a DCF (CiA 306).

A flaw affects only the entry that has it, and causes a warning that gives the line.
"""

import logging
import re
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sims.files.reading import read_limited
from sims.sources.eds import profile
from sims.sources.eds.datatypes import DATA_TYPES, DOMAIN, UNSIGNED8, DataType, Integer, Real, whole_number
from sims.sources.eds.profile import NODE_IDS, Index
from virtual_bus.errors import BenchError, quote

_LARGEST_FILE = 8 << 20
_MOST_ENTRIES = 65_536
_MOST_INHERITED = 32 << 20
"""The most characters that all members together may take over from the sections of their objects."""
_MOST_WARNINGS = 100

_DOMAIN_OBJECT = 2
_SIMPLE_OBJECTS = (_DOMAIN_OBJECT, 5, 7)  # These are DOMAIN, DEFTYPE and VAR.
_COMPOUND_OBJECTS = (6, 8, 9)  # These are DEFSTRUCT, ARRAY and RECORD.
_ACCESS_TYPES = ("ro", "wo", "rw", "rwr", "rww", "const")
_OBJECT = re.compile("[0-9a-f]{4}")
_MEMBER = re.compile("([0-9a-f]{4})sub([0-9a-f]{1,2})")
_NODE_ID = re.compile(r"\+?\$nodeid\+?", re.IGNORECASE)
_SUPPORTED_RATE = re.compile(r"baudrate_(\d{1,4})")
_UNREADABLE = "\N{REPLACEMENT CHARACTER}"
"""What stands for a byte that is not UTF-8, such as a degree sign that an editor on Windows has saved."""

_PREDEFINED_IDS = {
    (Index.SYNC_COB_ID, 0): f"{profile.SYNC_ID}",
    (Index.EMERGENCY_COB_ID, 0): f"$NODEID+{profile.EMERGENCY_ID}",
    (Index.SDO_SERVER, 1): f"$NODEID+{profile.SDO_REQUEST_ID}",
    (Index.SDO_SERVER, 2): f"$NODEID+{profile.SDO_REPLY_ID}",
    **{(index, 1): f"$NODEID+{base}" for index, base in zip(profile.RPDOS, profile.RPDO_IDS, strict=False)},
    **{(index, 1): f"$NODEID+{base}" for index, base in zip(profile.TPDOS, profile.TPDO_IDS, strict=False)},
}
"""The COB-IDs that a node has if its data sheet gives them no default."""

logger = logging.getLogger("otdp_sim")


@dataclass(frozen=True)
class Entry:
    """A simple object, or one member of an array or a record."""

    index: int
    subindex: int
    name: str
    type: DataType
    access: str
    default: Any
    lowest: float
    highest: float
    adds_node_id: bool = False
    is_mappable: bool = False

    @property
    def is_readable(self) -> bool:
        return self.access != "wo"

    @property
    def is_writable(self) -> bool:
        return self.access not in ("ro", "const")


@dataclass
class Sheet:
    path: Path
    entries: list[Entry] = field(default_factory=list)
    node_id: int | None = None
    bitrates: list[int] = field(default_factory=list)
    """The rates, in bit/s, at which the node may run. The list is empty if the file does not say."""
    granularity: int = 1
    """A mapped length must be a multiple of this many bits."""
    dummies: set[int] = field(default_factory=set)
    """The data types that an RPDO may map, to skip some of its bits."""


@dataclass
class _Section:
    """A section of the file. Its name and its keys are in lower case, since CiA 306 ignores their case."""

    name: str
    line: int
    keys: MutableMapping[str, str] = field(default_factory=dict)

    def text(self, key: str) -> str:
        return self.keys.get(key.lower(), "")

    def number(self, key: str, default: int | None = None) -> int:
        if text := self.text(key):
            return whole_number(text)
        if default is None:
            raise ValueError(f"it has no {key}")
        return default


def read_sheet(path: Path) -> Sheet:
    data = read_limited(path, _LARGEST_FILE, "a data sheet")
    if b"\0" in data:
        raise BenchError("it is binary or UTF-16; save it as UTF-8")
    text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", "replace"))
    if not re.search(r"\[ *[0-9A-Fa-f]{4} *\]", text):
        raise BenchError("it has no object; an EDS or a DCF has sections such as [1000]")
    return _Reader(path).read(text)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._sheet = Sheet(path)
        self._sections: dict[str, _Section] = {}
        self._warnings = 0
        self._entries = 0
        self._inherited = 0

    def read(self, text: str) -> Sheet:
        self._split(text)
        self._read_device()
        self._sheet.bitrates = [1000 * rate for rate in self._configured_rate() or self._supported_rates()]
        members: dict[str, dict[int, _Section]] = {}
        for section in self._sections.values():
            if found := _MEMBER.fullmatch(section.name):
                members.setdefault(found[1], {})[int(found[2], 16)] = section
        for section in self._sections.values():
            if _OBJECT.fullmatch(section.name):
                with self._leaving_out(section):
                    self._read_object(section, members.pop(section.name, {}))
        for index, orphans in members.items():
            line = min(section.line for section in orphans.values())
            self._warn(line, f"left out the members of {index.upper()}, which has no section of its own")
        if not self._sheet.entries:
            raise BenchError("none of its objects can be read")
        return self._sheet

    def _warn(self, line: int, problem: str) -> None:
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            logger.warning("%s: line %d: %s", self._sheet.path, line, problem)
        elif self._warnings == _MOST_WARNINGS + 1:
            logger.warning("%s: it has further flaws, which are not listed", self._sheet.path)

    @contextmanager
    def _leaving_out(self, section: _Section) -> Iterator[None]:
        try:
            yield
        except BenchError:  # A limit has been passed, which is no flaw of one entry.
            raise
        except ValueError as error:
            self._warn(section.line, f"left out [{section.name}]: {error}")

    def _split(self, text: str) -> None:
        section = _Section("", 0)
        for number, whole_line in enumerate(text.split("\n"), 1):
            line = re.split(r"(?:^|\s);", whole_line, maxsplit=1)[0].strip()
            key, equals, setting = line.partition("=")
            if line.startswith("["):
                section = _Section(line.strip("[] ").lower(), number)
                if not line.endswith("]"):
                    self._warn(number, f"left out the section {quote(line)}, whose bracket is not closed")
                elif self._sections.setdefault(section.name, section) is not section:
                    self._warn(number, f"left out the second section {quote(line)}")
            elif equals:
                section.keys[key.strip().lower()] = setting.strip()
            elif line and not line.startswith("#"):
                self._warn(number, f"skipped {quote(line)}, which is not KEY=VALUE")

    def _section(self, name: str) -> _Section:
        return self._sections.get(name.lower()) or _Section(name, 0)

    def _commissioning(self) -> list[_Section]:
        """CiA 306 spells this section with one m, but some editors do not."""
        return [self._section("DeviceComissioning"), self._section("DeviceCommissioning")]

    def _configured_rate(self) -> list[int]:
        """A DCF's rate in kbit/s, if it has one. An EDS describes a product, so its setting is no promise."""
        if self._sheet.path.suffix.lower() != ".dcf":
            return []
        texts = (section.text("Baudrate") for section in self._commissioning())
        return [int(text) for text in texts if re.fullmatch(r"[1-9]\d{1,2}|1000", text)]

    def _supported_rates(self) -> list[int]:
        """The rates in kbit/s that the data sheet does not rule out, if it names any as supported."""
        flags = {
            int(found[1]): text
            for key, text in self._section("DeviceInfo").keys.items()
            if (found := _SUPPORTED_RATE.fullmatch(key))
        }
        rates = [rate for rate, text in flags.items() if text.strip("0xX")]
        # Many nodes also run at 100 kbit/s, for which CiA 306 has no key.
        return sorted([*rates, 100] if rates and 100 not in flags else rates)

    def _read_device(self) -> None:
        for section in self._commissioning():
            with self._leaving_out(section):
                if node_id := section.number("NodeID", 0):
                    if node_id not in NODE_IDS:
                        raise ValueError(f"its NodeID is {node_id}, which is not from 1 to 127")
                    self._sheet.node_id = node_id
        with self._leaving_out(section := self._section("DummyUsage")):
            self._sheet.dummies = {code for code in range(1, 8) if section.number(f"Dummy{code:04}", 0)}
        with self._leaving_out(section := self._section("DeviceInfo")):
            self._sheet.granularity = 8 if section.number("Granularity", 1) >= 8 else 1
            if section.number("CompactPDO", 0):
                self._warn(section.line, "CompactPDO is not read, so a PDO needs sections of its own")

    def _read_object(self, section: _Section, members: dict[int, _Section]) -> None:
        index = int(section.name, 16)
        name = section.text("ParameterName") or f"0x{index:04X}"
        kind = section.number("ObjectType", 9 if members else 7)
        if kind in _SIMPLE_OBJECTS:
            if members:
                self._warn(section.line, f"left out the members of [{section.name}], which is no record")
            self._count(section, 1)
            self._sheet.entries.append(self._entry(section, index, 0, name))
            return
        if kind not in _COMPOUND_OBJECTS:
            raise ValueError(f"its ObjectType is {kind}, which is no variable, array or record")
        if count := section.number("CompactSubObj", 0):
            members = self._compact_members(section, count) | members
        self._count(section, len(members))
        if not members:
            raise ValueError("it has no members")
        # Sub-index 0 gives the highest sub-index, except where it counts the members that are in use.
        counts_use = index == Index.ERROR_HISTORY or index in profile.RPDO_MAPPINGS
        highest = 0 if counts_use or index in profile.TPDO_MAPPINGS else max(members)
        for subindex, member in sorted(members.items()):
            with self._leaving_out(member):
                own_name = member.text("ParameterName") or str(subindex)
                entry = self._entry(member, index, subindex, f"{name}.{own_name}")
                is_blank = not (member.text("ParameterValue") or member.text("DefaultValue"))
                if subindex == 0 and is_blank and entry.type is UNSIGNED8:
                    entry = replace(entry, default=highest)
                self._sheet.entries.append(entry)

    def _compact_members(self, section: _Section, count: int) -> dict[int, _Section]:
        """Make a section for each member of an array that uses CompactSubObj to describe them all at once."""
        if not 0 < count < 255:
            raise ValueError(f"its CompactSubObj is {count}, which is not from 1 to 254")
        index = int(section.name, 16)
        names = self._section(f"{section.name}Name")
        settings = self._section(f"{section.name}Value")
        is_mapping = index in profile.RPDO_MAPPINGS or index in profile.TPDO_MAPPINGS
        first = {
            "parametername": "NrOfObjects",
            "datatype": "5",
            "accesstype": "rw" if is_mapping or index == Index.ERROR_HISTORY else "ro",
            "defaultvalue": settings.text("NrOfEntries") if is_mapping else "",
        }
        members = {0: replace(section, keys=first)}
        for subindex in range(1, count + 1):
            key = str(subindex)
            own = {"parametername": names.text(key), "parametervalue": settings.text(key)}
            members[subindex] = replace(section, keys=ChainMap(own, section.keys))
        return members

    def _count(self, section: _Section, entries: int) -> None:
        """Count an object's entries against the limits, before they are read."""
        self._entries += entries
        if self._entries > _MOST_ENTRIES:
            raise BenchError(f"a data sheet may have at most {_MOST_ENTRIES:,} entries")
        self._inherited += entries * sum(len(key) + len(text) for key, text in section.keys.items())
        if self._inherited > _MOST_INHERITED:
            raise BenchError(
                f"line {section.line}: written out for each member, the objects take more than"
                f" {_MOST_INHERITED >> 20} MiB; shorten their names and values"
            )

    def _entry(self, section: _Section, index: int, subindex: int, name: str) -> Entry:
        is_domain = section.number("ObjectType", 7) == _DOMAIN_OBJECT
        kind = DOMAIN if is_domain and not section.text("DataType") else self._data_type(section)
        access = section.text("AccessType").lower() or ("rw" if is_domain else "")
        if access not in _ACCESS_TYPES:
            raise ValueError(f"its AccessType is {quote(access)}, and not one of {', '.join(_ACCESS_TYPES)}")
        text = section.text("ParameterValue") or section.text("DefaultValue")
        if _UNREADABLE in text:
            raise ValueError("its value is not UTF-8; save the file as UTF-8")
        if _UNREADABLE in name:
            name = name.replace(_UNREADABLE, "?")
            self._warn(section.line, f"a name is not UTF-8, so it is {quote(name)}; save the file as UTF-8")
        adds_node_id = 0
        if isinstance(kind, Integer):
            text = text or _PREDEFINED_IDS.get((index, subindex), "")
            text, adds_node_id = _NODE_ID.subn("", text.replace(" ", ""))
        default = kind.parse(text)
        room = NODE_IDS[-1] if adds_node_id else 0
        if kind.bits and not kind.lowest <= default <= kind.highest - room:
            raise ValueError(f"its value, {quote(text)}, does not fit its DataType")
        lowest, highest = self._limits(section, kind)
        is_mappable = bool(section.number("PDOMapping", 0))
        return Entry(
            index, subindex, name, kind, access, default, lowest, highest, bool(adds_node_id), is_mappable
        )

    def _data_type(self, section: _Section) -> DataType:
        code = section.number("DataType")
        if code not in DATA_TYPES:
            # CanFestival's editor defines a data type of its own for each range of values. Sub-index 1 of
            # that definition gives the basic type.
            definition = self._sections.get(f"{code:04x}sub1") or self._section(f"{code:x}sub1")
            code = definition.number("DefaultValue", code)
        if code not in DATA_TYPES:
            raise ValueError(f"its DataType, {quote(section.text('DataType'))}, is no basic type of CiA 301")
        return DATA_TYPES[code]

    def _limits(self, section: _Section, kind: DataType) -> tuple[float, float]:
        if not isinstance(kind, Integer | Real):
            return kind.lowest, kind.highest
        try:
            lowest = _limit(section.text("LowLimit"), kind, kind.lowest, NODE_IDS[0])
            highest = _limit(section.text("HighLimit"), kind, kind.highest, NODE_IDS[-1])
            if not lowest <= highest:
                raise ValueError("its LowLimit is above its HighLimit")
        except ValueError as error:
            self._warn(section.line, f"ignored the limits of [{section.name}]: {error}")
            return kind.lowest, kind.highest
        # Editors write two zeros for an object that has no limits.
        return (kind.lowest, kind.highest) if lowest == highest == 0 else (lowest, highest)


def _limit(text: str, kind: DataType, default: float, node_id: int) -> float:
    if not text:
        return default
    text, adds_node_id = _NODE_ID.subn("", text.replace(" ", ""))
    number: float = kind.parse(text) + (node_id if adds_node_id else 0)
    return min(max(number, kind.lowest), kind.highest)
