"""An oscilloscope's inputs, and the CHANnel commands. Ranges and offsets are in volts at the probe's tip."""

from typing import Any, ClassVar

import numpy as np

from sims.instruments.base import Commands, Instrument, tidy
from sims.instruments.cycles import find_cycle_s, find_period_s
from sims.instruments.settings import Coupled
from sims.protocols.scpi import Channels, ScpiError
from sims.protocols.scpi.channels import PerChannel
from virtual_bus import Value, command
from virtual_bus.model.combinations import band_limited
from virtual_bus.model.waveforms import Waveform

_BANDWIDTH_LIMIT_HZ = 25e6
_DIVISIONS = 8
"""The screen's height in divisions. A channel's range spans them all, and its scale is volts per division."""
# These limits hold at the connector, so a probe's ratio multiplies them.
_LEAST_RANGE_V = 4e-3
_MOST_RANGE_V = 80
_MOST_OFFSET_V = 100
_LABEL_LENGTH = 10
_HEADROOM = 1.25
"""AUToscale sets a channel's range to this multiple of the input's peak-to-peak swing."""


def _require(least: float, volts: float, most: float) -> None:
    if not least <= tidy(volts) <= most:
        raise ScpiError(-222)  # Data out of range.


class FrontEnd(Instrument):
    channel = Channels(1, 2, 3, 4)
    ch = channel.value(0.0, unit="V", measured=True)
    range = channel.value(40.0, unit="V", minimum=4e-4, maximum=8e5)
    scale = PerChannel(
        channel,
        Coupled(
            5.0,
            write=lambda self, volts, channel: {"range": _DIVISIONS * volts},
            unit="V",
            # These are the limits of `range`, divided by `_DIVISIONS`.
            minimum=5e-5,
            maximum=1e5,
        ),
        lambda self, channel: tidy(self.range[channel] / _DIVISIONS),
    )
    offset = channel.value(0.0, unit="V", minimum=-1e6, maximum=1e6)
    coupling = channel.value("DC", choices=("DC", "AC", "GND"))
    probe = channel.value(10.0, minimum=0.1, maximum=1e4)
    display = channel.value(False)
    invert = channel.value(False)
    limited = channel.value(False)  # Whether the bandwidth limit is on.
    label = channel.value("")
    impedance = channel.value("ONEMeg", choices=("ONEMeg",))
    units = channel.value("VOLT", choices=("VOLT", "AMPere"))
    vernier = channel.value(False)  # This has no effect here: on the product, it makes a knob's steps finer.
    display1 = Value(True)  # Only channel 1 starts switched on.

    commands: ClassVar[Commands] = {
        "CHANnel{channel}:RANGe": range,
        "CHANnel{channel}:SCALe": scale,
        "CHANnel{channel}:OFFSet": offset,
        "CHANnel{channel}:COUPling": coupling,
        "CHANnel{channel}:PROBe": probe,
        "CHANnel{channel}:DISPlay": display,
        "CHANnel{channel}:INVert": invert,
        "CHANnel{channel}:BWLimit": limited,
        "CHANnel{channel}:LABel": label,
        "CHANnel{channel}:IMPedance": impedance,
        "CHANnel{channel}:UNITs": units,
        "CHANnel{channel}:VERNier": vernier,
    }

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        if channel := self.channel_numbers.get(value):
            probe = self.probe[channel]
            if value is self.declared_value("label", channel):
                setting = setting.upper()[:_LABEL_LENGTH]
            elif value is self.declared_value("probe", channel):
                self.rescale(channel, setting / probe)
            elif value is self.declared_value("range", channel):
                _require(_LEAST_RANGE_V, setting / probe, _MOST_RANGE_V)
            elif value is self.declared_value("scale", channel):
                _require(_LEAST_RANGE_V, _DIVISIONS * setting / probe, _MOST_RANGE_V)
            elif value is self.declared_value("offset", channel):
                _require(-_MOST_OFFSET_V, setting / probe, _MOST_OFFSET_V)
        super().take_setting(value, setting)

    def rescale(self, channel: int, factor: float) -> None:
        """Multiply a channel's range and offset by `factor`, the new probe ratio over the old one.

        Both settings are in volts at the probe's tip, and a new ratio leaves the amplifier as it is.
        """
        self.range[channel] = tidy(self.range[channel] * factor)
        self.offset[channel] = tidy(self.offset[channel] * factor)

    @command("CHANnel{channel}?")
    def channel_setup(self, channel: int) -> str:
        unit = "VOLT" if self.units[channel] == "VOLT" else "AMP"
        return (
            f":CHAN{channel}:RANG {self.range[channel]:+E};OFFS {self.offset[channel]:+E};"
            f"COUP {self.coupling[channel]};IMP ONEM;DISP {self.display[channel]:d};"
            f"BWL {self.limited[channel]:d};INV {self.invert[channel]:d};UNIT {unit};"
            f"PROB {self.probe[channel]:+E};PROB:SKEW +0E+00;STYP SING"
        )

    def seen(self, channel: int) -> Waveform:
        """An input, as it reaches the converter and the trigger."""
        return self.conditioned(channel, self.waveform(f"ch{channel}"))

    def conditioned(self, channel: int, signal: Waveform) -> Waveform:
        """A waveform after a channel's coupling, bandwidth limit and inversion."""
        if self.coupling[channel] == "GND":
            return Waveform()
        if self.coupling[channel] == "AC":
            signal = self.ac_coupled(signal)
        if self.limited[channel]:
            signal = band_limited(signal, _BANDWIDTH_LIMIT_HZ)
        return signal.scaled(-1) if self.invert[channel] else signal

    def ac_coupled(self, signal: Waveform) -> Waveform:
        """Take away the mean over one period, or over 1 s if there is no period."""
        return signal.scaled(1, -signal.mean(self.now, find_period_s(signal, self.now) or 1))

    def fit(self, channel: int) -> float:
        """Fit a channel's range and offset to its input, and display the channel unless the input is 0 V.

        Return the time of one of the input's cycles, or 0 if it has none.
        """
        signal = self.seen(channel)
        volts = signal.stretch(self.now, find_period_s(signal, self.now) or 1)
        swing = np.ptp(volts)
        probe = self.probe[channel]
        middle = np.clip((volts.max() + volts.min()) / 2, -_MOST_OFFSET_V * probe, _MOST_OFFSET_V * probe)
        self.display[channel] = bool(volts.any())
        if volts.any():
            self.offset[channel] = round(float(middle), 6) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
            # A steady input has no swing, so its range is the size of its level.
            span = np.clip(_HEADROOM * swing or abs(middle), _LEAST_RANGE_V * probe, _MOST_RANGE_V * probe)
            self.range[channel] = float(f"{span:.2g}")
        return (find_cycle_s(signal, self.now) or 0) if swing else 0
