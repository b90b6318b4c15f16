"""`--sim-sweep`: runs each test that has a bench once for each message and each fault.

The sweep comes first, and is silent. The test then runs once more as usual, and fails if the sweep has found
anything.
"""

import os
import shlex
from collections import Counter
from collections.abc import Generator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import pytest

from pytest_otdp_sim.benches import SWEPT, TRIAL, marked_settings

if TYPE_CHECKING:
    from sims.sweep.scenarios import Scenario
    from sims.sweep.trial import Trial

_FAILURE = pytest.StashKey[str]()
_PROPERTY = "otdp-sim sweep"
"""The name under which a test's report carries its counts and remarks, also from a worker of xdist."""


@pytest.hookimpl(wrapper=True, tryfirst=True)  # It is outermost, so the test's time-out is for one run.
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    options = item.config.option
    if (options.sim_sweep or options.sim_sweep_only) and _can_be_swept(item):
        item.stash[SWEPT] = True
        _sweep(item)
    return (yield)


def _can_be_swept(item: pytest.Item) -> bool:
    fixtures = set(getattr(item, "fixturenames", ()))
    has_bench = "sim_bench" in fixtures or item.get_closest_marker("sim_bench") is not None
    keeps_its_clock = marked_settings(item)[1].get("clock") in ("stepped", "virtual")
    is_excluded = (
        keeps_its_clock or fixtures & {"sim_driver", "sim_replay"} or item.get_closest_marker("xfail")
    )
    return has_bench and isinstance(item, pytest.Function) and not is_excluded


def _sweep(item: pytest.Item) -> None:
    from sims import BenchError
    from sims.sweep.report import Report
    from sims.sweep.search import FailsAlready, Plan, Sweep, hushed

    only = item.config.option.sim_sweep_only
    try:
        faults, requirements = _marked_plan(item)
        sweep = Sweep(partial(_run, item), Plan(faults, requirements, only))
        with hushed():
            sweep.survey()
            findings = list(filter(None, sweep.findings()))
    except FailsAlready as failure:
        item.stash[_FAILURE] = f"the test cannot be swept, because it has failed without a fault: {failure}"
        return
    except BenchError as error:
        item.stash[_FAILURE] = f"the test cannot be swept: {error}"
        return
    report = Report(findings, sweep.remarks, partial(_repeat, item))
    item.user_properties.append((_PROPERTY, {"counts": dict(report.counts), "remarks": sweep.remarks}))
    if report.has_failed:
        item.stash[_FAILURE] = report.text()


def _marked_plan(item: pytest.Item) -> list[list[str]]:
    from virtual_bus.errors import unknown

    given: dict[str, Any] = {"faults": [], "require": []}
    for marker in reversed(list(item.iter_markers("sim_sweep"))):
        for key in marker.kwargs.keys() - given.keys():
            raise unknown("key of sim_sweep", key, given)
        given |= marker.kwargs
    return [[each] if isinstance(each, str) else list(each) for each in given.values()]


def _repeat(item: pytest.Item, scenario: "Scenario") -> str:
    seed = item.config.option.sim_seed
    options = [] if seed is None else [f"--sim-seed={seed}"]
    _, mark, name = item.nodeid.partition("::")
    test = os.path.relpath(item.path, item.config.invocation_params.dir) + mark + name
    return shlex.join(["pytest", test, *options, f"--sim-sweep-only={scenario.name}"])


def _run(item: Any, trial: "Trial") -> None:
    """Set the test up, call it and tear it down, and report none of that. Wider fixtures stay as they are."""
    item.stash[TRIAL] = trial
    properties = list(item.user_properties)
    # A failure is expected here, and making its usual report would take longer than the test does.
    item.repr_failure = item._repr_failure_py = lambda *_, **__: ""  # noqa: SLF001
    try:
        if _run_phase(item, trial, "setup"):
            _run_phase(item, trial, "call")
        _run_phase(item, trial, "teardown", nextitem=item.parent)
    finally:
        del item.stash[TRIAL], item.repr_failure, item._repr_failure_py  # noqa: SLF001
        item.user_properties[:] = properties
        item._report_sections.clear()  # noqa: SLF001
        if vars(item).pop("_instance", None) is not None:  # A test in a class gets a new instance each time.
            item._obj = None  # noqa: SLF001
        item._initrequest()  # noqa: SLF001


def _run_phase(
    item: pytest.Item, trial: "Trial", phase: Literal["setup", "call", "teardown"], **more: Any
) -> bool:
    from sims import ModelError
    from sims.bench.timekeeper import Hang
    from sims.client.clock.hangs import Hung
    from sims.sweep.trial import Ending

    hook = getattr(item.ihook, f"pytest_runtest_{phase}")
    action = partial(trial.within_its_real_time, partial(hook, item=item, **more))
    call = pytest.CallInfo.from_call(action, phase, reraise=(KeyboardInterrupt, pytest.exit.Exception))
    item.ihook.pytest_runtest_makereport(item=item, call=call)  # Fixtures such as `tmp_path` need it.
    if call.excinfo is None:
        return True
    error = call.excinfo.value
    is_assertion = isinstance(error, AssertionError | pytest.fail.Exception) and not isinstance(
        error, ModelError
    )
    place = next((entry for entry in reversed(call.excinfo.traceback) if entry.path == item.path), None)
    where = f", at {item.path.name}:{place.lineno + 1}" if place else ""
    ending = (
        Ending.HUNG if isinstance(error, Hung | Hang) else Ending.ASSERTION if is_assertion else Ending.ERROR
    )
    trial.note(ending, str(error) if isinstance(error, Hang) else f"{call.excinfo.exconly()}{where}")
    return False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    yield
    if _FAILURE in item.stash and TRIAL not in item.stash:
        pytest.fail(item.stash[_FAILURE], pytrace=False)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if not (config.option.sim_sweep or config.option.sim_sweep_only):
        return
    from sims.sweep.report import summary
    from virtual_bus.formatting import printable

    reports = [each for kind in ("passed", "failed") for each in terminalreporter.getreports(kind)]
    swept = {r.nodeid: facts for r in reports for name, facts in r.user_properties if name == _PROPERTY}
    terminalreporter.section("otdp-sim sweep")
    counts: Counter[str] = Counter()
    for test, facts in swept.items():
        counts.update(facts["counts"])
        for remark in facts["remarks"]:
            terminalreporter.line(printable(f"{test}: {remark}"))
    terminalreporter.line(
        f"{len(swept)} of {len(reports)} tests were swept, with all their side effects in each run."
    )
    terminalreporter.line(summary(counts))
