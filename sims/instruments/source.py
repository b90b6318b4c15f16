"""What the instruments with an output share: Ohm's law with a limit, an output switch, and protection."""

import math
from typing import Any, ClassVar, NamedTuple

from sims.instruments.base import Instrument, tidy
from sims.instruments.settings import OutputSwitch
from sims.protocols.scpi import ScpiError
from virtual_bus import Reply, Value
from virtual_bus.time.timeline import Timer

OPEN_OHMS = 1e12
"""The resistance that stands for an open circuit, which draws no current."""
_PROTECTION_S = 0.01
"""How often protection is checked while a signal or a load's formula can change the operating point."""


class OperatingPoint(NamedTuple):
    volts: float = 0.0
    amps: float = 0.0
    limited: bool = False

    @property
    def watts(self) -> float:
        return tidy(self.volts * self.amps)


def force_voltage(volts: float, most_amps: float, ohms: float, emf: float = 0) -> OperatingPoint:
    """Hold a voltage across a resistor with `emf` in series, as far as the current limit allows."""
    amps = tidy((volts - emf) / ohms) if ohms < OPEN_OHMS else 0.0
    if abs(amps) <= most_amps:
        return OperatingPoint(volts, amps)
    amps = tidy(math.copysign(most_amps, amps))
    return OperatingPoint(tidy(emf + amps * ohms), amps, limited=True)


def force_current(amps: float, most_volts: float, ohms: float, emf: float = 0) -> OperatingPoint:
    """Drive a current through a resistor with `emf` in series, as far as the voltage limit allows."""
    volts = tidy(emf + amps * ohms)
    if abs(volts) <= most_volts:
        return OperatingPoint(volts, amps)
    return force_voltage(math.copysign(most_volts, volts), math.inf, ohms, emf)._replace(limited=True)


class Source(Instrument):
    """An instrument with an `OutputSwitch`, or with one for each channel."""

    faults: ClassVar = {
        "output_refused": "Switching on queues -221, as for settings that together exceed the rating.",
        "stuck_output": "A command that should switch off leaves it on, with no error.",
    }

    def switch(self, output: OutputSwitch, *, on: bool) -> None:
        if on and self.fault("output_refused"):
            raise ScpiError(-221)  # Settings conflict
        is_stuck_on = not on and output.read(self) and self.fault("stuck_output")
        output.write(self, on or is_stuck_on)

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        if isinstance(value, OutputSwitch):
            self.switch(value, on=setting)
        else:
            super().take_setting(value, setting)

    def can_change_unprompted(self) -> bool:
        """Whether the operating point can move with no command, and with none of the device's values set."""
        return bool(self.device_runner.values.with_signals)


class ProtectedSource(Source):
    """A source that switches off beyond its limits.

    A subclass defines `protect`, `is_tripped` and `disturb`.
    """

    _next_check: Timer | None = None

    def protect(self) -> None:
        """Trip the protection, which switches the output off, if a limit has been exceeded."""
        raise NotImplementedError

    def is_tripped(self, output: OutputSwitch) -> bool:
        raise NotImplementedError

    def disturb(self) -> None:
        """Carry out the faults that strike just before a line of commands runs."""
        raise NotImplementedError

    def handle(self, request: bytes) -> Reply:
        self.disturb()
        self.protect()
        return super().handle(request)

    def switch(self, output: OutputSwitch, *, on: bool) -> None:
        if on and self.is_tripped(output):
            raise ScpiError(-221, "Settings conflict;clear the protection first")
        super().switch(output, on=on)

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        super().take_setting(value, setting)
        self._check_protection()

    def why_setting_is_impossible(self, name: str, setting: Any) -> str | None:
        value = self.device_runner.values[name].value
        if setting is True and isinstance(value, OutputSwitch) and self.is_tripped(value):
            return "the protection has tripped; clear it with its command, or reset the device"
        return super().why_setting_is_impossible(name, setting)

    def value_was_set(self, name: str) -> None:
        super().value_was_set(name)
        self._check_protection_later()

    def _check_protection(self) -> None:
        """Check the protection now, and again later if an output is on and can cross a limit by itself."""
        self.protect()
        if self.can_trip_unprompted():
            self._check_protection_later()

    def can_trip_unprompted(self) -> bool:
        """Whether the protection must be checked again, even if no command comes and no value is set."""
        return self.can_change_unprompted() and self._is_any_output_on()

    def _is_any_output_on(self) -> bool:
        cells = self.device_runner.values.values()
        return any(cell.level() for cell in cells if isinstance(cell.value, OutputSwitch))

    def _check_protection_later(self) -> None:
        def check() -> None:
            self._next_check = None
            self._check_protection()

        if self._next_check is None:
            self._next_check = self.after(_PROTECTION_S, check)
