"""How fast recordings are made, verified and replayed: python benchmarks/recordings.py

An exchange is one query to the reference supply and its reply, a millisecond after the last, on a memory
link: two lines of the file. Rates are per CPU second, and include the model. Each job has a process of its
own, and `growth` is its peak memory less that of the same job at a tenth of the size.

`can` is a candump log of 10,000 eight-byte frames 200 µs apart, replayed over slcan under the real clock,
from the first frame to the last. It should take 2 s. `wire` is as a plain socket receives them. python-can's
slcan reads a byte at a time, so on a slow or busy machine it falls behind the wire.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sims import Bench
from sims.replay.files import open_recording
from sims.verify import Verifier
from virtual_bus.links.memory import MemoryStream
from virtual_bus.timeline import SECOND

EXCHANGES = 1_000_000
FRAMES = 10_000
FRAME_GAP_S = 200e-6
PATIENCE_S = 10


def record(path: Path, exchanges: int) -> None:
    with Bench("reference-psu", clock="virtual", record=path, overwrite=True) as bench:
        client = bench["psu"].connect()
        assert isinstance(client, MemoryStream)
        for number in range(exchanges):
            bench._timeline.run_until(number * SECOND // 1000)
            client.write(b"MEAS:VOLT?\n")
            assert client.read() == b"0\n"


def verify(path: Path, exchanges: int) -> None:
    assert Verifier().verify(open_recording(path)) == exchanges


def cost(job: Callable[[Path, int], None], path: Path, exchanges: int) -> tuple[float, float]:
    """CPU seconds, and the peak of resident MiB. Unlike getrusage's, this peak is not inherited."""
    began = time.process_time()
    job(path, exchanges)
    seconds = time.process_time() - began
    peak_kib = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds, int(peak_kib) / 1024


def cost_alone(job: Callable[[Path, int], None], folder: str, exchanges: int) -> list[float]:
    """In a new process, which works however this file was imported."""
    program = f"from recordings import *; print(*cost({job.__name__}, Path(sys.argv[1]), {exchanges}))"
    command = [sys.executable, "-c", program, f"{folder}/{exchanges}.jsonl"]
    return list(map(float, subprocess.check_output(command, cwd=Path(__file__).parent).split()))


def over_the_wire(settings: dict[str, Any]) -> Iterator[int]:
    address = urlsplit(settings["channel"])
    with socket.create_connection((address.hostname, address.port or 0), PATIENCE_S) as link:
        link.sendall(b"O\r")
        with link.makefile(newline="\r") as lines:
            for line in lines:
                yield int(line.removeprefix("t1238"), 16)


def through_python_can(settings: dict[str, Any]) -> Iterator[int]:
    import can

    with can.Bus(**settings) as bus:
        while message := bus.recv(PATIENCE_S):
            yield int.from_bytes(message.data)


def can_seconds(path: Path, client: Callable[[dict[str, Any]], Iterator[int]]) -> float:
    """Each frame holds its own number, which the client gives as it arrives."""
    path.write_text("".join(f"({n * FRAME_GAP_S:.6f}) can0 123#{n:016X}\n" for n in range(FRAMES)))
    command = [sys.executable, "-m", "sims", "replay", "--json", "--link", "slcan://127.0.0.1:0", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            settings = json.loads(process.stdout.readline())["devices"]["can"]["python_can"]
            arrivals = {number: time.perf_counter() for number in islice(client(settings), FRAMES)}
        finally:
            process.terminate()
    assert list(arrivals) == list(range(FRAMES))
    return arrivals[FRAMES - 1] - arrivals[0]


def measure() -> dict[str, float]:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for job in (record, verify):
            _, small_mib = cost_alone(job, folder, EXCHANGES // 10)
            seconds, mib = cost_alone(job, folder, EXCHANGES)
            figures[f"{job.__name__}_exchanges_per_s"] = EXCHANGES / seconds
            figures[f"{job.__name__}_peak_mib"] = mib
            figures[f"{job.__name__}_growth_mib"] = mib - small_mib
        figures["can_wire_s"] = can_seconds(Path(folder, "frames.log"), over_the_wire)
        figures["can_python_can_s"] = can_seconds(Path(folder, "frames.log"), through_python_can)
    return figures


if __name__ == "__main__":
    for name, figure in measure().items():
        print(f"{name:<24} {figure:12,.3f}")
