"""The generator, as a meter and the back door see it."""

import math

import pytest
from pymeasure.instruments.agilent import Agilent33220A

from tests.instruments.remote import Remote, drive, round_trip


@pytest.fixture
def generator(start, closing):
    return Remote(start("function-generator"), "generator", closing)


def levels(generator, step_s, count):
    found = []
    for _ in range(count):
        generator.bench.advance(step_s)
        found.append(generator.device.get("output"))
    return pytest.approx(found, abs=1e-6)


def test_the_agilent_33220a_driver_sets_and_reads_every_property(start, closing):
    driver = drive(Agilent33220A, start("function-generator", clock="real")["generator"], closing)
    for shape in ("SQU", "RAMP", "PULS", "NOIS", "DC", "SIN"):
        assert not round_trip(driver, shape=shape)
    assert not round_trip(driver, frequency=2500, amplitude=2, offset=0.5, output=True)
    assert (driver.voltage_low, driver.voltage_high) == (-0.5, 1.5)
    assert not round_trip(driver, voltage_high=3, voltage_low=-1, amplitude_unit="VRMS")
    assert (driver.amplitude, driver.offset) == (pytest.approx(2 / math.sqrt(2)), 1)
    assert not round_trip(driver, square_dutycycle=30, ramp_symmetry=25, pulse_period=0.002, pulse_width=5e-4)
    assert (driver.frequency, driver.pulse_dutycycle) == (500, 25)
    assert not round_trip(driver, pulse_dutycycle=10, pulse_hold="DCYC", pulse_transition=2e-8, frequency=100)
    assert driver.pulse_width == 0.001
    assert not round_trip(driver, burst_mode="GAT", burst_ncycles=2, burst_state=True, trigger_source="BUS")
    assert not round_trip(driver, burst_mode="TRIG", trigger_state=True, beeper_state=False)
    driver.remote_local_state = "REM"
    driver.beep()
    driver.trigger()
    driver.wait_for_trigger()
    assert driver.check_errors() == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("APPL:SIN 1 KHZ,4 VPP,1", [1 + math.sqrt(2)] * 2 + [1 - math.sqrt(2)] * 2),
        ("APPL:SIN 1000,4,0;:PHAS 45", [2, 0, -2, 0]),
        ("APPL:SQU 1000,4,1;:FUNC:SQU:DCYC 25", [3, -1, -1, -1]),
        ("APPL:RAMP 1000,4,0", [0.5, 1.5, -1.5, -0.5]),
        ("APPL:PULS 1000,2,1;:FUNC:PULS:WIDT 700 us", [2, 2, 2, 0]),
        ("APPL:DC DEF,DEF,-2.5", [-2.5] * 4),
        ("APPL:SQU 1000,20,5", [10, 10, -5, -5]),
        ("DATA VOLATILE,1,0.5,-1,0;:APPL:USER 1000,2,0", [1, 0.5, -1, 0]),
        ("APPL:SQU 1000,4,1;:OUTP OFF", [0] * 4),
    ],
)
def test_the_output_is_a_function_of_time(generator, line, expected):
    generator.tell(line, after_s=0.001 - 0.000125)
    assert expected == levels(generator, 0.00025, 4)


def test_a_burst_waits_for_its_trigger(generator):
    generator.tell("APPL:SQU 1000,2,0;:TRIG:SOUR BUS;:BURS:NCYC 2;STAT ON")
    assert levels(generator, 0.00025, 2) == [0, 0]
    generator.tell("*TRG", after_s=0.00025)
    assert levels(generator, 0.0005, 5) == [-1, 1, -1, 0, 0]


def test_zero_dbm_is_a_milliwatt_in_the_declared_load(generator):
    assert generator.numbers("VOLT:UNIT DBM;:VOLT 0;:VOLT:UNIT VPP;:VOLT?") == [pytest.approx(0.632456)]


def test_a_level_out_of_range_changes_nothing_and_reset_restores_all(generator):
    generator.tell("VOLT:HIGH 50", -222)
    generator.tell("FUNC USER", -221)
    assert generator.numbers("VOLT?;VOLT:HIGH 4;*RST;HIGH?;:PULS:PER?") == [0.1, 0.05, 0.001]


@pytest.mark.parametrize(
    ("fault", "errors", "points"),
    [("memory_full", [-225, -221], 0), ("upload_interrupted", [], 2), ("waveform_lost", [-221], 0)],
)
def test_an_upload_fails(generator, fault, errors, points):
    generator.device.inject(fault)
    assert generator.numbers("DATA VOLATILE,1,0,-1,0;:FUNC USER;:DATA:ATTR:POIN?", *errors) == [points]


def test_the_wrong_load_doubles_the_output(generator):
    generator.device.inject("wrong_load")
    generator.tell("APPL:DC DEF,DEF,1")
    assert generator.device.get("output") == 2


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("VOLT 5;:APPL:SIN 1000,DEF,DEF;:VOLT?", 0.1),
        ("VOLT MAX;VOLT?", 20),
        ("VOLT? MAX", 20),
        ("VOLT 500 mV;VOLT?", 0.5),
        ("APPL:SQU 1 KHZ,2 VRMS;:VOLT?", 4),
        ("FUNC SQU;VOLT:UNIT VRMS;:VOLT 3 VPP;VOLT?", 1.5),
        ("FREQ 5;PULS:PER DEF;:FREQ?", 1000),
        ("VOLT:HIGH MAX;LOW MIN;:VOLT?", 20),
    ],
)
def test_a_level_or_a_period_takes_a_limit_or_a_unit(start, closing, line, answer):
    assert Remote(start("function-generator"), "generator", closing).numbers(line) == [answer]


@pytest.mark.parametrize(("size", "error"), [("50", -222), ('""', -104)])
def test_a_refused_apply_changes_nothing(start, closing, size, error):
    generator = Remote(start("function-generator"), "generator", closing)
    generator.tell(f"APPL:SQU 2000,{size},0", error)
    assert generator.ask("FUNC?;FREQ?") == "SIN;1000"
