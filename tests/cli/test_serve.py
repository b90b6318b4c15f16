import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from tests.clients import OTDP_SIM, PATIENCE, PSU_IDENTITY, Socket, otdp_sim, served


def test_the_json_line_has_each_links_fields():
    with served("up", "--free-ports") as bench:
        devices = bench.addresses["devices"]
    port, path, can_port = bench.psu.port, bench.controller.path, bench.can_sensor.url.rpartition(":")[2]
    assert list(devices) == ["psu", "controller", "can_sensor", "capture_device"]
    assert devices["psu"] == {
        "model": "reference-psu",
        "url": f"tcp://127.0.0.1:{port}",
        "host": "127.0.0.1",
        "port": port,
        "visa": f"TCPIP::127.0.0.1::{port}::SOCKET",
    }
    assert devices["controller"] == {
        "model": "reference-controller",
        "url": f"serial:{path}",
        "path": path,
        "visa": f"ASRL{path}::INSTR",
    }
    assert devices["can_sensor"] == {
        "model": "reference-can",
        "url": f"slcan://127.0.0.1:{can_port}",
        "python_can": {
            "interface": "slcan",
            "channel": f"socket://127.0.0.1:{can_port}",
            "sleep_after_open": 0,
        },
    }


def test_the_printed_lines_can_be_pasted():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*OTDP_SIM, "up", "--free-ports"], **pipes) as process:
        try:
            table = "".join(iter(lambda: re.sub("^Ready.*\n", "", process.stdout.readline()), ""))
            visa, port, bus = (
                re.search(rf"{name} +(.*)", table)[1] for name in ("PyVISA", "pyserial", "python-can")
            )
            script = (
                f"import can, pyvisa, serial\nprint({visa}.query('*IDN?'), {port}.is_open, {bus}.recv().dlc)"
            )
            pasted = subprocess.run(
                [sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE
            )
        finally:
            process.terminate()
    assert pasted.stdout == f"{PSU_IDENTITY} True 4\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cleans_up_and_the_paths_stay_the_same(number):
    paths = set()
    for _ in range(2):
        with served("up", "reference-controller") as bench:
            paths.add(bench.controller.path)
            bench.process.send_signal(number)
            assert bench.process.wait(PATIENCE) == 0
            assert bench.process.stderr.read() == ""
    (path,) = paths
    assert os.listdir(os.path.dirname(path)) == []


def test_verbose_shows_traffic_as_text_and_explains_silence():
    with served("up", "reference-psu", "--free-ports", "-v") as bench, Socket(bench.psu) as client:
        client.write(b"*IDN?\nVOLT 11\n\x1b[2JVOLT?")
        shown = ""
        while "terminator" not in shown:
            shown += bench.process.stderr.readline()
    assert rf"->  {PSU_IDENTITY}\n" in shown
    assert '-222,"Data out of range"' in shown
    assert "\x1b" not in shown


def test_a_busy_port_is_one_message_and_exit_2():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        result = otdp_sim("up", "--free-ports", "--link", f"psu=tcp://127.0.0.1:{busy.getsockname()[1]}")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "in use" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--record", "z.log.gz", "--", "true"], "write z.log, and gzip that"),
        (
            ["run", "--record", "a.jsonl.gz", "--", "true"],
            "a recording is not written gzipped; write a.jsonl",
        ),
        (["up", "missing.toml"], "missing.toml: cannot read it"),
        (["up", "--link", "psu"], "DEVICE=LINK"),
        (["up", "--link", "pus=pty:"], 'did you mean "psu"'),
        (["run", "true"], "after --"),
        (["run", "--", "no-such-program"], "cannot run no-such-program"),
    ],
)
def test_bad_usage_is_exit_2(arguments, message):
    result = otdp_sim(*arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_bench_file_in_virtual_time_needs_another_clock_to_be_served(tmp_path):
    (file := tmp_path / "bench.toml").write_text('clock = "virtual"\n[devices.psu]\nmodel = "reference-psu"')
    refused = otdp_sim("run", file, "--", "true")
    assert refused.returncode == 2
    assert "--clock stepped" in refused.stderr
    assert otdp_sim("run", file, "--clock", "stepped", "--", "true").returncode == 0


def test_run_hands_its_command_the_addresses_and_passes_on_its_status():
    script = "import json, os; print(json.dumps(dict(os.environ))); raise SystemExit(7)"
    result = otdp_sim("run", "--", sys.executable, "-c", script, "--seed")
    assert (result.returncode, result.stderr) == (7, "")
    variables = json.loads(result.stdout)
    devices = json.loads(variables["OTDP_SIM_JSON"])["devices"]
    assert variables["OTDP_SIM_PSU_PORT"] == str(devices["psu"]["port"]) != "5555"
    assert variables["OTDP_SIM_CAPTURE_DEVICE_PATH"] == devices["capture_device"]["path"]
    assert not os.path.lexists(devices["capture_device"]["path"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_run_passes_a_signal_on(number):
    command = [*OTDP_SIM, "run", "--", "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(PATIENCE) == 128 + number


def test_a_missing_runtime_folder_and_a_bare_port_each_name_the_remedy(monkeypatch, tmp_path):
    assert "write tcp://127.0.0.1:5025" in otdp_sim("up", "--link", "psu=5025").stderr
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "missing"))
    result = otdp_sim("run", "--", "true")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "set XDG_RUNTIME_DIR" in result.stderr
