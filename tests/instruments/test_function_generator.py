"""The generator, as a meter and the back door see it."""

import logging
import math

import numpy as np
import pytest
from pymeasure.instruments.agilent import Agilent33220A

from sims import Bench
from sims.instruments.chirp import Chirp, SweptWaveform
from tests.instruments.remote import Remote, drive, round_trip
from virtual_bus.errors import ModelError
from virtual_bus.model.shapes import Sinusoid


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
        ("OUTP:LOAD INF;:APPL:SQU 1000,16,2", [10, 10, -6, -6]),
        ("APPL:SQU 1000,4,1;:OUTP:POL INV", [-1, -1, 3, 3]),
        ("DATA:DAC VOLATILE,8191,0,-8191,0;:FUNC:USER VOLATILE;:APPL:USER 1000,2,0", [1, 0, -1, 0]),
        ("DATA VOLATILE,1,0.5,-1,0;:FUNC:USER VOLATILE;:APPL:USER 1000,2,0", [1, 0.5, -1, 0]),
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


def test_reset_restores_the_levels_and_the_period(generator):
    generator.tell("FREQ 5")
    assert generator.numbers("VOLT?;VOLT:HIGH 4;*RST;HIGH?;:PULS:PER?") == [0.1, 0.05, 0.001]


@pytest.mark.parametrize(
    ("fault", "errors", "points"),
    [("memory_full", [-225, 785], 0), ("upload_interrupted", [], 2), ("waveform_lost", [785], 0)],
)
def test_an_upload_fails(generator, fault, errors, points):
    generator.device.inject(fault)
    assert generator.numbers("DATA VOLATILE,1,0,-1,0;:FUNC:USER VOLATILE;:DATA:ATTR:POIN?", *errors) == [
        points
    ]


def test_the_wrong_load_doubles_the_output(generator):
    generator.device.inject("wrong_load")
    generator.tell("APPL:DC DEF,DEF,1")
    assert generator.device.get("output") == 2


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("VOLT 5;:APPL:SIN 1000,DEF,DEF;:VOLT?", 0.1),
        ("VOLT MAX;VOLT?", 10),
        ("OUTP:LOAD INF;:VOLT? MAX", 20),
        ("VOLT 2;:OUTP:LOAD INF;:VOLT?", 4),
        ("FUNC RAMP;:FREQ? MAX", 200e3),
        ("SOUR1:FREQ 5;:OUTP1 ON;:SOUR1:FREQ?", 5),
        ("FREQ:CENT 2000;SPAN 1000;STAR?", 1500),
        ("VOLT 500 mV;VOLT?", 0.5),
        ("APPL:SQU 1 KHZ,2 VRMS;:VOLT?", 4),
        ("FUNC SQU;VOLT:UNIT VRMS;:VOLT 3 VPP;VOLT?", 1.5),
        ("FREQ 5;PULS:PER DEF;:FREQ?", 1000),
        ("VOLT:HIGH MAX;LOW MIN;:VOLT?", 10),
    ],
)
def test_a_level_or_a_period_takes_a_limit_or_a_unit(start, closing, line, answer):
    assert Remote(start("function-generator"), "generator", closing).numbers(line) == [answer]


@pytest.mark.parametrize(("size", "error"), [("BANANA", -224), ('""', -104)])
def test_a_refused_apply_changes_nothing(start, closing, size, error):
    generator = Remote(start("function-generator"), "generator", closing)
    generator.tell(f"APPL:SQU 2000,{size},0", error)
    assert generator.ask("FUNC?;FREQ?") == "SIN;+1.0000000000000E+03"


@pytest.mark.parametrize(
    ("line", "error", "answer"),
    [
        ("VOLT 20;VOLT?", -222, 10),
        ("VOLT 1 mV;VOLT?", -222, 0.01),
        ("VOLT 4;VOLT:OFFS 4;OFFS?", -222, 3),
        ("VOLT:HIGH 50;HIGH?", -222, 5),
        ("VOLT:HIGH -1;LOW?", -221, -1.01),
        ("APPL:SIN 1000,8,2;:VOLT:OFFS?", -222, 1),
        ("APPL:DC DEF,DEF,5;:FUNC SIN;:VOLT:OFFS?", -221, 4.95),
        ("FUNC:SQU:DCYC 99;DCYC?", -222, 80),
        ("FUNC SQU;:FUNC:SQU:DCYC 70;:FREQ 15 MHZ;:FUNC:SQU:DCYC?", -221, 60),
        ("FUNC RAMP;:FREQ 20 MHZ;:FREQ?", -222, 200e3),
        ("FREQ 20 MHZ;:FUNC RAMP;:FREQ?", -221, 200e3),
        ("FUNC SQU;:VOLT:UNIT VRMS;:VOLT 5;:FUNC SIN;:VOLT?", -221, 5 / math.sqrt(2)),
        ("FUNC PULS;:FREQ 100 KHZ;:FUNC:PULS:WIDT?", -221, 9.98e-6),
        ("BURS:NCYC 20;STAT ON;INT:PER?", -221, 0.0200002),
        ("BURS:STAT ON;:SWE:STAT ON;:BURS:STAT?", -221, 0),
        ("FUNC PULS;:SWE:STAT ON;STAT?", -221, 0),
        ("BURS:STAT ON;*TRG;:BURS:STAT?", -211, 1),
    ],
)
def test_what_the_product_cannot_do_is_adjusted_with_an_error(generator, line, error, answer):
    assert generator.numbers(line, error) == [pytest.approx(answer)]


def test_apply_reads_back_as_one_string(generator):
    answer = '"SIN +5.0000000000000E+03,+3.0000000000000E+00,-2.5000000000000E+00"'
    assert generator.ask("APPL:SIN 5 KHZ,3,-2.5;:APPL?;:SYST:ERR?") == f'{answer};+0,"No error"'


@pytest.mark.parametrize(
    ("spacing", "hertz"), [("LIN", lambda t: 100 + 9000 * t), ("LOG", lambda t: 100 * 10 ** (10 * t))]
)
def test_a_sweep_follows_the_integral_of_its_frequency_and_repeats(generator, spacing, hertz):
    generator.tell(f"APPL:SIN 5,2,0;:FREQ:STAR 100;STOP 1000;:SWE:SPAC {spacing};TIME 0.1;STAT ON")
    # A sweep lasts 0.1 s, and the next begins 1 ms later.
    into_sweep = (np.arange(170_000) + 0.5) * 1e-6 % 0.101
    cycles = np.cumsum(np.where(into_sweep < 0.1, hertz(into_sweep), 100)) * 1e-6
    assert levels(generator, 0.01, 17) == list(np.sin(math.tau * cycles[9_999::10_000]))


def test_a_triggered_sweep_stays_at_its_start_before_and_after(generator):
    generator.tell("APPL:SIN 5,2,0;:FREQ:STAR 100;STOP 300;:TRIG:SOUR BUS;:SWE:TIME 0.01;STAT ON")
    assert levels(generator, 0.0025, 4) == [1, 0, -1, 0]
    generator.tell("*TRG")
    # The sweep has made 0.75 cycles by half-way, and 2 by its end.
    assert levels(generator, 0.005, 2) == [-1, 0]
    assert levels(generator, 0.0025, 3) == [1, 0, -1]


def test_a_filter_sees_the_frequency_of_the_moment(start, closing):
    lowpass = {"signal": "lowpass", "source": "generator.output", "cutoff_hz": 1000}
    bench = start("function-generator", "dmm", values={"dmm": {"input": lowpass}})
    Remote(bench, "generator", closing).tell("APPL:SIN 5,2,0;:FREQ:STAR 100;STOP 1900;:SWE:STAT ON")
    bench.advance(0.4995)
    seen = []
    for _ in range(50):
        bench.advance(2e-5)
        seen.append(bench["dmm"].get("input"))
    assert max(seen) == pytest.approx(1 / math.sqrt(2), rel=0.01)


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("BURS:MODE GAT;STAT ON", "a gated burst"),
        ("TRIG:SOUR EXT;:SWE:STAT ON", "an external trigger"),
        ("AM:STAT ON", "AM modulation"),
        ("DATA VOLATILE,1,-1;:FUNC USER", "EXP_RISE"),
    ],
)
def test_measuring_what_is_not_simulated_fails_the_run(line, what):
    follow = {"signal": "follow", "source": "generator.output"}
    bench = Bench("function-generator", "dmm", values={"dmm": {"input": follow}}, clock="virtual")
    bench["generator"].connect().write(f"{line};:OUTP ON\n".encode())
    bench["dmm"].connect().write(b"MEAS:VOLT:AC?\n")
    with pytest.raises(ModelError, match=what), bench:
        bench.advance(2)


def test_the_33511b_plays_a_named_waveform_at_its_sample_rate(start, closing):
    generator = Remote(start("function-generator:33511B"), "generator", closing)
    generator.tell("DATA:ARB steps,1,0.5,0,-1,0,0,0,0;:FUNC:ARB steps;:FUNC:ARB:SRAT 1000;FILT OFF")
    generator.tell("FUNC ARB;:VOLT 2;:OUTP ON", after_s=0.0075)
    assert levels(generator, 0.001, 4) == [1, 0.5, 0, -1]


@pytest.mark.parametrize(("product", "top_hz"), [("33210A", 10e6), ("33250A", 80e6), ("33511B", 20e6)])
def test_qcodes_drives_each_relative_and_takes_a_snapshot(start, closing, caplog, product, top_hz):
    drivers = pytest.importorskip("qcodes.instrument_drivers.Keysight")
    device = start(f"function-generator:{product}", clock="real")["generator"]
    driver = getattr(drivers, f"Keysight{product}")("generator", device.endpoint.visa, visalib="@py")
    try:
        settings = {"function_type": "SQU", "frequency": 2500, "amplitude": 2, "offset": 0.5, "output": "ON"}
        settings |= {"trigger_source": "BUS", "burst_ncycles": 3, "burst_state": "ON", "burst_phase": 90}
        for name, setting in settings.items():
            driver.ch1.parameters[name].set(setting)
            assert driver.ch1.parameters[name].get() == setting
        driver.force_trigger()
        driver.snapshot(update=True)
        assert float(driver.ask("FREQ? MAX")) == top_hz
        assert driver.error() == (0, "No error")
    finally:
        driver.close()
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


@pytest.mark.parametrize(
    ("start_hz", "stop_hz", "is_logarithmic", "every_s"),
    [(100, 4900, False, 0.021), (4900, 100, False, None), (300, 9000, True, 0.02), (5000, 200, True, 0.021)],
)
def test_a_filtered_sweep_is_the_convolution_of_the_sweep(start_hz, stop_hz, is_logarithmic, every_s):
    sweep = SweptWaveform(shape=Chirp(Sinusoid(1e9), start_hz, stop_hz, 0.02, is_logarithmic, every_s))
    lag_ns, times = 150_000, np.arange(-1e6, 45e6, 230_000)
    ages = (np.arange(8000) + 0.5) / 400
    expected = [sweep.at(ns - ages * lag_ns) @ np.exp(-ages) / 400 for ns in times]
    assert sweep.filtered(lag_ns).at(times) == pytest.approx(expected, abs=5e-5)


WIRE = {"signal": "follow", "source": "generator.output"}


@pytest.mark.parametrize(
    ("model", "wiring", "declared", "volts"),
    [
        ("function-generator:33220A", {}, "50", 2),
        ("function-generator:33511B", {}, "50", 2),
        ("function-generator:33220A", {}, "INF", 1),
        ("function-generator:33220A", {"generator": {"load_ohms": 50}}, "50", 1),
        ("function-generator:33220A", {"analyser": {"input": WIRE}}, "50", 1),
        ("function-generator:33220A", {"analyser": {"input": WIRE}}, "INF", 0.5),
        ("function-generator:33220A", {"dmm": {"input": WIRE | {"gain": 3}}}, "50", 3),
        ("function-generator", {}, "50", 1),
        ("function-generator", {"generator": {"load_ohms": 150}}, "50", 1.5),
    ],
)
def test_the_output_divides_between_50_ohms_and_the_real_load(start, closing, model, wiring, declared, volts):
    bench = start(model, "dmm", "spectrum-analyser", values={"dmm": {"input": WIRE}} | wiring)
    Remote(bench, "generator", closing).tell(f"OUTP:LOAD {declared};:APPL:DC DEF,DEF,1")
    assert Remote(bench, "dmm", closing).numbers("MEAS:VOLT?", after_s=1) == [volts]
