import subprocess
import sys

import pytest

from sims import BenchError
from tests.clients import Socket, ask, open_port, open_visa, request

ROUNDS = 10_000
LINKS = [("lan", "tcp://127.0.0.1:0"), ("uart", "pty:")]


@pytest.fixture
def busy_cores():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    yield
    for spinner in spinners:
        spinner.kill()
        spinner.wait()


def test_a_get_never_misses_what_a_client_has_written(start, closing, busy_cores):
    bench = start(
        clock="real", devices={name: {"model": "reference-psu", "link": link} for name, link in LINKS}
    )
    visa, port = closing(open_visa(bench["lan"].endpoint)), closing(open_port(bench["uart"].endpoint))
    for step in range(1, ROUNDS + 1):
        volts = step / 1000
        visa.write(f"VOLT {volts}")
        assert bench["lan"].get("voltage_setpoint") == volts
        port.write(f"VOLT {volts}\n".encode())
        assert bench["uart"].get("voltage_setpoint") == volts


def test_a_get_takes_in_a_connection_that_is_still_pending(bench):
    for step in range(200):
        with Socket(bench["psu"].endpoint) as client:
            client.write(f"VOLT {step / 20}\n".encode())
        assert bench["psu"].get("voltage_setpoint") == step / 20


@pytest.mark.parametrize(
    ("device", "name", "value", "message"),
    [
        ("pus", "voltage_setpoint", 1, 'did you mean "psu"'),
        ("psu", "voltage_set_point", 1, 'did you mean "voltage_setpoint"'),
        ("psu", "voltage_setpoint", "5", 'expected a finite number, found "5"'),
        ("psu", "voltage_setpoint", True, "expected a finite number"),
        ("psu", "voltage_setpoint", float("nan"), "expected a finite number"),
        ("psu", "voltage_setpoint", 10.5, "outside 0 to 10 V"),
        ("psu", "output_enabled", 1, "expected true or false"),
        ("controller", "led_state", "gren", 'did you mean "green"'),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(bench, device, name, value, message):
    before = bench.status()
    with pytest.raises(BenchError, match=message):
        bench[device].set(name, value)
    assert bench.status() == before


def test_a_reset_returns_to_the_bench_file_and_keeps_clients(start, closing):
    bench = start(
        values={"psu": {"voltage_setpoint": 2}}, faults={"psu": [{"kind": "duplicate", "times": 1}]}
    )
    client, port = closing(Socket(bench["psu"].endpoint)), closing(open_port(bench["controller"].endpoint))
    assert [ask(client, "VOLT 7;VOLT?;BOGUS"), client.readline()] == ["7", b"7\n"]
    ask(port, request("stream_subscribe", subscription_id="s", parameters=["led_state"], min_interval_ms=100))
    bench["psu"].inject("drop")
    bench.reset()
    bench.advance(1)
    assert not bench["psu"].traffic
    assert not bench["controller"].traffic
    assert [ask(client, "VOLT?;:SYST:ERR:COUN?"), client.readline()] == ["2;0", b"2;0\n"]


def test_traffic_is_easy_to_assert_on(bench, closing):
    psu = bench["psu"]
    visa = closing(open_visa(psu.endpoint))
    assert not psu.traffic
    visa.write("OUTP 1")
    bench.advance(1.5)
    visa.query("OUTP?")
    assert psu.traffic.requests == [b"OUTP 1\r", b"OUTP?\r"]
    assert (psu.traffic.count("OUTP 1"), psu.traffic.output) == (1, b"1\n")
    assert (psu.traffic[-1].time, psu.traffic[-1].kind) == (1.5, "out")


def test_a_reset_that_cannot_restore_a_value_still_switches_the_device_on(start):
    bench = start(
        values={"can_sensor": {"voltage": {"signal": "follow", "source": "capture_device.voltage"}}}
    )
    bench["can_sensor"].set("voltage", 1)
    bench["capture_device"].set("voltage", {"signal": "follow", "source": "can_sensor.voltage"})
    with pytest.raises(BenchError, match="circle"):
        bench["can_sensor"].reset()
    bench.advance(0.02)
    assert len(bench["can_sensor"].traffic) == 1
