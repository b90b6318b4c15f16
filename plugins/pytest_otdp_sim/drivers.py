"""Fixtures for OTDP drivers: `sim_driver` opens a driver in virtual time, and `sim_case` runs §11 cases."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from pytest_otdp_sim.benches import beside_test, start_bench
from pytest_otdp_sim.needs import obstacle, require_simulator

if TYPE_CHECKING:
    from sims import Bench
    from sims.otdp.conformance.baseline import Baseline
    from sims.otdp.virtual_time.driver import VirtualDriver

_SEEDS_PER_ITEM = 500
_CONFORM_MARKER = "sim_conform(descriptor, model=None, factory=None, seeds=0)"


@pytest.fixture
def sim_driver(request: pytest.FixtureRequest) -> Callable[..., "VirtualDriver"]:
    """Opens an OTDP driver in virtual time: sim_driver("psu"), or sim_driver("descriptor.json")."""
    require_simulator()
    from otdp_host import admit
    from sims.devices import CLASSES
    from sims.otdp.descriptors import built_in_model, descriptor_path
    from sims.otdp.virtual_time.driver import VirtualDriver

    # The test's own bench is used if it asks for one. Otherwise the first driver to open starts a bench.
    bench: Bench | None = (
        request.getfixturevalue("sim_bench") if "sim_bench" in request.fixturenames else None
    )
    # This becomes true if the bench's device is built from the descriptor, for want of a built-in model.
    made_from_descriptor = False

    def open_driver(
        name: str | os.PathLike[str], device: str | None = None, *, identify: bool = True, **options: Any
    ) -> VirtualDriver:
        __tracebackhide__ = True
        nonlocal bench, made_from_descriptor
        name = os.fspath(beside_test(request.node, name))
        descriptor = admit(name) if os.path.isfile(name) else None
        if bench is None:
            marked = any(
                marker.args or "devices" in marker.kwargs for marker in request.node.iter_markers("sim_bench")
            )
            model = built_in_model(descriptor) if descriptor else name
            # With no sources, the bench gets the devices of the `sim_bench` marker, or else the default ones.
            sources = []
            if not marked and not model:
                made_from_descriptor = True
                sources = [name]
            elif not marked and model in CLASSES:
                sources = [model]
            bench = start_bench(request.node, *sources, clock="virtual")
        if descriptor is None:
            if name in bench:
                device = device or name
                name = bench[name].endpoint.model
            descriptor = admit(descriptor_path(name))
        if not device:
            # If the test chose a bench with only one device, use that device, whatever its name.
            runners = bench.engine.runners
            first, *others = [name for name in bench if runners[name].spec.has_link] or bench
            device = descriptor.transport.connection_key if others or made_from_descriptor else first
        driver = VirtualDriver(descriptor, bench, device, **options)
        request.addfinalizer(driver.close)
        driver.open(identify=identify)
        return driver

    return open_driver


class _Marked(NamedTuple):
    """The arguments of the marker `sim_conform`."""

    descriptor: Any
    model: Any = None
    factory: Any = None
    seeds: int = 0


def _marked(test: pytest.Item) -> _Marked:
    if marker := test.get_closest_marker("sim_conform"):
        with suppress(TypeError):
            marked = _Marked(*marker.args, **marker.kwargs)
            if isinstance(marked.seeds, int):
                return marked
    pytest.fail(f"{test.name}: sim_case needs @pytest.mark.{_CONFORM_MARKER} on its test", pytrace=False)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Make an item for each case and each block of seeds, so that pytest-xdist can share them out."""
    # A test without the marker is left alone, since `sim_case` may be a fixture of the user's project.
    # If it is our fixture, the fixture reports the missing marker.
    asked = "sim_case" in metafunc.fixturenames and metafunc.definition.get_closest_marker("sim_conform")
    if not asked or obstacle():
        return
    from sims.otdp.conformance.cases import CASES

    seeds = range(_marked(metafunc.definition).seeds)
    blocks = [seeds[first : first + _SEEDS_PER_ITEM] for first in seeds[::_SEEDS_PER_ITEM]]
    ids = [*CASES, *(f"seeds {block[0]}-{block[-1]}" for block in blocks)]
    metafunc.parametrize("sim_case", [*CASES, *blocks], ids=ids, indirect=True)


@pytest.fixture
def sim_case(request: pytest.FixtureRequest) -> Callable[[], None]:
    """Call it to run one case of OTDP §11, or one block of seeds, as @pytest.mark.sim_conform says."""
    require_simulator()
    from sims.otdp.conformance.cases import CASES
    from sims.otdp.conformance.report import Report
    from sims.otdp.conformance.runner import run_case
    from sims.otdp.conformance.sweep import Sweep

    marked = _marked(request.node)
    descriptor = beside_test(request.node, marked.descriptor)
    model = beside_test(request.node, marked.model)
    case = request.param  # The name of a case, or a range of seeds.

    def run() -> None:
        __tracebackhide__ = True
        baseline = _baseline_of(descriptor, model, marked.factory, os.getcwd())
        result = run_case(case, CASES[case], baseline) if case in CASES else Sweep(baseline).run(case)
        option = ["--model", baseline.subject.device.label] if model else []
        report = Report(baseline.subject, [os.fspath(descriptor), *option], [result])
        if file := baseline.subject.adapter_file:
            request.node.add_report_section("call", "adapter", file)
        request.node.user_properties.extend(report.properties.items())
        if result.failures:
            pytest.fail("\n\n".join(report.details()), pytrace=False)
        if not result.trials:
            pytest.skip(f"not applicable: {result.reason}")
        for detail in report.details():
            request.node.warn(pytest.PytestWarning(detail))

    return run


@cache
def _baseline_of(descriptor: Any, model: Any, factory: Any, working_folder: str) -> "Baseline":
    """Load the driver and the model that `sim_conform` names, and observe the driver with no faults.

    The cases share these observations, as a `Baseline`.

    `working_folder` is used only as part of the cache's key, because relative paths depend on it.
    """
    from sims.otdp.conformance.baseline import Baseline
    from sims.otdp.conformance.subject import Subject

    return Baseline(Subject.load(descriptor, model, factory))
