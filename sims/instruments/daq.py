"""The model `daq`: how it converts its inputs, which it samples at once or in turn."""

import math
from typing import Any, ClassVar

import numpy as np

from sims.instruments.sampler import Sampler
from sims.instruments.settings import Auto
from sims.protocols.scpi import ScpiError
from sims.protocols.scpi.channels import PerChannel
from virtual_bus import Process, Value, command
from virtual_bus.model.waveforms import Array

_CONVERSION_S = 1e-6
"""The time of one conversion, which is the delay between channels when they are sampled in turn."""
_HALF_SCALE_CODES = 2**15
"""How many steps of the 16-bit converter lie between zero and either end of the range."""
_SKEWED_CONVERSIONS = 10
"""How many conversion times the fault `scan_skew` adds between channels."""
_AUTO_RANGES_V = np.array([0.1, 1, 10])
_PER_VOLT = {"VOLTage": 1, "CURRent": 0.01, "TEMPerature": 100}
"""The reading for 1 V in each function: volts, amperes through a 100 ohm shunt, or kelvins at 10 mV/K."""


class Daq(Sampler):
    """A data acquisition unit with eight 16-bit inputs, which follows no product."""

    default_name = "daq"
    identity = "otdp-sim,daq,SIM001,1.0"
    input_impedance = math.inf
    faults: ClassVar = {
        "scan_skew": "The channels are sampled 10 µs further apart, as ACQuire:SKEW? then shows.",
        "clock_loss": "The acquisition is aborted half-way, and queues -240.",
        "overflow": "The acquisition is aborted half-way, and queues -225.",
        "conversion_error": "The samples of the last channel in the scan are not a number.",
    }

    function = Sampler.channel.value("VOLTage", choices=tuple(_PER_VOLT))
    range = Sampler.channel.value(10.0, unit="V", minimum=0.01, maximum=10)
    range_auto = PerChannel(Sampler.channel, Auto(range, on=False))
    sampling = Value("SIMultaneous", choices=("SIMultaneous", "MULTiplexed"))

    commands: ClassVar = {
        "[SENSe]:FUNCtion": function,
        "[SENSe]:VOLTage:RANGe[:UPPer]": range,
        "[SENSe]:VOLTage:RANGe:AUTO": range_auto,
        "SAMPle:MODE": sampling,
    }

    _skew_s = 0.0

    @command("ACQuire:SKEW?")
    def skew(self) -> float:
        return self._skew_s

    @command("FETCh?")
    def fetch(self) -> Process[Array]:
        yield self.operations_complete()
        samples = self.samples()
        self.sent_samples = {f"ch{channel}": samples[:, place] for place, channel in enumerate(self.scanned)}
        return self.transfer(samples).ravel()

    def prepare(self) -> None:
        super().prepare()
        conversions = 1 if self.sampling == "MULTiplexed" else 0
        if self.fault("scan_skew"):
            conversions += _SKEWED_CONVERSIONS
        self._skew_s = conversions * _CONVERSION_S
        self._broken_channel = self.scanned[-1] if self.fault("conversion_error") else None
        self._error_code: int | None = None
        if self.fault("clock_loss"):
            self._error_code = -240  # Hardware error.
        elif self.fault("overflow"):
            self._error_code = -225  # Out of memory.
        if self._error_code:
            self._count //= 2

    def acquire(self, triggered_s: float) -> Process[None]:
        if self._count:
            yield from super().acquire(triggered_s)
        if self._error_code:
            raise ScpiError(self._error_code)

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        number = int(channel.removeprefix("ch"))
        function = self.function[number]
        fixed = {"mode": "fixed", "value": self.range[number] * _PER_VOLT[function]}
        return super().settings_in_force(channel) | {
            "quantity": function.lower(),
            "range": {"mode": "auto"} if self.range_auto[number] else fixed,
            "sampling": self.sampling.lower(),
        }

    def convert(self, channel: int, volts: Array) -> Array:
        if channel == self._broken_channel:
            return np.full(len(volts), np.nan)
        span: Array | float = self.range[channel]
        if self.range_auto[channel]:
            # Each sample takes the lowest range that holds it, or else the highest.
            span = _AUTO_RANGES_V[_AUTO_RANGES_V[:-1].searchsorted(abs(volts))]
        codes = np.round(volts / span * _HALF_SCALE_CODES)
        converted = codes * span / _HALF_SCALE_CODES * _PER_VOLT[self.function[channel]]
        return np.where(abs(volts) > span, np.copysign(np.inf, volts), converted)
