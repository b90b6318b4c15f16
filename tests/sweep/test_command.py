"""`otdp-sim sweep` on programs whose fate under each fault is plain from their code."""

import json
import shlex
import signal
import socket
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.client.programs import isolated, python
from tests.clients import OTDP_SIM, PATIENCE, ROOT, otdp_sim

EXAMPLES = ROOT / "examples/sweep"
CONNECT = """
    import os, socket, time
    link = socket.create_connection(("127.0.0.1", int(os.environ["OTDP_SIM_PSU_PORT"])), timeout=2)
"""


def outcomes(result):
    return {
        (each["fault"], each["number"]): each["outcome"] for each in json.loads(result.stdout)["scenarios"]
    }


def sweep_example(name, *options):
    bench = EXAMPLES / "bench.toml"
    command = "--", sys.executable, EXAMPLES / name
    return isolated(
        *OTDP_SIM, "sweep", bench, "--require", "psu.output1 == 0", "--jobs", 2, *options, *command
    )


def test_both_bugs_of_the_example_are_found_and_can_be_repeated():
    result = sweep_example("hasty.py", "--fault", "late", "--fault", "disconnect")
    assert result.returncode == 1, result.stderr
    assert 'line 2 of the output is "2 V: 0.100 A", and not "2 V: 0.200 A"' in result.stdout
    assert "psu.output1 == 0 is false" in result.stdout
    repeat = shlex.split(result.stdout.rpartition("To repeat it: ")[2].splitlines()[0])
    again = isolated(*OTDP_SIM, *repeat[1:])
    assert (again.returncode, again.stdout.splitlines()[-1]) == (1, "1 scenario: 1 wrong")


def test_the_mended_example_passes(tmp_path):
    result = sweep_example("careful.py", "--json", "--junit", tmp_path / "sweep.xml")
    assert result.returncode == 0, result.stdout + result.stderr
    assert list(outcomes(result).values()) == ["recovered"] * 4 * 8
    assert len(ElementTree.parse(tmp_path / "sweep.xml").findall(".//testcase")) == 4 * 8


def test_a_program_that_gives_up_and_one_that_never_does():
    program = """
    link.sendall(b"VOLT?\\n")
    assert link.recv(99) == b"0\\n"
    link.settimeout(None)
    link.sendall(b"OUTP?\\n")
    while not link.recv(99).endswith(b"\\n"):
        time.sleep(10)
    """
    result = otdp_sim("sweep", "reference-psu", "--json", "--jobs", 2, *python(CONNECT + program))
    first = {(fault, 1): "noticed" for fault in ("drop", "late", "truncate", "disconnect")}
    second = {(fault, 2): "hung" for fault in ("drop", "truncate", "disconnect")}
    assert (result.returncode, outcomes(result)) == (1, first | second)


def test_a_models_own_fault_and_a_fault_with_settings():
    program = python(CONNECT + '    link.sendall(b"VOLT 5\\nOUTP?\\n"); link.recv(9)')
    faults = "--fault", "ignore_write", "--fault", "delay ms=1500"
    result = otdp_sim("sweep", "reference-psu", *faults, *program)
    assert "psu.voltage_setpoint ends as 0.0, and not 5.0" in result.stdout
    assert result.stdout.endswith("2 scenarios: 1 recovered, 1 wrong\n")


LOGGER = """
    import datetime
    def read():
        return float(b"".join(iter(lambda: link.recv(1), b"\\n")))
    def ask(query):
        link.sendall(query)
        try:
            return read()
        except TimeoutError:
            print("trying again", file=open("run.log", "a"))
            RECOVER
            link.sendall(query)
            return read()
    began = time.time()
    with open(FILE) as file:
        for volts in (2, 3):
            print(datetime.datetime.now(), time.time() - began, ask(b"VOLT %d;VOLT?\\n" % volts), file=file)
            time.sleep(1)
"""


@pytest.mark.parametrize(
    ("file", "recover", "outcome"),
    [
        ('"data.csv", "w"', "pass", "wrong"),
        ('"data.csv", "a"', "pass", "wrong"),
        ('f"{os.getpid()}.csv", "w"', "read()", "recovered"),
    ],
)
def test_a_shifted_reading_is_found_in_a_file_and_a_later_time_stamp_is_not(tmp_path, file, recover, outcome):
    program = python(CONNECT + LOGGER.replace("FILE", file).replace("RECOVER", recover))
    result = otdp_sim("sweep", "reference-psu", "--json", "--only", "psu:late:1", *program, cwd=tmp_path)
    assert outcomes(result) == {("late", 1): outcome}, result.stderr


def test_a_bench_with_a_plant_is_swept(tmp_path):
    (bench := tmp_path / "bench.toml").write_text(
        """
        [devices.psu]
        model = "reference-psu"
        [devices.oven]
        model = "plant"
        values.temperature = { signal = "integrate", start = 20, rate = "psu.voltage_measured" }
        """
    )
    program = python(
        CONNECT
        + """
    link.sendall(b"VOLT 5;:OUTP 1;*OPC?\\n")
    link.recv(9)
    time.sleep(1)
    link.sendall(b"OUTP 0\\n")
    """
    )
    options = "--json", "--fault", "drop", "--require", "psu.voltage_measured == 0"
    assert outcomes(otdp_sim("sweep", bench, *options, *program, cwd=tmp_path)) == {("drop", 1): "unsafe"}


def test_runs_that_disagree_are_refused_with_the_difference():
    result = otdp_sim("sweep", "reference-psu", *python("import os; print(os.getpid())"))
    assert result.returncode == 2
    assert "two runs without faults disagree" in result.stderr
    assert "line 1 of the output is" in result.stderr


def test_a_program_that_fails_already_is_shown():
    result = otdp_sim("sweep", "reference-psu", *python("raise KeyError('oops')"))
    assert result.returncode == 1
    assert "fails without any fault" in result.stderr
    assert "KeyError: 'oops'" in result.stderr


def test_a_sweep_with_nothing_to_try_does_not_pass():
    assert otdp_sim("sweep", "reference-psu", *python("pass")).returncode == 2
    result = otdp_sim("sweep", "reference-psu", "--fault", "dorp", *python("pass"))
    assert (result.returncode, 'no device takes the fault "dorp"' in result.stderr) == (2, True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("ending", ["by itself", "SIGTERM"])
def test_no_process_is_left_behind(ending):
    """The program's child inherits a connection to this test, which closes only when both have ended."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        program = f"""
            import socket, subprocess, sys
            line = socket.create_connection({server.getsockname()})
            child = subprocess.Popen([sys.executable, "-Ic", "import os; os.read(0, 1)"], stdin=line)
            line.sendall(b"!")
            if {ending == "SIGTERM"}:
                child.wait()
        """
        command = [*OTDP_SIM, "sweep", "reference-psu", *python(program)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as sweep, server.accept()[0] as line:
            line.settimeout(PATIENCE)
            assert line.recv(1) == b"!"
            if ending == "SIGTERM":
                sweep.send_signal(signal.SIGTERM)
            assert line.recv(1) == b""
