"""`run --isolate`, as a user other than root. The addresses are those reserved for documentation."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.clients import NOBODY, OTDP_SIM, PATIENCE, PSU_IDENTITY, as_ordinary_user, cli, need, otdp_sim

RACK = """
[devices.left]
model = "reference-psu"
link = "{}"
values = {{ voltage_setpoint = 1 }}

[devices.right]
model = "reference-psu"
link = "{}"
values = {{ voltage_setpoint = 2 }}
"""
PORTMAPPED = RACK.format("vxi11://192.0.2.50", "vxi11://198.51.100.7")


def python(script):
    return [sys.executable, "-c", script]


@pytest.fixture
def command(tmp_path):
    def command(*inner, bench=PORTMAPPED, options=(), before=()):
        (tmp_path / "bench.toml").write_text(bench)
        run = [*OTDP_SIM, "run", "bench.toml", "--isolate", *options]
        return [*as_ordinary_user(tmp_path), *before, *run, "--", *inner]

    return command


@pytest.fixture
def isolated(command):
    def isolated(*inner, **settings):
        result = subprocess.run(command(*inner, **settings), capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return isolated


def test_a_script_with_fixed_addresses_runs_and_is_recorded(isolated, tmp_path):
    script = r"""
import socket
for address in ("192.0.2.50", 5025), ("2001:db8::5", 23):
    with socket.create_connection(address) as supply:
        supply.sendall(b"VOLT?\n")
        print(float(supply.makefile().readline()))
"""
    bench = RACK.format("tcp://192.0.2.50:5025", "tcp://[2001:db8::5]:23")
    assert isolated(*python(script), bench=bench, options=["--record", "out.jsonl"]) == ["1.0", "2.0"]
    assert (tmp_path / "out.jsonl").read_text().count("VOLT?") == 2
    assert (tmp_path / "out.jsonl").stat().st_uid == (os.getuid() or NOBODY)


def test_python_vxi11_and_pyvisa_find_each_instrument_through_its_portmapper(isolated):
    script = """
import pyvisa, vxi11
for host in "192.0.2.50", "198.51.100.7":
    print(float(vxi11.Instrument(host).ask("VOLT?")))
    print(float(pyvisa.ResourceManager("@py").open_resource(f"TCPIP::{host}::INSTR").query("VOLT?")))
"""
    assert isolated(*python(script)) == ["1.0", "1.0", "2.0", "2.0"]


def test_lxi_finds_each_instrument_through_its_portmapper(isolated):
    need("lxi")
    replies = isolated("sh", "-ec", "lxi scpi -a 192.0.2.50 'VOLT?'; lxi scpi -a 198.51.100.7 'VOLT?'")
    assert list(map(float, replies)) == [1, 2]


def test_nothing_outside_can_be_reached(isolated):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        script = f"""
import errno, socket
print(errno.errorcode[socket.socket().connect_ex({outside.getsockname()})])
print(open("/proc/net/route").readlines()[1:])
"""
        assert isolated(*python(script)) == ["ECONNREFUSED", "[]"]


def test_the_command_runs_as_the_user_and_with_no_capabilities(isolated):
    user, capabilities = isolated("sh", "-c", "id -u; grep CapPrm /proc/self/status")
    assert int(user) == (os.getuid() or NOBODY)
    assert int(capabilities.split()[1], 16) == 0


def test_ptys_and_the_control_commands_work_inside(isolated):
    script = rf"""
import os, serial, subprocess
del os.environ["OTDP_SIM_CONTROL"]
subprocess.run({OTDP_SIM} + ["set", "left.voltage_setpoint", "7"], check=True, stdout=subprocess.DEVNULL)
with serial.Serial(os.environ["OTDP_SIM_LEFT_PATH"]) as port:
    port.write(b"*IDN?\nVOLT?\n")
    print(port.readline().decode(), float(port.readline()), sep="")
"""
    assert isolated(*python(script), bench=RACK.format("pty:", "pty:")) == [PSU_IDENTITY, "7.0"]


def test_a_signal_reaches_the_command_and_its_status_comes_back(command):
    script = "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen(command("sh", "-c", script), stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 42


def test_control_commands_outside_do_not_count_an_isolated_bench():
    command = [*OTDP_SIM, "run", "reference-psu", "--isolate", "--json", "--", "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["control"]
        assert "no bench is running" in cli("status").stderr


def test_it_does_not_take_the_pty_of_a_bench_outside(start, tmp_path):
    link = f"pty:{tmp_path}/port"
    start("reference-psu", links={"psu": link})
    result = otdp_sim("run", "reference-psu", "--isolate", "--link", f"psu={link}", "--", "true")
    assert "belongs to a running bench" in result.stderr
    assert (tmp_path / "port").exists()


def test_where_namespaces_are_forbidden_it_gives_the_remedy_and_runs_nothing(command, tmp_path):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --bounding-set=-all "$@"'
    before = ["unshare", "--map-root-user", "sh", "-ec", forbid, "sh"]
    result = subprocess.run(command("touch", "ran", before=before), capture_output=True, text=True)
    assert result.returncode == 2
    assert "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0" in result.stderr
    assert not (tmp_path / "ran").exists()
