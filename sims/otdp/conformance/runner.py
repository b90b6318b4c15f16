"""Runs the trials of a case, and offers the building blocks that cases are written with."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.checks import judge
from sims.otdp.conformance.injections import injections_for
from sims.otdp.conformance.results import CaseResult, Evidence, Violation
from sims.otdp.conformance.script import Request, Step
from sims.otdp.conformance.session import play
from sims.otdp.conformance.subject import Subject
from sims.otdp.conformance.trace import Trace


class NotApplicable(Exception):
    """Raised by a case that does not apply to the subject. The message gives the reason."""


@dataclass(frozen=True)
class Trial:
    steps: list[Step]
    verify: Callable[[Trace], Iterable[Violation]] | None = None
    """An extra check for this trial, beside those that every trial gets.

    It raises `NotApplicable` to discard a trial that has shown nothing.
    """
    subject: Subject | None = None
    """A subject to use instead of the baseline's, with another descriptor or another device."""


Case = Callable[[Baseline], Iterable[Trial]]


def run_case(name: str, case: Case, baseline: Baseline) -> CaseResult:
    result = CaseResult(name)
    discarded = None
    try:
        for trial in case(baseline):
            why = _run_trial(trial, baseline, result)
            discarded = discarded or why
            # The driver has hung. Each further hang would cost real time, so the case ends here.
            if "never-blocks" in result.failures:
                break
    except NotApplicable as reason:
        result.excuse = str(reason)
    # A case may raise `NotApplicable` even after it has yielded trials. If a trial was discarded, the reason
    # for discarding it is the more accurate one, and replaces the case's reason.
    result.excuse = discarded or result.excuse
    # Count no trial if no request works at all, since a driver can refuse requests without a device.
    if result.trials and not baseline.answered:
        result.trials, result.excuse = 0, "no request works, even without faults"
    return result


def _run_trial(trial: Trial, baseline: Baseline, result: CaseResult) -> str | None:
    """Add a trial's findings to `result`. If the trial is discarded, return the reason."""
    subject = trial.subject or baseline.subject
    trace = play(subject, trial.steps)
    opening = trace.acts[0]
    is_edited = subject.descriptor is not baseline.subject.descriptor
    # An adapter may accept no descriptor but its own, and then it never looks at the device.
    if is_edited and opening.refusal and not any(call.operation.transfers for call in opening.calls):
        return 'the adapter refuses an edited descriptor, and the model declares no fault "wrong_identity"'
    if subject.recorded and trace.model_error:
        return f"the recording lacks a request that this needs: {trace.model_error}"
    violations = judge(baseline, trace)
    if trial.verify and not trace.stuck:
        try:
            violations += trial.verify(trace)
        except NotApplicable as reason:
            if not violations:
                return str(reason)
    # Discard a trial whose failure may be due to the recording, which may hold an error or end early.
    doubtful = [each for each in violations if subject.recorded and each.check in ("works", "stream-ends")]
    if doubtful:
        return f"the recording can't show this: {doubtful[0].message}"
    for violation in violations:
        if violation.check not in (by_check := result.by_check(violation)):
            by_check[violation.check] = Evidence.of(violation, trace)
    # A trial with an edited descriptor expects the driver to refuse to open.
    if opening.refusal and not is_edited:
        return f"the driver did not open: {opening.refusal}"
    # A trial that injects faults counts only if at least one of them was triggered.
    if any(act.triggered for act in trace.acts) or not any(act.step.injection for act in trace.acts):
        result.trials += 1
    return None


def working(baseline: Baseline, *verbs: str) -> list[Request]:
    """Return the requests that work without faults. If `verbs` are given, return only requests with them."""
    wanted = [request for request in baseline.valid if not verbs or request.verb in verbs]
    if not wanted:
        raise NotApplicable(f"the descriptor offers no {' or '.join(verbs)}")
    if found := [request for request in wanted if baseline.observations[request].worked]:
        return found
    raise NotApplicable(baseline.observations[wanted[0]].excuse or f"{wanted[0]} fails even without faults")


def by_topic(requests: Iterable[Request]) -> list[list[Request]]:
    """Group the requests that differ only in their values."""
    topics: dict[object, list[Request]] = {}
    for request in requests:
        topics.setdefault(request.topic, []).append(request)
    return list(topics.values())


def injected(baseline: Baseline, names: Iterable[str], *verbs: str, unless: str = "") -> Iterator[Step]:
    """Pair one request per topic with each named injection.

    If there is no pair and `unless` is given, raise NotApplicable with `unless` as the reason.
    """
    found = False
    for request, *_ in by_topic(working(baseline, *verbs)):
        for injection in injections_for(baseline, request):
            if injection.name in names:
                found = True
                yield Step(request, injection)
    if unless and not found:
        raise NotApplicable(unless)


def under(names: list[str], *verbs: str, unless: str = "") -> Case:
    """Make a case that runs requests under the named injections, with only the common checks."""
    return lambda baseline: (
        Trial(baseline.steps_for(step)) for step in injected(baseline, names, *verbs, unless=unless)
    )


def refusing(flaw: str, unless: str) -> Case:
    """Make a case of the invalid requests with this flaw. `unless` is the reason given if there are none."""

    def case(baseline: Baseline) -> Iterator[Trial]:
        requests = [request for request in baseline.invalid if request.flaw == flaw]
        if not requests:
            raise NotApplicable(unless)
        return (Trial([Step(request)]) for request in requests)

    return case
