"""Random requests under random faults. A seed determines a scenario, and a failing scenario is shrunk."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.checks import judge
from sims.otdp.conformance.injections import injections_for
from sims.otdp.conformance.results import CaseResult, Evidence, Violation
from sims.otdp.conformance.script import CLOSE, LISTEN, OPEN, Effect, Injection, Request, Step
from sims.otdp.conformance.session import play
from sims.otdp.conformance.trace import Trace

_MOST_REQUESTS = 5
_INVALID_CHANCE = 0.1
_FAULT_CHANCE = 0.5
_SHORT_DEADLINE_CHANCE = 0.75
_REOPEN_CHANCE = 0.3
_EXTRA_CLOSE_CHANCE = 0.1


class Sweep:
    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._injections: dict[Request, list[Injection]] = {}
        self._by_verb: dict[str, list[Request]] = {}
        for request in baseline.working:
            if not request.heavy:
                self._by_verb.setdefault(request.verb, []).append(request)
                self._injections[request] = injections_for(baseline, request)
        self._verbs = list(self._by_verb)
        if "read" in self._by_verb:
            self._verbs.append("read")  # Reads reveal a driver's state, so they are chosen twice as often.

    def scenario(self, seed: int) -> list[Step]:
        rng = random.Random(seed)
        steps = []
        for _ in range(rng.randint(1, _MOST_REQUESTS)):
            if rng.random() < _INVALID_CHANCE:
                steps.append(Step(rng.choice(self._baseline.invalid)))
                continue
            request = rng.choice(self._by_verb[rng.choice(self._verbs)])
            injection = rng.choice(self._injections[request]) if rng.random() < _FAULT_CHANCE else None
            if injection and injection.effect is Effect.FATAL and rng.random() < _SHORT_DEADLINE_CHANCE:
                # Shorten the deadline, as a host may give any deadline up to the policy's timeout.
                longest = self._baseline.subject.policy(request).timeout_ms / 1000
                injection = replace(injection, timeout=longest / rng.choice((4, 10, 25)))
            steps += self._baseline.steps_for(Step(request, injection))
            if request.verb == "stream_subscribe":
                steps.append(Step(LISTEN))
            # Sometimes reopen the driver, because many drivers rightly refuse all work after a fault until
            # they are reopened.
            if injection and rng.random() < _REOPEN_CHANCE:
                steps.append(Step(OPEN))
        if rng.random() < _EXTRA_CLOSE_CHANCE:
            steps.append(Step(CLOSE))
        return steps

    def run(self, seeds: Iterable[int], advance: Callable[[], object] = lambda: None) -> CaseResult:
        """Run one scenario per seed, and stop at the first that fails.

        `advance` is called after each scenario, so that the caller can show progress.
        """
        result = CaseResult("seeded sweep", excuse="no request works, even without faults")
        if not self._verbs:
            return result
        for seed in seeds:
            steps = self.scenario(seed)
            trace, violations = self._try(steps, seed)
            advance()
            # A replay fails on a request that its recording lacks. That is not the driver's fault, so the
            # scenario does not count. The `excuse` is shown only if no scenario counts.
            if self._baseline.subject.recorded and trace.model_error:
                result.excuse = "the recording lacks a request of every scenario"
                continue
            result.trials += 1
            for violation in violations:
                if violation.check not in (by_check := result.by_check(violation)):
                    by_check[violation.check] = self._shrunk(steps, seed, trace, violation)
            if result.failures:
                break
        return result

    def _try(self, steps: list[Step], seed: int) -> tuple[Trace, list[Violation]]:
        trace = play(self._baseline.subject, steps, seed)
        return trace, judge(self._baseline, trace)

    def _shrunk(self, steps: list[Step], seed: int, trace: Trace, violation: Violation) -> Evidence:
        """Remove steps and injections for as long as the same check still fails."""
        for simpler in _simplifications(steps):
            other, violations = self._try(simpler, seed)
            for same in violations:
                if (same.check, same.warning) == (violation.check, violation.warning):
                    return self._shrunk(simpler, seed, other, same)
        return Evidence.of(violation, trace, seed)


def _simplifications(steps: list[Step]) -> Iterator[list[Step]]:
    """Yield the scenario with each step left out in turn, and then with each injection left out."""
    for index in reversed(range(len(steps))):
        yield [*steps[:index], *steps[index + 1 :]]
    for index, step in enumerate(steps):
        if step.injection:
            yield [*steps[:index], replace(step, injection=None), *steps[index + 1 :]]
