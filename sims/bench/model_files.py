"""Models that are data files. Serving one runs no code of the file's."""

from pathlib import Path

from virtual_bus.device import Device
from virtual_bus.errors import BenchError


def load_models(path: Path) -> list[type[Device]]:
    raise BenchError(f"{path} is not a model; a bench file's name ends in .toml")
