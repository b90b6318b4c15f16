"""The model `electronic-load`, which acts as whatever resistance meets its setpoint."""

from typing import Any, ClassVar

from sims.instruments.base import terminal
from sims.instruments.settings import OutputSwitch
from sims.instruments.source import OPEN_OHMS, OperatingPoint, ProtectedSource, force_voltage
from virtual_bus import Value, command

_LEAST_OHMS = 0.05
"""The lowest resistance that the load can present."""
_QUESTIONABLE = {"undervoltage": 1, "overcurrent": 2, "overpower": 8, "overheat": 16}  # SCPI-99 vol. 1, 9.4
"""The bit of the questionable status register that each kind of trip sets."""


class ElectronicLoad(ProtectedSource):
    """A DC electronic load with constant current, voltage, resistance or power, which follows no product."""

    default_name = "load"
    main_values = ("enabled", "mode", "current_setpoint", "input", "voltage", "current", "power", "tripped")
    identity = "otdp-sim,electronic-load,SIM001,1.0"
    faults: ClassVar = {
        "undervoltage": "Before a command, the load cuts off as if its input had sagged.",
        "overcurrent": "Before a command, the overcurrent protection trips.",
        "overpower": "Before a command, the overpower protection trips.",
        "overheat": "Before a command, the thermal protection trips.",
        "reversed_sign": "The current is reported as negative, though the power is not.",
    }

    input = terminal()
    """The source's voltage. A supply's output may feed it while the supply's load follows `ohms`."""
    # This is the most current that the source can deliver.
    available_amps = Value(1000.0, unit="A", minimum=0, measured=True)
    mode = Value("CURRent", choices=("CURRent", "VOLTage", "RESistance", "POWer"))
    current_setpoint = Value(0.0, unit="A", minimum=0, maximum=30)
    voltage_setpoint = Value(150.0, unit="V", minimum=0, maximum=150)
    resistance_setpoint = Value(10_000.0, unit="Ohm", minimum=_LEAST_OHMS, maximum=10_000)
    power_setpoint = Value(0.0, unit="W", minimum=0, maximum=300)
    min_voltage = Value(0.0, unit="V", minimum=0, maximum=150)
    max_current = Value(30.0, unit="A", minimum=0, maximum=30)
    max_power = Value(300.0, unit="W", minimum=0, maximum=300)
    enabled = OutputSwitch()
    tripped = Value("none", choices=("none", *_QUESTIONABLE))

    @Value.computed(float, unit="Ohm")
    def ohms(self) -> float:
        """The resistance that meets the setpoint, or else the nearest that the load can present."""
        volts, available = self.input, self.available_amps
        if not self.enabled or volts <= 0 or not available:
            return OPEN_OHMS
        if self.mode == "RESistance":
            return self.resistance_setpoint
        if self.mode == "VOLTage":
            # Once this load has pulled a supply down to the setpoint, rounding may leave the voltage just
            # below the setpoint. The tolerance keeps the load from then turning into an open circuit.
            is_reached = volts >= self.voltage_setpoint * (1 - 1e-11)
            ohms = self.voltage_setpoint / available if is_reached else OPEN_OHMS
        else:
            amps = self.current_setpoint if self.mode == "CURRent" else self.power_setpoint / volts
            if amps > available:
                return _LEAST_OHMS
            ohms = volts / amps if amps else OPEN_OHMS
        return min(max(ohms, _LEAST_OHMS), OPEN_OHMS)

    def point(self) -> OperatingPoint:
        return force_voltage(self.input, self.available_amps, self.ohms)

    voltage = Value.computed(float, unit="V")(lambda self: self.point().volts)
    current = Value.computed(float, unit="A")(lambda self: self.point().amps)
    power = Value.computed(float, unit="W")(lambda self: self.point().watts)

    statuses: ClassVar = ("tripped",)
    commands: ClassVar = {
        "[SOURce]:FUNCtion": mode,
        "[SOURce]:CURRent[:LEVel][:IMMediate][:AMPLitude]": current_setpoint,
        "[SOURce]:VOLTage[:LEVel][:IMMediate][:AMPLitude]": voltage_setpoint,
        "[SOURce]:RESistance[:LEVel][:IMMediate][:AMPLitude]": resistance_setpoint,
        "[SOURce]:POWer[:LEVel][:IMMediate][:AMPLitude]": power_setpoint,
        "[SOURce]:VOLTage:PROTection:UNDer": min_voltage,
        "[SOURce]:CURRent:PROTection[:LEVel]": max_current,
        "[SOURce]:POWer:PROTection[:LEVel]": max_power,
        "INPut[:STATe]": enabled,
        "MEASure[:SCALar]:VOLTage[:DC]?": voltage,
        "MEASure[:SCALar]:POWer[:DC]?": power,
    }

    @command("MEASure[:SCALar]:CURRent[:DC]?")
    def measure_current(self) -> float:
        return -self.current if self.current and self.fault("reversed_sign") else self.current

    @command("INPut:PROTection:TRIPped?")
    def has_tripped(self) -> bool:
        return self.tripped != "none"

    @command("INPut:PROTection:CLEar")
    def clear_protection(self) -> None:
        self.tripped = "none"
        self.protect()

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        mode, setpoint = {
            "CURRent": ("cc", self.current_setpoint),
            "VOLTage": ("cv", self.voltage_setpoint),
            "RESistance": ("cr", self.resistance_setpoint),
            "POWer": ("cp", self.power_setpoint),
        }[self.mode]
        limits = {"max_current_a": self.max_current, "max_power_w": self.max_power}
        return {"mode": mode, "setpoint": setpoint, "min_voltage_v": self.min_voltage, **limits}

    @property
    def sent_samples(self) -> dict[str, list[float]]:
        """The input's voltage, current and power, with which the `conform` command compares a dataset.

        The result is empty if they can change with no command, as when a signal drives the input.
        """
        if self.can_change_unprompted():
            return {}
        return {"voltage": [self.voltage], "current": [self.current], "power": [self.power]}

    def protect(self) -> None:
        if self.enabled:
            point = self.point()
            if point.amps > self.max_current:
                self.trip("overcurrent")
            elif point.watts > self.max_power:
                self.trip("overpower")
            elif point.volts < self.min_voltage:
                self.trip("undervoltage")
        self.set_condition(questionable=_QUESTIONABLE.get(self.tripped, 0))

    def trip(self, reason: str) -> None:
        self.enabled = False
        self.tripped = reason
        self.note(f"the protection tripped: {reason}")

    def is_tripped(self, output: OutputSwitch) -> bool:
        return self.has_tripped()

    def disturb(self) -> None:
        for reason in _QUESTIONABLE:
            if self.enabled and self.fault(reason):
                self.trip(reason)
