"""pyserial's `flush` returns once the last stop bit has left, as on a real port."""

import time

import pytest
import serial
import serial.rs485

from sims import Bench


def supply(link):
    return Bench("reference-psu", links={"psu": link}, known_as={"psu": "COM3"}, clock="auto")


@pytest.mark.parametrize("link", ["pty:", "rfc2217://127.0.0.1:0"])
def test_flush_waits_for_what_is_still_on_a_paced_line(link):
    with supply(f"{link}?baud=9600&parity=even") as bench, serial.Serial("COM3", 9600, parity="E") as port:
        began = time.monotonic()
        port.write(b"VOLT 5".ljust(95))
        time.sleep(0.05)
        port.write(b"\n")
        port.flush()
        assert bench["psu"].get("voltage_setpoint") == 5
        port.flush()
        assert time.monotonic() - began == pytest.approx(96 * 11 / 9600, abs=1e-5)


def test_an_rs485_port_turns_round_after_its_request_and_before_the_reply():
    with supply("pty:?baud=9600"), serial.rs485.RS485("COM3", 9600, timeout=1) as port:
        port.rs485_mode = serial.rs485.RS485Settings()
        began = time.monotonic()
        port.write(b"OUTP?\n")
        assert time.monotonic() - began == pytest.approx(6 * 10 / 9600, abs=1e-5)
        port.reset_input_buffer()
        assert port.readline() == b"0\n"


def test_flush_takes_no_time_on_a_link_without_settings():
    with supply("pty:"), serial.Serial("COM3", 300) as port:
        began = time.monotonic()
        port.write(b"VOLT 5\n")
        port.flush()
        assert time.monotonic() == began
