"""The conformance cases of OTDP §11 for subscriptions (§7).

These cases need not check the events' validity, numbering or rate, since `check_events` does so in all cases.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from otdp_host import Event
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.oracle import Oracle
from sims.otdp.conformance.results import Violation
from sims.otdp.conformance.runner import NotApplicable, Trial, by_topic, working
from sims.otdp.conformance.script import LISTEN, OPEN, WAIT, Effect, Injection, Request, Step
from sims.otdp.conformance.trace import Act, Trace
from virtual_bus.errors import quote

_LISTENING = [Step(LISTEN)] * 3


def _subscribe(baseline: Baseline) -> Step:
    return Step(working(baseline, "stream_subscribe")[0], must_work=True)


def _kinds(trace: Trace, act: Act | None = None) -> list[object]:
    """The kinds of the events that `act` received, or with no act, of all events."""
    events = [
        envelope
        for stream in trace.streams
        for receiver, envelope in stream.events
        if act is None or receiver is act
    ]
    return [envelope.get("kind") for envelope in events if isinstance(envelope, dict)]


def _output(trace: Trace, act: Act) -> int:
    """How many messages the device sent during a step."""
    return sum(entry.kind == "out" and act.began < entry.time < act.ended for entry in trace.bench.log())


def _flows(trace: Trace) -> Iterator[Violation]:
    """Check that the last stream gave events, if the device sent in each of the last three listening steps.

    A silent device is no failure, since `min_interval_ms` limits the rate but does not promise one.
    """
    listening = [act for act in trace.acts if act.step.request is LISTEN]
    if trace.streams and not trace.streams[-1].events and all(_output(trace, act) for act in listening[-3:]):
        yield Violation("works", "the device kept sending, but no event came of it", listening[-1])


def ordering(baseline: Baseline) -> Iterator[Trial]:
    """Listen to a stream as it is, then through a silence, and then with a known value in the model."""
    subscribe = _subscribe(baseline)
    yield Trial([subscribe, *_LISTENING * 2], _flows)
    quiet = Step(LISTEN, Injection("silence", Effect.SURVIVABLE, {"kind": "drop"}))

    def patient(trace: Trace) -> Iterator[Violation]:
        for act in trace.acts:
            if any(isinstance(call.operation.raised, TimeoutError) for call in act.calls):
                yield Violation("no-exception", "next_event raised TimeoutError on a quiet stream", act)

    yield Trial([subscribe, quiet, quiet, *_LISTENING], patient)
    for read, *_ in by_topic(r for r in baseline.valid if r.level is not None):
        if read.arguments["parameter"] in subscribe.request.arguments["parameters"]:
            setting = Step(replace(read, verb="set"))
            yield Trial([setting, subscribe, *_LISTENING], partial(_true_to, baseline, read))


def _true_to(baseline: Baseline, read: Request, trace: Trace) -> Iterator[Violation]:
    """Check that the last of several streamed readings has the model's value. The first may be stale."""
    name, readings = read.arguments["parameter"], []
    for act, envelope in (event for stream in trace.streams for event in stream.events):
        with suppress(ValueError):  # Another check reports an event that is not valid.
            reading = Event.model_validate(envelope).reading
            if reading and (reading.parameter, reading.quality) == (name, "valid"):
                readings.append((act, reading.value))
    if len(readings) > 1 and trace.device.get(name) == read.level:
        act, value = readings[-1]
        if not Oracle(baseline).agree(name, value, read.level):
            yield Violation(
                "true-value", f"it streams {quote(value)}, but the device has {quote(read.level)}", act
            )


def unsolicited_events(baseline: Baseline) -> Iterator[Trial]:
    """Make requests while a subscription's events are waiting on the line."""
    subscribe = _subscribe(baseline)
    for request, *_ in by_topic(working(baseline)):
        # `tagged` means that a reply tells which request it answers. Only then is a request required to work.
        if request.verb in ("identify", "read") or (request.verb == "write" and baseline.tagged):
            yield Trial(
                [subscribe, Step(WAIT), Step(request, must_work=baseline.tagged), *_LISTENING], _flows
            )


def gap(baseline: Baseline) -> Iterator[Trial]:
    """Lose some telemetry, and check that a `gap` event reports the loss."""

    def announced(trace: Trace) -> Iterator[Violation]:
        lost = any(act.triggered for act in trace.acts)
        if lost and "telemetry" in _kinds(trace, trace.last_step) and "gap" not in _kinds(trace):
            yield Violation("gap", "telemetry was lost, but no gap event says so", trace.last_step)

    subscribe, subject = _subscribe(baseline), baseline.subject
    faults: list[dict[str, object]] = [{"kind": "gap"}] if "gap" in subject.device.spec.faults else []
    if subject.descriptor.transport.type == "uart_json" and not subject.is_adapter:
        faults.append({"kind": "drop", "direction": "unsolicited"})
    if not faults:
        raise NotApplicable('nothing on the wire reveals a loss: the model declares no fault "gap"')
    for fault in faults:
        loss = Step(LISTEN, Injection("lost telemetry", Effect.SURVIVABLE, fault))
        yield Trial([subscribe, Step(LISTEN), loss, *_LISTENING], announced)


def teardown(baseline: Baseline) -> Iterator[Trial]:
    """Interrupt a stream by reopening the driver, by a reset, and by cutting the connection."""
    subscribe = _subscribe(baseline)
    yield Trial([subscribe, Step(LISTEN), Step(OPEN, must_work=True), subscribe, *_LISTENING], _flows)
    reset = baseline.find("reset")
    if reset and reset in baseline.working:
        yield Trial([subscribe, Step(LISTEN), Step(reset), *_LISTENING], _ends)
    if baseline.subject.descriptor.transport.type not in ("can", "i2c", "spi"):
        cut = Injection("disconnection", Effect.SURVIVABLE, {"kind": "disconnect"})
        yield Trial([subscribe, Step(LISTEN), Step(LISTEN, cut), Step(LISTEN)])


def _ends(trace: Trace) -> Iterator[Violation]:
    """Check that an ended stream gives no telemetry in the last listening step.

    Earlier steps may still receive events that were already on their way.
    """
    act = next(act for act in reversed(trace.acts) if act.step.request is LISTEN)
    if "telemetry" in _kinds(trace, act):
        yield Violation("stream-ends", "telemetry still comes, long after the stream was ended", act)


def unsubscribe(baseline: Baseline) -> Iterator[Trial]:
    """Check that unsubscribing stops a stream, can be repeated, and allows a new subscription."""

    def stops(trace: Trace) -> Iterator[Violation]:
        yield from _ends(trace)
        before, after = (act for act in trace.acts if act.step.request is WAIT)
        # A device that was already sending before the subscription is not expected to stop.
        if _output(trace, after) and not _output(trace, before):
            yield Violation("stream-ends", "the device was never told to stop sending", after)

    subscribe = _subscribe(baseline)
    end = Step(next(r for r in baseline.valid if r.verb == "stream_unsubscribe"), must_work=True)
    yield Trial([Step(WAIT), subscribe, Step(LISTEN), end, end, *_LISTENING, Step(WAIT)], stops)
    yield Trial([subscribe, Step(LISTEN), end, subscribe, *_LISTENING], _flows)
