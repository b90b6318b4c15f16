"""Times an hour of a plant: a row of bodies that pass heat to each other.

A heater at one end of the row follows a slow sine.
"""

import math
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Row
from sims import Bench

HOUR = 3600
_SWING = {"signal": "sine", "offset": 80, "amplitude": 10, "period_s": 600}


def _an_hour(states: int, *, is_set: bool) -> float:
    """A state is read once a second. The heater is a signal or, if `is_set`, is set once a second."""
    values: dict[str, object] = {"x0": _SWING, f"x{states + 1}": 20}
    for n in range(1, states + 1):
        rate = f"(p.x{n - 1} - 2 * p.x{n} + p.x{n + 1}) / 60"
        values[f"x{n}"] = {"signal": "integrate", "start": 20, "rate": rate}
    with Bench(devices={"p": {"model": "plant", "values": values}}, clock="virtual") as bench:
        began = time.process_time()
        for second in range(HOUR):
            if is_set:
                bench["p"].set("x0", 80 + 10 * math.sin(math.tau * second / 600))
            bench.advance(1)
            assert bench["p"].get("x1") > 20
        return time.process_time() - began


def measure(peers: Path) -> Iterator[Row]:
    for work, is_set in (("driven by a signal", False), ("whose input is set every second", True)):
        ten, hundred = (min(_an_hour(states, is_set=is_set) for _ in range(3)) for states in (10, 100))
        measured = f"{HOUR / ten:,.0f} x real time; {hundred / ten:.1f} x the cost"
        yield Row(f"Ten coupled states {work}; a hundred", measured)
