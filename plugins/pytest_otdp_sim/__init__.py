"""The pytest plugin's entry point, which adds the options and markers and loads the fixtures.

Every pytest run in the environment imports the plugin, so it must never break a run that doesn't use it. The
simulator is imported only when a fixture is used. This file loads under any version of pytest. The modules
that need a recent version are loaded only if pytest is recent enough.
"""

from __future__ import annotations

import pytest

from pytest_otdp_sim.needs import PYTEST_IS_RECENT

_MARKERS = (
    "sim_bench(*sources, **settings): the arguments of sims.Bench",
    "sim_sweep(faults=(), require=()): what --sim-sweep tries, and what must hold at the end",
    "sim_conform(descriptor, model=None, factory=None, seeds=0): the subject of sim_case",
    "sim_replay(path=None, *, link=None, known_as=None, allow=(), clock=None, **options): what to replay",
)
_PARTS = ("benches", "drivers", "replays", "reports", "sweeps") if PYTEST_IS_RECENT else ("old_pytest",)

pytest_plugins = [f"{__name__}.{part}" for part in _PARTS]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("otdp-sim")
    group.addoption(
        "--sim-seed", type=int, metavar="N", help="the seed of every bench whose marker names none"
    )
    group.addoption(
        "--sim-sweep", action="store_true", help="run each test with a bench once for each message and fault"
    )
    group.addoption("--sim-sweep-only", metavar="DEVICE:FAULT:NUMBER", help="sweep just this one scenario")
    group.addoption(
        "--sim-vcan", action="store_true", help="put CAN devices on vcan0, on which tests then take turns"
    )
    group.addoption(
        "--sim-record", metavar="URL", help="record the tests that use sim_replay against the device at URL"
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
