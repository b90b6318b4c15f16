"""Random requests under random trouble. A seed names a scenario, and one that fails is shrunk."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from sims.conformance.checks import judge
from sims.conformance.findings import Finding
from sims.conformance.rehearsal import Repertoire
from sims.conformance.script import CLOSE, LISTEN, OPEN, Effect, Request, Step, Trouble
from sims.conformance.session import play
from sims.conformance.trace import Trace
from sims.conformance.troubles import troubles_for
from sims.conformance.verdicts import Evidence, Verdict

_MOST_REQUESTS = 5


class Sweep:
    def __init__(self, repertoire: Repertoire) -> None:
        self._repertoire = repertoire
        self._troubles: dict[Request, list[Trouble]] = {}
        self._by_verb: dict[str, list[Request]] = {}
        for request in repertoire.working:
            if not request.heavy:
                self._by_verb.setdefault(request.verb, []).append(request)
                self._troubles[request] = troubles_for(
                    repertoire.subject, request, repertoire.rehearsals[request]
                )
        # Reads show what has become of a driver, so there are more of them.
        self._verbs = [*self._by_verb, *["read"] * ("read" in self._by_verb)]

    def scenario(self, seed: int) -> list[Step]:
        dice, steps = random.Random(seed), []
        for _ in range(dice.randint(1, _MOST_REQUESTS)):
            if dice.random() < 0.1:
                steps.append(Step(dice.choice(self._repertoire.invalid)))
                continue
            request = dice.choice(self._by_verb[dice.choice(self._verbs)])
            trouble = dice.choice(self._troubles[request]) if dice.random() < 0.5 else None
            if trouble and trouble.effect is Effect.FATAL and dice.random() < 0.75:
                # A host may give any deadline within the policy's.
                longest = self._repertoire.subject.descriptor.policies[request.verb].timeout_ms / 1000
                trouble = replace(trouble, timeout=longest / dice.choice((4, 10, 25)))
            steps += self._repertoire.steps_for(Step(request, trouble))
            if request.verb == "stream_subscribe":
                steps.append(Step(LISTEN))
            # Many drivers rightly refuse all work after trouble, until they are reopened.
            if trouble and dice.random() < 0.3:
                steps.append(Step(OPEN))
        return [*steps, Step(CLOSE)] if dice.random() < 0.1 else steps

    def run(self, seeds: Iterable[int], advance: Callable[[], object] = lambda: None) -> Verdict:
        """It ends at the first seed that fails."""
        verdict = Verdict("seeded sweep", excuse="no request works, even without faults")
        for seed in seeds if self._verbs else ():
            steps = self.scenario(seed)
            trace, findings = self._try(steps, seed)
            advance()
            if self._repertoire.subject.recorded and trace.model_error:
                verdict.excuse = "the recording lacks a request of every scenario"
                continue
            verdict.trials += 1
            for finding in findings:
                if finding.check not in (shelf := verdict.shelf(finding)):
                    shelf[finding.check] = self._shrunk(steps, seed, trace, finding)
            if verdict.failures:
                break
        return verdict

    def _try(self, steps: list[Step], seed: int) -> tuple[Trace, list[Finding]]:
        trace = play(self._repertoire.subject, steps, seed)
        return trace, judge(self._repertoire, trace)

    def _shrunk(self, steps: list[Step], seed: int, trace: Trace, finding: Finding) -> Evidence:
        """No step, and no step's trouble, can be left out of what remains."""
        for simpler in _simplifications(steps):
            other, findings = self._try(simpler, seed)
            for same in findings:
                if (same.check, same.warning) == (finding.check, finding.warning):
                    return self._shrunk(simpler, seed, other, same)
        return Evidence.of(finding, trace, seed)


def _simplifications(steps: list[Step]) -> Iterator[list[Step]]:
    for index in reversed(range(len(steps))):
        yield [*steps[:index], *steps[index + 1 :]]
    for index, step in enumerate(steps):
        if step.trouble:
            yield [*steps[:index], replace(step, trouble=None), *steps[index + 1 :]]
