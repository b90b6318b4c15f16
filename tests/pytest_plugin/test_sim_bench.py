"""The plugin as users meet it: installed, in a pytest process of their own."""

from pathlib import Path

import pytest

from tests.clients import PATIENCE

RECORDING = Path(__file__).parents[2] / "vectors/recordings/psu.jsonl"


@pytest.fixture
def run(pytester):
    def run(source, *options):
        pytester.makepyfile(test_user=source)
        return pytester.runpytest_subprocess("-p", "no:cacheprovider", *options)

    return run


NOTHING_LEAKS = """
import os, threading
import pytest
from sims import Bench
from virtual_bus.system.files import runtime_directory

def held():
    return threading.active_count(), len(os.listdir("/proc/self/fd"))

def pytest_sessionstart(session):
    Bench().close()  # What a process keeps for good: uvloop's own, and one inotify descriptor.

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_setup(item):
    item.held = held()
    yield

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_teardown(item):
    yield
    assert held() == item.held
    assert not list(runtime_directory().glob(f"*-{os.getpid()}-*"))
"""

ISOLATED = """
import socket
import pytest, serial

@pytest.mark.sim_bench(clock="stepped", allow=["unused-faults"])
@pytest.mark.parametrize("number", range(1, 201))
def test_alone(sim_bench, number):
    psu, digitiser, sensor = (sim_bench[name] for name in ("psu", "capture_device", "can_sensor"))
    assert (psu.get("voltage_setpoint"), psu.faults, len(psu.traffic), sim_bench.now) == (0, [], 0, 0)
    digitiser.set("voltage", number)
    sensor.set("voltage", number)
    with socket.create_connection((psu.endpoint.host, psu.endpoint.port)) as link:
        link.sendall(f"VOLT {number / 20}\\n".encode())
    with serial.Serial(digitiser.endpoint.path, timeout=30) as port:
        port.write(b"V?\\n")
        assert int(port.readline()) == number * 1000
    sim_bench.advance(0.02)
    assert [int.from_bytes(frame.data[:2]) for frame in sensor.traffic.output] == [number * 100]
    assert psu.get("voltage_setpoint") == number / 20
    psu.inject("drop")
"""


def test_200_tests_in_random_order_on_four_workers_share_and_leak_nothing(run, pytester):
    pytester.makeconftest(NOTHING_LEAKS)
    run(ISOLATED, "-n", "4", "--random-order-seed=1").assert_outcomes(passed=200)


CONFIGURED = """
import asyncio, pytest

pytestmark = pytest.mark.sim_bench("bench.toml", clock="stepped")

@pytest.mark.sim_bench(values={"supply": {"voltage_setpoint": 5}})
@pytest.mark.asyncio
async def test_async(sim_bench):
    assert (list(sim_bench), sim_bench.clock, sim_bench.seed) == (["supply"], "stepped", 42)
    reader, writer = await asyncio.open_connection("127.0.0.1", sim_bench["supply"].endpoint.port)
    writer.write(b"VOLT?\\n")
    assert await reader.readline() == b"5\\n"
    writer.close()

@pytest.mark.sim_bench("reference-can", seed=1)
def test_own_seed(sim_bench):
    assert (list(sim_bench), sim_bench.seed) == (["can_sensor"], 1)
"""


def test_markers_and_the_seed_option_configure_the_bench(pytester):
    folder = pytester.mkdir("tests")
    (folder / "bench.toml").write_text('[devices.supply]\nmodel = "reference-psu"')
    (folder / "test_user.py").write_text(CONFIGURED)
    pytester.runpytest_subprocess("--sim-seed", "42", "--strict-markers").assert_outcomes(passed=2)


FAILING = """
import socket, pytest
from virtual_bus import LineDevice, command

def send(device, line):
    link = socket.create_connection((device.endpoint.host, device.endpoint.port))
    link.sendall(line)
    return link

@pytest.mark.sim_bench(seed=31)
def test_wrong_reply(sim_bench):
    sim_bench["psu"].inject("replace", data="\\x1b[2J")
    assert send(sim_bench["psu"], b"VOLT?\\n").recv(99) == b"0\\n"

class Broken(LineDevice):
    @command("X")
    def divide(self):
        return 1 / 0

@pytest.mark.sim_bench(devices={"broken": {"model": Broken}})
def test_that_notices_nothing(sim_bench):
    send(sim_bench["broken"], b"X\\n")

@pytest.mark.sim_bench(links={"pus": "pty:"})
def test_misspelt(sim_bench):
    pass
"""


def test_a_failure_shows_the_seed_the_faults_the_traffic_and_a_models_traceback(run):
    result = run(FAILING, "--color=no")
    result.assert_outcomes(failed=2, errors=1)
    result.stdout.fnmatch_lines(
        [
            'the bench cannot start: links: unknown device "pus" (did you mean "psu"?)',
            "*test_wrong_reply*",
            "seed 31 *",
            "psu: fault 1: replace * (1 hit)",
            r"*psu#1*<-  VOLT[?]\n",
            "*psu#1*->  *[[]2J  |  1b 5b 32 4a",
            "*test_that_notices_nothing*",
            "*return 1 / 0",
            "*ModelError: the model of broken raised ZeroDivisionError*",
        ]
    )


def test_a_run_that_does_not_use_the_plugin_does_not_load_the_simulator(run):
    source = """
    import sys
    def test_light(pytestconfig):
        assert pytestconfig.pluginmanager.has_plugin("otdp_sim")
        assert not {"virtual_bus", "otdp_host", "simpy", "sims.bench"} & sys.modules.keys()
    """
    run(source).assert_outcomes(passed=1)


@pytest.mark.vcan
def test_tests_take_turns_on_a_real_vcan0(run):
    source = """
    import can, pytest
    @pytest.mark.sim_bench("reference-can", clock="stepped")
    @pytest.mark.parametrize("volts", range(6))
    def test_alone_on_the_bus(sim_bench, volts):
        sim_bench["can_sensor"].set("voltage", volts)
        with can.Bus("vcan0", "socketcan") as bus:
            sim_bench.advance(1)
            heard = [int.from_bytes(frame.data[:2]) for frame in iter(lambda: bus.recv(0.2), None)]
        assert heard == [volts * 100] * 50
    """
    run(source, "--sim-vcan", "-n", "2").assert_outcomes(passed=6)


@pytest.mark.vcan
def test_a_test_with_two_benches_does_not_wait_for_its_own_turn(pytester):
    pytester.makepyfile(f"""
    import pytest
    @pytest.mark.sim_replay("{RECORDING}")
    def test_both(sim_bench, sim_replay):
        assert sim_bench["can_sensor"].endpoint.url == "socketcan:vcan0"
        pytest.skip("the recording need not be used up")
    """)
    result = pytester.runpytest_subprocess("-p", "no:cacheprovider", "--sim-vcan", timeout=4 * PATIENCE)
    result.assert_outcomes(skipped=1)
