"""What one ECU has: its sessions, security levels, identifiers and routines, read from four lists."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import Field

from sims.protocols.uds.codes import DEFAULT_SESSION
from sims.protocols.uds.identifiers import Identifier
from virtual_bus import Value
from virtual_bus.errors import BenchError, place, quote
from virtual_bus.faults.base import Seconds
from virtual_bus.schema import Table

LISTS = {
    "identifiers": "A list of data identifiers, each with a name and an id.",
    "routines": "A list of routines, each with a name and an id.",
    "sessions": "The numbers of the diagnostic sessions.",
    "security_levels": "The odd numbers with which a client asks for a seed.",
}
"""The options that make up a layout. Each defaults to the model's class attribute of the same name."""
_MOST_ENTRIES = 10_000
_MOST_BYTES = 16 << 20
"""The most that the identifiers of one ECU may hold together."""
_ACTIVE_SESSION_ID = 0xF186


class Routine(Table):
    name: str = Field(min_length=1)
    id: int = Field(ge=0, le=0xFFFF)
    duration_s: Seconds = 0
    blocking: bool = False
    """Whether the request to start is answered only once the routine has ended."""
    result: str = Field("", pattern=r"^([0-9a-fA-F]{2} ?)*$")
    sessions: list[int] | None = None
    security: int = 0


Entry = TypeVar("Entry", Identifier, Routine)


@dataclass(frozen=True)
class Layout:
    identifiers: dict[int, Identifier]
    routines: dict[int, Routine]
    sessions: list[int]
    security_levels: list[int]

    def values_beside(self, declared: Mapping[str, Value[Any]]) -> list[Value[Any]]:
        """Make a value for each identifier and routine, unless the model has `declared` one of that name."""
        made = [identifier.as_value() for identifier in self.identifiers.values()]
        made += [Value(False, name=routine.name) for routine in self.routines.values()]
        for identifier in self.identifiers.values():
            if own := declared.get(identifier.name):
                with place(f"identifier {quote(identifier.name)}"):
                    _check_fit(identifier, own)
        for routine in self.routines.values():
            if routine.name in declared and declared[routine.name].type is not bool:
                raise BenchError(f"routine {quote(routine.name)}: the model's value so named is no bool")
        return [value for value in made if value.name not in declared]

    def as_options(self) -> dict[str, Any]:
        return {
            "identifiers": [each.model_dump(exclude_defaults=True) for each in self.identifiers.values()],
            "routines": [each.model_dump(exclude_defaults=True) for each in self.routines.values()],
            "sessions": self.sessions,
            "security_levels": self.security_levels,
        }


def read_layout(lists: Mapping[str, Any]) -> Layout:
    sessions = _numbers("sessions", lists["sessions"], range(1, 0x7F), "numbers from 1 to 126")
    if DEFAULT_SESSION not in sessions:
        raise BenchError("sessions: an ECU starts in the default session, so add 1")
    levels = _numbers("security_levels", lists["security_levels"], range(1, 0x7E, 2), "odd numbers to 125")
    identifiers = _entries("identifiers", lists["identifiers"], Identifier)
    routines = _entries("routines", lists["routines"], Routine)
    names: set[str] = set()
    for name in [each.name for each in identifiers.values()] + [each.name for each in routines.values()]:
        if name in names:
            raise BenchError(f"two identifiers or routines are named {quote(name)}; give each its own name")
        names.add(name)
    if "active_session" not in names:
        active_session = Identifier(name="active_session", id=_ACTIVE_SESSION_ID, type="uint8")
        identifiers.setdefault(_ACTIVE_SESSION_ID, active_session)
    layout = Layout(identifiers, routines, sessions, levels)
    total_size = 0
    for identifier in identifiers.values():
        with place(f"identifier {quote(identifier.name)}"):
            identifier.check()
            total_size += identifier.size
            if total_size > _MOST_BYTES:
                raise BenchError(
                    f"an ECU's identifiers may hold {_MOST_BYTES >> 20} MiB in all; shorten some"
                )
            _check_access(layout, identifier.read_sessions, identifier.read_security)
            _check_access(layout, identifier.write_sessions, identifier.write_security)
    for routine in routines.values():
        with place(f"routine {quote(routine.name)}"):
            _check_access(layout, routine.sessions, routine.security)
    return layout


def _numbers(option: str, given: object, allowed: range, wanted: str) -> list[int]:
    if not isinstance(given, list | tuple) or any(type(n) is not int or n not in allowed for n in given):
        raise BenchError(f"{option}: expected a list of {wanted}, found {quote(given)}")
    return sorted(set(given))


def _entries(option: str, given: object, kind: type[Entry]) -> dict[int, Entry]:
    if not isinstance(given, list | tuple):
        raise BenchError(f"{option}: expected a list of tables, found {quote(given)}")
    if len(given) > _MOST_ENTRIES:
        raise BenchError(f"{option}: an ECU has at most {_MOST_ENTRIES}, not {len(given)}")
    entries: dict[int, Entry] = {}
    for index, table in enumerate(given):
        with place(f"{option}[{index}]"):
            entry = kind.parse(table)
            if (twin := entries.setdefault(entry.id, entry)) is not entry:
                raise BenchError(f"{quote(twin.name)} already has the id 0x{entry.id:04X}")
    return entries


def _check_access(layout: Layout, sessions: Iterable[int] | None, security: int) -> None:
    for session in sessions or ():
        if session not in layout.sessions:
            raise BenchError(f'the ECU has no session {session}; add it to the option "sessions"')
    if security and security not in layout.security_levels:
        raise BenchError(f'the ECU has no security level {security}; see the option "security_levels"')


def _check_fit(identifier: Identifier, own: Value[Any]) -> None:
    if not own.settable or identifier.is_string != (own.type is str):
        raise BenchError(f"the model's value so named does not fit the type {identifier.type}")
    if identifier.value is not None:
        raise BenchError('the model has a value so named; set it under "values", or choose another name')
