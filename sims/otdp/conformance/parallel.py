"""Runs a seeded sweep in several processes, with the same result as in a single process.

A seeded sweep tests a driver with random requests under random faults, in one scenario for each seed.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.results import CaseResult
from sims.otdp.conformance.subject import Subject
from sims.otdp.conformance.sweep import Sweep

_SEEDS_PER_TASK = 50
_TASKS_PER_ROUND = 200
"""Tasks are submitted in rounds, so that a sweep of many seeds does not queue them all in memory."""


@cache
def _sweep(descriptor: str, model: str | None) -> Sweep:
    """Load the subject once in each worker process."""
    sys.stdout = sys.stderr  # Keep an adapter's prints out of the report on standard output.
    return Sweep(Baseline(Subject.load(descriptor, model)))


def _run(descriptor: str, model: str | None, seeds: range) -> CaseResult:
    return _sweep(descriptor, model).run(seeds)


def sweep(
    descriptor: str, model: str | None, seeds: range, jobs: int, advance: Callable[[], object]
) -> CaseResult:
    """Run the seeds in `jobs` processes, up to the first failure.

    `advance` reports progress. It is called once for each seed of a batch that has passed.
    """
    total = CaseResult("seeded sweep")
    starts = range(0, len(seeds), _SEEDS_PER_TASK)
    pool = ProcessPoolExecutor(jobs, get_context("spawn"))
    try:
        for first in range(0, len(starts), _TASKS_PER_ROUND):
            this_round = starts[first : first + _TASKS_PER_ROUND]
            tasks = [seeds[start : start + _SEEDS_PER_TASK] for start in this_round]
            for task, part in zip(tasks, pool.map(partial(_run, descriptor, model), tasks), strict=True):
                total.trials += part.trials
                total.excuse = part.excuse
                for check, warning in part.warnings.items():
                    total.warnings.setdefault(check, warning)
                total.failures = part.failures
                if total.failures:
                    return total
                for _ in task:
                    advance()
        return total
    finally:
        pool.shutdown(cancel_futures=True)
