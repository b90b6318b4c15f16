"""What the generators share: APPLy, uploads, triggers, and the waveform at the output.

The settings are in `generator_settings.py`, and the output stage is in `levels.py`.
"""

from array import array
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from sims.instruments import synthesis
from sims.instruments.base import Commands, emitted
from sims.instruments.chirp import Chirp, SweptWaveform
from sims.instruments.generator_settings import MODES, MODULATIONS, GeneratorSettings
from sims.instruments.levels import INFINITY
from sims.protocols.scpi import ReplyFormats, ScpiError
from sims.protocols.scpi.grammar import forms
from virtual_bus import Process, Value, command
from virtual_bus.model.waveforms import Waveform
from virtual_bus.time.timeline import SECOND

POINT_BYTES = 8  # An uploaded point is stored as a double.
Point = Annotated[float, Value(0.0, minimum=-1, maximum=1)]
Argument = str | None
"""An argument of APPLy as the client wrote it: MIN, MAX or DEF, or a number with or without a unit."""


class WaveformGenerator(GeneratorSettings):
    """A generator with the ratings and the commands of the Agilent 33220A."""

    products: ClassVar = {
        "33220A": "Agilent Technologies,33220A,SIM001,2.07-2.06-22-2",
        "33210A": "Agilent Technologies,33210A,SIM001,1.04-1.04-22-2",
        "33250A": "Agilent Technologies,33250A,0,2.04-1.01-2.00-03-2",
        "33511B": "Agilent Technologies,33511B,SIM001,3.05-1.19-2.00-52-00",
    }
    faults: ClassVar = {
        "memory_full": "An upload is refused with -225.",
        "upload_interrupted": "An upload keeps only the first half of its points.",
        "waveform_lost": "The uploaded waveform is gone when it is chosen, as after a restart.",
    }
    reply_formats: ClassVar = ReplyFormats(real="%+.13E", integer="%+d", error_code="%+d")
    error_queue_length: ClassVar = 20
    most_points: ClassVar = 65_536
    full_scale_code: ClassVar = 8191
    sweep_pause_s: ClassVar = 1e-3
    """The time between two sweeps that the generator repeats by itself."""

    function_user = Value(
        "EXP_RISE", choices=("EXP_RISE", "EXP_FALL", "NEG_RAMP", "SINC", "CARDIAC", "VOLATILE")
    )
    commands: ClassVar[Commands] = {"[SOURce[1]]:FUNCtion:USER": function_user}

    _points = b""
    """The uploaded waveform, as doubles. It is kept as bytes so that it can be the key of a cache."""
    _triggered_s: float | None = None
    """When the last triggered burst or sweep began."""
    _sweeping_since_s = 0.0

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        if value.attribute == "function_user" and setting == "VOLATILE":
            if self.fault("waveform_lost"):
                self._points = b""
            if not self._points:
                raise ScpiError(785, "Specified arb waveform does not exist")
        super().take_setting(value, setting)
        if value.attribute in ("burst_state", "sweep_state"):
            self._triggered_s = None
            self._sweeping_since_s = self.now

    @command("[SOURce[1]]:APPLy:SINusoid")
    def apply_sine(self, hertz: Argument = None, size: Argument = None, offset: Argument = None) -> None:
        self.apply("SINusoid", hertz, size, offset)

    @command("[SOURce[1]]:APPLy:SQUare")
    def apply_square(self, hertz: Argument = None, size: Argument = None, offset: Argument = None) -> None:
        self.apply("SQUare", hertz, size, offset)

    @command("[SOURce[1]]:APPLy:RAMP")
    def apply_ramp(self, hertz: Argument = None, size: Argument = None, offset: Argument = None) -> None:
        self.apply("RAMP", hertz, size, offset)

    @command("[SOURce[1]]:APPLy:PULSe")
    def apply_pulse(self, hertz: Argument = None, size: Argument = None, offset: Argument = None) -> None:
        self.apply("PULSe", hertz, size, offset)

    @command("[SOURce[1]]:APPLy:NOISe")
    def apply_noise(self, hertz: Argument = None, size: Argument = None, offset: Argument = None) -> None:
        self.apply("NOISe", hertz, size, offset)

    @command("[SOURce[1]]:APPLy:DC")
    def apply_dc(self, hertz: Argument = None, size: Argument = None, offset: Argument = None) -> None:
        self.apply("DC", hertz, size, offset)

    @command("[SOURce[1]]:APPLy:USER")
    def apply_user(self, hertz: Argument = None, size: Argument = None, offset: Argument = None) -> None:
        self.apply("USER", hertz, size, offset)

    def apply(self, function: str, hertz: Argument, size: Argument, offset: Argument) -> None:
        """Choose a function, with whichever settings are given, and put it on the output continuously."""
        if function not in type(self).function.choices:
            raise ScpiError(-113)  # Undefined header
        # A malformed argument is refused before anything has changed.
        for name, text in (("frequency", hertz), ("offset", offset)):
            if text is not None:
                self.number_for(name, text)
        if size is not None:
            self.amplitude_of(size)
        for mode in MODES:
            setattr(self, mode, False)
        self.trigger_source = "IMMediate"
        if function == "SQUare":
            self.duty_cycle = 50.0
        if function == "RAMP":
            self.symmetry = 100.0
        # The settings are written together, so that none conflicts with one that is about to be replaced.
        self.function = function
        if offset is not None:
            self.offset = 0.0
        if size is not None:
            self.amplitude = self.clip("amplitude", self.amplitude_of(size))
        if offset is not None:
            self.offset = self.clip("offset", self.number_for("offset", offset))
        self.fit("offset", "amplitude")
        if hertz is not None:
            self.take_setting(
                type(self).frequency, self.clip("frequency", self.number_for("frequency", hertz))
            )
        self.take_setting(type(self).enabled, True)

    @command("[SOURce[1]]:APPLy?")
    def applied(self) -> str:
        numbers = self.reply_formats.spell_all([self.frequency, self.size(), self.offset])
        return f'"{forms(self.function)[0]} {numbers}"'

    @command("DATA")
    def upload(self, _: Literal["VOLATILE"], *points: Point) -> None:
        self._points = self.stored(points)

    @command("DATA:DAC")
    def upload_codes(self, _: Literal["VOLATILE"], *codes: int) -> None:
        self._points = self.stored([code / self.full_scale_code for code in codes])

    def stored(self, points: Sequence[float]) -> bytes:
        """An upload as the generator's memory holds it."""
        if not points:
            raise ScpiError(-109)  # Missing parameter
        if len(points) > self.most_points:
            raise ScpiError(-223)  # Too much data
        if max(map(abs, points)) > 1:
            raise ScpiError(-222)  # Data out of range
        if self.fault("memory_full"):
            raise ScpiError(-225)  # Out of memory
        kept = len(points) // 2 if self.fault("upload_interrupted") else len(points)
        return array("d", points[:kept]).tobytes()

    @command("DATA:ATTRibute:POINts?")
    def count_points(self, _: Literal["VOLATILE"] = "VOLATILE") -> int:
        return len(self._points) // POINT_BYTES

    @command("SYSTem:BEEPer")
    def beep(self) -> None:
        self.note("beeped")

    @command("*TRG", overlapped=True)
    def trigger(self) -> Process[None]:
        if self.trigger_source != "BUS" or not (self.burst_state or self.sweep_state):
            raise ScpiError(-211)  # Trigger ignored
        yield from self.force_trigger()

    @command("TRIGger[1]", overlapped=True)
    def force_trigger(self) -> Process[None]:
        """Start a burst or a sweep, unless the last one is still running."""
        if not (self.burst_state or self.sweep_state):
            return
        lasts_s = self.sweep_time if self.sweep_state else self.burst_cycles / self.frequency
        if self._triggered_s is not None and round(self._triggered_s + lasts_s - self.now, 8) > 0:
            return
        self._triggered_s = self.now + self.trigger_delay_s()
        if self.sweep_state or self.burst_cycles != INFINITY:
            yield self.sleep(self.trigger_delay_s() + lasts_s)

    def trigger_delay_s(self) -> float:
        return 0

    def repeats_every_s(self) -> float | None:
        """How often the generator starts a burst or a sweep by itself, or None if it waits for a trigger."""
        if self.trigger_source != "IMMediate":
            return None
        return self.sweep_time + self.sweep_pause_s if self.sweep_state else self.burst_period

    def unsimulated(self) -> str | None:
        """Name the setting that the model cannot simulate, or return None if it can work out the output."""
        for mode, title in MODULATIONS.items():
            if getattr(self, mode):
                return f"{title} modulation"
        if self.function == "USER" and self.function_user != "VOLATILE":
            return f"the built-in waveform {self.function_user} (FUNC:USER VOLATILE chooses an upload)"
        if self.burst_state and self.burst_mode == "GATed":
            return "a gated burst"
        if (self.burst_state or self.sweep_state) and self.trigger_source == "EXTernal":
            return "an external trigger"
        if self.burst_state and self.function == "NOISe":
            return "a burst of noise"
        if self.burst_state and synthesis.MOST_BURST_CYCLES < self.burst_cycles < INFINITY:
            return f"a burst of more than {synthesis.MOST_BURST_CYCLES} cycles"
        if self.burst_state and self.burst_cycles == INFINITY and self.trigger_delay_s():
            return "a delayed infinite burst"
        return None

    def continuous_shape(self, period_s: float) -> Waveform:
        match self.function:
            case "SINusoid":
                return synthesis.sine(period_s)
            case "SQUare":
                return synthesis.pulse(period_s, period_s * self.duty_cycle / 100)
            case "RAMP":
                return synthesis.ramp(period_s, self.symmetry / 100)
            case "PULSe":
                return synthesis.pulse(period_s, self.pulse_width, self.pulse_edge)
            case "NOISe":  # Gaussian noise, clipped at three standard deviations.
                return Waveform().noisy(1 / 3, self.noise.for_reader()).sensed(-1, 1, None)
            case "USER":
                return synthesis.arbitrary(period_s, self._points or bytes(POINT_BYTES))
            case _:  # DC is the offset alone.
                return Waveform()

    def shape(self) -> Waveform:
        """The waveform from -1 to 1, with its phase, its bursts or its sweeps, ahead of the output stage."""
        shape = self.continuous_shape(1 / self.frequency)
        if not shape.period_s:  # Noise and DC have no phase to shift, and no frequency to sweep.
            return shape
        if self.sweep_state:
            return self._swept()
        if self.burst_state:
            return self._in_bursts(shape, shape.period_s)
        return shape.delayed(round(-self.phase / 360 * shape.period_s * SECOND))

    def _swept(self) -> Waveform:
        every_s = self.repeats_every_s()
        began_s = self._sweeping_since_s if every_s else self._triggered_s
        if began_s is None:
            return self.continuous_shape(1 / self.start_frequency)
        carrier = self.continuous_shape(1).shape
        assert carrier
        is_logarithmic = self.sweep_spacing == "LOGarithmic"
        chirp = Chirp(
            carrier, self.start_frequency, self.stop_frequency, self.sweep_time, is_logarithmic, every_s
        )
        return SweptWaveform(shape=chirp, origin_ns=round(began_s * SECOND))

    def _in_bursts(self, shape: Waveform, period_s: float) -> Waveform:
        """Bursts of a shape. Between them, the output rests at the level at which a burst begins."""
        if self.function == "PULSe":
            rest = -1.0
        else:
            shape = shape.delayed(round(-self.burst_phase / 360 * period_s * SECOND))
            rest = 0.0 if self.function == "SQUare" and not self.burst_phase else shape.level_at(0)
        every_s = self.repeats_every_s()
        began_s = 0 if every_s else self._triggered_s
        if began_s is None:
            return Waveform(rest)
        if self.burst_cycles != INFINITY:
            shape = synthesis.burst(shape, round(self.burst_cycles), every_s, rest)
        return shape.delayed(round(began_s * SECOND))

    @emitted
    def output(self) -> Waveform:
        if not self.enabled:
            return Waveform()
        if what := self.unsimulated():
            self.cannot_simulate(what)
            return self.amplified(Waveform())
        return self.amplified(self.shape())
