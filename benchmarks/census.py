"""Counts the drivers of PyMeasure and QCoDeS that work against the device that is made from them.

A class works if at least 80% of its controls read back two different values that were set. Base classes, and
subclasses that only rename a driver, are counted too. A control is a PyMeasure `control` with both a get and
a set command, or a QCoDeS parameter that can be read and set, and that causes traffic on the link. The
controls of a driver's channels are included.

The driver is unedited, and reaches its device through PyVISA-py, on a real link. The whole census runs in a
network namespace, since some drivers open addresses of their own. Run it with `python -m benchmarks.census`.
"""

import gc
import importlib
import inspect
import json
import logging
import math
import os
import pickle
import pkgutil
import signal
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import click

from virtual_bus.system.namespace import isolate

PACKAGES = {"pymeasure": "pymeasure.instruments", "qcodes": "qcodes.instrument_drivers"}
_SHARE = 0.8
_PATIENCE_S = 120
_KEPT_OPEN: list[Any] = []
"""Keeps a child process's bench alive, so that no driver's destructor waits for a link that has closed."""


def classes_of(library: str) -> Iterator[type]:
    from sims.sources.driver.knobs import library_of

    package = importlib.import_module(PACKAGES[library])
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}.", lambda name: None):
        with suppress(Exception):  # A module may need a vendor's library.
            module = importlib.import_module(found.name)
            for name, member in inspect.getmembers(module, inspect.isclass):
                is_own = member.__module__ == found.name and member.__name__ == name
                with suppress(Exception):
                    if is_own and found.name != "pymeasure.instruments.instrument" and library_of(member):
                        yield member


def in_a_child(work: Callable[[], Any]) -> Any:
    """Call `work` in a forked process. Return its result, or None if the process fails or takes too long."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(_PATIENCE_S)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(work(), pipe)
        except Exception as error:
            click.echo(f"{type(error).__name__}: {error}", err=True)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as results:
        data = results.read()
    os.waitpid(child, 0)
    return pickle.loads(data) if data else None


def candidates(domain: Any) -> list[Any]:
    """The values to try on a control.

    For a numeric range, the first ones differ from the numbers that were used to study the driver, so that
    the device is tried on values that it was not made from.
    """
    if domain.choices and not domain.span:
        return [*domain.choices[::-1][:3], *domain.choices[:3]]
    if not domain.span:
        return [4, 7, 0.25, 0.5, True, False, "ABC", "XYZ", (4, 7), (5, 6)]
    low, high = domain.span
    low = low if abs(low) < 1e12 else min(0, high - 50)
    high = high if abs(high) < 1e12 else low + 50
    inside = [float(f"{low + (high - low) * share:.2g}") for share in (0.3, 0.7)]
    numbers = [*inside, *map(round, inside), low, high]
    return [round(each) if domain.whole else each for each in numbers if low <= each <= high]


def is_same(read: Any, value: Any) -> bool:
    if isinstance(read, Real) and isinstance(value, Real):
        return math.isclose(read, value, rel_tol=1e-6)
    if isinstance(read, list | tuple) and isinstance(value, list | tuple):
        return list(read) == list(value)
    return (read == value) is True


def reads_back(knob: Any) -> str:
    """An empty string if two different values read back, or else what went wrong first."""
    good: list[Any] = []
    problem = ""
    for value in candidates(knob.domain()):
        if value in good:
            continue
        try:
            knob.set(value)
            read = knob.get()
        except Exception as error:
            problem = problem or f"{value!r}: {type(error).__name__}: {error}"
            continue
        if is_same(read, value):
            good.append(value)
        else:
            problem = problem or f"{value!r} read as {read!r}"
        if len(good) == 2:
            return ""
    return problem[:150] or "it has only one value"


def verdict(bench: Any) -> dict[str, str]:
    """The bench's verdict if the run fails, as when the device has refused a value that the driver sent."""
    try:
        bench.check(finished=True)
    except Exception as error:
        return {"verdict": str(error)[:400]}
    return {}


def try_out(driver: type, source: str) -> dict[str, Any]:
    from sims import Bench
    from sims.sources.driver.knobs import knobs_of, library_of, open_driver

    signal.alarm(_PATIENCE_S)
    os.environ["PYVISA_LIBRARY"] = "@py"
    bench = Bench(devices={"device": {"model": source}}, clock="auto")
    _KEPT_OPEN.append(bench)
    device = bench["device"]
    try:
        instrument = open_driver(driver, device.endpoint.visa, {})
    except Exception as error:
        return {"outcome": "does not open", "reason": f"{type(error).__name__}: {error}"[:150]}
    is_qcodes = library_of(driver) == "qcodes"
    problems = {}
    for knob in knobs_of(instrument):
        if knob.get and knob.set and (knob.is_declared or is_qcodes):
            before = device.traffic[-1:]
            problem = reads_back(knob)
            # A parameter that never uses the wire says nothing of the device.
            if knob.is_declared or device.traffic[-1:] != before:
                problems[knob.name] = problem
    failed = {name: problem for name, problem in problems.items() if problem}
    good = len(problems) - len(failed)
    outcome = "works" if good >= _SHARE * len(problems) else "too few controls read back"
    return {"outcome": outcome if problems else "no controls", "good": good, "failed": failed} | verdict(
        bench
    )


def count(driver: type) -> dict[str, Any]:
    from sims.sources.driver import STUDIED, Driver
    from sims.sources.driver.study import study_confined

    source = f"driver:{driver.__module__}:{driver.__name__}"
    request = Driver(source, Path()).request({}, {})
    # The loader would start a new Python for the study. A fork spares importing the library for each class.
    table = in_a_child(partial(study_confined, request)) or "the study did not end"
    if isinstance(table, str):
        return {"outcome": "no device", "reason": table[:250]}
    STUDIED.clear()
    STUDIED[repr(request)] = table
    return in_a_child(partial(try_out, driver, source)) or {"outcome": "does not end"}


def warm_up() -> None:
    """Import here, once, what each child would otherwise import for itself."""
    import pyvisa

    from sims import Bench

    for module in ("sims.sources.driver.device", "sims.sources.driver.study", "otdp_host.imports"):
        importlib.import_module(module)
    with Bench(
        devices={"box": {"model": "scpi-memory", "link": "vxi11://127.0.0.1:0"}}, clock="auto"
    ) as bench:
        manager = pyvisa.ResourceManager("@py")
        manager.open_resource(bench["box"].endpoint.visa).query("*IDN?")
        manager.close()
    gc.freeze()


@click.command()
@click.option("--details", type=click.File("w"), help="Write each class's result here, as lines of JSON.")
@click.argument("library", type=click.Choice(list(PACKAGES)))
@click.argument("names", nargs=-1)
def main(details: Any, library: str, names: tuple[str, ...]) -> None:
    """Try all the classes of a library, or those named, and list the ones that work."""
    isolate()
    logging.disable()
    warnings.simplefilter("ignore")
    drivers = list(classes_of(library))
    warm_up()
    outcomes = Counter[str]()
    working = []
    for driver in drivers:
        if not names or driver.__name__ in names:
            began = time.monotonic()
            result = count(driver) | {"seconds": round(time.monotonic() - began, 1)}
            outcomes[result["outcome"]] += 1
            if result["outcome"] == "works":
                working.append(driver.__name__)
            if details:
                print(json.dumps({"class": driver.__name__} | result), file=details, flush=True)
    print(f"{outcomes.total()} classes:", ", ".join(f"{name} {n}" for name, n in outcomes.most_common()))
    print(", ".join(sorted(working, key=str.lower)))


if __name__ == "__main__":
    main()
