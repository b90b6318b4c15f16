"""The model `plant`, and `Unlinked`, the base of every device that has values and no link."""

from dataclasses import replace
from types import NoneType

from virtual_bus.model.device import Device
from virtual_bus.model.spec import NO_LINK, DeviceSpec


class Unlinked(Device):
    """A device that no client talks to. Other devices, faults and tests use its values."""

    default_link = NO_LINK
    link_carries = NoneType  # type: ignore[assignment]


class Plant(Unlinked):
    """What the instruments act on and measure: it has no link, and whichever values you give it."""

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        return replace(super().device_spec(), takes_any_value=True)
