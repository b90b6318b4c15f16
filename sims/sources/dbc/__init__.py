"""The loader for a CAN database. It imports cantools only when it is used."""

from sims.sources.base import Loader, Marks
from virtual_bus.errors import place
from virtual_bus.extras import needs_extra
from virtual_bus.model.spec import DeviceSpec


class Dbc(Loader):
    kind = "a CAN database"
    marks = Marks(suffixes=(".dbc", ".kcd", ".sym", ".arxml"))

    def specs(self) -> list[DeviceSpec]:
        with place(self.path):
            with needs_extra("dbc", "cantools"):
                from sims.sources.dbc.database import specs_of
            return specs_of(self.path)
