"""Under a pytest that is too old, each fixture is one that fails and says so."""

import pytest

from pytest_otdp_sim.needs import require_simulator

sim_bench = pytest.fixture(require_simulator, name="sim_bench")
sim_case = pytest.fixture(require_simulator, name="sim_case")
sim_driver = pytest.fixture(require_simulator, name="sim_driver")
sim_replay = pytest.fixture(require_simulator, name="sim_replay")
