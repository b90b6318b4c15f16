"""A device built from a recording, and the other files that can stand for one."""

from pathlib import Path

from virtual_bus.device import Device


def load_models(path: Path) -> list[type[Device]]:
    from sims.replay.device import models_of
    from sims.replay.files import open_recording

    return models_of(open_recording(path))
