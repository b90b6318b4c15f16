"""A generator's output stage. Its levels are an amplitude and an offset, or else a high and a low.

The levels are the voltages across the load that OUTPut:LOAD declares. That load forms a voltage divider with
the generator's output resistance of 50 ohms. The output is what the load that is really there gets.
"""

import math
from typing import Any, ClassVar

from sims.instruments.base import Commands, tidy
from sims.instruments.clipping import Clipping, Limits
from sims.instruments.settings import Coupled, OutputSwitch
from sims.instruments.source import Source
from sims.instruments.termination import wired_ohms
from sims.protocols.scpi import ScpiError, data
from virtual_bus import Value, command
from virtual_bus.errors import BenchError
from virtual_bus.model.waveforms import Waveform

_RAIL_V = 10
"""The highest voltage into an open circuit."""
INFINITY = 9.9e37
"""SCPI's number for INFinity."""
_SOURCE_OHMS = 50
_MOST_OHMS = 10_000
_CREST_FACTORS = {"SINusoid": math.sqrt(2), "RAMP": math.sqrt(3), "TRIangle": math.sqrt(3), "NOISe": 3}
"""Each function's ratio of peak to RMS, which is taken as 1 for a function that is not listed.

The ratio of noise is 3, because noise is clipped at three standard deviations.
"""
_VOLTS: dict[str, Any] = {"unit": "V", "minimum": -_RAIL_V, "maximum": _RAIL_V}


def _between(low: float, high: float) -> dict[str, float]:
    return {"amplitude": high - low, "offset": (high + low) / 2}


def _share_of(ohms: float) -> float:
    """How much of the open-circuit voltage reaches a load."""
    return ohms / (ohms + _SOURCE_OHMS)


class Levels(Source, Clipping):
    faults: ClassVar = {"wrong_load": "The output comes on at twice its setting, as into an open circuit."}
    least_open_vpp: ClassVar = 0.02
    """The smallest amplitude into an open circuit."""

    enabled = OutputSwitch()
    amplitude = Value(0.1, unit="Vpp", minimum=0, maximum=2 * _RAIL_V)
    offset = Value(0.0, **_VOLTS)
    declared_ohms = Value(50.0, unit="Ohm", minimum=1, maximum=INFINITY)
    polarity = Value("NORMal", choices=("NORMal", "INVerted"))
    # A "size" is the amplitude as the client writes and reads it, in this unit.
    size_unit = Value("VPP", choices=("VPP", "VRMS", "DBM"))
    function: Value[str]

    # Setting `high` or `low` pushes the other level if need be, to keep the smallest amplitude between them.
    high: Value[float] = Coupled(
        0.05,
        read=lambda self: tidy(self.offset + self.amplitude / 2),
        write=lambda self, volts: _between(min(self.low, volts - self.least_vpp), volts),
        **_VOLTS,
    )
    low: Value[float] = Coupled(
        -0.05,
        read=lambda self: tidy(self.offset - self.amplitude / 2),
        write=lambda self, volts: _between(volts, max(self.high, volts + self.least_vpp)),
        **_VOLTS,
    )

    clipped: ClassVar[tuple[str, ...]] = ("offset", "high", "low", "declared_ohms")
    commands: ClassVar[Commands] = {
        "OUTPut[1][:STATe]": enabled,
        "OUTPut[1]:LOAD": declared_ohms,
        "OUTPut[1]:POLarity": polarity,
        "[SOURce[1]]:VOLTage:UNIT": size_unit,
        "[SOURce[1]]:VOLTage:OFFSet": offset,
        "[SOURce[1]]:VOLTage:HIGH": high,
        "[SOURce[1]]:VOLTage:LOW": low,
    }

    _is_doubled = False
    """Whether the fault wrong_load struck when the output was switched on."""

    @Value.computed(float, unit="Ohm")
    def load_ohms(self) -> float:
        """The load that is really there. It is the declared one, unless a product's wiring shows another."""
        wired = wired_ohms(self, "output") if self.product else None
        return self.declared_ohms if wired is None else min(wired, INFINITY)

    @property
    def _share(self) -> float:
        """How much of the open-circuit voltage reaches the declared load."""
        return _share_of(self.declared_ohms)

    @property
    def least_vpp(self) -> float:
        return self.least_open_vpp * self._share

    def limits(self, name: str, channel: int) -> Limits:
        rail = _RAIL_V * self._share
        is_dc = self.function == "DC"  # DC does not use the amplitude, so the offset has the whole range.
        match name:
            case "amplitude":
                return self.least_vpp, max(2 * (rail if is_dc else rail - abs(self.offset)), self.least_vpp)
            case "offset":
                room = rail if is_dc else tidy(rail) - self.amplitude / 2
                return -room, room
            case "high":
                return self.least_vpp - rail, rail
            case "low":
                return -rail, rail - self.least_vpp
            case "declared_ohms":
                return 1, _MOST_OHMS
        return super().limits(name, channel)

    def clip(self, name: str, number: float, channel: int = 1) -> float:
        is_open_circuit = name == "declared_ohms" and number >= INFINITY
        return INFINITY if is_open_circuit else super().clip(name, number, channel)

    def conflict(self, change: str) -> None:
        """Report a setting that the generator has changed by itself, to suit another."""
        self._queue(ScpiError(-221, f"Settings conflict;{change}"))

    def fit(self, name: str, cause: str) -> None:
        """Bring the setting `name` within its limits. If it changes, report a conflict with `cause`."""
        low, high = map(tidy, self.limits(name, 1))
        if not low <= tidy(setting := getattr(self, name)) <= high:
            setattr(self, name, min(max(setting, low), high))
            self.conflict(f"{name.replace('_', ' ')} changed due to {cause}")

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        share, crest, high, low = self._share, self._crest, self.high, self.low
        super().take_setting(value, setting)
        match value.attribute:
            case "declared_ohms":
                # The open-circuit voltage stays the same, so the levels across the new load differ.
                self.amplitude = tidy(self.amplitude * self._share / share)
                self.offset = tidy(self.offset * self._share / share)
            case "high" if not math.isclose(self.low, low, abs_tol=1e-9):
                self.conflict("low level changed due to high level")
            case "low" if not math.isclose(self.high, high, abs_tol=1e-9):
                self.conflict("high level changed due to low level")
            case "function":
                self.fit("offset", "amplitude")
                # In Vrms or dBm, the RMS level is kept, so the peak-to-peak volts follow the crest factor.
                if self.size_unit != "VPP":
                    self._keep_size(self.amplitude * self._crest / crest)
        if self.size_unit == "DBM" and self.declared_ohms == INFINITY:
            self.size_unit = "VPP"
            self.conflict("amplitude units changed to Vpp due to high-Z load")

    def _keep_size(self, amplitude: float) -> None:
        low, high = map(tidy, self.limits("amplitude", 1))
        self.amplitude = min(max(tidy(amplitude), low), high)
        if not math.isclose(self.amplitude, amplitude):
            self.conflict("amplitude changed due to function")

    @property
    def _crest(self) -> float:
        return _CREST_FACTORS.get(self.function, 1)

    @command("[SOURce[1]]:VOLTage[:AMPLitude]")
    def resize(self, size: str) -> None:
        amplitude = self.amplitude_of(size)
        if not self.fault("ignore_write"):
            self.amplitude = self.clip("amplitude", amplitude)

    @command("[SOURce[1]]:VOLTage[:AMPLitude]?")
    def size(self, limit: str | None = None) -> float:
        amplitude = self.setting_or_limit("amplitude", limit)
        rms = amplitude / 2 / self._crest
        # The 1000 turns watts into milliwatts. An RMS of a nanovolt or less counts as no signal.
        dbm = 10 * math.log10(1000 * rms**2 / self.declared_ohms) if rms > 1e-9 else -math.inf
        return tidy({"VPP": amplitude, "VRMS": rms, "DBM": dbm}[self.size_unit])

    def amplitude_of(self, size: str) -> float:
        """The peak-to-peak volts for an argument: MIN, MAX or DEF, or a number with or without a unit."""
        if size[:1].isalpha():
            return self.number_for("amplitude", size)
        named = next((unit for unit in Levels.size_unit.choices if size.upper().endswith(unit)), None)
        # The cap of 100 keeps the conversion from dBm from overflowing. No valid size is that large.
        number = min(data.parse(size, Value(0.0, unit=named or "V")), 100)
        unit = named or self.size_unit
        if unit == "DBM" and self.declared_ohms == INFINITY:
            raise ScpiError(-221, "Settings conflict;dBm needs a load that is not high-Z")
        rms = math.sqrt(10 ** (number / 10) / 1000 * self.declared_ohms) if unit == "DBM" else number
        return tidy(number if unit == "VPP" else 2 * rms * self._crest)

    def switch(self, output: OutputSwitch, *, on: bool) -> None:
        super().switch(output, on=on)
        self._is_doubled = on and bool(self.fault("wrong_load"))

    def amplified(self, shape: Waveform) -> Waveform:
        """Turn a shape that spans -1 to 1 into the output's voltage. Polarity mirrors it about the offset."""
        peak = self.amplitude / 2 if self.polarity == "NORMal" else -self.amplitude / 2
        if (ohms := self.load_ohms) < 0:
            raise BenchError(f"load_ohms: expected 0 or more, found {ohms:g}")
        gain = 2 if self._is_doubled else _share_of(min(ohms, INFINITY)) / self._share
        return shape.scaled(peak, self.offset).sensed(-_RAIL_V, _RAIL_V, None).scaled(gain)
