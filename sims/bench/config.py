"""Merges bench files, models and arguments into a bench's configuration, and checks it before the start."""

import copy
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sims.bench.verdict import Allowance, parse_allowances
from sims.sources import find_loader
from sims.sources.bench_file import BenchFile
from sims.sources.code import spec_of_class
from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.model.device import Device
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.names import parse_known_name

_MOST_DEVICES = 10_000
_CLOCKS = ("real", "stepped", "auto", "virtual")

Source = str | os.PathLike[str] | type[Device] | DeviceSpec
"""A bench file or a model."""

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True)
class DeviceConfig:
    spec: DeviceSpec
    label: str
    """The model, as the user named it."""
    where: str
    """What an error names as the place of the mistake, such as "bench.toml: devices.psu"."""
    folder: Path = Path()
    """The folder that a relative path starts from."""
    link: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    faults: Sequence[Mapping[str, Any]] = ()
    bus: str | None = None
    known_as: Sequence[str] | None = None
    """The names that a program has hard-coded for the device. None means the names that `spec` gives."""
    link_folder: Path | None = None
    """The folder that a relative path in `link` starts from, if an argument gave the link. Else `folder`."""

    @property
    def names(self) -> list[str]:
        return list(self.spec.known_as if self.known_as is None else self.known_as)


def variable_name(device: str) -> str:
    """A device's name as it is spelt in the variables OTDP_SIM_<DEVICE>_<FIELD>."""
    return device.upper().replace("-", "_")


def plain(setting: Any) -> Any:
    """Copy a setting, and turn tuples and numpy's numbers and arrays into the types of a bench file."""
    if isinstance(setting, Mapping):
        return {key: plain(item) for key, item in setting.items()}
    if hasattr(setting, "tolist"):
        return setting.tolist()
    return copy.deepcopy(list(setting) if isinstance(setting, tuple) else setting)


def check_speed(speed: object) -> float:
    if isinstance(speed, bool) or not isinstance(speed, int | float) or not 1e-6 <= speed <= 1e6:
        raise BenchError(f"speed: expected a number from 0.000001 to 1000000, found {quote(speed)}")
    return speed


class BenchConfig:
    def __init__(self, sources: Sequence[Source] = (), *, run_code: bool = True) -> None:
        self.devices: dict[str, DeviceConfig] = {}
        self.seed = 0
        self.clock = "real"
        self.speed = 1.0
        self.epoch: datetime | None = None
        self.allowed: set[Allowance] = set()
        self.left_out: list[str] = []
        """The devices that were left out because their models are code, and `run_code` is false."""
        self._run_code = run_code
        self._variables: dict[str, str] = {}
        """Maps each device's `variable_name` to its name. No two devices may share a `variable_name`."""
        for source in sources:
            self.add_source(source)

    def add_source(self, source: Source) -> None:
        if isinstance(source, type | DeviceSpec):
            specs = [_given_spec(source)]
            label = label_of(specs[0])
        elif isinstance(loader := find_loader(os.fspath(source)), BenchFile):
            self._add_bench_file(loader.path)
            return
        else:
            label, specs = loader.source, loader.specs()
        for spec in specs:
            self.add(spec.name, DeviceConfig(spec, label, spec.name, bus=spec.bus))

    def _add_bench_file(self, path: Path) -> None:
        from sims.bench.file import read_bench_file

        with place(path):
            bench = read_bench_file(path)
            self.set_time(clock=bench.clock, speed=bench.speed, seed=bench.seed, epoch=bench.epoch)
            self.allow(bench.allow)
            self.add_devices(bench.devices, path)

    def add_devices(self, tables: Mapping[str, Any], file: Path | None = None) -> None:
        from sims.bench.file import DeviceTable

        folder = file.parent if file else Path()
        for name, table in tables.items():
            with place(f"devices.{name}"):
                if isinstance(table, DeviceConfig):
                    self.add(name, table)
                    continue
                device = DeviceTable.parse(table)
                if isinstance(source := device.model, type | DeviceSpec):
                    spec = _given_spec(source)
                elif not isinstance(source, str):
                    raise BenchError(f"model: expected a name, module:Class or a path, found {quote(source)}")
                elif (loader := find_loader(source, folder)).runs_code and not self._run_code:
                    self.left_out.append(name)
                    continue
                else:
                    spec = loader.spec(name)
                if not self._run_code and spec.code_in_options(device.options):
                    self.left_out.append(name)
                    continue
                label = source if isinstance(source, str) else label_of(spec)
                where = f"{file}: devices.{name}" if file else name
                settings = device.link, device.values, device.options, device.faults, device.bus
                with place("known_as"):
                    known_as = _known_names(device.known_as)
                self.add(name, DeviceConfig(spec, label, where, folder, *settings, known_as))

    def add(self, name: str, device: DeviceConfig) -> None:
        if not _NAME.fullmatch(name):
            raise BenchError(
                f"{quote(name)} cannot name a device; use a letter, then letters, digits, _ or -"
            )
        if rival := self._variables.get(variable_name(name)):
            raise BenchError(f'there is a device "{rival}" already; give each its own name in a bench file')
        if len(self.devices) >= _MOST_DEVICES:
            raise BenchError(f"a bench holds at most {_MOST_DEVICES} devices")
        self._variables[variable_name(name)] = name
        self.devices[name] = device

    def set_time(
        self, *, clock: object = None, speed: object = None, seed: object = None, epoch: object = None
    ) -> None:
        """Check and set the clock, speed, seed and epoch. None leaves a setting unchanged."""
        if clock is not None:
            if str(clock).lower() not in _CLOCKS:
                # The clock "virtual" is accepted, but the error does not suggest it.
                raise unknown("clock", str(clock), _CLOCKS[:-1])
            self.clock = str(clock).lower()
        if speed is not None:
            self.speed = check_speed(speed)
        if seed is not None:
            if type(seed) is not int:
                raise BenchError(f"seed: expected a whole number, found {quote(seed)}")
            self.seed = seed
        if epoch is not None:
            self.epoch = _instant(epoch)

    def allow(self, names: object) -> None:
        """Add to what the verdict lets pass."""
        with place("allow"):
            self.allowed |= parse_allowances(names)

    def amend(self, what: str, changes: Mapping[str, Any] | None) -> None:
        """Change one setting of each device that `changes` names.

        `what` is "links" or "known_as", which are replaced, or "values", "options" or "faults", which are
        added to.
        """
        for name, change in (changes or {}).items():
            with place(what):
                if name not in self.devices:
                    raise unknown("device", name, self.devices)
                self.devices[name] = _amended(self.devices[name], name, what, change)


def _amended(device: DeviceConfig, name: str, what: str, change: Any) -> DeviceConfig:
    match what, change:
        case "links", str(link):
            return replace(device, link=link, link_folder=Path(), where=name)
        case "known_as", _:
            with place(name):
                return replace(device, known_as=_known_names(change))
        case "values", Mapping():
            return replace(device, values={**device.values, **plain(change)})
        case "options", Mapping():
            return replace(device, options={**device.options, **change})
        case "faults", [*faults] if all(isinstance(fault, Mapping) for fault in faults):
            return replace(device, faults=[*device.faults, *faults])
    wanted = {"links": "a link", "faults": "a list of tables"}.get(what, "a table")
    raise BenchError(f"{name}: expected {wanted}, found {quote(change)}")


def _known_names(given: object) -> list[str] | None:
    names = [given] if isinstance(given, str) else given
    if names is None:
        return None
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise BenchError(f"expected a name or a list of them, found {quote(given)}")
    for name in names:
        parse_known_name(name)
    return [name.strip() for name in names]


def _given_spec(source: type | DeviceSpec) -> DeviceSpec:
    return source if isinstance(source, DeviceSpec) else spec_of_class(source, repr(source))


def label_of(spec: DeviceSpec) -> str:
    """What to call a model that was given as an object, and not by a name."""
    if spec.proxy_for:
        return f"proxy for {spec.proxy_for}"
    return f"{spec.model.__module__}:{spec.model.__qualname__}"


def _instant(found: object) -> datetime:
    """Parse an epoch. A time with no time zone is taken to be in UTC."""
    try:
        moment = datetime.fromisoformat(str(found).upper())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        if moment.year < 9000:  # This leaves room for simulated time to run before datetime's year 9999.
            return moment
    except (ValueError, OverflowError):
        pass
    raise BenchError(f"epoch: expected a time such as 2026-01-01T00:00:00Z, found {quote(found)}")
