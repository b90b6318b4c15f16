"""A pyvisa-sim file."""

import logging

from sims.loaders.base import Findings, Loader, Model, Remark
from sims.pyvisa_files.definitions import crashes, models_of
from sims.pyvisa_files.document import Reading


class PyvisaFile(Loader):
    kind = "a pyvisa-sim file"

    def models(self) -> list[Model]:
        models = models_of(self.path, reading := Reading())
        if ignored := list(reading.ignored):
            more = f", and {len(ignored) - 1} more that `otdp-sim check` lists" * (len(ignored) > 1)
            logging.getLogger("otdp_sim").warning(
                "as in pyvisa-sim, the key %s is ignored%s", ignored[0], more
            )
        return [*models]

    def check(self, channel: str | None) -> Findings:
        models = models_of(self.path, reading := Reading())
        problems = [f"as in pyvisa-sim, the key {key} is ignored" for key in reading.ignored]
        problems += dict.fromkeys(problem for model in models for problem in crashes(model))
        return [Remark(problem, "warning") for problem in problems]
