"""The declarative driver for SCPI over raw TCP, VXI-11, USBTMC or a UART (§6.1).

SCPI has no IDs, so replies can be matched to queries only while the two stay in step. Once a query has ended
without a well-formed reply, its real reply may still come, so the driver sends nothing more.
"""

import asyncio
import itertools
import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

from otdp_host.declarative import DeclarativePlugin, Json, reading, scpi_codec
from otdp_host.descriptor import Descriptor
from otdp_host.descriptor.connection import TERMINATORS, ScpiSettings
from otdp_host.descriptor.parameter import Parameter, ScpiBinding, WritePolicy
from otdp_host.operation import Context, Failure
from otdp_host.strict_json import show

T = TypeVar("T")

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
"""Any ASCII control character except a tab."""
_MAX_POLL_INTERVAL_S = 0.05
_POLLS_PER_SETTLING_TIME = 10


class ScpiPlugin(DeclarativePlugin):
    def __init__(self, descriptor: Descriptor) -> None:
        super().__init__(descriptor)
        assert isinstance(descriptor.transport.settings, ScpiSettings)
        self._settings = descriptor.transport.settings
        self._in_step = True

    async def identify(self, context: Context) -> Json:
        return {**await self._query("*IDN?", scpi_codec.identity, context), "source": "device"}

    async def read(self, context: Context, parameter: str) -> Json:
        wanted = self.descriptor.by_name[parameter]
        found = await self._read(wanted, context)
        if problem := wanted.problem(found["value"]):
            raise Failure("PROTOCOL_ERROR", problem)
        return found

    async def write(self, context: Context, parameter: str, value: Any) -> Json:
        wanted = self.descriptor.by_name[parameter]
        binding = _binding(wanted)
        policy = wanted.write_policy
        assert binding.set
        assert policy
        await self._command(binding.set.replace("{value}", scpi_codec.encode(binding.codec, value)), context)
        verification = await self._verify(policy, value, context) if policy.verified else None
        return {
            "parameter": parameter,
            "requested_value": value,
            "effective_value": verification["value"] if verification else None,
            "assurance": policy.completion,
            "verification": verification,
        }

    async def self_test(self, context: Context) -> Json:
        test = self.descriptor.diagnostics and self.descriptor.diagnostics.self_test
        assert test
        response = await self._query(test.command, _not_empty, context)
        passed = response == test.pass_response
        detail = {"check": test.command, "expected": test.pass_response, "actual": response}
        return {
            "verdict": "pass" if passed else "fail",
            "summary": f"the self-test {'passed' if passed else 'failed'}",
            "details": [] if passed else [detail],
            "raw_vendor_response": response,
        }

    async def get_errors(self, context: Context) -> Json:
        queue = self.descriptor.diagnostics and self.descriptor.diagnostics.errors
        assert queue
        entries: list[Json] = []
        while len(entries) < queue.max_entries:
            code, message = await self._query(queue.command, scpi_codec.error_record, context)
            if code == queue.no_error_code:
                return {"entries": entries, "more": False}
            entries.append({"code": str(code), "message": message or "(no message)"})
            await self.services.record_evidence({"kind": "device_error", "entry": entries[-1]}, context)
        return {"entries": entries, "more": True}

    async def _verify(self, policy: WritePolicy, value: object, context: Context) -> Json:
        """Read until the value has settled. The write itself is never sent again."""
        operation = context.operation
        clock = self.services.monotonic
        assert policy.verification_parameter
        assert policy.settling_timeout_ms
        assert operation.dispatched_at is not None
        target = self.descriptor.by_name[policy.verification_parameter]
        deadline = min(operation.deadline, operation.dispatched_at + policy.settling_timeout_ms / 1000)
        interval = min(_MAX_POLL_INTERVAL_S, (deadline - operation.dispatched_at) / _POLLS_PER_SETTLING_TIME)
        quickest = math.inf
        async with asyncio.timeout_at(deadline):
            for polls in itertools.count(1):
                asked_at = clock()
                found = await self._read(target, context)
                if policy.confirms(value, found["value"]):
                    return found
                # A query that the deadline cuts off puts the link out of step. So the last query is started
                # early enough to finish with half an interval to spare, assuming that it takes no longer than
                # the quickest query so far.
                quickest = min(quickest, clock() - asked_at)
                last_start = deadline - quickest - interval / 2
                # Always poll at least twice. The first query may have been slow only because the device was
                # still busy with the write, and a second may then be quick enough to finish in time.
                if polls > 1 and clock() >= last_start:
                    break
                next_start = min(asked_at + interval, last_start)
                await operation.within_deadline(asyncio.sleep(next_start - clock()))
        raise Failure("DEVICE_REJECTED", f"{target.name} reads {show(found['value'])}, not {show(value)}")

    async def _read(self, parameter: Parameter, context: Context) -> Json:
        binding = _binding(parameter)
        assert binding.get
        value = await self._query(binding.get, lambda token: scpi_codec.decode(binding.codec, token), context)
        if problem := parameter.type_problem(value):
            raise Failure("PROTOCOL_ERROR", problem)
        return reading(parameter, value, self.services.utc_now())

    async def _query(self, command: str, parse: Callable[[str], T], context: Context) -> T:
        await self._command(command, context)
        self._in_step = False
        reply = (await self.receive(self._settings.read_termination, context)).strip(" \t\r")
        try:
            if _CONTROL_CHARACTER.search(reply):
                raise ValueError(f"{show(reply)} holds a control character")
            parsed = parse(reply)
        except ValueError as error:
            raise Failure("PROTOCOL_ERROR", f"bad reply to {command}: {error}") from None
        self._in_step = True
        return parsed

    async def _command(self, command: str, context: Context) -> None:
        if self.services.take_unread() or not self._in_step:
            self._in_step = False
            raise Failure("TRANSPORT_ERROR", "replies are out of step with queries; reopen the driver")
        try:
            await self.send(command.encode() + TERMINATORS[self._settings.write_termination], context)
        finally:
            # If only part of the command was sent, the next command would be joined to it.
            transfers = context.operation.transfers
            if transfers and transfers[-1].sent and not transfers[-1].accepted:
                self._in_step = False


def _binding(parameter: Parameter) -> ScpiBinding:
    assert isinstance(parameter.binding, ScpiBinding)
    return parameter.binding


def _not_empty(reply: str) -> str:
    if not reply:
        raise ValueError("the line is empty")
    return reply
