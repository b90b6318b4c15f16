"""The model `oscilloscope`: its time base, its trigger, and the commands that run and stop it."""

import math
from typing import Annotated, ClassVar

import numpy as np

from sims.instruments.base import Commands, tidy
from sims.instruments.scope_front_end import FrontEnd
from sims.instruments.scope_measurements import Measurements
from sims.instruments.scope_readout import SOURCES
from sims.instruments.scope_record import PARTS, Record
from sims.instruments.settings import Coupled
from sims.protocols.scpi import data
from virtual_bus import Process, Value, command

ARMING_S = 0.01
"""How long it takes to arm, if an input has a state."""
AUTO_TRIGGER_S = 0.05
"""In AUTO sweep, the oscilloscope waits this long plus one window for an edge, and then triggers anyway."""
_REFERENCES = {"LEFT": 0.1, "CENTer": 0.5, "RIGHt": 0.9}
"""Where on the screen each reference lies, as a share of its width."""
_DIVISIONS = 10
_AUTOSCALE_PERIODS = 4
"""How many periods of the signal AUToscale fits on the screen."""
_RUNNING = 8  # Bits of OPERegister:CONDition?.
_ARMED = 32


class Oscilloscope(FrontEnd, Measurements):
    """An oscilloscope with four inputs, which follows the Keysight DSOX1102G."""

    default_name = "scope"
    identity = "otdp-sim,oscilloscope,SIM001,1.0"
    faults: ClassVar = {
        "early_trigger": "An acquisition triggers as soon as it is armed.",
        "shared_converter": "With more than one channel on, the time base doubles, as the preamble shows.",
        "channel_skew": "Each channel starts 1% of the record after the last, as the preamble shows.",
    }

    window = Value(1e-3, unit="s", minimum=1e-9, maximum=500)
    position = Value(0.0, unit="s", minimum=-500, maximum=500)
    reference = Value("CENTer", choices=tuple(_REFERENCES))
    averages = Value(8, minimum=2, maximum=65_536)
    trigger_source = Value("CHANnel1", choices=(*SOURCES, "EXTernal", "IMMediate", "BUS"))
    trigger_level = Value(0.0, unit="V", minimum=-1e4, maximum=1e4)
    trigger_slope = Value("POSitive", choices=("POSitive", "NEGative"))
    trigger_sweep = Value("AUTO", choices=("AUTO", "NORMal"))
    timebase_scale = Coupled(
        1e-4,
        read=lambda self: tidy(self.window / _DIVISIONS),
        write=lambda self, seconds: {"window": _DIVISIONS * seconds},
        unit="s",
        minimum=1e-10,
        maximum=50,
    )

    # These settings are stored and read back, but have no effect.
    mode = Value("MAIN", choices=("MAIN", "WINDow", "XY", "ROLL"))
    trigger_mode = Value("EDGE", choices=("EDGE",))
    acquire_mode = Value("RTIMe", choices=("RTIMe", "SEGMented"))

    commands: ClassVar[Commands] = {
        "TIMebase[:MAIN]:RANGe": window,
        "TIMebase[:MAIN]:SCALe": timebase_scale,
        "TIMebase:POSition": position,
        "TIMebase:REFerence": reference,
        "ACQuire:COUNt": averages,
        "TRIGger:EDGE:SOURce": trigger_source,
        "TRIGger[:EDGE]:LEVel": trigger_level,
        "TRIGger[:EDGE]:SLOPe": trigger_slope,
        "TRIGger:SWEep": trigger_sweep,
        "TIMebase:MODE": mode,
        "TRIGger:MODE": trigger_mode,
        "ACQuire:MODE": acquire_mode,
    }

    @command("TIMebase?")
    def timebase(self) -> str:
        mode = data.show(self.mode, Oscilloscope.mode)
        reference = data.show(self.reference, Oscilloscope.reference)
        return f":TIM:MODE {mode};REF {reference};MAIN:RANG {self.window:+E};POS {self.position:+E}"

    @command("SYSTem:PRESet")
    def preset(self) -> None:
        self.abort_operations()
        self.reset()

    @command("RUN")
    def run(self) -> None:
        self.running = True

    @command("STOP")
    def halt(self) -> None:
        """Stop. If it was running in AUTO sweep, it acquires once more, to have a last screen to hold."""
        self.abort_operations()
        if self.running and self.trigger_sweep == "AUTO":
            self.begin()
        self.running = False

    @command("SINGle")
    def single(self) -> None:
        self.abort_operations()
        self.running = False
        self.begin()

    @command("DIGitize")
    def digitise(self, *sources: Annotated[str, Value("", choices=tuple(SOURCES))]) -> Process[None]:
        for source in sources:
            self.display[SOURCES[source]] = True
        self.single()
        yield self.operations_complete()

    @command("OPERegister:CONDition?")
    def run_state(self) -> int:
        condition = _RUNNING if self.running or self.busy else 0
        if self.acquisition == "ARMED":
            condition |= _ARMED
        return condition

    @command("AUToscale")
    def autoscale(self) -> None:
        periods = {channel: self.fit(channel) for channel in self.channel}
        self.running = True
        self.position = 0.0
        periodic = [channel for channel, period_s in periods.items() if period_s]
        if periodic:
            leader = periodic[0]
            self.trigger_source = f"CHANnel{leader}"
            self.trigger_level = self.offset[leader]
            self.window = min(tidy(_AUTOSCALE_PERIODS * periods[leader]), Oscilloscope.window.maximum)

    def blank(self, channel: int) -> Record:
        """Return an empty record for a channel, with the present time base and vertical settings."""
        origin_s = self.position - _REFERENCES[self.reference] * self.window
        averages = self.averages if self.kind in ("AVERage", "HRESolution") else 1
        return Record(origin_s, self.window, self.range[channel], self.offset[channel], averages)

    def prepare(self) -> None:
        # The channel that is selected for readout is recorded even if it is not displayed.
        shown = [
            channel for channel in self.channel if self.display[channel] or channel == SOURCES[self.source]
        ]
        self.records = {channel: self.blank(channel) for channel in shown}
        if len(shown) > 1 and self.fault("shared_converter"):
            for record in self.records.values():
                record.duration_s *= 2
        if self.fault("channel_skew"):
            for place, record in enumerate(self.records.values()):
                record.origin_s += place * self.window / 100

    def wait_for_trigger(self) -> Process[float]:
        if self.fault("early_trigger"):
            return self.now
        if any(self.seen(channel).has_memory for channel in self.records):
            # Such an input's past differs from its present, so what precedes the trigger must be recorded.
            yield self.sleep(ARMING_S + max(0, *(-record.origin_s for record in self.records.values())))
        if self.trigger_source not in SOURCES:
            return (yield from super().wait_for_trigger())
        channel = SOURCES[self.trigger_source]
        rising = self.trigger_slope == "POSitive"
        patience_s = AUTO_TRIGGER_S + self.window if self.trigger_sweep == "AUTO" else math.inf
        return (
            yield from self.edge(
                lambda: self.seen(channel), self.trigger_level, rising=rising, within_s=patience_s
            )
        )

    def acquire(self, triggered_s: float) -> Process[None]:
        for record in self.records.values():
            record.start_s = triggered_s + record.origin_s
        last = list(self.records.values())[-1]  # With skew between the channels, this record ends last.
        for part, over in self.pieces(last.start_s, last.duration_s / PARTS, PARTS):
            inputs = {
                channel: self.seen(channel).kept(*record.span_s(part))
                for channel, record in self.records.items()
            }
            yield over
            for channel, signal in inputs.items():
                self.records[channel].seen.append((part, signal))

    def finish(self) -> None:
        first = next(iter(self.records.values()))
        if first.seen:
            lines = {f"ch{channel}": record.volts(PARTS) for channel, record in self.records.items()}
            times = first.origin_s + np.arange(first.reached(PARTS)) * first.duration_s / PARTS
            self.show(times, "s", lines, "V")
