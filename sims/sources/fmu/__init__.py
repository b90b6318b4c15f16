"""The loader for a co-simulation FMU of FMI 2 or 3. The modules beside it need FMPy, the `fmu` extra."""

from sims.sources.base import Loader, Marks
from virtual_bus.errors import place
from virtual_bus.extras import needs_extra
from virtual_bus.model.spec import DeviceSpec


class Fmu(Loader):
    kind = "an FMU's code"
    marks = Marks(suffixes=(".fmu",))
    runs_code = True

    def specs(self) -> list[DeviceSpec]:
        with place(self.path):
            with needs_extra("fmu", "FMPy"):
                from sims.sources.fmu.archive import read_archive
                from sims.sources.fmu.device import spec_of
            return [spec_of(read_archive(self.path))]
