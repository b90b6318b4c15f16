"""How many scenarios the seeded sweep plays in a second of one core, and what a long timeout costs.

python benchmarks/sweep.py [SEEDS]
"""

import sys
import time

from otdp_host import admit
from sims import Bench
from sims.conformance.rehearsal import Repertoire
from sims.conformance.subject import Subject
from sims.conformance.sweep import Sweep
from sims.descriptors import descriptor_path
from sims.devices import BUILT_IN
from sims.virtual_time.driver import VirtualDriver

TIMEOUTS = 200


def sweep(name: str, seeds: int) -> bool:
    scenarios = Sweep(Repertoire(Subject.load(name)))
    began = time.process_time()
    verdict = scenarios.run(range(seeds))
    rate = verdict.trials / (time.process_time() - began)
    steps = sum(len(scenarios.scenario(seed)) for seed in range(seeds)) / seeds
    print(
        f"{name:22}{rate:6.0f} scenarios/s of CPU, {steps:.1f} steps each: {verdict.status}, {verdict.reason}"
    )
    return verdict.status == "passed"


def timeout() -> None:
    descriptor, spent = admit(descriptor_path("reference-capture")), 0.0
    for _ in range(TIMEOUTS):
        with Bench("reference-capture", clock="virtual") as bench:
            driver = VirtualDriver(descriptor, bench, "capture_device")
            with driver:
                driver.device.inject("drop")
                began = time.process_time()
                driver.call("capture", capture_id="c", format="waveform_f64le", sample_count=8, max_bytes=64)
                spent += time.process_time() - began
    print(f"a capture that times out after {bench.now:g} s takes {spent / TIMEOUTS * 1000:.2f} ms of CPU")


if __name__ == "__main__":
    timeout()
    passed = [sweep(name, int(sys.argv[1]) if sys.argv[1:] else 10_000) for name in BUILT_IN]
    sys.exit(not all(passed))
