"""The same run, many times over, on a loaded machine: python -m tests.abuse.repeat [RUNS]

The program in rig/ runs as a COMMAND on the clock `auto`, while a busy process competes for each core. Every
run must print the same text and give the same recording, byte for byte. If one differs, its recording and the
first are saved in the working folder.
"""

import difflib
import hashlib
import multiprocessing
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from tests.clients import otdp_sim

RIG = Path(__file__).with_name("rig")


def run_once(folder):
    """What the program prints, and its recording."""
    recording = Path(folder, "run.jsonl")
    recording.unlink(missing_ok=True)
    result = otdp_sim(
        "run", RIG / "bench.toml", "--record", recording, "--", sys.executable, RIG / "program.py"
    )
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr, result.stderr  # A thread's failure leaves the exit status at 0.
    return result.stdout, recording.read_bytes()


def spin(parent):
    while os.getppid() == parent:
        pass


@contextmanager
def loaded_cores():
    spinners = [multiprocessing.Process(target=spin, args=[os.getpid()]) for _ in os.sched_getaffinity(0)]
    for spinner in spinners:
        spinner.start()
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.join()


def report_difference(number, first, other):
    print(f"Run {number} differs. It printed {other[0]!r}, and run 1 printed {first[0]!r}.")
    names = "repeat-1.jsonl", f"repeat-{number}.jsonl"
    for name, (_, recording) in zip(names, (first, other), strict=True):
        Path(name).write_bytes(recording)
    lines = [recording.decode().splitlines() for _, recording in (first, other)]
    print(*islice(difflib.unified_diff(*lines, *names, lineterm=""), 20), sep="\n", flush=True)


def main(runs):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, loaded_cores():
        first = run_once(folder)
        same = 1
        for number in range(2, runs + 1):
            if (other := run_once(folder)) == first:
                same += 1
            else:
                report_difference(number, first, other)
    printed, recording = first
    print(f"{same} of {runs} runs are identical, in {time.monotonic() - began:.0f} s: {printed.strip()}")
    print(f"The recording has {len(recording.splitlines())} lines: {hashlib.sha256(recording).hexdigest()}")
    return same != runs


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100))
