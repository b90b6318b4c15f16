"""Names that a device's own link cannot serve, and `--isolate` together with a redirected Python."""

import subprocess

import pytest

from tests.client.programs import isolated, output_of, python, run
from tests.clients import OTDP_SIM, PATIENCE, PSU_IDENTITY, need

SOCKET = "--known-as", "psu=tcp://supply.test:5025"


def with_isolate(command, *arguments):
    output_of(isolated("/bin/true"))  # This skips the test where there are no user namespaces.
    words = [*OTDP_SIM, command, "--isolate", *map(str, arguments)]
    return output_of(subprocess.run(words, capture_output=True, text=True, timeout=4 * PATIENCE))


@pytest.mark.parametrize("clock", ["real", "auto"])
def test_one_device_is_reached_by_visa_pyserial_and_a_socket(clock):
    program = r"""
        import pyvisa, serial, socket
        supply = pyvisa.ResourceManager().open_resource("GPIB0::8::INSTR")
        supply.write("VOLT 2")
        with serial.Serial("COM3", timeout=30) as port:
            port.write(b"VOLT?\nVOLT 3\nVOLT?\n")
            print(float(port.readline()), float(port.readline()))
        with socket.create_connection(("supply.test", 5025)) as link:
            link.sendall(b"VOLT?\n")
            print(float(link.makefile().readline()))
    """
    names = *SOCKET, "--known-as", "psu=COM3", "--known-as", "psu=GPIB0::8::INSTR"
    assert output_of(run("reference-psu", "--clock", clock, *names, *python(program))) == ["2.0 3.0", "3.0"]


def test_an_address_that_python_has_resolved_works_in_c():
    need("socat")
    program = r"""
        import socket, subprocess
        address = socket.gethostbyname("supply.test")
        subprocess.run(["socat", "-", f"TCP:{address}:5025"], input=b"*IDN?\n", check=True)
    """
    others = "--known-as", "psu=TCPIP::first.test::INSTR", "--known-as", "psu=tcp://127.77.0.2:5025"
    assert with_isolate("run", "reference-psu", *others, *SOCKET, *python(program)) == [PSU_IDENTITY]


def test_an_isolated_python_follows_the_clock_auto():
    program = r"""
        import socket, time
        with socket.create_connection(("supply.test", 5025)) as link:
            time.sleep(3600)
            link.sendall(b"*IDN?\n")
            print(link.makefile().readline().strip(), time.gmtime().tm_hour)
    """
    lines = with_isolate("run", "reference-psu", "--clock", "auto", *SOCKET, *python(program))
    assert lines == [f"{PSU_IDENTITY} 1"]


def test_an_isolated_replay_answers_at_the_recorded_name(tmp_path):
    need("socat")
    ask = "--", "sh", "-c", "echo '*IDN?' | socat - TCP:supply.test:5025"
    file = tmp_path / "supply.jsonl"
    assert with_isolate("run", "reference-psu", *SOCKET, "--record", file, *ask) == [PSU_IDENTITY]
    assert with_isolate("replay", file, *ask) == [PSU_IDENTITY]
