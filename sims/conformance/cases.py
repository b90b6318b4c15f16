"""The cases of §11, in its order. Each gives its trials, or says why it does not apply."""

from collections.abc import Iterator
from itertools import pairwise

from otdp_host import Descriptor
from otdp_host.envelopes import Reading
from sims.conformance import streams
from sims.conformance.findings import Finding, told
from sims.conformance.rehearsal import Repertoire
from sims.conformance.script import CANCELLED, CLOSE, LISTEN, OPEN, WAIT, Effect, Request, Step, Trouble
from sims.conformance.trace import Call, Trace
from sims.conformance.trials import Case, NotApplicable, Trial, by_topic, refusing, troubled, under, working
from sims.conformance.troubles import DECOYS

_NO_REPLIES = "no request waits for a reply"


def _must_work(repertoire: Repertoire, requests: list[Request]) -> Iterator[Trial]:
    """A device may decline an odd value, but not every one."""
    excuse = None
    for topic in by_topic(requests):
        excuses = [repertoire.rehearsals[request].excuse for request in topic]
        owed = [request for request, excused in zip(topic, excuses, strict=True) if not excused]
        if not owed and topic[0].verb == "capture" and not repertoire.subject.recorded:
            owed = topic[:1]
        excuse = excuse or excuses[0]
        yield from (Trial(repertoire.steps_for(Step(request, must_work=True))) for request in owed)
    if excuse or not requests:
        raise NotApplicable(excuse or "no request takes an input")


def _valid_once(repertoire: Repertoire, reads: list[Request]) -> Iterator[Trial]:
    """A reading may be marked stale or invalid, and is then compared with nothing. But not every one."""

    def is_valid(call: Call | None) -> bool:
        reading = call and call.result and call.result.data
        return isinstance(reading, Reading) and reading.quality == "valid"

    def ever_valid(trace: Trace) -> Iterator[Finding]:
        if (act := trace.acts[-2]).worked and not any(is_valid(each.main) for each in trace.acts):
            yield Finding("works", "nothing is wrong, but every reading is marked stale or invalid", act)

    for topic in by_topic(reads):
        if not any(is_valid(call) for request in topic for call in repertoire.rehearsals[request].calls):
            yield Trial([Step(WAIT), *map(Step, topic)], ever_valid)


def identity_match(repertoire: Repertoire) -> Iterator[Trial]:
    return _must_work(repertoire, [request for request in repertoire.valid if request.verb == "identify"])


def identity_mismatch(repertoire: Repertoire) -> Iterator[Trial]:
    def refused(trace: Trace) -> Iterator[Finding]:
        if (act := trace.acts[-2]).worked:
            yield Finding("identity", "it took the device for one that it is not", act)

    identify, *_ = working(repertoire, "identify")
    subject, identity = repertoire.subject, repertoire.identity
    if not identity or identity.source != "device":
        raise NotApplicable("the identity is commissioned, so the device has none to compare")
    if "wrong_identity" in subject.device.model._faults:
        yield Trial(
            [Step(OPEN, Trouble("wrong identity", Effect.SURVIVABLE, {"kind": "wrong_identity"}))], refused
        )
    # What the device says in so many words can also be made wrong by expecting something else.
    said = b"".join(repertoire.rehearsals[identify].replies).decode(errors="replace")
    changes: list[dict[str, object]] = [{"model": "another-model"}] if identity.model in said else []
    if identity.firmware and identity.firmware in said and subject.descriptor.identity.supported_firmware:
        changes.append({"firmware_policy": "listed", "supported_firmware": ["another-firmware"]})
    for change in changes:
        document = subject.descriptor.to_dict()
        document["identity"] |= change
        yield Trial([], refused, Descriptor.parse(document))
    raise NotApplicable('the model declares no fault "wrong_identity"')


def valid_inputs(repertoire: Repertoire) -> Iterator[Trial]:
    return _must_work(repertoire, [request for request in repertoire.valid if request.arguments])


def normal_response(repertoire: Repertoire) -> Iterator[Trial]:
    for step in troubled(repertoire, ["reply in pieces"]):
        yield Trial(repertoire.steps_for(Step(step.request, step.trouble, must_work=True)))
    yield from _valid_once(repertoire, [request for request in repertoire.working if request.verb == "read"])
    firsts = [topic[0] for topic in by_topic(repertoire.valid) if not topic[0].optional]
    yield from _must_work(repertoire, [*firsts, *(topic[0] for topic in by_topic(repertoire.working))])


def device_rejection(repertoire: Repertoire) -> Iterator[Trial]:
    def named(trace: Trace) -> Iterator[Finding]:
        act = trace.acts[-2]
        if act.result and act.result.error and act.result.error.code == "PROTOCOL_ERROR":
            yield Finding(
                "rejection", f"a rejection is DEVICE_REJECTED, not {told(act.result)}", act, warning=True
            )

    unless = 'nothing is ever asked of the device, or the model declares no fault "reject"'
    for step in troubled(repertoire, ["rejection", "failed self-test"], unless=unless):
        yield Trial(repertoire.steps_for(step), named)


def stale_data(repertoire: Repertoire) -> Iterator[Trial]:
    for first, *others in by_topic(working(repertoire, "read")):
        if others:
            yield Trial([Step(first), Step(others[0])])
    for step in troubled(repertoire, ["silence"], "read"):
        yield Trial([Step(step.request), step])
    yield from _late_replies(repertoire)


def _late_replies(repertoire: Repertoire) -> Iterator[Trial]:
    """The next request gets a reply of its own that differs, or else none."""
    silences = {step.request: step for step in reversed(list(troubled(repertoire, ["silence"])))}
    topics = {topic[0]: topic for topic in by_topic(repertoire.working)}
    for step in troubled(repertoire, ["late reply"]):
        if step.request.verb in ("identify", "read"):
            yield Trial([step, Step(topics[step.request][-1])])
            yield Trial([step, silences[step.request]])


def unsupported_verb(repertoire: Repertoire) -> Iterator[Trial]:
    def inert(trace: Trace) -> Iterator[Finding]:
        act = trace.acts[-2]
        if any(call.operation.returned is not None or call.operation.transfers for call in act.calls):
            yield Finding("unsupported-verb", "with no streams, next_event must return None without I/O", act)

    if repertoire.subject.is_adapter and "stream_subscribe" not in repertoire.subject.descriptor.policies:
        yield Trial([Step(LISTEN)], inert)
    yield from refusing("verb", "the descriptor offers every verb")(repertoire)


def repeated_close(repertoire: Repertoire) -> Iterator[Trial]:
    first, *_ = working(repertoire)
    yield Trial([Step(first), Step(CLOSE), Step(WAIT), Step(CLOSE)])
    yield Trial([Step(OPEN, must_work=True)])


def failed_open(repertoire: Repertoire) -> Iterator[Trial]:
    def released(trace: Trace) -> Iterator[Finding]:
        kinds = [entry.kind for entry in trace.bench.log()]
        if kinds.count("open") > kinds.count("close"):
            yield Finding("closes-transport", "a connection was left open", trace.acts[-1])

    troubles = [step.trouble for step in troubled(repertoire, ["silence", "disconnection"], "identify")]
    troubles += [CANCELLED] if repertoire.subject.is_adapter else []
    if not troubles:
        raise NotApplicable("opening does no I/O, so it cannot fail")
    for trouble in troubles:
        yield Trial([Step(OPEN, trouble), Step(CLOSE), Step(WAIT)], released)


def no_replay(repertoire: Repertoire) -> Iterator[Trial]:
    then = Step(working(repertoire)[0])
    unless = "the driver sends nothing that it could send again"
    for step in troubled(repertoire, ["disconnection", "lost request"], unless=unless):
        yield Trial([*repertoire.steps_for(step), then, Step(OPEN, must_work=True), then, Step(WAIT)])


def readback_mismatch(repertoire: Repertoire) -> Iterator[Trial]:
    def refused(trace: Trace) -> Iterator[Finding]:
        if trace.acts[-3].worked and (act := trace.acts[-2]).struck and act.worked:
            yield Finding("readback", "the device kept its old value, but the write is called verified", act)

    topics = {topic[0]: topic for topic in by_topic(working(repertoire, "write"))}
    for step in troubled(
        repertoire, ["ignored write"], "write", unless='the model declares no fault "ignore_write"'
    ):
        wanted = step.request.arguments
        policy = repertoire.subject.descriptor.by_name[wanted["parameter"]].write_policy
        if policy and policy.verified:
            others = [
                r for r in topics[step.request] if not policy.confirms(wanted["value"], r.arguments["value"])
            ]
            # The farthest one, so that no tolerance can bridge the two.
            if others and isinstance(wanted["value"], float):
                others.sort(key=lambda request: -abs(request.arguments["value"] - wanted["value"]))
            yield from (Trial([Step(other), step], refused) for other in others[:1])
    raise NotApplicable("no write is verified by reading it back")


def _levels(repertoire: Repertoire, negative: bool) -> Iterator[Trial]:
    reads = working(repertoire, "read")
    if repertoire.rehearsals[reads[0]].terminator and repertoire.subject.descriptor.transport.type != "can":
        raise NotApplicable("the replies are text")
    for topic in by_topic(reads):
        chosen = [r for r in topic if type(r.level) in (int, float) and (r.level < 0) == negative]
        yield from (Trial([Step(request, must_work=True)]) for request in chosen)
        yield from _valid_once(repertoire, chosen)
    kind = "can be negative" if negative else "has the name and unit of a numeric parameter"
    raise NotApplicable(f"no value of the model {kind}")


def binary_staleness(repertoire: Repertoire) -> Iterator[Trial]:
    for step in troubled(repertoire, ["silence", *DECOYS.values()], "read"):
        if repertoire.subject.descriptor.transport.type == "can":
            yield Trial([Step(step.request), step, Step(step.request, must_work=True)])
        elif not repertoire.rehearsals[step.request].terminator:
            yield Trial([Step(step.request), step])
    raise NotApplicable("the replies are text")


def correlation(repertoire: Repertoire) -> Iterator[Trial]:
    if not repertoire.tagged:
        raise NotApplicable("the protocol's replies carry no IDs")
    yield from under(["stale ID"])(repertoire)
    yield from _late_replies(repertoire)
    for topic in by_topic(working(repertoire)):
        for first, second in pairwise(topic[:2]):
            yield Trial(
                [Step(first, Trouble("duplicate", Effect.HIDDEN, {"kind": "duplicate"})), Step(second)]
            )


def manifest(repertoire: Repertoire) -> Iterator[Trial]:
    captures = [request for request in repertoire.valid if request.verb == "capture"]
    if not captures:
        raise NotApplicable("the descriptor offers no capture")
    return _must_work(repertoire, captures)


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
    "unsupported verb": unsupported_verb,
    "repeated close": repeated_close,
    "failed open cleanup": failed_open,
    "no replay after reconnect": no_replay,
    "write: readback mismatch": readback_mismatch,
    "write: uncertain outcome": under(_LOST, "write"),
    "binary: signedness": lambda repertoire: _levels(repertoire, negative=True),
    "binary: endianness and scale": lambda repertoire: _levels(repertoire, negative=False),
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
}
