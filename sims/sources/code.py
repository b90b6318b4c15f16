"""Models that are classes: built in, installed as an entry point, or named as `module:Class`."""

import os
import pkgutil
import sys
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from sims.devices import BUILT_IN, CLASSES, MODELS
from sims.sources.base import Loader, Marks
from virtual_bus import CanDevice, StreamDevice
from virtual_bus.errors import BenchError, unknown
from virtual_bus.model.spec import DeviceSpec

ENTRY_POINTS = "otdp_sim.models"


# `path` is unused in the body, and serves only as the cache's key.
@cache
def _installed(path: tuple[str, ...]) -> set[str]:
    """The names of installed models. Finding them is slow, so they are cached for each `sys.path`."""
    return entry_points(group=ENTRY_POINTS).names


class BuiltIn(Loader):
    kind = "a built-in model"
    marks = Marks(name="|".join(MODELS))

    def specs(self) -> list[DeviceSpec]:
        # An installed model outranks a built-in one of the same name, except a reference device.
        if self.source not in BUILT_IN and self.source in _installed(tuple(sys.path)):
            return Code(self.source, self.folder).specs()
        return [pkgutil.resolve_name(MODELS[self.source.lower()]).device_spec()]


class Product(Loader):
    """Loads `MODEL:PRODUCT`, which is a built-in instrument with the identity of a real product.

    If PRODUCT is not one of the model's products, and a module called MODEL exists, the name is loaded as
    `module:Class` instead.
    """

    kind = "a built-in model"
    marks = Marks(name=f"({'|'.join(CLASSES)}):[\\w-]+")

    @property
    def runs_code(self) -> bool:
        module, _, name = self.source.partition(":")
        is_beside = any(map(os.path.exists, [self.folder / module, self.folder / f"{module}.py"]))
        return (
            name.isidentifier()
            and name.upper() not in self._products
            and (is_beside or bool(find_spec(module)))
        )

    @property
    def _model(self) -> Any:
        return pkgutil.resolve_name(CLASSES[self.source.partition(":")[0].lower()])

    @property
    def _products(self) -> dict[str, str]:
        return {product.upper(): product for product in self._model.products}

    def specs(self) -> list[DeviceSpec]:
        if self.runs_code:
            return Code(self.source, self.folder).specs()
        model, _, name = self.source.partition(":")
        if name.upper() not in self._products:
            raise unknown(f"product of {model}", name, self._model.products)
        return [self._model.product_spec(self._products[name.upper()])]


class Code(Loader):
    """Loads a class. A name that no other loader knows also ends up here, and is refused."""

    kind = "Python code"
    marks = Marks(suffixes=(".py",))

    @property
    def runs_code(self) -> bool:
        return not os.path.isfile(self.path) and (
            ":" in self.source or self.source in entry_points(group=ENTRY_POINTS).names
        )

    def specs(self) -> list[DeviceSpec]:
        if os.path.isfile(self.path):
            raise BenchError(f"{self.path} is {self.kind}; name the class too, as in {self.source}:MyDevice")
        if not self.runs_code:
            if Path(self.source).suffix or "/" in self.source:
                raise BenchError(f"there is no file {self.path}")
            raise unknown("model", self.source, [*MODELS, *entry_points(group=ENTRY_POINTS).names])
        module, colon, name = self.source.rpartition(":")
        try:
            if colon:
                found = getattr(import_beside(module, self.folder), name)
            else:
                found = entry_points(group=ENTRY_POINTS)[name].load()
        except (Exception, SystemExit) as error:
            raise BenchError(f"cannot load {self.source}: {type(error).__name__}: {error}") from error
        return [spec_of_class(found, self.source)]


def spec_of_class(found: object, name: str) -> DeviceSpec:
    if isinstance(found, type) and issubclass(found, StreamDevice | CanDevice):
        return found.device_spec()
    raise BenchError(f"{name} is not a subclass of ScpiDevice, LineDevice, StreamDevice or CanDevice")


def import_beside(module: str, folder: Path) -> ModuleType:
    """Import a module, looking first in `folder`.

    This lets a bench file, like a conftest.py, name the modules that lie beside it.
    """
    from otdp_host import imports

    file = folder / (module if module.endswith(".py") else f"{module}.py")
    if file.is_file():
        return imports.import_file(file)
    if module.endswith(".py"):
        raise FileNotFoundError(f"there is no file {file}")
    return imports.import_beside(module, folder)
