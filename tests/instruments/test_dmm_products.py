"""The multimeter has its products' limits, errors, defaults and reply formats, and their drivers work."""

import contextlib
import logging

import pytest
from pymeasure.instruments.hp import HP34401A

from sims import Bench
from tests.instruments.remote import Remote, drive, round_trip

VALUES = {"dmm": {"input": 2.5}}


@pytest.fixture
def meter(start, closing):
    def connect(product="34410A", **values):
        return Remote(start(f"dmm:{product}", values={"dmm": {"input": 2.5} | values}), "dmm", closing)

    return connect


def test_replies_have_the_products_format(meter):
    answer = meter().ask("READ?;:SAMP:COUN?;:TRIG:COUN?;:DISP?;:DATA:LAST?;:SYST:ERR?", after_s=1)
    assert answer == '+2.50000000E+00;+1;+1.00000000E+00;1;+2.50000000E+00 VDC;+0,"No error"'


@pytest.mark.parametrize(
    ("product", "line", "error"),
    [
        ("34410A", "CONF:VOLT:DC 10,BANANA", -224),
        ("34410A", "CONF:VOLT:AC 10,BANANA", -224),
        ("34410A", "CONF:VOLT:DC AUTO,0.001", -221),
        ("34410A", "CONF:VOLT:DC 10,1e-9", -222),
        ("34410A", "CONF:FREQ 1e6", -222),
        ("34410A", "CONF:CONT 1000", -108),
        ("34410A", "CONF:VOLT:RAT", -113),
        ("34410A", "CONT:NPLC 1", -113),
        ("34410A", "VOLT:AC:NPLC 1", -113),
        ("34410A", "SYST:LFR 60", -113),
        ("34410A", "VOLT:APER 2e-5", -222),
        ("34410A", "SAMP:COUN 50001", -222),
        ("34410A", "TRIG:COUN 50001", -222),
        ("34410A", "TRIG:SOUR INT", -224),
        ("34410A", "DATA:REM? 1", -222),
        ("34401A", "CONF:CAP", -113),
        ("34401A", "VOLT:APER 0.1", -113),
        ("34401A", "VOLT:RES 1e-4", -221),
        ("34401A", "CONF:VOLT:DC 10,1e-6", 532),
        ("34401A", "SAMP:COUN 513;:INIT", 531),
        ("34461A", "VOLT:APER 0.1", -113),
        ("34461A", "RES:RANG 1e9", -222),
    ],
)
def test_it_refuses_what_the_product_refuses(meter, product, line, error):
    dmm = meter(product)
    dmm.tell(line, error)
    assert dmm.ask("FUNC?;:VOLT:RANG:AUTO?") == '"VOLT";1'


@pytest.mark.parametrize(
    ("product", "line", "expected"),
    [
        ("34410A", "VOLT:NPLC?;RES?;RANG?", [1, 3e-6, 10]),
        ("34401A", "VOLT:NPLC?;RES?", [10, 1e-5]),
        ("34460A", "VOLT:NPLC?;RES?", [10, 1e-4]),
        ("34410A", "VOLT:NPLC 5;NPLC?;:CURR:NPLC?", [10, 1]),
        ("34410A", "VOLT:RANG? MIN;RES? MIN;RES? MAX;NPLC? MIN", [0.1, 3e-7, 6e-5, 0.006]),
        ("34411A", "VOLT:RES MAX;NPLC?", [0.001]),
        ("34410A", "CONF 1,1e-6;:VOLT:NPLC?;RES?;ZERO:AUTO?", [0.2, 7e-7, 0]),
        ("34410A", "FRES:RANG 5e3;:RES:RANG?", [1e4]),
        ("34410A", "VOLT:APER 0.05;APER:ENAB?;:VOLT:NPLC 1;APER:ENAB?", [1, 0]),
        ("34410A", "VOLT:RANG 100;RANG:AUTO ONCE;AUTO?;:VOLT:RANG?", [0, 10]),
        ("34410A", "VOLT:AC:BAND 100;BAND?", [20]),
        ("34410A", "TRIG:DEL 2;DEL:AUTO?;:TRIG:COUN INF;COUN?", [0, 9.9e37]),
        ("34410A", "SYST:BEEP:STAT OFF;*RST;:SYST:BEEP:STAT?", [0]),
        ("34401A", "CURR:AC:RANG 0.1;RANG?", [1]),
    ],
)
def test_settings_are_rounded_and_coupled_as_on_the_product(meter, product, line, expected):
    assert meter(product).numbers(line) == expected


def test_the_configuration_has_the_resolution_of_the_integration_time(meter):
    answer = meter().ask("CONF:VOLT:DC 10;:VOLT:NPLC 100;RES?;:CONF?")
    assert answer == '+3.00000000E-07;"VOLT +1.00000000E+01,+3.00000000E-07"'


def test_the_highest_ranges_have_no_over_range(meter):
    dmm = meter(input=1001, input_amps=3.1)
    assert dmm.numbers("MEAS:VOLT?;CURR?", after_s=1) == [9.9e37, 9.9e37]


def test_a_period_and_a_ratio_are_measured(meter):
    sine = {"signal": "sine", "amplitude": 1, "period_s": 0.002, "offset": 3}
    dmm = meter("34401A", input=sine, input_sense=2)
    assert dmm.numbers("MEAS:PER?;:MEAS:VOLT:DC:RAT?", after_s=1) == pytest.approx([0.002, 1.5])


def test_timed_readings_can_be_taken_out_of_the_memory_as_they_come(meter):
    dmm = meter()
    dmm.tell("SAMP:SOUR TIM;TIM 0.5;COUN 4;:INIT", after_s=1.01)
    assert dmm.ask("DATA:POIN?;:R? 1;:DATA:POIN?") == "+2;#215+2.50000000E+00;+1"
    dmm.device.set("input", 4)
    assert dmm.numbers("DATA:REM? 3,WAIT", after_s=1) == [2.5, 2.5, 4]


def test_a_full_memory_drops_its_oldest_readings(meter):
    dmm = meter("34460A")
    dmm.tell("VOLT:NPLC MIN;:TRIG:COUN INF;:INIT", after_s=0.5)
    assert dmm.numbers("ABOR;:DATA:POIN?;:STAT:QUES:COND?") == [1000, 1 << 14]


def test_the_34401a_reads_more_than_it_can_store(meter):
    dmm = meter("34401A")
    assert dmm.numbers("VOLT:NPLC MIN;:SAMP:COUN 600;:READ?", after_s=1) == [2.5] * 600
    assert dmm.numbers("DATA:POIN?") == [0]


@pytest.mark.parametrize(("line", "after_rise"), [("TRIG:SLOP POS", 1), ("*RST", 0)])
def test_the_external_trigger_has_a_slope_that_is_negative_by_default(meter, line, after_rise):
    dmm = meter()
    dmm.tell(f"{line};:TRIG:SOUR EXT;:INIT", after_s=0.1)
    for volts, count in ((5, after_rise), (0, 1)):
        dmm.device.set("external_trigger", volts)
        dmm.bench.advance(0.1)
        assert dmm.numbers("DATA:POIN?") == [count]


def test_a_level_trigger_waits_for_the_input(meter):
    dmm = meter("34465A")
    dmm.tell("TRIG:SOUR INT;LEV 3;SLOP POS;:INIT", after_s=1)
    dmm.device.set("input", 4)
    assert dmm.numbers("FETC?", after_s=1) == [4]


@pytest.mark.parametrize(
    ("line", "what"),
    [(b"SAMP:COUN 5;COUN:PRET 2;:INIT\n", "ahead of the trigger"), (b"MEAS:VOLT:AC?\n", "AC filter")],
)
def test_a_result_that_is_not_simulated_fails_the_run(line, what):
    values = {"dmm": {"input": {"signal": "sine", "amplitude": 1, "period_s": 0.2}}}
    with Bench("dmm:34411A", values=values, clock="virtual") as bench:
        client = bench["dmm"].connect()
        with pytest.raises(AssertionError, match=what):
            client.write(line), bench.check(finished=True)


def test_pymeasures_34401a_driver_reads_back_its_settings(start, closing):
    driver = drive(HP34401A, start("dmm:34401A", values=VALUES, clock="real")["dmm"], closing)
    assert round_trip(driver, function_="PERIOD", range_=1, gate_time=0.01, detector_bandwidth=3) == {}
    assert round_trip(driver, function_="DCV", range_=10, resolution=1e-3, displayed_text="Hello") == {}
    assert (driver.nplc, driver.reading, driver.check_errors()) == (0.02, 2.5, [])


@pytest.fixture
def qcodes_driver(start, closing, caplog):
    """Opens a QCoDeS driver. At the end, a snapshot must leave no error and no warning."""
    opened = []

    def connect(driver, product):
        endpoint = start(f"dmm:{product}", values=VALUES, clock="real")["dmm"].endpoint
        opened.append(driver("dmm", endpoint.visa, visalib="@py", device_clear=False))
        closing(contextlib.closing(opened[0]))
        return opened[0]

    yield connect
    opened[0].snapshot(update=True)
    assert opened[0].ask("SYST:ERR?") == '+0,"No error"'
    records = caplog.get_records("call") + caplog.records
    assert [each for each in records if each.levelno >= logging.WARNING] == []


@pytest.mark.parametrize("product", ["34410A", "34411A", "34460A", "34461A", "34465A", "34470A"])
def test_the_qcodes_keysight_drivers_work(qcodes_driver, product):
    from qcodes.instrument_drivers import Keysight

    dmm = qcodes_driver(getattr(Keysight, f"Keysight{product}"), product)
    dmm.reset()
    dmm.range(10)
    for nplc in dmm.NPLC_list:
        dmm.NPLC(nplc)
        if (product, nplc) != ("34411A", 0.002):  # The driver has 150 ppm where the manual has 15.
            dmm.resolution(dmm.resolution())  # The driver refuses a resolution that its own table lacks.
        assert dmm.NPLC() == nplc
    dmm.NPLC(0.02), dmm.autorange_once(), dmm.autozero("ONCE"), dmm.display.clear()
    assert (dmm.volt(), dmm.ac_volt(), dmm.res()) == (2.5, 0, 1000)
    if product not in ("34460A", "34461A"):
        dmm.aperture_time(0.001), dmm.timetrace_npts(3), dmm.timetrace_dt(0.002)
        assert dmm.timetrace().tolist() == [2.5] * 3


@pytest.mark.parametrize("product", ["34401A", "34410A", "34411A"])
def test_the_qcodes_agilent_drivers_work(qcodes_driver, product):
    from qcodes.instrument_drivers import agilent

    dmm = qcodes_driver(getattr(agilent, f"Agilent{product}"), product)
    dmm.reset(), dmm.display_clear(), dmm.range(10), dmm.resolution(3e-5), dmm.init_measurement()
    assert (dmm.fetch(), dmm.volt(), dmm.NPLC()) == (2.5, 2.5, 1 if product == "34401A" else 0.02)
