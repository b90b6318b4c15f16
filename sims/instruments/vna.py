"""A two-port network analyser, compatible with the Agilent E5062A in the commands that it has.

Between its ports is a first-order low-pass filter: a capacitor across the line.
"""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands, padded_block
from sims.instruments.network_formats import FORMATS, formatted
from sims.instruments.source import Source
from sims.instruments.vna_channels import VnaChannels
from virtual_bus import Process, Value, command
from virtual_bus.model.waveforms import Array

Data = Process[Array | bytes]


class Vna(VnaChannels, Source, Acquirer):
    default_name = "vna"
    identity = "otdp-sim,vna,SIM001,1.0"
    faults: ClassVar = {
        "swapped_ports": "Ahead of the sweep, someone swaps the ports of each trace, so S21 becomes S12.",
        "uncorrected": "Ahead of the sweep, error correction goes off, as CORRection:STATe? then shows.",
        "swapped_parts": "The data have each point's second number ahead of its first.",
    }

    cutoff_hz = Value(100e6, unit="Hz", minimum=1, maximum=1e12, measured=True)
    enabled = Value(True)
    trigger_source = Value("INTernal", choices=("INTernal", "EXTernal", "MANual", "BUS"))
    encoding = Value("ASCii", choices=("ASCii", "REAL", "REAL32"))

    commands: ClassVar[Commands] = {"OUTPut[:STATe]": enabled, "FORMat[:DATA]": encoding}

    def start(self) -> None:
        self._sweeps: dict[int, tuple[Array, list[Array]]] = {}
        """Each channel's frequencies, and the filter's cutoff at each point so far, or 0 with no RF."""
        self._swept = 1

    @command("INITiate{channel}[:IMMediate]")
    def sweep(self, channel: int) -> None:
        self._swept = self._swept if self.busy else channel
        self.begin()

    @command("TRIGger[:SEQuence][:IMMediate]")
    @command("TRIGger[:SEQuence]:SINGle")
    def trigger(self) -> None:
        if not self.busy and self.continuous[self.active]:
            self.sweep(self.active)
        if self.trigger_source != "INTernal":
            super().trigger()

    @command("SENSe{channel}:FREQuency:DATA?")
    def stimulus(self, channel: int) -> Array | bytes:
        return self._encoded(self.frequencies(channel))

    @command("CALCulate{channel}[:SELected]:DATA:FDATa?")
    def shown_data(self, channel: int) -> Data:
        return self._data(channel, self.trace_of(channel)["format"])

    @command("CALCulate{channel}[:SELected]:DATA:SDATa?")
    def complex_data(self, channel: int) -> Data:
        return self._data(channel, "POLar")

    @command("CALCulate{channel}[:SELected]:FORMat")
    def choose_format(self, channel: int, name: Annotated[str, Value("", choices=tuple(FORMATS))]) -> None:
        self.trace_of(channel)["format"] = name

    @command("CALCulate{channel}:PARameter{number}:DEFine")
    def define(self, channel: int, number: int, name: Literal["S11", "S12", "S21", "S22"]) -> None:
        if not self.fault("ignore_write"):
            self.trace_of(channel, number)["parameter"] = name

    def _data(self, channel: int, name: str) -> Data:
        if self.continuous[channel] and self.trigger_source == "INTernal" and not self.busy:
            self.sweep(channel)
        yield self.operations_complete()
        points = self.transfer(self._points(channel, name))
        if self.fault("swapped_parts"):
            return self._encoded(points[:, ::-1].ravel())
        self.sent_samples[self.trace_of(channel)["parameter"]] = self._points(channel, "POLar") @ [1, 1j]
        return self._encoded(points.ravel())

    def _points(self, channel: int, name: str) -> Array:
        hertz, kept = self._sweeps.get(channel, (np.empty(0), []))
        if not kept:
            return np.empty((0, 2))
        cutoffs, parameter = np.concatenate(kept), self.trace_of(channel)["parameter"]
        through = cutoffs / (cutoffs + 1j * hertz[: len(cutoffs)])
        s = (through - (parameter in ("S11", "S22"))) * (cutoffs > 0)
        return formatted(name, s.astype(complex), hertz[: len(s)])

    def _encoded(self, numbers: Array) -> Array | bytes:
        order, size = "<" if self._data_format.swapped else ">", 4 if self.encoding == "REAL32" else 8
        return (
            numbers
            if self.encoding == "ASCii"
            else padded_block(numbers.astype(f"{order}f{size}").tobytes(), 6)
        )

    def prepare(self) -> None:
        self._sweeps[self._swept] = self.frequencies(self._swept), []
        if self.fault("uncorrected"):
            self.correction = False
        for trace in self.traces.values() if self.fault("swapped_ports") else ():
            trace["parameter"] = trace["parameter"].translate(str.maketrans("12", "21"))

    def acquire(self, triggered_s: float) -> Process[None]:
        def take(piece: slice) -> Any:
            return np.full(piece.stop - piece.start, self.cutoff_hz if self.enabled else 0.0)

        hertz, kept = self._sweeps[self._swept]
        return self.record(kept, take, self.now, self.sweep_time[self._swept] / len(hertz), len(hertz))

    def finish(self) -> None:
        levels, name = (
            self._points(self._swept, "MLOGarithmic")[:, 0],
            self.trace_of(self._swept)["parameter"],
        )
        self.show(self._sweeps[self._swept][0][: len(levels)], "Hz", {name: levels}, "dB")
