"""A client whose rate, parity or data bits are not the line's, and what the verdict makes of it."""

import sys
import time

import pytest
import pyvisa
import serial
from pymodbus.client import ModbusSerialClient
from pymodbus.exceptions import ModbusIOException
from pyvisa.constants import Parity

from sims import Bench, ModelError
from tests.clients import otdp_sim

EVEN = "pty:?baud=9600&parity=even"
LINKS = [EVEN, "rfc2217://127.0.0.1:0?baud=9600&parity=even"]
UNIT = {"model": "modbus", "options": {"registers": [{"name": "a", "address": 40001, "value": 7}]}}


def supply(link, clock="auto", name="COM3"):
    return Bench("reference-psu", links={"psu": link}, known_as={"psu": name}, clock=clock)


def answers(port):
    port.write(b"OUTP?\n")
    return port.readline() == b"0\n"


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("frame", [{}, {"parity": "O"}, {"parity": "E", "bytesize": 7}], ids=str)
def test_pyserial_with_another_frame_is_not_understood(link, frame):
    with supply(link) as bench:
        with serial.Serial("COM3", 9600, timeout=1, **frame) as port:
            assert not answers(port)
        with pytest.raises(ModelError, match="not at 9600 baud, 8E1"):
            bench.check(finished=True)


def test_the_parity_may_be_set_after_the_port_is_opened():
    with supply(EVEN) as bench:
        with serial.Serial("COM3", 9600) as port:
            port.parity = "E"
            port.timeout = 1
            assert answers(port)
        bench.check(finished=True)


@pytest.mark.parametrize("link", ["pty:", "pty:?baud=9600"])
def test_a_pty_that_names_no_frame_takes_any(link):
    with supply(link) as bench:
        with serial.Serial("COM3", 9600, 7, "O", timeout=1) as port:
            assert answers(port)
        bench.check(finished=True)


def test_a_client_that_cannot_tell_its_frame_does_not_inherit_the_last_one():
    with supply(EVEN) as bench:
        with serial.Serial("COM3", 9600, timeout=1) as port:
            assert not answers(port)
        with serial.Serial(bench["psu"].endpoint.path, 9600, timeout=1) as port:
            assert answers(port)


@pytest.mark.parametrize(("parity", "status"), [("N", 1), ("E", 0)])
def test_a_command_in_another_process_is_held_to_the_frame(parity, status):
    program = f"import serial; serial.Serial('COM3', 9600, parity='{parity}').write(b'OUTP 1\\n')"
    wiring = "--link", f"psu={EVEN}", "--known-as", "psu=COM3", "--clock", "auto"
    result = otdp_sim("run", "reference-psu", *wiring, "--", sys.executable, "-c", program)
    assert result.returncode == status
    assert ("not at 9600 baud, 8E1" in result.stderr) == bool(status)


@pytest.mark.parametrize("clock", ["auto", "virtual"])
def test_pyvisa_is_held_to_the_frame(clock):
    with supply(EVEN, clock) as bench:
        with pyvisa.ResourceManager("@otdp").open_resource("COM3") as psu:
            with pytest.raises(pyvisa.VisaIOError, match="VI_ERROR_TMO"):
                psu.query("OUTP?")
            assert "not at 9600 baud, 8E1" in bench["psu"].traffic.log[1].data
            psu.parity = Parity.even
            psu.timeout = 500
            assert psu.query("OUTP?") == "0\n"
        bench.check(finished=True)


@pytest.mark.parametrize("clock", ["auto", "virtual"])
def test_a_gpib_name_has_no_frame_to_get_wrong(clock):
    with supply(EVEN, clock, "GPIB0::5::INSTR") as bench:
        with pyvisa.ResourceManager("@otdp").open_resource("GPIB0::5::INSTR") as psu:
            assert psu.query("OUTP?") == "0\n"
        bench.check(finished=True)


def test_opening_the_port_again_at_the_same_wrong_rate_forgives_nothing():
    with supply("pty:?baud=9600") as bench:
        with serial.Serial("COM3", 19200) as port:
            port.write(b"OUTP 1\n")
        time.sleep(1)
        serial.Serial("COM3", 19200).close()
        with pytest.raises(ModelError, match="check the baud rate"):
            bench.check(finished=True)


@pytest.mark.parametrize("link", LINKS)
def test_a_program_may_try_rates_on_one_open_port(link):
    with supply(link) as bench:
        with serial.Serial("COM3", parity="E", timeout=1) as port:
            for port.baudrate in (115200, 19200, 9600):
                assert answers(port) == (port.baudrate == 9600)
        bench.check(finished=True)


def test_garbage_that_overruns_the_device_is_forgiven_but_a_later_typo_is_not():
    with supply("pty:?baud=115200") as bench:
        with serial.Serial("COM3", 9600) as port:
            port.write(b"x" * 5000)
        with serial.Serial("COM3", 115200) as port:
            port.write(b"OUTPP 1\n")
        with pytest.raises(ModelError, match=r"error:\n  OUTPP 1  ->  -113.*\nIf that is intended"):
            bench.check(finished=True)


def test_commands_after_a_change_to_a_wrong_rate_fail_the_run():
    with supply("pty:?baud=9600") as bench:
        with serial.Serial("COM3", 9600, timeout=1) as port:
            assert answers(port)
            port.baudrate = 19200
            port.write(b"OUTP 1\n")
        with pytest.raises(ModelError, match="not at 9600 baud"):
            bench.check(finished=True)


def scan(parities):
    found = []
    for parity in parities:
        with ModbusSerialClient("COM3", baudrate=9600, parity=parity, timeout=1, retries=0) as client:
            try:
                found.append(client.read_holding_registers(0).registers)
            except ModbusIOException:
                found.append(None)
    return found


def test_a_modbus_client_that_never_finds_the_frame_fails_the_run():
    with Bench(devices={"unit": UNIT | {"link": EVEN, "known_as": "COM3"}}, clock="auto") as bench:
        assert scan("N") == [None]
        with pytest.raises(ModelError, match="not at 9600 baud, 8E1"):
            bench.check(finished=True)


def test_a_modbus_scan_may_go_on_past_the_right_frame():
    with Bench(devices={"unit": UNIT | {"link": EVEN, "known_as": "COM3"}}, clock="auto") as bench:
        assert scan("NEO") == [None, [7], None]
        bench.check(finished=True)
