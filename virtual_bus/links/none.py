"""What a plant has in place of a link. It opens nothing, so no client can reach it.

A plant is a device that stands for the physical thing between instruments, such as an oven.
"""

from types import NoneType

from virtual_bus.links.base import Endpoint, Link
from virtual_bus.model.spec import NO_LINK


class NoLink(Link):
    carries = (NoneType,)
    recorded_as = "none"
    endpoint = Endpoint(NO_LINK)

    def open(self) -> None:
        pass
