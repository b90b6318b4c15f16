"""What the supplies with three outputs share: their levels, their loads, and the commands for both."""

from typing import Any, ClassVar, Literal

from sims.instruments.base import Commands
from sims.instruments.loads import HIGHEST_LOAD_VOLTS, LoadCurve, LoadedSource
from sims.instruments.settings import OutputSwitch
from sims.instruments.source import OPEN_OHMS, OperatingPoint, force_voltage
from sims.protocols.scpi import ChannelList, Channels, ReplyFormats, ScpiError, data
from sims.protocols.scpi.channels import PerChannel
from virtual_bus import Option, Value, command

Name = Literal["CH1", "CH2", "CH3", "P6V", "P25V", "N25V"]
_CHANNELS = {"CH1": 1, "CH2": 2, "CH3": 3, "P6V": 1, "P25V": 2, "N25V": 3}
_CONSTANT_CURRENT = 1  # The conditions of an output's summary register.
_CONSTANT_VOLTAGE = 2


class Supply(LoadedSource):
    reply_formats = ReplyFormats(real="%+.8E", error_code="%+d")
    error_queue_length = 20

    selected = Value(1, minimum=1, maximum=3)
    channel = Channels(1, 2, 3, selected=selected)
    # A level can be set to 3% above its rating. Channel 1 has limits of its own, so it is declared again.
    voltage = channel.value(0.0, unit="V", minimum=0, maximum=25.75)
    voltage1 = Value(0.0, unit="V", minimum=0, maximum=6.18)
    current_limit = channel.value(1.0, unit="A", minimum=0, maximum=1.03)
    current_limit1 = Value(5.0, unit="A", minimum=0, maximum=5.15)
    enabled = PerChannel(channel, OutputSwitch())
    tracking = Value(False)
    """Whether channels 2 and 3 keep voltage settings of the same size."""
    display = Value(True)
    display_text = Value("")
    load_ohms = channel.value(OPEN_OHMS, unit="Ohm", minimum=1e-6, maximum=OPEN_OHMS, measured=True)
    load_amps1 = Option("")
    """The current that channel 1's load draws, as a formula of its voltage `v`."""
    load_amps2 = Option("")
    load_amps3 = Option("")

    output = channel.computed(float, unit="V")(lambda self, channel: self.point(channel).volts)
    current = channel.computed(float, unit="A")(lambda self, channel: self.point(channel).amps)
    power = channel.computed(float, unit="W")(lambda self, channel: abs(self.point(channel).watts))
    limiting = channel.computed(bool)(lambda self, channel: self.point(channel).limited)

    statuses: ClassVar[tuple[str, ...]] = ("limiting",)
    commands: ClassVar[Commands] = {
        "INSTrument:NSELect": selected,
        "[SOURce]:VOLTage[:LEVel][:IMMediate][:AMPLitude]": voltage,
        "[SOURce]:CURRent[:LEVel][:IMMediate][:AMPLitude]": current_limit,
        "OUTPut[:STATe]": enabled,
        "OUTPut:TRACk[:STATe]": tracking,
        "DISPlay[:WINDow][:STATe]": display,
        "DISPlay[:WINDow]:TEXT[:DATA]": display_text,
    }

    def load_options(self) -> dict[str, tuple[str, ...]]:
        return {f"load_amps{channel}": (f"load_ohms{channel}",) for channel in self.channel}

    def polarity(self, channel: int) -> int:
        """-1 for an output whose voltage is negative, and otherwise 1."""
        return 1

    def curve(self, channel: int) -> LoadCurve | None:
        """A channel's load as a positive output would see it, or None if the load is a resistor."""
        curve = self.load_curve(f"load_amps{channel}")
        return curve.mirrored() if curve and self.polarity(channel) < 0 else curve

    def point(self, channel: int) -> OperatingPoint:
        volts, most_amps = abs(self.voltage[channel]), self.current_limit[channel]
        curve = self.curve(channel)
        if not self.enabled[channel]:
            point = curve.left_open(0, HIGHEST_LOAD_VOLTS) if curve else OperatingPoint()
        elif curve:
            point = curve.supply(volts, most_amps)
        else:
            point = force_voltage(volts, most_amps, self.load_ohms[channel])
        return point if self.polarity(channel) > 0 else point._replace(volts=0 - point.volts)

    def carry_along(self, changed: Value[Any]) -> None:
        super().carry_along(changed)
        if self.tracking:
            leader, follower = (3, 2) if changed is self.declared_value("voltage", 3) else (2, 3)
            self.voltage[follower] = self.polarity(follower) * abs(self.voltage[leader])

    def channel_of(self, name: Name | None) -> int:
        return _CHANNELS[name] if name else self.selected

    def listed(self, channels: ChannelList | None) -> ChannelList:
        """The channels of a command's list, or the selected channel if it has no list."""
        if channels is None:
            return ChannelList([self.selected])
        if not channels or not set(channels).issubset(self.channel):
            raise ScpiError(-222)  # Data out of range: there is no such channel.
        return channels

    def _measured(self, name: Name | None, channels: ChannelList | None) -> ChannelList:
        if name and channels:
            raise ScpiError(-108)  # Parameter not allowed.
        return ChannelList([self.channel_of(name)]) if name else self.listed(channels)

    @command("MEASure[:SCALar][:VOLTage][:DC]?")
    def measure_volts(
        self, name: Name | None = None, channels: ChannelList | None = None
    ) -> tuple[float, ...]:
        return tuple(self.output[channel] for channel in self._measured(name, channels))

    @command("MEASure[:SCALar]:CURRent[:DC]?")
    def measure_amps(
        self, name: Name | None = None, channels: ChannelList | None = None
    ) -> tuple[float, ...]:
        return tuple(self.current[channel] for channel in self._measured(name, channels))

    @command("INSTrument[:SELect]")
    def select(self, name: Name) -> None:
        self.selected = self.channel_of(name)

    @command("APPLy")
    def apply(self, name: Name, volts: str | None = None, amps: str | None = None) -> None:
        settings = {}
        for attribute, text in (("voltage", volts), ("current_limit", amps)):
            if text is not None:
                value = self.declared_value(attribute, self.channel_of(name))
                settings[value] = data.parse(text, value)
        if not self.fault("ignore_write"):
            self.select(name)
            self.take_together(settings)

    def take_together(self, settings: dict[Value[Any], Any]) -> None:
        """Write all the settings before acting on any, so that the output never has just some of them."""
        for value, level in settings.items():
            value.write(self, level)
        for value, level in settings.items():
            self.take_setting(value, level)

    @command("APPLy?")
    def applied(self, name: Name | None = None) -> str:
        channel = self.channel_of(name)
        return f'"{self.voltage[channel]:f},{self.current_limit[channel]:f}"'

    @command("STATus:QUEStionable:INSTrument:ISUMmary{channel}:CONDition?")
    def regulation(self, channel: int) -> int:
        if not self.enabled[channel]:
            return 0
        return _CONSTANT_CURRENT if self.limiting[channel] else _CONSTANT_VOLTAGE

    @command("DISPlay[:WINDow]:TEXT:CLEar")
    def clear_text(self) -> None:
        self.display_text = ""

    @command("SYSTem:BEEPer[:IMMediate]")
    def beep(self) -> None:
        self.note("beeped")

    @command("SYSTem:LOCal")
    @command("SYSTem:REMote")
    @command("SYSTem:RWLock")
    def hand_over(self) -> None:
        """There is no front panel to lock or to release."""
