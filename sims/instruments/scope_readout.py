"""How an oscilloscope's records are read: the WAVeform and MEASure commands."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands, padded_block, tidy
from sims.instruments.scope_record import MIDDLE, Record, frequency
from sims.protocols.scpi import ScpiError
from virtual_bus import Process, Value, command
from virtual_bus.model.waveforms import Array

SOURCES = tuple(f"CHANnel{number}" for number in range(1, 5))
MEASURED_POINTS = 10_000
_FIELDS = ("XINCrement", "XORigin", "XREFerence", "YINCrement", "YORigin", "YREFerence")
_MEASUREMENTS: dict[str, Callable[[Array, float], Any]] = {
    "VPP": lambda volts, _: np.ptp(volts),
    "VMAX": lambda volts, _: volts.max(),
    "VMIN": lambda volts, _: volts.min(),
    "VAVerage": lambda volts, _: volts.mean(),
    "VRMS": lambda volts, _: np.sqrt(np.mean(volts**2)),
    "FREQuency": frequency,
    "PERiod": lambda volts, interval_s: 1 / frequency(volts, interval_s) or np.inf,
}


def _field(name: str) -> Callable[..., Any]:
    return command(f"WAVeform:{name}?")(lambda self: self.preamble()[4 + _FIELDS.index(name)])


def _measurement(name: str) -> Callable[..., Any]:
    @command(f"MEASure:{name}?")
    def measure(self: Any, source: Annotated[str, Value("", choices=SOURCES)] = "") -> Process[float]:
        yield from self.latest(free_running=self.running)
        record = self.record_of(source or self.measure_source)
        volts = self.transfer(record.volts(MEASURED_POINTS))
        return tidy(_MEASUREMENTS[name](volts, record.duration_s / MEASURED_POINTS))

    return measure


class Readout(Acquirer):
    """A model fills `records`, and gives `blank`."""

    running = Value(True)
    points = Value(1000, minimum=2, maximum=1_000_000)
    source, measure_source = (Value("CHANnel1", choices=SOURCES) for _ in range(2))
    encoding, unsigned = Value("BYTE", choices=("BYTE", "WORD", "ASCii")), Value(True)
    byte_order = Value("MSBFirst", choices=("MSBFirst", "LSBFirst"))
    kind = Value("NORMal", choices=("NORMal", "PEAK", "AVERage", "HRESolution"))

    commands: ClassVar[Commands] = {
        "ACQuire:TYPE": kind,
        "WAVeform:SOURce": source,
        "WAVeform:POINts": points,
        "WAVeform:POINts:MODE": Value("NORMal", choices=("NORMal", "MAXimum", "RAW")),
        "WAVeform:FORMat": encoding,
        "WAVeform:UNSigned": unsigned,
        "WAVeform:BYTeorder": byte_order,
        "MEASure:SOURce": measure_source,
    }
    vars().update({name: _field(name) for name in _FIELDS})
    vars().update({name: _measurement(name) for name in _MEASUREMENTS})

    def start(self) -> None:
        self.records: dict[int, Record] = {}

    def blank(self, channel: int) -> Record:
        """An empty record, with the settings as they are."""
        raise NotImplementedError

    def record_of(self, source: str) -> Record:
        if (channel := int(source[-1])) not in self.records:
            raise ScpiError(-230)
        return self.records[channel]

    @command("WAVeform:PREamble?")
    def preamble(self) -> tuple[float, ...]:
        channel, is_stopped = int(self.source[-1]), not self.running and not self.busy
        held = self.records.get(channel) if is_stopped else None
        record, grain = held or self.blank(channel), 256 if self.encoding == "BYTE" else 1
        return (
            *({"BYTE": 0, "WORD": 1, "ASCii": 4}[self.encoding], Readout.kind.choices.index(self.kind)),
            *(held.reached(self.points) if held else self.points, record.averages),
            *(tidy(record.duration_s / self.points), tidy(record.origin_s), 0),
            *(record.step_v * grain, record.offset_v, MIDDLE // grain * self.unsigned),
        )

    @command("WAVeform:DATA?")
    def waveform_data(self) -> Process[bytes]:
        yield from self.latest(free_running=self.running)
        record = self.record_of(self.source)
        self.sent_samples[f"ch{self.source[-1]}"] = record.volts(self.points)
        if self.encoding == "ASCii":
            volts = self.transfer(self.sent_samples[f"ch{self.source[-1]}"]).tolist()
            return padded_block(",".join(map("{: .5e}".format, volts)).encode(), 8)
        codes = self.transfer(record.codes(self.points))
        codes = codes if self.unsigned else codes ^ np.uint16(MIDDLE)
        if self.encoding == "BYTE":
            return padded_block((codes >> 8).astype(np.uint8).tobytes(), 8)
        return padded_block(codes.astype(">u2" if self.byte_order == "MSBFirst" else "<u2").tobytes(), 8)
