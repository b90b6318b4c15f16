"""Runs the test vectors of a driver's package, and holds the driver to what each one expects (OTDP §11).

OTDP gives vectors no format, so only two layouts are run. An `Exchange` is one request, and the replies
listed in its `wire` stand in for the device. A `Scenario` is a series of actions on the model. Any other
vector is reported as not run.
"""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from otdp_host.admission.package import first_bytes
from sims.bench.config import DeviceConfig
from sims.otdp.conformance.actions import MOST_VECTOR_BYTES
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.results import Violation, describe, shown
from sims.otdp.conformance.runner import NotApplicable, Trial
from sims.otdp.conformance.script import Effect, Injection, Request, Step
from sims.otdp.conformance.session import play
from sims.otdp.conformance.subject import Subject, named_device
from sims.otdp.conformance.trace import Act, Trace
from sims.otdp.descriptors import built_in_model
from virtual_bus import StreamDevice
from virtual_bus.errors import BenchError, quote
from virtual_bus.model.framing import Framer

Json = dict[str, Any]

_TOLERANCE = 1e-3
"""How far a sample may be from the expected one, as a share of the largest expected sample."""
_CONTEXT_BYTES = 20
"""How much of two transmissions is shown before the first byte in which they differ."""
_RUNNABLE = ("identify", "read", "write", "self_test", "get_errors", "capture", "reset")


class _Layout(BaseModel):
    # An unknown key may change what a vector means, so a vector with one is not run.
    model_config = ConfigDict(extra="forbid")


class Wire(_Layout):
    send: str
    reply: str | None = None


class Envelope(_Layout):
    operation_id: str
    verb: str
    arguments: Json


class Exchange(_Layout):
    id: str
    description: str = ""
    request: Envelope
    wire: list[Wire]
    expect: Json


class Outcome(_Layout):
    status: str
    code: str | None = None
    result: Json = {}
    values: dict[str, list[Any]] = {}


class Action(_Layout):
    action_id: str
    input: Json
    fault: str | None = None
    expect: Outcome


class Scenario(_Layout):
    id: str
    description: str = ""
    values: Json = {}
    steps: list[Action]
    wire: list[Wire] | None = None


_VECTOR: TypeAdapter[Exchange | Scenario] = TypeAdapter(Exchange | Scenario)


class _Scripted(StreamDevice):
    """A device that follows a script of pairs, each an expected request and its reply.

    It sends a reply once it has received as many bytes as the expected request has, whatever those bytes are.
    """

    def __init__(self, script: Sequence[tuple[bytes, bytes]] = ()) -> None:
        self._script = list(script)
        self._unanswered = 0

    def framer(self) -> Framer:
        return Framer()

    def handle(self, request: bytes) -> bytes | None:
        self._unanswered += len(request)
        replies = b""
        while self._script and self._unanswered >= len(self._script[0][0]):
            expected, reply = self._script.pop(0)
            self._unanswered -= len(expected)
            replies += reply
        return replies or None


def vectors(baseline: Baseline) -> Iterator[Trial]:
    subject = baseline.subject
    runnable, _ = _sorted(subject)
    opening = _opening(subject) if any(isinstance(each, Exchange) for each in runnable) else []
    for vector in runnable:
        yield (
            _exchange(subject, vector, opening)
            if isinstance(vector, Exchange)
            else _scenario(subject, vector)
        )
    raise NotApplicable("the package has no vector that can be run")


def not_run(subject: Subject) -> list[str]:
    """Say which of the package's vectors are not run, and why."""
    _, reasons = _sorted(subject)
    return [
        f"vectors that were not run, as {reason}: {', '.join(names)}" for reason, names in reasons.items()
    ]


def _sorted(subject: Subject) -> tuple[list[Exchange | Scenario], dict[str, list[str]]]:
    """The vectors that can be run, and the names of the others under the reason why they can't."""
    runnable = []
    skipped: dict[str, list[str]] = {}
    unknown = "their layout is not one that we know"
    for file in subject.descriptor.provenance.test_vectors:
        try:
            listed = list(json.loads(first_bytes(subject.folder, file.path, MOST_VECTOR_BYTES))["vectors"])
        except (ValueError, KeyError, TypeError):
            skipped.setdefault(unknown, []).append(file.path)
            continue
        for number, found in enumerate(listed, 1):
            try:
                vector = _VECTOR.validate_python(found)
            except ValidationError:
                name = found.get("id") if isinstance(found, dict) else None
                skipped.setdefault(unknown, []).append(str(name or f"number {number} of {file.path}"))
                continue
            if reason := _obstacle(subject, vector):
                skipped.setdefault(reason, []).append(vector.id)
            else:
                runnable.append(vector)
    return runnable, skipped


def _obstacle(subject: Subject, vector: Exchange | Scenario) -> str | None:
    if isinstance(vector, Exchange):
        if subject.descriptor.transport.type == "can":
            return "a wire can't stand in for a CAN bus"
        if vector.request.verb not in _RUNNABLE:
            return "their verb needs earlier requests"
        if vector.request.verb == "read" and "parameter" not in vector.request.arguments:
            return "their request lacks an argument"
        if vector.request.verb == "write" and not {"parameter", "value"} <= vector.request.arguments.keys():
            return "their request lacks an argument"
        return None if subject.identifies else "the recording can't open the driver"
    if not {step.action_id for step in vector.steps} <= {*(subject.descriptor.actions or ())}:
        return "the descriptor lacks their actions"
    model = _on_a_new_model(subject, vector)
    if model.recorded:
        return "they need a model, not a recording"
    try:
        with model.bench(0, "virtual") as bench:
            for fault in filter(None, (step.fault for step in vector.steps)):
                bench[model.device.spec.name].inject(fault)
    except BenchError:
        return "the model does not take their values or faults"
    return None


def _opening(subject: Subject) -> list[tuple[bytes, bytes]]:
    """Return each request that the driver sends to its model while it opens, paired with the reply.

    The scripted device answers these requests first, and only then follows an `Exchange`'s own `wire`.
    """
    script: list[tuple[bytes, bytes]] = []
    trace = play(subject, [])
    for entry in trace.bench.log()[: trace.acts[0].logged]:
        if entry.kind == "in" and isinstance(entry.data, bytes):
            script.append((entry.data, b""))
        elif entry.kind == "out" and isinstance(entry.data, bytes) and script:
            script[-1] = script[-1][0], script[-1][1] + entry.data
    return script


def _exchange(subject: Subject, vector: Exchange, opening: list[tuple[bytes, bytes]]) -> Trial:
    def verify(trace: Trace) -> Iterator[Violation]:
        act = trace.last_step
        if not act.result:  # The driver did not open, which `run_case` reports.
            return
        found = act.result.to_dict()
        problem = _mismatch("the result", vector.expect, found)
        if problem and not act.result.ok:
            problem += f" ({describe(act.result)})"
        sent = _sent(trace, trace.acts[0].logged, act.logged)
        if problem := problem or _other_bytes(vector.wire, sent):
            yield Violation("vector", f"{vector.id}: {problem}", act)

    script = [*opening, *((each.send.encode(), (each.reply or "").encode()) for each in vector.wire)]
    spec = replace(_Scripted.device_spec(), name=subject.device.spec.name, factory=partial(_Scripted, script))
    wire = DeviceConfig(spec, "the vector's wire", "")
    request = Request(vector.request.verb, vector.request.arguments, operation_id=vector.request.operation_id)
    return Trial([Step(request)], verify, replace(subject, device=wire))


def _on_a_new_model(subject: Subject, vector: Scenario) -> Subject:
    """The subject, with the model that the vector was written for and no values but the vector's."""
    built_in = built_in_model(subject.descriptor)
    device = named_device(subject.descriptor, built_in) if built_in else subject.device
    return replace(subject, device=replace(device, values=vector.values), drives_inputs=False)


def _scenario(subject: Subject, vector: Scenario) -> Trial:
    def verify(trace: Trace) -> Iterator[Violation]:
        if trace.acts[0].refusal:  # The driver did not open, which `run_case` reports.
            return
        for step, act in zip(vector.steps, trace.acts[1:-1], strict=True):
            if problem := _unexpected(step.expect, act):
                yield Violation("vector", f"{vector.id}: {problem}", act)
                return
        last = trace.last_step
        if vector.wire is not None and (problem := _other_bytes(vector.wire, _sent(trace, 0, last.logged))):
            yield Violation("vector", f"{vector.id}: {problem}", last)

    steps = []
    for number, step in enumerate(vector.steps, 1):
        arguments = {"action_id": step.action_id, "input": step.input}
        fault = Injection(step.fault, Effect.SURVIVABLE, {"kind": step.fault}) if step.fault else None
        steps.append(Step(Request("invoke", arguments, operation_id=f"{vector.id}-{number}"), fault))
    return Trial(steps, verify, _on_a_new_model(subject, vector))


def _unexpected(expected: Outcome, act: Act) -> str | None:
    """Say how an action's result differs from the expected one, or return None."""
    result = act.result
    code = result.error.code if result and result.error else None
    if not result or result.status != expected.status or expected.code not in (None, code):
        wanted = ", ".join(filter(None, (expected.status, expected.code)))
        return f"it should have given {wanted}, but gave {describe(result)}"
    if not result.ok:
        return None
    found = result.data.result
    if expected.result and (problem := _mismatch("the result", expected.result, found)):
        return problem
    variables = {each["id"]: each for each in found.get("variables", ())} if expected.values else {}
    for name, values in expected.values.items():
        if name not in variables:
            return f"the dataset has no variable {name}"
        # A variable without values of its own is in an artifact.
        if not variables[name].get("values") and name not in act.published:
            return f"{name} is in an artifact, which `conform` reads only after measure, fetch or telemetry"
        published = variables[name].get("values") or act.published[name].values.ravel().tolist()
        if problem := _mismatch(name, values, published, _TOLERANCE * _largest(values)):
            return problem
    return None


def _largest(values: Any) -> float:
    if isinstance(values, list):
        return max(map(_largest, values), default=0)
    return abs(values) if type(values) in (int, float) else 0


def _mismatch(name: str, expected: Any, found: Any, slack: float = 0) -> str | None:
    """Say where `found` differs from `expected`, whose objects list only the keys that matter."""
    parts = None
    if isinstance(expected, dict) and isinstance(found, dict):
        parts = [(f"{name}'s {key}", each, found.get(key)) for key, each in expected.items()]
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        parts = [(f"{name}[{at}]", each, found[at]) for at, each in enumerate(expected)]
    if parts is not None:
        return next(filter(None, (_mismatch(*part, slack) for part in parts)), None)
    if {type(expected), type(found)} <= {int, float}:
        agrees = math.isclose(expected, found, abs_tol=slack)
    else:
        agrees = type(expected) is type(found) and expected == found
    return None if agrees else f"{name} should be {quote(expected)}, but is {quote(found)}"


def _sent(trace: Trace, start: int, stop: int) -> bytes:
    """The bytes that the device received, in a stretch of its log."""
    entries = trace.bench.log()[start:stop]
    return b"".join(each.data for each in entries if each.kind == "in" and isinstance(each.data, bytes))


def _other_bytes(wire: list[Wire], sent: bytes) -> str | None:
    expected = "".join(each.send for each in wire).encode()
    if sent == expected:
        return None
    pairs = enumerate(zip(sent, expected, strict=False))
    first = next((at for at, (one, other) in pairs if one != other), min(len(sent), len(expected)))
    start = max(first - _CONTEXT_BYTES, 0)
    return f"from byte {start}, it should have sent {shown(expected[start:])}, but sent {shown(sent[start:])}"
