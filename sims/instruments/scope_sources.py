"""An oscilloscope's sources of data: its channels, a math function, an FFT, and its trigger input."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands
from sims.instruments.scope_front_end import FrontEnd
from sims.instruments.scope_record import MEASURED_POINTS, ComputedRecord, Record
from sims.protocols.scpi import ScpiError
from virtual_bus import Value
from virtual_bus.model.waveforms import Array

CHANNELS = {"CHANnel1": 1, "CHANnel2": 2, "CHANnel3": 3, "CHANnel4": 4}
"""The channel that each name stands for."""
EXTERNAL = 0
"""The external trigger input is recorded under this number."""
SOURCES = (*CHANNELS, "FUNCtion", "MATH", "FFT", "EXTernal", "WMEMory1", "WMEMory2")
Source = Annotated[str, Value("", choices=SOURCES)]
Channel = Annotated[str, Value("", choices=tuple(CHANNELS))]

_OPERATIONS = {"ADD": np.add, "SUBTract": np.subtract, "MULTiply": np.multiply}
_WINDOWS: dict[str, Callable[[int], Any]] = {"HANNing": np.hanning, "RECTangular": np.ones}
_EXTERNAL_RANGE_V = 16.0
_LEAST_V = 1e-12
"""The floor of an FFT's levels, which keeps a level of 0 V from becoming minus infinity in dBV."""


class Sources(FrontEnd, Acquirer):
    """Gives the record of each source, from the records of the inputs.

    A subclass fills `records`, and defines `blank`.
    """

    operation = Value("ADD", choices=(*_OPERATIONS, "DIVide", "FFT", "FFTPhase", "LOWPass"))
    first_operand = Value("CHANnel1", choices=tuple(CHANNELS))
    second_operand = Value("CHANnel2", choices=tuple(CHANNELS))
    function_display = Value(False)
    fft_source = Value("CHANnel1", choices=tuple(CHANNELS))
    fft_centre = Value(50e3, unit="Hz", minimum=0, maximum=25e9)
    fft_span = Value(100e3, unit="Hz", minimum=1, maximum=100e9)
    fft_window = Value("HANNing", choices=(*_WINDOWS, "FLATtop", "BHARris"))
    fft_display = Value(False)
    external_level = Value(1.5, unit="V", minimum=-8, maximum=8)
    external_display = Value(False)

    commands: ClassVar[Commands] = {
        "FUNCtion:OPERation": operation,
        "FUNCtion:SOURce[1]": first_operand,
        "FUNCtion:SOURce2": second_operand,
        "FUNCtion:DISPlay": function_display,
        "FFT:SOURce[1]": fft_source,
        "FFT:CENTer": fft_centre,
        "FFT:SPAN": fft_span,
        "FFT:WINDow": fft_window,
        "FFT:DISPlay": fft_display,
        "EXTernal:LEVel": external_level,
        "EXTernal:DISPlay": external_display,
    }

    def start(self) -> None:
        self.records: dict[int, Record] = {}

    def blank(self, range_v: float, offset_v: float) -> Record:
        """An empty record that has the current time base."""
        raise NotImplementedError

    def check_source(self, source: str) -> None:
        if source in CHANNELS and CHANNELS[source] not in list(self.channel):
            raise ScpiError(-224)  # Illegal parameter value: this product has no such channel.

    def inputs_of(self, source: str) -> list[int]:
        """The inputs that must be recorded for a source to be read."""
        self.check_source(source)
        if source in CHANNELS:
            return [CHANNELS[source]]
        if source in ("FUNCtion", "MATH"):
            return [CHANNELS[self.first_operand], CHANNELS[self.second_operand]]
        if source == "FFT":
            return [CHANNELS[self.fft_source]]
        return [EXTERNAL] if source == "EXTernal" else []

    def displayed_inputs(self) -> set[int]:
        shown = {channel for channel in self.channel if self.display[channel]}
        others = {"MATH": self.function_display, "FFT": self.fft_display, "EXTernal": self.external_display}
        for source, is_on in others.items():
            if is_on:
                shown.update(self.inputs_of(source))
        return shown

    def set_display(self, source: str, on: bool) -> None:
        self.check_source(source)
        if source in CHANNELS:
            self.display[CHANNELS[source]] = on
        elif source in ("FUNCtion", "MATH"):
            self.function_display = on
        elif source == "FFT":
            self.fft_display = on
        elif source == "EXTernal":
            self.external_display = on

    def blank_of(self, number: int) -> Record:
        """An empty record for one input, with the current settings."""
        if number == EXTERNAL:
            return self.blank(_EXTERNAL_RANGE_V, 0.0)
        return self.blank(self.range[number], self.offset[number])

    def held(self, source: str) -> Record | None:
        """The source's record in the last acquisition, if it has one."""
        inputs = self.inputs_of(source)
        if not inputs or not self.records.keys() >= set(inputs):
            return None
        return self._combined(source, [self.records[each] for each in inputs])

    def upcoming(self, source: str) -> Record:
        """An empty record like the one that the next acquisition would give."""
        inputs = self.inputs_of(source)
        if not inputs:
            raise ScpiError(-230)  # Data corrupt or stale: the reference waveforms are empty.
        return self._combined(source, [self.blank_of(each) for each in inputs])

    def _combined(self, source: str, inputs: list[Record]) -> Record:
        first = inputs[0]
        if source in CHANNELS:
            return first
        if source == "FFT":
            start_hz = self.fft_centre - self.fft_span / 2
            return ComputedRecord(
                start_hz, self.fft_span, 160.0, -40.0, seen=first.seen, compute=lambda n: self._fft(first, n)
            )
        if source == "EXTernal":  # The external trigger input is shown as a digital channel, 0 or 1.
            return ComputedRecord(
                first.origin_s,
                first.duration_s,
                _EXTERNAL_RANGE_V,
                0.0,
                seen=first.seen,
                compute=lambda points: (first.volts(points) >= self.external_level).astype(float),
            )
        # The math function's range is made wide enough for every result that its operands can give.
        reaches = [each.range_v + 2 * abs(each.offset_v) for each in inputs]
        range_v = reaches[0] * reaches[1] if self.operation == "MULTiply" else sum(reaches)
        return ComputedRecord(
            first.origin_s,
            first.duration_s,
            range_v,
            0.0,
            seen=first.seen,
            compute=lambda points: self._function(inputs, points),
        )

    def _function(self, operands: list[Record], points: int) -> Array:
        if self.operation not in _OPERATIONS:
            self.cannot_simulate(f"FUNCtion:OPERation {self.operation}")
            return np.empty(0)
        first, second = operands
        return np.asarray(_OPERATIONS[self.operation](first.volts(points), second.volts(points)))

    def _fft(self, record: Record, points: int) -> Array:
        """The spectrum over the span, in dBV. A sine that lies on a bin shows its RMS level."""
        if self.fft_window not in _WINDOWS:
            self.cannot_simulate(f"FFT:WINDow {self.fft_window}")
            return np.empty(0)
        volts = record.volts(MEASURED_POINTS)
        if len(volts) < MEASURED_POINTS:
            return np.empty(0)
        window = _WINDOWS[self.fft_window](len(volts))
        rms = np.abs(np.fft.rfft(volts * window)) * 2**0.5 / window.sum()
        rms[0] /= 2**0.5  # Bin 0 is the DC level, whose RMS needs no factor of the square root of 2.
        hertz = self.fft_centre + self.fft_span * (np.arange(points) / points - 0.5)
        levels = np.interp(hertz * record.duration_s, np.arange(len(rms)), rms, left=0, right=0)
        return np.asarray(20 * np.log10(levels.clip(_LEAST_V)))
