"""The pytest plugin. Every pytest run imports it, so it imports the simulator only when a test asks."""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from sims.pytest_plugin.benches import BENCHES, PASSED, explain, start_bench

if TYPE_CHECKING:
    from sims import Bench

pytest_plugins = ["sims.pytest_plugin.drivers", "sims.pytest_plugin.replays"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("otdp-sim")
    group.addoption(
        "--sim-seed", type=int, metavar="N", help="the seed of every bench whose marker names none"
    )
    group.addoption(
        "--sim-vcan", action="store_true", help="put CAN devices on vcan0, on which tests then take turns"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "sim_bench(*sources, **settings): the arguments of sims.Bench")


@pytest.fixture
def sim_bench(request: pytest.FixtureRequest) -> "Bench":
    """A fresh, private bench: the four reference devices, or what @pytest.mark.sim_bench says."""
    if "sim_driver" in request.fixturenames:  # The two share one bench.
        return start_bench(request, clock="virtual")
    return start_bench(request)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """A model's exception fails the test, and is the likelier cause if the test has failed too."""
    __tracebackhide__ = True
    try:
        yield
    finally:
        for bench in item.stash.get(BENCHES, ()):
            bench.check()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when == "call":
        item.stash[PASSED] = report.passed
    if report.failed:
        report.sections += [("otdp-sim", explain(bench)) for bench in item.stash.get(BENCHES, ())]
    if call.when == "teardown" and BENCHES in item.stash:
        del item.stash[BENCHES]  # Pytest keeps every item to the end, and each log can take megabytes.
    return report
