"""An oscilloscope's MEASure commands, each of which computes one number from a source's record."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np

from sims.instruments.base import tidy
from sims.instruments.scope_pulses import INVALID, Trace
from sims.instruments.scope_readout import Readout
from sims.instruments.scope_record import CLIPPED, MEASURED_POINTS, MIDDLE
from sims.instruments.scope_sources import CHANNELS, SOURCES, Source
from sims.protocols.scpi import ScpiError
from virtual_bus import Process, Value, command

_NO_RESULT = "+9.9E+37"
_TOP = (MIDDLE + CLIPPED,)
_BOTTOM = (MIDDLE - CLIPPED,)
_RAILS = _TOP + _BOTTOM
Word = Annotated[str, Value("", choices=(*SOURCES, "CYCLe", "DISPlay", "AC", "DC"))]
Result = Process[float | str]


def _ratio(part: float, whole: float) -> float:
    return part / whole if math.isfinite(whole) else INVALID


def _sent(result: float) -> float | str:
    return tidy(result) if math.isfinite(result) else _NO_RESULT


class Measurements(Readout):
    measure_source = Value("CHANnel1", choices=SOURCES)
    second_source = Value("CHANnel2", choices=SOURCES)

    @command("MEASure:SOURce")
    def choose_sources(self, first: Source, second: Source = "") -> None:
        self.check_source(first)
        self.check_source(second)
        self.measure_source = first or self.measure_source
        self.second_source = second or self.second_source

    @command("MEASure:SOURce?")
    def chosen_sources(self) -> tuple[str, ...]:
        return self.short_form("measure_source"), self.short_form("second_source")

    @command("MEASure:CLEar")
    def clear_measurements(self) -> None:
        """There is nothing to clear, since the simulated screen lists no measurements."""

    @command("MEASure:VPP")
    @command("MEASure:VMAX")
    @command("MEASure:VMIN")
    @command("MEASure:VTOP")
    @command("MEASure:VBASe")
    @command("MEASure:VAMPlitude")
    @command("MEASure:VAVerage")
    @command("MEASure:VRMS")
    @command("MEASure:OVERshoot")
    @command("MEASure:PREShoot")
    @command("MEASure:FREQuency")
    @command("MEASure:PERiod")
    @command("MEASure:PWIDth")
    @command("MEASure:NWIDth")
    @command("MEASure:DUTYcycle")
    @command("MEASure:NDUTy")
    @command("MEASure:RISetime")
    @command("MEASure:FALLtime")
    @command("MEASure:XMAX")
    @command("MEASure:XMIN")
    @command("MEASure:DELay")
    @command("MEASure:PHASe")
    def install_measurement(self, *words: Word) -> None:
        """Choose a measurement's sources.

        On the product, these commands also put the measurement on the screen, which the model does not do.
        """
        sources = [word for word in words if word in SOURCES]
        if len(sources) > 2:
            raise ScpiError(-108)  # Parameter not allowed.
        if sources:
            self.choose_sources(*sources)

    def _trace(self, source: str, rails: tuple[int, ...] = (), *, peaks: bool = False) -> Trace | None:
        """The trace from which a source is measured, or None if no measurement can be made.

        The result is None if the source has no record, if all of the record is clipped at one end of the
        scale, or if the record reaches one of the clipping codes in `rails`.
        """
        if self.mode != "MAIN":
            self.cannot_simulate(f"a measurement with TIMebase:MODE {self.mode}")
        record = self.result_of(source)
        if record is None or not len(codes := record.codes(MEASURED_POINTS)):
            return None
        pairs = peaks and record.kind == "PEAK"
        if pairs:
            codes = record.codes(MEASURED_POINTS, pairs=True)
        lowest, highest = codes.min(), codes.max()
        if lowest in _TOP or highest in _BOTTOM or lowest in rails or highest in rails:
            return None
        if rails and source not in CHANNELS and source != "EXTernal":
            # A source that is computed from a clipped channel counts as clipped too.
            operands = [self.records[each].codes(MEASURED_POINTS) for each in self.inputs_of(source)]
            if np.isin(operands, _RAILS).any():
                return None
        interval_s = record.duration_s / MEASURED_POINTS / (2 if pairs else 1)
        return Trace(self.transfer(record.volts(MEASURED_POINTS, pairs=pairs)), record.origin_s, interval_s)

    def _measure(
        self, source: str, compute: Callable[[Trace], float], rails: tuple[int, ...] = (), peaks: bool = False
    ) -> Result:
        self.choose_sources(source)
        yield from self.latest(free_running=self.running)
        trace = self._trace(self.measure_source, rails, peaks=peaks)
        return _sent(compute(trace) if trace else INVALID)

    def _measure_both(self, first: str, second: str, compute: Callable[[Trace, Trace], float]) -> Result:
        self.choose_sources(first, second)
        yield from self.latest(free_running=self.running)
        one, other = self._trace(self.measure_source), self._trace(self.second_source)
        return _sent(compute(one, other) if one and other else INVALID)

    @command("MEASure:VPP?")
    def measure_peak_to_peak(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: np.ptp(trace.volts), _RAILS, peaks=True)

    @command("MEASure:VMAX?")
    def measure_maximum(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.volts.max(), _TOP, peaks=True)

    @command("MEASure:VMIN?")
    def measure_minimum(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.volts.min(), _BOTTOM, peaks=True)

    @command("MEASure:VTOP?")
    def measure_top(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.top, _TOP)

    @command("MEASure:VBASe?")
    def measure_base(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.base, _BOTTOM)

    @command("MEASure:VAMPlitude?")
    def measure_amplitude(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.top - trace.base, _RAILS)

    @command("MEASure:VAVerage?")
    def measure_average(self, *words: Word) -> Result:
        def average(trace: Trace) -> float:
            return float(np.mean(trace.whole_cycles() if "CYCLe" in words else trace.volts))

        self.install_measurement(*words)
        return self._measure("", average, _RAILS)

    @command("MEASure:VRMS?")
    def measure_rms(self, *words: Word) -> Result:
        def rms(trace: Trace) -> float:
            volts = trace.whole_cycles() if "CYCLe" in words else trace.volts
            return float(volts.std() if "AC" in words else np.sqrt(np.mean(volts**2)))

        self.install_measurement(*words)
        return self._measure("", rms, _RAILS)

    @command("MEASure:OVERshoot?")
    def measure_overshoot(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.shoot_percent(after=True), _RAILS)

    @command("MEASure:PREShoot?")
    def measure_preshoot(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.shoot_percent(after=False), _RAILS)

    @command("MEASure:FREQuency?")
    def measure_frequency(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: _ratio(1, trace.period_s()))

    @command("MEASure:PERiod?")
    def measure_period(self, source: Source = "") -> Result:
        return self._measure(source, Trace.period_s)

    @command("MEASure:PWIDth?")
    def measure_positive_width(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.width_s(positive=True))

    @command("MEASure:NWIDth?")
    def measure_negative_width(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.width_s(positive=False))

    @command("MEASure:DUTYcycle?")
    def measure_duty(self, source: Source = "") -> Result:
        return self._measure(source, lambda it: _ratio(100 * it.width_s(positive=True), it.period_s()))

    @command("MEASure:NDUTy?")
    def measure_negative_duty(self, source: Source = "") -> Result:
        return self._measure(source, lambda it: _ratio(100 * it.width_s(positive=False), it.period_s()))

    @command("MEASure:RISetime?")
    def measure_rise_time(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.transition_s(rising=True), _RAILS)

    @command("MEASure:FALLtime?")
    def measure_fall_time(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.transition_s(rising=False), _RAILS)

    @command("MEASure:XMAX?")
    def measure_time_of_maximum(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.time_s(int(trace.volts.argmax())), _TOP)

    @command("MEASure:XMIN?")
    def measure_time_of_minimum(self, source: Source = "") -> Result:
        return self._measure(source, lambda trace: trace.time_s(int(trace.volts.argmin())), _BOTTOM)

    @command("MEASure:DELay?")
    def measure_delay(self, first: Source = "", second: Source = "") -> Result:
        return self._measure_both(first, second, lambda one, other: other.edge_s() - one.edge_s())

    @command("MEASure:PHASe?")
    def measure_phase(self, first: Source = "", second: Source = "") -> Result:
        """The phase is positive if the first source leads the second."""

        def degrees(one: Trace, other: Trace) -> float:
            turns = _ratio(other.edge_s() - one.edge_s(), one.period_s())
            return 360 * math.remainder(turns, 1) if math.isfinite(turns) else INVALID

        return self._measure_both(first, second, degrees)
