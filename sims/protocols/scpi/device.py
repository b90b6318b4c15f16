"""A SCPI instrument, with the commands that all of them must have. Errors are queued, never sent."""

import re
from collections.abc import Callable, Generator, Mapping
from operator import attrgetter
from types import GeneratorType
from typing import Any, ClassVar

from sims.protocols.scpi.data import respond
from sims.protocols.scpi.status import OPERATION_COMPLETE, ScpiError, Status
from sims.protocols.scpi.table import Step, Table
from virtual_bus import StreamDevice, Value, command
from virtual_bus.model.commands import marked_commands
from virtual_bus.model.device import Process, Reply, inherited_table

_REMEMBERED_LINES = 1024
_REMEMBERED_LENGTH = 128


def _mask(mask: int, bits: int) -> int:
    if not 0 <= mask < 1 << bits:
        raise ScpiError(-222)
    return mask


class ScpiDevice(StreamDevice):
    identity: ClassVar[str] = "otdp-sim,instrument,0,0"
    """The answer to *IDN?: manufacturer, model, serial number and firmware."""
    commands: ClassVar[Mapping[str, Value[Any] | None]] = {}
    """A header that reads and writes a value, or only reads it if the header ends in "?"."""
    terminator: ClassVar[bytes] = b"\n"
    """Ends a response. Both LF and CRLF end a command."""

    faults: ClassVar[Mapping[str, str | None]] = {
        "reject": "The line has no effect, and queues -200.",
        "ignore_write": "A write is accepted and has no effect.",
        "fail_self_test": "*TST? gives 1, and queues -330.",
        "wrong_identity": "*IDN? names another model.",
    }

    _interruptible = True
    _table: ClassVar[Table]
    _plans: dict[bytes, list[Step]]
    _reads: dict[bytes, Step]
    """The remembered lines that only read one value."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        entries: list[tuple[str, Value[Any] | Callable[..., Any]]] = [*marked_commands(cls)]
        for header, listed in inherited_table(cls, "commands").items():
            # A subclass may have declared one of the table's values anew.
            if not isinstance(value := getattr(cls, listed.attribute), Value):
                raise TypeError(
                    f"{cls.__name__}.{listed.attribute} must stay a Value, or commands needs {header!r}: None"
                )
            entries.append((header, value))
        cls._table = Table(entries)
        cls._plans, cls._reads = {}, {}

    def __init__(self) -> None:
        self._status = Status()
        self._responses: list[str] = []

    def handle(self, request: bytes) -> Reply:
        try:
            if self._runner.faults.live and self.fault("reject"):
                raise ScpiError(-200)
            if read := self._reads.get(request):
                return respond(read(self)).encode("utf-8", "surrogateescape") + self.terminator
        except ScpiError as error:
            self._queue(error)
            return None
        return self._run(self._plans.get(request) or self._plan(request), [])

    def overrun(self) -> None:
        self._queue(ScpiError(-363))

    def set_condition(self, *, operation: int | None = None, questionable: int | None = None) -> None:
        """Set the bits of a STATus condition register. One that rises is latched as an event."""
        if operation is not None:
            self._status.operation.update(operation)
        if questionable is not None:
            self._status.questionable.update(questionable)

    def _steps(self, line: bytes) -> list[Step]:
        """What a line asks for. It is remembered, so it must not depend on the device's state."""
        return self._table.plan(line)

    def _plan(self, line: bytes) -> list[Step]:
        steps = self._steps(line)
        if len(line) <= _REMEMBERED_LENGTH:
            if len(self._plans) >= _REMEMBERED_LINES:
                self._plans.clear()
                self._reads.clear()
            self._plans[line] = steps
            if len(steps) == 1 and isinstance(steps[0], attrgetter):
                self._reads[line] = steps[0]
        return steps

    def _run(self, steps: list[Step], responses: list[str]) -> Reply:
        self._responses = responses
        remaining = iter(steps)
        for step in remaining:
            try:
                answer = step(self)
            except ScpiError as error:
                self._queue(error)
                continue
            if type(answer) is GeneratorType:
                return self._resume(answer, list(remaining), responses)
            if answer is not None:
                responses.append(respond(answer))
        if not responses:
            return None
        return ";".join(responses).encode("utf-8", "surrogateescape") + self.terminator

    def _resume(
        self, process: Process[object], rest: list[Step], responses: list[str]
    ) -> Process[bytes | None]:
        """Wait for a command that takes time, and go on with its line."""
        try:
            if (answer := (yield from process)) is not None:
                responses.append(respond(answer))
        except ScpiError as error:
            self._queue(error)
        reply = self._run(rest, responses)
        return (yield from reply) if isinstance(reply, Generator) else reply

    def _queue(self, error: ScpiError) -> None:
        self._status.report(error)
        self.note(f"queued {error}; SYST:ERR? reads it")

    # IEEE 488.2, section 10

    @command("*IDN?")
    def identify(self) -> str:
        if self.fault("wrong_identity"):
            return re.sub(",[^,]*", ",another-model", self.identity, count=1)
        return self.identity

    @command("*RST")
    def reset(self) -> None:
        for value in self._table.settings:
            setattr(self, value.attribute, value.default)

    @command("*TST?")
    def self_test(self) -> int:
        if self.fault("fail_self_test"):
            self._queue(ScpiError(-330))
            return 1
        return 0

    @command("*CLS")
    def _clear_status(self) -> None:
        self._status.clear()

    @command("*ESE")
    def _enable_events(self, mask: int) -> None:
        self._status.standard.enable = _mask(mask, 8)

    @command("*ESE?")
    def _enabled_events(self) -> int:
        return self._status.standard.enable

    @command("*ESR?")
    def _take_events(self) -> int:
        return self._status.standard.take()

    @command("*SRE")
    def _enable_service(self, mask: int) -> None:
        self._status.enable_service(_mask(mask, 8))

    @command("*SRE?")
    def _enabled_service(self) -> int:
        return self._status.service_enable

    @command("*STB?")
    def _status_byte(self) -> int:
        return self._status.byte(message_available=bool(self._responses))

    @command("*OPC")
    def _mark_complete(self) -> None:
        self._status.standard.event |= OPERATION_COMPLETE

    @command("*OPC?")
    def _complete(self) -> int:
        return 1

    @command("*WAI")
    def _wait(self) -> None:
        """Commands never overlap, so there is nothing to wait for."""

    @command("*OPT?")
    def _installed_options(self) -> int:
        return 0

    # SCPI-99, volume 1, section 4.2.1

    @command("SYSTem:ERRor[:NEXT]?")
    def _next_error(self) -> str:
        return self._status.next_error()

    @command("SYSTem:ERRor:ALL?")
    def _all_errors(self) -> list[str]:
        return [self._status.next_error() for _ in range(len(self._status.errors) or 1)]

    @command("SYSTem:ERRor:COUNt?")
    def _count_errors(self) -> int:
        return len(self._status.errors)

    @command("SYSTem:VERSion?")
    def _version(self) -> str:
        return "1999.0"

    @command("STATus:PRESet")
    def _preset(self) -> None:
        self._status.operation.enable = self._status.questionable.enable = 0

    @command("STATus:OPERation[:EVENt]?")
    def _take_operation(self) -> int:
        return self._status.operation.take()

    @command("STATus:OPERation:CONDition?")
    def _operation(self) -> int:
        return self._status.operation.condition

    @command("STATus:OPERation:ENABle")
    def _enable_operation(self, mask: int) -> None:
        self._status.operation.enable = _mask(mask, 16) & 0x7FFF

    @command("STATus:OPERation:ENABle?")
    def _enabled_operation(self) -> int:
        return self._status.operation.enable

    @command("STATus:QUEStionable[:EVENt]?")
    def _take_questionable(self) -> int:
        return self._status.questionable.take()

    @command("STATus:QUEStionable:CONDition?")
    def _questionable(self) -> int:
        return self._status.questionable.condition

    @command("STATus:QUEStionable:ENABle")
    def _enable_questionable(self, mask: int) -> None:
        self._status.questionable.enable = _mask(mask, 16) & 0x7FFF

    @command("STATus:QUEStionable:ENABle?")
    def _enabled_questionable(self) -> int:
        return self._status.questionable.enable
