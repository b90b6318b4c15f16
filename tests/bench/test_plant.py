"""The model `plant`: a device that has values and no link."""

import json
import subprocess
import sys

import pytest

from sims import Bench, BenchError

OVEN = """
[devices.oven]
model = "plant"
values.volts = { signal = "ramp", start = 0, stop = 4, duration_s = 8 }
values.mass = 3

[devices.meter]
model = "reference-capture"
link = "tcp://127.0.0.1:0"
values.voltage = { signal = "follow", source = "oven.mass" }
"""
CLIENT = """
import os, socket
with socket.create_connection(("127.0.0.1", int(os.environ["OTDP_SIM_METER_PORT"]))) as meter:
    meter.sendall(b"V?\\n")
    print(meter.makefile().readline().strip())
"""


def plant(clock="virtual", **table):
    return Bench(devices={"oven": {"model": "plant", **table}}, clock=clock)


def cli(folder, *arguments):
    command = [sys.executable, "-m", "sims", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("setting", "kind"),
    [
        (3, "number"),
        (True, "boolean"),
        ("idle", "string"),
        ({"signal": "sine", "amplitude": 1, "period_s": 1}, "number"),
        ({"signal": "steps", "steps": [[1, 2]]}, "number"),
        ({"signal": "steps", "steps": [[1, True]]}, "boolean"),
        ({"signal": "constant", "value": "idle"}, "string"),
        ({"signal": "follow", "source": "oven.open"}, "boolean"),
    ],
)
def test_a_value_takes_its_type_from_its_setting(setting, kind):
    with plant(values={"x": setting, "open": False}) as bench:
        assert bench["oven"].describe("x")["type"] == kind


@pytest.mark.parametrize("clock", ["virtual", "stepped", "real", "auto"])
def test_a_reset_restores_the_values(clock):
    with Bench("plant", values={"plant": {"mass": 3}}, clock=clock) as bench:
        bench["plant"].set("mass", 3.5)
        assert bench["plant"].get("mass") == 3.5
        bench.reset()
        assert bench["plant"].get("mass") == 3
        assert bench.status()["devices"]["plant"]["url"] == "none:"
        assert not list(bench["plant"].traffic.requests)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"link": "tcp://127.0.0.1:0"}, 'no link, so it takes no "link"'),
        ({"bus": "a"}, 'takes no "bus"'),
        ({"known_as": "COM3"}, 'takes no "known_as"'),
        ({"faults": [{"kind": "drop"}]}, "no link, so it takes no fault"),
        ({"values": {"x": [1]}}, "x: expected a number, true or false"),
        ({"values": {"x": float("nan")}}, "x: expected a finite number"),
        ({"values": {"x": {"signal": "follow", "source": "oven.y"}}}, 'unknown value "y"'),
    ],
)
def test_what_a_plant_cannot_have_is_refused(table, message):
    with pytest.raises(BenchError, match=message):
        plant(**table)


def test_a_run_with_a_plant_is_checked_recorded_replayed_and_verified(tmp_path):
    (tmp_path / "bench.toml").write_text(OVEN)
    client = ["--", sys.executable, "-c", CLIENT]
    assert cli(tmp_path, "check", "bench.toml") == "bench.toml: ok\n"
    assert cli(tmp_path, "run", "bench.toml", "--clock", "auto", "--record", "a.jsonl", *client) == "3000\n"
    header = json.loads((tmp_path / "a.jsonl").read_text().splitlines()[0])
    assert (header["otdp_sim_recording"], header["devices"]["oven"]["link"]) == (2, "none")
    assert cli(tmp_path, "replay", "a.jsonl", *client) == "3000\n"
    assert "1 message matched" in cli(tmp_path, "verify", "a.jsonl")
    assert "1 message matched" in cli(tmp_path, "verify", "a.jsonl", "--model", "bench.toml")
