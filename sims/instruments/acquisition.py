"""An instrument that is armed, waits for a trigger, and then acquires for a stretch of simulated time."""

from collections.abc import Callable, Iterator, Mapping, Sized
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import simpy

from sims.instruments.base import Commands, Instrument, terminal
from sims.protocols.scpi import ScpiError
from virtual_bus import Value, command
from virtual_bus.model.device import Process

if TYPE_CHECKING:
    from virtual_bus.model.waveforms import Array, Waveform

Data = TypeVar("Data", bound=Sized)

EXTERNAL_LEVEL_V = 1.5
INPUT_POLL_S = 0.02
"""How far ahead an input is taken to be known. A change on the bench is noticed within this time."""
MOST_PIECES = 256
TRACE_POINTS = 500
_CONDITIONS = {"ARMED": 32, "RUNNING": 16}  # SCPI-99 vol. 1, 9.3: waiting for trigger, and measuring.


class Acquirer(Instrument):
    """A model gives `acquire`, and may give `prepare`, `finish` and `wait_for_trigger`."""

    faults: ClassVar = {
        "no_trigger": "An acquisition stays armed, whatever comes.",
        "interrupted": "An acquisition is aborted half-way, and keeps what it has.",
        "truncated_transfer": "A query for acquired data gives only the first half.",
    }

    acquisition = Value("IDLE", choices=("IDLE", "ARMED", "RUNNING", "COMPLETE", "ABORTED"))
    trigger_source = Value("IMMediate", choices=("IMMediate", "BUS", "EXTernal"))
    external_trigger = terminal()
    trace = Value[dict[str, Any]]({})
    """The last acquisition, thinned out for a plot."""

    commands: ClassVar[Commands] = {
        "ACQuire:STATe?": acquisition,
        "TRIGger[:SEQuence]:SOURce": trigger_source,
    }

    sent_samples: dict[str, Any]
    """What has been read of this acquisition, in plain units. `conform` holds a dataset against it."""
    _bus_trigger: simpy.Event | None = None

    def prepare(self) -> None:
        """Before arming: refuse settings that conflict, and drop the last acquisition's data."""

    def acquire(self, triggered_s: float) -> Process[None]:
        """Take the data, and the time that they need."""
        raise NotImplementedError

    def finish(self) -> None:
        """The acquisition is complete or aborted."""

    @property
    def busy(self) -> bool:
        return self.acquisition in _CONDITIONS

    @command("INITiate[:IMMediate]", overlapped=True)
    def initiate(self) -> Process[None]:
        if self.busy:
            raise ScpiError(-213)
        self.prepare()
        self.sent_samples = {}
        outcome = "ABORTED"
        try:
            self._enter("ARMED")
            if self.fault("no_trigger"):
                yield self.env.event()
            triggered_s = yield from self.wait_for_trigger()
            self._enter("RUNNING")
            yield from self.acquire(triggered_s)
            outcome = "COMPLETE"
        except InterruptedError:
            pass
        finally:
            self._bus_trigger = None
            self._enter(outcome)
            self.finish()

    def begin(self) -> None:
        """Arm, as INITiate does, from within another command."""
        self._overlapped.start(self.initiate())

    def latest(self, *, free_running: bool) -> Process[None]:
        """Wait for the acquisition. A free-running instrument is taken to acquire only when it is asked."""
        if free_running and not self.busy:
            self.begin()
        yield self.operations_complete()

    def _enter(self, state: str) -> None:
        self.acquisition = state
        self.set_condition(operation=_CONDITIONS.get(state, 0))

    def wait_for_trigger(self) -> Process[float]:
        """Gives the time of the trigger."""
        if self.trigger_source == "EXTernal":
            return (yield from self.edge(lambda: self.waveform("external_trigger"), EXTERNAL_LEVEL_V))
        if self.trigger_source in ("BUS", "MANual"):
            self._bus_trigger = self.env.event()
            yield self._bus_trigger
        return self.now

    def trigger(self) -> None:
        if self._bus_trigger:
            self._enter("RUNNING")
            self._bus_trigger.succeed()
            self._bus_trigger = None
        elif self.acquisition != "ARMED":
            raise ScpiError(-211)

    def edge(
        self, source: "Callable[[], Waveform]", level: float, *, rising: bool = True, within_s: float = 1e18
    ) -> Process[float]:
        """Wait until a waveform passes a level, or else for `within_s`, and give that time."""
        sign, deadline, was_short = 1 if rising else -1, self.now + within_s, False
        while self.now < deadline:
            waveform, end = source().clean(), self.now + INPUT_POLL_S
            if was_short and sign * (waveform.level(self.now) - level) >= 0:
                break  # The bench was changed, and the level jumped.
            if (found := waveform.crossing(self.now, end, level, rising=rising)) is not None:
                yield self.sleep(max(found - self.now, 0))
                return found
            was_short = sign * (waveform.level(end) - level) < 0
            yield self.sleep(INPUT_POLL_S)
        return self.now

    def pieces(self, start_s: float, interval_s: float, count: int) -> Iterator[tuple[slice, simpy.Event]]:
        """Cuts a run of points into pieces, each with an event to yield, which comes when the piece is over.

        Work out a piece, yield its event, and then keep it. Changes on the bench thus show in the data,
        and an aborted acquisition holds what it had reached.
        """
        stop = count // 2 if self.fault("interrupted") else count
        size = max(int(INPUT_POLL_S / interval_s), -(-count // MOST_PIECES))
        for first in range(0, stop, size):
            last = min(first + size, stop)
            yield slice(first, last), self.sleep(max(start_s + last * interval_s - self.now, 0))
        if stop < count:
            raise InterruptedError

    def record(
        self,
        kept: "list[Array]",
        take: "Callable[[slice], Array]",
        start_s: float,
        interval_s: float,
        count: int,
    ) -> Process[None]:
        """Append to `kept` what `take` gives for each of the `pieces`."""
        for piece, over in self.pieces(start_s, interval_s, count):
            taken = take(piece)
            yield over
            kept.append(taken)

    def transfer(self, data: Data) -> Data:
        """Acquired data on their way to the client."""
        if not len(data):
            raise ScpiError(-230)
        return data[: len(data) // 2] if self.fault("truncated_transfer") else data  # type: ignore[index]

    def show(self, x: "Array", x_unit: str, lines: "Mapping[str, Array]", y_unit: str) -> None:
        """Make this the `trace`. Of a long one, each stretch keeps its lowest and its highest point."""
        import numpy as np

        if len(x) > TRACE_POINTS:
            starts = np.linspace(0, len(x), TRACE_POINTS // 2, endpoint=False).astype(int)
            x = np.repeat(x[starts], 2)
            lines = {
                name: np.column_stack(
                    [np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)]
                ).ravel()
                for name, y in lines.items()
            }
        plain = {name: np.asarray(y, float).tolist() for name, y in lines.items()}
        self.trace = {"x": x.tolist(), "x_unit": x_unit, "lines": plain, "y_unit": y_unit}
