"""Observes what a driver does when nothing goes wrong. An adapter's protocol is known in no other way."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

from otdp_host.envelopes import Identity
from sims.otdp.conformance.requests import invalid_requests, valid_requests
from sims.otdp.conformance.script import SHORT_IDLE, Request, Step
from sims.otdp.conformance.session import play
from sims.otdp.conformance.subject import Subject
from sims.otdp.conformance.trace import Act, Call, heard

# A token is a run of digits, or any other single byte.
_TOKEN = re.compile(rb"[0-9]+|.", re.DOTALL)
_LINES_OF_TEXT = re.compile(rb"[^\x00-\x08\x0b\x0c\x0e-\x1f]*\n")
_CANNOT_DO_THAT = ("INVALID_ARGUMENT", "DEVICE_REJECTED")


@dataclass
class Observation:
    """What the driver did with one request when there were no faults.

    The request is run twice, so that the runs can be compared. A `heavy` (slow) request is run only once.
    """

    calls: list[Call]
    worked: bool
    excuse: str | None
    """Why the driver is not to blame if the request did not work."""
    act: Act | None = None
    """The record of the first run, or None if the script never reached the request."""

    @cached_property
    def sends(self) -> list[bytes]:
        return self.calls[0].sends if self.calls else []

    @cached_property
    def replies(self) -> list[bytes]:
        return _replies(self.calls[0]) if self.calls else []

    @cached_property
    def patterns(self) -> list[re.Pattern[bytes]]:
        """A pattern for each send, with wildcards for what differed between the runs, such as an ID."""
        again = self.calls[-1].sends if self.calls else []
        return list(map(_pattern, self.sends, again if len(again) == len(self.sends) else self.sends))

    @property
    def tagged(self) -> bool:
        """Whether both the sends and the replies differed between the runs, as they do with IDs."""
        first, second = self.calls[0], self.calls[-1]
        differs = len(first.sends) == len(second.sends) and first.sends != second.sends
        return differs and _replies(first) != _replies(second)

    @property
    def terminator(self) -> bytes | None:
        """The line ending of the replies, or None if they are not lines of text."""
        if not self.replies or not all(map(_LINES_OF_TEXT.fullmatch, self.replies)):
            return None
        return b"\r\n" if self.replies[-1].endswith(b"\r\n") else b"\n"


def _replies(call: Call) -> list[bytes]:
    """Join what was received between one send and the next into one reply."""
    replies: list[list[bytes]] = [[]]
    for transfer in call.operation.transfers:
        if transfer.sent:
            replies.append([])
        replies[-1].append(heard(transfer))
    return [reply for pieces in replies if (reply := b"".join(pieces))]


def _pattern(first: bytes, second: bytes) -> re.Pattern[bytes]:
    """A pattern that matches both sends, with a wildcard for each number or byte that differs."""
    ours, theirs = _TOKEN.findall(first), _TOKEN.findall(second)
    if len(ours) != len(theirs):
        return re.compile(re.escape(first))
    parts = []
    for one, other in zip(ours, theirs, strict=True):
        if one == other:
            parts.append(re.escape(one))
        elif one.isdigit() and other.isdigit():
            parts.append(b"[0-9]+")
        else:
            parts.append(b".")
    return re.compile(b"".join(parts), re.DOTALL)


class Baseline:
    """A baseline holds a subject's valid and invalid requests, and an observation of each valid request."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.invalid = list(invalid_requests(subject.descriptor))
        self.valid = list(valid_requests(subject))
        self._opening: list[bytes] = []
        """What the driver sends while it opens."""
        self.identity = self._identify()
        self.observations: dict[Request, Observation] = {}
        # Observe prerequisites first, so that `_observe` can excuse a request whose prerequisite fails.
        for request in sorted(self.valid, key=lambda request: len(request.needs)):
            self.observations[request] = self._observe(request)
        self.working = [request for request in self.valid if self.observations[request].worked]
        self.trigger = cache(self._find_trigger)
        """Gives the pattern of the send with which a request changes the device's state, or None."""
        self.scales: dict[str, float] = {}
        """The largest magnitude at which each parameter is read."""
        for request in self.valid:
            if type(request.level) in (int, float):
                name = request.arguments["parameter"]
                self.scales[name] = max(self.scales.get(name, 0), abs(request.level))

    @cached_property
    def answered(self) -> bool:
        """Whether any request that needs the device worked.

        An `identify` that got no reply does not count. It can succeed without a device, by reporting the
        identity that the host was given (a commissioned identity).
        """
        return any(
            request.verb != "identify" or self.observations[request].replies for request in self.working
        )

    @cached_property
    def is_talkative(self) -> bool:
        """Whether the device sends something unasked, within a short while after a request."""
        trace = play(self.subject, [*map(Step, self.working[:1]), Step(SHORT_IDLE)])
        return any(each.kind == "out" and each.time > trace.last_step.began for each in trace.bench.log())

    def find(self, verb: str) -> Request | None:
        return next((request for request in self.valid if request.verb == verb), None)

    def steps_for(self, step: Step) -> list[Step]:
        """The steps that must come before `step`, and then `step` itself."""
        subscribe = self.find("stream_subscribe")
        needs = [subscribe] if subscribe and step.request.verb == "stream_unsubscribe" else step.request.needs
        return [*map(Step, needs), step]

    @cached_property
    def tagged(self) -> bool:
        """Whether a reply tells which request it answers.

        That holds for UART JSON, and for a model with the fault "stale_id", which needs IDs in its replies.
        For any other device, it is inferred from the two runs of each request that has no side effect.
        """
        subject = self.subject
        if subject.descriptor.transport.type == "uart_json" or "stale_id" in subject.device.spec.faults:
            return True
        return any(
            self.observations[request].tagged for request in self.working if self._is_harmless(request)
        )

    def _find_trigger(self, request: Request) -> re.Pattern[bytes] | None:
        """Return the pattern of the one send by which a request changes the device's state, or None."""
        if request not in self.working or self._is_harmless(request):
            return None
        observation = self.observations[request]
        candidates = []
        for pattern in observation.patterns:
            if any(map(pattern.fullmatch, self._harmless_sends)):
                continue
            matches = list(filter(pattern.fullmatch, observation.sends))
            # A send that is repeated is not the one that changes the state, except in `get_errors`, which
            # repeats its query to drain the error queue.
            if len(matches) == 1 or request.verb == "get_errors":
                candidates.append(pattern)
        siblings: list[bytes] = []
        anywhere = list(self._opening)
        for other in self.working:
            if (other.verb, other.arguments) != (request.verb, request.arguments):
                anywhere += self.observations[other].sends
                if other.topic == request.topic:
                    siblings += self.observations[other].sends

        def shared(pattern: re.Pattern[bytes]) -> list[bool]:
            """Whether another request on this topic makes the send, and whether anything else does.

            Requests on one topic differ only in their values. Used as a sort key, the answer puts a send that
            only this request makes ahead of a common preamble, such as `*CLS`.
            """
            return [any(map(pattern.fullmatch, sends)) for sends in (siblings, anywhere)]

        return min(candidates, key=shared, default=None)

    @cached_property
    def _harmless_sends(self) -> set[bytes]:
        harmless = filter(self._is_harmless, self.working)
        return {send for request in harmless for send in self.observations[request].sends}

    def _is_harmless(self, request: Request) -> bool:
        if request.verb == "read":
            policy = self.subject.descriptor.by_name[request.arguments["parameter"]].read_policy
            if policy:
                return not policy.destructive and policy.side_effect == "none"
        return self.subject.policy(request).side_effect == "none"

    def _identify(self) -> Identity | None:
        """Open the driver once to learn the device's identity, as commissioning would."""
        subject = self.subject
        trace = play(subject, [])
        self._opening = [send for call in trace.acts[0].calls for send in call.sends]
        results = (call.result for call in trace.acts[0].calls if call.result)
        identity = next((result.data for result in results if isinstance(result.data, Identity)), None)
        # If the device is a replay whose recording lacks the identity exchange, later opens skip `identify`.
        subject.identifies = not (subject.recorded and trace.model_error and not identity)
        if subject.descriptor.identity.firmware_policy == "commissioned":
            if identity:
                subject.firmware = identity.firmware
            else:
                subject.firmware = None if subject.identifies else "unknown"
        return identity

    def _observe(self, request: Request) -> Observation:
        steps = self.steps_for(Step(request))
        # Subscribing and unsubscribing are observed together, so that each run ends its own stream.
        if request.verb.startswith("stream_"):
            steps = [Step(each) for each in self.valid if each.verb.startswith("stream_")]
        trace = play(self.subject, steps if request.heavy else steps * 2)
        acts = [act for act in trace.acts if act.step.request is request]
        calls = [act.main for act in acts if act.main]
        worked = bool(acts) and acts[0].worked
        excuse = None
        error = acts[0].result.error if acts and acts[0].result else None
        if self.subject.recorded and trace.model_error:
            worked, excuse = False, f"the recording lacks the request for {request}"
        elif self.subject.recorded and not worked and not any(call.operation.raised for call in calls):
            excuse = f"with the recording's answer, {request} gives {error.code if error else 'no result'}"
        elif not all(self.observations[each].worked for each in request.needs if each in self.observations):
            worked, excuse = False, f"what leads up to {request} does not work"
        elif error and request.optional and error.code in _CANNOT_DO_THAT:
            excuse = f"{request} is declined: {error.message}"
        elif error and error.code == "IDENTITY_MISMATCH" and request.verb != "identify":
            excuse = f"the host allows no {request.verb}: {error.message}"
        return Observation(calls, worked, excuse, acts[0] if acts else None)
