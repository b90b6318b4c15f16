"""The model `logic-analyser`: its thresholds, its captured lines, and its DECode commands."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from sims.instruments import decoders
from sims.instruments.sampler import Sampler, are_distinct_among
from sims.protocols.scpi import Block, ScpiError
from virtual_bus import Process, Value, command
from virtual_bus.model.waveforms import Array

_LEAST_SAMPLES_A_BIT = 4
_UNKNOWN_IN_DATASET = 2
"""The number that stands for the unknown level X in an OTDP dataset."""
Fields = tuple[object, ...]
Bit = Annotated[int, Value(0, minimum=0, maximum=1)]


class LogicAnalyser(Sampler):
    """A logic analyser with eight lines, which decodes UART, I²C and SPI, and follows no product."""

    default_name = "logic"
    identity = "otdp-sim,logic-analyser,SIM001,1.0"
    input_impedance = math.inf
    faults: ClassVar = {
        "unknown_level": "The middle third of the capture is X on every line.",
        "slow_clock": "The sample clock runs at a tenth of its rate, as ACQuire:SRATe? then shows.",
        "decoder_error": "A decoder gives no answer, and queues -300.",
    }

    threshold = Sampler.channel.value(1.5, unit="V", minimum=-10, maximum=10)
    sample_rate = Value(1e6, unit="Hz", minimum=1, maximum=100e6)
    sample_count = Value(1000, minimum=1, maximum=1_000_000)

    commands: ClassVar = {"INPut:THReshold": threshold}

    def prepare(self) -> None:
        super().prepare()
        self._unknown = range(0)
        """The samples whose level is X."""
        if self.fault("unknown_level"):
            self._unknown = range(self._count // 3, self._count * 2 // 3)
        if self.fault("slow_clock"):
            self.rate_hz /= 10
            # The samples before the trigger now span ten times as long, so the first is that much earlier.
            self.first_s *= 10

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        threshold = self.threshold[int(channel.removeprefix("ch"))]
        return super().settings_in_force(channel) | {"threshold_v": threshold}

    def convert(self, channel: int, volts: Array) -> Array:
        return (volts >= self.threshold[channel]).astype(np.uint8)

    def plotted_samples(self) -> Array:
        levels = self.samples().astype(float)
        levels[self._unknown.start : self._unknown.stop] = np.nan
        return levels

    def finish(self) -> None:
        super().finish()
        if self.trace:
            self.trace["digital"] = True

    @command("FETCh?")
    def fetch(self, channel: int) -> Process[Block]:
        (line,) = yield from self._lines(channel)
        levels = line + np.uint8(ord("0"))
        levels[self._unknown.start : self._unknown.stop] = ord("X")
        # Store the levels as a dataset has them: "0" and "1" become 0 and 1, and "X" becomes 2.
        self.sent_samples[f"ch{channel}"] = np.minimum(levels - ord("0"), _UNKNOWN_IN_DATASET)
        return Block(self.transfer(levels.tobytes()))

    @command("DECode:UART?")
    def decode_uart(
        self,
        rx: int,
        baud: Annotated[float, Value(9600.0, minimum=1, maximum=1e9)],
        data_bits: Annotated[int, Value(8, minimum=5, maximum=9)] = 8,
        parity: Literal["NONE", "EVEN", "ODD"] = "NONE",
        stop_bits: Annotated[float, Value(1.0, minimum=1, maximum=2, resolution=0.5)] = 1,
    ) -> Process[Fields]:
        (line,) = yield from self._lines(rx)
        bit_samples = self.rate_hz / baud
        if bit_samples < _LEAST_SAMPLES_A_BIT:
            raise ScpiError(-221, f"Settings conflict;a bit needs {_LEAST_SAMPLES_A_BIT} samples")
        return self._report(decoders.uart(line, bit_samples, data_bits, parity, stop_bits))

    @command("DECode:I2C?")
    def decode_i2c(self, scl: int, sda: int) -> Process[Fields]:
        clock, data = yield from self._lines(scl, sda)
        return self._report(decoders.i2c(clock, data))

    @command("DECode:SPI?")
    def decode_spi(
        self,
        clk: int,
        cs: int,
        mosi: int,
        miso: int,
        cpol: Bit = 0,
        cpha: Bit = 0,
        order: Literal["MSB", "LSB"] = "MSB",
        word_bits: Annotated[int, Value(8, minimum=8, maximum=64, resolution=8)] = 8,
    ) -> Process[Fields]:
        clock, select, out, back = yield from self._lines(clk, cs, mosi, miso)
        data = {"mosi": out, "miso": back}
        # This is the usual SPI mode number, 0 to 3.
        mode = 2 * cpol + cpha
        return self._report(decoders.spi(clock, select, data, mode, word_bits, lsb_first=order == "LSB"))

    def _lines(self, *channels: int) -> Process[list[decoders.Line]]:
        """Wait for the capture to end, and return each channel's samples as Booleans."""
        yield self.operations_complete()
        samples = self.samples()
        if not are_distinct_among(channels, self.scanned):
            raise ScpiError(-224, "Illegal parameter value;each line needs a captured channel of its own")
        return [samples[:, self.scanned.index(channel)] > 0 for channel in channels]

    def _report(self, frames: Iterable[decoders.Frame]) -> Fields:
        """A decoder's answer: the number of frames, and then six fields for each."""
        if self.fault("decoder_error"):
            raise ScpiError(-300)  # Device-specific error.
        count = 0
        fields: list[object] = []
        for start, end, payload, status, address, direction in frames:
            overlaps_unknown = max(start, self._unknown.start) < min(end + 1, self._unknown.stop)
            if overlaps_unknown:
                payload, status = b"", "unknown"
            count += 1
            fields += [start / self.rate_hz, end / self.rate_hz]
            fields += [f'"{payload.hex()}"', status, address, direction]
        if not count:
            return (0,)
        return (count, *self.transfer(fields))
