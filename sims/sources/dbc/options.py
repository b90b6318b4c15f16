"""Checks the options of a `RestBus` against its database, and applies `cycle_ms` and `checksums`."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from sims.sources.dbc.checksums import Checksum, checksum_of, is_code
from sims.sources.dbc.layout import Layout, Layouts
from sims.sources.dbc.timing import SHORTEST_MS, is_time
from sims.sources.dbc.values import SignalValue
from virtual_bus import Option
from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.model.spec import DeviceSpec

FURTHER_OPTIONS = {
    "cycle_ms": "A cycle time for the messages that have none, or a table of cycle times by message.",
    "checksums": 'A table from "Message.Signal" to a checksum, such as "sum8" or "module:function".',
}

logger = logging.getLogger("otdp_sim")


class Names(Option[Any]):
    """An option that takes one of the known names, or a list of them."""

    def __init__(self, what: str, known: Collection[str]) -> None:
        super().__init__([])
        self._what = what
        self._known = known

    def check(self, found: Any) -> list[str]:
        names = [found] if isinstance(found, str) else found
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise BenchError(f"expected a list of names, found {quote(found)}")
        for name in names:
            if name not in self._known:
                raise unknown(self._what, name, self._known)
        return list(names)


def code_in_options(options: Mapping[str, Any]) -> str | None:
    table = options.get("checksums")
    return "checksums" if isinstance(table, Mapping) and any(map(is_code, table.values())) else None


def configured(
    path: Path,
    layouts: list[Layout],
    described: Mapping[SignalValue, Checksum],
    spec: DeviceSpec,
    options: dict[str, Any],
    folder: Path,
) -> DeviceSpec:
    """Return the spec with the options `cycle_ms` and `checksums` applied, and remove both from `options`.

    This function serves as `DeviceSpec.configure`. `described` holds the checksums that the database itself
    gives.
    """
    known = [*spec.options, *FURTHER_OPTIONS]
    for name in options:
        if name not in known:
            raise unknown("option", name, known)
    with place("cycle_ms"):
        bus = Layouts(_with_cycles(layouts, options.pop("cycle_ms", {})))
    with place("checksums"):
        checksums = {**described, **_checksums(bus, options.pop("checksums", {}), folder)}
    with place("without"):
        absent = set(spec.options["without"].check(options.get("without", [])))
    played = [layout for layout in bus.by_name.values() if absent.isdisjoint(layout.message.senders)]
    if played and not any(layout.timing.cycle_ms for layout in played):
        logger.warning(
            "%s: no message that is played has a cycle time, so the bus is silent until a signal is set; "
            "give the option cycle_ms, such as cycle_ms = 100",
            path,
        )
    return spec.with_arguments(bus, checksums)


def _with_cycles(layouts: list[Layout], setting: object) -> list[Layout]:
    if isinstance(setting, Mapping):
        cycles = {}
        names = dict.fromkeys(layout.message.name for layout in layouts)
        for name, cycle in setting.items():
            if name not in names:
                raise unknown("message", name, names)
            with place(name):
                cycles[name] = _cycle(cycle)
    else:
        lacking = (each for each in layouts if not each.timing.cycle_ms and not each.timing.is_event_only)
        cycles = dict.fromkeys((layout.message.name for layout in lacking), _cycle(setting))
    return [
        each._replace(
            timing=each.timing._replace(cycle_ms=cycles.get(each.message.name, each.timing.cycle_ms))
        )
        for each in layouts
    ]


def _cycle(found: Any) -> float:
    if not is_time(found):
        raise BenchError(f"expected 0, or at least {SHORTEST_MS} (ms), found {quote(found)}")
    return float(found)


def _checksums(bus: Layouts, table: object, folder: Path) -> dict[SignalValue, Checksum]:
    if not isinstance(table, Mapping):
        raise BenchError(f'expected a table such as {{ "Message.Signal" = "sum8" }}, found {quote(table)}')
    values = {value.name: value for layout in bus.by_name.values() for value in layout.values.values()}
    checksums = {}
    for name, setting in table.items():
        if name in bus.by_name:  # TOML reads a key with a dot as a table within a table.
            raise BenchError(f'{name} is a message; write "{name}.Signal", with the quotes')
        if name not in values:
            raise unknown("signal", name, values)
        value = values[name]
        with place(name):
            checksums[value] = checksum_of(setting, bus.by_name[value.message.name], value, folder)
    return checksums
