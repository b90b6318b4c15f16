"""A spectrum analyser's settings: their limits and steps, and how the automatic ones follow the others."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands, terminal, tidy
from sims.instruments.settings import Auto, Coupled
from sims.protocols.scpi import Channels, ScpiError
from sims.protocols.scpi.data import for_commands, widened
from virtual_bus import Value, command
from virtual_bus.model.waveforms import Array

INPUT_OHMS = 50
_TOP_HZ = 26.5e9
_WIDEST_AUTO_RBW_HZ = 3e6
# The automatic resolution bandwidth (RBW) is the span divided by this.
_SPAN_TO_RBW = 106
_BANDWIDTHS_HZ = (*(step * 10.0**decade for decade in range(7) for step in (1, 3)), 5e6)
_ATTENUATOR_STEP_DB = 5
_LEAST_SWEPT_POINTS = 101
_FASTEST_HZ_PER_S = 100e9
_SHORTEST_SWEEP_S = 4e-3
_SETTLING = 2.5
"""For the filters to settle, a sweep must take this many times 1 / min(RBW, VBW) to cross one RBW.

VBW is the video bandwidth.
"""
_TRACE_MODES = ("WRITe", "MAXHold", "MINHold", "VIEW", "BLANk")
HERTZ: dict[str, Any] = {"unit": "Hz", "minimum": 0, "maximum": _TOP_HZ}


class _Unit(NamedTuple):
    symbol: str
    convert: Callable[[Array], Any]
    """Turns levels in dBm into this unit."""


_DBMV_AT_0_DBM = round(10 * math.log10(1000 * INPUT_OHMS), 3)
UNITS = {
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
    half = min(span / 2, centre, _TOP_HZ - centre)
    return {"start_hz": centre - half, "stop_hz": centre + half}


class SpectrumSettings(Acquirer):
    input = terminal()
    start_hz = Value(0.0, **HERTZ)
    stop_hz = Value(_TOP_HZ, **HERTZ)
    centre: Value[float] = Coupled(
        _TOP_HZ / 2,
        read=lambda self: (self.start_hz + self.stop_hz) / 2,
        write=lambda self, hertz: _around(hertz, self.span),
        **HERTZ,
    )
    span: Value[float] = Coupled(
        _TOP_HZ,
        read=lambda self: tidy(self.stop_hz - self.start_hz),
        write=lambda self, hertz: _around(self.centre, hertz),
        **HERTZ,
    )
    points = Value(401, minimum=2, maximum=8192)
    sweep_time = Value(_TOP_HZ / _FASTEST_HZ_PER_S, unit="s", minimum=1e-6, maximum=4000)
    sweep_time_auto = Auto(sweep_time)
    rbw = Value(3e6, unit="Hz", minimum=1, maximum=5e6)
    rbw_auto = Auto(rbw)
    vbw = widened(Value(3e6, unit="Hz", minimum=1, maximum=3e6), 1, 5e6)
    vbw_auto = Auto(vbw)
    continuous = Value(True)
    preamp = Value(False)
    attenuation = Value(10.0, unit="dB", minimum=0, maximum=65)
    attenuation_auto = Auto(attenuation)
    power_unit = Value("DBM", choices=tuple(UNITS))
    detector = Value("POSitive", choices=("POSitive", "NEGative", "SAMPle", "AVERage", "RMS"))
    display_window_trace_y_rlevel = Value(0.0, unit="dBm", minimum=-150, maximum=55)
    frequency_center_step = Value(1e6, **HERTZ)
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

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        """Round a setting to the analyser's steps, and bring the settings that are coupled to it in line."""
        if value is SpectrumSettings.rbw:
            setting = _nearest_bandwidth(setting)
            if setting < self._narrowest_rbw_hz:
                raise ScpiError(-222)  # Data out of range.
        elif value is SpectrumSettings.vbw:
            setting = _nearest_bandwidth(setting)
        elif value is SpectrumSettings.attenuation:
            setting = float(_ATTENUATOR_STEP_DB * math.ceil(setting / _ATTENUATOR_STEP_DB))
        elif value is SpectrumSettings.points and self.span and setting < _LEAST_SWEPT_POINTS:
            raise ScpiError(-222)
        elif value is SpectrumSettings.preamp and setting and self.product == "E4408B":
            raise ScpiError(-241)  # Hardware missing.
        super().take_setting(value, setting)
        self.fit_settings()

    def carry_along(self, changed: Value[Any]) -> None:
        """If the start is set above the stop, or the stop below the start, the other end moves to match."""
        super().carry_along(changed)
        if changed.attribute in ("start_hz", "stop_hz") and self.start_hz > self.stop_hz:
            other = "stop_hz" if changed.attribute == "start_hz" else "start_hz"
            setattr(self, other, changed.read(self))

    def value_was_set(self, name: str) -> None:
        """Turn AUTO off for a video bandwidth, sweep time or attenuation that the bench has set.

        AUTO returns when the bench clears that setting. An AUTO that the bench has set itself is left alone.
        """
        super().value_was_set(name)
        if name in ("vbw", "sweep_time", "attenuation") and not self.is_set(f"{name}_auto"):
            setattr(self, f"{name}_auto", not self.is_set(name))

    @property
    def _narrowest_rbw_hz(self) -> float:
        return 100.0 if self.product == "E4408B" else 1.0

    @property
    def settling_s(self) -> float:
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
            self.vbw = min(self.rbw, for_commands(SpectrumSettings.vbw).maximum)
        if self.sweep_time_auto and self.span:
            needed_s = max(self.settling_s, self.span / _FASTEST_HZ_PER_S, _SHORTEST_SWEEP_S)
            self.sweep_time = tidy(min(needed_s, SpectrumSettings.sweep_time.maximum))
        if self.attenuation_auto:  # A signal at the reference level must reach the mixer at -10 dBm or less.
            steps = math.ceil((self.display_window_trace_y_rlevel + 10) / _ATTENUATOR_STEP_DB)
            self.attenuation = float(max(10, _ATTENUATOR_STEP_DB * steps))

    @command("[SENSe]:FREQuency:SPAN:FULL")
    def full_span(self) -> None:
        self.start_hz, self.stop_hz = 0.0, _TOP_HZ
        self.fit_settings()
