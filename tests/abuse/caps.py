"""Large inputs under a cap on memory and time: python -m tests.abuse.caps [CASE...]

Each case of large_inputs.py and large_files.py runs in three processes: at the largest size that is
allowed, at a tenth of it, and far past it. Within the limit it must succeed, in a time that grows no faster
than the size. Past the limit it must be refused quickly. This prints a table of CPU seconds and peak memory.
"""

import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from sims import BenchError
from tests.abuse import large_files, large_inputs

CASES = {case.__name__: (case, *sizes) for case, sizes in (large_inputs.SIZES | large_files.SIZES).items()}
ADDRESS_SPACE = 1 << 30
CPU_S = 60
REFUSAL_S = 10
"""Some refusals must first fill a buffer, or read every row of a table whose size is allowed."""
STEEPEST_GROWTH = 25
"""Ten times the size may take this many times as long. A quadratic cost would take 100."""
SHORTEST_MEASURABLE_S = 0.05
# Each thread of OpenBLAS and each arena of malloc reserves address space that it hardly uses.
THRIFTY = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}


class Outcome(NamedTuple):
    cpu_s: float
    peak_mib: int
    refusal: str = ""
    crash: str = ""

    def __str__(self):
        return "crashed" if self.crash else f"{self.cpu_s:.2f} s, {self.peak_mib} MiB"


def cpu_seconds():
    return time.process_time() + os.times().children_user + os.times().children_system


def run_here(name, size):
    """Cap this process, and run one case. The time for making the input is not counted."""
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    logging.disable(logging.WARNING)
    steps = CASES[name][0](size)
    next(steps)
    began, refusal = cpu_seconds(), ""
    try:
        next(steps, None)
    except BenchError as error:
        refusal = str(error)
    peak_kib = max(
        resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return Outcome(cpu_seconds() - began, peak_kib >> 10, refusal)


def run_in_child(name, size):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", __spec__.name, "--child", name, str(size), folder]
        child = subprocess.run(command, capture_output=True, text=True, env=os.environ | THRIFTY)
    if child.returncode:
        return Outcome(0, 0, crash=f"exit status {child.returncode}: {child.stderr[-300:]}")
    return Outcome(*json.loads(child.stdout))


def problems_of(tenth, largest, past=None):
    problems = [outcome.crash for outcome in (tenth, largest, past) if outcome and outcome.crash]
    problems += [f"refused within the limit: {each.refusal}" for each in (tenth, largest) if each.refusal]
    if largest.cpu_s > STEEPEST_GROWTH * max(tenth.cpu_s, SHORTEST_MEASURABLE_S):
        problems.append("the time grows faster than the size")
    if not past:
        return problems
    if not past.refusal and not past.crash:
        problems.append("not refused past the limit")
    if past.cpu_s > REFUSAL_S or "MemoryError" in past.refusal or "Unable to allocate" in past.refusal:
        problems.append("the refusal is slow, or comes from the cap and not from a limit")
    return problems


def main(names):
    print("| Case | Largest | A tenth | The largest | Far past | Refusal |\n|---|---|---|---|---|---|")
    has_failed = False
    for name in names:
        _, largest, past = CASES[name]
        outcomes = [run_in_child(name, size) for size in (largest // 10, largest, past) if size]
        cells = [name, f"{largest:,}", *map(str, outcomes), outcomes[-1].refusal[-100:]]
        print(f"| {' | '.join(cells)} |", flush=True)
        for problem in problems_of(*outcomes):
            has_failed = True
            print(f"FAILED {name}: {problem}", flush=True)
    return has_failed


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--child", name, size, folder]:
            os.chdir(folder)
            print(json.dumps(run_here(name, int(size))))
        case names:
            sys.exit(main(names or CASES))
