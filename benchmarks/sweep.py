"""How many scenarios the seeded sweep plays in a second of one core."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Row
from sims.conformance.baseline import Baseline
from sims.conformance.subject import Subject
from sims.conformance.sweep import Sweep
from sims.devices import BUILT_IN

SEEDS = 10_000


def measure(peers: Path) -> Iterator[Row]:
    for name in BUILT_IN:
        scenarios = Sweep(Baseline(Subject.load(name)))
        began = time.process_time()
        result = scenarios.run(range(SEEDS))
        rate = result.trials / (time.process_time() - began)
        assert result.status == "passed", result.reason
        yield Row(f"Sweep {SEEDS:,} seeds of `{name}`", f"{rate:,.0f} scenarios/s", "500/s", rate >= 500)
