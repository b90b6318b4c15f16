"""Commands that SCPI allows for a setting, but that its driver would have written in another way."""

import math
from pathlib import Path

import pytest

from sims import Bench
from tests.sources.driver.own_drivers import Supply
from virtual_bus.errors import ModelError


@pytest.fixture
def bench():
    model = f"driver:{Path(__file__).with_name('own_drivers.py')}:Supply"
    with Bench(devices={"supply": {"model": model}}, clock="auto") as bench:
        yield bench


@pytest.fixture
def supply(bench):
    supply = Supply(bench["supply"].endpoint.visa, visa_library="@py")
    yield supply
    supply.adapter.close()


@pytest.mark.parametrize(
    ("command", "name", "level"),
    [
        ("OUTP:STAT 1", "output", True),
        (":OUTPut1:STATe ON", "output", True),
        ("GUARD:STATE ON", "guard", True),
        ("VOLT 5", "volts", 5),
        ("SOURce:VOLTage:LEVel:IMMediate:AMPLitude 5", "volts", 5),
        ("SOUR:VOLT 1;CURR 2", "amps", 2),
        ("CURR:RANG:UPP 3", "amps_range", 3),
        ("REL ON,(@2)", "relay_2", True),
        ("REL 1,(@1:2)", "relay_2", True),
        ("VOLT 1100 mV", "volts", 1.1),
        ("SOUR:VOLT 5V", "volts", 5),
        ("CURR 20mA", "amps", 0.02),
        ("FREQ 2.5 MHz", "hertz", 2.5e6),
        ("FREQ:CW 1e3", "hertz", 1000),
    ],
)
def test_the_command_reaches_the_setting(bench, supply, command, name, level):
    supply.write(command)
    assert (getattr(supply, name), bench["supply"].get(name)) == (level, level)
    bench.check(finished=True)


def test_a_query_may_have_other_optional_nodes(supply):
    supply.output, supply.volts, supply.amps = True, 5, 2
    assert supply.ask("OUTP:STAT?;:VOLT:LEV?;:SOUR:CURR?") == "1;5;2"


@pytest.mark.parametrize("command", ["CURR:PROT 1", "OUTP2 1", "SENS:VOLT 1", "FUNC 'CURR'", "VOLT:PROT 1"])
def test_a_command_for_something_else_changes_no_setting(supply, command):
    supply.mode = "VOLT"
    supply.write(command)
    assert (supply.protected, supply.output, supply.volts, supply.mode) == (False, False, 0, "VOLT")


@pytest.mark.parametrize(
    ("command", "code"), [("VOLT 1 kV", -222), ("VOLT 5 A", -131), ("GAIN 3 dB", -131), ("FREQ 1 GHz", -222)]
)
def test_a_number_that_is_too_large_or_in_an_unknown_unit_is_refused_once(supply, command, code):
    supply.write(command)
    assert [error[0] for error in supply.check_errors()] == [code]
    assert (supply.volts, supply.gain, supply.hertz) == (0, 0, 0)


def test_a_header_that_fits_two_settings_fails_the_run(bench, supply):
    supply.ask("VOLT:RANG 2;*OPC?")
    with pytest.raises(ModelError, match=r"VOLT:RANG is ambiguous.* SOUR:VOLT:RANG from SENS:VOLT:RANG"):
        bench.check()


def test_two_properties_that_spell_one_command_differently_agree(supply):
    supply.guard = True
    assert supply.old_guard is True
    supply.old_guard = False
    assert supply.guard is False


def test_each_command_of_a_setting_that_sends_two_takes_effect(supply):
    supply.auto_range = True
    supply.amps_range = 3
    assert (supply.auto_range, supply.amps_range) == (False, 3)


def test_a_word_that_a_method_of_the_driver_sends_is_not_refused(bench, supply):
    supply.run_free()
    assert supply.volts == math.inf
    bench.check(finished=True)


@pytest.mark.parametrize(
    "command", ["OUTPT OFF", "OUPT 0", ":outptu:stat 0", "OUTP:STTAE OFF", "GAIN 0;:OUPUT 0", "SOUR:VOLTGE 0"]
)
def test_a_misspelt_keyword_is_refused_and_changes_nothing(supply, command):
    supply.output, supply.volts = True, 5
    supply.write(command)
    assert [error[0] for error in supply.check_errors()] == [-113]
    assert (supply.output, supply.volts) == (True, 5)


@pytest.mark.parametrize("command", ["CURR:RNGE 1", "CURR:PORT:STAT 1", "OUTPU 0", "VOLTS 1", "TRIGER:DEL 1"])
def test_what_might_be_another_command_is_not_refused(supply, command):
    supply.write(command)
    assert supply.check_errors() == []


def test_a_command_that_the_driver_lacks_is_kept_and_listed(bench, supply, caplog):
    supply.write("BEEP:LOUD 3;:VOLT:LOWER 1;:OUTPUT 1")
    assert supply.ask("BEEP:LOUD?") == "3"
    bench.check(finished=True)
    heading = "supply: the driver has no such commands, so they changed no value:"
    assert caplog.messages == [f"{heading}\n  BEEP:LOUD 3\n  :VOLT:LOWER 1"]


def test_what_the_driver_puts_together_is_neither_refused_nor_listed(bench, supply, caplog):
    supply.set_up("CURR", 2)
    supply.use_old_firmware()
    assert supply.ask("GUARD:CURR?") == "2"
    bench.check(finished=True)
    assert caplog.messages == []
