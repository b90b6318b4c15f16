"""An oscilloscope's TRIGger commands, and its wait for an edge."""

import math
from typing import Annotated, Any, ClassVar

import simpy

from sims.instruments.base import Commands
from sims.instruments.cycles import find_period_s, frequency
from sims.instruments.scope_sources import CHANNELS, Sources
from sims.protocols.scpi import ScpiError
from virtual_bus import Process, Value, command
from virtual_bus.errors import BenchError
from virtual_bus.model.combinations import band_limited
from virtual_bus.model.waveforms import Waveform

_HF_REJECT_HZ = 50e3
_LEAST_HOLDOFF_S = 60e-9
LevelSource = Annotated[str, Value("", choices=(*CHANNELS, "EXTernal"))]


class Trigger(Sources):
    trigger_source = Value("CHANnel1", choices=(*CHANNELS, "EXTernal", "LINE", "WGEN", "IMMediate", "BUS"))
    threshold = Sources.channel.value(0.0, unit="V", minimum=-1e6, maximum=1e6)
    """Each channel has a trigger level of its own."""
    trigger_slope = Value("POSitive", choices=("POSitive", "NEGative", "EITHer", "ALTernate"))
    trigger_sweep = Value("AUTO", choices=("AUTO", "NORMal"))
    trigger_mode = Value("EDGE", choices=("EDGE", "GLITch", "PATTern", "TV", "SHOLd", "TRANsition", "SBUS1"))
    trigger_coupling = Value("DC", choices=("DC", "AC", "LFReject"))
    trigger_reject = Value("OFF", choices=("OFF", "LFReject", "HFReject"))
    noise_reject = Value(False)  # Triggers always ignore noise, so this changes nothing.
    holdoff = Value(_LEAST_HOLDOFF_S, unit="s", minimum=_LEAST_HOLDOFF_S, maximum=10)

    commands: ClassVar[Commands] = {
        "TRIGger:EDGE:SOURce": trigger_source,
        "TRIGger[:EDGE]:SLOPe": trigger_slope,
        "TRIGger[:EDGE]:COUPling": trigger_coupling,
        "TRIGger[:EDGE]:REJect": trigger_reject,
        "TRIGger:NREJect": noise_reject,
        "TRIGger:HOLDoff": holdoff,
        "TRIGger:SWEep": trigger_sweep,
        "TRIGger:MODE": trigger_mode,
    }

    forced: simpy.Event
    """TRIGger:FORCe fires this event, and `forget_force` replaces it."""
    has_triggered = False
    has_armed = False
    _was_rising = False

    def start(self) -> None:
        super().start()
        self.forget_force()

    def forget_force(self) -> None:
        self.forced = self.env.event()

    def _level_value(self, source: str) -> Value[float]:
        source = source or self.trigger_source
        self.check_source(source)
        if source in CHANNELS:
            return self.declared_value("threshold", CHANNELS[source])
        return self.declared_value("external_level")

    @command("TRIGger[:EDGE]:LEVel")
    def set_trigger_level(self, volts: Annotated[float, threshold], source: LevelSource = "") -> None:
        level = self._level_value(source)
        try:
            level.check(volts)
        except BenchError:
            raise ScpiError(-222) from None  # Data out of range.
        if not self.fault("ignore_write"):
            level.write(self, volts)

    @command("TRIGger[:EDGE]:LEVel?")
    def chosen_trigger_level(self, source: LevelSource = "") -> float:
        return self._level_value(source).read(self)

    @property
    def level_of_trigger_source(self) -> float:
        return self._level_value("").read(self)

    def trigger_in_force(self) -> dict[str, Any]:
        """The present trigger settings, as the `trigger` field of OTDP's `configure` action.

        The `conform` command compares them with what an adapter claims to have configured. A choice that
        OTDP has no name for, such as the slope EITHer, keeps its SCPI name.
        """
        source, slope = self.trigger_source, self.trigger_slope
        if source not in CHANNELS:
            return {"kind": {"IMMediate": "immediate", "BUS": "software"}.get(source, source.lower())}
        return {
            "kind": self.trigger_mode.lower(),
            "source_channel": f"ch{CHANNELS[source]}",
            "slope": {"POSitive": "rising", "NEGative": "falling"}.get(slope, slope),
            "level_v": self.level_of_trigger_source,
        }

    @command("TRIGger:FORCe")
    def force(self) -> None:
        if not self.forced.triggered:
            self.forced.succeed()

    @command("TER?")
    def take_trigger_event(self) -> int:
        has_triggered, self.has_triggered = self.has_triggered, False
        return int(has_triggered)

    @command("AER?")
    def take_arm_event(self) -> int:
        has_armed, self.has_armed = self.has_armed, False
        return int(has_armed)

    def wait_for_edge(self, auto_s: float) -> Process[float]:
        """Wait for the trigger, and return its time. The AUTO sweep waits for at most `auto_s`."""
        if self.forced.triggered:
            return self.now
        if what := self._not_simulated():
            self.cannot_simulate(what)
        patience_s = auto_s if self.trigger_sweep == "AUTO" else math.inf
        deadline = self.now + patience_s
        level = self.level_of_trigger_source
        if self.trigger_slope == "EITHer":
            rising = self._trigger_signal().clean().level(self.now) < level
        elif self.trigger_slope == "ALTernate":
            rising = not self._was_rising
        else:
            rising = self.trigger_slope == "POSitive"
        self._was_rising = rising
        ended_s = yield from self.edge(
            self._trigger_signal, level, rising=rising, within_s=patience_s, unless=self.forced
        )
        self.has_triggered |= ended_s < deadline
        return ended_s

    def _trigger_signal(self) -> Waveform:
        if self.trigger_source in CHANNELS:
            signal = self.seen(CHANNELS[self.trigger_source])
        else:
            signal = self.waveform("external_trigger")
        if self.trigger_coupling == "AC":
            signal = self.ac_coupled(signal)
        return band_limited(signal, _HF_REJECT_HZ) if self.trigger_reject == "HFReject" else signal

    def _not_simulated(self) -> str | None:
        """The setting, if any, that keeps us from knowing when the product would trigger."""
        if self.trigger_mode != "EDGE":
            return f"TRIGger:MODE {self.trigger_mode}"
        if self.trigger_source in ("LINE", "WGEN"):
            return f"TRIGger:SOURce {self.trigger_source}"
        if "LFReject" in (self.trigger_coupling, self.trigger_reject):
            return "a trigger with LFReject"
        if self.holdoff > _LEAST_HOLDOFF_S:
            # A holdoff only decides which of a period's edges triggers. If each period has just one edge in
            # the trigger's direction, the holdoff does not change the record.
            signal = self._trigger_signal()
            if round(frequency(signal, self.now) * (find_period_s(signal, self.now) or 0)) > 1:
                return "a trigger holdoff on a signal with several edges in each period"
        return None
