"""The model `smu`: what it forces into its load, and what it reads."""

import logging
import math
from typing import Any, ClassVar, Literal

from sims.instruments.base import Commands, tidy
from sims.instruments.buffer import Reading
from sims.instruments.loads import LoadCurve
from sims.instruments.sensing import OHMMETER_VOLTS, SENSED, ohmmeter_amps
from sims.instruments.smu_errors import Code, SmuError
from sims.instruments.smu_ranges import OHMS_RANGES, Ranging, holding
from sims.instruments.source import OPEN_OHMS, OperatingPoint, force_current, force_voltage
from sims.instruments.sweep import MOST_AMPS, MOST_VOLTS
from sims.protocols.scpi import Block, ReplyFormats, ScpiError
from virtual_bus import Process, Reply, Value, command
from virtual_bus.errors import BenchError

logger = logging.getLogger("otdp_sim")

# The bits of a reading's status.
_OVERFLOW = 1
_FILTERED = 1 << 1
_FRONT_TERMINALS = 1 << 2
COMPLIANCE = 1 << 3
_AUTO_OHMS = 1 << 10
_VOLTS_MEASURED = 1 << 11
_AMPS_MEASURED = 1 << 12
_OHMS_MEASURED = 1 << 13
_VOLTS_FORCED = 1 << 14
_AMPS_FORCED = 1 << 15
_RANGE_COMPLIANCE = 1 << 16
_SENSE_LOST = 1 << 18
_REMOTE_SENSE = 1 << 22

_COMPLIANCE_EVENT = 1 << 14  # A bit of the measurement event register.
_SHORT_OHMS = 1e-9  # The load that the fault "compliance" puts across a voltage source.
_VOLTS, _AMPS, _OHMS = SENSED
_MEASUREMENT_SETTINGS = {
    _VOLTS: ("nplc", "voltage_range", "voltage_range_auto", "voltage_protection"),
    _AMPS: ("nplc", "current_range", "current_range_auto", "current_protection"),
    _OHMS: ("nplc", "resistance_range", "resistance_range_auto"),
}


class Smu(Ranging):
    """A source-measure unit, which follows the Keithley 2400."""

    default_name = "smu"
    main_values = (
        "enabled",
        "function",
        "source_voltage",
        "source_current",
        "current_protection",
        "voltage_protection",
        "output",
        "current",
        "current_limited",
        "voltage_limited",
    )
    identity = "otdp-sim,smu,SIM001,1.0"
    products: ClassVar = {
        "2400": "KEITHLEY INSTRUMENTS INC.,MODEL 2400,0000001,C32   Oct  4 2010 14:20:11/A02  /S/K",
    }
    reply_formats = ReplyFormats(real="%.6E")
    error_queue_length = 10
    faults: ClassVar = {
        "compliance": "A reading is in compliance, as if the load had shorted or opened.",
        "sense_failure": "With remote sense, a reading has no voltage or resistance, and has status bit 18.",
    }

    output = Value.computed(float, unit="V")(lambda self: self.point().volts)
    current = Value.computed(float, unit="A")(lambda self: self.point().amps)
    current_limited = Value.computed(bool)(lambda self: self.function == "VOLTage" and self.point().limited)
    voltage_limited = Value.computed(bool)(lambda self: self.function == "CURRent" and self.point().limited)

    statuses: ClassVar = ("current_limited", "voltage_limited")
    commands: ClassVar[Commands] = {
        "[SENSe[1]]:VOLTage[:DC]:PROTection:TRIPped?": voltage_limited,
        "[SENSe[1]]:CURRent[:DC]:PROTection:TRIPped?": current_limited,
    }

    _swept_level: float | None = None
    """The level that the current point of a sweep forces, or None if the fixed level applies."""
    _clock_zero_s = 0.0
    """The time from which a reading's timestamp counts."""
    _has_warned_of_compliance = False

    @command("SYSTem:AZERo[:STATe]")
    def zero(self, state: Literal["ON", "OFF", "1", "0", "ONCE"]) -> None:
        self.auto_zero = state in ("ON", "1")

    def handle(self, request: bytes) -> Reply:
        """Accept a colon before a common command, as the Keithley 2400 does, because drivers send :*RST."""
        return super().handle(request.replace(b":*", b"*"))

    @command("SYSTem:BEEPer[:IMMediate]")
    def beep(self, frequency_hz: float, duration_s: float) -> None:
        self.note(f"beeped at {frequency_hz:g} Hz for {duration_s:g} s")

    @command("SYSTem:TIME:RESet")
    def reset_clock(self) -> None:
        self._clock_zero_s = self.now

    @command("SYSTem:LOCal")
    @command("SYSTem:REMote")
    def hand_over(self) -> None:
        """There is no front panel to lock or to release."""

    @command("SYSTem:CLEar")
    @command("STATus:QUEue:CLEar")
    def clear_errors(self) -> None:
        self._status.errors.clear()

    @command("STATus:QUEue[:NEXT]?")
    def next_error(self) -> str:
        return self._next_error()

    @command("SOURce[1]:CLEar[:IMMediate]")
    def switch_off(self) -> None:
        self.switch(type(self).enabled, on=False)

    def _configure(self, *functions: str) -> None:
        """Prepare for a single reading that needs no trigger. This also switches the output on."""
        self.abort_operations()
        self.switch(type(self).enabled, on=True)
        if functions:
            self.sense(*functions)
        if self.product:
            self._reset_measurement_of(functions)
        elif (_AMPS if self.function == "VOLTage" else _VOLTS) in functions:
            self._warn_of_kept_compliance()
        self.arm_count = self.trigger_count = 1
        self.trigger_source = self.point_source = "IMMediate"

    def _reset_measurement_of(self, functions: tuple[str, ...]) -> None:
        """Reset the functions' measurement settings, compliance included, as a real 2400's CONFigure does."""
        for function in functions:
            for name in _MEASUREMENT_SETTINGS[function]:
                setattr(self, name, self.declared_value(name).default)

    def _warn_of_kept_compliance(self) -> None:
        """Say once that the plain model keeps a compliance which the product would have reset."""
        compliance = self.limited.compliance
        if compliance.read(self) != compliance.default and not self._has_warned_of_compliance:
            self._has_warned_of_compliance = True
            logger.warning(
                "%s: at MEASure or CONFigure, a real Keithley 2400 resets its compliance from %g %s to %g %s."
                " The model smu keeps it, and smu:2400 resets it. READ? never resets it.",
                self.device_runner.name,
                compliance.read(self),
                compliance.unit,
                compliance.default,
                compliance.unit,
            )

    @command("CONFigure:VOLTage[:DC]")
    def configure_voltage(self) -> None:
        self._configure(_VOLTS)

    @command("CONFigure:CURRent[:DC]")
    def configure_current(self) -> None:
        self._configure(_AMPS)

    @command("CONFigure:RESistance")
    def configure_resistance(self) -> None:
        self._configure(_OHMS)

    @command("CONFigure?")
    def configuration(self) -> str:
        return self.sensed_functions()

    def _measure(self, *functions: str) -> Process[str | Block]:
        self._configure(*functions)
        return self.read()

    @command("MEASure?")
    def measure_once(self) -> Process[str | Block]:
        return self._measure()

    @command("MEASure:VOLTage[:DC]?")
    def measure_voltage(self) -> Process[str | Block]:
        return self._measure(_VOLTS)

    @command("MEASure:CURRent[:DC]?")
    def measure_current(self) -> Process[str | Block]:
        return self._measure(_AMPS)

    @command("MEASure:RESistance?")
    def measure_resistance(self) -> Process[str | Block]:
        return self._measure(_OHMS)

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        model = type(self)
        if self.product and value is model.dwells:
            raise ScpiError(-113)  # Undefined header: the product has no dwell times.
        if value is model.route_terminals and setting != self.route_terminals:
            self.switch_off()
        super().take_setting(value, setting)
        if value is model.source_delay_auto and setting:
            self.source_delay = model.source_delay.default

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        is_voltage = self.function == "VOLTage"
        return {
            "source_function": "voltage" if is_voltage else "current",
            "level": self.source_voltage if is_voltage else self.source_current,
            "compliance_abs": abs(self.current_protection if is_voltage else self.voltage_protection),
            "sense": "four_wire" if self.remote_sense else "two_wire",
        }

    def prepare(self) -> None:
        if not self.enabled and not self.auto_off:
            raise SmuError(Code.OUTPUT_OFF)
        super().prepare()

    def _level(self) -> float:
        """The level that is forced now. It is clipped to the full scale of the source's range."""
        level = self.forced.level.read(self) if self._swept_level is None else self._swept_level
        top = self.source_top(self._swept_level)
        return min(max(level, -top), top)

    def _clamp(self) -> float:
        return self.clamp(self.source_top(self._swept_level))

    def load_options(self) -> dict[str, tuple[str, ...]]:
        return {"load_amps": ("load_ohms", "load_volts")}

    def point(self, ohms: float | None = None) -> OperatingPoint:
        """The operating point with the load, or with a resistance of `ohms` in place of the load."""
        if ohms is None and (curve := self.load_curve("load_amps")):
            return self._point_on(curve)
        if not self.enabled:
            return self._while_off(OperatingPoint(self.load_volts))
        ohms = ohms or self.load_ohms
        if self.is_ohmmeter:
            test_amps = ohmmeter_amps(lambda amps: tidy(amps * ohms))
            return force_current(test_amps, OHMMETER_VOLTS, ohms, self.load_volts)
        level = self._level()
        if self.function == "VOLTage":
            return force_voltage(level, self._clamp(), ohms, self.load_volts)
        return force_current(level, self._clamp(), ohms, self.load_volts)

    def _while_off(self, open_circuit: OperatingPoint) -> OperatingPoint:
        if open_circuit.volts and self.output_smode == "ZERO":
            self.cannot_simulate("the short that OUTPut:SMODe ZERO puts across a live load")
        return open_circuit

    def _point_on(self, curve: LoadCurve) -> OperatingPoint:
        if not self.enabled:
            return self._while_off(curve.left_open(-MOST_VOLTS, MOST_VOLTS))
        if self.is_ohmmeter:
            test_amps = ohmmeter_amps(lambda amps: curve.force_current(amps, OHMMETER_VOLTS).volts)
            return curve.force_current(test_amps, OHMMETER_VOLTS)
        if self.function == "VOLTage":
            return curve.force_voltage(self._level(), self._clamp(), MOST_VOLTS)
        point = curve.force_current(self._level(), self._clamp())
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
        if self.offset_compensated and _OHMS in self.sensed:
            self.cannot_simulate("offset-compensated resistance")
        if self.averaging and self.average_kind == "MOVing" and level is not None:
            self.cannot_simulate("a moving average over the points of a sweep")
        repeats = self.average_count if self.averaging and self.average_kind == "REPeat" else 1
        yield self.sleep(settling_s + repeats * self.nplc / self.line_frequency)
        return self._reading()

    def _reading(self) -> Reading:
        forces_volts = self.function == "VOLTage" and not self.is_ohmmeter
        broken_ohms = _SHORT_OHMS if forces_volts else OPEN_OHMS
        volts, amps, limited = self.point(broken_ohms if self.fault("compliance") else None)
        status = self._settings_status() | (_VOLTS_FORCED if forces_volts else _AMPS_FORCED)
        if limited:
            is_range = not self.is_ohmmeter and self._clamp() < abs(self.limited.compliance.read(self))
            status |= _RANGE_COMPLIANCE if is_range else COMPLIANCE
            self._status.measurement.event |= _COMPLIANCE_EVENT
        if not self.is_ohmmeter and self.limited.sense_auto.read(self):
            self.limited.sense_range.write(self, holding(self.limited.tops, amps if forces_volts else volts))
        if self.remote_sense and self.fault("sense_failure"):
            volts = math.nan
            status |= _SENSE_LOST
        ohms = self._ohms(volts, amps) if _OHMS in self.sensed else math.nan
        if math.isinf(ohms):
            status |= _OVERFLOW
        # If the forced quantity is not measured, the reading gives its setting, even in compliance. If the
        # other quantity is not measured, the reading gives NaN for it.
        setting = amps if self.is_ohmmeter else self._level()
        if _VOLTS not in self.sensed:
            volts = setting if forces_volts else math.nan
        if _AMPS not in self.sensed:
            amps = math.nan if forces_volts else setting
        return Reading(volts, amps, ohms, self.now - self._clock_zero_s, status)

    def _ohms(self, volts: float, amps: float) -> float:
        """The resistance reading, which is the voltage over the current.

        With RESistance:MODE AUTO, a reading beyond the range is infinite. The MANual mode has no ranges.
        """
        ohms = tidy(volts / amps) if amps else math.inf
        top = OHMS_RANGES[-1] if self.resistance_range_auto else self.resistance_range
        return math.inf if self.is_ohmmeter and abs(ohms) > top else ohms

    def _settings_status(self) -> int:
        bits = {
            _FILTERED: self.averaging,
            _FRONT_TERMINALS: self.route_terminals == "FRONt",
            _AUTO_OHMS: self.resistance_mode == "AUTO",
            _VOLTS_MEASURED: _VOLTS in self.sensed,
            _AMPS_MEASURED: _AMPS in self.sensed,
            _OHMS_MEASURED: _OHMS in self.sensed,
            _REMOTE_SENSE: self.remote_sense,
        }
        return sum(bit for bit, is_set in bits.items() if is_set)

    def finish(self) -> None:
        self._swept_level = None
        if self.auto_off:
            self.switch(type(self).enabled, on=False)
        super().finish()
