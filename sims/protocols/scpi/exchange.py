"""IEEE 488.2's message exchange (section 6): messages, responses, bus events and service requests.

Errors are queued, never sent. The link keeps the output queue, since only it knows what has been read.

A step is a function that carries out one command on the device, and returns the command's response or None.
"""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from types import FunctionType, GeneratorType
from typing import Any, ClassVar

from sims.protocols.scpi import grammar
from sims.protocols.scpi.framer import ScpiFramer
from sims.protocols.scpi.operations import Operations
from sims.protocols.scpi.responses import CLOSED, Format, ReplyFormats
from sims.protocols.scpi.status import OPERATION_COMPLETE, REQUESTING_SERVICE, ScpiError, Status
from sims.protocols.scpi.steps import Step, failing
from sims.protocols.scpi.table import Table
from virtual_bus.model.device import Reply, StreamDevice
from virtual_bus.model.events import BusEvent, Control, ServiceRequest, StatusByte
from virtual_bus.model.framing import Framer
from virtual_bus.model.spec import DeviceSpec, Interruption
from virtual_bus.model.surroundings import Process

_REMEMBERED_LINES = 1024
_REMEMBERED_LENGTH = 128
_AT = ord("@")
_CHANNEL_RANGE = re.compile(rb"@[^)]*:")
"""Matches a range of channels. The plan of a line with a range is not cached, as it can be very large."""
_MENTIONS_ERRORS = re.compile(rb"ERR", re.IGNORECASE)
_ERROR_QUERY = re.compile(r":SYST(EM)?:ERR(OR)?(:[A-Z]+)?\?\s*", re.IGNORECASE)


def hook(model: type, name: str) -> Callable[[Any], object] | None:
    """The model's method `trigger` or `clear`, or None if `name` is not a method or needs arguments."""
    method = getattr(model, name, None)
    if not isinstance(method, FunctionType):
        return None
    required_arguments = method.__code__.co_argcount - len(method.__defaults__ or ())
    return method if required_arguments <= 1 else None


def _giving(answer: object) -> Step:
    """A step that only gives an answer which is known already."""
    return lambda _: answer


class MessageExchange(StreamDevice):
    terminator = b"\n"
    """Ends a response. Both LF and CRLF end a command."""
    line_limit = 1 << 20
    """The longest message, with its terminator but without the contents of its blocks."""
    reply_formats: ClassVar[ReplyFormats] = ReplyFormats()
    error_queue_length: ClassVar[int] = 32

    command_table: Table

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        return replace(super().device_spec(), interrupted_by=Interruption.MESSAGE_OR_TRIGGER)

    def __init__(self) -> None:
        self._status = Status(self.error_queue_length)
        self._data_format = Format(self.reply_formats)
        self._encoders = self.reply_formats.encoders
        self._overlapped = Operations(self, self._queue, self._report_completion)
        self._responses: Sequence[bytes] = ()
        """The responses produced so far by the line that is running."""

    def framer(self) -> Framer:
        return ScpiFramer(b"\n", self.line_limit)

    def handle(self, request: bytes) -> Reply:
        """Run one line. Most lines are a single command seen before, and for speed these bypass `_run`."""
        step = self.command_table.lone_steps.get(request)
        # The shortcut is not taken while a fault is armed, or while *SRE enables service requests, for which
        # `_run` reviews the status after each step.
        if not step or self.device_runner.faults.live or self._status.service_enable:
            if self.device_runner.faults.live and (rejected := self._if_rejected(request)):
                return self._run(rejected, [])
            return self._run(self.command_table.plans.get(request) or self._plan(request), [])
        try:
            answer = step(self)
        except ScpiError as error:
            self._queue(error)
            return None
        if encode := self._encoders.get(type(answer)):
            return encode(answer) + self.terminator
        return None if answer is None else self._run([_giving(answer)], [])

    def _if_rejected(self, line: bytes) -> list[Step] | None:
        """The steps that replace a line under the fault "reject", or None if the line is not rejected.

        A query of the error queue is still answered, since that is how a client learns of a rejection.
        """
        reads: list[str] = []
        if _MENTIONS_ERRORS.search(line):
            commands = [spellings[0] for spellings in grammar.commands(line)]
            reads = list(filter(_ERROR_QUERY.fullmatch, commands))
            if reads == commands:
                return None
        if not self.fault("reject"):
            return None
        answers = self._steps(";".join(reads).encode()) if reads else ()
        return [failing(-200), *answers]  # Execution error

    def list_commands(self) -> list[str]:
        return self.command_table.patterns()

    def overrun(self) -> None:
        self._queue(ScpiError(-363))  # Input buffer overrun

    def handle_bus_event(self, event: BusEvent) -> Reply:
        if event is Control.POLL:
            self._review_status()
            self.client.signal(StatusByte(self._status.poll(self.client.unread)))
        elif event is Control.CLEAR:  # Settings, registers and operations stay as they are (488.2, 5.8).
            self._overlapped.announce = False  # This cancels a pending *OPC.
            self._review_status()
            if clear := hook(type(self), "clear"):
                outcome = self._run([clear], [])
                if isinstance(outcome, Generator):
                    self.process(outcome)
        elif event is Control.TRIGGER:
            if self.command_table.knows("*TRG"):
                return self._run(self.command_table.plan(b"*TRG"), [])
            self.note("ignored a trigger, because the model has no method trigger")
        elif event is Control.INTERRUPTED:
            self._queue(ScpiError(-410))  # A new message or a trigger came before a response was read.
        elif event is Control.UNTERMINATED:
            self._queue(ScpiError(-420))  # The client tried to read when no response was waiting.
        else:
            return super().handle_bus_event(event)
        return None

    def _steps(self, line: bytes) -> Iterable[Step]:
        """The steps that a line asks for. They are cached, so they must not depend on the device's state."""
        return self.command_table.plan(line)

    def _plan(self, line: bytes) -> Iterable[Step]:
        """Turn a new line into its list of steps, called its plan, and remember the plan if it is small."""
        if len(line) > _REMEMBERED_LENGTH or (_AT in line and _CHANNEL_RANGE.search(line)):
            return self._steps(line)
        if len(self.command_table.plans) >= _REMEMBERED_LINES:
            self.command_table.plans.clear()
            self.command_table.lone_steps.clear()
        steps = self.command_table.plans[line] = list(self._steps(line))
        if len(steps) == 1:
            self.command_table.lone_steps[line] = steps[0]
        return steps

    def _run(self, steps: Iterable[Step], responses: list[bytes], resumed: bool = False) -> Reply:
        """Carry out a line's steps, adding to `responses`, and give the reply.

        If a command takes time, the reply is a `_resume` process that finishes the line. `_resume` calls
        this method again with `resumed` true, and then gets the next slow command's process to wait for.
        """
        steps = iter(steps)
        for step in steps:
            self._responses = responses
            try:
                answer = step(self)
                if type(answer) is GeneratorType:
                    return answer if resumed else self._resume(answer, steps, responses)
                if answer is not None:
                    if responses and responses[-1] == CLOSED:
                        raise ScpiError(-440)  # No query may follow a response of indefinite length.
                    responses += self._data_format.encode(answer)
            except ScpiError as error:
                self._queue(error)
            finally:
                self._responses = ()
            if self._status.service_enable:
                self._review_status()
        if not responses:
            return None
        if self._status.service_enable:
            self.client.when_sent(self._review_status)
        responses[-1] = self.terminator  # It replaces the separator after the last response.
        return b"".join(responses)

    def _resume(
        self, process: Process[object], rest: Iterator[Step], responses: list[bytes]
    ) -> Process[bytes | None]:
        """Wait for a command that takes time, and go on with its line."""
        later: Process[Any] | bytes | None = process
        while isinstance(later, Generator):
            try:
                answer = yield from later
            except ScpiError as error:
                self._queue(error)
                answer = None
            later = self._run(chain([_giving(answer)], rest), responses, resumed=True)
        return later

    def _queue(self, error: ScpiError) -> None:
        # An error that the client has not read is recorded as a refusal, for the verdict. Once the queue is
        # full, its last entry stands for all later errors, so they share that entry's refusal.
        is_covered = (
            not self._status.has_room and self._status.errors[-1].refusal in self.device_runner.refusals
        )
        refusal = None
        if error.is_refusal and not is_covered:
            refusal = self.device_runner.refused(str(error), depends_on_state=error.depends_on_state)
        self._status.report(error, refusal)
        self.note(f"queued {error}; SYST:ERR? reads it")
        self._review_status()

    def start_overlapped(self, process: Process[Any]) -> None:
        """Run an overlapped command in the background, so that later commands need not wait for it."""
        self._overlapped.start(process)

    def _report_completion(self) -> None:
        self._status.standard.event |= OPERATION_COMPLETE
        self._review_status()

    def _review_status(self) -> None:
        """Request service if there is a new reason to."""
        clients = self.device_runner.clients
        if self._status.needs_service(any(client.unread for client in clients)):
            for client in clients:
                client.signal(ServiceRequest(self._status.byte(client.unread) | REQUESTING_SERVICE))
