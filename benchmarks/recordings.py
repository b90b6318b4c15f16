"""How fast recordings are made, verified and replayed.

An exchange is one query to the reference supply and its reply, a millisecond after the last, on a memory
link: two lines of the file. Rates are per CPU second, and include the model. Each job has a process of its
own, and its growth is its peak memory less that of the same job at a tenth of the size.

The CAN rows are a candump log of eight-byte frames, replayed over slcan under the real clock, and timed
from the first frame to the last. python-can's slcan reads a byte at a time, so on a slow or busy machine
it falls behind a plain socket. The CPU time is that of the client's process alone.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from benchmarks.rows import Row
from sims import Bench
from sims.sources import file_loader
from sims.verify import Verifier
from virtual_bus.links.memory import MemoryStream
from virtual_bus.time.timeline import SECOND

EXCHANGES = 1_000_000
FRAMES = 10_000
FRAME_GAP_S = 200e-6
PATIENCE_S = 10


def record(path: Path, exchanges: int) -> None:
    with Bench("reference-psu", clock="virtual", record=path, overwrite=True) as bench:
        client = bench["psu"].connect()
        assert isinstance(client, MemoryStream)
        for number in range(exchanges):
            bench.engine.timeline.run_until(number * SECOND // 1000)
            client.write(b"MEAS:VOLT?\n")
            assert client.read() == b"0\n"


def verify(path: Path, exchanges: int) -> None:
    assert Verifier().verify(file_loader(path).recording()) == exchanges


def cost(job: Callable[[Path, int], None], path: Path, exchanges: int) -> tuple[float, float]:
    """Run a job, and return its CPU seconds and the process's peak resident memory in MiB.

    The peak is read from /proc, because the one that getrusage gives is inherited from the parent process.
    """
    began = time.process_time()
    job(path, exchanges)
    seconds = time.process_time() - began
    peak_kib = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds, int(peak_kib) / 1024


def over_the_wire(endpoint: dict[str, Any]) -> Iterator[int]:
    address = urlsplit(endpoint["url"])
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


def through_slcan(endpoint: dict[str, Any]) -> Iterator[int]:
    return through_python_can(endpoint["python_can"])


def through_otdp(endpoint: dict[str, Any]) -> Iterator[int]:
    return through_python_can({"interface": "otdp", "channel": endpoint["url"]})


class Reception(NamedTuple):
    seconds: float
    cpu_us_per_frame: float


def receive_replay(path: Path, client: Callable[[dict[str, Any]], Iterator[int]]) -> Reception:
    """Replay a CAN log to `client`, and time its reception.

    Each frame's data is its sequence number, which `client` yields as the frame arrives.
    """
    path.write_text("".join(f"({n * FRAME_GAP_S:.6f}) can0 123#{n:016X}\n" for n in range(FRAMES)))
    command = [sys.executable, "-m", "sims", "replay", "--json", "--link", "slcan://127.0.0.1:0", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            frames = client(json.loads(process.stdout.readline())["devices"]["can"])
            numbers = [next(frames)]
            began, cpu_began = time.perf_counter(), time.process_time()
            numbers += islice(frames, FRAMES - 1)
            seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
        finally:
            process.terminate()
    assert numbers == list(range(FRAMES))
    return Reception(seconds, cpu_seconds / (FRAMES - 1) * 1e6)


def measure(peers: Path) -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        for job in (record, verify):
            (_, small_mib), (seconds, mib) = (
                pool.submit(cost, job, Path(folder, f"{count}.jsonl"), count).result()
                for count in (EXCHANGES // 10, EXCHANGES)
            )
            rate, growth = EXCHANGES / seconds, mib - small_mib
            yield Row(
                f"{job.__name__.capitalize()} a million exchanges",
                f"{rate:,.0f}/s, in {mib:.0f} MiB ({growth:+.1f} MiB over 100,000)",
            )
        log = Path(folder, "frames.log")
        wire, otdp, slcan = (receive_replay(log, way) for way in (over_the_wire, through_otdp, through_slcan))
    yield Row(
        "Replay 10,000 frames 200 µs apart",
        f"{wire.seconds:.3f} s at a socket; in python-can, {otdp.seconds:.3f} s with `otdp`"
        f" and {slcan.seconds:.3f} s with `slcan`",
    )
    yield Row(
        "CPU for each of those frames into python-can",
        f"{otdp.cpu_us_per_frame:.0f} µs with `otdp`, {slcan.cpu_us_per_frame:.0f} µs with `slcan`",
    )
