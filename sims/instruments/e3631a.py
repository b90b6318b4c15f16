"""The product `dc-psu:E3631A`. Its third output is negative, and it has one switch and no protection."""

from typing import Any

from sims.instruments.settings import OutputSwitch
from sims.instruments.supply import Name, Supply
from sims.protocols.scpi import ChannelList, ScpiError
from virtual_bus import Value, command

_NAMES = ("P6V", "P25V", "N25V")


class E3631A(Supply):
    """A DC power supply with outputs of +6 V, +25 V and -25 V, which follows the Keysight E3631A."""

    default_name = "psu"

    voltage3 = Value(0.0, unit="V", minimum=-25.75, maximum=0)

    def polarity(self, channel: int) -> int:
        return -1 if channel == 3 else 1

    def channel_of(self, name: Name | None) -> int:
        if name and name not in _NAMES:
            raise ScpiError(-224)  # Illegal parameter value.
        return super().channel_of(name)

    def listed(self, channels: ChannelList | None) -> ChannelList:
        if channels is not None:
            raise ScpiError(-108)  # Parameter not allowed.
        return super().listed(channels)

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        if isinstance(value, OutputSwitch):
            for channel in self.channel:
                super().take_setting(self.declared_value("enabled", channel), setting)
        else:
            super().take_setting(value, setting)

    @command("INSTrument[:SELect]?")
    def selection(self) -> str:
        return _NAMES[self.selected - 1]
