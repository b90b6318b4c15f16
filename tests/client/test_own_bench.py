"""A program that makes a `Bench` of its own, without pytest's fixtures, is redirected while that is open."""

import socket

import pytest
import pyvisa

from tests.client.programs import isolated, output_of, python
from tests.clients import PATIENCE, PSU_IDENTITY, open_bus, open_port, open_visa


def run_alone(program):
    _, *command = python(program)
    return output_of(isolated(*command))


def test_each_library_and_a_child_reach_the_bench_and_no_hardware():
    program = r"""
        import gc, os, socket, subprocess, sys
        import can, pytest, pyvisa, serial
        from sims import Bench

        real_port = os.ttyname(os.openpty()[1])
        manager = pyvisa.ResourceManager("@py")
        names = {"psu": ["GPIB0::8::INSTR", "COM3", "tcp://supply.lab:5025"], "can_sensor": "can:can0"}
        Bench("reference-psu", "reference-can", known_as=names)  # Nothing keeps it.
        gc.collect()

        print(manager.open_resource("GPIB0::8::INSTR").query("*IDN?").strip())
        port = serial.Serial("COM3", timeout=30)
        port.write(b"*IDN?\n")
        print(port.readline().decode().strip())
        link = socket.create_connection(("supply.lab", 5025))
        link.sendall(b"*IDN?\n")
        print(link.makefile().readline().strip())
        child = "import pyvisa; print(pyvisa.ResourceManager().open_resource('GPIB::8').query('*IDN?'))"
        print(subprocess.check_output([sys.executable, "-c", child], text=True).strip())
        with can.Bus(interface="socketcan", channel="can0") as bus:
            assert bus.recv(30).arbitration_id == 0x1A2
        with pytest.raises(serial.SerialException, match="not on the bench"):
            serial.Serial(real_port)
    """
    assert run_alone(program) == [PSU_IDENTITY] * 4


def test_pyvisa_sim_keeps_a_name_that_the_bench_has_too(start):
    start("reference-psu", known_as={"psu": "GPIB0::8::INSTR"}, clock="virtual")
    with pyvisa.ResourceManager("@sim").open_resource("GPIB0::8::INSTR", write_termination="\n") as theirs:
        assert theirs.query("?IDN") == "LSG Serial #1234\n"  # This is in pyvisa-sim's default file.


def test_a_child_sees_each_bench_that_is_open_and_none_that_has_closed():
    program = r"""
        import subprocess, sys
        from sims import Bench

        child = "import pyvisa; print(*pyvisa.ResourceManager().list_resources('GPIB?*'))"
        first, *_ = [Bench("dmm", known_as={"dmm": f"GPIB::{n}"}) for n in (1, 2)]
        subprocess.run([sys.executable, "-c", child], check=True)
        first.close()
        subprocess.run([sys.executable, "-c", child], check=True)
    """
    assert run_alone(program) == ["GPIB0::1::INSTR GPIB0::2::INSTR", "GPIB0::2::INSTR"]


def test_the_links_of_a_bench_with_no_names_are_not_taken_for_hardware(start, closing):
    plain = start()
    supply = closing(open_visa(plain["psu"].endpoint))
    start(known_as={"psu": "GPIB::8", "controller": "COM3", "can_sensor": "can:can0"})
    assert supply.query("*IDN?") == PSU_IDENTITY
    assert closing(open_port(plain["controller"].endpoint)).is_open
    bus = closing(open_bus(plain["can_sensor"].endpoint))
    plain.advance(0.1)
    assert bus.recv(PATIENCE).arbitration_id == 0x1A2


def test_benches_may_close_in_any_order_and_leave_the_process_as_it_was():
    program = r"""
        import os
        import pytest, serial
        from sims import Bench

        before = dict(os.environ), dict(vars(serial.Serial))
        first = Bench("reference-psu", known_as={"psu": "COM3"})
        second = Bench("reference-psu", known_as={"psu": "COM4"})
        first.close()
        with pytest.raises(serial.SerialException, match="not on the bench, which has COM4"):
            serial.Serial("COM3")
        port = serial.Serial("COM4", timeout=30)
        port.write(b"*IDN?\n")
        print(port.readline().decode().strip())
        second.close()
        assert (dict(os.environ), dict(vars(serial.Serial))) == before
        serial.Serial(os.ttyname(os.openpty()[1]))
    """
    assert run_alone(program) == [PSU_IDENTITY]


def test_a_second_bench_that_allows_hardware_does_not_lift_the_refusal_of_the_first(start, closing):
    server = closing(socket.create_server(("127.0.0.1", 0)))
    name = f"TCPIP::127.0.0.1::{server.getsockname()[1]}::SOCKET"
    hardware = closing(pyvisa.ResourceManager("@py").open_resource(name))
    with (
        start("dmm", known_as={"dmm": "GPIB::8"}),
        start("dmm", known_as={"dmm": "GPIB::9"}, allow=["hardware"]),
        pytest.raises(pyvisa.errors.InvalidSession, match="would reach hardware"),
    ):
        hardware.write("OUTP ON")


def test_a_devices_own_port_may_be_named_on_localhost(start):
    port = start("reference-psu", known_as={"psu": "tcp://supply.invalid:5025"})["psu"].endpoint.port
    with pyvisa.ResourceManager().open_resource(f"TCPIP::localhost::{port}::SOCKET") as supply:
        supply.read_termination = "\n"
        assert supply.query("*IDN?") == PSU_IDENTITY
