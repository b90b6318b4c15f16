"""The supply, into a resistor."""

import pytest
from pymeasure.instruments.keysight import KeysightE36312A

from sims.devices import CLASSES
from tests.instruments.remote import Remote, drive


@pytest.fixture
def psu(start, closing):
    return Remote(start("dc-psu"), "psu", closing)


def test_the_keysight_e36312a_driver_sets_and_reads_every_property(start, closing):
    loads = {"load_ohms1": 2, "load_ohms2": 100, "load_ohms3": 10}
    driver = drive(KeysightE36312A, start("dc-psu", values={"psu": loads})["psu"], closing)
    settings = {1: (6, 5), 2: (25, 1), 3: (12.5, 0.5)}
    for number, (volts, amps) in settings.items():
        channel = driver.channels[number]
        channel.voltage_setpoint, channel.current_limit = volts, amps
        assert (channel.output_enabled, channel.voltage, channel.current) == (False, 0, 0)
        channel.output_enabled = True
    channels = driver.channels.values()
    assert [(each.voltage_setpoint, each.current_limit) for each in channels] == [*settings.values()]
    assert [(each.voltage, each.current) for each in channels] == [(6, 3), (25, 0.25), (5, 0.5)]
    driver.ch_2.output_enabled = False
    assert [each.output_enabled for each in channels] == [True, False, True]
    driver.reset()
    assert [(each.output_enabled, each.voltage_setpoint) for each in channels] == [(False, 0)] * 3
    assert driver.check_errors() == []


@pytest.mark.parametrize("model", CLASSES)
def test_the_identity_is_an_option(start, closing, model):
    named = {"model": model, "options": {"identity": "Acme,X1,7,2.0"}}
    bench = start(devices={"plain": {"model": model}, "named": named})
    assert Remote(bench, "plain", closing).ask("*RST;*IDN?").split(",")[:2] == ["otdp-sim", model]
    assert Remote(bench, "named", closing).ask("*RST;*IDN?") == "Acme,X1,7,2.0"


@pytest.mark.parametrize(
    ("ohms", "expected"),
    [(1e12, [5, 0, 0, 0]), (10, [5, 0.5, 2.5, 0]), (2.5, [5, 2, 10, 0]), (1, [2, 2, 4, 1])],
)
def test_it_crosses_from_constant_voltage_to_constant_current(psu, ohms, expected):
    psu.device.set("load_ohms1", ohms)
    psu.tell("VOLT 5;CURR 2;OUTP ON")
    assert psu.numbers("MEAS:VOLT?;CURR?;POW?;:CURR:LIM:TRIP?") == expected


def test_each_channel_has_its_own_limits(psu):
    psu.tell("VOLT 7", -222)
    psu.tell("INST CH2;VOLT 7;CURR 2", -222)
    psu.tell("OUTP:PROT:CLE (@4)", -222)
    assert psu.ask("INST?;VOLT? (@1:3)") == "CH2;+0.00000000E+00,+7.00000000E+00,+0.00000000E+00"


@pytest.mark.parametrize(
    ("limit", "trips"), [("VOLT:PROT 4", [1, 0, 1]), ("CURR:PROT 0.4;PROT:STAT ON", [0, 1, 2])]
)
def test_protection_trips_above_its_level_and_holds_until_it_is_cleared(psu, limit, trips):
    state = ":OUTP?;:VOLT:PROT:TRIP?;:CURR:PROT:TRIP?;:STAT:QUES:COND?"
    psu.device.set("load_ohms1", 10)
    assert psu.numbers(f"{limit};:VOLT 4;OUTP ON;{state}") == [1, 0, 0, 0]
    assert psu.numbers(f"VOLT 4.1;{state}") == [0, *trips]
    psu.tell("VOLT 3;OUTP ON", 729)
    assert psu.numbers(f"OUTP:PROT:CLE;{state};:MEAS:VOLT?") == [1, 0, 0, 0, 3]
    assert psu.numbers(f"VOLT 4.1;:OUTP:PROT:CLE;{state}") == [0, *trips]
    assert psu.numbers(f"VOLT 3;:OUTP OFF;:OUTP:PROT:CLE;{state}") == [0, 0, 0, 0]


@pytest.mark.parametrize(("start_of_delay", "is_on"), [("SCH", False), ("CCTR", True)])
def test_overcurrent_protection_trips_in_constant_current_after_its_delay(psu, start_of_delay, is_on):
    psu.device.set("load_ohms1", 1)
    psu.tell(f"CURR:PROT:STAT ON;DEL:STAR {start_of_delay};:APPL P6V,5,1;:OUTP ON", after_s=0.04)
    assert psu.device.get("enabled1")
    psu.bench.advance(0.01)
    assert psu.device.get("ocp_tripped1")
    psu.device.set("load_ohms1", 10)
    psu.tell("CURR:PROT:CLE", after_s=1)
    psu.device.set("load_ohms1", 1)
    psu.bench.advance(0.03)
    assert psu.device.get("enabled1") == is_on


def test_a_varying_resistor_is_watched_only_while_it_can_trip_the_protection(psu):
    psu.device.set("load_ohms1", {"signal": "steps", "steps": [[0, 100], [86_401, 0.1]]})
    psu.tell("APPL CH1,5,1;:OUTP ON", after_s=1)
    assert psu.device.get("current1") == 0.05
    psu.bench.advance(86_399)  # Checks at every 10 ms would take minutes here.
    psu.tell("CURR:PROT:STAT ON", after_s=2)
    assert psu.device.get("ocp_tripped1")


def test_an_output_can_be_named_in_a_measurement(psu):
    psu.tell("INST P25V;VOLT 7;OUTP ON;:INST P6V")
    assert psu.numbers("MEAS:VOLT? CH2;VOLT? P6V;VOLT? (@1,2);:STAT:QUES:INST:ISUM2:COND?") == [7, 0, 0, 7, 2]


@pytest.mark.parametrize(("product", "amps"), [("E36312A", [5.15, 1.03]), ("E36313A", [10.3, 2.06])])
def test_each_product_has_its_own_current_limits(start, closing, product, amps):
    psu = Remote(start(f"dc-psu:{product}"), "psu", closing)
    assert (psu.ask("*IDN?").split(",")[1], psu.numbers("CURR? MAX,(@1,3)")) == (product, amps)


@pytest.mark.parametrize(
    "load", [{"values": {"psu": {"load_ohms3": 100}}}, {"options": {"psu": {"load_amps3": "v / 100"}}}]
)
def test_the_e3631a_tracks_with_a_negative_output_and_has_one_switch(start, closing, load):
    psu = Remote(start("dc-psu:E3631A", **load), "psu", closing)
    psu.tell("APPL N25V,5", -222)
    psu.tell("VOLT:PROT 5", -113)
    psu.tell("OUTP:TRAC ON;:APPL P25V,12;:OUTP ON")
    assert psu.ask("INST?") == "P25V"
    assert psu.numbers("MEAS:VOLT? P25V;VOLT? N25V;CURR? N25V") == [12, -12, 0.12]


@pytest.mark.parametrize("short", [0.1, {"signal": "steps", "steps": [[1, 0.1], [1.02, 100]]}])
def test_a_short_trips_it_while_no_client_looks(psu, short):
    psu.tell("VOLT 5;CURR:PROT 1;PROT:STAT ON;:OUTP ON", after_s=1)
    psu.device.set("load_ohms1", short)
    psu.bench.advance(2)
    assert (psu.device.get("ocp_tripped1"), psu.device.get("output1")) == (True, 0)


@pytest.mark.parametrize(
    ("fault", "line", "answer", "errors"),
    [
        ("output_refused", "OUTP ON,(@3);OUTP? (@1:3)", "1,1,0", [-221]),
        ("stuck_output", "OUTP OFF;MEAS:VOLT?", "+4.00000000E+00", []),
        ("ignore_write", "VOLT 1;VOLT?", "+4.00000000E+00", []),
        ("front_panel", "VOLT? (@1:3)", "+2.00000000E+00,+2.00000000E+00,+0.00000000E+00", []),
        ("channel_failure", "MEAS:VOLT? (@1:2)", "+0.00000000E+00,+4.00000000E+00", [-240]),
        ("no_protection", "CURR:PROT:STAT?", "0", [-241]),
    ],
)
def test_faults(psu, fault, line, answer, errors):
    psu.tell("VOLT 4,(@1,2);OUTP ON,(@1,2);CURR:PROT:STAT ON")
    psu.device.inject(fault, times=1)
    assert psu.ask(line, *errors) == answer


def test_apply_selects_an_output_and_sets_both_levels_or_neither(start, closing):
    psu = Remote(start("dc-psu"), "psu", closing)
    psu.tell("APPL CH2,12,0.25")
    psu.tell("APPL CH1,3,6", -222)
    assert psu.ask("INST?;:APPL?;APPL? CH1") == 'CH2;"12.000000,0.250000";"0.000000,5.000000"'


def test_an_ignored_apply_changes_neither_level(start, closing):
    psu = Remote(start("dc-psu"), "psu", closing)
    psu.device.inject("ignore_write", times=1)
    psu.tell("APPL CH2,12,0.25")
    assert psu.ask("APPL? CH2") == '"0.000000,1.000000"'
