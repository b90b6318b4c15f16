"""The conformance cases of OTDP §11, in the order of that section.

Each case gives its trials, or raises `NotApplicable` to say why it has none. A case may also raise that after
yielding trials. The reason is then shown only if none of those trials exercised the case.

A topic is a group of requests that differ only in their values, such as all the writes of one parameter.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from otdp_host import Descriptor
from otdp_host.envelopes import Reading
from sims.otdp.conformance import classes, measurements, streams, vectors, writes
from sims.otdp.conformance.actions import action_name
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.injections import DECOYS
from sims.otdp.conformance.results import Violation, describe
from sims.otdp.conformance.runner import (
    Case,
    NotApplicable,
    Trial,
    by_topic,
    injected,
    refusing,
    under,
    working,
)
from sims.otdp.conformance.script import (
    CANCELLED,
    CLOSE,
    LISTEN,
    LONG_IDLE,
    OPEN,
    SHORT_IDLE,
    WAIT,
    Effect,
    Injection,
    Request,
    Step,
)
from sims.otdp.conformance.trace import Call, Trace

_NO_REPLIES = "no request waits for a reply"
UNSEEN_REJECTION = "the driver times out and never sees the rejection, as in an unread error queue"


def _must_work(baseline: Baseline, requests: list[Request]) -> Iterator[Trial]:
    """Yield a trial that each request must pass, unless the baseline has an excuse for that request.

    An excuse is a reason why the driver is not to blame, such as that the device declines those values.
    """
    excuse = None
    for topic in by_topic(requests):
        excuses = [baseline.observations[request].excuse for request in topic]
        owed = [request for request, excused in zip(topic, excuses, strict=True) if not excused]
        # A capture or an action must work for at least one input, even if every input has an excuse. A
        # recording is exempt, since it answers only the requests that it holds.
        if not owed and topic[0].verb in ("capture", "invoke") and not baseline.subject.recorded:
            owed = topic[:1]
        excuse = excuse or excuses[0]
        yield from (Trial(baseline.steps_for(Step(request, must_work=True))) for request in owed)
    if excuse or not requests:
        raise NotApplicable(excuse or "no request takes an input")


def _valid_once(baseline: Baseline, reads: list[Request]) -> Iterator[Trial]:
    """Demand one valid reading, since readings marked stale or invalid escape the other checks."""

    def is_valid(call: Call | None) -> bool:
        reading = call and call.result and call.result.data
        return isinstance(reading, Reading) and reading.quality == "valid"

    def ever_valid(trace: Trace) -> Iterator[Violation]:
        if (act := trace.last_step).worked and not any(is_valid(each.main) for each in trace.acts):
            yield Violation("works", "nothing is wrong, but every reading is marked stale or invalid", act)

    for topic in by_topic(reads):
        if not any(is_valid(call) for request in topic for call in baseline.observations[request].calls):
            yield Trial([Step(WAIT), *map(Step, topic)], ever_valid)


def identity_match(baseline: Baseline) -> Iterator[Trial]:
    return _must_work(baseline, [request for request in baseline.valid if request.verb == "identify"])


def identity_mismatch(baseline: Baseline) -> Iterator[Trial]:
    def refused(trace: Trace) -> Iterator[Violation]:
        if (act := trace.last_step).worked:
            yield Violation("identity", "the driver accepted a device with another identity", act)

    identify, *_ = working(baseline, "identify")
    subject, identity = baseline.subject, baseline.identity
    # A commissioned identity is one that the host is told, rather than one that the device reports.
    if not identity or identity.source != "device":
        raise NotApplicable("the identity is commissioned, so the device has none to compare")
    if "wrong_identity" in subject.device.spec.faults:
        yield Trial(
            [Step(OPEN, Injection("wrong identity", Effect.SURVIVABLE, {"kind": "wrong_identity"}))], refused
        )
    # If the reply spells out the model or firmware, try a descriptor that expects a different one. The driver
    # must then refuse the device.
    said = b"".join(baseline.observations[identify].replies).decode(errors="replace")
    changes: list[dict[str, object]] = [{"model": "another-model"}] if identity.model in said else []
    if identity.firmware and identity.firmware in said and subject.descriptor.identity.supported_firmware:
        changes.append({"firmware_policy": "listed", "supported_firmware": ["another-firmware"]})
    for change in changes:
        document = subject.descriptor.to_dict()
        document["identity"] |= change
        edited = Descriptor.parse(document, subject.descriptor.contract_documents)
        yield Trial([], refused, replace(subject, descriptor=edited))
    raise NotApplicable('the model declares no fault "wrong_identity"')


def valid_inputs(baseline: Baseline) -> Iterator[Trial]:
    return _must_work(baseline, [each for each in baseline.valid if each.arguments and each.verb != "invoke"])


def normal_response(baseline: Baseline) -> Iterator[Trial]:
    for step in injected(baseline, ["reply in pieces"]):
        yield Trial(baseline.steps_for(Step(step.request, step.injection, must_work=True)))
    yield from _valid_once(baseline, [request for request in baseline.working if request.verb == "read"])
    firsts = [topic[0] for topic in by_topic(baseline.valid) if not topic[0].optional]
    yield from _must_work(baseline, [*firsts, *(topic[0] for topic in by_topic(baseline.working))])


def device_rejection(baseline: Baseline) -> Iterator[Trial]:
    def named(trace: Trace) -> Iterator[Violation]:
        act = trace.last_step
        if act.result and act.result.error and act.result.error.code == "PROTOCOL_ERROR":
            yield Violation(
                "rejection", f"a rejection is DEVICE_REJECTED, not {describe(act.result)}", act, warning=True
            )
        elif act.result and act.result.error and act.result.error.code == "TIMEOUT":
            raise NotApplicable(UNSEEN_REJECTION)

    unless = 'nothing is ever asked of the device, or the model declares no fault "reject"'
    for step in injected(baseline, ["rejection", "failed self-test"], unless=unless):
        yield Trial(baseline.steps_for(step), named)


def stale_data(baseline: Baseline) -> Iterator[Trial]:
    """Follow a read with another whose reply differs, is missing or is late, so that old data shows."""
    for first, *others in by_topic(working(baseline, "read")):
        if others:
            yield Trial([Step(first), Step(others[0])])
    for step in injected(baseline, ["silence"], "read"):
        yield Trial([Step(step.request), step])
    yield from _late_replies(baseline)


def idle(baseline: Baseline) -> Iterator[Trial]:
    """Idle before a request, so that status frames or a backlog of readings can arrive.

    The long wait is used only if the device sends nothing during the short wait.
    """
    first, *_ = working(baseline)
    pause = Step(SHORT_IDLE if baseline.is_talkative else LONG_IDLE)
    for topic in by_topic(working(baseline)):
        tried = topic[:2] if topic[0].verb == "read" else topic[:1]
        for request in tried:
            *before, step = baseline.steps_for(Step(request, must_work=True))
            if not request.verb.startswith("stream_") and action_name(request) not in ("trigger", "fetch"):
                yield Trial([Step(first), *before, pause, step])


def actions(baseline: Baseline) -> Iterator[Trial]:
    requests = [request for request in baseline.valid if request.verb == "invoke"]
    if not (declared := {*(baseline.subject.descriptor.actions or ())}):
        raise NotApplicable("the descriptor offers no invoke")

    def untried(trace: Trace) -> Iterator[Violation]:
        tried = {request.arguments["action_id"] for request in requests}
        if names := sorted(declared - tried):
            message = f"no input is known for {', '.join(names)}; put one in the package's vectors"
            yield Violation("untried-action", message, trace.acts[0], warning=True)

    yield Trial([], untried)
    yield from _must_work(baseline, requests)


def _late_replies(baseline: Baseline) -> Iterator[Trial]:
    """Follow a late reply with a request whose reply differs or never comes, so that a mix-up shows."""
    silences: dict[Request, Step] = {}
    for step in injected(baseline, ["silence"]):
        silences.setdefault(step.request, step)
    # `injected` uses the first request of each topic. The topic's last request follows it here, because that
    # request has different values, and so a different reply, unless it is the topic's only one.
    topics = {topic[0]: topic for topic in by_topic(baseline.working)}
    for step in injected(baseline, ["late reply"]):
        if step.request.verb in ("identify", "read"):
            yield Trial([step, Step(topics[step.request][-1])])
            yield Trial([step, silences[step.request]])


def unsupported_verb(baseline: Baseline) -> Iterator[Trial]:
    def inert(trace: Trace) -> Iterator[Violation]:
        act = trace.last_step
        if any(call.operation.returned is not None or call.operation.transfers for call in act.calls):
            yield Violation(
                "unsupported-verb", "with no streams, next_event must return None without I/O", act
            )

    if baseline.subject.is_adapter and "stream_subscribe" not in baseline.subject.descriptor.policies:
        yield Trial([Step(LISTEN)], inert)
    yield from refusing("verb", "the descriptor offers every verb")(baseline)


def repeated_close(baseline: Baseline) -> Iterator[Trial]:
    first, *_ = working(baseline)
    yield Trial([Step(first), Step(CLOSE), Step(WAIT), Step(CLOSE)])
    yield Trial([Step(OPEN, must_work=True)])


def failed_open(baseline: Baseline) -> Iterator[Trial]:
    def released(trace: Trace) -> Iterator[Violation]:
        kinds = [entry.kind for entry in trace.bench.log()]
        if kinds.count("open") > kinds.count("close"):
            yield Violation("closes-transport", "a connection was left open", trace.acts[-1])

    injections = [step.injection for step in injected(baseline, ["silence", "disconnection"], "identify")]
    if baseline.subject.is_adapter:
        injections.append(CANCELLED)
    if not injections:
        raise NotApplicable("opening does no I/O, so it cannot fail")
    for injection in injections:
        yield Trial([Step(OPEN, injection), Step(CLOSE), Step(WAIT)], released)


def no_replay(baseline: Baseline) -> Iterator[Trial]:
    """Lose a request or the connection and carry on, to see whether the driver sends the request again."""
    then = Step(working(baseline)[0])
    unless = "the driver sends nothing that it could send again"
    for step in injected(baseline, ["disconnection", "lost request"], unless=unless):
        yield Trial([*baseline.steps_for(step), then, Step(OPEN, must_work=True), then, Step(WAIT)])


def readback_mismatch(baseline: Baseline) -> Iterator[Trial]:
    def refused(trace: Trace) -> Iterator[Violation]:
        # Every trace ends with a close that is not among the trial's steps.
        *_, earlier_write, act, _closing = trace.acts
        if earlier_write.worked and act.triggered and act.worked:
            yield Violation(
                "readback", "the device kept its old value, but the write is called verified", act
            )

    topics = {topic[0]: topic for topic in by_topic(working(baseline, "write"))}
    for step in injected(
        baseline, ["ignored write"], "write", unless='the model declares no fault "ignore_write"'
    ):
        wanted = step.request.arguments
        policy = baseline.subject.descriptor.by_name[wanted["parameter"]].write_policy
        if policy and policy.verified:
            others = [
                r for r in topics[step.request] if not policy.confirms(wanted["value"], r.arguments["value"])
            ]
            # First write the value farthest from the wanted one, so that they differ beyond the tolerance.
            if others and isinstance(wanted["value"], float):
                others.sort(key=lambda request: -abs(request.arguments["value"] - wanted["value"]))
            yield from (Trial([Step(other), step], refused) for other in others[:1])
    raise NotApplicable("no write is verified by reading it back")


def _levels(baseline: Baseline, negative: bool) -> Iterator[Trial]:
    """Read each numeric parameter of a binary protocol, with the model set to known values.

    With `negative`, only negative values are used. Otherwise only zero and positive values are used.
    """
    reads = working(baseline, "read")
    # Replies with a terminator are lines of text. A CAN payload is binary even if it looks like one.
    if baseline.observations[reads[0]].terminator and baseline.subject.descriptor.transport.type != "can":
        raise NotApplicable("the replies are text")
    for topic in by_topic(reads):
        numeric = [request for request in topic if type(request.level) in (int, float)]
        chosen = [request for request in numeric if (request.level < 0) == negative]
        yield from (Trial([Step(request, must_work=True)]) for request in chosen)
        yield from _valid_once(baseline, chosen)
    kind = "can be negative" if negative else "has the name and unit of a numeric parameter"
    raise NotApplicable(f"no value of the model {kind}")


def binary_staleness(baseline: Baseline) -> Iterator[Trial]:
    """Follow a good read with one that gets silence or a decoy, so that reuse of the old value shows.

    A decoy is a CAN frame that must not pass for the reply, such as one with another ID.
    """
    for step in injected(baseline, ["silence", *DECOYS.values()], "read"):
        if baseline.subject.descriptor.transport.type == "can":
            yield Trial([Step(step.request), step, Step(step.request, must_work=True)])
        elif not baseline.observations[step.request].terminator:
            yield Trial([Step(step.request), step])
    raise NotApplicable("the replies are text")


def correlation(baseline: Baseline) -> Iterator[Trial]:
    if not baseline.tagged:
        raise NotApplicable("the protocol's replies carry no IDs")
    yield from under(["stale ID"])(baseline)
    yield from _late_replies(baseline)
    for topic in by_topic(working(baseline)):
        for first, second in pairwise(topic[:2]):
            yield Trial(
                [Step(first, Injection("duplicate", Effect.HIDDEN, {"kind": "duplicate"})), Step(second)]
            )


def manifest(baseline: Baseline) -> Iterator[Trial]:
    captures = [request for request in baseline.valid if request.verb == "capture"]
    if not captures:
        raise NotApplicable("the descriptor offers no capture")
    return _must_work(baseline, captures)


_MALFORMED = [
    "garbage",
    "not a number",
    "empty line",
    "malformed reply",
    "error frame",
    "flipped bit",
    "noise",
]
_LOST = ["silence", "late reply", "lost request", "disconnection", "cancelled midway"]

CASES: dict[str, Case] = {
    "identity match": identity_match,
    "identity mismatch": identity_mismatch,
    "valid typed inputs": valid_inputs,
    "invalid typed inputs": refusing("type", "no request takes an input"),
    "bounds, enum and string rejection": refusing("bounds", "no input has limits"),
    "normal response": normal_response,
    "device rejection": device_rejection,
    "malformed response": under(_MALFORMED, unless=_NO_REPLIES),
    "truncated response": under(
        ["truncated reply", "short frame"], unless="this link delivers whole replies"
    ),
    "oversized response": under(["oversized reply"], unless="replies are not lines of text with a limit"),
    "timeout before dispatch": under(["expired deadline"]),
    "timeout after dispatch": under(["silence", "late reply", "short deadline"], unless=_NO_REPLIES),
    "cancellation": under(["cancelled beforehand", "cancelled midway"]),
    "stale data": stale_data,
    "after idling": idle,
    "unsupported verb": unsupported_verb,
    "repeated close": repeated_close,
    "failed open cleanup": failed_open,
    "no replay after reconnect": no_replay,
    "write: readback mismatch": readback_mismatch,
    "write: uncertain outcome": under(_LOST, "write"),
    "write: rounding": writes.rounding,
    "write: side effects": writes.side_effects,
    "binary: signedness": lambda baseline: _levels(baseline, negative=True),
    "binary: endianness and scale": lambda baseline: _levels(baseline, negative=False),
    "binary: payload": under([*DECOYS.values()], "read", unless="there are no CAN frames to read"),
    "binary: staleness": binary_staleness,
    "IDs: correlation": correlation,
    "IDs: unsolicited events": streams.unsolicited_events,
    "capture: quota": refusing("quota", "the descriptor offers no waveform capture"),
    "capture: partial": under([*_LOST, "truncated reply", "too few samples"], "capture"),
    "capture: manifest": manifest,
    "stream: ordering": streams.ordering,
    "stream: gap": streams.gap,
    "stream: teardown": streams.teardown,
    "stream: unsubscribe": streams.unsubscribe,
    "class: actions": actions,
    "class: numbers": measurements.numbers,
    "class: readback": classes.readback,
    "class: live configuration": classes.live_configuration,
    "class: abort": classes.abort,
    "class: failures": classes.failures,
    "package's vectors": vectors.vectors,
}
