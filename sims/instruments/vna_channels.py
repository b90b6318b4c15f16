"""A network analyser's four channels: the sweep that each makes, and the four traces that it can show."""

import math
from typing import Any, ClassVar

import numpy as np

from sims.instruments.base import Commands, tidy
from sims.instruments.clipping import Clipping, Limits
from sims.instruments.settings import Auto, Coupled
from sims.instruments.vna_segments import DEFAULT_TABLE, Segment, segments
from sims.protocols.scpi import Channels, ScpiError
from sims.protocols.scpi.channels import PerChannel
from sims.protocols.scpi.grammar import forms
from virtual_bus import Value, command
from virtual_bus.model.waveforms import Array

_HERTZ: dict[str, Any] = {"unit": "Hz", "minimum": 300e3, "maximum": 3e9}
_TOP_HZ = {"E5061A": 1.5e9}
_DBM: dict[str, Any] = {"unit": "dBm", "minimum": -45, "maximum": 10}
_POWERS = ("power", "start_power", "stop_power")
_UNATTENUATED_DBM = (-5, 10)
_BANDWIDTHS = (10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 10e3, 30e3)
# The ways to split the display. Digits are panes, and "_" starts a new row: D12_33 has two panes above one.
_LAYOUTS = (
    "D1",
    "D12",
    "D1_2",
    "D112",
    "D1_1_2",
    "D123",
    "D1_2_3",
    "D12_33",
    "D11_23",
    "D13_23",
    "D12_13",
    "D1234",
    "D1_2_3_4",
    "D12_34",
)


class VnaChannels(Clipping):
    channel = Channels(1, 2, 3, 4)
    number = Channels(1, 2, 3, 4)
    """The numbers of a channel's traces."""
    active = Value(1, minimum=1, maximum=4)
    """The channel that a trigger sweeps."""
    # A bench may set the ends of a sweep below the product's band. A command cannot.
    start_hz = channel.value(300e3, unit="Hz", minimum=1, maximum=3e9)
    stop_hz = channel.value(3e9, unit="Hz", minimum=1, maximum=3e9)
    cw_hz = channel.value(300e3, **_HERTZ)
    """The frequency of a power sweep."""
    start_power = channel.value(-5.0, **_DBM)
    stop_power = channel.value(0.0, **_DBM)
    segment_table = channel.value(DEFAULT_TABLE)
    points = channel.value(201, minimum=2, maximum=1601)
    spacing = channel.value("LINear", choices=("LINear", "LOGarithmic", "SEGMent", "POWer"))
    bandwidth = channel.value(30e3, unit="Hz", minimum=10, maximum=30e3)
    # The default is the automatic sweep time of the other defaults: 201 points / 30 kHz.
    sweep_time = channel.value(0.0067, unit="s", minimum=1e-6, maximum=1e5)
    sweep_time_auto = PerChannel(channel, Auto(sweep_time))
    continuous = channel.value(True)
    selected = channel.value(1, minimum=1, maximum=4)
    """The trace that each channel's CALCulate commands refer to."""
    traces = Value[dict[str, dict[str, str]]]({})
    """The parameter and the format of each trace that has been used. Channel 1's trace 2 is under "1.2"."""

    trace_count = channel.value(1, minimum=1, maximum=4)

    # No result depends on the settings in this block, because the analyser is ideal, and the device under
    # test is linear and free of noise.
    correction = channel.value(True)
    power = channel.value(0.0, **_DBM)
    attenuation = channel.value(0, unit="dB", minimum=0, maximum=40, resolution=10)
    averaging = channel.value(False)
    averages = channel.value(16, minimum=1, maximum=999)
    split = channel.value("D1", choices=_LAYOUTS)
    layout = Value("D1", choices=_LAYOUTS)
    display = Value(True)

    centre_hz = PerChannel(
        channel,
        Coupled(0.0, write=lambda self, hertz, channel: self.ends_for_centre(hertz, channel), unit="Hz"),
        lambda self, channel: (self.start_hz[channel] + self.stop_hz[channel]) / 2,
    )
    span_hz = PerChannel(
        channel,
        Coupled(0.0, write=lambda self, hertz, channel: self.ends_for_span(hertz, channel), unit="Hz"),
        lambda self, channel: self.stop_hz[channel] - self.start_hz[channel],
    )

    clipped: ClassVar[tuple[str, ...]] = (
        *("start_hz", "stop_hz", "centre_hz", "span_hz", "cw_hz", "points", "bandwidth", "sweep_time"),
        *("attenuation", "averages", "trace_count", *_POWERS),
    )
    commands: ClassVar[Commands] = {
        "SENSe{channel}:FREQuency:STARt": start_hz,
        "SENSe{channel}:FREQuency:STOP": stop_hz,
        "SENSe{channel}:FREQuency:CENTer": centre_hz,
        "SENSe{channel}:FREQuency:SPAN": span_hz,
        "SENSe{channel}:FREQuency[:CW]": cw_hz,
        "SENSe{channel}:FREQuency:FIXed": cw_hz,
        "SENSe{channel}:SEGMent:DATA": segment_table,
        "SENSe{channel}:SWEep:POINts": points,
        "SENSe{channel}:SWEep:TYPE": spacing,
        "SENSe{channel}:SWEep:TIME[:DATA]": sweep_time,
        "SENSe{channel}:SWEep:TIME:AUTO": sweep_time_auto,
        "SENSe{channel}:BANDwidth[:RESolution]": bandwidth,
        "SENSe{channel}:BWIDth[:RESolution]": bandwidth,
        "INITiate{channel}:CONTinuous": continuous,
        "SENSe{channel}:CORRection:STATe": correction,
        "SENSe{channel}:AVERage[:STATe]": averaging,
        "SENSe{channel}:AVERage:COUNt": averages,
        "SOURce{channel}:POWer[:LEVel][:IMMediate][:AMPLitude]": power,
        "SOURce{channel}:POWer:STARt": start_power,
        "SOURce{channel}:POWer:STOP": stop_power,
        "SOURce{channel}:POWer:ATTenuation": attenuation,
        "CALCulate{channel}:PARameter:COUNt": trace_count,
        "DISPlay:WINDow{channel}:SPLit": split,
        "DISPlay:SPLit": layout,
        "DISPlay:ENABle": display,
    }

    @property
    def band(self) -> Limits:
        return _HERTZ["minimum"], _TOP_HZ.get(self.product, _HERTZ["maximum"])

    def limits(self, name: str, channel: int) -> Limits:
        if name in ("start_hz", "stop_hz", "centre_hz", "cw_hz"):
            return self.band
        if name == "span_hz":
            return 0, self.band[1] - self.band[0]
        if name in _POWERS:
            low, high = _UNATTENUATED_DBM
            return low - self.attenuation[channel], high - self.attenuation[channel]
        if name == "sweep_time":
            return self.points[channel] / self.bandwidth[channel], type(self).sweep_time.template.maximum
        return super().limits(name, channel)

    def report_clipping(self, name: str, limit: str) -> None:
        """The analyser takes the nearest limit and queues no error, so only the log shows it."""
        self.note(f"{name} was out of range, and is now at its {limit} limit")

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        channel = self.channel_numbers.get(value, 1)
        match value.attribute.removesuffix(str(channel)):
            case "bandwidth":
                super().take_setting(value, min(_BANDWIDTHS, key=lambda step: abs(math.log(step / setting))))
            case "segment_table":
                segments(setting, self.band, self.bandwidth[channel])  # This refuses a malformed table.
                super().take_setting(value, setting)
            case _:
                super().take_setting(value, setting)
        self.fit_settings()

    def carry_along(self, changed: Value[Any]) -> None:
        """If the start is set above the stop, or the stop below the start, the other end moves to match."""
        super().carry_along(changed)
        channel = self.channel_numbers.get(changed, 1)
        start, stop = (self.declared_value(name, channel) for name in ("start_hz", "stop_hz"))
        if changed in (start, stop) and start.read(self) > stop.read(self):
            (stop if changed is start else start).write(self, changed.read(self))

    def ends_for_centre(self, centre: float, channel: int) -> dict[str, float]:
        return self._ends(centre, abs(self.span_hz[channel]))

    def ends_for_span(self, span: float, channel: int) -> dict[str, float]:
        low, high = self.band
        return self._ends(min(max(self.centre_hz[channel], low + span / 2), high - span / 2), span)

    def _ends(self, centre: float, span: float) -> dict[str, float]:
        """Both ends of a sweep. The span shrinks if either end would lie outside the analyser's band."""
        low, high = self.band
        half = min(span / 2, centre - low, high - centre)
        if half < 0:
            raise ScpiError(-222)  # Data out of range.
        return {"start_hz": centre - half, "stop_hz": centre + half}

    def fit_settings(self) -> None:
        """Bring each setting within the limits that the product and the other settings give it."""
        for channel in self.channel:
            if self.sweep_time_auto[channel]:
                self.sweep_time[channel] = tidy(self.points[channel] / self.bandwidth[channel])
            self.stop_hz[channel] = min(self.stop_hz[channel], self.band[1])
            for name in ("sweep_time", *_POWERS):
                settings = getattr(self, name)
                low, high = map(tidy, self.limits(name, channel))
                if not (low <= settings[channel] <= high or self.holds_bench_setting(f"{name}{channel}")):
                    settings[channel] = min(max(settings[channel], low), high)

    def _segments(self, channel: int) -> list[Segment]:
        return segments(self.segment_table[channel], self.band, self.bandwidth[channel])

    @command("SENSe{channel}:SEGMent:SWEep:POINts?")
    def segment_points(self, channel: int) -> int:
        return sum(segment.points for segment in self._segments(channel))

    @command("SENSe{channel}:SEGMent:SWEep:TIME?")
    def segment_time(self, channel: int) -> float:
        return sum(segment.duration_s for segment in self._segments(channel))

    def duration_s(self, channel: int) -> float:
        return self.segment_time(channel) if self.spacing[channel] == "SEGMent" else self.sweep_time[channel]

    def frequencies(self, channel: int) -> Array:
        if self.spacing[channel] == "SEGMent":
            rows = self._segments(channel)
            return np.concatenate([np.linspace(row.start_hz, row.stop_hz, row.points) for row in rows])
        if self.spacing[channel] == "POWer":
            return np.full(self.points[channel], self.cw_hz[channel])
        space = np.geomspace if self.spacing[channel] == "LOGarithmic" else np.linspace
        return np.asarray(space(self.start_hz[channel], self.stop_hz[channel], self.points[channel]))

    def stimulus_of(self, channel: int) -> Array:
        """What is swept: the power in dBm for a power sweep, and otherwise the frequency."""
        if self.spacing[channel] == "POWer":
            return np.linspace(self.start_power[channel], self.stop_power[channel], self.points[channel])
        return self.frequencies(channel)

    def trace_of(self, channel: int, number: int | None = None) -> dict[str, str]:
        """The parameter and the format of one of a channel's traces, by default the selected one."""
        key = f"{channel}.{number or self.selected[channel]}"
        return self.traces.setdefault(key, {"parameter": "S11", "format": "MLOGarithmic"})

    @command("CALCulate{channel}:PARameter{number}:SELect")
    def select(self, channel: int, number: int) -> None:
        if number > self.trace_count[channel]:
            raise ScpiError(-221, "Settings conflict;CALC:PAR:COUN does not include this trace")
        self.selected[channel] = number

    @command("CALCulate{channel}:PARameter{number}:DEFine?")
    def definition(self, channel: int, number: int) -> str:
        return self.trace_of(channel, number)["parameter"]

    @command("CALCulate{channel}[:SELected]:FORMat?")
    def chosen_format(self, channel: int) -> str:
        return forms(self.trace_of(channel)["format"])[0]  # The short form, as in MLOG.

    @command("DISPlay:WINDow{channel}:ACTivate")
    def activate(self, channel: int) -> None:
        self.active = channel

    @command("DISPlay:WINDow{channel}:TRACe{number}:Y[:SCALe]:AUTO")
    def autoscale(self, channel: int, number: int) -> None:
        """There is nothing to do, since the scale of the screen does not change the data."""

    @command("SENSe{channel}:AVERage:CLEar")
    def restart_averaging(self, channel: int) -> None:
        """There is nothing to do, since a sweep has no noise."""
