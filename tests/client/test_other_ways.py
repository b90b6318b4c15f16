"""A program that takes a way which is not redirected is stopped short of the real instrument."""

import sys

from tests.client.programs import isolated, output_of, python, run
from tests.clients import PSU_IDENTITY


def test_a_serial_port_cannot_be_opened_as_a_file(tmp_path):
    (real := tmp_path / "ttyReal").touch()
    program = f"""
        import io, os, pathlib, pytest
        for opener in (open, io.FileIO, pathlib.Path.read_bytes, lambda path: os.open(path, os.O_RDWR)):
            with pytest.raises(OSError, match="is on the bench, but is not a file there"):
                opener(pathlib.Path({str(real)!r}))
        with pytest.raises(FileNotFoundError, match="/dev/ttyUSB987 is not on the bench"):
            open("/dev/ttyUSB987")
        open(os.devnull).close()
        port = os.open(os.environ["OTDP_SIM_PSU_PATH"], os.O_RDWR | os.O_NOCTTY)
        os.write(port, b"*IDN?\\n")
        print(io.FileIO(port).readline().decode().strip())
    """
    assert output_of(run("reference-psu", "--known-as", f"psu={real}", *python(program))) == [PSU_IDENTITY]


def test_a_socket_cannot_reach_the_host_of_a_visa_name():
    program = """
        import socket, pytest, pyvisa
        for host in ("192.0.2.7", "supply.test"):
            with pytest.raises(ConnectionRefusedError, match=f"tcp://{host}:111 would reach the real TCPIP"):
                socket.create_connection((host, 111))
        print(pyvisa.ResourceManager().open_resource("TCPIP::supply.test::INSTR").query("*IDN?").strip())
    """
    names = "--known-as", "psu=TCPIP::192.0.2.7,1024::INSTR", "--known-as", "psu=TCPIP::supply.test::INSTR"
    assert output_of(run("reference-psu", *names, *python(program))) == [PSU_IDENTITY]


def test_under_isolation_the_same_ways_lead_to_the_bench():
    program = """
        import os, socket
        socket.create_connection(("supply.test", 111)).close()
        os.close(os.open("/dev/ttyUSB987", os.O_RDWR | os.O_NOCTTY))
    """
    names = "--known-as", "psu=TCPIP::supply.test::INSTR", "--known-as", "psu=/dev/ttyUSB987"
    assert output_of(run("reference-psu", "--isolate", *names, *python(program))) == []


def test_a_socket_that_was_connected_before_the_test_refuses_to_send(tmp_path):
    (file := tmp_path / "test_user.py").write_text("""
import socket, pytest

instrument = socket.create_server(("127.0.0.2", 5025))
database = socket.create_server(("127.0.0.3", 5432))
early = socket.create_connection(instrument.getsockname())
unrelated = socket.create_connection(database.getsockname())

def named(name):
    return pytest.param(name, marks=pytest.mark.sim_bench("reference-psu", known_as=dict(psu=name)))

NAMES = "tcp://127.0.0.2:5025", "tcp://127.0.0.2:23", "tcp://supply.test:5025", "TCPIP::127.0.0.2::INSTR"

@pytest.mark.parametrize("name", list(map(named, NAMES)))
def test_during(name):
    for send in (early.send, early.sendall, lambda data: early.sendmsg([data])):
        with pytest.raises(ConnectionRefusedError, match="127.0.0.2:5025 was opened before the test"):
            send(b"OUTP ON")
    unrelated.sendall(b"query")

def test_after():
    early.sendall(b"after")
    assert instrument.accept()[0].recv(100) == b"after"
""")
    assert "5 passed" in output_of(isolated(sys.executable, "-m", "pytest", "-q", file))[-1]
