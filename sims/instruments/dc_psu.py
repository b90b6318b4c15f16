"""The model `dc-psu`: a supply's protection, and the products that it can pose as."""

from functools import cached_property
from typing import Any, ClassVar

from sims.instruments.base import Commands, tidy
from sims.instruments.e3631a import E3631A
from sims.instruments.settings import OutputSwitch
from sims.instruments.source import OperatingPoint, ProtectedSource
from sims.instruments.supply import Supply
from sims.protocols.scpi import ChannelList, ScpiError
from virtual_bus import Option, Value, command
from virtual_bus.model.spec import DeviceSpec

_OVERVOLTAGE = 1  # Bits of the questionable condition (SCPI-99 vol. 1, 9.4).
_OVERCURRENT = 2
_LEVELS = ("voltage", "current_limit", "enabled")
"""The settings whose change starts the delay of the overcurrent protection."""


class DcPsu(ProtectedSource, Supply):
    """A DC power supply with three outputs, which follows the Keysight E36312A."""

    default_name = "psu"
    main_values = tuple(
        f"{name}{channel}"
        for channel in (1, 2, 3)
        for name in ("enabled", "voltage", "current_limit", "output", "current", "ovp_tripped", "ocp_tripped")
    )
    identity = "otdp-sim,dc-psu,SIM001,1.0"
    products: ClassVar = {
        "E36312A": "Keysight Technologies,E36312A,SIM001,2.1.3-1.0.4-1.14",
        "E36313A": "Keysight Technologies,E36313A,SIM001,2.1.3-1.0.4-1.14",
        "E3631A": "HEWLETT-PACKARD,E3631A,0,2.1-5.0-1.0",
    }
    faults: ClassVar = {
        "no_protection": "Overcurrent protection does not stay enabled, and queues -241.",
        "front_panel": "Before a command, someone halves the voltage setting of every channel.",
        "channel_failure": "Before a command, the first channel that is on goes off, and queues -240.",
    }

    ovp = Supply.channel.value(27.5, unit="V", minimum=0, maximum=27.5)
    ovp1 = Value(6.6, unit="V", minimum=0, maximum=6.6)
    ocp = Supply.channel.value(1.1, unit="A", minimum=0, maximum=1.1)
    ocp1 = Value(5.5, unit="A", minimum=0, maximum=5.5)
    ocp_enabled = Supply.channel.value(False)
    ocp_delay = Supply.channel.value(0.05, unit="s", minimum=0, maximum=3600)
    ocp_delay_start = Supply.channel.value("SCHange", choices=("SCHange", "CCTRans"))
    """Whether the delay starts at a change of setting, or at any transition to constant current."""
    ovp_tripped = Supply.channel.value(False)
    ocp_tripped = Supply.channel.value(False)
    sense = Supply.channel.value("INTernal", choices=("INTernal", "EXTernal"))
    """Either kind of sensing gives the same readings, because the leads have no resistance."""
    pairing = Value("OFF", choices=("OFF", "PARallel", "SERies"))

    statuses: ClassVar = ("ovp_tripped", "ocp_tripped")
    commands: ClassVar[Commands] = {
        "[SOURce]:VOLTage:PROTection[:LEVel][:AMPLitude]": ovp,
        "[SOURce]:VOLTage:PROTection:TRIPped?": ovp_tripped,
        "[SOURce]:VOLTage:SENSe[:SOURce]": sense,
        "[SOURce]:CURRent:LIMit:TRIPped?": Supply.limiting,
        "[SOURce]:CURRent:PROTection[:LEVel]": ocp,
        "[SOURce]:CURRent:PROTection:STATe": ocp_enabled,
        "[SOURce]:CURRent:PROTection:DELay[:TIME]": ocp_delay,
        "[SOURce]:CURRent:PROTection:DELay:STARt": ocp_delay_start,
        "[SOURce]:CURRent:PROTection:TRIPped?": ocp_tripped,
        "OUTPut:PAIR": pairing,
        "MEASure[:SCALar]:POWer[:DC]?": Supply.power,
    }

    @classmethod
    def product_spec(cls, product: str) -> DeviceSpec:
        """The E36313A and the E3631A have outputs with other limits, so each has a class of its own."""
        relatives: dict[str, type[Supply]] = {"E36313A": E36313A, "E3631A": E3631A}
        if product not in relatives:
            return super().product_spec(product)
        relative = relatives[product]
        identity = Option(cls.products[product])
        return relative.device_spec().with_options(identity=identity)

    @cached_property
    def _changed_s(self) -> dict[int, float]:
        """When a command last changed each channel's voltage, current limit or switch."""
        return {}

    @cached_property
    def _limiting_since_s(self) -> dict[int, float]:
        """When each channel went into constant current, for those whose protection is about to trip."""
        return {}

    @cached_property
    def _interrupted(self) -> set[int]:
        """The channels that a trip has switched off, and that no command has switched off since."""
        return set()

    def reset(self) -> None:
        super().reset()
        self._interrupted.clear()

    def switch(self, output: OutputSwitch, *, on: bool) -> None:
        if on and self.is_tripped(output):
            raise ScpiError(729, "Not allow to enable output")
        self._interrupted.discard(self.channel_numbers.get(output))
        super().switch(output, on=on)

    def point(self, channel: int) -> OperatingPoint:
        if channel > 1 and self.pairing != "OFF" and self.enabled[channel]:
            self.cannot_simulate("a pair of outputs in series or in parallel")
        return super().point(channel)

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        number = int(channel.removeprefix("ch"))
        return {
            "voltage_v": self.voltage[number],
            "current_limit_a": self.current_limit[number],
            "ovp_v": self.ovp[number],
            "ocp_a": self.ocp[number] if self.ocp_enabled[number] else None,
        }

    @property
    def sent_samples(self) -> dict[str, list[float]]:
        """Each output's voltage, current and power, with which the `conform` command compares a dataset.

        The result is empty if they can change with no command, as when a signal drives the load.
        """
        if self.can_change_unprompted():
            return {}
        measured = {"voltage": self.output, "current": self.current, "power": self.power}
        return {f"ch{n} {quantity}": [each[n]] for quantity, each in measured.items() for n in self.channel}

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        channel = self.channel_numbers.get(value)
        if channel and any(value is self.declared_value(level, channel) for level in _LEVELS):
            self._changed_s[channel] = self.now
        super().take_setting(value, setting)

    @command("INSTrument[:SELect]?")
    def selection(self) -> str:
        return f"CH{self.selected}"

    @command("[SOURce]:VOLTage:PROTection:CLEar")
    def clear_overvoltage(self, channels: ChannelList | None = None) -> None:
        for channel in self.listed(channels):
            self.ovp_tripped[channel] = False
        self._resume_outputs()

    @command("[SOURce]:CURRent:PROTection:CLEar")
    def clear_overcurrent(self, channels: ChannelList | None = None) -> None:
        for channel in self.listed(channels):
            self.ocp_tripped[channel] = False
        self._resume_outputs()

    @command("OUTPut:PROTection:CLEar")
    def clear_protection(self, channels: ChannelList | None = None) -> None:
        self.clear_overvoltage(channels)
        self.clear_overcurrent(channels)

    def _resume_outputs(self) -> None:
        """An output comes back on once its protection is cleared, and trips again if the cause remains."""
        for channel in sorted(self._interrupted):
            output = self.declared_value("enabled", channel)
            if not (self.ovp_tripped[channel] or self.ocp_tripped[channel]):
                self.take_setting(output, True)
        self._report_trips()

    def protect(self) -> None:
        limiting_since_s = self._limiting_since_s.copy()
        self._limiting_since_s.clear()
        for channel in filter(self.enabled.get, self.channel):
            if self._is_clear_of_protection(channel):
                continue
            volts, amps, limited = self.point(channel)
            overcurrent = self.ocp_enabled[channel] and amps > self.ocp[channel]
            if limited and self.ocp_enabled[channel]:
                self._limiting_since_s[channel] = limiting_since_s.get(channel, self.now)
                overcurrent = overcurrent or self._is_delay_over(channel)
            self.ovp_tripped[channel] = volts > self.ovp[channel]
            self.ocp_tripped[channel] = overcurrent
            if self.ovp_tripped[channel] or overcurrent:
                self.enabled[channel] = False
                self._interrupted.add(channel)
                self.note(f"the protection of channel {channel} tripped at {volts:g} V and {amps:g} A")
        self._report_trips()

    def _is_clear_of_protection(self, channel: int) -> bool:
        """True if the output cannot trip, which spares the search for its operating point."""
        volts = self.voltage[channel]
        if volts > self.ovp[channel]:
            return False
        curve = self.curve(channel)
        if curve and curve.amps(volts) < 0:  # The load pulls the terminals above the setting.
            return False
        if not self.ocp_enabled[channel]:
            return True
        amps = curve.amps(volts) if curve else volts / self.load_ohms[channel]
        return amps < min(self.ocp[channel], self.current_limit[channel])

    def _is_delay_over(self, channel: int) -> bool:
        from_transition = self.ocp_delay_start[channel] == "CCTRans"
        began_s = (self._limiting_since_s if from_transition else self._changed_s).get(channel)
        return began_s is None or self.now >= tidy(began_s + self.ocp_delay[channel])

    def _report_trips(self) -> None:
        condition = 0
        if any(self.ovp_tripped.values()):
            condition |= _OVERVOLTAGE
        if any(self.ocp_tripped.values()):
            condition |= _OVERCURRENT
        self.set_condition(questionable=condition)

    def can_trip_unprompted(self) -> bool:
        if self._limiting_since_s:
            return True
        channels = list(filter(self.enabled.get, self.channel))
        if not channels or not self.can_change_unprompted():
            return False
        if any(not name.startswith("load_ohms") for name in self.device_runner.values.with_signals):
            return True
        return any(map(self._can_load_trip, channels))

    def _can_load_trip(self, channel: int) -> bool:
        """Whether a change in a channel's load could trip the channel's protection.

        A resistor cannot lift the output above its voltage setting, but a load that is given as a formula
        can, since it may describe a battery.
        """
        is_resistor = not getattr(self, f"load_amps{channel}")
        return not is_resistor or self.ocp_enabled[channel] or self.voltage[channel] > self.ovp[channel]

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


class E36313A(DcPsu):
    """A DC power supply with three outputs, which follows the Keysight E36313A."""

    default_name = "psu"

    current_limit1 = Value(10.0, unit="A", minimum=0, maximum=10.3)
    current_limit2 = Value(2.0, unit="A", minimum=0, maximum=2.06)
    current_limit3 = Value(2.0, unit="A", minimum=0, maximum=2.06)
    ocp1 = Value(11.0, unit="A", minimum=0, maximum=11)
    ocp2 = Value(2.2, unit="A", minimum=0, maximum=2.2)
    ocp3 = Value(2.2, unit="A", minimum=0, maximum=2.2)
