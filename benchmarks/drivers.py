"""A device made from a generated PyMeasure driver, with a usual number of properties and ten times as many.

Each size is measured in a new process. The time to load includes the child process that studies the driver,
most of which goes on importing PyMeasure. The memory is that child's peak.
"""

import multiprocessing
import resource
import tempfile
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.rows import Row
from sims import Bench

USUAL_PROPERTIES = 60
_QUERIES = 2000
_HEAD = """
from pymeasure.instruments import Instrument, SCPIMixin
from pymeasure.instruments.validators import strict_discrete_set, strict_range

class Generated(SCPIMixin, Instrument):
    def __init__(self, adapter):
        super().__init__(adapter, "Generated", read_termination="\\n", write_termination="\\n")
"""
_FOUR_PROPERTIES = """
    level{n} = Instrument.control("UNIT{n}:VOLT?", "UNIT{n}:VOLT %g", "", strict_range, (0, 30))
    mode{n} = Instrument.control("UNIT{n}:MODE?", "UNIT{n}:MODE %s", "", strict_discrete_set, ["FIX", "LIST"])
    enabled{n} = Instrument.control(
        "UNIT{n}:OUTP?", "UNIT{n}:OUTP %d", "", strict_discrete_set, {{True: 1, False: 0}}, map_values=True
    )
    current{n} = Instrument.measurement("UNIT{n}:CURR?", "")
"""


def _cost(properties: int) -> tuple[float, float, float]:
    """The CPU time to load, the study's memory in MiB, and the CPU time of one query on a memory link."""
    units = properties // 4
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "generated.py")
        file.write_text(_HEAD + "".join(_FOUR_PROPERTIES.format(n=n) for n in range(1, units + 1)))
        began = time.process_time()
        with Bench(devices={"box": {"model": f"driver:{file}:Generated"}}, clock="virtual") as bench:
            study = resource.getrusage(resource.RUSAGE_CHILDREN)
            load_s = time.process_time() - began + study.ru_utime + study.ru_stime
            client = bench["box"].connect()
            client.write(b"UNIT%d:VOLT 5\n" % units)

            def query() -> None:
                client.write(b"UNIT%d:VOLT?\n" % units)
                assert client.read() == b"5\n"

            query_s = min(timeit.repeat(query, timer=time.process_time, number=_QUERIES, repeat=3)) / _QUERIES
    return load_s, study.ru_maxrss / 1024, query_s


def measure(peers: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        costs = [pool.submit(_cost, USUAL_PROPERTIES * factor).result() for factor in (1, 10)]
    yield Row(
        f"A device made from a driver of {USUAL_PROPERTIES} properties; ten times as many",
        "; ".join(
            f"{load_s:.1f} s of CPU and {mib:.0f} MiB to load, and {query_s * 1e6:.0f} µs a query"
            for load_s, mib, query_s in costs
        ),
    )
