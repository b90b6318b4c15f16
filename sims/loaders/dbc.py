"""A CAN database."""

from sims.loaders.base import Loader, Model
from virtual_bus.errors import place
from virtual_bus.extras import needs_extra


class Dbc(Loader):
    kind = "a CAN database"

    def models(self) -> list[Model]:
        with place(self.path):
            with needs_extra("dbc", "cantools"):
                from sims.dbc.database import model_of
            return [model_of(self.path)]
