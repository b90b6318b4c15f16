"""The model `smu`: what it forces into its load, and what it reads."""

import math
from typing import Any, ClassVar, Literal

from sims.instruments.base import Commands, tidy
from sims.instruments.buffer import Reading
from sims.instruments.loads import LoadCurve
from sims.instruments.sensing import OHMMETER_VOLTS, ohmmeter_amps
from sims.instruments.smu_settings import SmuSettings
from sims.instruments.source import OPEN_OHMS, OperatingPoint, force_current, force_voltage
from sims.instruments.sweep import MOST_AMPS, MOST_VOLTS
from virtual_bus import Process, Reply, Value, command
from virtual_bus.errors import BenchError

# The bits of a reading's status.
OVERFLOW = 1
COMPLIANCE = 1 << 3
SENSE_LOST = 1 << 18
REMOTE_SENSE = 1 << 22

_DECADES = 7  # How many ranges each quantity has. Each is a tenth of the one above.
_SHORT_OHMS = 1e-9  # The load that the fault "compliance" puts across a voltage source.


class Smu(SmuSettings):
    """A source-measure unit, which follows the Keithley 2400."""

    default_name = "smu"
    identity = "otdp-sim,smu,SIM001,1.0"
    faults: ClassVar = {
        "compliance": "A reading is in compliance, as if the load had shorted or opened.",
        "sense_failure": "With remote sense, a reading has no voltage or resistance, and has status bit 18.",
    }

    output = Value.computed(float, unit="V")(lambda self: self.point().volts)
    current = Value.computed(float, unit="A")(lambda self: self.point().amps)
    current_limited = Value.computed(bool)(lambda self: self.function == "VOLTage" and self.point().limited)
    voltage_limited = Value.computed(bool)(lambda self: self.function == "CURRent" and self.point().limited)

    commands: ClassVar[Commands] = {
        "[SENSe[1]]:VOLTage[:DC]:PROTection:TRIPped?": voltage_limited,
        "[SENSe[1]]:CURRent[:DC]:PROTection:TRIPped?": current_limited,
    }

    _swept_level: float | None = None
    """The level that the current point of a sweep forces, or None if the fixed level applies."""

    @command("SYSTem:AZERo[:STATe]")
    def zero(self, state: Literal["ON", "OFF", "1", "0", "ONCE"]) -> None:
        self.auto_zero = state in ("ON", "1")

    def handle(self, request: bytes) -> Reply:
        """Accept a colon before a common command, as the Keithley 2400 does, because drivers send :*RST."""
        return super().handle(request.replace(b":*", b"*"))

    @command("SYSTem:BEEPer[:IMMediate]")
    def beep(self, frequency_hz: float, duration_s: float) -> None:
        self.note(f"beeped at {frequency_hz:g} Hz for {duration_s:g} s")

    @command("MEASure[:VOLTage][:DC]?")
    @command("MEASure:CURRent[:DC]?")
    def measure_once(self) -> Process[list[float]]:
        self.abort_operations()
        self.switch(type(self).enabled, on=True)
        self.arm_count = self.trigger_count = 1
        self.trigger_source = self.point_source = "IMMediate"
        return self.read()

    @command("MEASure:RESistance?")
    def measure_resistance(self) -> Process[list[float]]:
        self.sense("RESistance")
        return self.measure_once()

    def _top_of(self, span: Value[float], *, is_auto: bool) -> float:
        """The full scale of a range.

        Ranges go up in decades, and `span` is the range setting. The lowest range that covers that setting
        is used, or the highest range if `is_auto`.
        """
        tops = [tidy(span.maximum / 10**decade) for decade in range(_DECADES)]
        wanted = max(tops) if is_auto else abs(span.read(self))
        return min(top for top in tops if top >= wanted)

    def _source_volts_top(self) -> float:
        return self._top_of(type(self).source_voltage_range, is_auto=self.source_voltage_range_auto)

    def _source_amps_top(self) -> float:
        return self._top_of(type(self).source_current_range, is_auto=self.source_current_range_auto)

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        super().take_setting(value, setting)
        model = type(self)
        if value in (model.source_voltage, model.source_voltage_range, model.source_voltage_range_auto):
            self._note_clipping(model.source_voltage, self._source_volts_top())
        elif value in (model.source_current, model.source_current_range, model.source_current_range_auto):
            self._note_clipping(model.source_current, self._source_amps_top())

    def _note_clipping(self, source: Value[float], top: float) -> None:
        level = source.read(self)
        if abs(level) > top:
            self.note(f"{source.name} is {level:g}, but its fixed range clips it at {top:g}; raise the range")

    def _fixed_level(self) -> float:
        """The level that is forced outside a sweep, clipped to its range."""
        if self.function == "VOLTage":
            level, top = self.source_voltage, self._source_volts_top()
        else:
            level, top = self.source_current, self._source_amps_top()
        return min(max(level, -top), top)

    def _level(self) -> float:
        return self._fixed_level() if self._swept_level is None else self._swept_level

    def load_options(self) -> dict[str, tuple[str, ...]]:
        return {"load_amps": ("load_ohms", "load_volts")}

    def point(self, ohms: float | None = None) -> OperatingPoint:
        """The operating point with the load, or with a resistance of `ohms` in place of the load."""
        if ohms is None and (curve := self.load_curve("load_amps")):
            return self._point_on(curve)
        if not self.enabled:
            return OperatingPoint(self.load_volts)
        ohms = ohms or self.load_ohms
        if self.is_ohmmeter:
            test_amps = ohmmeter_amps(lambda amps: tidy(amps * ohms))
            return force_current(test_amps, OHMMETER_VOLTS, ohms, self.load_volts)
        level = self._level()
        if self.function == "VOLTage":
            return force_voltage(level, abs(self.current_protection), ohms, self.load_volts)
        return force_current(level, abs(self.voltage_protection), ohms, self.load_volts)

    def _point_on(self, curve: LoadCurve) -> OperatingPoint:
        if not self.enabled:
            return curve.left_open(-MOST_VOLTS, MOST_VOLTS)
        if self.is_ohmmeter:
            test_amps = ohmmeter_amps(lambda amps: curve.force_current(amps, OHMMETER_VOLTS).volts)
            return curve.force_current(test_amps, OHMMETER_VOLTS)
        if self.function == "VOLTage":
            return curve.force_voltage(self._level(), abs(self.current_protection), MOST_VOLTS)
        point = curve.force_current(self._level(), abs(self.voltage_protection))
        if abs(point.amps) > MOST_AMPS:
            raise BenchError(
                f"load_amps: at the compliance of {point.volts:g} V, the load drives {abs(point.amps):g} A"
                f" through the SMU, which can take {MOST_AMPS} A; raise the compliance"
            )
        return point

    def measure(self, level: float | None, settling_s: float) -> Process[Reading]:
        self._swept_level = level
        if self.auto_off:
            self.switch(type(self).enabled, on=True)
        repeats = self.average_count if self.averaging and self.average_kind == "REPeat" else 1
        yield self.sleep(settling_s + repeats * self.nplc / self.line_frequency)
        return self._reading()

    def _reading(self) -> Reading:
        model = type(self)
        broken_ohms = _SHORT_OHMS if self.function == "VOLTage" else OPEN_OHMS
        volts, amps, limited = self.point(broken_ohms if self.fault("compliance") else None)
        status = COMPLIANCE if limited else 0
        # Only the quantity that is not forced can overflow its range.
        if self.function == "CURRent":
            if abs(volts) > self._top_of(model.voltage_range, is_auto=self.voltage_range_auto):
                volts = math.inf
                status |= OVERFLOW
        elif abs(amps) > self._top_of(model.current_range, is_auto=self.current_range_auto):
            amps = math.inf
            status |= OVERFLOW
        if self.remote_sense:
            status |= REMOTE_SENSE
            if self.fault("sense_failure"):
                volts = math.nan
                status |= SENSE_LOST
        # There is no resistance to report if no current flows, or if the reading has overflowed.
        ohms = tidy(volts / amps) if amps and not status & OVERFLOW else math.nan
        if abs(ohms) > self._top_of(model.resistance_range, is_auto=self.resistance_range_auto):
            ohms = math.inf
        return Reading(volts, amps, ohms, self.now, status)

    def finish(self) -> None:
        self._swept_level = None
        if self.auto_off:
            self.switch(type(self).enabled, on=False)
        super().finish()
