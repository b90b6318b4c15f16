"""The loader for a CANopen node's electronic data sheet (EDS) or device configuration file (DCF)."""

from sims.sources.base import Loader, Marks
from virtual_bus.errors import place
from virtual_bus.model.spec import DeviceSpec


class Eds(Loader):
    kind = "a CANopen data sheet"
    marks = Marks(suffixes=(".eds", ".dcf"))

    def specs(self) -> list[DeviceSpec]:
        from sims.sources.eds.sheet import read_sheet
        from sims.sources.eds.spec import spec_of

        with place(self.path):
            return [spec_of(read_sheet(self.path))]
