"""The products of `function-generator:PRODUCT`. Each class holds how its product differs from the 33220A."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from sims.instruments import synthesis
from sims.instruments.base import Commands
from sims.instruments.waveform_generator import POINT_BYTES, Argument, Point, WaveformGenerator
from sims.protocols.scpi import ReplyFormats, ScpiError
from virtual_bus import Value, command
from virtual_bus.model.waveforms import Waveform


class Agilent33210A(WaveformGenerator):
    """The 33210A, with option 002 for arbitrary waveforms."""

    default_name = "generator"
    top_hz: ClassVar = {"SINusoid": 10e6, "RAMP": 100e3, "PULSe": 5e6, "USER": 3e6}
    least_hz: ClassVar = 1e-3
    least_pulse_hz: ClassVar = 1e-3
    least_width_s: ClassVar = 40e-9
    duty_margins: ClassVar = {5e6: 20, math.inf: 40}
    most_points: ClassVar = 8192

    pulse_edge = Value(20e-9, unit="s", minimum=20e-9, maximum=1e-7)


class Agilent33250A(WaveformGenerator):
    """The 33250A, which is faster and can delay a burst."""

    default_name = "generator"
    top_hz: ClassVar = {"SINusoid": 80e6, "RAMP": 1e6, "PULSe": 50e6, "USER": 25e6}
    least_width_s: ClassVar = 8e-9
    duty_margins: ClassVar = {25e6: 20, 50e6: 40, math.inf: 50}
    most_cycles: ClassVar = 1_000_000
    full_scale_code: ClassVar = 2047

    pulse_edge = Value(5e-9, unit="s", minimum=5e-9, maximum=1e-3)
    trigger_delay = Value(0.0, unit="s", minimum=0, maximum=85)

    commands: ClassVar[Commands] = {
        "TRIGger[1]:DELay": trigger_delay,
        "[SOURce[1]]:PM:STATe": None,
        "[SOURce[1]]:PWM:STATe": None,
    }

    def trigger_delay_s(self) -> float:
        return self.trigger_delay if self.burst_state else 0


class Keysight33511B(WaveformGenerator):
    """The 33511B, whose arbitrary waveforms have names and are played at a sample rate."""

    default_name = "generator"
    top_hz: ClassVar = {"SINusoid": 20e6, "RAMP": 200e3, "TRIangle": 200e3, "PULSe": 20e6}
    reply_formats: ClassVar = ReplyFormats(real="%+.15E", integer="%+d", error_code="%+d")
    least_open_vpp: ClassVar = 0.002
    least_pulse_hz: ClassVar = 1e-6
    least_width_s: ClassVar = 16e-9
    most_cycles: ClassVar = 100_000_000
    most_points: ClassVar = 1_000_000
    least_points: ClassVar = 8
    full_scale_code: ClassVar = 32_767
    sweep_pause_s: ClassVar = 0
    unsuited: ClassVar = {
        **WaveformGenerator.unsuited,
        **dict.fromkeys(["sweep_state", "fm", "pm", "fsk"], ("NOISe", "DC")),
        "am": ("DC",),
    }

    function = Value(
        "SINusoid",
        choices=("SINusoid", "SQUare", "TRIangle", "RAMP", "PULSe", "PRBS", "NOISe", "ARBitrary", "DC"),
    )
    pulse_edge = Value(10e-9, unit="s", minimum=8.4e-9, maximum=1e-6)
    burst_period = Value(0.01, unit="s", minimum=1e-6, maximum=8000)
    sweep_time = Value(1.0, unit="s", minimum=1e-3, maximum=250_000)
    trigger_source = Value("IMMediate", choices=("IMMediate", "EXTernal", "TIMer", "BUS"))
    trigger_delay = Value(0.0, unit="s", minimum=0, maximum=1000)
    trigger_timer = Value(1.0, unit="s", minimum=1e-6, maximum=8000)
    trigger_count = Value(1, minimum=1, maximum=1_000_000)
    """This setting acts only after INITiate:CONTinuous OFF, a command that the model lacks."""
    arbitrary_name = Value("INT:\\BUILTIN\\EXP_RISE.ARB")
    arbitrary_rate = Value(40e3, unit="Hz", minimum=1e-6, maximum=160e6)
    arbitrary_filter = Value("STEP", choices=("NORMal", "STEP", "OFF"))
    arbitrary_advance = Value("SRATe", choices=("TRIGger", "SRATe"))

    commands: ClassVar[Commands] = {
        "[SOURce[1]]:FUNCtion:PULSe:PERiod": WaveformGenerator.pulse_period,
        "[SOURce[1]]:FUNCtion:PULSe:TRANsition:BOTH": pulse_edge,
        "[SOURce[1]]:FUNCtion:ARBitrary": arbitrary_name,
        "[SOURce[1]]:FUNCtion:ARBitrary:SRATe": arbitrary_rate,
        "[SOURce[1]]:FUNCtion:ARBitrary:FILTer": arbitrary_filter,
        "[SOURce[1]]:FUNCtion:ARBitrary:ADVance": arbitrary_advance,
        "TRIGger[1]:DELay": trigger_delay,
        "TRIGger[1]:TIMer": trigger_timer,
        "TRIGger[1]:COUNt": trigger_count,
    }

    def start(self) -> None:
        self._uploads: dict[str, bytes] = {}

    def duty_margin(self, hertz: float) -> float:
        return max(0.01, 100 * self.least_width_s * hertz)

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        if value.attribute == "arbitrary_name":
            setting = setting.upper()
            if self.fault("waveform_lost"):
                self._uploads.clear()
            if setting not in self._uploads and not setting.startswith("INT:"):
                raise ScpiError(785, "Specified arb waveform does not exist")
        super().take_setting(value, setting)

    @command("[SOURce[1]]:APPLy:TRIangle")
    def apply_triangle(self, hertz: Argument = None, size: Argument = None, offset: Argument = None) -> None:
        self.apply("TRIangle", hertz, size, offset)

    @command("[SOURce[1]]:DATA:ARBitrary")
    def upload_named(self, name: str, *points: Point) -> None:
        self._store(name.upper(), points)

    @command("[SOURce[1]]:DATA:ARBitrary:DAC")
    def upload_named_codes(self, name: str, *codes: int) -> None:
        self._store(name.upper(), [code / self.full_scale_code for code in codes])

    def _store(self, name: str, points: Sequence[float]) -> None:
        if name in self._uploads:
            raise ScpiError(786, "Specified arb waveform already exists")
        if len(points) < self.least_points:
            raise ScpiError(-222, f"Data out of range;a waveform needs at least {self.least_points} points")
        if len(points) + sum(map(len, self._uploads.values())) // POINT_BYTES > self.most_points:
            raise ScpiError(781, "Not enough memory to store new arb waveform")
        self._uploads[name] = self.stored(points)

    @command("[SOURce[1]]:DATA:VOLatile:CLEar")
    def clear_uploads(self) -> None:
        self._uploads.clear()

    def trigger_delay_s(self) -> float:
        return self.trigger_delay

    def repeats_every_s(self) -> float | None:
        return self.trigger_timer if self.trigger_source == "TIMer" else super().repeats_every_s()

    def unsimulated(self) -> str | None:
        has_mode = self.burst_state or self.sweep_state
        if self.function in ("PRBS", "USER"):
            return f"the function {self.function}"
        if self.function in ("PULSe", "ARBitrary") and self.sweep_state:
            return "a sweep of a pulse or of an arbitrary waveform"
        if has_mode and self.trigger_source == "TIMer":
            lasts_s = self.sweep_time if self.sweep_state else self.burst_cycles / self.frequency
            if self.trigger_delay or lasts_s > self.trigger_timer:
                return "a timer with a delay, or one that is faster than what it triggers"
        if self.function == "ARBitrary":
            if self.arbitrary_name not in self._uploads:
                return f"the waveform {self.arbitrary_name}"
            if self.arbitrary_filter != "OFF":
                return "the filter of an arbitrary waveform (FUNC:ARB:FILT OFF turns it off)"
            if self.arbitrary_advance != "SRATe" or self.burst_state:
                return "a triggered arbitrary waveform"
        return super().unsimulated()

    def continuous_shape(self, period_s: float) -> Waveform:
        if self.function == "TRIangle":
            return synthesis.ramp(period_s, 0.5)
        if self.function == "ARBitrary":
            points = self._uploads[self.arbitrary_name]
            return synthesis.arbitrary(len(points) / POINT_BYTES / self.arbitrary_rate, points)
        return super().continuous_shape(period_s)


RELATIVES: dict[str, type[WaveformGenerator]] = {
    "33210A": Agilent33210A,
    "33250A": Agilent33250A,
    "33511B": Keysight33511B,
}
