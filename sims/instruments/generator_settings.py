"""A generator's settings, their limits, and the changes that it makes by itself when two of them conflict."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from sims.instruments.base import Commands, tidy
from sims.instruments.clipping import Limits
from sims.instruments.levels import INFINITY, Levels
from sims.instruments.settings import Coupled
from sims.protocols.scpi import ScpiError
from virtual_bus import Value, command

MODULATIONS = {"am": "AM", "fm": "FM", "pm": "PM", "fsk": "FSK", "pwm": "PWM"}
MODES = {"burst_state": "burst", "sweep_state": "sweep", **MODULATIONS}
"""Maps the value that turns each mode on to the mode's name in error messages. Only one mode can be on."""
_UNSUITED = {
    "burst_state": ("DC",),
    "sweep_state": ("PULSe", "NOISe", "DC", "PRBS"),
    **dict.fromkeys(["am", "fm", "pm", "fsk"], ("PULSe", "NOISe", "DC")),
    "pwm": ("SINusoid", "SQUare", "RAMP", "TRIangle", "NOISe", "DC", "USER", "ARBitrary", "PRBS"),
}
"""The functions that each mode cannot work on."""
_BURST_GAP_S = 200e-9
"""The shortest pause between two bursts."""
_EDGE_WIDTHS = 1.6
"""A pulse, and the gap after it, must be this many times as long as an edge."""
_HERTZ: dict[str, Any] = {"unit": "Hz", "minimum": 1e-6, "maximum": 80e6}
_PERCENT: dict[str, Any] = {"minimum": 0, "maximum": 100}
_DEGREES: dict[str, Any] = {"unit": "deg", "minimum": -360, "maximum": 360}
_SLOPES = ("POSitive", "NEGative")
_SOURCES = ("INTernal", "EXTernal")
_MODULATING = ("SINusoid", "SQUare", "RAMP", "NRAMp", "TRIangle", "NOISe", "USER")


def _around(centre: float, span: float) -> dict[str, float]:
    return {"start_frequency": centre - span / 2, "stop_frequency": centre + span / 2}


class GeneratorSettings(Levels):
    # These are the ratings of the 33220A. The classes in `generator_relatives.py` override them.
    top_hz: ClassVar[Mapping[str, float]] = {"SINusoid": 20e6, "RAMP": 200e3, "PULSe": 5e6, "USER": 6e6}
    """The highest frequency of each function. A function that is not listed has the sine's limit."""
    least_hz: ClassVar = 1e-6
    least_pulse_hz: ClassVar = 500e-6
    least_width_s: ClassVar = 20e-9
    most_cycles: ClassVar = 50_000
    duty_margins: ClassVar[Mapping[float, float]] = {10e6: 20, math.inf: 40}
    """Up to each frequency, how far the duty cycle of a square must stay from 0% and from 100%."""
    unsuited: ClassVar[Mapping[str, tuple[str, ...]]] = _UNSUITED

    function = Value("SINusoid", choices=("SINusoid", "SQUare", "RAMP", "PULSe", "NOISe", "DC", "USER"))
    frequency = Value(1000.0, **_HERTZ)
    phase = Value(0.0, **_DEGREES)
    duty_cycle = Value(50.0, **_PERCENT)
    symmetry = Value(100.0, **_PERCENT)
    pulse_width = Value(1e-4, unit="s", minimum=0, maximum=1e6)
    pulse_edge = Value(5e-9, unit="s", minimum=5e-9, maximum=1e-7)
    pulse_hold = Value("WIDTh", choices=("WIDTh", "DCYCle"))
    function_pulse_dcycle = Coupled(
        10.0,
        read=lambda self: min(tidy(100 * self.pulse_width * self.frequency), 100),
        write=lambda self, percent: {"pulse_width": percent / 100 / self.frequency},
        **_PERCENT,
    )
    pulse_period = Coupled(
        1e-3,
        read=lambda self: tidy(1 / self.frequency),
        write=lambda self, seconds: {"frequency": 1 / seconds},
        unit="s",
        minimum=2e-8,
        maximum=1e6,
    )
    burst_state = Value(False)
    burst_mode = Value("TRIGgered", choices=("TRIGgered", "GATed"))
    burst_cycles = Value(1.0, minimum=1, maximum=INFINITY)
    burst_period = Value(0.01, unit="s", minimum=1e-6, maximum=500)
    burst_phase = Value(0.0, **_DEGREES)
    sweep_state = Value(False)
    sweep_spacing = Value("LINear", choices=("LINear", "LOGarithmic"))
    sweep_time = Value(1.0, unit="s", minimum=1e-3, maximum=500)
    start_frequency = Value(100.0, **_HERTZ)
    stop_frequency = Value(1000.0, **_HERTZ)
    centre_frequency: Value[float] = Coupled(
        550.0,
        read=lambda self: tidy((self.start_frequency + self.stop_frequency) / 2),
        write=lambda self, hertz: _around(hertz, self.span),
        **_HERTZ,
    )
    span: Value[float] = Coupled(
        900.0,
        read=lambda self: tidy(self.stop_frequency - self.start_frequency),
        write=lambda self, hertz: _around(self.centre_frequency, hertz),
        unit="Hz",
    )
    trigger_source = Value("IMMediate", choices=("IMMediate", "EXTernal", "BUS"))

    # Modulation is not simulated. While one of these is on, whatever measures the output fails the run.
    am = Value(False)
    fm = Value(False)
    pm = Value(False)
    fsk = Value(False)
    pwm = Value(False)

    # These settings act only on modulation, on the front panel, or on connectors that a bench cannot wire.
    am_source = Value("INTernal", choices=_SOURCES)
    am_function = Value("SINusoid", choices=_MODULATING)
    am_frequency = Value(100.0, unit="Hz", minimum=2e-3, maximum=20e3)
    am_depth = Value(100.0, minimum=0, maximum=120)
    fm_source = Value("INTernal", choices=_SOURCES)
    fm_function = Value("SINusoid", choices=_MODULATING)
    fm_frequency = Value(10.0, unit="Hz", minimum=2e-3, maximum=20e3)
    fm_deviation = Value(100.0, **_HERTZ)
    gate_polarity = Value("NORMal", choices=("NORMal", "INVerted"))
    trigger_slope = Value("POSitive", choices=_SLOPES)
    output_sync = Value(True)
    output_trigger = Value(False)
    output_trigger_slope = Value("POSitive", choices=_SLOPES)
    marker = Value(False)
    marker_frequency = Value(500.0, **_HERTZ)
    range_auto = Value(True)
    display = Value(True)
    display_text = Value("")
    system_beeper_state = Value(True)
    system_communicate_rlstate = Value("LOCal", choices=("LOCal", "REMote", "RWLock"))

    clipped: ClassVar[tuple[str, ...]] = (
        *("frequency", "start_frequency", "stop_frequency", "sweep_time", "duty_cycle", "symmetry"),
        *("pulse_width", "pulse_edge", "pulse_period", "function_pulse_dcycle"),
        *("burst_cycles", "burst_period"),
    )
    commands: ClassVar[Commands] = {
        "[SOURce[1]]:FUNCtion[:SHAPe]": function,
        "[SOURce[1]]:FREQuency": frequency,
        "[SOURce[1]]:PHASe": phase,
        "[SOURce[1]]:FUNCtion:SQUare:DCYCle": duty_cycle,
        "[SOURce[1]]:FUNCtion:RAMP:SYMMetry": symmetry,
        "[SOURce[1]][:FUNCtion]:PULSe:WIDTh": pulse_width,
        "[SOURce[1]][:FUNCtion]:PULSe:TRANsition": pulse_edge,
        "[SOURce[1]]:FUNCtion:PULSe:HOLD": pulse_hold,
        "[SOURce[1]]:FUNCtion:PULSe:DCYCle": function_pulse_dcycle,
        "[SOURce[1]]:PULSe:PERiod": pulse_period,
        "[SOURce[1]]:BURSt:STATe": burst_state,
        "[SOURce[1]]:BURSt:MODE": burst_mode,
        "[SOURce[1]]:BURSt:NCYCles": burst_cycles,
        "[SOURce[1]]:BURSt:INTernal:PERiod": burst_period,
        "[SOURce[1]]:BURSt:PHASe": burst_phase,
        "[SOURce[1]]:BURSt:GATE:POLarity": gate_polarity,
        "[SOURce[1]]:SWEep:STATe": sweep_state,
        "[SOURce[1]]:SWEep:SPACing": sweep_spacing,
        "[SOURce[1]]:SWEep:TIME": sweep_time,
        "[SOURce[1]]:FREQuency:STARt": start_frequency,
        "[SOURce[1]]:FREQuency:STOP": stop_frequency,
        "[SOURce[1]]:FREQuency:CENTer": centre_frequency,
        "[SOURce[1]]:FREQuency:SPAN": span,
        "[SOURce[1]]:MARKer": marker,
        "[SOURce[1]]:MARKer:FREQuency": marker_frequency,
        "[SOURce[1]]:AM:STATe": am,
        "[SOURce[1]]:AM:SOURce": am_source,
        "[SOURce[1]]:AM:INTernal:FUNCtion": am_function,
        "[SOURce[1]]:AM:INTernal:FREQuency": am_frequency,
        "[SOURce[1]]:AM:DEPTh": am_depth,
        "[SOURce[1]]:FM:STATe": fm,
        "[SOURce[1]]:FM:SOURce": fm_source,
        "[SOURce[1]]:FM:INTernal:FUNCtion": fm_function,
        "[SOURce[1]]:FM:INTernal:FREQuency": fm_frequency,
        "[SOURce[1]]:FM:DEViation": fm_deviation,
        "[SOURce[1]]:PM:STATe": pm,
        "[SOURce[1]]:FSKey:STATe": fsk,
        "[SOURce[1]]:PWM:STATe": pwm,
        "[SOURce[1]]:VOLTage:RANGe:AUTO": range_auto,
        "TRIGger[1]:SOURce": trigger_source,
        "TRIGger[1]:SLOPe": trigger_slope,
        "OUTPut:SYNC": output_sync,
        "OUTPut:TRIGger": output_trigger,
        "OUTPut:TRIGger:SLOPe": output_trigger_slope,
        "DISPlay": display,
        "DISPlay:TEXT": display_text,
        "SYSTem:BEEPer:STATe": system_beeper_state,
        "SYSTem:COMMunicate:RLSTate": system_communicate_rlstate,
    }

    @command("[SOURce[1]]:FREQuency:MODE")
    def choose_frequency_mode(self, mode: str) -> None:
        if mode.upper() == "LIST":
            self.cannot_simulate("a frequency list")
        elif mode.upper() not in ("CW", "FIX", "FIXED", "SWE", "SWEEP"):
            raise ScpiError(-224)  # Illegal parameter value
        self.take_setting(type(self).sweep_state, mode.upper().startswith("SWE"))

    @command("[SOURce[1]]:FREQuency:MODE?")
    def frequency_mode(self) -> str:
        return "SWE" if self.sweep_state else "CW"

    @command("DISPlay:TEXT:CLEar")
    def clear_text(self) -> None:
        self.display_text = ""

    def limits(self, name: str, channel: int) -> Limits:
        match name:
            case "frequency" | "start_frequency" | "stop_frequency":
                is_pulse = name == "frequency" and self.function == "PULSe"
                return self._band(self.function, self.least_pulse_hz if is_pulse else self.least_hz)
            case "pulse_period":
                lowest, highest = self._band("PULSe", self.least_pulse_hz)
                return 1 / highest, 1 / lowest
            case "duty_cycle":
                margin = self.duty_margin(self.frequency if self.function == "SQUare" else self.least_hz)
                return margin, 100 - margin
            case "pulse_width":
                least = max(self.least_width_s, _EDGE_WIDTHS * self.pulse_edge)
                period_s = 1 / (self.frequency if self.function == "PULSe" else self.least_pulse_hz)
                return least, max(period_s - least, least)
            case "function_pulse_dcycle":
                least, most = (100 * self.frequency * width for width in self.limits("pulse_width", channel))
                return min(least, 100), min(most, 100)
            case "burst_cycles":
                return 1, self.most_cycles
        return super().limits(name, channel)

    def _band(self, function: str, least_hz: float) -> Limits:
        """A function's frequency limits. A subclass may narrow them by redeclaring `frequency`."""
        declared = self.declared_value("frequency")
        top_hz = self.top_hz.get(function, self.top_hz["SINusoid"])
        return max(least_hz, declared.minimum), min(top_hz, declared.maximum)

    def duty_margin(self, hertz: float) -> float:
        return next(margin for top, margin in self.duty_margins.items() if hertz <= top)

    def clip(self, name: str, number: float, channel: int = 1) -> float:
        if name != "burst_cycles":
            return super().clip(name, number, channel)
        return INFINITY if number >= INFINITY else float(round(super().clip(name, number, channel)))

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        name, before = value.attribute, self.frequency
        if name in MODES and setting:
            self._make_way_for(name)
        super().take_setting(value, setting)
        self.fit("frequency", "function")
        # To hold the duty cycle, the pulse width is scaled along with the period.
        if self.pulse_hold == "DCYCle":
            self.pulse_width = tidy(self.pulse_width * before / self.frequency)
        self._resolve_conflicts()

    def _make_way_for(self, mode: str) -> None:
        if self.function in self.unsuited[mode]:
            raise ScpiError(-221, f"Settings conflict;{MODES[mode]} is not possible with this function")
        for other, title in MODES.items():
            if other != mode and getattr(self, other):
                setattr(self, other, False)
                self.conflict(f"{title} turned off by selection of other mode or modulation")

    def _resolve_conflicts(self) -> None:
        for mode, title in MODES.items():
            if getattr(self, mode) and self.function in self.unsuited[mode]:
                setattr(self, mode, False)
                self.conflict(f"{title} turned off, as it is not possible with this function")
        if self.function == "SQUare":
            self.fit("duty_cycle", "frequency")
        if self.function == "PULSe":
            self.fit("pulse_width", "period or edge time")
        if self.sweep_state:
            self.fit("start_frequency", "function")
            self.fit("stop_frequency", "function")
        if self.burst_state and self.burst_mode == "TRIGgered" and self.trigger_source == "IMMediate":
            self._fit_burst()

    def _fit_burst(self) -> None:
        """Change the settings so that an internally triggered burst fits within the burst period."""
        if self.burst_cycles == INFINITY:
            self.trigger_source = "BUS"
            self.conflict("infinite burst changed trigger source to BUS")
            return
        longest_s = type(self).burst_period.maximum
        if self.burst_cycles / self.frequency + _BURST_GAP_S > longest_s:
            self.burst_cycles = float(max(math.floor((longest_s - _BURST_GAP_S) * self.frequency), 1))
            self.conflict("burst count reduced to fit entire burst")
        needed_s = min(tidy(self.burst_cycles / self.frequency + _BURST_GAP_S), longest_s)
        if self.burst_period < needed_s:
            self.burst_period = needed_s
            self.conflict("burst period increased to fit entire burst")
