"""Judges a run that had a fault, by comparing it with the run that had none."""

import math
from dataclasses import dataclass
from enum import StrEnum
from itertools import zip_longest

from sims.sweep.scenarios import Scenario
from sims.sweep.trial import Ending, Result
from virtual_bus.errors import quote

_SHOWN_DIFFERENCES = 3


class Outcome(StrEnum):
    RECOVERED = "recovered"
    NOTICED = "noticed"
    WRONG = "wrong"
    HUNG = "hung"
    UNSAFE = "unsafe"

    @property
    def is_bad(self) -> bool:
        return self not in (Outcome.RECOVERED, Outcome.NOTICED)


@dataclass(frozen=True)
class Finding:
    scenario: Scenario
    outcome: Outcome
    details: list[str]
    traffic: list[str]
    late_ms: float | None = None
    """How late the reply was, for the fault `late`."""


def judge(result: Result, baseline: Result) -> tuple[Outcome, list[str]]:
    """The outcome of a run, and the lines that say why."""
    if result.ending is Ending.HUNG:
        return Outcome.HUNG, result.reason.partition("\n\nThe last traffic")[0].splitlines()
    if result.unmet:
        how = f"The program ended with {result.reason}" if result.reason else "The program ended well"
        return Outcome.UNSAFE, [*result.unmet, how]
    if result.ending is Ending.ERROR:
        return Outcome.NOTICED, [result.reason]
    if result.ending is Ending.ASSERTION:
        return Outcome.WRONG, result.reason.splitlines()
    found = differences(result, baseline)
    if result.saved < baseline.saved:
        found.append(f"the files that it wrote hold {result.saved} of its readings, and not {baseline.saved}")
    return Outcome.WRONG if found else Outcome.RECOVERED, found


def differences(result: Result, baseline: Result) -> list[str]:
    """The first few lines of output and settings that differ."""
    pairs = zip_longest(result.output.splitlines(), baseline.output.splitlines())
    lines = [
        f"line {number} of the output is {_shown(found)}, and not {_shown(expected)}"
        for number, (found, expected) in enumerate(pairs, 1)
        if found != expected
    ]
    settings = [
        f"{name} ends as {_shown(found)}, and not {_shown(expected)}"
        for name in baseline.settings | result.settings
        if not _is_same(found := result.settings.get(name), expected := baseline.settings.get(name))
    ]
    return first_few(lines, "lines") + first_few(settings, "settings")


def _is_same(one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other) or (math.isnan(one) and math.isnan(other))
    return one == other


def _shown(found: object) -> str:
    return "missing" if found is None else quote(found)


def first_few(lines: list[str], what: str) -> list[str]:
    more = len(lines) - _SHOWN_DIFFERENCES
    return lines[:_SHOWN_DIFFERENCES] + ([f"and {more} more {what} differ"] if more > 0 else [])
