"""Names stay redirected when modules are dropped from `sys.modules`, as a nested run of pytest does."""

import sys

import pytest

from tests.client.programs import isolated, output_of

TESTS = """
import pytest

@pytest.mark.sim_bench("reference-can", known_as={"can_sensor": "can:can0"})
def test_can(sim_bench):
    import can
    with can.Bus(interface="socketcan", channel="can0") as bus:
        assert bus.recv(30).arbitration_id == 0x1A2

@pytest.mark.sim_bench("reference-psu", known_as={"psu": "/dev/ttyLAB0"})
def test_serial(sim_bench):
    import serial
    with serial.Serial("/dev/ttyLAB0", timeout=30) as port:
        port.write(b"OUTP?\\n")
        assert port.readline() == b"0\\n"

@pytest.mark.sim_bench("reference-psu", known_as={"psu": "GPIB::8"}, clock="virtual")
def test_visa(sim_bench):
    import pyvisa
    assert pyvisa.ResourceManager("@py").open_resource("GPIB::8").query("OUTP?") == "0\\n"
"""

TWO_RUNS = """
import sys, pytest
{imports}
for _ in range(2):
    kept = set(sys.modules)
    assert pytest.main([sys.argv[1], "-q", "-p", "pytest_otdp_sim", "-p", "no:cacheprovider"]) == 0
    for name in set(sys.modules) - kept:
        if name.startswith({dropped}):
            del sys.modules[name]
"""


@pytest.mark.parametrize(
    ("imports", "dropped"),
    [
        ("import sims.client, pyvisa", ("sims.", "pyvisa_otdp", "can_otdp")),
        ("", ("can", "serial", "pyvisa")),
    ],
    ids=["our modules", "the libraries"],
)
def test_a_second_run_in_one_process_is_redirected_too(tmp_path, imports, dropped):
    (file := tmp_path / "test_names.py").write_text(TESTS)
    program = TWO_RUNS.format(imports=imports, dropped=dropped)
    result = isolated(sys.executable, "-c", program, file, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert sum("3 passed" in line for line in output_of(result)) == 2
