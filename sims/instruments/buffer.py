"""An instrument that acquires a run of readings, with a buffer for them and statistics over that buffer."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Annotated, ClassVar, NamedTuple

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands
from sims.protocols.scpi import ScpiError
from virtual_bus import Process, Value, command

MOST_READINGS = 2500
_ELEMENTS = ("VOLTage", "CURRent", "RESistance", "TIME", "STATus")
"""The SCPI names of a `Reading`'s fields, in the same order."""
_BUFFER_FULL = 512  # A bit of the measurement event register.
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


class Buffered(Acquirer):
    elements = Value([*_ELEMENTS], choices=_ELEMENTS)
    buffer_size = Value(100, minimum=1, maximum=MOST_READINGS)
    feed_control = Value("NEVer", choices=("NEXT", "NEVer"))
    statistic = Value("MEAN", choices=tuple(_STATISTICS))
    trace_feed = Value("SENSe", choices=("SENSe",))

    commands: ClassVar[Commands] = {
        "FORMat:ELEMents[:SENSe[1]]": elements,
        "TRACe:POINts": buffer_size,
        "TRACe:FEED": trace_feed,
        "TRACe:FEED:CONTrol": feed_control,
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
        if self.feed_control == "NEXT":
            self._stored = (*self._stored, reading)[: self.buffer_size]
            if len(self._stored) == self.buffer_size:
                self.feed_control = "NEVer"
                self._status.measurement.event |= _BUFFER_FULL
                self._review_status()

    def _formatted(self, readings: Sequence[Reading]) -> list[float]:
        """Flatten readings into one list, with only the fields that FORMat:ELEMents has chosen."""
        places = [place for place, element in enumerate(_ELEMENTS) if element in self.elements]
        return [reading[place] for reading in self.transfer([*readings]) for place in places]

    @command("FETCh?")
    def fetch(self) -> Process[list[float]]:
        yield self.operations_complete()
        self.sent_samples = {
            "volts": [reading.volts for reading in self.readings],
            "amps": [reading.amps for reading in self.readings],
        }
        return self._formatted(self.readings)

    @command("READ?")
    def read(self) -> Process[list[float]]:
        if self.trigger_source == "BUS":
            # Arm deadlock: the query would wait for a bus trigger that is queued behind the query itself.
            raise ScpiError(-215)
        self.begin()
        return self.fetch()

    @command("TRACe:CLEar")
    def clear_buffer(self) -> None:
        self._stored = ()

    @command("TRACe:POINts:ACTual?")
    def count_stored(self) -> int:
        return len(self._stored)

    @command("TRACe:DATA?")
    def read_buffer(self) -> list[float]:
        return self._formatted(self._stored)

    @command("CALCulate3:DATA?")
    def statistics(self) -> list[float]:
        if not self._stored:
            raise ScpiError(-230)  # Data corrupt or stale.
        summarise = _STATISTICS[self.statistic]
        columns = zip(*((each.volts, each.amps, each.ohms) for each in self._stored), strict=True)
        return [summarise(column) if all(map(math.isfinite, column)) else math.nan for column in columns]

    @command("STATus:MEASurement[:EVENt]?")
    def take_measurement_events(self) -> int:
        return self._status.measurement.take()

    @command("STATus:MEASurement:ENABle")
    def enable_measurement_events(self, mask: Annotated[int, Value(0, minimum=0, maximum=65535)]) -> None:
        self._status.measurement.enable = mask

    @command("STATus:MEASurement:ENABle?")
    def enabled_measurement_events(self) -> int:
        return self._status.measurement.enable
