"""How an oscilloscope's records are read: the WAVeform commands."""

from typing import ClassVar, NamedTuple

import numpy as np

from sims.instruments.base import Commands, padded_block, tidy
from sims.instruments.scope_record import CODES_A_BYTE_STEP, MEASURED_POINTS, MEMORY_POINTS, MIDDLE, Record
from sims.instruments.scope_sources import CHANNELS, SOURCES, Sources
from sims.protocols.scpi import ScpiError, data
from virtual_bus import Process, Value, command

# The preamble reports the encoding and the kind of acquisition by these numbers.
_FORMAT_CODES = {"BYTE": 0, "WORD": 1, "ASCii": 4}
_TYPE_CODES = {"NORMal": 0, "PEAK": 1, "AVERage": 2, "HRESolution": 3}
# The length in the header of a block of waveform data is padded to this many digits.
_LENGTH_DIGITS = 8


class Preamble(NamedTuple):
    """The fields of WAVeform:PREamble?, with which a client turns codes into seconds and volts."""

    format: int
    type: int
    points: int
    averages: int
    x_increment: float
    x_origin: float
    x_reference: int
    y_increment: float
    y_origin: float
    y_reference: int


class Readout(Sources):
    running = Value(True)
    points = Value(MEASURED_POINTS, minimum=2, maximum=MEMORY_POINTS)
    source = Value("CHANnel1", choices=SOURCES)
    encoding = Value("BYTE", choices=tuple(_FORMAT_CODES))
    unsigned = Value(True)
    byte_order = Value("MSBFirst", choices=("MSBFirst", "LSBFirst"))
    kind = Value("NORMal", choices=tuple(_TYPE_CODES))
    waveform_points_mode = Value("NORMal", choices=("NORMal", "MAXimum", "RAW"))
    mode = Value("MAIN", choices=("MAIN", "WINDow", "XY", "ROLL"))
    acquire_mode = Value("RTIMe", choices=("RTIMe", "SEGMented"))

    commands: ClassVar[Commands] = {
        "ACQuire:TYPE": kind,
        "ACQuire:MODE": acquire_mode,
        "TIMebase:MODE": mode,
        "WAVeform:TYPE?": kind,
        "WAVeform:SOURce": source,
        "WAVeform:POINts": points,
        "WAVeform:POINts:MODE": waveform_points_mode,
        "WAVeform:FORMat": encoding,
        "WAVeform:UNSigned": unsigned,
        "WAVeform:BYTeorder": byte_order,
    }

    def short_form(self, name: str) -> str:
        """The present choice of the setting `name` in SCPI's short form, such as CENT for CENTer."""
        return data.show(getattr(self, name), self.declared_value(name))

    def result_of(self, source: str) -> Record | None:
        """The record that a client's query is answered from, if there is one."""
        if self.acquire_mode != "RTIMe":
            self.cannot_simulate("a segmented acquisition")
        return self.held(source)

    @command("WAVeform:POINts?")
    def points_sent(self) -> int:
        """How many points WAVeform:DATA? sends.

        More than `MEASURED_POINTS` can be read only in the RAW or MAXimum mode, and not while running.
        """
        reads_memory = self.waveform_points_mode != "NORMal" and not self.running
        return self.points if reads_memory else min(self.points, MEASURED_POINTS)

    @command("WAVeform:PREamble?")
    def preamble(self) -> Preamble:
        """Describe the held record if the oscilloscope is stopped and has one, or else the next record."""
        is_stopped = not self.running and not self.busy
        held = self.held(self.source) if is_stopped else None
        record = held or self.upcoming(self.source)
        codes_a_step = CODES_A_BYTE_STEP if self.encoding == "BYTE" else 1
        points = self.points_sent()
        # With PEAK, each point is sent as two values, and the increment is half the time between points.
        values = 2 * points if record.kind == "PEAK" else points
        return Preamble(
            format=_FORMAT_CODES[self.encoding],
            type=_TYPE_CODES[record.kind],
            points=held.reached(points) if held else points,
            averages=record.averages if record.kind == "AVERage" else 1,
            x_increment=tidy(record.duration_s / values),
            x_origin=tidy(record.origin_s),
            x_reference=0,
            y_increment=record.step_v * codes_a_step,
            y_origin=record.offset_v,
            y_reference=MIDDLE // codes_a_step if self.unsigned else 0,
        )

    @command("WAVeform:COUNt?")
    def averages_sent(self) -> int:
        return self.preamble().averages

    @command("WAVeform:XINCrement?")
    def x_increment(self) -> float:
        return self.preamble().x_increment

    @command("WAVeform:XORigin?")
    def x_origin(self) -> float:
        return self.preamble().x_origin

    @command("WAVeform:XREFerence?")
    def x_reference(self) -> int:
        return self.preamble().x_reference

    @command("WAVeform:YINCrement?")
    def y_increment(self) -> float:
        return self.preamble().y_increment

    @command("WAVeform:YORigin?")
    def y_origin(self) -> float:
        return self.preamble().y_origin

    @command("WAVeform:YREFerence?")
    def y_reference(self) -> int:
        return self.preamble().y_reference

    @command("WAVeform:DATA?")
    def waveform_data(self) -> Process[bytes]:
        if self.mode != "MAIN":
            raise ScpiError(-221)  # Settings conflict.
        yield from self.latest(free_running=self.running)
        record = self.result_of(self.source)
        if record is None:
            raise ScpiError(-230)  # Data corrupt or stale: this source has no record.
        points = self.points_sent()
        pairs = record.kind == "PEAK"
        volts = record.volts(points, pairs=pairs)
        if self.source in CHANNELS:
            name = f"ch{CHANNELS[self.source]}"
            step_s = record.duration_s / (2 * points if pairs else points)
            self.sent_samples[name] = volts
            self.sent_axes[name] = "s", np.arange(len(volts), dtype=float) * step_s + record.origin_s
        if self.encoding == "ASCii":
            text = ",".join(map("{: .5e}".format, self.transfer(volts).tolist()))
            return padded_block(text.encode(), _LENGTH_DIGITS)
        codes = self.transfer(record.codes(points, pairs=pairs))
        if not self.unsigned:
            codes = codes ^ np.uint16(MIDDLE)  # Flipping the top bit gives two's complement.
        if self.encoding == "BYTE":
            return padded_block((codes >> 8).astype(np.uint8).tobytes(), _LENGTH_DIGITS)
        word = ">u2" if self.byte_order == "MSBFirst" else "<u2"
        return padded_block(codes.astype(word).tobytes(), _LENGTH_DIGITS)
