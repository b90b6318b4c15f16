"""Loads that are formulas, on the SMU and the supply. The expected values are closed forms."""

import math

import pytest

from sims import Bench
from tests.instruments.remote import Remote
from virtual_bus.errors import ModelError

DIODE = "1e-12 * (exp(v / 0.02585) - 1)"
LED = "max(0, (v - 1.9) / 15)"
ZENER = f"{DIODE} + min(0, (v + 5.1) / 8)"
BATTERY = "(v - 3.7) / 0.5"
SOLAR_CELL = f"{DIODE} - 0.03"
FLAT = "clip(v / 100, -0.01, 0.01) + max(0, (v - 5) / 100)"
STEP = "0.5 if v > 3 else 0"


def diode_volts(amps):
    return 0.02585 * math.log1p(amps / 1e-12)


@pytest.fixture
def smu(start, closing):
    def connect(formula, **settings):
        return Remote(start("smu", options={"smu": {"load_amps": formula}}, **settings), "smu", closing)

    return connect


@pytest.fixture
def psu(start, closing):
    def connect(formula, *others, **settings):
        bench = start("dc-psu", *others, options={"psu": {"load_amps1": formula}}, **settings)
        return Remote(bench, "psu", closing)

    return connect


def volts(level, compliance):
    return f"SOUR:VOLT {level};:SENS:CURR:PROT {compliance};:OUTP ON"


def amps(level, compliance=21):
    return f"SOUR:FUNC CURR;CURR {level};:SENS:VOLT:PROT {compliance};:OUTP ON"


@pytest.mark.parametrize(
    ("formula", "line", "expected"),
    [
        (DIODE, amps(1e-3), (diode_volts(1e-3), 1e-3, False)),
        (DIODE, amps(1e-15), (diode_volts(1e-15), 1e-15, False)),
        (DIODE, amps(-1e-3), (-21, -1e-12, True)),
        (DIODE, volts(0.5, 0.1), (0.5, 1e-12 * math.expm1(0.5 / 0.02585), False)),
        (DIODE, volts(200, 0.1), (diode_volts(0.1), 0.1, True)),
        (DIODE, "OUTP OFF", (0, 0, False)),
        (LED, amps(0.02), (2.2, 0.02, False)),
        (LED, amps(0.02, 2.05), (2.05, 0.01, True)),
        (LED, amps(0), (0, 0, False)),
        (ZENER, volts(-20, 0.05), (-5.5, -0.05, True)),
        (BATTERY, volts(0, 0.2), (3.6, -0.2, True)),
        (BATTERY, amps(0, 3.5), (3.5, -0.4, True)),
        (BATTERY, "OUTP OFF", (3.7, 0, False)),
        (SOLAR_CELL, volts(0, 0.1), (0, -0.03, False)),
        (SOLAR_CELL, amps(0), (diode_volts(0.03), 0, False)),
        (FLAT, amps(0.01), (1, 0.01, False)),
        (FLAT, volts(9, 0.01), (5, 0.01, True)),
        (STEP, amps(0.1), (3, 0.1, False)),
        ("1e-3 * v ** 1.5", volts(100, 1e-6), (0.01, 1e-6, True)),
        (DIODE, "SENS:FUNC 'RES';RES:MODE AUTO;:OUTP ON", (diode_volts(0.1), 0.1, False)),
        (LED, "SENS:FUNC 'RES';RES:MODE AUTO;:OUTP ON", (1.915, 1e-3, False)),
    ],
)
def test_the_smu_finds_its_operating_point(smu, formula, line, expected):
    remote = smu(formula)
    remote.tell(line)
    get = remote.device.get
    assert (get("output"), get("current")) == pytest.approx(expected[:2], rel=1e-9, abs=1e-18)
    assert (get("current_limited") or get("voltage_limited")) == expected[2]


def test_a_sweep_runs_into_compliance(smu):
    remote = smu(LED)
    remote.tell("SOUR:VOLT:MODE SWE;STAR 1;STOP 3;STEP 1;:TRIG:COUN 3;:SENS:CURR:PROT 0.02;:OUTP ON")
    readings = remote.numbers("FUNC 'VOLT';:FORM:ELEM VOLT,CURR;:READ?", after_s=1)
    assert readings == pytest.approx([1, 0, 2, 0.1 / 15, 2.2, 0.02])


@pytest.mark.parametrize(
    ("formula", "line", "expected"),
    [
        (DIODE, "APPL CH1,5,0.02;:OUTP ON", [diode_volts(0.02), 0.02, 1]),
        (BATTERY, "APPL CH1,4.2,0.5;:OUTP ON", [3.95, 0.5, 1]),
        (BATTERY, "APPL CH1,4.2,2;:OUTP ON", [4.2, 1, 0]),
        (BATTERY, "APPL CH1,3,2;:OUTP ON", [3.7, 0, 0]),
        (BATTERY, "OUTP OFF", [3.7, 0, 0]),
        ("2", "APPL CH1,5,1;:OUTP ON", [0, 1, 1]),
        ("2", "OUTP OFF", [0, 0, 0]),
    ],
)
def test_the_supply_finds_its_operating_point_and_never_sinks(psu, formula, line, expected):
    remote = psu(formula)
    remote.tell(line)
    assert remote.numbers("MEAS:VOLT?;CURR?;:CURR:LIM:TRIP?") == pytest.approx(expected)


@pytest.mark.parametrize("formula", ["v / (10 - t)", "v / (10 - dmm.input)"])
def test_protection_trips_when_the_load_changes_with_no_command(psu, formula):
    ramp = {"signal": "ramp", "start": 0, "stop": 9, "duration_s": 9}
    remote = psu(formula, "dmm", values={"dmm": {"input": ramp}})
    remote.tell("VOLT 4;:CURR:PROT 0.5;PROT:STAT ON;:OUTP ON", after_s=1.99)
    assert remote.device.get("enabled1")
    remote.bench.advance(0.03)
    assert (remote.device.get("enabled1"), remote.device.get("ocp_tripped1")) == (False, True)


def test_a_noisy_temperature_does_not_make_a_resistor_fall(psu):
    kelvins = {"signal": "constant", "value": 373.15, "noise": 0.1}
    formula = "v / (100 + 0.385 * (dmm.input_kelvins - 273.15))"
    remote = psu(formula, "dmm", values={"dmm": {"input_kelvins": kelvins}})
    remote.tell("APPL CH1,5,0.01;:OUTP ON")
    assert remote.numbers("MEAS:VOLT?") == pytest.approx([1.385], abs=0.002)


def test_a_power_cycle_does_not_restart_the_loads_time(psu):
    remote = psu("v - t")
    remote.bench.advance(2)
    remote.device.inject("power_cycle")
    remote.bench.advance(1)
    assert remote.device.get("output1") == 3


@pytest.mark.parametrize(
    ("formula", "line", "message"),
    [
        ("-v / 100", volts(1, 0.1), "the current falls"),
        ("v / 100 if v < 1 else 0", amps(0.02), "the current falls"),
        ("0.5", volts(1, 0.1), "exceeds the compliance"),
        (BATTERY, amps(0, 1), "drives 5.4 A"),
        ("log(1 + exp(v / 0.05)) / 1e6", amps(1e-3, 200), "overflows at v = 35.45"),
        ("sqrt(v)", volts(-1, 0.1), "no real result"),
    ],
)
def test_a_load_with_no_operating_point_fails_by_name(formula, line, message):
    bench = Bench("smu", clock="virtual", options={"smu": {"load_amps": formula}})
    bench["smu"].connect().write(f"{line};:INIT\n".encode())
    with pytest.raises(ModelError, match=f"smu: load_amps: .*{message}"), bench:
        bench.advance(1)


@pytest.mark.parametrize(
    ("formula", "values", "message"),
    [
        ("v / smu.load_omhs", {}, 'load_amps: unknown value "load_omhs"'),
        ("V / 10", {}, 'load_amps: unknown name "V"'),
        ("v / 10", {"load_ohms": 5}, "load_amps and load_ohms both"),
    ],
)
def test_a_mistake_in_the_load_stops_the_start(formula, values, message):
    with pytest.raises((ModelError, ValueError), match=message):
        Bench("smu", clock="virtual", options={"smu": {"load_amps": formula}}, values={"smu": values})
