"""Compares the numbers that runs have saved, to find a wrong result that was computed from the readings.

That two runs without faults agree on a number does not make it a result. They also agree on simulated times,
on seeded noise and on a count of retries, all of which a fault may rightly change. So a run whose reply came
late or cut short is held against a control: the run in which that same reply was lost. The control has waited
and retried too. If it still saved the usual number, then only the bad reply can have changed that number.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from sims.sweep.saved import numbers_of
from sims.sweep.trial import Ending, Result
from virtual_bus.time.timeline import SECOND

_SERIAL = re.compile(r"[0-9a-f-]*[0-9][0-9a-f-]*")
"""The part of a file's name that may be new in each run, such as a date, a count or a UUID."""
_RANDOM = re.compile(r"(?=[0-9]*[a-f])[0-9a-f]{8}")
"""Part of a UUID or a hash. Such names say nothing of the order in which their files were written."""
_LAG = 0.05
"""How far a run may fall behind its control, as a share of the client's time-out."""
_LEAST_LAG = 2 * SECOND // 1000


class Numbers(NamedTuple):
    """The numbers in a file, in order. Files whose names differ only in a serial number count as one."""

    names: list[str]
    values: list[float]

    @property
    def name(self) -> str:
        return self.names[0]


class Change(NamedTuple):
    key: str
    place: int
    found: float
    usual: float


def numbers_by_file(texts: dict[str, bytes]) -> dict[str, Numbers]:
    """The numbers in each file, under a key that the file has in every run."""
    names = defaultdict(list)
    for name in texts:
        names[_SERIAL.sub("*", name)].append(name)
    files = {}
    for key, alike in names.items():
        # Sorting by length first puts 9.csv before 10.csv.
        alike.sort(key=lambda name: (len(name), name))
        contents = [list(numbers_of(texts[name])) for name in alike]
        if any(map(_RANDOM.search, alike)):
            contents.sort()
        files[key] = Numbers(alike, [value for each in contents for value in each])
    return files


class Usual:
    """The numbers on which two runs without faults agree."""

    def __init__(self, first: dict[str, Numbers], second: dict[str, Numbers]) -> None:
        self.files: dict[str, Numbers] = {}
        """A number on which the runs disagree is NaN here."""
        for key, (names, values) in second.items():
            if key in first and len(first[key].values) == len(values):
                pairs = zip(first[key].values, values, strict=True)
                agreed = [one if one == other else math.nan for one, other in pairs]
                if not all(map(math.isnan, agreed)):
                    self.files[key] = Numbers(names, agreed)

    def changed_files(self, run: dict[str, Numbers]) -> list[str]:
        """The names of the files in which a run has not saved all the usual numbers."""
        changed = {change.key for change in self._changes(run)}
        return [file.name for key, file in self.files.items() if key in changed or not self._fits(run, key)]

    def wrong_numbers(
        self, run: dict[str, Numbers], control: dict[str, Numbers], waits: set[float]
    ) -> list[str]:
        """A line for each number that differs in a run, though its control has the usual one.

        `waits` holds the seconds for which the run has waited for its replies.
        """
        return [
            f"number {place + 1} in {run[key].name} is {found:.10g}, and not {usual:.10g}"
            for key, place, found, usual in self._changes(run)
            if self._fits(control, key)
            and control[key].values[place] == usual
            and not _may_be_bookkeeping(found, usual)
            and not _may_be_a_wait(found - usual, waits)
        ]

    def _fits(self, run: dict[str, Numbers], key: str) -> bool:
        return key in run and len(run[key].values) == len(self.files[key].values)

    def _changes(self, run: dict[str, Numbers]) -> Iterator[Change]:
        for key, file in self.files.items():
            if self._fits(run, key):
                for place, (found, usual) in enumerate(zip(run[key].values, file.values, strict=True)):
                    if not (math.isnan(usual) or math.isclose(found, usual)):
                        yield Change(key, place, found, usual)


def _may_be_bookkeeping(found: float, usual: float) -> bool:
    """Whether a change could be a flag, or a count that has grown, such as that of the bytes thrown away."""
    return found.is_integer() and usual.is_integer() and (found > usual or (found, usual) == (0, 1))


def _may_be_a_wait(growth: float, waits: set[float]) -> bool:
    """Whether a number has grown by one of the waits, in s, ms or µs, as a query's measured latency does."""
    return any(math.isclose(growth, wait * unit, rel_tol=0.05) for wait in waits for unit in (1, 1e3, 1e6))


def waits_of(run: Result) -> set[float]:
    """The seconds from a request to the output that comes next, for each such pair in a run."""
    return {
        (reply.ns - request.ns) / SECOND
        for request, reply in pairwise(run.exchanges)
        if (request.kind, reply.kind) == ("in", "out")
    }


def is_control_of(control: Result, run: Result) -> bool:
    """Whether two runs made the same requests at the same times, and differ in one reply at most."""
    if control.ending is not Ending.WELL or not control.has_struck:
        return False
    asked, usual = ([entry for entry in each.exchanges if entry.kind == "in"] for each in (run, control))
    if [entry.data for entry in asked] != [entry.data for entry in usual]:
        return False
    lag = max((one.ns - other.ns for one, other in zip(asked, usual, strict=True)), default=0)
    extra = Counter(entry.data for entry in run.replies) - Counter(entry.data for entry in control.replies)
    return lag <= _LAG * (control.silence or 0) + _LEAST_LAG and extra.total() <= 1
