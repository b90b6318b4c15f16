"""Judges a trace. Each check tests one requirement of the specification that a trace can prove."""

from asyncio import CancelledError
from collections.abc import Iterator

from otdp_host import Result
from otdp_host.operation import UNCERTAIN
from otdp_host.plugins import GRACE_S
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.events import check_events
from sims.otdp.conformance.oracle import Oracle
from sims.otdp.conformance.results import Breach, Violation, describe, shown
from sims.otdp.conformance.script import CANCELLED, OPEN, Effect
from sims.otdp.conformance.trace import Act, Call, Trace, heard, sent
from sims.otdp.conformance.watchdog import origin

_HOST_EXCEPTIONS = (TimeoutError, ConnectionError, ValueError, RuntimeError)
"""The exceptions that `open`, `close` and `next_event` are allowed to raise after an injection."""
_REFUSALS = ("INVALID_ARGUMENT", "UNSUPPORTED", "RESOURCE_LIMIT")


def judge(baseline: Baseline, trace: Trace) -> list[Violation]:
    return list(_Judge(baseline, trace).violations())


def _is_delayed(act: Act) -> bool:
    """Whether the step's fault held back something that the device sent."""
    fault = act.step.injection.fault if act.step.injection else None
    return act.triggered and fault is not None and fault["kind"] == "delay"


class _Judge:
    def __init__(self, baseline: Baseline, trace: Trace) -> None:
        self._baseline = baseline
        self._subject = baseline.subject
        self._trace = trace
        self._oracle = Oracle(baseline)
        self._past: list[Act] = []
        self._injected = False
        """Whether any step's injection (a fault, a short deadline or a cancellation) has taken effect yet."""
        self._leftovers = False
        """Whether an earlier reply, or part of one, may still be on this connection."""
        self._blind = False
        """Whether the connection may hold input that no driver could tell from a reply."""

    def violations(self) -> Iterator[Violation]:
        trace = self._trace
        if trace.stuck:
            yield Violation(
                "never-blocks", f"it spun or blocked, without awaiting, at {trace.stuck}", trace.acts[-1]
            )
            return
        for act in trace.acts:
            if act.step.request is OPEN:
                self._leftovers = self._blind = False
            self._injected |= act.triggered
            breaches = [breach for call in act.calls for breach in self._call_contract(call)]
            breaches += [*self._lifecycle(act), *self._replays(act)]
            if (call := act.main) and call.answer:
                breaches += [*self._refusal(act, call, call.answer), *self._outcome(act, call, call.answer)]
                yield from self._claims(act, call)
            if act.step.must_work and not act.worked and not breaches:
                breaches.append(("works", self._why_not(act)))
            yield from (Violation(check, message, act) for check, message in breaches)
            self._note(act)
        paced = not self._injected and not self._subject.recorded
        for stream in trace.streams:
            yield from check_events(self._subject.descriptor, stream, paced=paced)
        if trace.model_error:
            yield Violation("model", trace.model_error, trace.acts[-1])

    def _note(self, act: Act) -> None:
        """Remember the act, and what its fault may have left on the connection."""
        self._past.append(act)
        injection = act.step.injection
        has_sent = any(call.sends for call in act.calls)
        if act.triggered and injection and injection.fault and (has_sent or _is_delayed(act)):
            self._leftovers = True
        # Replies are `tagged` if each tells which request it answers, so that a stray one can be spotted.
        if act.triggered and injection and injection.effect is Effect.HIDDEN and not self._baseline.tagged:
            self._blind = True

    def _why_not(self, act: Act) -> str:
        """Explain why a step that had to work did not."""
        if refusal := next((each.refusal for each in (act, *reversed(self._past)) if each.refusal), None):
            return f"the driver did not open: {refusal}"
        errors = [each.error for call in act.calls for each in call.operation.transfers if each.error]
        cause = f"; a transfer raised {errors[-1]!r}" if errors else ""
        return f"it should have worked, but gave {describe(act.result)}{cause}"

    # Checks of every call

    def _call_contract(self, call: Call) -> Iterator[Breach]:
        """Check the rules for any call into a driver: its deadline, its exceptions and its result."""
        operation, answer = call.operation, call.answer
        verb, raised = operation.verb, operation.raised
        if call.unmarked:
            yield "dispatch-marked", f"{verb} transmitted before it called mark_dispatch_started"
        if operation.overran or (operation.finished_at or 0) > operation.deadline + 2 * GRACE_S:
            yield "deadline", f"{verb} was still running after its deadline"
        elif raised:
            # `open`, `close` and `next_event` may raise after a fault, because they have no result in which
            # to report it. `execute` has a result, so it must never raise (OTDP §8).
            may_raise = verb in ("open", "close", "next_event") and self._injected
            if not (may_raise and isinstance(raised, _HOST_EXCEPTIONS)):
                where = origin(raised)
                yield "no-exception", f"{verb} raised {raised!r}" + (f" at {where}" if where else "")
        elif call.malformed:
            yield "valid-result", f"the result of {verb} is malformed: {call.malformed}"
        elif call.left_open:
            yield "closes-transport", "close did not call close_transport"
        if not answer:
            return
        refused = operation.result and operation.result.error
        if (answer.operation_id, answer.verb) != (operation.id, verb):
            yield (
                "echoes-id",
                f"the result of {verb} {operation.id} is for {answer.verb} {answer.operation_id}",
            )
        elif answer.ok and refused and refused.code == "PROTOCOL_ERROR":
            yield "valid-result", refused.message
        if answer.error and answer.error.dispatch_state == "not_dispatched" and call.sends:
            yield "not-dispatched", f"{verb} says not_dispatched, but it sent {shown(call.sends[0])}"

    def _lifecycle(self, act: Act) -> Iterator[Breach]:
        """Check that the driver reuses no instance or context, leaves no task, and is quiet once closed."""
        if act.reused:
            yield "new-instance", "the factory gave the same object again, but each opening needs a new one"
        if act.strays:
            yield "no-task-left", f"still running afterwards: {', '.join(act.strays)}"
        verbs = (each.step.request.verb for each in reversed(self._past))
        latest = next((verb for verb in verbs if verb in ("open", "close")), None)
        if latest == "close" and act.step.request is not OPEN:
            if act.outlived or any(call.operation.transfers for call in act.calls):
                yield "quiet-after-close", "it attempted a transfer after it had been closed"
        elif act.outlived:
            yield "context-not-kept", f"it made a transfer with the context of an earlier {act.outlived[0]}"

    def _replays(self, act: Act) -> Iterator[Breach]:
        """Check that a request that changes state is not sent again, in its own step or a later one."""
        request = act.step.request
        if not (sends := [send for call in act.calls for send in call.sends]):
            return
        observation = self._baseline.observations.get(request)
        usual = observation.sends if observation else []
        failed = (each.step.request for each in self._past if not each.worked)
        for earlier in dict.fromkeys((request, *failed)):
            # These two verbs may be sent again. `get_errors` asks until the queue is empty, and closing the
            # driver repeats a `stream_unsubscribe` that failed.
            if earlier.verb in ("get_errors", "stream_unsubscribe"):
                continue
            # A request's trigger is a pattern for the one message by which it changes the device's state.
            if trigger := self._baseline.trigger(earlier):
                found = list(filter(trigger.fullmatch, sends))
                expected = list(filter(trigger.fullmatch, usual))
                if len(found) > len(expected) and not request.flaw:
                    yield "sent-once", f"it sent {shown(found[-1])} again, unasked"

    # Checks of the call that a step asked for

    def _refusal(self, act: Act, call: Call, answer: Result) -> Iterator[Breach]:
        """Check that an invalid request is refused before any I/O, and that a cancellation is noticed."""
        flaw = act.step.request.flaw
        code = answer.error.code if answer.error else None
        check = "unsupported-verb" if flaw == "verb" else "invalid-input"
        codes = ("UNSUPPORTED",) if flaw == "verb" else _REFUSALS
        if flaw and call.sends:
            yield check, f"it must be refused before any I/O, but {shown(call.sends[0])} was sent"
        elif flaw and code not in codes and (answer.ok or not self._injected):
            yield check, f"it should have been refused as {codes[0]}, but gave {describe(answer)}"
        policy = call.operation.policy
        cancelled = act.step.injection is CANCELLED and policy and policy.cancellable
        if cancelled and code == "TIMEOUT" and not call.heeded_cancellation:
            yield "cancellation", f"it did not look at is_cancelled, and gave {describe(answer)}"

    def _outcome(self, act: Act, call: Call, answer: Result) -> Iterator[Breach]:
        """Check that a failed call keeps no artifact, and says "unknown" if the device may have acted."""
        request, transfers = act.step.request, call.operation.transfers
        if call.artifact == "finalised" and not answer.ok:
            yield (
                "whole-capture",
                f"it finalised the artifact, and then gave {describe(answer)} without aborting it",
            )
        if not answer.error or answer.status == "unknown" or not (trigger := self._baseline.trigger(request)):
            return
        # Find the transfers that sent the message which changes the device's state.
        fired = [index for index, each in enumerate(transfers) if trigger.fullmatch(sent(each) or b"")]
        if not fired:
            return
        since = transfers[fired[0] :]
        # CancelledError counts, because an adapter's own timeout cancels the transfer.
        cut_off = isinstance(since[-1].error, TimeoutError | ConnectionError | CancelledError)
        unanswered = self._baseline.observations[request].replies and not any(map(heard, since))
        if cut_off and (unanswered or answer.error.code in UNCERTAIN):
            yield (
                "uncertain-outcome",
                f"the device may have acted, so the status is unknown, not {describe(answer)}",
            )

    def _claims(self, act: Act, call: Call) -> Iterator[Violation]:
        """Check a reported success against what the model really holds and sent, which `Oracle` knows.

        Also warn if a failed capture did not abort its artifact.
        """
        injection = act.step.injection
        if call.artifact == "begun" and not act.worked:
            yield Violation(
                "whole-capture", "it did not abort the artifact that it had begun", act, warning=True
            )
        hidden = act.triggered and injection and injection.effect is Effect.HIDDEN
        assert call.answer
        if hidden or self._blind or act.step.request.flaw or not call.answer.ok:
            return
        if breach := self._oracle.breach(act, call.answer.data, self._past, self._leftovers):
            # A delay also holds back what the device sends unasked. Such a message can then arrive just when
            # the reply is due, and be taken for the reply.
            is_overtaken = _is_delayed(act) and self._baseline.is_talkative
            if not self._leftovers and not is_overtaken:
                yield Violation(*breach, act)
            else:
                _, finding = breach
                message = f"an earlier reply seems to have answered this request: {finding}"
                yield Violation("late-reply", message, act, warning=not self._baseline.tagged)
