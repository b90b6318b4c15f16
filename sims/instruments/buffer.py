"""An instrument that acquires a run of readings, with a buffer for them and statistics over that buffer."""

import math
import struct
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Annotated, ClassVar, Literal, NamedTuple

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands
from sims.protocols.scpi import Block, ScpiError
from virtual_bus import Process, Value, command

MOST_READINGS = 2500
_ELEMENTS = ("VOLTage", "CURRent", "RESistance", "TIME", "STATus")
"""The SCPI names of a `Reading`'s fields, in the same order."""
_READING_AVAILABLE = 1 << 6  # Bits of the measurement event register.
_BUFFER_AVAILABLE = 1 << 8
_BUFFER_FULL = 1 << 9
_OVERFLOW = 9.9e37  # SCPI-99 vol. 1, 7.2.1
_NOT_A_NUMBER = 9.91e37
_STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "MEAN": fmean,
    "SDEViation": lambda column: stdev(column) if len(column) > 1 else math.nan,
    "MAXimum": max,
    "MINimum": min,
    "PKPK": lambda column: max(column) - min(column),
}


class Reading(NamedTuple):
    volts: float
    amps: float
    ohms: float
    time_s: float
    status: int


def _finite(number: float) -> float:
    if math.isnan(number):
        return _NOT_A_NUMBER
    return _OVERFLOW if math.isinf(number) else number + 0.0  # Adding 0.0 turns -0.0 into 0.0.


class Buffered(Acquirer):
    elements = Value([*_ELEMENTS], choices=_ELEMENTS)
    buffer_size = Value(100, minimum=1, maximum=MOST_READINGS)
    feed_control = Value("NEVer", choices=("NEXT", "NEVer"))
    statistic = Value("MEAN", choices=tuple(_STATISTICS))
    trace_feed = Value("SENSe", choices=("SENSe", "SENSe1"))
    timestamps = Value("ABSolute", choices=("ABSolute", "DELTa"))
    """Whether a stored reading's time counts from the first reading in the buffer, or from the one before."""
    data_format = Value("ASC", choices=("ASC", "REAL,32", "SRE"))

    commands: ClassVar[Commands] = {
        "FORMat:ELEMents[:SENSe[1]]": elements,
        "TRACe:POINts": buffer_size,
        "TRACe:FEED": trace_feed,
        "TRACe:FEED:CONTrol": feed_control,
        "TRACe:TSTamp:FORMat": timestamps,
        "CALCulate3:FORMat": statistic,
    }

    readings: tuple[Reading, ...] = ()
    """The readings of the last acquisition."""
    _stored: tuple[Reading, ...] = ()
    """The TRACe buffer, which outlasts an acquisition."""

    def reset(self) -> None:
        super().reset()
        self.readings = ()

    def keep(self, reading: Reading) -> None:
        """Add a reading to the acquisition, and to the TRACe buffer if that is being filled."""
        self.readings += (reading,)
        self._status.measurement.event |= _READING_AVAILABLE
        if self.feed_control == "NEXT":
            self._stored = (*self._stored, reading)[: self.buffer_size]
            if len(self._stored) == 2:
                self._status.measurement.event |= _BUFFER_AVAILABLE
            if len(self._stored) == self.buffer_size:
                self.feed_control = "NEVer"
                self._status.measurement.event |= _BUFFER_FULL
        self._review_status()

    @command("FORMat[:DATA]")
    def choose_format(self, kind: Literal["ASCii", "REAL", "SREal"], bits: int = 32) -> None:
        if bits != 32:
            raise ScpiError(-224)  # Illegal parameter value.
        self.data_format = {"ASCii": "ASC", "REAL": "REAL,32", "SREal": "SRE"}[kind]

    @command("FORMat[:DATA]?")
    def chosen_format(self) -> str:
        return self.data_format

    def _encoded(self, numbers: Sequence[float]) -> str | Block:
        """Encode numbers as text with seven digits or, in a binary format, as a block with the header #0."""
        finite = list(map(_finite, numbers))
        if self.data_format == "ASC":
            return ",".join(f"{number:+.6E}" for number in finite)
        order = "<" if self._data_format.swapped else ">"
        return Block(struct.pack(f"{order}{len(finite)}f", *finite), indefinite=True)

    def _formatted(self, readings: Sequence[Reading]) -> str | Block:
        """Flatten readings into one list, with only the fields that FORMat:ELEMents has chosen."""
        places = [place for place, element in enumerate(_ELEMENTS) if element in self.elements]
        return self._encoded([reading[place] for reading in self.transfer([*readings]) for place in places])

    @command("FETCh?")
    def fetch(self) -> Process[str | Block]:
        yield self.operations_complete()
        self.sent_samples = {
            "voltage": [reading.volts for reading in self.readings],
            "current": [reading.amps for reading in self.readings],
            "ch1 time": [reading.time_s for reading in self.readings],
        }
        return self._formatted(self.readings)

    @command("READ?")
    def read(self) -> Process[str | Block]:
        if self.trigger_source == "BUS":
            # Arm deadlock: the query would wait for a bus trigger that is queued behind the query itself.
            raise ScpiError(-215)
        if not self.busy:
            # Preparing here makes a refusal an error of READ? itself, so that the query gets no reply.
            self.prepare()
        self.begin()
        return self.fetch()

    @command("TRACe:CLEar")
    def clear_buffer(self) -> None:
        self._stored = ()

    @command("TRACe:POINts:ACTual?")
    def count_stored(self) -> int:
        return len(self._stored)

    @command("TRACe:DATA?")
    def read_buffer(self) -> str | Block:
        times = [reading.time_s for reading in self._stored]
        origins = times[:1] * len(times) if self.timestamps == "ABSolute" else times[:1] + times
        return self._formatted(
            [
                each._replace(time_s=each.time_s - origin)
                for each, origin in zip(self._stored, origins, strict=False)
            ]
        )

    @command("[SENSe[1]]:DATA[:LATest]?")
    def read_latest(self) -> str | Block:
        return self._formatted(self.readings[-1:])

    @command("CALCulate3:DATA?")
    def statistics(self) -> str | Block:
        if not self._stored:
            raise ScpiError(-230)  # Data corrupt or stale.
        summarise = _STATISTICS[self.statistic]
        columns = zip(*((each.volts, each.amps, each.ohms) for each in self._stored), strict=True)
        return self._encoded(
            [summarise(each) if all(map(math.isfinite, each)) else math.nan for each in columns]
        )

    @command("STATus:MEASurement[:EVENt]?")
    def take_measurement_events(self) -> int:
        return self._status.measurement.take()

    @command("STATus:MEASurement:ENABle")
    def enable_measurement_events(self, mask: Annotated[int, Value(0, minimum=0, maximum=65535)]) -> None:
        self._status.measurement.enable = mask

    @command("STATus:MEASurement:ENABle?")
    def enabled_measurement_events(self) -> int:
        return self._status.measurement.enable
