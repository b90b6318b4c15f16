"""A message's meaning is shown wherever the traffic is."""

import pytest

from tests.clients import Socket, otdp_sim, served
from tests.control.test_readable_traffic import READ, RTU_READ

BENCH = """
[devices.meter]
model = "modbus"
link = "tcp://127.0.0.1:0"
options.unit = 3
options.framing = "rtu"
options.registers = [{name = "voltage", table = "holding", address = 100, unit = "V", value = 230}]
"""
FAILING = f"""
import socket, pytest

@pytest.mark.sim_bench("bench.toml")
def test_that_fails(sim_bench):
    endpoint = sim_bench["meter"].endpoint
    with socket.create_connection((endpoint.host, endpoint.port)) as client:
        client.sendall(bytes.fromhex("{RTU_READ}"))
        assert not client.recv(100)
"""
SHOWN = (f"<-  {READ}  |  {RTU_READ}", "voltage = 230 V  |  03 03 02 00 e6")


@pytest.fixture
def bench_file(pytester):
    return pytester.makefile(".toml", bench=BENCH)


def test_verbose_and_the_log_command_show_meanings(bench_file):
    with served("up", str(bench_file), "--free-ports", "-v") as bench, Socket(bench.meter) as client:
        client.write(bytes.fromhex(RTU_READ))
        verbose = ""
        for line in bench.process.stderr:
            verbose += line
            if "  ->  " in line:
                break
        log = otdp_sim("log").stdout
    for text in SHOWN:
        assert text in verbose
        assert text in log


def test_a_failing_tests_report_shows_meanings(pytester, bench_file):
    pytester.makepyfile(FAILING)
    result = pytester.runpytest_subprocess("--color=no")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"*{text}*" for text in SHOWN])
