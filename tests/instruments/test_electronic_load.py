"""The load, on a supply of 12 V and 1 A."""

import pytest

from tests.instruments.remote import Remote

MEASURE = "MEAS:VOLT?;CURR?;POW?"


def follow(source):
    return {"signal": "follow", "source": source}


@pytest.fixture
def bench(start):
    wires = {"input": follow("psu.output2"), "available_amps": follow("psu.current_limit2")}
    return start(
        "dc-psu", "electronic-load", values={"psu": {"load_ohms2": follow("load.ohms")}, "load": wires}
    )


@pytest.fixture
def psu(bench, closing):
    psu = Remote(bench, "psu", closing)
    psu.tell("INST CH2;VOLT 12;CURR 1;OUTP ON")
    return psu


@pytest.fixture
def load(bench, psu, closing):
    return Remote(bench, "load", closing)


@pytest.mark.parametrize(
    ("setting", "volts", "amps"),
    [
        ("CURR;CURR 0", 12, 0),
        ("CURR;CURR 0.7", 12, 0.7),
        ("CURR;CURR 1", 12, 1),
        ("CURR;CURR 1.1", 0.05, 1),
        ("RES;RES 48", 12, 0.25),
        ("RES;RES 7", 7, 1),
        ("POW;POW 6", 12, 0.5),
        ("POW;POW 13", 0.05, 1),
        ("VOLT;VOLT 9", 9, 1),
        ("VOLT;VOLT 13", 12, 0),
    ],
)
def test_the_supply_and_the_load_agree_on_the_operating_point(psu, load, setting, volts, amps):
    assert load.numbers(f"FUNC {setting};:{MEASURE}") == [12, 0, 0]
    load.tell("INP ON")
    assert load.numbers(MEASURE) == psu.numbers(MEASURE) == pytest.approx([volts, amps, volts * amps])
    assert psu.numbers("CURR:LIM:TRIP?") == [volts < 12]


def test_the_load_trips_the_supply(psu, load):
    psu.tell("CURR:PROT 0.5;PROT:STAT ON")
    load.tell("CURR 0.6;INP ON", after_s=0.01)
    assert load.numbers(MEASURE) == [0, 0, 0]
    assert psu.ask("CURR:PROT:TRIP?") == "1"


@pytest.mark.parametrize(("limit", "bit"), [("VOLT:PROT:UND 12", 1), ("CURR:PROT 0.5", 2), ("POW:PROT 6", 8)])
def test_its_own_protection_holds_until_it_is_cleared(load, limit, bit):
    state = ":INP?;:INP:PROT:TRIP?;:STAT:QUES:COND?"
    assert load.numbers(f"{limit};:FUNC RES;RES 24;INP ON;{state}") == [1, 0, 0]
    assert load.numbers(f"RES 10;{state}") == [0, 1, bit]
    load.tell("RES 24;INP ON", -221)
    assert load.numbers(f"INP:PROT:CLE;:INP ON;{state}") == [1, 0, 0]


@pytest.mark.parametrize(
    ("fault", "line", "answer", "errors"),
    [
        ("undervoltage", "INP?;STAT:QUES:COND?", "0;1", []),
        ("overcurrent", "INP?;STAT:QUES:COND?", "0;2", []),
        ("overpower", "INP?;STAT:QUES:COND?", "0;8", []),
        ("overheat", "INP?;STAT:QUES:COND?", "0;16", []),
        ("reversed_sign", MEASURE, "12;-0.5;6", []),
        ("stuck_output", "INP OFF;MEAS:CURR?", "0.5", []),
        ("output_refused", "INP OFF;INP ON;INP?", "0", [-221]),
    ],
)
def test_faults(load, fault, line, answer, errors):
    load.tell("CURR 0.5;INP ON")
    load.device.inject(fault, times=1)
    assert load.ask(line, *errors) == answer
