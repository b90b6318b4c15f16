"""How evenly 20 ms frames arrive over slcan: ours, and at the same time python-can's `send_periodic`."""

import selectors
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import servers
from benchmarks.rows import Row

PERIOD_S = 0.02
FRAMES = 1500
_PYTHON_CAN = f"""
import can, sys, time
with can.Bus(sys.argv[1], "slcan", sleep_after_open=0) as bus:
    time.sleep({PERIOD_S / 2})
    bus.send_periodic(can.Message(arbitration_id=418, is_extended_id=False, data=bytes(4)), {PERIOD_S})
    sys.stdin.read()
"""


def _arrivals(*links: socket.socket) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in links]
    with selectors.DefaultSelector() as selector:
        for link, own in zip(links, times, strict=True):
            selector.register(link, selectors.EVENT_READ, (link, own))
        while min(map(len, times)) < FRAMES:
            ready, now = selector.select(5), time.perf_counter()
            assert ready, "no frames arrive"
            for link, own in (key.data for key, _ in ready):
                own.extend([now] * link.recv(4096).count(b"t"))
    return [own[-FRAMES:] for own in times]


def _errors(times: list[float]) -> tuple[float, float]:
    """The drift between the first and the last frames, and the 99th percentile of the error in one period."""
    offsets = [moment - index * PERIOD_S for index, moment in enumerate(times)]
    errors = [abs(later - earlier) for earlier, later in pairwise(offsets)]
    drift = statistics.median(offsets[-100:]) - statistics.median(offsets[:100])
    return drift, statistics.quantiles(errors, n=100)[-1]


def measure(peers: Path) -> Iterator[Row]:
    with socket.create_server(("127.0.0.1", 0)) as listener, servers.ours("reference-can") as bench:
        command = [sys.executable, "-c", _PYTHON_CAN, f"socket://127.0.0.1:{listener.getsockname()[1]}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as sender, listener.accept()[0] as theirs:
            with socket.create_connection(
                ("127.0.0.1", urlsplit(bench.devices["can_sensor"]["url"]).port)
            ) as ours:
                (drift, error), (their_drift, their_error) = map(_errors, _arrivals(ours, theirs))
            sender.communicate()
    yield Row(
        "20 ms CAN frames for 30 s",
        f"drift {drift * 1e3:.2f} ms, 99th-percentile error {error * 1e3:.2f} ms; "
        f"`send_periodic`: {their_drift * 1e3:.2f} ms and {their_error * 1e3:.2f} ms",
    )
