"""The embedded controller."""

import pytest

from tests.instruments.remote import Remote


@pytest.fixture
def board(start, closing):
    board = Remote(start("embedded-controller", values={"board": {"temperature": 300}}), "board", closing)
    board.tell("CONT:LED ON;FAN 40", after_s=2)
    assert board.ask("TEL?") == '"1.0",1,1,2,3.3,300,1200,40,1'
    board.bench.advance(1)
    return board


def test_a_record_follows_the_sensors_and_the_controls(board):
    board.device.set("supply", 3.1)
    assert board.ask("CONT:LED OFF;FAN 101;FAN?;LED?", -222) == "40;0"
    assert board.ask("TEL?") == '"1.0",1,2,3,3.1,300,1200,40,0'


@pytest.mark.parametrize(
    ("fault", "record"),
    [
        ("stale_telemetry", '"1.0",1,1,2,3.3,300,1200,40,1'),
        ("firmware_mismatch", '"1.0-other",1,2,3,3.3,300,1200,40,1'),
        ("malformed_telemetry", '"1.0",1,2,3,300,1200,40,1'),
    ],
)
def test_faults(board, fault, record):
    board.device.inject(fault)
    assert board.ask("TEL?") == record


def test_it_reboots_instead_of_running_a_line(board):
    board.tell("*CLS")
    board.device.inject("reboot", on="FAN")
    board.tell("CONT:FAN 80;FAN?", after_s=0.5)
    assert board.ask("*ESR?;TEL?") == '128;"1.0",2,1,0.5,3.3,300,0,0,0'


def test_the_count_of_boots_outlasts_a_power_cycle(board):
    board.device.inject("power_cycle")
    board.bench.advance(0.25)
    assert board.ask("SYST:BOOT?;UPT?") == "2;0.25"
