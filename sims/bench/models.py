"""From what a user names as a `model` to a device class."""

import importlib
import importlib.metadata
import importlib.util
import os
import pkgutil
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from sims.devices import BUILT_IN
from virtual_bus import CanDevice, StreamDevice
from virtual_bus.errors import BenchError, unknown
from virtual_bus.model.device import Device

Model = type[Device]


def name_of(model: Model) -> str:
    """What a device is called where only its model is given."""
    return vars(model).get("default_name") or model.__name__.lower()


def find_models(model: str | Model, folder: Path) -> list[Model]:
    """One model, or several if it is a recording of several devices."""
    if not isinstance(model, str):
        return [_checked(model, repr(model))]
    if model.lower() in BUILT_IN:
        return [_built_in(model.lower())]
    if os.path.isfile(folder / model):
        if model.endswith(".py"):
            raise BenchError(f"name the class too, as in {model}:MyDevice")
        from sims.bench.model_files import load_models

        return load_models(folder / model)
    module, colon, attribute = model.rpartition(":")
    installed = importlib.metadata.entry_points(group="otdp_sim.models")
    if not colon and model not in installed.names:
        if Path(model).suffix or "/" in model:
            raise BenchError(f"there is no file {folder / model}")
        raise unknown("model", model, [*BUILT_IN, *installed.names])
    try:
        found = getattr(_import(module, folder), attribute) if colon else installed[model].load()
    except (Exception, SystemExit) as error:
        raise BenchError(f"cannot load {model}: {type(error).__name__}: {error}") from error
    return [_checked(found, model)]


def choose(models: list[Model], name: str) -> Model:
    named = {name_of(model): model for model in models}
    if len(models) > 1 and name not in named:
        raise BenchError(
            f"the recording holds several devices; name this one after one of: {', '.join(named)}"
        )
    return named.get(name, models[0])


@cache
def _built_in(name: str) -> Model:
    return _checked(pkgutil.resolve_name(BUILT_IN[name]), name)


def _checked(found: object, name: str) -> Model:
    if isinstance(found, type) and issubclass(found, StreamDevice | CanDevice):
        return found
    raise BenchError(f"{name} is not a subclass of ScpiDevice, LineDevice, StreamDevice or CanDevice")


def _import(module: str, folder: Path) -> ModuleType:
    """Like a conftest.py, a bench file finds the modules that lie beside it."""
    file = (folder / (module if module.endswith(".py") else f"{module}.py")).resolve()
    home = str(file.parent)
    if home not in sys.path:
        sys.path.append(home)
    importlib.invalidate_caches()
    if not file.is_file():
        return importlib.import_module(module)
    rival = (
        sys.modules[file.stem].__spec__ if file.stem in sys.modules else importlib.util.find_spec(file.stem)
    )
    if rival and rival.origin == str(file):
        return importlib.import_module(file.stem)
    # Another module has that name, perhaps one beside another bench file.
    spec = importlib.util.spec_from_file_location(f"{file.stem}@{home}", file)
    assert spec
    assert spec.loader
    loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded
