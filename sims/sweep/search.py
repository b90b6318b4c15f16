"""Decides which runs of a program a sweep makes: two without faults, and then one for each scenario.

A scenario is one fault that strikes one message of one device.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sims.sweep.computed import Usual, is_control_of, numbers_by_file, waits_of
from sims.sweep.folder import MOST_ENTRIES, Folder, Written
from sims.sweep.outcomes import Finding, Outcome, differences, first_few, judge
from sims.sweep.saved import count_saved, count_saved_on_purpose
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
"""A program is also hung once it has taken ten times its real time without faults, plus these seconds."""
_MILLISECOND = SECOND // 1000
_LONGEST_DELAY = 86_400 * SECOND
_SHOWN_FILES = 5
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
    folder: Path | None = field(default_factory=Path.cwd)
    """Where to look for readings that the program saves. With None, files are not looked at."""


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
    """The delays, in nanoseconds, that were found to be just too long for the client.

    The key is a device's name, and for how many milliseconds the client was silent after a lost reply.
    """
    _folder: Folder | None = None
    """The program's folder, unless the runs without faults have saved nothing there that can be compared."""
    _usual: Usual = field(default_factory=lambda: Usual({}, {}))
    _unjudged: Counter[str] = field(default_factory=Counter)
    """For each file, how many runs changed its numbers and still count as recovered."""

    def survey(self) -> None:
        """Run the program without faults, twice, and choose the scenarios."""
        only = self.plan.only
        faults = [only.partition(":")[2].rpartition(":")[0]] if only else self.plan.faults or USUAL_FAULTS
        self._folder = Folder(self.plan.folder) if self.plan.folder else None
        began = time.monotonic()
        first, first_files = self._faultless(faults)
        self._baseline = first
        self._real_limit_s = 10 * (time.monotonic() - began) + _SPARE_REAL_S
        try:
            second, second_files = self._faultless(faults)
            different = _disagreement(second, first)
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
        self._survey_files([(first, first_files), (second, second_files)])

    def _survey_files(self, runs: list[tuple[Result, dict[str, Written]]]) -> None:
        """Learn what the runs without faults have saved, and remark on what cannot be watched."""
        if not (folder := self._folder):
            return
        folder.learn_appending(*(files for _, files in runs))
        if folder.appended:  # The first run may have added a header, or found rows from before the sweep.
            runs = [runs[1], self._faultless(())]
        texts = [folder.new_text(files) for _, files in runs]
        self._baseline.saved = min(
            count_saved_on_purpose(result.exchanges, list(each.values()))
            for (result, _), each in zip(runs, texts, strict=True)
        )
        first, second = map(numbers_by_file, texts)
        self._usual = Usual(first, second)
        unwatched = dict(folder.unreadable)
        for key, (names, values) in second.items():
            alike = [texts[1][name] for name in names]
            if key not in self._usual.files and not count_saved_on_purpose(runs[1][0].exchanges, alike):
                unwatched[names[0]] = (
                    "it has no readings, and its numbers differ between runs without faults"
                    if values
                    else "it has no numbers"
                )
        lines = [f"The file {name} is not watched: {reason}." for name, reason in unwatched.items()]
        self.remarks += lines[:_SHOWN_FILES]
        if rest := lines[_SHOWN_FILES:]:
            self.remarks.append(f"Another {len(rest)} files are not watched.")
        if folder.is_too_large:
            self.remarks.append(f"Only {MOST_ENTRIES:,} files were searched for readings that were saved.")
        if not (self._baseline.saved or self._usual.files):
            self._folder = None
            if not self._baseline.output:
                self.remarks.append(
                    "The program prints nothing, and saves nothing under the working folder that can be "
                    "compared. So only its exit status and the devices' settings were watched."
                )

    def _faultless(self, faults: Sequence[str]) -> tuple[Result, dict[str, Written]]:
        result, files = self._try(Trial(self.plan.requirements, surveyed=list(dict.fromkeys(faults))))
        if result.ending is not Ending.WELL or result.unmet:
            raise FailsAlready("\n".join([result.reason, *result.unmet]).strip())
        return result, files

    def _try(self, trial: Trial) -> tuple[Result, dict[str, Written]]:
        """Run the program once. Give the result, and the files that it has written."""
        if self._folder:
            trial.keeps_replies = True
            self._folder.begin_run()
        self.run(trial)
        return trial.result, self._folder.end_run() if self._folder else {}

    def findings(self, each: Map = map) -> Iterator[Finding | None]:
        """Run the scenarios through `each`, a `map` that may be parallel.

        A `late` scenario gives None if the client has no time-out to exceed.
        """
        if self._folder:  # Runs at the same time would write into each other's files.
            each = map
        late = [scenario for scenario in self.scenarios if scenario.fault == LATE]
        yield from each(self._plain, [scenario for scenario in self.scenarios if scenario.fault != LATE])
        # The time-outs are found in order, so that the result does not depend on the number of jobs.
        delays = {scenario: self._just_too_late(scenario) for scenario in late}
        yield from each(lambda scenario: self._late(scenario, delays[scenario]), late)
        for name, count in self._unjudged.most_common(_SHOWN_FILES):
            self.remarks.append(
                f"The numbers in {name} changed in {count} of the recovered runs. The sweep cannot tell "
                "whether those are results, or only times, counts and noise."
            )

    def _strike(self, scenario: Scenario, table: dict[str, Any], late_by: int | None = None) -> Result:
        aimed = table | {"after": scenario.number - 1, "times": 1}
        limit = 2 * self._baseline.duration + _SPARE_TIME
        strike = scenario.device, aimed
        result, files = self._try(
            Trial(self.plan.requirements, strike=strike, time_limit=limit, real_limit_s=self._real_limit_s)
        )
        if self._folder:
            result.texts = self._folder.new_text(files)
            result.saved = max(
                count_saved(replies, result.texts.values())
                for replies in _awaited_replies(result, self._baseline, late_by)
            )
        return result

    def _finding(self, scenario: Scenario, result: Result, late_ms: float | None = None) -> Finding:
        if not result.has_struck:
            raise BenchError(
                f"the scenario {scenario.name} never reached its message, so the program does not repeat: "
                f"{result.reason or 'it sent fewer messages than without faults'}"
            )
        outcome, details = judge(result, self._baseline)
        if outcome is Outcome.RECOVERED and self._usual.files:
            outcome, details = self._judge_numbers(scenario, result)
        return Finding(scenario, outcome, details, list(map(str, result.traffic)), late_ms)

    def _judge_numbers(self, scenario: Scenario, result: Result) -> tuple[Outcome, list[str]]:
        """Judge a run that has otherwise recovered by the numbers in its files."""
        numbers = numbers_by_file(result.texts)
        changed = self._usual.changed_files(numbers)
        if changed and scenario.fault in (LATE, "truncate"):
            control = self._strike(scenario, {"kind": "drop"})
            wrong = self._usual.wrong_numbers(numbers, numbers_by_file(control.texts), waits_of(result))
            if wrong and is_control_of(control, result):
                return Outcome.WRONG, first_few(wrong, "numbers")
        self._unjudged.update(changed)
        return Outcome.RECOVERED, [f"numbers in {name} changed, and could not be judged" for name in changed]

    def _plain(self, scenario: Scenario) -> Finding:
        result = self._strike(scenario, fault_table(scenario.fault))
        if scenario.fault == "drop":
            self._dropped[scenario] = Result(silence=result.silence)
        return self._finding(scenario, result)

    # Late replies

    def _late(self, scenario: Scenario, delay: int | None) -> Finding | None:
        if delay is None:
            return None
        result = self._strike(scenario, _delay_of(delay), late_by=delay)
        return self._finding(scenario, result, delay / _MILLISECOND)

    def _just_too_late(self, scenario: Scenario) -> int | None:
        """The least delay at which the client gives up, or None if it waits for ever or not at all.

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
            result = self._strike(scenario, _delay_of(delay))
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


def _delay_of(nanoseconds: int) -> dict[str, Any]:
    return {"kind": "delay", "ms": nanoseconds / _MILLISECOND}


def _awaited_replies(result: Result, baseline: Result, late_by: int | None) -> list[list[bytes]]:
    """Each list of replies that a correct program could have used.

    After a late reply and a retry, one request has two replies, and the program may use either. If it has
    closed or cleared the link, the late reply was never sent, and there is no extra one.
    """
    replies = [entry.data for entry in result.replies]
    if late_by is not None and len(replies) > len(baseline.replies):
        due = result.struck_at + late_by
        for late, entry in enumerate(result.replies):
            if abs(entry.ns - due) < _MILLISECOND // 10:
                spares = range(late, min(late + 2, len(replies)))
                return [replies[:spare] + replies[spare + 1 :] for spare in spares]
    return [replies]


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
