"""The model `spectrum-analyser`: its sweep, its filter and noise floor, and its marker."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands, terminal, tidy
from sims.instruments.cycles import spectral_lines
from sims.instruments.settings import Auto, Coupled
from sims.protocols.scpi import ScpiError
from virtual_bus import Process, Value, command
from virtual_bus.model.waveforms import Array

TOP_HZ = 26.5e9
INPUT_OHMS = 50
FLOOR_DBM_PER_HZ = -150
PREAMP_DB = 20
MIXER_LIMIT_DBM = 10
OVERLOADED = 8  # The questionable condition's bits for power and calibration (SCPI-99 vol. 1, 9.4).
UNCALIBRATED = 256
_WIDEST_AUTO_RBW_HZ = 3e6
# The automatic resolution bandwidth (RBW) is the span divided by this.
_SPAN_TO_RBW = 100
_FILTER_REACH = 4
"""The filter is cut off this many bandwidths from its centre."""
# The grid in `_filtered` has at most this many points in one RBW, which bounds the filter's length.
_MOST_BINS_A_BANDWIDTH = 32
_HERTZ: dict[str, Any] = {"unit": "Hz", "minimum": 0, "maximum": TOP_HZ}


def _around(centre: float, span: float) -> dict[str, float]:
    """The two ends of a sweep. The span shrinks until both lie within the analyser's range."""
    half = min(span / 2, centre, TOP_HZ - centre)
    return {"start_hz": centre - half, "stop_hz": centre + half}


class SpectrumAnalyser(Acquirer):
    """A swept spectrum analyser, which follows the Agilent E4408B."""

    default_name = "analyser"
    identity = "otdp-sim,spectrum-analyser,SIM001,1.0"
    faults: ClassVar = {
        "overload": "The sweep sets bit 3 of the questionable condition, as for too strong an input.",
        "uncalibrated": "The sweep sets bit 8 of the questionable condition.",
        "wrong_unit": "Ahead of the sweep, someone chooses dBmV on the front panel.",
    }

    input = terminal()
    start_hz = Value(0.0, **_HERTZ)
    stop_hz = Value(TOP_HZ, **_HERTZ)
    centre: Value[float] = Coupled(
        TOP_HZ / 2,
        read=lambda self: (self.start_hz + self.stop_hz) / 2,
        write=lambda self, hertz: _around(hertz, self.span),
        **_HERTZ,
    )
    span: Value[float] = Coupled(
        TOP_HZ,
        read=lambda self: tidy(self.stop_hz - self.start_hz),
        write=lambda self, hertz: _around(self.centre, hertz),
        **_HERTZ,
    )
    points = Value(401, minimum=2, maximum=8192)
    sweep_time = Value(0.01, unit="s", minimum=1e-6, maximum=4000)
    rbw = Value(3e6, unit="Hz", minimum=1, maximum=5e6)
    vbw = Value(3e6, unit="Hz", minimum=1, maximum=5e6)
    rbw_auto = Auto(rbw)
    continuous = Value(True)
    preamp = Value(False)
    attenuation = Value(10.0, unit="dB", minimum=0, maximum=65)
    power_unit = Value("DBM", choices=("DBM", "DBMV"))

    # These settings are stored and read back, but have no effect.
    frequency_center_step = Value(1e6, **_HERTZ)
    detector = Value("POSitive", choices=("POSitive", "SAMPle", "AVERage", "RMS"))
    display_window_trace_y_rlevel = Value(0.0, unit="dBm", minimum=-150, maximum=55)

    commands: ClassVar[Commands] = {
        "[SENSe]:FREQuency:STARt": start_hz,
        "[SENSe]:FREQuency:STOP": stop_hz,
        "[SENSe]:FREQuency:CENTer": centre,
        "[SENSe]:FREQuency:SPAN": span,
        "[SENSe]:SWEep:POINts": points,
        "[SENSe]:SWEep:TIME": sweep_time,
        "[SENSe]:BANDwidth[:RESolution]": rbw,
        "[SENSe]:BWIDth[:RESolution]": rbw,
        "[SENSe]:BANDwidth[:RESolution]:AUTO": rbw_auto,
        "[SENSe]:BANDwidth:VIDeo": vbw,
        "[SENSe]:POWer[:RF]:ATTenuation": attenuation,
        "[SENSe]:POWer[:RF]:GAIN[:STATe]": preamp,
        "INITiate:CONTinuous": continuous,
        "UNIT:POWer": power_unit,
        "[SENSe]:FREQuency:CENTer:STEP[:INCRement]": frequency_center_step,
        "[SENSe]:DETector[:FUNCtion]": detector,
        "DISPlay:WINDow:TRACe:Y[:SCALe]:RLEVel": display_window_trace_y_rlevel,
    }

    _hertz: Array = np.empty(0)
    """The frequencies of the last sweep."""
    _pieces: Sequence[Array] = ()
    """The levels that the last sweep has reached, piece by piece."""
    _marker = 0
    """The point that the marker is on."""

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        """If the start is set above the stop, or the stop below the start, move the other end to match."""
        super().take_setting(value, setting)
        if self.start_hz > self.stop_hz:
            self.start_hz = self.stop_hz = setting
        # An automatic RBW follows the span. At a span of zero, it stays as it was.
        if self.rbw_auto and self.span:
            self.rbw = min(max(tidy(self.span / _SPAN_TO_RBW), 1.0), _WIDEST_AUTO_RBW_HZ)

    @command("FORMat:TRACe[:DATA]")
    def choose_format(self, kind: Literal["ASCii", "REAL"], bits: int | None = None) -> None:
        self._choose_data_format(kind, bits)

    @command("TRACe[:DATA]?")
    def read_trace(self, _: Literal["TRACE1", "TRACE2", "TRACE3"] = "TRACE1") -> Process[Array]:
        yield from self.latest(free_running=self.continuous)
        self.sent_samples = {"input": self._levels()} if self.power_unit == "DBM" else {}
        return self.transfer(self._levels())

    @command("CALCulate:MARKer[1]:MAXimum")
    def find_peak(self) -> Process[None]:
        levels = yield from self.read_trace()
        self._marker = int(levels.argmax())

    @command("CALCulate:MARKer[1]:X?")
    def marker_frequency(self) -> Process[float]:
        return self._marked(lambda: self._hertz)

    @command("CALCulate:MARKer[1]:Y?")
    def marker_level(self) -> Process[float]:
        return self._marked(self._levels)

    def _marked(self, column: Callable[[], Array]) -> Process[float]:
        """Wait for a sweep, and return the marker's entry in `column()`: its frequency or its level."""
        yield from self.latest(free_running=self.continuous)
        if self._marker >= len(self._levels()):
            raise ScpiError(-230)  # Data corrupt or stale: the sweep has no point at the marker.
        return float(column()[self._marker])

    def _levels(self) -> Array:
        return np.concatenate([np.empty(0), *self._pieces])

    def prepare(self) -> None:
        self._hertz = np.linspace(self.start_hz, self.stop_hz, self.points)
        self._pieces = ()
        if self.fault("wrong_unit"):
            self.power_unit = "DBMV"

    def acquire(self, triggered_s: float) -> Process[None]:
        hertz = self._hertz
        kept = self._pieces = list[Array]()
        return self.record(
            kept, lambda piece: self._detect(hertz)[piece], self.now, self.sweep_time / len(hertz), len(hertz)
        )

    def _detect(self, hertz: Array) -> Any:
        """The level at each frequency: the input's spectral lines, filtered, on top of the noise floor."""
        lines_hz, volts = spectral_lines(self.waveform("input"), self.now)
        milliwatts = 1000 * volts**2 / INPUT_OHMS
        # Loss ahead of the mixer raises both the noise floor and the input level that overloads it.
        loss_db = self.attenuation - (PREAMP_DB if self.preamp else 0)
        power = self._filtered(lines_hz, milliwatts, hertz) + self._noise_floor(len(hertz), loss_db)
        condition = 0
        if milliwatts.sum() > 10 ** ((MIXER_LIMIT_DBM + loss_db) / 10) or self.fault("overload"):
            condition |= OVERLOADED
        if self.fault("uncalibrated"):
            condition |= UNCALIBRATED
        self.set_condition(questionable=condition)
        if self.power_unit == "DBMV":
            power = power * (1000 * INPUT_OHMS)  # Milliwatts into square millivolts.
        return np.round(10 * np.log10(power), 3)

    def _filtered(self, lines_hz: Array, milliwatts: Array, hertz: Array) -> Any:
        """Move each line to the nearest point of a grid, and pass the grid through a Gaussian filter."""
        step = max(hertz[1] - hertz[0], self.rbw / _MOST_BINS_A_BANDWIDTH)
        margin = math.ceil(_FILTER_REACH * self.rbw / step)
        grid = hertz[0] + step * np.arange(-margin, math.ceil(np.ptp(hertz) / step) + margin + 1)
        bin_edges = np.append(grid, grid[-1] + step) - step / 2
        binned, _ = np.histogram(lines_hz, bin_edges, weights=milliwatts)
        # The filter passes half the power at half a bandwidth from its centre.
        response = 0.5 ** ((2 * step * np.arange(-margin, margin + 1) / self.rbw) ** 2)
        return np.interp(hertz, grid, np.convolve(binned, response, "same").clip(0))

    def _noise_floor(self, count: int, loss_db: float) -> Any:
        """The noise at each point, in milliwatts. The video filter makes it a mean of several samples."""
        averaged = 1 + self.rbw / self.vbw
        scatter = self.noise().gamma(averaged, 1 / averaged, count)
        return scatter * self.rbw * 10 ** ((FLOOR_DBM_PER_HZ + loss_db) / 10)

    def finish(self) -> None:
        if np.ptp(self._hertz):
            x, x_unit = self._hertz, "Hz"
        else:  # A span of zero shows one frequency against time.
            x, x_unit = np.linspace(0, self.sweep_time, len(self._hertz)), "s"
        levels = self._levels()
        self.show(x[: len(levels)], x_unit, {"input": levels}, "dBm" if self.power_unit == "DBM" else "dBmV")
