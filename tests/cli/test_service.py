"""A bench for drivers in other languages: detached, at a chosen address, and stopped from outside."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from sims import Bench
from sims.files.registry import running
from tests.clients import OTDP_SIM, PATIENCE, PSU_IDENTITY, ROOT, Socket, ask, cli, need, otdp_sim, served

FRAGILE = """
from virtual_bus import LineDevice, command

class Fragile(LineDevice):
    @command("BREAK")
    def snap(self):
        raise ValueError("snapped")

    @command("OK?")
    def ok(self):
        return "yes"
"""


@pytest.fixture(autouse=True)
def on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def detached(runtime_directory):
    """Starts a detached bench. One that a test leaves running is ended."""
    benches = []

    def detached(*arguments, **settings):
        result = otdp_sim("up", "--detach", "--json", "--free-ports", *arguments, **settings)
        assert result.returncode == 0, result.stderr
        pid, log = re.search(r"process (\d+), and logs to (.*)\. otdp-sim down", result.stderr).groups()
        benches.append(SimpleNamespace(pid=int(pid), log=Path(log), **json.loads(result.stdout)))
        return benches[-1]

    yield detached
    for bench in benches:
        if bench.control in running():
            os.kill(bench.pid, signal.SIGKILL)


def left_in(runtime_directory):
    return sorted(path.name for path in Path(runtime_directory).glob("*/*"))


def isolated(script, **variables):
    """Runs a shell script in a network namespace, where every address is local."""
    need("curl")
    enter = "import os, sys, virtual_bus.system.namespace as n; n.isolate(); os.execvp('sh', sys.argv[1:])"
    command = [sys.executable, "-c", enter, "sh", "-ec", script]
    environment = os.environ | {"no_proxy": "*"} | variables
    return subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE, env=environment)


def test_a_shell_script_starts_a_bench_drives_it_with_curl_and_stops_it():
    need("curl")
    result = subprocess.run(
        ["sh", ROOT / "examples/service.sh"], capture_output=True, text=True, timeout=4 * PATIENCE
    )
    assert result.returncode == 0, result.stderr
    health, _, _, advanced, measured = map(json.loads, result.stdout.splitlines())
    assert (health, advanced, measured["value"]) == ({"status": "ok"}, {"now": 1.5}, 3)
    assert running() == []


def test_detach_returns_when_ready_and_down_when_all_is_let_go(tmp_path):
    (tmp_path / "sims.py").write_text("raise SystemExit('a file of the user, which is not ours')")
    program = [Path(sys.executable).with_name("otdp-sim"), "up", "-d", "--free-ports", "--record", "a.jsonl"]
    table = subprocess.run(program, capture_output=True, text=True, timeout=PATIENCE, cwd=tmp_path)
    try:
        port = int(re.search(r"psu +reference-psu +tcp://127.0.0.1:(\d+)", table.stdout)[1])
        with Socket(SimpleNamespace(host="127.0.0.1", port=port)) as client:
            assert ask(client, "*IDN?") == PSU_IDENTITY
        (control,) = running()
    finally:
        result = cli("down")
    assert (result.exit_code, result.output, running()) == (0, "", [])
    for free in (port, urlsplit(control).port):
        socket.create_server(("127.0.0.1", free)).close()
    assert json.loads((tmp_path / "a.jsonl").read_text().splitlines()[-1])["end"] is True
    assert "Ctrl-C" not in table.stderr
    assert "no bench is running" in cli("down").stderr


def test_a_detached_bench_has_left_the_terminals_session(detached):
    bench = detached("reference-psu")
    assert os.getsid(bench.pid) == bench.pid


def test_a_failed_start_is_the_same_with_detach(runtime_directory):
    plain, result = (otdp_sim("up", "missing.toml", *flag) for flag in ([], ["--detach"]))
    assert (result.returncode, result.stdout, result.stderr) == (2, "", plain.stderr)
    assert left_in(runtime_directory) == []


def test_a_failed_model_shows_in_the_log_and_in_the_status_of_down(detached, tmp_path):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    bench = detached(f"{tmp_path}/fragile.py:Fragile")
    with Socket(SimpleNamespace(**bench.devices["fragile"])) as client:
        assert ask(client, "BREAK\nOK?") == "yes"
    result = cli("down")
    assert (result.exit_code, result.stderr) == (
        1,
        "Error: the model of fragile raised ValueError: snapped\n",
    )
    assert 'raise ValueError("snapped")' in bench.log.read_text()


def test_down_stops_a_bench_in_the_foreground_and_the_command_of_run():
    with served("up", "--free-ports") as bench:
        assert cli("down").exit_code == 0
        assert (bench.process.wait(PATIENCE), bench.process.stderr.read()) == (0, "")
    command = [*OTDP_SIM, "run", "--", "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert cli("down").exit_code == 0
        assert process.wait(PATIENCE) == 128 + signal.SIGTERM


def test_the_commands_give_the_token(detached, monkeypatch):
    monkeypatch.setenv("OTDP_SIM_TOKEN", "s3cret\n")
    detached("reference-psu")
    for wrong, message in [("", "needs a bearer token"), ("s3cre", "not the bench's token"), ("é", "ASCII")]:
        monkeypatch.setenv("OTDP_SIM_TOKEN", wrong)
        result = cli("down")
        assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
        assert message in result.stderr
    monkeypatch.setenv("OTDP_SIM_TOKEN", "s3cret")
    assert cli("get", "psu.voltage_setpoint").stdout == "0.0\n"
    assert cli("down").exit_code == 0


@pytest.mark.parametrize(
    ("option", "given", "message"),
    [
        ("--listen", "5550", "expected HOST:PORT"),
        ("--listen", "127.0.0.1:65536", "expected HOST:PORT"),
        ("--listen", "127.0.0.1:BUSY", "Address already in use"),
        ("--bind", "127.0.0.1:5555", "a host with no port"),
    ],
)
def test_a_bad_address_is_refused_before_a_recording_is_begun(option, given, message, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        given = given.replace("BUSY", str(busy.getsockname()[1]))
        result = otdp_sim("up", "--free-ports", option, given, "--record", tmp_path / "a.jsonl")
    assert (result.returncode, result.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert message in result.stderr


@pytest.mark.parametrize("address", ["0.0.0.0:5550", "192.0.2.1:5550", "[::]:5550", "0:5550"])
def test_a_control_address_beyond_loopback_needs_a_token(address):
    result = isolated(f"otdp-sim run --listen '{address}' -- true", OTDP_SIM_TOKEN=" ")
    assert result.returncode == 2
    assert "set OTDP_SIM_TOKEN" in result.stderr


def test_beyond_loopback_the_guards_stay():
    script = """
        otdp-sim up --detach --json --bind 192.0.2.7 --listen 0.0.0.0:8000
        trap 'otdp-sim down' EXIT
        code() { curl -s -o /dev/null -w '%{http_code} ' "$@" http://192.0.2.1:8000/api/v1/health; }
        code
        code --oauth2-bearer s3cret
        code --oauth2-bearer s3cret -H 'Host: example.invalid:8000'
        code --oauth2-bearer s3cret -H 'Origin: http://192.0.2.2:8000'
        otdp-sim get psu.voltage_setpoint --control 192.0.2.1:8000
        python -c 'if 1:
            import socket
            print([socket.socket().connect_ex((host, 5555)) == 0 for host in ("192.0.2.7", "127.0.0.1")])'
    """
    result = isolated(script, OTDP_SIM_TOKEN="s3cret")
    assert result.returncode == 0, result.stderr
    line, codes, reached = result.stdout.splitlines()
    assert (codes, reached) == ("401 200 403 403 0.0", "[True, False]")
    addresses = json.loads(line)
    assert addresses["control"] == "http://127.0.0.1:8000"
    assert addresses["devices"]["can_sensor"]["url"].startswith("slcan://192.0.2.7:")


def test_bind_moves_every_network_link_that_names_no_host(start):
    devices = {
        "default": {"model": "reference-psu"},
        "implied": {"model": "reference-psu", "known_as": "GPIB0::5::INSTR"},
        "hostless": {"model": "reference-psu", "link": "udp://:0"},
        "can": {"model": "reference-can"},
        "named": {"model": "reference-psu", "link": "tcp://127.0.0.1:0"},
    }
    bench = start(devices=devices, bind="127.0.0.2")
    assert [urlsplit(bench[name].endpoint.url).hostname for name in bench] == ["127.0.0.2"] * 4 + [
        "127.0.0.1"
    ]
    with Socket(bench["default"].endpoint) as client:
        assert ask(client, "*IDN?") == PSU_IDENTITY


@pytest.mark.parametrize("stubborn", ["", "trap '' TERM;"], ids=["meek", "stubborn"])
def test_after_a_sigkill_the_command_ends_and_the_next_bench_sweeps_up(stubborn, runtime_directory):
    command = [*OTDP_SIM, "run", "--", "sh", "-c", f"{stubborn} otdp-sim advance 0; echo $$; exec sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        pid = int(process.stdout.readline())
        process.kill()
        try:
            process.communicate(timeout=PATIENCE)  # The command holds the pipe for as long as it lives.
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise
    assert len(left_in(runtime_directory)) == 4  # Two ptys, the control address and the file of addresses.
    assert otdp_sim("run", "reference-psu", "--", "true").returncode == 0
    assert left_in(runtime_directory) == []


def test_a_sweep_takes_only_what_dead_benches_have_left(detached, runtime_directory):
    living = detached()
    theirs = left_in(runtime_directory)
    with served("up", "--free-ports") as killed:
        killed.process.kill()
    Bench("reference-controller").close()
    assert not os.path.lexists(killed.controller.path)
    stopped = detached("reference-psu")
    assert cli("down", "--control", stopped.control).exit_code == 0
    with served("up", "--free-ports"):
        pass
    assert left_in(runtime_directory) == theirs
    assert living.log.name in theirs
