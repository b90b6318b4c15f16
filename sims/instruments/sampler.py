"""What a DAQ and a logic analyser share: a list of inputs, sampled by one clock from a trigger."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands
from sims.protocols.scpi import ChannelList, Channels, ScpiError
from virtual_bus import Process, Value, command
from virtual_bus.model.combinations import Pieces
from virtual_bus.model.waveforms import Array


def are_distinct_among(channels: Sequence[int], available: Iterable[int]) -> bool:
    """Whether each of the channels is available, and none is named twice."""
    return len(set(channels).intersection(available)) == len(channels)


class Sampler(Acquirer):
    """A sampler reads a list of inputs by one clock. A subclass defines `convert`, and may define `skew`."""

    main_values = ("acquisition", "sample_rate", "sample_count", *(f"ch{number}" for number in range(1, 9)))
    faults: ClassVar = {"clock_drift": "The sample clock runs 1% slow, as ACQuire:SRATe? then shows."}

    channel = Channels(*range(1, 9))
    ch = channel.value(0.0, unit="V", measured=True)
    scan = Value[list[int]]([1])
    sample_rate = Value(1000.0, unit="Hz", minimum=1, maximum=100_000)
    sample_count = Value(1000, minimum=1, maximum=100_000)
    pretrigger_count = Value(0, minimum=0, maximum=1_000_000)
    trigger_source = Value("IMMediate", choices=("IMMediate", "BUS", "EXTernal", "EDGE"))
    trigger_channel = Value(1, minimum=1, maximum=8)
    trigger_slope = Value("POSitive", choices=("POSitive", "NEGative"))
    trigger_level = Value(1.5, unit="V", minimum=-10, maximum=10)

    commands: ClassVar[Commands] = {
        "SAMPle:RATE": sample_rate,
        "SAMPle:COUNt": sample_count,
        "SAMPle:COUNt:PRETrigger": pretrigger_count,
        "TRIGger[:SEQuence]:CHANnel": trigger_channel,
        "TRIGger[:SEQuence]:SLOPe": trigger_slope,
        "TRIGger[:SEQuence]:LEVel": trigger_level,
    }

    def start(self) -> None:
        # These attributes describe the last acquisition, even if the settings have changed since.
        self.scanned: list[int] = []
        self.rate_hz = self.sample_rate
        self.first_s = 0.0
        """The time of the first sample, counted from the trigger."""
        self._pieces: list[Array] = []

    def reset(self) -> None:
        super().reset()
        self.start()

    def convert(self, channel: int, volts: Array) -> Array:
        """Convert a channel's input voltages into samples."""
        raise NotImplementedError

    def skew(self) -> float:
        """The delay in seconds between the samples of consecutive channels in the scan."""
        return 0.0

    @command("ROUTe:SCAN")
    def choose_channels(self, channels: ChannelList) -> None:
        if not channels or not are_distinct_among(channels, self.channel):
            raise ScpiError(-222)  # Data out of range.
        if not self.fault("ignore_write"):
            self.scan = [*channels]

    @command("ROUTe:SCAN?")
    def chosen_channels(self) -> ChannelList:
        return ChannelList(self.scan)

    @command("ACQuire:SRATe?")
    def acquired_rate(self) -> float:
        return self.rate_hz

    @command("ACQuire:POINts?")
    def acquired_count(self) -> int:
        return sum(map(len, self._pieces))

    def samples(self) -> Array:
        """A row for each tick of the clock, and a column for each of the `scanned` channels."""
        if not self._pieces:
            raise ScpiError(-230)  # Data corrupt or stale.
        return np.concatenate(self._pieces)

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        trigger = {
            "kind": {"IMMediate": "immediate", "BUS": "software"}.get(
                self.trigger_source, self.trigger_source.lower()
            ),
            "source_channel": f"ch{self.trigger_channel}",
            "slope": "rising" if self.trigger_slope == "POSitive" else "falling",
            "level_v": self.trigger_level,
        }
        return {"sample_rate_hz": self.sample_rate, "sample_count": self.sample_count, "trigger": trigger}

    def prepare(self) -> None:
        if self.pretrigger_count >= self.sample_count:
            raise ScpiError(-221)  # Settings conflict.
        self.scanned = self.scan
        self._pieces = []
        self._count = self.sample_count
        self.rate_hz = self.sample_rate * (0.99 if self.fault("clock_drift") else 1)
        self.first_s = -self.pretrigger_count / self.rate_hz

    def watched_inputs(self) -> list[str]:
        channels = [*self.scanned, self.trigger_channel] if self.trigger_source == "EDGE" else self.scanned
        return super().watched_inputs() + [f"ch{channel}" for channel in channels]

    def pretrigger_s(self) -> float:
        return -self.first_s

    def wait_for_trigger(self) -> Process[float]:
        if self.trigger_source != "EDGE":
            return super().wait_for_trigger()
        name = f"ch{self.trigger_channel}"
        rising = self.trigger_slope == "POSitive"
        return self.edge(lambda: self.waveform(name), self.trigger_level, rising=rising)

    def acquire(self, triggered_s: float) -> Process[None]:
        start_s = triggered_s + self.first_s
        interval_s = 1 / self.rate_hz

        def take(piece: slice) -> Array:
            columns = []
            for place, channel in enumerate(self.scanned):
                first_s = start_s + piece.start * interval_s + place * self.skew()
                signal = Pieces.of(self.watch.stretches(f"ch{channel}", first_s))
                volts = signal.samples(first_s, interval_s, piece.stop - piece.start)
                columns.append(self.convert(channel, volts))
            return np.column_stack(columns)

        return self.record(self._pieces, take, start_s, interval_s, self._count)

    def plotted_samples(self) -> Array:
        return self.samples()

    def finish(self) -> None:
        if self._pieces:
            samples = self.plotted_samples()
            lines = {f"ch{channel}": samples[:, place] for place, channel in enumerate(self.scanned)}
            times = self.first_s + np.arange(len(samples)) / self.rate_hz
            self.sent_axes = dict.fromkeys(lines, ("s", times))
            self.show(times, "s", lines, "")
