"""The bench as it is now, as a bench file: its models, wiring, settings, signals and faults.

Paths are absolute, so that the file works from any folder. A remark names what the file cannot hold.
"""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from otdp_host.imports import folder_of
from sims.bench import Bench
from sims.bench.config import DeviceConfig, label_of, plain
from sims.bench.file import FORMAT
from sims.bench.recorder import epoch_of
from sims.control.saving import Saved
from sims.devices.memory import ScpiMemory
from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Instrument
from sims.instruments.settings import Auto
from sims.sources import find_loader
from sims.sources.code import BuiltIn, Product
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import BenchError, place, quote
from virtual_bus.formatting import printable
from virtual_bus.links.base import LOOPBACK, Site
from virtual_bus.links.registry import find_link
from virtual_bus.model.cells import Cell
from virtual_bus.model.values import NOTHING

_CODE = re.compile(r"(?P<loader>(?:lewis|driver):)?(?P<module>.+?)(?P<member>:\w+)?", re.I)
"""A model that is code, such as `oven:Oven` or `lewis:julabo`."""
_LINK_WITH_A_PATH = re.compile(r"\s*(pty|serial|socat):[^?]", re.I)
_NEEDS_AN_ESCAPE = re.compile(r'["\\\x00-\x1f\x7f]')
_SHORT_ESCAPES = {'"': r"\"", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
_OF_AN_ACQUISITION = ("acquisition", "trace")
"""The values that tell how far an acquisition has got, and what it found. Neither is a setting."""


def bench_file(bench: Bench) -> Saved:
    engine, config = bench.engine, bench.engine.config
    remarks: list[str] = []

    def look() -> dict[str, tuple[dict[str, Any], list[dict[str, Any]]]]:
        return {
            name: (_settings(runner, remarks), [armed.fault.table() for armed in runner.faults.armed])
            for name, runner in engine.runners.items()
        }

    top = {
        "format": FORMAT,
        "clock": None if config.clock == "virtual" else config.clock,
        "speed": config.speed,
        "seed": config.seed,
        "epoch": config.epoch and epoch_of(engine.timeline),
        "allow": sorted(config.allowed) or None,
    }
    lines = _assignments(top)
    for name, (values, faults) in engine.call(look).items():
        device = config.devices[name]
        with place(f"{name} cannot be saved"):
            table = {
                "model": _model(name, device, remarks),
                "link": _link(name, device),
                "bus": device.bus,
                "known_as": device.known_as,
                "faults": faults or None,
            }
            lines += ["", f"[devices.{name}]", *_assignments(table)]
            for part, settings in (("options", _options(device)), ("values", values)):
                if settings:
                    lines += ["", f"[devices.{name}.{part}]", *_assignments(settings)]
    comments = [f"# {line}" for remark in remarks for line in printable(remark).splitlines()]
    return Saved("\n".join([*comments, *lines, ""]).encode(), remarks)


def _settings(runner: DeviceRunner, remarks: list[str]) -> dict[str, Any]:
    """The values that a bench file must set to make a new device like this one.

    A remark is added to `remarks` for any state that a bench file cannot hold.
    """
    settings = {}
    lost = []
    results = _OF_AN_ACQUISITION if issubclass(runner.spec.model, Acquirer) else ()
    in_motion = runner.device.values_in_motion()
    for name, cell in runner.values.items():
        if name in in_motion:
            continue
        if cell.is_driven:
            settings[name] = plain(cell.setting)
        elif name in runner.spec.fixed_values and not issubclass(runner.spec.model, Instrument):
            settings[name] = runner.values.initial.get(name)
        elif name not in results and _holds_a_setting(cell):
            level = plain(runner.get(name))
            if runner.spec.takes_any_value or cell.setting is not None or not _is_usual(cell, level):
                try:
                    settings[name] = cell.value.check(level)
                except BenchError:
                    lost.append(name)
    for name, value in runner.spec.values.items():
        # An `Auto` is a switch such as auto-range, which setting its value may turn off. So if the value is
        # saved, the switch is saved too.
        if isinstance(value, Auto) and value.setting.attribute in settings:
            settings.setdefault(name, runner.get(name))
    if runner.spec.model is ScpiMemory and runner.log.latest_input():
        lost.append("its memory")
    if lost:
        remarks.append(f"A bench file cannot hold what {runner.name} now has in {', '.join(lost)}.")
    return {name: setting for name, setting in settings.items() if setting is not None}


def _holds_a_setting(cell: Cell) -> bool:
    """Whether a value is worth saving. Every value is, except a measurement that the model computes."""
    return cell.held is not NOTHING or not cell.value.measured


def _is_usual(cell: Cell, level: Any) -> bool:
    """Whether `level` is the value's default. A computed value has no known default, so it gives False."""
    return cell.value.compute is None and bool(level == plain(cell.value.default))


def _model(name: str, device: DeviceConfig, remarks: list[str]) -> str:
    label, spec = device.label, device.spec
    if spec.proxy_for:
        raise BenchError("it stands for a real device; save its traffic as a recording instead")
    if label == label_of(spec):
        label = _name_of_class(device)
    loader = find_loader(label, device.folder)
    if isinstance(loader, BuiltIn | Product) and not loader.runs_code:
        return label
    if os.path.isfile(loader.path) or not loader.runs_code:
        return os.path.abspath(loader.path)
    code = _CODE.fullmatch(label)
    # The model is installed as an entry point, so its name works from any folder.
    if not code or ":" not in label:
        return label
    module = code["module"]
    file = device.folder / (module if module.endswith(".py") else f"{module}.py")
    if file.is_file():
        return f"{code['loader'] or ''}{os.path.abspath(file)}{code['member'] or ''}"
    folder = device.folder.resolve()
    if not module.startswith("sims.") and folder.is_relative_to(folder_of(module, folder)):
        remarks.append(f"The model of {name} is in a package, so keep this file in {folder}, or install it.")
    return label


def _name_of_class(device: DeviceConfig) -> str:
    """The name by which a bench file can reach a model that may have been given as an object."""
    model: Any = device.spec.model
    is_built_from_more = device.spec.factory is not model and model.device_spec().factory is model
    if is_built_from_more or model.__module__ == "__main__" or "." in model.__qualname__:
        raise BenchError(
            "its model was made in the running program, so a bench file cannot name it;"
            " start the bench from the model's file, or from a class at the top of a module"
        )
    module = sys.modules.get(model.__module__)
    is_single_file = module and module.__file__ and not module.__package__
    return f"{module.__file__}:{model.__qualname__}" if module and is_single_file else device.label


def _link(name: str, device: DeviceConfig) -> str | None:
    """The link that the user gave. One that the bench chose is left for the next bench to choose."""
    if device.link is None or not _LINK_WITH_A_PATH.match(device.link):
        return device.link
    kind, url = find_link(device.link, device.spec.message)
    folder = (device.link_folder or device.folder).absolute()
    return kind.complete(url, Site(name, folder, private=False, vcan=False, default=False, host=LOOPBACK))


def _options(device: DeviceConfig) -> dict[str, Any]:
    options = plain(device.options)
    # Only a model with a `configure` hook is told the folder of relative paths, so only its options can name
    # files. Those paths are made absolute.
    if device.spec.configure:
        for key, option in options.items():
            if isinstance(option, str | Path) and os.path.isfile(device.folder / option):
                options[key] = os.path.abspath(device.folder / option)
    return dict(options)


def _assignments(table: Mapping[str, Any]) -> list[str]:
    """The table's lines in TOML. TOML has no null, so a key that holds None is left out."""
    return [f"{_key(str(key))} = {_toml(item)}" for key, item in table.items() if item is not None]


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key)


def _toml(item: Any) -> str:
    match plain(item):
        case bool(switch):
            return "true" if switch else "false"
        case int(number):
            return str(int(number))
        case float(number):
            return repr(number)
        case str() | Path():
            return f'"{_NEEDS_AN_ESCAPE.sub(_escape, str(item))}"'
        case dict(table):
            return f"{{ {', '.join(_assignments(table))} }}"
        case list(items):
            return f"[{', '.join(map(_toml, items))}]"
    raise BenchError(f"a bench file cannot hold {quote(item)}")


def _escape(found: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(found[0], f"\\u{ord(found[0]):04x}")
