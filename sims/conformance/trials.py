"""The means by which cases are written: scripts built from a repertoire, and the running of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from otdp_host import Descriptor
from sims.conformance.checks import judge
from sims.conformance.findings import Finding
from sims.conformance.rehearsal import Repertoire
from sims.conformance.script import Request, Step
from sims.conformance.session import play
from sims.conformance.trace import Trace
from sims.conformance.troubles import troubles_for
from sims.conformance.verdicts import Evidence, Verdict


class NotApplicable(Exception):
    """Its message is the reason."""


@dataclass(frozen=True)
class Trial:
    steps: list[Step]
    verify: Callable[[Trace], Iterable[Finding]] | None = None
    """What this trial demands besides the checks that hold for all."""
    descriptor: Descriptor | None = None
    """One to use instead of the subject's."""


Case = Callable[[Repertoire], Iterable[Trial]]


def run_case(name: str, case: Case, repertoire: Repertoire) -> Verdict:
    verdict = Verdict(name)
    try:
        for trial in case(repertoire):
            _run_trial(trial, repertoire, verdict)
            if "never-blocks" in verdict.failures:
                break
    except NotApplicable as reason:
        verdict.excuse = str(reason)
    if verdict.trials and not repertoire.answered:  # Refusals need no device, and alone they prove nothing.
        verdict.trials, verdict.excuse = 0, "no request works, even without faults"
    return verdict


def _run_trial(trial: Trial, repertoire: Repertoire, verdict: Verdict) -> None:
    subject = repertoire.subject
    trace = play(replace(subject, descriptor=trial.descriptor) if trial.descriptor else subject, trial.steps)
    if subject.recorded and trace.model_error:
        verdict.excuse = f"the recording lacks a request that this needs: {trace.model_error}"
        return
    findings = judge(repertoire, trace)
    if trial.verify and not trace.stuck:
        findings += trial.verify(trace)
    # A recording may hold an error, or may end, just where a device would have gone on.
    doubtful = [each for each in findings if subject.recorded and each.check in ("works", "stream-ends")]
    if doubtful:
        verdict.excuse = f"the recording can't show this: {doubtful[0].message}"
        return
    for finding in findings:
        if finding.check not in (shelf := verdict.shelf(finding)):
            shelf[finding.check] = Evidence.of(finding, trace)
    if (refusal := trace.acts[0].refusal) and not trial.descriptor:
        verdict.excuse = f"the driver did not open: {refusal}"
    elif all(act.struck for act in trace.acts if act.step.trouble) or any(a.struck for a in trace.acts):
        verdict.trials += 1


def working(repertoire: Repertoire, *verbs: str) -> list[Request]:
    """The requests with these verbs, or with any, that work when nothing goes wrong."""
    wanted = [request for request in repertoire.valid if not verbs or request.verb in verbs]
    if not wanted:
        raise NotApplicable(f"the descriptor offers no {' or '.join(verbs)}")
    if found := [request for request in wanted if repertoire.rehearsals[request].worked]:
        return found
    raise NotApplicable(repertoire.rehearsals[wanted[0]].excuse or f"{wanted[0]} fails even without faults")


def by_topic(requests: Iterable[Request]) -> list[list[Request]]:
    topics: dict[object, list[Request]] = {}
    for request in requests:
        topics.setdefault(request.topic, []).append(request)
    return list(topics.values())


def troubled(repertoire: Repertoire, names: Iterable[str], *verbs: str, unless: str = "") -> Iterator[Step]:
    """One request on each topic, with each of the troubles so named. `unless` says why there may be none."""
    found = False
    for request, *_ in by_topic(working(repertoire, *verbs)):
        for trouble in troubles_for(repertoire.subject, request, repertoire.rehearsals[request]):
            if trouble.name in names:
                found = True
                yield Step(request, trouble)
    if unless and not found:
        raise NotApplicable(unless)


def under(names: list[str], *verbs: str, unless: str = "") -> Case:
    """The case that is just a request under trouble. The checks do the rest."""
    return lambda repertoire: (
        Trial(repertoire.steps_for(step)) for step in troubled(repertoire, names, *verbs, unless=unless)
    )


def refusing(flaw: str, unless: str) -> Case:
    def case(repertoire: Repertoire) -> Iterator[Trial]:
        requests = [request for request in repertoire.invalid if request.flaw == flaw]
        if not requests:
            raise NotApplicable(unless)
        return (Trial([Step(request)]) for request in requests)

    return case
