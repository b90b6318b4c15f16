"""`--sim-sweep`: runs each test that has a bench once for each message and each fault.

The sweep comes first, and is silent. The test then runs once more as usual, and fails if the sweep has found
anything.
"""

import os
import shlex
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import pytest

from pytest_otdp_sim.benches import SWEPT, TRIAL, marked_settings

if TYPE_CHECKING:
    from sims.sweep.limit import RealTimeLimit
    from sims.sweep.scenarios import Scenario
    from sims.sweep.trial import Trial

_FAILURE = pytest.StashKey[str]()
_PROPERTY = "otdp-sim sweep"
"""The property of a test's report that holds the results of its sweep. A worker of xdist passes it on.

Its `counts` say how many scenarios had each outcome, such as "hung". Its `remarks` are lines for the summary.
"""


@pytest.hookimpl(wrapper=True, tryfirst=True)  # Being first keeps the sweep out of pytest-timeout's limit.
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    if _is_sweeping(item.config) and _can_be_swept(item):
        item.stash[SWEPT] = True
        if _FAILURE in item.stash:  # A plugin is running the test again.
            del item.stash[_FAILURE]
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
    from sims.sweep.limit import RealTimeLimit
    from sims.sweep.report import Report
    from sims.sweep.search import FailsAlready, Plan, Sweep, hushed

    only = item.config.option.sim_sweep_only
    try:
        faults, requirements = _marked_plan(item)
        with hushed(), _unreported(item.config), RealTimeLimit() as limit:
            sweep = Sweep(partial(_run, item, limit), Plan(faults, requirements, only, folder=None))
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


@contextmanager
def _unreported(config: pytest.Config) -> Iterator[None]:
    """Hide a sweep's runs from every plugin. Otherwise subtests would be reported, and trigger `--pdb`."""
    plugins = config.pluginmanager
    with pytest.MonkeyPatch.context() as patch:
        for hook in ("pytest_runtest_logreport", "pytest_exception_interact"):
            patch.setattr(config.hook, hook, plugins.subset_hook_caller(hook, plugins.get_plugins()))
        yield


def _marked_plan(item: pytest.Item) -> list[list[str]]:
    from virtual_bus.errors import BenchError, unknown

    given: dict[str, Any] = {"faults": [], "require": []}
    for marker in reversed(list(item.iter_markers("sim_sweep"))):
        if marker.args:
            raise BenchError('sim_sweep takes only keys, as in sim_sweep(faults=["drop"])')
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


def _run(item: Any, limit: "RealTimeLimit", trial: "Trial") -> None:
    """Set the test up, call it and tear it down, without reporting any of those phases.

    Fixtures whose scope is wider than one test are not torn down.
    """
    item.stash[TRIAL] = trial
    properties = list(item.user_properties)
    # A failure is expected here, and making its usual report would take longer than the test does.
    item.repr_failure = item._repr_failure_py = lambda *_, **__: ""  # noqa: SLF001
    try:
        if _run_phase(item, limit, "setup"):
            _run_phase(item, limit, "call")
        _run_phase(item, limit, "teardown", nextitem=item.parent)
    finally:
        del item.stash[TRIAL], item.repr_failure, item._repr_failure_py  # noqa: SLF001
        item.user_properties[:] = properties
        item._report_sections.clear()  # noqa: SLF001
        if vars(item).pop("_instance", None) is not None:  # A test in a class gets a new instance each time.
            item._obj = None  # noqa: SLF001
        item._initrequest()  # noqa: SLF001


def _run_phase(
    item: pytest.Item, limit: "RealTimeLimit", phase: Literal["setup", "call", "teardown"], **more: Any
) -> bool:
    hook = getattr(item.ihook, f"pytest_runtest_{phase}")
    action = partial(limit.call, partial(hook, item=item, **more), item.stash[TRIAL].real_limit_s)
    call = pytest.CallInfo.from_call(action, phase, reraise=(KeyboardInterrupt, pytest.exit.Exception))
    report = item.ihook.pytest_runtest_makereport(item=item, call=call)
    if call.excinfo and not report.failed:  # The test has skipped itself, which counts as a failed run.
        _note(item, call.excinfo)
    return call.excinfo is None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Note each failure of a run. This hook also sees a subtest fail, which the test itself survives."""
    report = yield
    if TRIAL in item.stash and report.failed and call.excinfo:
        _note(item, call.excinfo)
    return report


def _note(item: pytest.Item, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
    from sims import ModelError
    from sims.bench.timekeeper import Hang
    from sims.client.clock.hangs import Hung
    from sims.sweep.trial import Ending

    error = excinfo.value
    if isinstance(error, Hung | Hang):
        ending = Ending.HUNG
    elif isinstance(error, AssertionError | pytest.fail.Exception) and not isinstance(error, ModelError):
        ending = Ending.ASSERTION
    else:
        ending = Ending.ERROR
    place = next((entry for entry in reversed(excinfo.traceback) if entry.path == item.path), None)
    where = f", at {item.path.name}:{place.lineno + 1}" if place else ""
    if isinstance(error, Hang):
        reason = str(error)
    elif isinstance(error, Hung) and not error.args:
        reason = f"it was still running at the limit of real time{where}"
    else:
        reason = excinfo.exconly() + where
    item.stash[TRIAL].note(ending, reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    failure = item.stash.get(_FAILURE, None)
    try:
        yield
    except Exception as error:
        if failure:  # The sweep's earlier runs may be why this one has failed.
            error.add_note(f"--sim-sweep: {failure}")
        raise
    if failure:
        pytest.fail(failure, pytrace=False)


def _is_sweeping(config: pytest.Config) -> bool:
    return bool(config.option.sim_sweep or config.option.sim_sweep_only) and not config.option.collectonly


def _sweeps(reporter: Any) -> dict[str, Any]:
    """For each test that has run, the counts and remarks of its sweep, or None if it was not swept."""
    tests: dict[str, Any] = {}
    for report in reporter.getreports("passed") + reporter.getreports("failed"):
        tests[report.nodeid] = dict(report.user_properties).get(_PROPERTY)
    return tests


def pytest_sessionfinish(session: pytest.Session) -> None:
    """Fail the session if the sweep tried no scenario, since a pass would suggest that all was well."""
    config = session.config
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    is_worker = hasattr(config, "workerinput")
    if not _is_sweeping(config) or is_worker or not reporter or session.exitstatus != pytest.ExitCode.OK:
        return
    if not any(facts and facts["counts"] for facts in _sweeps(reporter).values()):
        session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if not _is_sweeping(config):
        return
    from sims.sweep.report import summary
    from virtual_bus.formatting import printable

    tests = _sweeps(terminalreporter)
    swept = {test: facts for test, facts in tests.items() if facts}
    terminalreporter.section("otdp-sim sweep")
    counts: Counter[str] = Counter()
    for test, facts in swept.items():
        counts.update(facts["counts"])
        for remark in facts["remarks"]:
            terminalreporter.line(printable(f"{test}: {remark}"))
        if not facts["counts"]:
            terminalreporter.line(printable(f"{test}: It has no message that a fault could strike."))
    terminalreporter.line(
        f"{len(swept)} of {len(tests)} tests were swept, with all their side effects in each run."
    )
    if counts:
        terminalreporter.line(summary(counts))
    else:
        terminalreporter.line("No scenario was tried, so the sweep does not pass.", red=True)
