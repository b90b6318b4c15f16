"""`pytest --sim-sweep` on one test of 20 exchanges through PyVISA, and on one of 200.

The test's driver retries after a time-out. Its messages differ only in their numbers, so a sweep tries all of
the 20, but only a sample of the 200.
"""

import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Row

_TEST = """
import pytest, pyvisa

@pytest.mark.sim_bench("reference-psu")
def test_exchanges(sim_bench):
    manager = pyvisa.ResourceManager("@py")
    with manager.open_resource(sim_bench["psu"].endpoint.visa, read_termination="\\n") as supply:
        for step in range(EXCHANGES):
            try:
                reply = supply.query(f"VOLT {step % 40 / 4};VOLT?")
            except pyvisa.VisaIOError:
                reply = supply.query(f"VOLT {step % 40 / 4};VOLT?")
            assert float(reply) == step % 40 / 4
"""


def _run(folder: str, *options: str) -> tuple[float, str]:
    """The processor time of one run of pytest on one core, and its output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *options],
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, {max(os.sched_getaffinity(0))}),
    ).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def _sweep(exchanges: int) -> tuple[int, float]:
    """The number of scenarios, and the processor time that they add to a run of pytest."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_supply.py").write_text(_TEST.replace("EXCHANGES", str(exchanges)))
        plain_s, _ = min(_run(folder) for _ in range(3))
        swept_s, output = min(_run(folder, "--sim-sweep") for _ in range(3))
    return int(re.findall(r"(\d+) scenarios", output)[-1]), swept_s - plain_s


def measure(peers: Path) -> Iterator[Row]:
    scenarios, usual_s = _sweep(20)
    yield Row("A test of 20 exchanges, swept on one core", f"{scenarios / usual_s:,.0f} scenarios a second")
    sampled, large_s = _sweep(200)
    yield Row(
        "That sweep; one of 200 exchanges, which is sampled",
        f"{scenarios} scenarios in {usual_s:.1f} s of CPU; {sampled} in {large_s:.1f} s",
    )
