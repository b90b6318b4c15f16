"""The model `spectrum-analyser`: its settings, its sweep and noise floor, and its marker."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands, terminal, tidy
from sims.instruments.cycles import spectral_lines
from sims.instruments.former_values import FormerAnalyserValues
from sims.instruments.settings import Auto, Coupled
from sims.instruments.spectrum_detectors import detected, resolves
from sims.protocols.scpi import Channels, ReplyFormats, ScpiError
from sims.protocols.scpi.data import for_commands, widened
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
_SPAN_TO_RBW = 106
_BANDWIDTHS_HZ = (*(step * 10.0**decade for decade in range(7) for step in (1, 3)), 5e6)
_ATTENUATOR_STEP_DB = 5
_LEAST_SWEPT_POINTS = 101
_FASTEST_HZ_PER_S = 100e9
_SHORTEST_SWEEP_S = 4e-3
_SETTLING = 2.5
"""A sweep must stay within one RBW for this long, in units of 1 / bandwidth."""
_TRACE_MODES = ("WRITe", "MAXHold", "MINHold", "VIEW", "BLANk")
_HERTZ: dict[str, Any] = {"unit": "Hz", "minimum": 0, "maximum": TOP_HZ}


class _Unit(NamedTuple):
    symbol: str
    convert: Callable[[Array], Any]
    """Turns levels in dBm into this unit."""


_DBMV_AT_0_DBM = round(10 * math.log10(1000 * INPUT_OHMS), 3)
_UNITS = {
    "DBM": _Unit("dBm", lambda dbm: dbm),
    "DBMV": _Unit("dBmV", lambda dbm: dbm + _DBMV_AT_0_DBM),
    "DBUV": _Unit("dBµV", lambda dbm: dbm + _DBMV_AT_0_DBM + 60),
    "W": _Unit("W", lambda dbm: 10 ** (dbm / 10) / 1000),
    "V": _Unit("V", lambda dbm: np.sqrt(INPUT_OHMS * 10 ** (dbm / 10) / 1000)),
}


def _nearest_bandwidth(hertz: float) -> float:
    return min(_BANDWIDTHS_HZ, key=lambda each: abs(math.log(each / hertz)))


def _around(centre: float, span: float) -> dict[str, float]:
    """The two ends of a sweep. The span shrinks until both lie within the analyser's range."""
    half = min(span / 2, centre, TOP_HZ - centre)
    return {"start_hz": centre - half, "stop_hz": centre + half}


class SpectrumAnalyser(Acquirer, FormerAnalyserValues):
    """A swept spectrum analyser, which follows the Agilent E4408B."""

    default_name = "analyser"
    main_values = ("input", "centre", "span", "rbw", "sweep_time", "acquisition")
    identity = "otdp-sim,spectrum-analyser,SIM001,1.0"
    products: ClassVar = {
        "E4408B": "Hewlett-Packard, E4408B, US00000001, A.14.06",
        "E4407B": "Hewlett-Packard, E4407B, US00000001, A.14.06",
    }
    reply_formats = ReplyFormats(real="%+.11E", exponent_digits=3, integer="%+d", error_code="%+d")
    error_queue_length = 30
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
    sweep_time = Value(TOP_HZ / _FASTEST_HZ_PER_S, unit="s", minimum=1e-6, maximum=4000)
    sweep_time_auto = Auto(sweep_time)
    rbw = Value(3e6, unit="Hz", minimum=1, maximum=5e6)
    rbw_auto = Auto(rbw)
    vbw = widened(Value(3e6, unit="Hz", minimum=1, maximum=3e6), 1, 5e6)
    vbw_auto = Auto(vbw)
    continuous = Value(True)
    preamp = Value(False)
    attenuation = Value(10.0, unit="dB", minimum=0, maximum=65)
    attenuation_auto = Auto(attenuation)
    power_unit = Value("DBM", choices=tuple(_UNITS))
    detector = Value("POSitive", choices=("POSitive", "NEGative", "SAMPle", "AVERage", "RMS"))
    display_window_trace_y_rlevel = Value(0.0, unit="dBm", minimum=-150, maximum=55)
    frequency_center_step = Value(1e6, **_HERTZ)
    averaging = Value(False)
    averages = Value(100, minimum=1, maximum=8192)
    number = Channels(1, 2, 3)
    trace_mode = number.value("BLANk", choices=_TRACE_MODES)
    trace_mode1 = Value("WRITe", choices=_TRACE_MODES)
    marker_on = Value(False)
    marker_mode = Value("POSition", choices=("POSition", "DELTa", "BAND", "SPAN"))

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
        "[SENSe]:BWIDth[:RESolution]:AUTO": rbw_auto,
        "[SENSe]:BANDwidth:VIDeo": vbw,
        "[SENSe]:BWIDth:VIDeo": vbw,
        "[SENSe]:BANDwidth:VIDeo:AUTO": vbw_auto,
        "[SENSe]:BWIDth:VIDeo:AUTO": vbw_auto,
        "[SENSe]:SWEep:TIME:AUTO": sweep_time_auto,
        "[SENSe]:POWer[:RF]:ATTenuation:AUTO": attenuation_auto,
        "[SENSe]:AVERage[:STATe]": averaging,
        "[SENSe]:AVERage:COUNt": averages,
        "TRACe{number}:MODE": trace_mode,
        "CALCulate:MARKer[1]:STATe": marker_on,
        "CALCulate:MARKer[1]:MODE": marker_mode,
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
    _marker: int | None = None
    """The point that the marker is on, or None for the middle of the sweep."""

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        """Round a setting to the analyser's steps, and bring the settings that are coupled to it in line."""
        if value is SpectrumAnalyser.rbw:
            setting = _nearest_bandwidth(setting)
            if setting < self._narrowest_rbw_hz:
                raise ScpiError(-222)  # Data out of range.
        elif value is SpectrumAnalyser.vbw:
            setting = _nearest_bandwidth(setting)
        elif value is SpectrumAnalyser.attenuation:
            setting = float(_ATTENUATOR_STEP_DB * math.ceil(setting / _ATTENUATOR_STEP_DB))
        elif value is SpectrumAnalyser.points and self.span and setting < _LEAST_SWEPT_POINTS:
            raise ScpiError(-222)
        elif value is SpectrumAnalyser.preamp and setting and self.product == "E4408B":
            raise ScpiError(-241)  # Hardware missing.
        super().take_setting(value, setting)
        self.fit_settings()

    def carry_along(self, changed: Value[Any]) -> None:
        """If the start is set above the stop, or the stop below the start, the other end moves to match."""
        super().carry_along(changed)
        if changed.attribute in ("start_hz", "stop_hz") and self.start_hz > self.stop_hz:
            other = "stop_hz" if changed.attribute == "start_hz" else "start_hz"
            setattr(self, other, changed.read(self))

    @property
    def _narrowest_rbw_hz(self) -> float:
        return 100.0 if self.product == "E4408B" else 1.0

    @property
    def _settling_s(self) -> float:
        """The shortest sweep in which the filters settle at each frequency."""
        return _SETTLING * self.span / (self.rbw * min(self.rbw, self.vbw))

    def fit_settings(self) -> None:
        if self.span:  # At a span of zero, the automatic RBW and sweep time stay as they were.
            if not self.holds_bench_setting("points"):
                self.points = max(self.points, _LEAST_SWEPT_POINTS)
            if self.rbw_auto:
                wanted = min(max(self.span / _SPAN_TO_RBW, self._narrowest_rbw_hz), _WIDEST_AUTO_RBW_HZ)
                self.rbw = _nearest_bandwidth(wanted)
        if self.vbw_auto:
            self.vbw = min(self.rbw, for_commands(SpectrumAnalyser.vbw).maximum)
        if self.sweep_time_auto and self.span:
            needed_s = max(self._settling_s, self.span / _FASTEST_HZ_PER_S, _SHORTEST_SWEEP_S)
            self.sweep_time = tidy(min(needed_s, SpectrumAnalyser.sweep_time.maximum))
        if self.attenuation_auto:  # It keeps a signal at the reference level to -10 dBm at the mixer.
            steps = math.ceil((self.display_window_trace_y_rlevel + 10) / _ATTENUATOR_STEP_DB)
            self.attenuation = float(max(10, _ATTENUATOR_STEP_DB * steps))

    def reset(self) -> None:
        super().reset()
        self._pieces = ()
        self._marker = None

    @command("SYSTem:PRESet")
    def preset(self) -> None:
        self.abort_operations()
        self.reset()

    @command("[SENSe]:FREQuency:SPAN:FULL")
    def full_span(self) -> None:
        self.start_hz, self.stop_hz = 0.0, TOP_HZ
        self.fit_settings()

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
        return np.asarray(_UNITS[self.power_unit].convert(dbm))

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
    def place_marker(self, hertz: Annotated[float, Value(0.0, **_HERTZ)]) -> None:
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
        """The level at each frequency: the input's spectral lines, filtered, on top of the noise floor."""
        lines_hz, volts = spectral_lines(self.waveform("input"), self.now)
        milliwatts = 1000 * volts**2 / INPUT_OHMS
        # Loss ahead of the mixer raises both the noise floor and the input level that overloads it.
        loss_db = self.attenuation - (PREAMP_DB if self.preamp else 0)
        in_span = (lines_hz >= hertz[0]) & (lines_hz <= hertz[-1])
        if self.detector == "AVERage" and not resolves(hertz, self.rbw) and milliwatts[in_span].any():
            self.cannot_simulate("the AVERage detector with points more than half the RBW apart")
        power = detected(lines_hz, milliwatts, hertz, self.rbw, self.detector)
        power += self._noise_floor(len(hertz), loss_db)
        condition = 0
        if milliwatts.sum() > 10 ** ((MIXER_LIMIT_DBM + loss_db) / 10) or self.fault("overload"):
            condition |= OVERLOADED
        if self.sweep_time < tidy(self._settling_s) or self.fault("uncalibrated"):
            condition |= UNCALIBRATED
        self.set_condition(questionable=condition)
        return np.round(10 * np.log10(power), 3)

    def _noise_floor(self, count: int, loss_db: float) -> Any:
        """The noise at each point, in milliwatts. The video filter makes it a mean of several samples."""
        averaged = 1 + self.rbw / self.vbw
        scatter = self.noise().gamma(averaged, 1 / averaged, count)
        return scatter * self.rbw * 10 ** ((FLOOR_DBM_PER_HZ + loss_db) / 10)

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
        }

    def _axis(self) -> tuple[Array, str]:
        """The last sweep's horizontal axis and its unit. A span of zero shows one frequency against time."""
        if len(self._hertz) and np.ptp(self._hertz):
            return self._hertz, "Hz"
        return np.linspace(0, self.sweep_time, len(self._hertz)), "s"

    def finish(self) -> None:
        x, x_unit = self._axis()
        levels = self._in_unit(self._levels())
        self.show(x[: len(levels)], x_unit, {"input": levels}, _UNITS[self.power_unit].symbol)
