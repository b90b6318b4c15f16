"""How a multimeter takes, ranges and stores its readings."""

import math
from collections import deque
from itertools import count
from typing import ClassVar

import numpy as np

from sims.instruments.acquisition import EXTERNAL_LEVEL_V
from sims.instruments.base import tidy
from sims.instruments.cycles import find_period_s, frequency
from sims.instruments.meter_settings import FUNCTIONS, MeterSettings
from sims.instruments.settings import Range
from sims.protocols.scpi import ScpiError, data
from virtual_bus import Process, command

Readings = Process[list[float]]

_OVER_RANGE = 1.2
"""A range can read up to this multiple of its nominal full scale."""
_HARD_LIMITS = {("V", 1000), ("A", 3)}
"""The ranges that read no further than their full scale."""
_MOST_AC_VOLTS = 750
_SLOW_READING_S = 60
_NOISE_SAMPLES = 1024
_NOISE_INTERVAL_S = 1e-5
_COUNTED = ("FREQuency", "PERiod")


class MeterReadings(MeterSettings):
    faults: ClassVar = {
        "overload": "A reading is 9.9E+37.",
        "range_change": "Autoranging goes to the highest range.",
        "slow_reading": "A reading takes a minute longer.",
        "open_sense": "A four-wire reading is not a number, as when a sense lead is off.",
        "wrong_function": "Before the readings, someone chooses another function on the front panel.",
    }

    def __init__(self) -> None:
        super().__init__()
        self.readings = deque[float](maxlen=self.memory_size)
        """The reading memory. When it is full, a new reading pushes out the oldest."""

    def reset(self) -> None:
        super().reset()
        self.readings.clear()

    @command("FETCh?")
    def fetch(self) -> Readings:
        yield self.operations_complete()
        # The `conform` command compares an adapter's dataset with `sent_samples`. A dataset has continuity
        # as true or false, and a temperature only in kelvins, so readings in another form are left out.
        is_in_other_units = self.function == "TEMPerature" and getattr(self, "temperature_unit", "") != "K"
        is_plain = self.function != "CONTinuity" and not is_in_other_units
        self.sent_samples = {"reading": [*self.readings]} if is_plain else {}
        return self.transfer([*self.readings])

    @command("READ?")
    def read(self) -> Readings:
        self.refuse_endless_read()
        self.begin()
        return self.fetch()

    def refuse_endless_read(self) -> None:
        if self.trigger_source == "BUS":
            raise ScpiError(-214)  # Trigger deadlock: READ? would hold up the *TRG that it waits for.
        if self.trigger_count_infinite:
            raise ScpiError(-221)  # Settings conflict

    @command("DATA:POINts?")
    def stored_count(self) -> int:
        return len(self.readings)

    def prepare(self) -> None:
        self.readings.clear()

    def wait_for_external_trigger(self) -> Process[float]:
        return self.edge(lambda: self.waveform("external_trigger"), EXTERNAL_LEVEL_V, rising=False)

    def acquire(self, triggered_s: float) -> Process[None]:
        if self.fault("wrong_function"):
            self.function = "CURRent[:DC]" if self.function == "RESistance" else "RESistance"
        per_trigger = self.sample_count
        total = per_trigger * self.trigger_count
        for index in count() if self.trigger_count_infinite else range(total):
            is_first = index % per_trigger == 0
            if is_first and index > 0:
                yield from self.wait_for_trigger()
            if pause_s := self.trigger_delay if is_first else self.pause_s():
                yield self.sleep(pause_s)
            reading = self.take_reading()
            late_s = _SLOW_READING_S if self.fault("slow_reading") else 0
            yield self.sleep(self.aperture_s(self.function) + late_s)
            self.store(reading)
            is_half_done = total > 1 and index + 1 >= total / 2
            if is_half_done and self.fault("interrupted"):
                raise InterruptedError

    def store(self, reading: float) -> None:
        self.readings.append(reading)

    def finish(self) -> None:
        if self.readings:
            numbers = range(1, len(self.readings) + 1)
            name = data.show(self.function, self.declared_value("function")).strip('"')
            self.show(numbers, "", {name: list(self.readings)}, self.unit_of_readings())

    def unit_of_readings(self) -> str:
        return FUNCTIONS[self.function].unit

    def pause_s(self) -> float:
        """The time from the end of a reading to the next reading of the same trigger."""
        return self.trigger_delay

    def aperture_s(self, function: str) -> float:
        """How long a reading takes. A function with no integration time takes one power-line cycle."""
        if function in _COUNTED:
            return self.gate_time
        integration = FUNCTIONS[function].integration
        cycles: float = getattr(self, integration.nplc) if integration else 1
        return cycles / self.line_frequency

    def take_reading(self) -> float:
        """The chosen function's reading, on the range that is set or that autoranging chooses."""
        names = FUNCTIONS[self.function]
        level = self._sense(self.function)
        if names.auto and getattr(self, names.auto):
            self._choose_range(getattr(type(self), names.range), level)
        if abs(level) > self._highest_level() or self.fault("overload"):
            return math.copysign(math.inf, level)
        if self.function == "FRESistance" and self.fault("open_sense"):
            return math.nan
        if names.bandwidth:
            hertz = frequency(self.waveform(names.input), self.now)
            if 0 < tidy(hertz) < getattr(self, names.bandwidth):
                self.cannot_simulate("a signal that is slower than the meter's AC filter")
            if self.function in _COUNTED:
                return tidy(1 / hertz if hertz and self.function == "PERiod" else hertz)
        if self.function == "VOLTage[:DC]:RATio":
            reference = self.waveform("input_sense").mean(self.now, self.aperture_s(self.function))
            return tidy(level / reference) if reference else math.inf
        span = getattr(self, names.range) if names.range else 1
        return tidy(round(level / span, 10) * span)  # Rounding hides floating-point error.

    def autorange(self, function: str) -> None:
        """Choose the range that fits a function's input now."""
        self._choose_range(getattr(type(self), FUNCTIONS[function].range), self._sense(function))

    def _sense(self, function: str) -> float:
        """Measure a function's input, to give the level that must fit in the function's range.

        For a frequency or a period, that level is the AC voltage.
        """
        names = FUNCTIONS[function]
        signal = self.waveform(names.input)
        aperture_s = self.aperture_s(function)
        instants = (self.now, _NOISE_INTERVAL_S, _NOISE_SAMPLES)
        # Taking away the waveform without its noise leaves the noise alone.
        clean = signal.clean()
        noise = np.zeros(1) if clean == signal else signal.samples(*instants) - clean.samples(*instants)
        if names.bandwidth:
            # An AC reading is the RMS about the mean, of the signal and its noise together.
            levels = signal.stretch(self.now, find_period_s(signal, self.now) or aperture_s)
            return math.hypot(np.std(levels), np.std(noise))
        return signal.mean(self.now, aperture_s) + float(noise[0])

    def _highest_level(self) -> float:
        """The highest level that does not overload the chosen function."""
        names = FUNCTIONS[self.function]
        if not names.range:
            return 1000 * _OVER_RANGE  # Only temperature, in kelvins, has no range.
        top: float = getattr(self, names.range)
        unit = self.declared_value(names.range).unit
        if (unit, top) not in _HARD_LIMITS:
            return top * _OVER_RANGE
        return _MOST_AC_VOLTS if names.bandwidth and unit == "V" else top

    def _choose_range(self, span: Range, level: float) -> None:
        fitting = [top for top in span.tops if abs(level) <= top * _OVER_RANGE]
        top = fitting[0] if fitting and not self.fault("range_change") else span.tops[-1]
        span.write(self, float(top))
