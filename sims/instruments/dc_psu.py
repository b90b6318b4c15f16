"""The model `dc-psu`: its outputs, the loads that they drive, and their protection."""

from typing import ClassVar, Literal

from sims.instruments.loads import HIGHEST_LOAD_VOLTS, LoadedSource
from sims.instruments.settings import OutputSwitch
from sims.instruments.source import OPEN_OHMS, OperatingPoint, ProtectedSource, force_voltage
from sims.protocols.scpi import ChannelList, Channels, ScpiError, data
from sims.protocols.scpi.channels import PerChannel
from virtual_bus import Option, Value, command

Name = Literal["CH1", "CH2", "CH3"]
_OVERVOLTAGE = 1  # Bits of the questionable condition (SCPI-99 vol. 1, 9.4).
_OVERCURRENT = 2


def _channel_of(name: Name) -> int:
    return int(name.removeprefix("CH"))


class DcPsu(LoadedSource, ProtectedSource):
    """A DC power supply with three outputs, which follows the Keysight E36312A."""

    default_name = "psu"
    identity = "otdp-sim,dc-psu,SIM001,1.0"
    faults: ClassVar = {
        "no_protection": "Overcurrent protection does not stay enabled, and queues -241.",
        "front_panel": "Ahead of the line, someone halves the voltage setting of every channel.",
        "channel_failure": "Ahead of the line, the first channel that is on goes off, and queues -240.",
    }

    selected = Value(1, minimum=1, maximum=3)
    channel = Channels(1, 2, 3, selected=selected)
    # Channel 1 has limits of its own, so its values are declared again.
    voltage = channel.value(0.0, unit="V", minimum=0, maximum=25)
    voltage1 = Value(0.0, unit="V", minimum=0, maximum=6)
    current_limit = channel.value(1.0, unit="A", minimum=0, maximum=1)
    current_limit1 = Value(5.0, unit="A", minimum=0, maximum=5)
    ovp = channel.value(27.5, unit="V", minimum=0, maximum=27.5)
    ovp1 = Value(6.6, unit="V", minimum=0, maximum=6.6)
    ocp = channel.value(1.1, unit="A", minimum=0, maximum=1.1)
    ocp1 = Value(5.5, unit="A", minimum=0, maximum=5.5)
    ocp_enabled = channel.value(False)
    ovp_tripped = channel.value(False)
    ocp_tripped = channel.value(False)
    enabled = PerChannel(channel, OutputSwitch())
    load_ohms = channel.value(OPEN_OHMS, unit="Ohm", minimum=1e-6, maximum=OPEN_OHMS, measured=True)
    load_amps1 = Option("")
    """The current that channel 1's load draws, as a formula of its voltage `v`."""
    load_amps2 = Option("")
    load_amps3 = Option("")

    def load_options(self) -> dict[str, tuple[str, ...]]:
        return {f"load_amps{channel}": (f"load_ohms{channel}",) for channel in self.channel}

    def point(self, channel: int) -> OperatingPoint:
        if curve := self.load_curve(f"load_amps{channel}"):
            if not self.enabled[channel]:
                return curve.left_open(0, HIGHEST_LOAD_VOLTS)
            return curve.supply(self.voltage[channel], self.current_limit[channel])
        if not self.enabled[channel]:
            return OperatingPoint()
        return force_voltage(self.voltage[channel], self.current_limit[channel], self.load_ohms[channel])

    output = channel.computed(float, unit="V")(lambda self, channel: self.point(channel).volts)
    current = channel.computed(float, unit="A")(lambda self, channel: self.point(channel).amps)
    power = channel.computed(float, unit="W")(lambda self, channel: self.point(channel).watts)
    limiting = channel.computed(bool)(lambda self, channel: self.point(channel).limited)

    commands: ClassVar = {
        "INSTrument:NSELect": selected,
        "[SOURce]:VOLTage[:LEVel][:IMMediate][:AMPLitude]": voltage,
        "[SOURce]:VOLTage:PROTection[:LEVel][:AMPLitude]": ovp,
        "[SOURce]:VOLTage:PROTection:TRIPped?": ovp_tripped,
        "[SOURce]:CURRent[:LEVel][:IMMediate][:AMPLitude]": current_limit,
        "[SOURce]:CURRent:LIMit:TRIPped?": limiting,
        "[SOURce]:CURRent:PROTection[:LEVel]": ocp,
        "[SOURce]:CURRent:PROTection:STATe": ocp_enabled,
        "[SOURce]:CURRent:PROTection:TRIPped?": ocp_tripped,
        "OUTPut[:STATe]": enabled,
        "MEASure[:SCALar]:VOLTage[:DC]?": output,
        "MEASure[:SCALar]:CURRent[:DC]?": current,
        "MEASure[:SCALar]:POWer[:DC]?": power,
    }

    @command("INSTrument[:SELect]")
    def select(self, name: Name) -> None:
        self.selected = _channel_of(name)

    @command("INSTrument[:SELect]?")
    def selection(self) -> str:
        return f"CH{self.selected}"

    @command("APPLy")
    def apply(self, name: Name, volts: str | None = None, amps: str | None = None) -> None:
        settings = {}
        for attribute, text in (("voltage", volts), ("current_limit", amps)):
            if text is not None:
                value = self.declared_value(attribute, _channel_of(name))
                settings[value] = data.parse(text, value)
        if not self.fault("ignore_write"):
            self.select(name)
            for value, level in settings.items():
                value.write(self, level)
            self._check_protection()

    @command("APPLy?")
    def applied(self, name: Name | None = None) -> str:
        channel = _channel_of(name) if name else self.selected
        return f'"{self.voltage[channel]:f},{self.current_limit[channel]:f}"'

    @command("OUTPut:PROTection:CLEar")
    def clear_protection(self, channels: ChannelList | None = None) -> None:
        channels = channels or ChannelList([self.selected])
        if not set(channels).issubset(self.channel):
            raise ScpiError(-222)  # Data out of range: there is no such channel.
        for channel in channels:
            self.ovp_tripped[channel] = self.ocp_tripped[channel] = False
        self.protect()

    def protect(self) -> None:
        for channel in filter(self.enabled.get, self.channel):
            volts, amps, _ = self.point(channel)
            self.ovp_tripped[channel] = volts > self.ovp[channel]
            self.ocp_tripped[channel] = self.ocp_enabled[channel] and amps > self.ocp[channel]
            if self.ovp_tripped[channel] or self.ocp_tripped[channel]:
                self.enabled[channel] = False
                self.note(f"the protection of channel {channel} tripped at {volts:g} V and {amps:g} A")
        condition = 0
        if any(self.ovp_tripped.values()):
            condition |= _OVERVOLTAGE
        if any(self.ocp_tripped.values()):
            condition |= _OVERCURRENT
        self.set_condition(questionable=condition)

    def is_tripped(self, output: OutputSwitch) -> bool:
        channel = self.channel_numbers.get(output)
        return channel is not None and (self.ovp_tripped[channel] or self.ocp_tripped[channel])

    def disturb(self) -> None:
        if any(self.ocp_enabled.values()) and self.fault("no_protection"):
            self.ocp_enabled = False  # This assigns to every channel.
            self._queue(ScpiError(-241))  # Hardware missing.
        if self.fault("front_panel"):
            for channel in self.channel:
                self.voltage[channel] /= 2
        if any(self.enabled.values()) and self.fault("channel_failure"):
            first_on = next(channel for channel in self.channel if self.enabled[channel])
            self.enabled[first_on] = False
            self._queue(ScpiError(-240))  # Hardware error.
