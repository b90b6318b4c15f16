"""On the clock `auto`, as on a real port, a reply is not there until the program has waited for it."""

import time

import pytest
import serial


@pytest.mark.parametrize("link", ["pty:", "rfc2217://127.0.0.1:0"])
def test_a_read_that_does_not_wait_finds_no_reply(start, link):
    bench = start("reference-psu", links={"psu": link}, clock="auto")
    endpoint = bench["psu"].endpoint
    with serial.serial_for_url(endpoint.path or endpoint.url, timeout=1) as port:
        port.write(b"VOLT 5\nVOLT?\n")
        assert bench["psu"].get("voltage_setpoint") == 5
        assert port.read_all() == b""
        began = time.monotonic()
        assert port.readline() == b"5\n"
        assert time.monotonic() - began == pytest.approx(1e-6, abs=1e-7)
