"""A network analyser's markers. Each trace has nine, and the commands act on those of the selected trace."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np

from sims.instruments import vna_search
from sims.instruments.base import Commands
from sims.instruments.vna_channels import VnaChannels
from sims.protocols.scpi import Channels, ScpiError, data
from virtual_bus import Process, Value, command
from virtual_bus.model.waveforms import Array

_MARKER = "CALCulate{channel}[:SELected]:MARKer{marker}"
_SEARCHES = ("MAXimum", "MINimum", "PEAK", "LPEak", "RPEak", "TARGet", "LTARget", "RTARget")
_SETTINGS: dict[str, Value[Any]] = {
    "on": Value(False),
    "discrete": Value(False),
    "search": Value("MAXimum", choices=_SEARCHES),
    "tracking": Value(False),
    "target": Value(0.0, minimum=-5e8, maximum=5e8),
    "transition": Value("BOTH", choices=("POSitive", "NEGative", "BOTH")),
    "excursion": Value(3.0, minimum=0, maximum=5e8),
    "polarity": Value("POSitive", choices=("POSitive", "NEGative", "BOTH")),
    "shows_bandwidth": Value(False),
    "threshold": Value(-3.0, minimum=-5e8, maximum=5e8),
}
_SIGNS = {"POSitive": [1], "NEGative": [-1], "BOTH": [1, -1]}


def _setting(nodes: str, name: str) -> tuple[Callable[..., None], Callable[..., Any]]:
    """The methods for the command and the query of one of a marker's settings."""
    value = _SETTINGS[name]

    @command(_MARKER + nodes)
    def write(vna: Any, channel: int, marker: int, text: str) -> None:
        vna.marker_of(channel, marker)[name] = data.parse(text, value)

    @command(f"{_MARKER}{nodes}?")
    def read(vna: Any, channel: int, marker: int) -> Any:
        setting = vna.marker_of(channel, marker)[name]
        return data.show(setting, value) if value.choices else setting

    return write, read


class VnaMarkers(VnaChannels):
    marker = Channels(1, 2, 3, 4, 5, 6, 7, 8, 9)
    markers = Value[dict[str, dict[str, Any]]]({})
    """The settings of each marker that has been used. Marker 3 of channel 1's trace 2 is under "1.2.3"."""
    markers_coupled = VnaChannels.channel.value(True)

    commands: ClassVar[Commands] = {"CALCulate{channel}[:SELected]:MARKer:COUPle": markers_coupled}

    set_on, is_on = _setting("[:STATe]", "on")
    set_discrete, is_discrete = _setting(":DISCrete", "discrete")
    set_search, get_search = _setting(":FUNCtion:TYPE", "search")
    set_tracking, is_tracking = _setting(":FUNCtion:TRACking", "tracking")
    set_target, get_target = _setting(":FUNCtion:TARGet", "target")
    set_transition, get_transition = _setting(":FUNCtion:TTRansition", "transition")
    set_excursion, get_excursion = _setting(":FUNCtion:PEXCursion", "excursion")
    set_polarity, get_polarity = _setting(":FUNCtion:PPOLarity", "polarity")
    show_bandwidth, shows_bandwidth = _setting(":BWIDth[:STATe]", "shows_bandwidth")
    set_threshold, get_threshold = _setting(":BWIDth:THReshold", "threshold")

    def shown(self, channel: int) -> Process[tuple[Array, Array]]:
        """Wait for the sweep, and give its stimulus and the selected trace, with two numbers for a point."""
        raise NotImplementedError

    def marker_of(self, channel: int, marker: int, trace: int | None = None) -> dict[str, Any]:
        defaults = {name: value.default for name, value in _SETTINGS.items()}
        key = f"{channel}.{trace or self.selected[channel]}.{marker}"
        return self.markers.setdefault(key, {**defaults, "x": None})

    def _move(self, channel: int, marker: int, x: float) -> None:
        for trace in self.number if self.markers_coupled[channel] else [self.selected[channel]]:
            self.marker_of(channel, marker, trace).update(x=x, on=True)

    def _place(self, channel: int, marker: int) -> float:
        """Where a marker is, which is always within the sweep. A new marker is at the sweep's start."""
        settings, x = self.marker_of(channel, marker), self.stimulus_of(channel)
        place = x[0] if settings["x"] is None else np.clip(settings["x"], x.min(), x.max())
        return float(x[np.argmin(abs(x - place))] if settings["discrete"] else place)

    @command(f"{_MARKER}:ACTivate")
    def activate_marker(self, channel: int, marker: int) -> None:
        self.marker_of(channel, marker)["on"] = True

    @command(f"{_MARKER}:X")
    def move_marker(self, channel: int, marker: int, text: str) -> None:
        x = self.stimulus_of(channel)
        unit = "dBm" if self.spacing[channel] == "POWer" else "Hz"
        self._move(channel, marker, float(np.clip(data.parse(text, Value(0.0, unit=unit)), x.min(), x.max())))

    @command(f"{_MARKER}:X?")
    def marker_stimulus(self, channel: int, marker: int) -> Process[float]:
        if self.marker_of(channel, marker)["tracking"]:
            yield from self.search(channel, marker)
        return self._place(channel, marker)

    @command(f"{_MARKER}:Y?")
    def marker_response(self, channel: int, marker: int) -> Process[list[float]]:
        x, points = yield from self._read_at(channel, marker)
        return [float(np.interp(self._place(channel, marker), x, numbers)) for numbers in points.T]

    @command(f"{_MARKER}:SET")
    def sweep_from_marker(self, channel: int, marker: int, what: Literal["STARt", "STOP", "CENTer"]) -> None:
        if self.spacing[channel] == "POWer":
            self.cannot_simulate("setting a power sweep from a marker")
        name = {"STARt": "start_hz", "STOP": "stop_hz", "CENTer": "centre_hz"}[what]
        self.adjust(name, repr(self._place(channel, marker)), channel)

    @command(f"{_MARKER}:BWIDth:DATA?")
    def bandwidth_at_marker(self, channel: int, marker: int) -> Process[list[float]]:
        """The bandwidth, the centre, the Q and the loss of the band that the marker is in."""
        x, points = yield from self._read_at(channel, marker)
        here = self._place(channel, marker)
        loss = float(np.interp(here, x, points[:, 0]))
        edges = vna_search.crossings(x, points[:, 0], loss + self.marker_of(channel, marker)["threshold"])
        low, high = vna_search.nearest(edges, here, "L"), vna_search.nearest(edges, here, "R")
        if low is None or high is None:
            raise ScpiError(-200, "Execution error;the trace does not reach the threshold on both sides")
        centre = (low + high) / 2
        return [high - low, centre, centre / (high - low), loss]

    @command(f"{_MARKER}:FUNCtion:EXECute")
    def search(self, channel: int, marker: int) -> Process[None]:
        x, points = yield from self._in_order(channel)
        settings, y = self.marker_of(channel, marker), points[:, 0]
        kind, here = settings["search"], self._place(channel, marker)
        found: float | None
        if kind in ("MAXimum", "MINimum"):
            found = float(x[y.argmax() if kind == "MAXimum" else y.argmin()])
        elif kind in ("TARGet", "LTARget", "RTARget"):
            places = vna_search.crossings(x, y, settings["target"], settings["transition"])
            if (found := vna_search.nearest(places, here, kind[0])) is None:
                raise ScpiError(40, "Target value not found")
        else:
            signs = _SIGNS[settings["polarity"]]
            heights = {
                float(x[top]): sign * y[top]
                for sign in signs
                for top in vna_search.peaks(sign * y, settings["excursion"])
            }
            if kind == "PEAK":
                found = max(heights, key=heights.__getitem__, default=None)
            else:
                found = vna_search.nearest(np.array(list(heights)), here, kind[0])
            if found is None:
                raise ScpiError(41, "Peak not found")
        self._move(channel, marker, found)

    def _read_at(self, channel: int, marker: int) -> Process[tuple[Array, Array]]:
        """Return the trace that a marker reads. If the marker is tracking, first repeat its search."""
        settings = self.marker_of(channel, marker)
        if not settings["on"]:
            raise ScpiError(-221, "Settings conflict;the marker is off")
        if settings["tracking"]:
            yield from self.search(channel, marker)
        return (yield from self._in_order(channel))

    def _in_order(self, channel: int) -> Process[tuple[Array, Array]]:
        """The selected trace, sorted by rising stimulus, since a sweep's segments may come in any order."""
        x, points = yield from self.shown(channel)
        order = np.argsort(x, kind="stable")
        return x[order], points[order]
