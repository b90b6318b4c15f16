"""Each Python of a COMMAND or a test is redirected, or is stopped short of the hardware."""

import sys
from pathlib import Path

import pytest
import serial

from tests.client.programs import isolated, output_of, python, run
from tests.clients import PSU_IDENTITY

BENCH = "reference-psu", "--known-as", "psu=COM3", "--known-as", "psu=tcp://supply.test:5025"
ASK = r"""
import serial
port = serial.Serial("COM3", timeout=30)
port.write(b"*IDN?\n")
print(port.readline().decode().strip())
"""


def test_children_are_redirected_whatever_their_options_and_environment(tmp_path):
    (tmp_path / "ask.py").write_text(ASK)
    (script := tmp_path / "tool").write_text(f"#!{sys.executable} -E\n{ASK}")
    script.chmod(0o755)
    program = f"""
        import subprocess, sys
        subprocess.run([sys.executable, "-uEm", "ask"], cwd={str(tmp_path)!r}, check=True)
        subprocess.run([sys.executable, {str(script)!r}], env={{"PYTHONPATH": "src"}}, check=True)
        subprocess.run([{str(script)!r}], check=True)
    """
    assert output_of(run(*BENCH, *python(program, "-I"))) == [PSU_IDENTITY] * 3


@pytest.mark.parametrize("start", ['PYTHONPATH=src "$0"', '"$0" -I', '"$0" -E'])
def test_a_python_that_a_shell_starts_is_redirected_without_our_pythonpath(start):
    result = run(*BENCH, "--", "sh", "-c", f'{start} -c "$1"', sys.executable, ASK)
    assert output_of(result) == [PSU_IDENTITY]


@pytest.mark.parametrize(
    "runner",
    [["env", "-i"], ["env", "-u", "HOME", "-", "PYTHONPATH=src"], ["nice", "env", "--ignore-environment"]],
)
def test_a_python_is_redirected_though_env_empties_its_environment(runner):
    program = f"""
        import subprocess, sys
        subprocess.run([*{runner}, "/bin/sh", "-c", '"$0" -c "$1"', sys.executable, {ASK!r}], check=True)
    """
    assert output_of(run(*BENCH, "--", *runner, *python(program)[1:])) == [PSU_IDENTITY]


@pytest.mark.parametrize("options", [[], ["-I"]])
def test_the_hook_runs_once_and_leaves_the_path_clean(options):
    program = """
        import sys
        from sims.client.directory import ACTIVE
        print(len(ACTIVE), [entry for entry in sys.path if entry.endswith("hook")])
    """
    assert output_of(run(*BENCH, *python(program, *options))) == ["1 []"]


def test_a_bench_with_no_names_leaves_child_processes_alone(sim_bench):
    program = "import sys; print('otdp_sim_hook' in sys.modules)"
    assert output_of(isolated(sys.executable, "-c", program)) == ["False"]


def test_the_users_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'theirs'")
    program = "import sitecustomize; print(sitecustomize.MARK)" + ASK
    assert output_of(run(*BENCH, *python(program), PYTHONPATH=str(tmp_path))) == ["theirs", PSU_IDENTITY]


@pytest.mark.parametrize(
    "use", ["import serial", "import socket; socket.create_connection(('supply.test', 5025))"]
)
def test_a_python_without_otdp_sim_runs_until_it_would_reach_hardware(use):
    program = f"""
        import sys
        sys.path.append({str(Path(serial.__file__).parents[1])!r})
        print("started")
        try:
            {use}
        finally:
            print("ran on")
    """
    result = run(*BENCH, *python(program, "-IS"))
    assert (result.returncode, result.stdout) == (2, "started\n")
    assert "cannot import otdp-sim" in result.stderr


def test_a_test_redirects_what_was_imported_before_it_and_leaves_nothing_behind(tmp_path):
    (file := tmp_path / "test_user.py").write_text(rf"""
import os, socket, subprocess, sys
from socket import gethostbyname
import can, pytest, pyvisa, serial, sims.bench
from can import Bus, detect_available_configs
from can.interfaces.socketcan import SocketcanBus
from serial import Serial
from serial.tools.list_ports import comports

def state():
    owners = Serial, socket.socket, can.BusABC, SocketcanBus, subprocess.Popen, pyvisa.ResourceManager
    functions = comports, gethostbyname, detect_available_configs, can.interface._get_class_for_interface
    return [dict(vars(each)) for each in owners], functions, sys.meta_path[:], os.environ.get("PYTHONPATH")

far, near = os.openpty()
early = Serial(os.ttyname(near))
kept = []

def test_before():
    kept.append(state())

@pytest.mark.sim_bench(known_as=dict(psu=["COM3", "tcp://supply.test:5025"], can_sensor="can:"))
def test_during():
    assert [port.device for port in comports()] == ["COM3"]
    assert detect_available_configs() == [dict(interface="otdp", channel="can0")]
    kept.append(Serial("COM3"))
    socket.create_connection((gethostbyname("supply.test"), 5025)).close()
    assert Bus("any", "pcan").recv(30) and SocketcanBus("can5").recv(30)
    assert subprocess.check_output([sys.executable, "-c", {ASK!r}], text=True) == "{PSU_IDENTITY}\n"
    with pytest.raises(serial.SerialException, match="opened before the test"):
        early.write(b"during")

def test_after():
    assert state() == kept[0]
    assert not kept[1].is_open
    early.write(b"after")
    assert os.read(far, 100) == b"after"
""")
    assert "3 passed" in output_of(isolated(sys.executable, "-m", "pytest", "-q", file))[-1]
