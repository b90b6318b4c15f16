"""The model `spectrum-analyser`: its sweep, its noise floor and its marker."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from sims.instruments.base import tidy
from sims.instruments.cycles import spectral_lines
from sims.instruments.spectrum_detectors import detected, noise_in_filter, resolves
from sims.instruments.spectrum_settings import HERTZ, INPUT_OHMS, UNITS, SpectrumSettings
from sims.protocols.scpi import ReplyFormats, ScpiError
from virtual_bus import Process, Value, command
from virtual_bus.model.waveforms import Array, Waveform

_FLOOR_DBM_PER_HZ = -150
_PREAMP_DB = 20
_MIXER_LIMIT_DBM = 10
_OVERLOADED = 8  # The questionable condition's bits for power and calibration (SCPI-99 vol. 1, 9.4).
_UNCALIBRATED = 256


def _beyond_the_last_line(lines_hz: Array, milliwatts: Array, hertz: float) -> float:
    """The most power that a harmonic at `hertz` can have if it lies above all the known lines, or else 0.

    The harmonics of a jump fall off most slowly of all, with the square of their frequency.
    """
    if not len(lines_hz) or hertz <= lines_hz[-1]:
        return 0
    upper = slice(len(lines_hz) // 2, None)
    return float(np.max(milliwatts[upper] * (lines_hz[upper] / hertz) ** 2))


class SpectrumAnalyser(SpectrumSettings):
    """A swept spectrum analyser, which follows the Agilent E4408B."""

    default_name = "analyser"
    main_values = ("input", "centre", "span", "rbw", "sweep_time", "acquisition")
    identity = "otdp-sim,spectrum-analyser,SIM001,1.0"
    input_impedance = 50
    products: ClassVar = {
        "E4408B": "Hewlett-Packard, E4408B, US00000001, A.14.06",
        "E4407B": "Hewlett-Packard, E4407B, US00000001, A.14.06",
    }
    reply_formats = ReplyFormats(real="%+.11E", exponent_digits=3, integer="%+d", error_code="%+d")
    error_queue_length = 30
    faults: ClassVar = {
        "overload": "The sweep sets bit 3 of the questionable condition, as for too strong an input.",
        "uncalibrated": "The sweep sets bit 8 of the questionable condition.",
        "wrong_unit": "Before the sweep, someone chooses dBmV on the front panel.",
    }

    _hertz: Array = np.empty(0)
    """The frequencies of the last sweep."""
    _pieces: Sequence[Array] = ()
    """The levels that the last sweep has reached, piece by piece."""
    _marker: int | None = None
    """The point that the marker is on, or None for the middle of the sweep."""

    def reset(self) -> None:
        super().reset()
        self._pieces = ()
        self._marker = None

    @command("SYSTem:PRESet")
    def preset(self) -> None:
        self.abort_operations()
        self.reset()

    @command("FORMat[:TRACe][:DATA]")
    def choose_format(self, kind: Literal["ASCii", "REAL", "INTeger"], bits: int | None = None) -> None:
        if kind == "INTeger":
            if bits not in (None, 32):
                raise ScpiError(-224)  # Illegal parameter value.
            bits = 32
        self._choose_data_format(kind, bits)

    @command("FORMat:TRACe[:DATA]?")
    def chosen_format(self) -> str:
        return self._chosen_data_format()

    def _swept(self, number: int = 1) -> Process[Array]:
        """Wait for a sweep, and return the levels of a trace in dBm."""
        if self.trace_mode[number] != "WRITe":
            self.cannot_simulate(f"TRACe{number}:MODE {self.trace_mode[number]}")
        if self.averaging:
            self.cannot_simulate("trace averaging")
        yield from self.latest(free_running=self.continuous)
        return self._levels()

    def _in_unit(self, dbm: Array) -> Array:
        return np.asarray(UNITS[self.power_unit].convert(dbm))

    @command("TRACe[:DATA]?")
    def read_trace(self, name: Literal["TRACE1", "TRACE2", "TRACE3"] = "TRACE1") -> Process[Array]:
        dbm = yield from self._swept(int(name[-1]))
        self.sent_samples = {"input": dbm} if self.power_unit == "DBM" else {}
        points, unit = self._axis()
        self.sent_axes = {"input": (unit, points)}
        # Integers are thousandths of a dBm, whatever the unit is.
        return self.transfer(1000 * dbm if self._data_format.kind == "INT" else self._in_unit(dbm))

    @command("CALCulate:MARKer[1]:MAXimum")
    def find_peak(self) -> Process[None]:
        self._marker = int(self.transfer((yield from self._swept())).argmax())
        self.marker_on = True

    @command("CALCulate:MARKer[1]:MINimum")
    def find_trough(self) -> Process[None]:
        self._marker = int(self.transfer((yield from self._swept())).argmin())
        self.marker_on = True

    @command("CALCulate:MARKer[1]:X")
    def place_marker(self, hertz: Annotated[float, Value(0.0, **HERTZ)]) -> None:
        if not self.span:
            self.cannot_simulate("placing a marker in zero span")
        self._marker = int(np.abs(np.linspace(self.start_hz, self.stop_hz, self.points) - hertz).argmin())
        self.marker_on = True

    @command("CALCulate:MARKer[1][:SET]:CENTer")
    def centre_on_marker(self) -> Process[None]:
        point = yield from self._marked()
        self.take_setting(SpectrumAnalyser.centre, float(self._hertz[point]))
        self._marker = None

    @command("CALCulate:MARKer[1]:X?")
    def marker_position(self) -> Process[float]:
        point = yield from self._marked()
        x, _ = self._axis()
        return float(x[point])

    @command("CALCulate:MARKer[1]:Y?")
    def marker_level(self) -> Process[float]:
        point = yield from self._marked()
        return float(self._in_unit(self._levels())[point])

    def _marked(self) -> Process[int]:
        """Wait for a sweep, and return the point that the marker is on."""
        if self.marker_mode != "POSition":
            self.cannot_simulate(f"CALCulate:MARKer:MODE {self.marker_mode}")
        levels = yield from self._swept()
        point = len(self._hertz) // 2 if self._marker is None else self._marker
        if point >= len(levels):
            raise ScpiError(-230)  # Data corrupt or stale: the sweep has no point at the marker.
        return point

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
        """The level at each frequency: the input's spectral lines, filtered, on top of the noise."""
        signal = self.waveform("input")
        lines_hz, volts = spectral_lines(signal, self.now)
        milliwatts = 1000 * volts**2 / INPUT_OHMS
        # Loss ahead of the mixer raises both the noise floor and the input level that overloads it.
        loss_db = self.attenuation - (_PREAMP_DB if self.preamp else 0)
        in_span = (lines_hz >= hertz[0]) & (lines_hz <= hertz[-1])
        if self.detector == "AVERage" and not resolves(hertz, self.rbw) and milliwatts[in_span].any():
            self.cannot_simulate("the AVERage detector with points more than half the RBW apart")
        floor = self.rbw * 10 ** ((_FLOOR_DBM_PER_HZ + loss_db) / 10)
        if _beyond_the_last_line(lines_hz, milliwatts, hertz[0]) > floor:
            self.cannot_simulate(f"a sweep above the input's first {len(lines_hz)} harmonics")
        power = detected(lines_hz, milliwatts, hertz, self.rbw, self.detector)
        power += self._noise_power(signal, hertz, floor)
        condition = 0
        if milliwatts.sum() > 10 ** ((_MIXER_LIMIT_DBM + loss_db) / 10) or self.fault("overload"):
            condition |= _OVERLOADED
        if self.sweep_time < tidy(self.settling_s) or self.fault("uncalibrated"):
            condition |= _UNCALIBRATED
        self.set_condition(questionable=condition)
        return np.round(10 * np.log10(power), 3)

    def _noise_power(self, signal: Waveform, hertz: Array, floor: float) -> Any:
        """The input's noise plus the analyser's own `floor` at each point, in milliwatts."""
        if replace(signal, noises=()) != signal.clean():
            self.cannot_simulate("the spectrum of noise that has passed through a formula")
        mean = floor + 1000 * noise_in_filter(signal.noises, hertz, self.rbw) / INPUT_OHMS
        averaged = 1 + self.rbw / self.vbw  # The video filter makes each point a mean of this many samples.
        return mean * self.noise().gamma(averaged, 1 / averaged, len(hertz))

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        return {
            "centre_hz": self.centre,
            "span_hz": self.span,
            "rbw_hz": self.rbw,
            "vbw_hz": self.vbw,
            "reference_level_dbm": self.display_window_trace_y_rlevel,
            "attenuation_db": self.attenuation,
            "preamp_enabled": self.preamp,
            "points": self.points,
            "detector": "peak" if self.detector == "POSitive" else self.detector.lower(),
        }

    def _axis(self) -> tuple[Array, str]:
        """The last sweep's horizontal axis and its unit. A span of zero shows one frequency against time."""
        if len(self._hertz) and np.ptp(self._hertz):
            return self._hertz, "Hz"
        return np.linspace(0, self.sweep_time, len(self._hertz)), "s"

    def finish(self) -> None:
        x, x_unit = self._axis()
        levels = self._in_unit(self._levels())
        self.show(x[: len(levels)], x_unit, {"input": levels}, UNITS[self.power_unit].symbol)
