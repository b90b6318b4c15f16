"""One run of the program, as the bench sees it: its fault is armed, and its traffic and its end are noted."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any

from sims.bench import Bench
from sims.bench.status import of_fault_kind
from sims.bench.timekeeper import Hang
from sims.control.typed import parse_keys
from sims.sweep.scenarios import LATE, fault_table
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError, place
from virtual_bus.model.events import Control, Message
from virtual_bus.model.formulas import Formula
from virtual_bus.model.values import NOTHING

if TYPE_CHECKING:
    from virtual_bus.faults.base import ActiveFault

_ENTRIES_BEFORE = 3
_ENTRIES_AFTER = 9
_NEVER = 1 << 60
"""A fault that waits for this many messages never strikes. It only lists those that it could have struck."""

Ending = Enum("Ending", "WELL ERROR ASSERTION HUNG")


@dataclass
class Result:
    ending: Ending = Ending.WELL
    reason: str = ""
    """The message of the error, the failed assertion or the hang."""
    output: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    unmet: list[str] = field(default_factory=list)
    """The user's `require` formulas that were false at the end, each with the levels that it read."""
    duration: int = 0
    """Simulated nanoseconds."""
    seed: int = 0
    openings: dict[tuple[str, str], list[Message | None]] = field(default_factory=dict)
    """In a run without faults: by device and fault, the messages that the fault could have struck."""
    unasked: dict[str, list[Message | None]] = field(default_factory=dict)
    """In a run without faults: what each device has sent that is not a reply."""
    requests: int = 0
    """How often the program has written to a device."""
    traffic: list[Entry] = field(default_factory=list)
    """The log's entries just before and after the fault."""
    exchanges: list[Entry] = field(default_factory=list)
    """The bytes that went to and from the devices. They are kept only if the trial `keeps_replies`."""
    saved: int = 0
    """How many of the devices' readings the program has saved in files."""
    texts: dict[str, bytes] = field(default_factory=dict)
    """What the run has put into each file. It is kept only until the run has been judged."""
    has_struck: bool = False
    struck_at: int = 0
    silence: int | None = None
    """For how long after the fault the device heard nothing from the client, in nanoseconds."""

    @property
    def replies(self) -> list[Entry]:
        return [entry for entry in self.exchanges if entry.kind == "out"]


class Trial:
    """Whoever runs the program calls `begin` with its bench, fills in how it ended, and then calls `end`."""

    def __init__(
        self,
        requirements: Sequence[str],
        *,
        surveyed: Sequence[str] = (),
        strike: tuple[str, Mapping[str, Any]] | None = None,
        time_limit: int | None = None,
        real_limit_s: float | None = None,
    ) -> None:
        """`strike` is a device and the keys of its fault.

        The `surveyed` faults do not strike. The trial only lists the messages that each could have struck.
        """
        self.result = Result()
        self.is_faultless = strike is None
        self._requirements = requirements
        self._surveyed = surveyed
        self._strike = strike
        self._time_limit = time_limit
        self.real_limit_s = real_limit_s
        """After this much real time, the program counts as hung.

        This catches a busy loop that never reads the clock, in which simulated time stands still.
        """
        self.keeps_replies = False
        self._fault: ActiveFault | None = None
        self._earlier: deque[Entry] = deque(maxlen=_ENTRIES_BEFORE)

    def begin(self, bench: Bench) -> None:
        engine = self._engine = bench.engine
        engine.time_limit = self._time_limit
        self.result.seed = bench.seed
        self._checks = []
        for text in self._requirements:
            with place("require"):
                formula = Formula(text)
                self._checks.append((formula, engine.store.evaluator(formula)))
        for runner in engine.runners.values():
            runner.log.listeners.append(self._notice)
            for fault in self._surveyed:
                self._survey(runner, fault)
            if self.is_faultless and _takes(runner, "drop"):
                counter = _arm(runner, {"kind": "drop", "direction": "unsolicited", "after": _NEVER})
                counter.spared = self.result.unasked[runner.name] = []
        if self._strike:
            device, table = self._strike
            self._fault = _arm(engine.runners[device], table)

    def _survey(self, runner: DeviceRunner, fault: str) -> None:
        table = fault_table("drop" if fault == LATE else fault)
        if _takes(runner, table["kind"]):
            with place(fault):
                counter = _arm(runner, table | {"after": _NEVER})
            counter.spared = self.result.openings[runner.name, fault] = []

    def _notice(self, entry: Entry) -> None:
        result = self.result
        is_request = entry.kind == "in" and isinstance(entry.data, Message)
        if is_request:
            result.requests += 1
        if self.keeps_replies and entry.kind in ("in", "out") and isinstance(entry.data, bytes):
            result.exchanges.append(entry)
        if not (self._fault and self._fault.hits):
            self._earlier.append(entry)
            return
        if not result.has_struck:
            result.has_struck = True
            result.traffic += map(self._with_meaning, self._earlier)
            result.struck_at = entry.ns
        if len(result.traffic) < _ENTRIES_BEFORE + _ENTRIES_AFTER:
            result.traffic.append(self._with_meaning(entry))
        has_moved_on = is_request or entry.kind == "close" or entry.data is Control.CLEAR
        # The bench closes a hung program's links, which must not be taken for the client's time-out.
        has_hung = self._engine.aborted.done()
        if (
            has_moved_on
            and not has_hung
            and result.silence is None
            and entry.device == self._fault.target.name
        ):
            result.silence = entry.ns - result.struck_at

    def _with_meaning(self, entry: Entry) -> Entry:
        return self._engine.runners[entry.device].log.with_meaning(entry)

    def note(self, ending: Ending, reason: str) -> None:
        """Note how the program has failed. The first failure counts, unless a later one is a hang."""
        if self.result.ending is Ending.WELL or ending is Ending.HUNG:
            self.result.ending, self.result.reason = ending, reason

    def end(self, bench: Bench) -> None:
        """Move the bench's state and failures into the result. Only a run without faults gets a verdict."""
        engine, result = bench.engine, self.result
        # The program's last requests, such as one that turns an output off, may make a requirement true.
        engine.inspect(engine.carry_out_last_requests)
        try:
            bench.check(finished=self.is_faultless and result.ending is Ending.WELL)
        except Hang as hang:
            self.note(Ending.HUNG, str(hang))
        except AssertionError as failure:  # A model has failed, or the verdict has.
            self.note(Ending.ERROR, str(failure))
        result.duration = engine.timeline.ns
        if result.has_struck and result.silence is None and result.ending is not Ending.HUNG:
            result.silence = result.duration - result.struck_at
        engine.inspect(lambda: self._note_the_state(bench))
        engine.failures.clear()

    def _note_the_state(self, bench: Bench) -> None:
        for runner in bench.engine.runners.values():
            for cell in runner.values.values():
                if cell.value.settable and not cell.value.measured and cell.held is not NOTHING:
                    self.result.settings[cell.name] = cell.held
        for formula, evaluate in self._checks:
            try:
                if not evaluate():
                    cells = bench.engine.store.cells_of(formula)
                    levels = ", ".join(f"{cell.name} is {cell.level()!r}" for cell in cells)
                    self.result.unmet.append(f"{formula.text} is false: {levels}")
            except BenchError as error:
                self.result.unmet.append(str(error))


def _takes(runner: DeviceRunner, kind: str) -> bool:
    """Whether a kind of fault can strike a device. A plant, for one, has no messages to strike."""
    return kind in runner.faults.kinds() and not runner.cannot(kind)


def _arm(runner: DeviceRunner, table: Mapping[str, Any]) -> "ActiveFault":
    typed = {key: text for key, text in table.items() if isinstance(text, str) and key != "kind"}
    others = {key: setting for key, setting in table.items() if key not in typed}
    keys = of_fault_kind(runner, table["kind"])["keys"] if typed else {}
    return runner.faults.arm_hidden(others | parse_keys(typed, keys))
