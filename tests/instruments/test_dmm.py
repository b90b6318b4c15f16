"""The multimeter, on constants and on the generator."""

import math

import pytest
from pymeasure.instruments.agilent import Agilent34410A

from tests.instruments.remote import Remote, drive

WIRED = {"dmm": {"input": {"signal": "follow", "source": "generator.output"}}}


@pytest.fixture
def dmm(start, closing):
    return Remote(start("dmm", values={"dmm": {"input": 2.5}}), "dmm", closing)


def test_the_agilent_34410a_driver_reads_every_property(start, closing):
    sine = {"signal": "sine", "amplitude": 1, "period_s": 0.001, "offset": 2}
    values = {"input": sine, "input_amps": sine | {"amplitude": 0.1, "offset": -0.5}, "input_ohms": 470}
    driver = drive(Agilent34410A, start("dmm", values={"dmm": values}, clock="real")["dmm"], closing)
    found = [driver.voltage_dc, driver.voltage_ac, driver.current_dc, driver.current_ac]
    assert found == pytest.approx([2, math.sqrt(0.5), -0.5, math.sqrt(0.005)])
    assert (driver.resistance, driver.resistance_4w, driver.check_errors()) == (470, 470, [])


@pytest.mark.parametrize(
    ("line", "mean", "rms", "hertz"),
    [
        ("APPL:SIN 1e6,2,0.25", 0.25, 1 / math.sqrt(2), 1e6),
        ("APPL:SQU 100,2,0;:FUNC:SQU:DCYC 25", -0.5, math.sqrt(3) / 2, 100),
        ("APPL:RAMP 1000,2,1", 1, 1 / math.sqrt(3), 1000),
        ("APPL:DC DEF,DEF,3", 3, 0, 0),
    ],
)
def test_it_gives_the_generators_mean_rms_and_frequency(start, closing, line, mean, rms, hertz):
    bench = start("function-generator", "dmm", values=WIRED)
    Remote(bench, "generator", closing).tell(line)
    found = Remote(bench, "dmm", closing).numbers("MEAS?;:MEAS:VOLT:AC?;:MEAS:FREQ?", after_s=0.15)
    assert found == pytest.approx([mean, rms, hertz], abs=1e-4)


def test_noise_has_an_rms(start, closing):
    bench = start("function-generator", "dmm", values=WIRED)
    Remote(bench, "generator", closing).tell("APPL:NOIS DEF,6,0")
    assert Remote(bench, "dmm", closing).numbers("MEAS:VOLT:AC?", after_s=1) == [pytest.approx(1, rel=0.1)]


def test_configure_initiate_and_fetch_take_the_time_of_the_apertures(dmm):
    dmm.tell("FETC?", -230)
    assert dmm.ask("CONF:VOLT:DC 5,0.001;:CONF?") == '"VOLT +1.00000000E+01,+6.00000000E-05"'
    dmm.tell("VOLT:NPLC 10;:SAMP:COUN 3;:TRIG:SOUR BUS;:INIT", after_s=5)
    dmm.tell("READ?", -214)
    dmm.tell("*TRG", after_s=0.599)
    assert dmm.ask("ACQ:STAT?") == "RUNNING"
    assert dmm.numbers("FETC?", after_s=0.002) == [2.5] * 3


def test_a_fixed_range_overloads_at_120_percent_and_autoranging_follows(dmm):
    assert dmm.numbers("CONF 1;:READ?;:VOLT:RANG:AUTO ON;:READ?;:VOLT:RANG?", after_s=1) == [9.9e37, 2.5, 10]
    dmm.device.set("input", 1.2)
    assert dmm.numbers("MEAS? 1", after_s=1) == [1.2]
    dmm.tell("CONF:CURR 4", -222)


def test_a_temperature_is_in_the_chosen_unit(dmm):
    line = "MEAS:TEMP?;:UNIT:TEMP F;:READ?;:UNIT:TEMP K;:READ?"
    assert dmm.numbers(line, after_s=1) == [25, 77, 298.15]


@pytest.mark.parametrize(
    ("fault", "line", "answer"),
    [
        ("overload", "READ?", "+9.90000000E+37"),
        ("range_change", "READ?;:VOLT:RANG?", "+2.50000000E+00;+1.00000000E+03"),
        ("open_sense", "MEAS:FRES?", "+9.91000000E+37"),
        ("wrong_function", "READ?;:FUNC?", '+1.00000000E+03;"RES"'),
        ("interrupted", "SAMP:COUN 4;:READ?;:ACQ:STAT?", "+2.50000000E+00,+2.50000000E+00;ABORTED"),
    ],
)
def test_a_reading_fails(dmm, fault, line, answer):
    dmm.device.inject(fault)
    assert dmm.ask(line, after_s=1) == answer


def test_a_slow_reading_outlasts_its_aperture(dmm):
    dmm.device.inject("slow_reading")
    dmm.tell("INIT", after_s=60)
    assert dmm.ask("ACQ:STAT?") == "RUNNING"


def test_each_trigger_takes_its_readings_after_the_delay(dmm):
    dmm.tell("CONF 10;:VOLT:RES 3e-6;:SAMP:COUN 2;:TRIG:COUN 2;DEL 0.1;SOUR BUS;:INIT;*TRG", after_s=1)
    dmm.device.set("input", 4)
    dmm.tell("*TRG", after_s=0.239)
    assert dmm.ask("ACQ:STAT?") == "RUNNING"
    assert dmm.numbers("FETC?", after_s=0.002) == [2.5, 2.5, 4, 4]
    dmm.tell("TRIG:COUN INF;SOUR IMM;:READ?", -221)


@pytest.mark.parametrize("line", ["*RST", "TRIG:SOUR BUS;:INIT;ABOR"])
def test_an_old_reading_cannot_be_fetched(dmm, line):
    assert dmm.numbers("MEAS:AC?", after_s=1) == [0]
    dmm.tell(f"{line};:FETC?", -230)
