import json
import signal
import socket
import struct
import subprocess
import sys

import pytest
from click.testing import CliRunner

from sims import Bench
from sims.cli import main


@pytest.fixture
def bench():
    with Bench.reference() as bench:
        yield bench


def command(device, *words):
    return ["call", device.endpoint.model, "--at", device.endpoint.url, *words]


def call(device, *words):
    result = CliRunner().invoke(main, command(device, *words), catch_exceptions=False)
    return result.exit_code, *map(json.loads, result.stdout.splitlines())


@pytest.mark.parametrize(
    ("device", "parameter", "text", "value"),
    [
        ("psu", "voltage_setpoint", "2.5", 2.5),
        ("psu", "output_enabled", "true", True),
        ("controller", "led_state", "red", "red"),
        ("controller", "led_state", '"red"', "red"),
    ],
)
def test_a_write_prints_its_envelope_and_reaches_the_device(bench, device, parameter, text, value):
    status, result = call(bench[device], "write", f"value={text}", f"parameter={parameter}")
    assert (status, result["verb"], result["data"]["effective_value"]) == (0, "write", value)
    assert bench[device].get(parameter) == value


@pytest.mark.parametrize("text", ["11", "five", "2,5", "NaN", '"5"', "true"])
def test_an_invalid_value_fails_without_even_connecting(text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        words = ["--at", f"tcp://127.0.0.1:{server.getsockname()[1]}", "write", "parameter=voltage_setpoint"]
        result = CliRunner().invoke(main, ["call", "reference-psu", *words, f"value={text}"])
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (result.exit_code, json.loads(result.stdout)["error"]["code"]) == (1, "INVALID_ARGUMENT")


def test_the_wrong_unit_is_not_written_to(bench):
    status, result = call(bench["psu"], "--serial", "other", "write", "parameter=voltage_setpoint", "value=1")
    error = result["error"]
    assert (status, error["code"], error["dispatch_state"]) == (1, "IDENTITY_MISMATCH", "not_dispatched")
    assert bench["psu"].get("voltage_setpoint") == 0


def test_a_capture_is_saved_only_when_it_is_whole(bench, tmp_path):
    words = "capture", "sample_count=3", "-o", str(tmp_path / "wave.f64")
    bench["capture_device"].inject("reject", on="CAP? 3", times=1)
    assert call(bench["capture_device"], *words)[0] == 1
    assert list(tmp_path.iterdir()) == []
    assert call(bench["capture_device"], *words)[0] == 0
    assert (tmp_path / "wave.f64").read_bytes() == struct.pack("<3d", 1, 2, 3)


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_a_stream_prints_until_interrupted_and_then_frees_the_device(bench, interruption):
    words = command(bench["controller"], "stream_subscribe", "parameters=battery_voltage")
    with subprocess.Popen([sys.executable, "-m", "sims", *words], stdout=subprocess.PIPE) as process:
        result, *events = (json.loads(process.stdout.readline()) for _ in range(3))
        process.send_signal(interruption)
        assert process.wait() == 0
    assert result["status"] == "ok"
    assert [(event["sequence"], event["reading"]["value"]) for event in events] == [(0, 4.01), (1, 4.01)]
    status, _, *events = call(bench["controller"], "stream_subscribe", "--count", "2")
    assert (status, [event["reading"]["parameter"] for event in events]) == (
        0,
        ["battery_voltage", "led_state"],
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("reference-psu identify", "--at"),
        ("reference-pus --at serial:absent identify", "no such built-in model"),
        ("reference-psu --at serial:absent explode", "is not one of"),
        ("reference-psu --at serial:absent read voltage", "KEY=VALUE"),
        ("reference-psu --at serial:absent identify -o out", "goes with capture"),
        ("reference-psu --at serial:absent identify", "can't connect"),
        ("reference-can --at serial:absent identify", "S12"),
        ("reference-capture --at serial:absent capture sample_count=1 -o absent/out", "can't write"),
    ],
)
def test_bad_usage_or_a_failed_start_is_status_2(words, message):
    result = CliRunner().invoke(main, ["call", *words.split()])
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
