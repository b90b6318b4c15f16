"""The model `scpi-memory`, through PyVISA."""

import pytest
import pyvisa

from sims import Bench
from virtual_bus.errors import BenchError, ModelError


@pytest.fixture
def bench():
    settings = {"options": {"replies": {"MEAS:VOLT?": "{volts}"}}, "values": {"volts": 1.5}}
    with Bench(devices={"box": {"model": "scpi-memory", **settings}}) as bench:
        yield bench


@pytest.fixture
def box(bench):
    with pyvisa.ResourceManager("@py").open_resource(
        bench["box"].endpoint.visa, read_termination="\n"
    ) as box:
        yield box


@pytest.mark.parametrize(
    ("setting", "query", "answer"),
    [
        (":SOURce:FREQuency 1e3", "sour:freq?", "1e3"),
        ("OUTPut ON", "OUTP?", "1"),
        ("CHAN1:SCAL 2;:CHAN2:SCAL 5", "CHAN1:SCAL?;:CHAN2:SCAL?", "2;5"),
        ("TRIG:LEVel 1;SLOPe NEG", "TRIG:SLOP?;LEV?", "NEG;1"),
        ("VOLT 3,(@1);VOLT 4,(@2)", "VOLT? (@1)", "3"),
        ("SETP 1,77;SETP 2,4", "SETP? 1", "77"),
        ('DISP:TEXT "a;b"', "DISP:TEXT?", '"a;b"'),
        ("OUTP 0;:OUTPut:STATe ON", "OUTP?;:OUTP1:STAT?", "1;1"),
        ("VOLT 1;:SOUR:VOLT:LEV:IMM:AMPL 2", "VOLT?", "2"),
        ("SOUR:VOLT:RANG 20;:SENS:VOLT:RANG 2", "SOUR:VOLT:RANG:UPP?;:SENS1:VOLT:RANG?", "20;2"),
        ("CURR:PROT 3;PROT:STAT ON", "CURR:PROT:LEV?;STAT?", "3;1"),
        ("OUTP1 ON;OUTP2 OFF", "OUTP?;OUTP2:STAT?", "1;0"),
        ("OUTP ON,(@1,3:4)", "OUTP? (@1);OUTP? (@2);OUTP? (@4)", "1;0;1"),
        ("VOLT 3;*RST", "VOLT?", "0"),
        ("*CLS", "SYSTem:ERRor?;*OPC?", '0,"No error";1'),
    ],
)
def test_a_query_gives_what_was_last_set(box, setting, query, answer):
    box.write(setting)
    assert box.query(query) == answer


@pytest.mark.parametrize(
    "settings", ["SOUR:VOLT:RANG 20;:SENS:VOLT:RANG 2", "VOLT:RANG 1;:SOUR:VOLT:RANG 20;:SENS:VOLT:RANG 2"]
)
def test_a_header_that_could_be_under_either_root_fails_the_run(bench, box, settings):
    box.query(f"{settings};:VOLT:RANG?")
    with pytest.raises(ModelError, match=r"is ambiguous.* SOUR:VOLT:RANG from SENS:VOLT:RANG"):
        bench.check()


def test_a_reply_can_hold_a_value(bench, box):
    bench["box"].set("volts", 2.5)
    assert box.query("MEASure:VOLTage?") == box.query("MEAS:SCAL:VOLT:DC?") == "2.5"


def test_a_query_that_nothing_set_is_listed(bench, box, caplog):
    assert box.query("MEAS:CURR?") == "0"
    bench.check(finished=True)
    assert caplog.messages == ["box: these were read, but nobody had set them:\n  MEAS:CURR?  ->  0"]


def test_a_reply_that_names_no_value_is_refused():
    with pytest.raises(Exception, match="volts"):
        Bench("scpi-memory", options={"memory": {"replies": {"V?": "{volts}"}}}).close()


def test_replies_must_be_a_table_of_text():
    with pytest.raises(BenchError, match="expected a table"):
        Bench("scpi-memory", options={"memory": {"replies": {"V?": 1}}})
