"""The model `oscilloscope`: its products, its time base, and the commands that run and stop it."""

import json
import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from sims.instruments.base import Commands, padded_block, tidy
from sims.instruments.former_values import FormerScopeValues
from sims.instruments.input_watch import Stretches
from sims.instruments.scope_measurements import Measurements
from sims.instruments.scope_record import MEASURED_POINTS, MEMORY_POINTS, PARTS, Record
from sims.instruments.scope_screen import picture
from sims.instruments.scope_sources import CHANNELS, EXTERNAL, SOURCES, Channel, Source
from sims.instruments.scope_trigger import Trigger
from sims.instruments.settings import Coupled
from sims.protocols.scpi import Channels, ReplyFormats, ScpiError
from sims.protocols.scpi.data import for_commands, widened
from virtual_bus import Process, Value, command
from virtual_bus.errors import BenchError
from virtual_bus.model.combinations import Pieces
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.waveforms import Waveform
from virtual_bus.time.timeline import SECOND

_ARMING_S = 0.01
"""How long arming takes if an input depends on a state, such as a filter's. Otherwise it takes no time."""
_AUTO_TRIGGER_S = 0.05
"""In AUTO sweep, the oscilloscope triggers anyway if no edge comes in this time plus the screen's width."""
_REFERENCES = {"LEFT": 0.1, "CENTer": 0.5, "RIGHt": 0.9}
"""Where each choice of TIMebase:REFerence lies, as a share of the screen's width from its left edge."""
_DIVISIONS = 10
_AUTOSCALE_PERIODS = 4
"""How many periods of the signal AUToscale fits on the screen."""
_SAMPLE_RATE_HZ = 2e9
_MOST_SMOOTHED = 256
"""HRESolution averages at most this many neighbouring samples, which gives 12 bits."""
_RUNNING = 8  # Bits of OPERegister:CONDition?.
_ARMED = 32
_LENGTH_DIGITS = 8
_OTDP_CHOICES = ("IMMediate", "BUS", "GND")
"""The trigger sources and the coupling that OTDP requires of an oscilloscope, but that the products lack."""

Digitised = Annotated[str, Value("", choices=(*SOURCES, "ABUS"))]


def _input_name(number: int) -> str:
    return "external_trigger" if number == EXTERNAL else f"ch{number}"


class Oscilloscope(Trigger, Measurements, FormerScopeValues):
    """An oscilloscope with four inputs, which follows the Keysight DSOX1102G."""

    default_name = "scope"
    main_values = ("ch1", "ch2", "ch3", "ch4", "timebase_scale", "trigger_sweep", "acquisition")
    identity = "otdp-sim,oscilloscope,SIM001,1.0"
    input_impedance = math.inf
    products: ClassVar = {
        "DSOX1102G": "KEYSIGHT TECHNOLOGIES,DSO-X 1102G,CN00000001,01.20.2019061038",
        "DSOX1102A": "KEYSIGHT TECHNOLOGIES,DSO-X 1102A,CN00000001,01.20.2019061038",
    }
    reply_formats = ReplyFormats(real="%+.12E", integer="%+d", error_code="%+d")
    error_queue_length = 30
    faults: ClassVar = {
        "early_trigger": "An acquisition triggers as soon as it is armed.",
        "shared_converter": "With more than one channel on, the time base doubles, as the preamble shows.",
        "channel_skew": "Each channel starts 1% of the record after the last, as the preamble shows.",
    }

    window = widened(Value(1e-3, unit="s", minimum=50e-9, maximum=500), 1e-9, 500)
    position = Value(0.0, unit="s", minimum=-500, maximum=500)
    reference = Value("CENTer", choices=tuple(_REFERENCES))
    averages = Value(8, minimum=2, maximum=65_536)
    completion = Value(100, minimum=100, maximum=100)
    timebase_scale = widened(
        Coupled(
            1e-4,
            read=lambda self: tidy(self.window / _DIVISIONS),
            write=lambda self, seconds: {"window": _DIVISIONS * seconds},
            unit="s",
            minimum=5e-9,
            maximum=50,
        ),
        1e-10,
        50,
    )

    commands: ClassVar[Commands] = {
        "TIMebase[:MAIN]:RANGe": window,
        "TIMebase[:MAIN]:SCALe": timebase_scale,
        "TIMebase:POSition": position,
        "TIMebase:REFerence": reference,
        "ACQuire:COUNt": averages,
        "ACQuire:COMPlete": completion,
    }

    @classmethod
    def product_spec(cls, product: str) -> DeviceSpec:
        """The products have two channels, and no query for the acquisition's state."""
        differences = {
            "__doc__": cls.__doc__,
            "default_name": cls.device_spec().name,
            "channel": Channels(1, 2),
            "commands": {"ACQuire:STATe?": None},
        }
        model: Any = type(cls.__name__, (cls,), differences)
        return super(Oscilloscope, model).product_spec(product)

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        if value.choices:
            self.check_source(setting)
            if self.product and setting in _OTDP_CHOICES:
                raise ScpiError(-224)  # Illegal parameter value.
        super().take_setting(value, setting)

    def rescale(self, channel: int, factor: float) -> None:
        super().rescale(channel, factor)
        most = self.declared_value("threshold", channel).maximum
        self.threshold[channel] = min(max(tidy(self.threshold[channel] * factor), -most), most)

    @command("TIMebase?")
    def timebase(self) -> str:
        mode, reference = self.short_form("mode"), self.short_form("reference")
        return f":TIM:MODE {mode};REF {reference};MAIN:RANG {self.window:+E};POS {self.position:+E}"

    @command("ACQuire:SRATe?")
    def sample_rate(self) -> float:
        return tidy(min(_SAMPLE_RATE_HZ, MEMORY_POINTS / self.window))

    @command("ACQuire:POINts?")
    def acquired_points(self) -> int:
        return round(self.sample_rate() * self.window)

    def reset(self) -> None:
        super().reset()
        self.threshold = 0.0
        self.records = {}
        self.has_triggered = self.has_armed = False
        self.forget_force()

    @command("SYSTem:PRESet")
    def preset(self) -> None:
        self.abort_operations()
        self.reset()

    def _setup_values(self) -> dict[str, Value[Any]]:
        """The values that a saved setup holds, by name."""
        settings = self.command_table.settings | {self.declared_value("threshold", n) for n in self.channel}
        cells = self.device_runner.values.items()
        return {
            name: cell.value for name, cell in cells if cell.value in settings and not cell.value.measured
        }

    @command("SYSTem:SETup?")
    def save_setup(self) -> bytes:
        setup = {name: value.read(self) for name, value in self._setup_values().items()}
        return padded_block(json.dumps(setup).encode(), _LENGTH_DIGITS)

    @command("SYSTem:SETup")
    def restore_setup(self, saved: bytes) -> None:
        if saved.lstrip().startswith(b"<"):  # The product saves its setup as XML.
            self.cannot_simulate("a setup that a real oscilloscope saved")
            return
        try:
            setup = json.loads(saved)
            checked = {value: value.check(setup[name]) for name, value in self._setup_values().items()}
        except (ValueError, KeyError, TypeError, RecursionError, BenchError):
            raise ScpiError(-161) from None  # Invalid block data.
        for value, setting in checked.items():
            value.write(self, setting)

    @command("DISPlay:DATA?")
    def screen(
        self,
        file_format: Literal["BMP", "BMP8bit", "PNG"] = "BMP",
        palette: Literal["COLor", "GRAYscale"] = "COLor",
    ) -> Process[bytes]:
        if self.mode != "MAIN":
            self.cannot_simulate(f"the screen with TIMebase:MODE {self.mode}")
        if self.running and self.trigger_sweep == "AUTO":
            yield from self.latest(free_running=True)
        shown = {n: record for n, record in self.records.items() if n != EXTERNAL and self.display[n]}
        return padded_block(picture(shown, file_format, grey=palette == "GRAYscale"), _LENGTH_DIGITS)

    @command("VIEW")
    def view(self, source: Source) -> None:
        self.set_display(source, True)

    @command("BLANk")
    def hide(self, source: Source = "") -> None:
        for each in [source] if source else [*list(CHANNELS)[: len(list(self.channel))], "MATH", "FFT"]:
            self.set_display(each, False)

    @command("RUN")
    def run(self) -> None:
        self.running = True
        self.forget_force()

    @command("STOP")
    def halt(self) -> None:
        """Stop the oscilloscope.

        If it was running in AUTO sweep or with a forced trigger, it acquires once more, so that it has a last
        screen to hold.
        """
        self.abort_operations()
        if self.running and (self.trigger_sweep == "AUTO" or self.forced.triggered):
            self.begin()
        self.running = False

    @command("SINGle")
    def single(self) -> None:
        self.abort_operations()
        self.running = False
        self.forget_force()
        self.begin()

    @command("DIGitize")
    def digitise(self, *sources: Digitised) -> Process[None]:
        if self.mode != "MAIN":
            raise ScpiError(-221)  # Settings conflict.
        if "ABUS" in sources:  # The analogue bus is made of these inputs.
            sources += ("CHANnel1", "CHANnel2", "EXTernal")
        for source in sources:
            self.set_display(source, True)
        self.single()
        yield self.operations_complete()

    @command("OPERegister:CONDition?")
    def run_state(self) -> int:
        condition = _RUNNING if self.running or self.busy else 0
        if self.acquisition == "ARMED":
            condition |= _ARMED
        return condition

    @command("AUToscale")
    def autoscale(self, *sources: Channel) -> None:
        channels = [self.inputs_of(source)[0] for source in sources] or list(self.channel)
        periods = {channel: self.fit(channel) for channel in channels}
        self.running = True
        self.position = 0.0
        self.mode = "MAIN"
        self.trigger_mode = "EDGE"
        periodic = [channel for channel, period_s in periods.items() if period_s]
        if periodic:
            leader = periodic[0]
            self.trigger_source = f"CHANnel{leader}"
            self.threshold[leader] = self.offset[leader]
            window = tidy(_AUTOSCALE_PERIODS * periods[leader])
            self.window = for_commands(self.declared_value("window")).nearest(window)

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        number = int(channel.removeprefix("ch"))
        return {
            "coupling": {"DC": "dc", "AC": "ac", "GND": "ground"}[self.coupling[number]],
            "range_v": self.range[number],
            "offset_v": self.offset[number],
            "probe_ratio": self.probe[number],
            "sample_rate_hz": self.points_sent() / self.window,
            "sample_count": self.points_sent(),
            "pretrigger_fraction": _REFERENCES[self.reference] - self.position / self.window,
            "averaging_count": self.averages if self.kind == "AVERage" else 1,
            "trigger": self.trigger_in_force(),
        }

    def blank(self, range_v: float, offset_v: float) -> Record:
        origin_s = self.position - _REFERENCES[self.reference] * self.window
        averages = self.averages if self.kind == "AVERage" else 1
        if self.kind == "HRESolution":
            averages = min(max(int(_SAMPLE_RATE_HZ * self.window / MEASURED_POINTS), 1), _MOST_SMOOTHED)
        return Record(origin_s, self.window, range_v, offset_v, self.kind, averages)

    def _input(self, number: int) -> Waveform:
        return self.waveform("external_trigger") if number == EXTERNAL else self.seen(number)

    def prepare(self) -> None:
        # The source that is selected for readout is recorded even if it is not displayed.
        shown = sorted(self.displayed_inputs() | set(self.inputs_of(self.source))) or [1]
        self.records = {number: self.blank_of(number) for number in shown}
        self.has_armed = True
        if len(shown) > 1 and self.fault("shared_converter"):
            for record in self.records.values():
                record.duration_s *= 2
        if self.fault("channel_skew"):
            for place, record in enumerate(self.records.values()):
                record.origin_s += place * self.window / 100

    def watched_inputs(self) -> list[str]:
        numbers = list(self.records)
        if self.trigger_source in CHANNELS:
            numbers.append(CHANNELS[self.trigger_source])
        return super().watched_inputs() + [_input_name(number) for number in numbers]

    def pretrigger_s(self) -> float:
        return max(0, *(-record.origin_s for record in self.records.values()))

    def wait_for_trigger(self) -> Process[float]:
        if self.fault("early_trigger"):
            return self.now
        if any(self._input(number).has_memory for number in self.records):
            # The past of an input that depends on a state cannot be worked out from its present waveform. So
            # the time that the record shows before the trigger must really pass before a trigger is accepted.
            yield self.sleep(_ARMING_S + self.pretrigger_s())
        if self.trigger_source in ("IMMediate", "BUS"):
            return (yield from super().wait_for_trigger())
        triggered_s = yield from self.wait_for_edge(_AUTO_TRIGGER_S + self.window)
        self.forget_force()
        return triggered_s

    def acquire(self, triggered_s: float) -> Process[None]:
        for record in self.records.values():
            record.start_s = triggered_s + record.origin_s
        last = list(self.records.values())[-1]  # With skew between the channels, this record ends last.
        for part, end_s in self.pieces(last.start_s, last.duration_s / PARTS, PARTS):
            inputs = {number: self._stretches(number, part) for number in self.records}
            while (yield from self.wait_until(end_s)):  # An input has changed.
                for number, stretches in inputs.items():
                    _, part_end_s = self.records[number].span_s(part)
                    if self.now < part_end_s:
                        stretches.append((self.env.now, self._input(number).kept(self.now, part_end_s)))
            for number, stretches in inputs.items():
                self.records[number].seen.append((part, Pieces.of(stretches)))

    def _stretches(self, number: int, part: slice) -> Stretches:
        """What an input gives the converter during a part of its record, unless it changes again."""
        start_s, end_s = self.records[number].span_s(part)
        return [
            (ns, (signal if number == EXTERNAL else self.conditioned(number, signal)).kept(start_s, end_s))
            for ns, signal in self.watch.stretches(_input_name(number), start_s)
            if ns <= end_s * SECOND
        ]

    def finish(self) -> None:
        first = next(iter(self.records.values()), None)
        if first and first.seen:
            lines = {_input_name(number): record.volts(PARTS) for number, record in self.records.items()}
            times = first.origin_s + np.arange(first.reached(PARTS)) * first.duration_s / PARTS
            self.show(times, "s", lines, "V")
