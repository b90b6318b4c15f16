"""The switch matrix."""

import socket

import pytest
from pymeasure.instruments.keithley import Keithley2750

from tests.clients import PATIENCE
from tests.instruments.remote import Remote, drive


@pytest.fixture
def switch(start, closing):
    switch = Remote(start("switch-matrix"), "switch", closing)
    switch.tell("ROUT:CLOS (@101,102)", after_s=0.005)
    return switch


def test_the_keithley_2750_driver_closes_and_opens_relays(start, closing):
    driver = drive(Keithley2750, start("switch-matrix", clock="real")["switch"], closing)
    for relay in (548, 101, 217):
        driver.close(relay)
    assert driver.closed_channels == [101, 217, 548]
    driver.open(217)
    assert driver.closed_channels == [101, 548]
    driver.open(548)  # The driver makes a list only of an answer that has a comma.
    assert driver.closed_channels == "(@101)"
    driver.open_all()
    assert (driver.closed_channels, driver.check_errors()) == ("(@)", [])


def test_it_breaks_before_it_makes(switch):
    switch.visa.write("ROUT:CLOS (@102,103)")
    switch.bench.advance(0.004)
    assert switch.device.get("closed") == [102]
    assert switch.ask("ROUT:CLOS:STAT? (@101:103)", after_s=0.006) == "0,1,1"
    assert switch.ask("*RST;ROUT:CLOS?") == "(@)"


@pytest.mark.parametrize("relays", ["103,149", "601", ""])
def test_an_unknown_relay_moves_nothing(switch, relays):
    assert switch.ask(f"ROUT:CLOS (@{relays});CLOS?", -222) == "(@101,102)"


@pytest.mark.parametrize(
    ("fault", "closed", "errors"),
    [
        ("forbidden_path", "101,102", [-221]),
        ("ignore_write", "101,102", []),
        ("stuck_contact", "202", []),
        ("failed_break", "101,201,202", []),
        ("partial_make", "201", [-240]),
    ],
)
def test_faults(switch, fault, closed, errors):
    switch.device.inject(fault)
    assert switch.ask("ROUT:CLOS (@201,202);CLOS?", *errors, after_s=0.01) == f"(@{closed})"


def test_someone_closes_a_relay_at_the_front_panel(switch):
    switch.device.inject("front_panel", times=1)
    assert switch.ask("ROUT:CLOS?") == "(@101,102,103)"


def test_control_is_lost_half_way(switch, closing):
    switch.device.inject("lost_control")
    client = closing(
        socket.create_connection((switch.device.endpoint.host, switch.device.endpoint.port), PATIENCE)
    )
    client.sendall(b"ROUT:CLOS (@201,202);*OPC?\n")
    assert client.recv(100) == b""
    assert switch.ask("ROUT:CLOS?") == "(@201)"
