"""A device built from a recording, and the other files that can stand for one."""

from pathlib import Path

from virtual_bus.model.device import Device


def load_models(path: Path) -> list[type[Device]]:
    from sims.replay.can_logs import CanLog
    from sims.replay.device import model_of_log, models_of
    from sims.replay.files import open_source

    source = open_source(path)
    return [model_of_log(source)] if isinstance(source, CanLog) else models_of(source)
