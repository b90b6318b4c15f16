import json
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sims.control.server import ControlServer
from tests.clients import OTDP_SIM, Socket, ask, cli, otdp_sim, served


@pytest.fixture
def control(bench, closing):
    return closing(ControlServer(bench))


@pytest.mark.parametrize(
    ("name", "typed", "printed"),
    [
        ("psu.voltage_setpoint", "5", 5),
        ("psu.voltage_setpoint", ".5", 0.5),
        ("can_sensor.current", "-2.5", -2.5),
        ("psu.output_enabled", "true", True),
        ("psu.output_enabled", "True", True),
        ("controller.led_state", "red", "red"),
        ("controller.led_state", '"red"', "red"),
        ("capture_device.voltage", '{"signal": "constant", "value": 2}', 2),
        ("capture_device.voltage", '{signal = "constant", value = 2}', 2),
        ("capture_device.voltage", "null", 3.3),
    ],
)
def test_get_prints_what_set_was_given(control, name, typed, printed):
    assert cli("set", name, typed).output == ""
    assert json.loads(cli("get", name).stdout) == printed


def test_a_fault_is_armed_shown_and_cleared(bench, control, closing):
    client = closing(Socket(bench["psu"].endpoint))
    assert cli("fault", "psu", "replace", r"data=\x1b[2J\n", "on=5", "times=2").exit_code == 0
    assert [ask(client, "VOLT?"), ask(client, "VOLT 5;VOLT?")] == ["0", "\x1b[2J"]
    status, log = cli("status").stdout, cli("log", "psu").stdout
    assert "voltage_setpoint = 5.0 V" in status
    assert "(1 hit)" in status
    assert "|  1b 5b 32 4a 0a" in log
    assert "\x1b" not in status + log
    assert "ignore_write" in cli("fault", "psu").stdout
    assert cli("fault", "psu", "--clear").exit_code == 0
    assert ask(client, "VOLT 5;VOLT?") == "5"


def test_advance_and_reset(bench, control):
    assert cli("advance", "0.1").stdout == "0.1\n"
    assert [json.loads(line)["time"] for line in cli("log", "--json", "-n", "2").stdout.splitlines()] == [
        0.08,
        0.1,
    ]
    bench["psu"].set("voltage_setpoint", 5)
    assert cli("reset").exit_code == 0
    assert bench["psu"].get("voltage_setpoint") == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("get psu", "expected DEVICE.VALUE"),
        ("get psu.voltage_setpiont", 'did you mean "voltage_setpoint"'),
        ("set psu.voltage_setpoint 5,5", 'expected a finite number, found "5,5"'),
        ("fault psu delay 300", "expected KEY=VALUE"),
        ("fault psu delay ms=soon", "ms: should be a valid number"),
        ("fault psu drop --clear", 'has no fault "drop"'),
        ("log \udcff", "unknown device"),
        ("advance -1", "advance takes 0 to"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(control, arguments, message):
    result = cli(*arguments.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_the_bench_is_the_named_one_or_else_the_only_one(control, start):
    with ControlServer(start(values={"psu": {"voltage_setpoint": 7}})) as second:
        both = cli("get", "psu.voltage_setpoint")
        assert both.exit_code == 2
        assert second.url in both.stderr
        assert cli("get", "psu.voltage_setpoint", "--control", second.url).stdout == "7.0\n"
    assert "no bench answers" in cli("status", "--control", second.url).stderr
    assert cli("get", "psu.voltage_setpoint").stdout == "0.0\n"


def test_a_devices_address_is_not_taken_for_the_control_address(bench, monkeypatch):
    monkeypatch.setattr("sims.control.client.TIMEOUT_S", 0.05)
    url = bench["psu"].endpoint.url
    assert "not a control address" in cli("status", "--control", url).stderr
    assert not bench["psu"].traffic
    assert "timed out" in cli("status", "--control", url.removeprefix("tcp://")).stderr


def test_another_web_server_is_not_taken_for_a_bench(closing):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n{}")

    server = closing(HTTPServer(("127.0.0.1", 0), Other))
    closing(ThreadPoolExecutor()).submit(server.handle_request)
    result = cli("status", "--control", f"127.0.0.1:{server.server_port}")
    assert result.exit_code == 2
    assert "some other web server" in result.stderr


def test_a_killed_bench_is_forgotten():
    with served("up", "reference-psu", "--free-ports") as bench:
        assert bench.addresses["control"] in cli("status").stdout
        bench.process.kill()
    assert "no bench is running" in cli("status").stderr


def test_a_command_under_run_reaches_its_own_bench(control):
    inner = otdp_sim("run", "--seed", "9", "--", *OTDP_SIM, "status", "--json")
    assert json.loads(inner.stdout)["seed"] == 9
