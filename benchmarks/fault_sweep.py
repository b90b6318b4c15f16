"""`pytest --sim-sweep` on one test of 20 exchanges through PyVISA, whose driver retries after a time-out."""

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
def test_twenty_exchanges(sim_bench):
    manager = pyvisa.ResourceManager("@py")
    with manager.open_resource(sim_bench["psu"].endpoint.visa, read_termination="\\n") as supply:
        for step in range(20):
            try:
                reply = supply.query(f"VOLT {step / 4};VOLT?")
            except pyvisa.VisaIOError:
                reply = supply.query(f"VOLT {step / 4};VOLT?")
            assert float(reply) == step / 4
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


def measure(peers: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_supply.py").write_text(_TEST)
        plain_s, _ = min(_run(folder) for _ in range(3))
        swept_s, output = min(_run(folder, "--sim-sweep") for _ in range(3))
    scenarios = int(re.findall(r"(\d+) scenarios", output)[-1])
    yield Row(
        "A test of 20 exchanges, swept on one core",
        f"{scenarios / (swept_s - plain_s):,.0f} scenarios a second",
    )
