"""A digitiser with eight 16-bit inputs, which it samples at once or in turn."""

from typing import ClassVar

import numpy as np

from sims.instruments.sampler import Sampler
from sims.protocols.scpi import ScpiError
from virtual_bus import Process, Value, command
from virtual_bus.model.waveforms import Array

CONVERSION_S = 1e-6
AUTO_RANGES_V = np.array([0.1, 1, 10])
_PER_VOLT = {"VOLTage": 1, "CURRent": 0.01, "TEMPerature": 100}
"""Volts, amperes through a shunt of 100 ohms, and kelvins from a sensor of 10 mV/K."""


class Daq(Sampler):
    default_name = "daq"
    identity = "otdp-sim,daq,SIM001,1.0"
    faults: ClassVar = {
        "scan_skew": "The channels are sampled 10 µs further apart, as ACQuire:SKEW? then shows.",
        "clock_loss": "The acquisition is aborted half-way, and queues -240.",
        "overflow": "The acquisition is aborted half-way, and queues -225.",
        "conversion_error": "The samples of the last channel in the scan are not a number.",
    }

    function = Sampler.channel.value("VOLTage", choices=tuple(_PER_VOLT))
    range = Sampler.channel.value(10.0, unit="V", minimum=0.01, maximum=10)
    range_auto = Sampler.channel.value(False)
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
        self._skew_s = CONVERSION_S * ((self.sampling == "MULTiplexed") + 10 * self.fault("scan_skew"))
        self._broken = self.scanned[-1] if self.fault("conversion_error") else None
        self._error = -240 if self.fault("clock_loss") else -225 if self.fault("overflow") else 0
        self._count //= 2 if self._error else 1

    def acquire(self, triggered_s: float) -> Process[None]:
        if self._count:
            yield from super().acquire(triggered_s)
        if self._error:
            raise ScpiError(self._error)

    def convert(self, channel: int, volts: Array) -> Array:
        if channel == self._broken:
            return np.full(len(volts), np.nan)
        span: Array | float = self.range[channel]
        if self.range_auto[channel]:
            span = AUTO_RANGES_V[AUTO_RANGES_V[:-1].searchsorted(abs(volts))]
        converted = np.round(volts / span * 2**15) * span / 2**15 * _PER_VOLT[self.function[channel]]
        return np.where(abs(volts) > span, np.copysign(np.inf, volts), converted)
