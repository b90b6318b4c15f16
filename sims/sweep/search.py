"""Decides which runs to make: two without faults, and then one for each scenario."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from sims.sweep.outcomes import Finding, differences, judge
from sims.sweep.scenarios import LATE, USUAL_FAULTS, Scenario, choose, fault_table
from sims.sweep.trial import Ending, Result, Trial
from virtual_bus.errors import BenchError, quote
from virtual_bus.time.timeline import SECOND

Run = Callable[[Trial], None]
"""Runs the program once, on a new bench."""
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_SPARE_TIME = 3600 * SECOND
"""A program is hung once it has taken twice its time without faults, and this much more."""
_SPARE_REAL_S = 20
"""It is also hung once it has taken ten times its real time without faults, and this much more."""
_MILLISECOND = SECOND // 1000
_LONGEST_DELAY = 86_400 * SECOND
_CLOSE_ENOUGH = 0.02
"""A client's time-out is found to within this fraction of its length."""


class FailsAlready(Exception):
    """The program fails without any fault."""


@dataclass
class Plan:
    faults: Sequence[str] = ()
    requirements: Sequence[str] = ()
    only: str | None = None
    """The name of the one scenario to run."""


@dataclass
class Sweep:
    run: Run
    plan: Plan
    scenarios: list[Scenario] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    _baseline: Result = field(default_factory=Result)
    _real_limit_s: float = 0
    _dropped: dict[Scenario, Result] = field(default_factory=dict)
    _time_outs: dict[tuple[str, int], int] = field(default_factory=dict)
    """Each delay that is just too long, by the device and the client's silence after a lost reply, in ms."""

    def survey(self) -> None:
        """Run the program without faults, twice, and choose the scenarios."""
        only = self.plan.only
        faults = [only.partition(":")[2].rpartition(":")[0]] if only else self.plan.faults or USUAL_FAULTS
        began = time.monotonic()
        first = self._baseline = self._faultless(faults)
        self._real_limit_s = 10 * (time.monotonic() - began) + _SPARE_REAL_S
        try:
            different = _disagreement(self._faultless(faults), first)
        except FailsAlready as failure:
            different = [f"it failed with {failure}"]
        if different:
            raise BenchError(
                "two runs without faults disagree, so a fault's effect cannot be seen. In the second run,\n  "
                + "\n  ".join(different)
                + "\nSeed the program's random numbers, and let it keep nothing from one run to the next, "
                "such as a file, or a connection in a fixture of wider scope than one test."
            )
        if self.plan.faults or only:
            taken = {fault for _, fault in first.openings}
            if untaken := [fault for fault in faults if fault not in taken]:
                raise BenchError(f"no device takes the fault {quote(untaken[0])}; see otdp-sim models MODEL")
        for (device, fault), messages in first.openings.items():
            chosen, remarks = choose(device, fault, messages, set(first.unasked.get(device, ())), first.seed)
            self.scenarios += chosen
            self.remarks += [remark for remark in remarks if remark not in self.remarks]
        if only:
            self.scenarios = [scenario for scenario in self.scenarios if scenario.name == only]
            self.remarks.clear()
            if not self.scenarios:
                raise BenchError(f"there is no scenario {quote(only)}; give one as DEVICE:FAULT:NUMBER")

    def _faultless(self, faults: Sequence[str]) -> Result:
        result = self._try(Trial(self.plan.requirements, surveyed=list(dict.fromkeys(faults))))
        if result.ending is not Ending.WELL or result.unmet:
            raise FailsAlready("\n".join([result.reason, *result.unmet]).strip())
        return result

    def _try(self, trial: Trial) -> Result:
        self.run(trial)
        return trial.result

    def findings(self, each: Map = map) -> Iterator[Finding | None]:
        """Run the scenarios through `each`, which may be parallel. One that does not apply gives None."""
        late = [scenario for scenario in self.scenarios if scenario.fault == LATE]
        yield from each(self._plain, [scenario for scenario in self.scenarios if scenario.fault != LATE])
        # The time-outs are found in order, so that the result does not depend on the number of jobs.
        delays = {scenario: self._just_too_late(scenario) for scenario in late}
        yield from each(lambda scenario: self._late(scenario, delays[scenario]), late)

    def _strike(self, scenario: Scenario, table: dict[str, Any]) -> Result:
        aimed = table | {"after": scenario.number - 1, "times": 1}
        limit = 2 * self._baseline.duration + _SPARE_TIME
        strike = scenario.device, aimed
        return self._try(
            Trial(self.plan.requirements, strike=strike, time_limit=limit, real_limit_s=self._real_limit_s)
        )

    def _finding(self, scenario: Scenario, result: Result, late_ms: float | None = None) -> Finding:
        if not result.has_struck:
            raise BenchError(
                f"the scenario {scenario.name} never reached its message, so the program does not repeat: "
                f"{result.reason or 'it sent fewer messages than without faults'}"
            )
        outcome, details = judge(result, self._baseline)
        return Finding(scenario, outcome, details, list(map(str, result.traffic)), late_ms)

    def _plain(self, scenario: Scenario) -> Finding:
        result = self._strike(scenario, fault_table(scenario.fault))
        if scenario.fault == "drop":
            self._dropped[scenario] = replace(result, output="", settings={}, traffic=[])
        return self._finding(scenario, result)

    # Late replies

    def _late(self, scenario: Scenario, delay: int | None) -> Finding | None:
        if delay is None:
            return None
        return self._finding(scenario, self._delayed(scenario, delay), delay / _MILLISECOND)

    def _delayed(self, scenario: Scenario, delay: int) -> Result:
        return self._strike(scenario, {"kind": "delay", "ms": delay / _MILLISECOND})

    def _just_too_late(self, scenario: Scenario) -> int | None:
        """The delay at which the client has just given up, or None if it never does, or does not wait.

        When the reply is lost, the client falls silent until it sends something else or leaves. That silence
        is only an upper bound on its time-out, since the client may also have paused or emptied its input.
        """
        lost = replace(scenario, fault="drop")
        dropped = self._dropped.get(lost) or self._strike(lost, {"kind": "drop"})
        silence = dropped.silence or 0
        if not _MILLISECOND < silence < _LONGEST_DELAY - _MILLISECOND:
            return None
        key = scenario.device, round(silence / _MILLISECOND)
        if key not in self._time_outs:
            self._time_outs[key] = self._find_time_out(scenario, silence)
        return self._time_outs[key]

    def _find_time_out(self, scenario: Scenario, silence: int) -> int:
        def is_in_time(delay: int) -> bool:
            result = self._delayed(scenario, delay)
            is_same = result.requests == self._baseline.requests and not differences(result, self._baseline)
            return result.ending is Ending.WELL and is_same

        early, late = _MILLISECOND // 10, silence - _MILLISECOND
        # If even the least delay changes the run, then delays tell nothing about the time-out.
        if is_in_time(late) or not is_in_time(early):
            return silence + _MILLISECOND
        while late - early > max(_CLOSE_ENOUGH * late, _MILLISECOND):
            middle = (early + late) // 2
            early, late = (middle, late) if is_in_time(middle) else (early, middle)
        return late


def _disagreement(second: Result, first: Result) -> list[str]:
    found = differences(second, first)
    for (device, fault), messages in first.openings.items():
        count = len(second.openings.get((device, fault), ()))
        if count != len(messages):
            found.append(f"{device} had {count} messages, and not {len(messages)}")
    return list(dict.fromkeys(found))


@contextmanager
def hushed() -> Iterator[None]:
    """Silence the bench's own errors and warnings, which a sweep would repeat for every scenario."""
    logger = logging.getLogger("otdp_sim")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
