"""The levels that entries have after a reset, and a client's commands to store them (0x1010 and 0x1011)."""

from typing import Any

from sims.sources.eds.dictionary import Dictionary, ObjectValue
from sims.sources.eds.profile import APPLICATION, COMMUNICATION, Index
from virtual_bus.model.device import Device

_AREAS = {1: range(0x1000, 0x10000), 2: COMMUNICATION, 3: APPLICATION}
"""What each sub-index of 0x1010 and 0x1011 covers."""
_MANUFACTURER = range(0x2000, 0x6000)
"""What any higher sub-index is taken to cover, since a data sheet does not say."""


class Parameters:
    def __init__(self, device: Device, objects: Dictionary) -> None:
        self._device = device
        self._objects = objects
        self.stored: dict[ObjectValue, Any] = {}
        """The node's non-volatile memory."""

    def store(self, subindex: int) -> None:
        for value in self._objects.values(_AREAS.get(subindex, _MANUFACTURER)):
            if value.entry.is_writable and value.entry.index != Index.ERROR_HISTORY:
                self.stored[value] = value.read(self._device)

    def restore(self, subindex: int) -> None:
        """Forget what was stored. The entries keep their levels until the next reset."""
        for value in self._objects.values(_AREAS.get(subindex, _MANUFACTURER)):
            self.stored.pop(value, None)

    def reset(self, area: range) -> None:
        for value in self._objects.values(area):
            if not value.measured:
                self.reset_value(value.name)
            if value in self.stored:
                value.write(self._device, self.stored[value])

    def reset_value(self, name: str) -> None:
        """Give a value what the bench started it with, or else its default."""
        values = self._device.device_runner.values
        values.set(name, values.initial.get(name))
