"""The model `dmm`: how it takes, ranges and reports its readings."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from sims.instruments.base import tidy
from sims.instruments.cycles import find_period_s, frequency
from sims.instruments.meter_commands import MeterCommands, Readings
from sims.instruments.meter_settings import FUNCTIONS, MOST_READINGS
from sims.instruments.settings import Range
from sims.protocols.scpi import ScpiError, data
from virtual_bus import Process, command

OVER_RANGE = 1.2
"""A range can read up to this multiple of its nominal full scale."""
_SLOW_READING_S = 60
_NOISE_SAMPLES = 1024
_NOISE_INTERVAL_S = 1e-5
_FROM_KELVINS = {"C": (1, -273.15), "K": (1, 0), "F": (1.8, -459.67)}
"""The factor and the offset that give each unit of temperature."""


class Dmm(MeterCommands):
    """A digital multimeter, which follows the Agilent 34410A."""

    default_name = "dmm"
    identity = "otdp-sim,dmm,SIM001,1.0"
    products: ClassVar = {"34410A": "Agilent Technologies,34410A,MY00000001,2.40-2.40-0.09-46-09"}
    faults: ClassVar = {
        "overload": "A reading is 9.9E+37.",
        "range_change": "Autoranging goes to the highest range.",
        "slow_reading": "A reading takes a minute longer.",
        "open_sense": "A four-wire reading is not a number, as when a sense lead is off.",
        "wrong_function": "Ahead of the readings, someone chooses another function on the front panel.",
    }

    _readings: Sequence[float] = ()

    def reset(self) -> None:
        super().reset()
        self._readings = ()

    def configure(self, function: str, span: str) -> None:
        names = FUNCTIONS[function]
        is_auto = span.upper() in ("AUTO", "DEF", "DEFAULT")
        if not is_auto:
            value = self.declared_value(names.range)
            self.take_setting(value, data.parse(span, value))
        self.abort_operations()
        setattr(self, names.auto, is_auto)
        self.function = function
        self.trigger_source = "IMMediate"
        self.sample_count = self.trigger_count = 1
        self.trigger_delay = 0.0
        self._readings = ()

    def measure(self, function: str, span: str) -> Readings:
        self.configure(function, span)
        return self.read()

    @command("CONFigure?")
    def configuration(self) -> str:
        """The function, the range, and a resolution of a millionth of that range, in one quoted string."""
        name = data.show(self.function, Dmm.function).strip('"')
        span = getattr(self, FUNCTIONS[self.function].range)
        return f'"{name} {span:+.8E},{span * 1e-6:+.8E}"'

    @command("FETCh?")
    def fetch(self) -> Readings:
        yield self.operations_complete()
        return self.transfer([*self._readings])

    @command("READ?")
    def read(self) -> Readings:
        if self.trigger_source == "BUS":
            raise ScpiError(-214)  # Trigger deadlock: READ? would hold up the *TRG that it waits for.
        self.begin()
        return self.fetch()

    def prepare(self) -> None:
        if self.sample_count * self.trigger_count > MOST_READINGS:
            raise ScpiError(-221)  # Settings conflict
        self._readings = ()

    def acquire(self, triggered_s: float) -> Process[None]:
        if self.fault("wrong_function"):
            self.function = "CURRent[:DC]" if self.function == "RESistance" else "RESistance"
        aperture_s = self.nplc / self.line_frequency
        readings = self._readings = list[float]()
        per_trigger = self.sample_count
        count = min(per_trigger * self.trigger_count, MOST_READINGS)
        for index in range(count):
            if index > 0 and index % per_trigger == 0:
                yield from self.wait_for_trigger()
            if self.trigger_delay:
                yield self.sleep(self.trigger_delay)
            reading = self._ranged(self._sense(aperture_s))
            late_s = _SLOW_READING_S if self.fault("slow_reading") else 0
            yield self.sleep(aperture_s + late_s)
            readings.append(reading)
            is_half_done = count > 1 and len(readings) >= count / 2
            if is_half_done and self.fault("interrupted"):
                raise InterruptedError

    def _sense(self, aperture_s: float) -> float:
        """What the chosen function measures at its input, before any range applies."""
        signal = self.waveform(FUNCTIONS[self.function].input)
        if self.function == "FREQuency":
            return frequency(signal, self.now)
        instants = (self.now, _NOISE_INTERVAL_S, _NOISE_SAMPLES)
        # Taking away the waveform without its noise leaves the noise alone.
        clean = signal.clean()
        noise = np.zeros(1) if clean == signal else signal.samples(*instants) - clean.samples(*instants)
        if self.function in ("VOLTage:AC", "CURRent:AC"):
            # An AC reading is the RMS about the mean, of the signal and its noise together.
            levels = signal.stretch(self.now, find_period_s(signal, self.now) or aperture_s)
            return math.hypot(np.std(levels), np.std(noise))
        return signal.mean(self.now, aperture_s) + float(noise[0])

    def _ranged(self, level: float) -> float:
        """The reading for a level, on the range that is set or that autoranging chooses."""
        names = FUNCTIONS[self.function]
        if getattr(self, names.auto):
            self._autorange(getattr(type(self), names.range), level)
        span = getattr(self, names.range)
        if abs(level) > span * OVER_RANGE or self.fault("overload"):
            return math.copysign(math.inf, level)
        if self.function == "FRESistance" and self.fault("open_sense"):
            return math.nan
        reading = round(level / span, 10) * span  # Rounding hides floating-point error.
        if self.function == "TEMPerature":
            factor, offset = _FROM_KELVINS[self.temperature_unit]
            reading = reading * factor + offset
        return tidy(reading)

    def _autorange(self, span: Range, level: float) -> None:
        fitting = [top for top in span.tops if abs(level) <= top * OVER_RANGE]
        top = fitting[0] if fitting and not self.fault("range_change") else span.tops[-1]
        span.write(self, float(top))
