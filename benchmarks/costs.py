"""Measures a bench's start-up, its pytest fixture, virtual time, 1,000 devices, and CPU use when idle."""

import json
import logging
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks import servers
from benchmarks.rows import Row
from sims import Bench

ROUNDS = 5
TESTS = 500
IDLE_S = 20
MODELS = ("reference-psu", "reference-controller", "reference-can", "reference-capture")


def start_up(peers: Path) -> Row:
    ours, theirs = [], []
    for _ in range(3 * ROUNDS):
        with servers.ours() as server:
            ours.append(server.ready_s)
        with servers.sinstruments(peers) as server:
            theirs.append(server.ready_s)
    mine, other = statistics.median(ours), statistics.median(theirs)
    measured = f"{mine * 1e3:.0f} ms, {mine / other:.2f} x sinstruments with one ({other * 1e3:.0f} ms)"
    return Row("`up` to ready, four devices", measured)


def fixture() -> Row:
    def run(folder: str, fixtures: str) -> float:
        tests = f"import pytest\n@pytest.mark.parametrize('n', range({TESTS}))\ndef test(n, {fixtures}): pass"
        Path(folder, "test_it.py").write_text(tests)
        began = time.perf_counter()
        subprocess.run([sys.executable, "-B", "-m", "pytest"], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder:
        each = statistics.median(run(folder, "sim_bench") - run(folder, "") for _ in range(ROUNDS)) / TESTS
    return Row("`sim_bench` set-up and teardown", f"{each * 1e3:.1f} ms a test")


def _an_hour() -> float:
    arguments = {
        "subscription_id": "s",
        "parameters": ["battery_voltage", "led_state"],
        "min_interval_ms": 100,
    }
    request = {"operation_id": "1", "verb": "stream_subscribe", "arguments": arguments}
    began = time.perf_counter()
    lines = 0
    frames = 0
    with Bench.reference(clock="virtual") as bench:
        controller, sensor = bench["controller"].connect(), bench["can_sensor"].connect()
        controller.write(json.dumps(request).encode() + b"\n")
        for _ in range(3600):
            bench.advance(1)
            lines += controller.read().count(b"\n")
            frames += len(sensor.read())
    assert (lines, frames) == (1 + 72_000, 180_000)  # The first line answers the request.
    return time.perf_counter() - began


def virtual_time() -> Row:
    speed = 3600 / statistics.median(_an_hour() for _ in range(ROUNDS))
    work = "One hour of the reference bench in virtual time: 180,000 frames and 72,000 events"
    return Row(work, f"{speed:,.0f} x real time")


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def _many(count: int) -> tuple[float, float]:
    """Return the seconds and the bytes of memory per device, for a bench of `count` devices.

    The time covers starting the bench, querying each supply, advancing by a second, and closing.
    """
    # Each CAN sensor is meant to be alone on its bus, so warnings about that are switched off.
    logging.disable(logging.WARNING)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    Bench(devices={model: {"model": model} for model in MODELS}).close()  # Keep imports out of the figures.
    before, began = _resident(), time.perf_counter()
    with Bench(devices={f"d{n}": {"model": MODELS[n % 4]} for n in range(count)}, clock="stepped") as bench:
        for number in range(0, count, 4):
            with socket.create_connection(("127.0.0.1", bench[f"d{number}"].endpoint.port)) as link:
                link.sendall(b"VOLT?\n")
                assert link.recv(16) == b"0\n"
        bench.advance(1)
        held = _resident() - before
    return (time.perf_counter() - began) / count, held / count


def many_devices() -> Row:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = list(pool.map(_many, [100, 1000] * ROUNDS))
    time_100, memory_100 = map(statistics.median, zip(*runs[0::2], strict=True))
    time_1000, memory_1000 = map(statistics.median, zip(*runs[1::2], strict=True))
    measured = (
        f"{time_1000 * 1e3:.2f} ms and {memory_1000 / 1024:.0f} KiB a device, "
        f"{time_1000 / time_100:.2f} x and {memory_1000 / memory_100:.2f} x those at 100"
    )
    return Row("1,000 devices in one process", measured)


def idle() -> Row:
    with servers.ours("reference-psu") as supply, servers.ours() as bench:
        time.sleep(1)
        before = supply.cpu_s(), bench.cpu_s()
        time.sleep(IDLE_S)
        one, four = (supply.cpu_s() - before[0]) / IDLE_S, (bench.cpu_s() - before[1]) / IDLE_S
    measured = f"{one:.2%} and {four:.2%} of a core"
    return Row("An idle supply; the idle reference bench", measured)


def measure(peers: Path) -> Iterator[Row]:
    yield start_up(peers)
    for row in (fixture, virtual_time, many_devices, idle):
        yield row()
