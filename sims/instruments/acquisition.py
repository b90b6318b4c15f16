"""An instrument that is armed, waits for a trigger, and then acquires for a stretch of simulated time."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import simpy

from sims.instruments.base import Commands, Instrument, terminal
from sims.instruments.input_watch import InputWatch
from sims.protocols.scpi import ScpiError
from virtual_bus import Value, command
from virtual_bus.model.surroundings import Process
from virtual_bus.time.timeline import SECOND

if TYPE_CHECKING:
    from virtual_bus.model.waveforms import Array, Waveform

logger = logging.getLogger("otdp_sim")

Data = TypeVar("Data", bound=Sized)

EXTERNAL_LEVEL_V = 1.5
"""The external trigger fires when its input rises to this level."""
_LOOKAHEAD_S = 0.02
"""How far ahead an edge is sought, or samples are worked out. The work is redone if an input changes."""
_MOST_PIECES = 256
"""A long acquisition is worked out in at most this many pieces."""
_TRACE_POINTS = 500
_CONDITIONS = {"ARMED": 32, "RUNNING": 16}
"""The operation status register's bits for "waiting for trigger" and "measuring" (SCPI-99 vol. 1, 9.3)."""


def _extremes(levels: "Array", starts: Any) -> "Array":
    """Cut `levels` into stretches at the indexes `starts`. Return each stretch's lowest and highest level.

    The highest level comes first if the stretch ends lower than it begins.
    """
    import numpy as np

    pairs = np.column_stack([np.minimum.reduceat(levels, starts), np.maximum.reduceat(levels, starts)])
    falls = levels[np.append(starts[1:], len(levels)) - 1] < levels[starts]
    return np.where(falls[:, None], pairs[:, ::-1], pairs).ravel()


class Acquirer(Instrument):
    """This is the base of the instruments that acquire data after a trigger.

    A subclass defines `acquire`, and may define `prepare`, `finish`, `wait_for_trigger`, `watched_inputs`
    and `pretrigger_s`.
    """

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

    statuses: ClassVar[tuple[str, ...]] = ("acquisition",)
    commands: ClassVar[Commands] = {
        "ACQuire:STATe?": acquisition,
        "TRIGger[:SEQuence]:SOURce": trigger_source,
    }

    sent_samples: dict[str, Any]
    """The samples that the client has read, by name, as physical values and not as converter codes.

    The `conform` command compares the dataset that an adapter publishes with these samples.
    """
    sent_axes: dict[str, tuple[str, Any]]
    """For the names in `sent_samples`, the unit and the points of the axis along which they were taken."""
    watch: InputWatch
    """Follows the `watched_inputs` during an acquisition."""
    _bus_trigger: simpy.Event | None = None

    def after_power_on(self) -> None:
        values = self.device_runner.values
        # A state such as RUNNING from a bench file would never end, because no acquisition is under way.
        if self.is_set("acquisition"):
            logger.warning("%s has no effect, since it is a status", values["acquisition"].name)
            values.set("acquisition", None)
        super().after_power_on()

    def prepare(self) -> None:
        """Called before arming. A subclass refuses conflicting settings here, and drops its old data."""

    def watched_inputs(self) -> list[str]:
        """The values whose changes the acquisition must see at the instant when they happen."""
        return ["external_trigger"] if self.trigger_source == "EXTernal" else []

    def pretrigger_s(self) -> float:
        """How long before its trigger the acquisition begins."""
        return 0

    def acquire(self, triggered_s: float) -> Process[None]:
        """Take the data, and wait for as long as that takes."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called when the acquisition is complete or aborted."""

    @property
    def busy(self) -> bool:
        return self.acquisition in _CONDITIONS

    @command("INITiate[:IMMediate]", overlapped=True)
    def initiate(self) -> Process[None]:
        if self.busy:
            raise ScpiError(-213)  # Init ignored
        self.prepare()
        self.sent_samples = {}
        self.sent_axes = {}
        self.watch = InputWatch(self, self.watched_inputs(), self.pretrigger_s())
        outcome = "ABORTED"
        try:
            self._enter("ARMED")
            if self.fault("no_trigger"):
                yield self.env.event()  # Nothing triggers this event, so only an abort ends the wait.
            triggered_s = yield from self.wait_for_trigger()
            self._enter("RUNNING")
            yield from self.acquire(triggered_s)
            outcome = "COMPLETE"
        except InterruptedError:  # `pieces` raises this for the fault "interrupted".
            pass
        finally:
            self.watch.stop()
            self._bus_trigger = None
            self._enter(outcome)
            self.finish()

    def begin(self) -> None:
        """Arm, as INITiate does, from within another command."""
        self.start_overlapped(self.initiate())

    def latest(self, *, free_running: bool) -> Process[None]:
        """Wait for the acquisition to end. With `free_running`, first start one if none is under way."""
        if free_running and not self.busy:
            self.begin()
        yield self.operations_complete()

    def _enter(self, state: str) -> None:
        self.acquisition = state
        self.set_condition(operation=_CONDITIONS.get(state, 0))

    def wait_for_trigger(self) -> Process[float]:
        """Wait for the trigger, and return its time."""
        if self.trigger_source == "EXTernal":
            return (yield from self.wait_for_external_trigger())
        if self.trigger_source in ("BUS", "MANual"):
            self._bus_trigger = self.env.event()
            yield self._bus_trigger
        return self.now

    def wait_for_external_trigger(self) -> Process[float]:
        return self.edge(lambda: self.waveform("external_trigger"), EXTERNAL_LEVEL_V)

    def trigger(self) -> None:
        """Act on a bus trigger, such as *TRG. An instrument that is armed for another source ignores it."""
        if self._bus_trigger:
            self._enter("RUNNING")
            self._bus_trigger.succeed()
            self._bus_trigger = None
        elif self.acquisition != "ARMED":
            raise ScpiError(-211)  # Trigger ignored

    def edge(
        self,
        source: "Callable[[], Waveform]",
        level: float,
        *,
        rising: bool = True,
        within_s: float = math.inf,
        unless: simpy.Event | None = None,
    ) -> Process[float]:
        """Wait at most `within_s` for a waveform to cross a level. Return the time when the wait ended.

        If the event `unless` fires, the wait ends within `_LOOKAHEAD_S`.
        """

        def is_past(volts: float) -> bool:
            return volts >= level if rising else volts <= level

        deadline = self.now + within_s
        was_short_of_level = False
        while not (unless and unless.triggered):
            if deadline - self.now < 1 / SECOND:  # Time moves in whole nanoseconds, so this is the deadline.
                return deadline
            waveform = source().clean()
            if was_short_of_level and is_past(waveform.level(self.now)):
                break  # The bench was changed, and the input jumped across the level.
            end = min(self.now + _LOOKAHEAD_S, deadline)
            found = waveform.crossing(self.now, end, level, rising=rising)
            was_short_of_level = found is not None or not is_past(waveform.level(end))
            has_changed = yield from self.wait_until(end if found is None else found)
            if found is not None and not has_changed:
                return found
            if has_changed and not (waveform.is_fleeting or waveform.has_memory):
                was_short_of_level = not is_past(waveform.level(self.now))
        return self.now

    def wait_until(self, end_s: float) -> Process[bool]:
        """Wait until `end_s`, or until a watched input changes. Return whether a change ended the wait."""
        timer = self.sleep(max(end_s - self.now, 0))
        yield self.watch.or_change(timer)
        return not timer.processed

    def pieces(self, start_s: float, interval_s: float, count: int) -> Iterator[tuple[slice, float]]:
        """Cut a run of points into pieces, each with the time at which it is over.

        The caller computes a piece's samples, waits until that time, and only then keeps them. So an aborted
        acquisition holds only the points that it reached.
        """
        stop = count // 2 if self.fault("interrupted") else count
        size = max(int(_LOOKAHEAD_S / interval_s), math.ceil(count / _MOST_PIECES))
        for first in range(0, stop, size):
            last = min(first + size, stop)
            yield slice(first, last), start_s + last * interval_s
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
        """Acquire `count` points in `pieces`. `take` computes each piece, which is then added to `kept`."""
        for piece, end_s in self.pieces(start_s, interval_s, count):
            taken = take(piece)
            while (yield from self.wait_until(end_s)):
                # An input has changed, so the points from now on are taken again.
                first = max(math.ceil(round((self.now - start_s) / interval_s, 6)), piece.start)
                if first < piece.stop:
                    taken[first - piece.start :] = take(slice(first, piece.stop))
            kept.append(taken)

    def transfer(self, data: Data) -> Data:
        """Return acquired data for the client, or only its first half under the fault `truncated_transfer`.

        If there is no data, raise error -230.
        """
        if not len(data):
            raise ScpiError(-230)  # Data corrupt or stale
        return data[: len(data) // 2] if self.fault("truncated_transfer") else data  # type: ignore[index]

    def show(
        self,
        x: "Array | Sequence[float]",
        x_unit: str,
        lines: "Mapping[str, Array | Sequence[float]]",
        y_unit: str,
    ) -> None:
        """Put an acquisition in `trace`. A point that is over range is infinite, and an unknown one is NaN.

        A long acquisition is cut into stretches, and only the lowest and highest point of each are kept.
        """
        if len(x) > _TRACE_POINTS:
            import numpy as np

            starts = np.linspace(0, len(x), _TRACE_POINTS // 2, endpoint=False).astype(int)
            x = np.repeat(np.asarray(x)[starts], 2)
            lines = {name: _extremes(np.asarray(y), starts) for name, y in lines.items()}
        plain = {name: list(map(float, y)) for name, y in lines.items()}
        self.trace = {"x": list(map(float, x)), "x_unit": x_unit, "lines": plain, "y_unit": y_unit}
