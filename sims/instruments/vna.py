"""The model `vna`: its sweeps, and the S-parameters that it measures.

Between its ports is the network in a Touchstone file, or else a low-pass filter: a capacitor across the line.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands, padded_block
from sims.instruments.network_formats import FORMATS, PLOTS, Complex, formatted
from sims.instruments.settings import OutputSwitch
from sims.instruments.source import Source
from sims.instruments.touchstone import Network, read_network
from sims.instruments.vna_markers import VnaMarkers
from sims.protocols.scpi import ReplyFormats, ScpiError
from virtual_bus import Option, Process, Value, command
from virtual_bus.errors import BenchError, place
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.waveforms import Array

Data = Process[Array | bytes]
_LENGTH_DIGITS = 6
"""How many digits a binary block's length is padded to, as drivers expect of the real instrument."""


class Sweep(NamedTuple):
    hertz: Array
    stimulus: Array
    cutoffs: list[Array]
    """The filter's cutoff at each point so far, piece by piece. It is 0 where the RF output was off."""


def _of_capacitor(name: str, hertz: Array, cutoffs: Array) -> Complex:
    """An S-parameter of a capacitor across the line, whose reflection is its transmission minus 1."""
    transmission = np.asarray(cutoffs / (cutoffs + 1j * hertz), complex)
    return transmission - 1 if name in ("S11", "S22") else transmission


def _with_dut(spec: DeviceSpec, options: dict[str, Any], folder: Path) -> DeviceSpec:
    """Read the file that the option `dut` names, once for all power cycles."""
    ports = options.pop("dut_ports", None)
    with place("dut"):
        path = Vna.dut.check(options.get("dut", ""))
    if not path:
        if ports is not None:
            raise BenchError("dut_ports chooses among the ports of a file; name the file in the option dut")
        return spec
    with place(f"dut: {path}"):
        network = read_network(folder / path, ports)

    def connected_vna() -> Vna:
        vna: Vna = spec.factory()
        vna.network = network
        return vna

    return replace(spec, factory=connected_vna)


class Vna(VnaMarkers, Source, Acquirer):
    """A two-port vector network analyser, which follows the Agilent E5062A."""

    default_name = "vna"
    main_values = ("enabled", "start_hz1", "stop_hz1", "points1", "power1", "acquisition")
    identity = "otdp-sim,vna,SIM001,1.0"
    products: ClassVar = {
        "E5062A": "Agilent Technologies,E5062A,SIM001,A.03.00",
        "E5061A": "Agilent Technologies,E5061A,SIM001,A.03.00",
    }
    reply_formats: ClassVar = ReplyFormats(real="%+.11E", exponent_digits=3, integer="%+d", error_code="%+d")
    error_queue_length: ClassVar = 100
    faults: ClassVar = {
        "swapped_ports": "Before the sweep, someone swaps the ports of each trace, so S21 becomes S12.",
        "uncorrected": "Before the sweep, error correction goes off, as CORRection:STATe? then shows.",
        "swapped_parts": "The data have each point's second number ahead of its first.",
    }

    dut = Option("")
    """A Touchstone file, relative to the bench file."""
    network: Network | None = None
    """What the file `dut` describes."""

    cutoff_hz = Value(100e6, unit="Hz", minimum=1, maximum=1e12, measured=True)
    enabled = OutputSwitch(on=True)
    trigger_source = Value("INTernal", choices=("INTernal", "EXTernal", "MANual", "BUS"))
    encoding = Value("ASCii", choices=("ASCii", "REAL", "REAL32"))

    commands: ClassVar[Commands] = {"OUTPut[:STATe]": enabled, "FORMat[:DATA]": encoding}

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        further = {"dut_ports": "The ports of the file dut that ports 1 and 2 are joined to, such as [1, 3]."}
        return replace(super().device_spec(), configure=_with_dut, further_options=further)

    def start(self) -> None:
        self._sweeps: dict[int, Sweep] = {}
        """The last sweep of each channel."""
        self._swept = 1
        """The channel that is being swept, or was last."""
        self._refuse_two_duts()
        self.fit_settings()

    @command("*RST")
    def reset(self) -> None:
        """Do the same as SYSTem:PRESet, and then turn continuous sweeping off on every channel."""
        self.preset()
        self.continuous = False

    @command("SYSTem:PRESet")
    def preset(self) -> None:
        self.abort_operations()
        super().reset()
        self._sweeps.clear()
        self.fit_settings()

    def _refuse_two_duts(self) -> None:
        if self.network and self.is_set("cutoff_hz"):
            raise BenchError("dut and cutoff_hz both describe the device under test; give only one")

    @command("INITiate{channel}[:IMMediate]")
    def sweep_once(self, channel: int) -> None:
        if self.continuous[channel]:
            raise ScpiError(-213)  # Init ignored
        self.sweep(channel)

    def sweep(self, channel: int) -> None:
        if not self.busy:
            self._swept = channel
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
        return self._encoded(self.stimulus_of(channel))

    @command("CALCulate{channel}[:SELected]:DATA:FDATa?")
    def shown_data(self, channel: int) -> Data:
        return self._data(channel, self.trace_of(channel)["format"])

    @command("CALCulate{channel}[:SELected]:DATA:SDATa?")
    def complex_data(self, channel: int) -> Data:
        return self._data(channel, "POLar")

    @command("CALCulate{channel}[:SELected]:FORMat")
    def choose_format(self, channel: int, name: Annotated[str, Value("", choices=tuple(FORMATS))]) -> None:
        self.trace_of(channel)["format"] = name
        self._plot(channel)

    @command("CALCulate{channel}:PARameter{number}:DEFine")
    def define(self, channel: int, number: int, name: Literal["S11", "S12", "S21", "S22"]) -> None:
        if not self.fault("ignore_write"):
            self.trace_of(channel, number)["parameter"] = name
            self._plot(channel)

    def select(self, channel: int, number: int) -> None:
        super().select(channel, number)
        self._plot(channel)

    def shown(self, channel: int) -> Process[tuple[Array, Array]]:
        yield from self._await_sweep(channel)
        points = self._points(channel, self.trace_of(channel)["format"])
        if not len(points):
            raise ScpiError(-230)  # Data corrupt or stale
        return self._sweeps[channel].stimulus[: len(points)], points

    def _await_sweep(self, channel: int) -> Process[None]:
        if self.continuous[channel] and self.trigger_source == "INTernal" and not self.busy:
            self.sweep(channel)
        yield self.operations_complete()

    def _data(self, channel: int, format_name: str) -> Data:
        yield from self._await_sweep(channel)
        points = self.transfer(self._points(channel, format_name))
        if self.fault("swapped_parts"):
            return self._encoded(points[:, ::-1].ravel())
        # The polar format gives each point's real and imaginary parts.
        real, imaginary = self._points(channel, "POLar").T
        name = self.trace_of(channel)["parameter"].lower()
        self.sent_samples[name] = real + 1j * imaginary
        self.sent_axes[name] = "Hz", self._sweeps[channel].hertz
        return self._encoded(points.ravel())

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        sweep = {"start_hz": self.start_hz[1], "stop_hz": self.stop_hz[1], "points": self.points[1]}
        return sweep | {"if_bandwidth_hz": self.bandwidth[1], "source_power_dbm": self.power[1]}

    def _points(self, channel: int, format_name: str, *, is_result: bool = True) -> Array:
        """The selected trace in a format, with a row of two numbers for each point that has been swept."""
        sweep = self._sweeps.get(channel)
        if not sweep or not sweep.cutoffs:
            return np.empty((0, 2))
        cutoffs = np.concatenate(sweep.cutoffs)
        hertz = sweep.hertz[: len(cutoffs)]
        name = self.trace_of(channel)["parameter"]
        if is_result and format_name == "GDELay" and not np.diff(hertz).all():
            self.cannot_simulate("the group delay between two points at one frequency")
        s = self.network.parameter(name, hertz) if self.network else _of_capacitor(name, hertz, cutoffs)
        return formatted(format_name, np.where(cutoffs > 0, s, 0).astype(complex), hertz)

    def _encoded(self, numbers: Array) -> Array | bytes:
        if self.encoding == "ASCii":
            return numbers
        order = "<" if self._data_format.swapped else ">"
        size = 4 if self.encoding == "REAL32" else 8
        return padded_block(numbers.astype(f"{order}f{size}").tobytes(), _LENGTH_DIGITS)

    def prepare(self) -> None:
        self._sweeps[self._swept] = Sweep(self.frequencies(self._swept), self.stimulus_of(self._swept), [])
        self._refuse_two_duts()
        if self.network:
            self.network.check_band(self._sweeps[self._swept].hertz)
        if self.fault("uncorrected"):
            self.correction = False
        if self.fault("swapped_ports"):
            for trace in self.traces.values():
                trace["parameter"] = trace["parameter"].translate(str.maketrans("12", "21"))

    def acquire(self, triggered_s: float) -> Process[None]:
        def take(piece: slice) -> Any:
            return np.full(piece.stop - piece.start, self.cutoff_hz if self.enabled else 0.0)

        hertz, _, kept = self._sweeps[self._swept]
        return self.record(kept, take, self.now, self.duration_s(self._swept) / len(hertz), len(hertz))

    def finish(self) -> None:
        self._plot(self._swept)

    def _plot(self, channel: int) -> None:
        """Show a channel's selected trace in its format, unless a preset has dropped the sweep."""
        if self.busy or channel not in self._sweeps:
            return
        trace = self.trace_of(channel)
        points = self._points(channel, trace["format"], is_result=False)
        y_unit, parts = PLOTS[trace["format"]]
        lines = {trace["parameter"] + part: points[:, column] for column, part in enumerate(parts)}
        x_unit = "dBm" if self.spacing[channel] == "POWer" else "Hz"
        self.show(self._sweeps[channel].stimulus[: len(points)], x_unit, lines, y_unit)
