"""A row of bodies that pass heat to each other, with a heater at one end that is set anew every second."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Row
from sims import Bench

HOUR = 3600


def _an_hour(states: int) -> float:
    values: dict[str, object] = {"x0": 20, f"x{states + 1}": 20}
    for n in range(1, states + 1):
        rate = f"(p.x{n - 1} - 2 * p.x{n} + p.x{n + 1}) / 60"
        values[f"x{n}"] = {"signal": "integrate", "start": 20, "rate": rate}
    with Bench(devices={"p": {"model": "plant", "values": values}}, clock="virtual") as bench:
        began = time.process_time()
        for second in range(HOUR):
            bench["p"].set("x0", 80 + 10 * math.sin(second / 100))
            bench.advance(1)
            assert bench["p"].get("x1") > 20
        return time.process_time() - began


def measure(peers: Path) -> Iterator[Row]:
    ten, hundred = (min(_an_hour(states) for _ in range(3)) for states in (10, 100))
    measured = f"{HOUR / ten:,.0f} x real time; {hundred / ten:.1f} x the cost"
    yield Row("Ten coupled states, set and read once a second; a hundred", measured)
