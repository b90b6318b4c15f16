"""A test's benches: started as its markers say, and closed after it."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from pytest_otdp_sim.needs import require_simulator

if TYPE_CHECKING:
    from sims import Bench

BENCHES = pytest.StashKey[list["Bench"]]()
PASSED = pytest.StashKey[bool]()


@pytest.fixture
def sim_bench(request: pytest.FixtureRequest) -> "Bench":
    """A fresh, private bench: the four reference devices, or what @pytest.mark.sim_bench says."""
    require_simulator()
    if "sim_driver" in request.fixturenames:  # The two share one bench.
        return start_bench(request, clock="virtual")
    return start_bench(request)


def start_bench(request: pytest.FixtureRequest, *sources: Any, **overrides: Any) -> "Bench":
    """The marker closest to the test wins, key by key."""
    __tracebackhide__ = True
    from sims import Bench, BenchError

    options = request.config.option
    settings: dict[str, Any] = {"seed": options.sim_seed, "vcan": options.sim_vcan}
    marked: tuple[Any, ...] = ()
    for marker in reversed(list(request.node.iter_markers("sim_bench"))):
        marked = marker.args or marked
        settings |= marker.kwargs
    settings |= overrides
    resources = ExitStack()
    request.addfinalizer(resources.close)
    turn = resources.enter_context(ExitStack())
    benches = request.node.stash.setdefault(BENCHES, [])
    if settings["vcan"] and not any(map(_is_on_vcan, benches)):  # A test must not wait for itself.
        _await_vcan(turn)
    try:
        bench = Bench(*(sources or [beside_test(request, source) for source in marked]), **settings)
    except BenchError as error:
        if error.__cause__:
            raise
        raise pytest.fail.Exception(f"the bench cannot start: {error}", pytrace=False) from None
    resources.enter_context(bench)
    environment = resources.enter_context(pytest.MonkeyPatch.context())
    for name, value in bench.engine.variables.items():
        environment.setenv(name, value)
    # Not sooner, because a driver's fixture may still have something to say as it closes.
    resources.callback(lambda: bench.check(finished=request.node.stash.get(PASSED, False)))
    if not _is_on_vcan(bench):
        turn.close()
    benches.append(bench)
    return bench


def beside_test(request: pytest.FixtureRequest, source: Any) -> Any:
    """A relative path starts at the test's folder if the file is there, and else where pytest runs."""
    if isinstance(source, str | os.PathLike) and os.path.isfile(request.path.parent / source):
        return request.path.parent / source
    return source


def _is_on_vcan(bench: "Bench") -> bool:
    return any(bench[name].endpoint.url == "socketcan:vcan0" for name in bench)


def _await_vcan(turn: ExitStack) -> None:
    from virtual_bus.system import files, require_linux

    require_linux("vcan0", "leave out --sim-vcan")
    turn.enter_context(files.turn())
