"""The loader for a pyvisa-sim file. It imports the rest of its package only when it is used."""

import logging
from typing import TYPE_CHECKING

from sims.sources.base import Findings, Loader, Marks, Remark
from virtual_bus.errors import BenchError
from virtual_bus.model.spec import DeviceSpec

if TYPE_CHECKING:
    from sims.sources.pyvisa_sim.document import Reading


class PyvisaFile(Loader):
    kind = "a pyvisa-sim file"
    marks = Marks(suffixes=(".yaml", ".yml"))

    def specs(self) -> list[DeviceSpec]:
        from sims.sources.pyvisa_sim.definitions import resources_of
        from sims.sources.pyvisa_sim.document import Reading

        reading = Reading()
        resources = resources_of(self.path, reading)
        self._lost_resources = reading.lost_resources
        if problems := _problems(reading):
            first, *others = problems
            more = f", and {len(others)} more that `otdp-sim check` lists" if others else ""
            logging.getLogger("otdp_sim").warning("%s%s", first, more)
        return [resource.spec() for resource in resources]

    def spec(self, name: str) -> DeviceSpec:
        """Describe one device.

        If one of the file's resources was left out because it has a mistake, `name` must match the device's
        name. The user may have meant the missing resource, so no other device may stand in for it.
        """
        spec = super().spec(name)
        if self._lost_resources and spec.name != name:
            raise BenchError(self._lost_resources[0])
        return spec

    def check(self, channel: str | None) -> Findings:
        from sims.sources.pyvisa_sim.definitions import crashes, resources_of
        from sims.sources.pyvisa_sim.document import Reading

        reading = Reading()
        resources = resources_of(self.path, reading)
        problems = _problems(reading)
        problems += dict.fromkeys(problem for each in resources for problem in crashes(each.definition))
        return [Remark(problem, "warning") for problem in problems]


def _problems(reading: "Reading") -> list[str]:
    return [*reading.unusable, *(f"as in pyvisa-sim, the key {key} is ignored" for key in reading.ignored)]
