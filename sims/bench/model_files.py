"""Models that are data files. Serving one runs no code of the file's."""

import pkgutil
from pathlib import Path

from sims.files import kind_of
from virtual_bus.errors import BenchError
from virtual_bus.model.device import Device

_LOADERS = {
    "descriptor": "sims.described:load_models",
    "manifest": "sims.pipetting.robot:load_models",
    "recording": "sims.replay:load_models",
    "can log": "sims.replay:load_models",
    "vectors": "sims.replay:load_models",
}


def load_models(path: Path) -> list[type[Device]]:
    try:
        models: list[type[Device]] = pkgutil.resolve_name(_LOADERS[kind_of(path)])(path)
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from None
    return models
