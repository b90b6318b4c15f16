"""Expected values come from OTDP §12, SCPI-99 and IEEE 488.2."""

import pytest

from tests.clients import PSU_IDENTITY, Socket, ask

NO_ERROR = '0,"No error"'


@pytest.fixture
def psu(start, closing):
    return closing(Socket(start("reference-psu")["psu"].endpoint))


def errors(psu):
    return [int(entry.split(",")[0]) for entry in iter(lambda: ask(psu, "SYST:ERR?"), NO_ERROR)]


def test_it_starts_as_section_12_says(psu):
    queries = ["*IDN?", "VOLT?", "OUTP?", "MEAS:VOLT?", "*TST?", "SYST:ERR?"]
    assert [ask(psu, query) for query in queries] == [PSU_IDENTITY, "0", "0", "0", "0", NO_ERROR]


def test_it_measures_the_setpoint_only_while_enabled(psu):
    assert ask(psu, "VOLT 7.25\nMEAS:VOLT?") == "0"
    assert ask(psu, "OUTP 1\nMEAS:VOLT?") == "7.25"
    assert ask(psu, "OUTP 0\nMEAS:VOLT?") == "0"


@pytest.mark.parametrize(
    ("line", "setpoint"),
    [
        ("VOLT 6.0", "6"),
        ("volt 0.1\r", "0.1"),
        ("\0VOLT 5\0", "5"),
        ("  Source1:Voltage:Level\t4 ", "4"),
        (":VOLT:IMM 8.", "8"),
        ("VOLT 7 E -1", "0.7"),
        ("VOLT 1100 mV", "1.1"),
        ("VOLT .002KV", "2"),
        ("VOLT 9V", "9"),
        ("VOLT #H0A", "10"),
        ("VOLT 2;VOLT -0.0", "0"),
        ("VOLT maximum", "10"),
        ("VOLT 2;VOLT MIN", "0"),
        ("VOLT 2;VOLT DEFault", "0"),
        ("VOLT 0.30000000000000004", "0.30000000000000004"),
        ("SOUR:VOLT 1;*WAI;VOLT 3;", "3"),
    ],
)
def test_each_spelling_of_a_setting_works(psu, line, setpoint):
    assert ask(psu, f"{line}\nVOLT?") == setpoint
    assert errors(psu) == []


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("VOLT \xe9", -101),
        ("VOLT\0 1", -101),
        ("VOLT 1 2", -102),
        ("VOLT 1.2.3", -102),
        ("VOLT 1,", -102),
        ("VOLT::LEV 1", -102),
        ('VOLT "1;2"', -104),
        ("VOLT 1,5", -108),
        ("*IDN? 1", -108),
        ("MEAS:VOLT? MAX", -108),
        ("OUTP", -109),
        ("VOL 1", -113),
        ("VOLT1 1", -113),
        ("MEAS:VOLT 1", -113),
        ("SOUR3:VOLT 1", -114),
        ("VOLT 1e99999", -123),
        ("VOLT 1 A", -131),
        ("OUTP 1 V", -138),
        ("VOLT 'open", -151),
        ("VOLT -0.001", -222),
        ("VOLT 1e999", -222),
        ("*ESE 256", -222),
        ("VOLT NAN", -224),
        ("VOLT? UP", -224),
    ],
)
def test_a_faulty_command_is_queued_and_has_no_effect(psu, line, code):
    assert ask(psu, f"VOLT 2\n{line}\nVOLT?;OUTP?") == "2;0"
    assert errors(psu) == [code]


def test_a_command_error_drops_the_rest_of_its_line_and_an_execution_error_does_not(psu):
    assert ask(psu, "VOLT 1;NOPE;VOLT 2\nVOLT?") == "1"
    assert ask(psu, "VOLT 99;VOLT 3\nVOLT?") == "3"
    assert errors(psu) == [-113, -222]


def test_a_compound_line_stays_in_its_subsystem(psu):
    assert ask(psu, "SYST:VERS?;*OPC?;ERR:COUN?;:VOLT? MAX") == "1999.0;1;0;10"
    assert ask(psu, "SOUR:VOLT 1;OUTP 1\nOUTP?") == "0"
    assert errors(psu) == [-113]


def test_a_full_queue_keeps_its_oldest_errors_and_ends_in_350(psu):
    psu.write(b"VOLT 11\n" + b"NOPE\n" * 40)
    assert errors(psu) == [-222] + [-113] * 30 + [-350]


def test_a_line_takes_4096_bytes_with_its_terminator(psu):
    assert ask(psu, "VOLT 1".ljust(4095) + "\nVOLT?") == "1"
    assert ask(psu, "VOLT 2".ljust(4096) + "\nVOLT?") == "1"
    assert ask(psu, "SYST:ERR:ALL?") == '-363,"Input buffer overrun"'


def test_the_status_byte_sums_up_the_registers(psu):
    assert ask(psu, "*ESR?") == "128"  # Power on.
    assert ask(psu, "*ESE 1;*SRE 96;*OPC;*STB?") == "96"
    assert ask(psu, "*ESE?;*SRE?;*STB?") == "1;32;112"  # With a response waiting.
    assert ask(psu, "NOPE\n*CLS;*STB?") == "0"
    assert ask(psu, "STAT:QUES:ENAB 5;ENAB?;COND?;:STAT:PRES;QUES:ENAB?") == "5;0;0"


def test_reset_restores_the_settings_and_keeps_the_queue(psu):
    assert ask(psu, "VOLT 4;OUTP ON;NOPE\n*RST;VOLT?;OUTP?") == "0;0"
    assert errors(psu) == [-113]


def test_state_and_queue_outlive_a_connection_but_half_a_line_does_not(bench):
    with Socket(bench["psu"].endpoint) as first:
        first.write(b"VOLT 3\nNOPE\n*IDN?\nVOLT 9")
    assert bench["psu"].get("voltage_setpoint") == 3
    with Socket(bench["psu"].endpoint) as second:
        assert ask(second, "\nVOLT?") == "3"
        assert errors(second) == [-113]


def test_strict_takes_only_the_commands_of_section_12(start):
    with Socket(start(options={"psu": {"strict": True}})["psu"].endpoint) as psu:
        assert ask(psu, "VOLT 2.5\r\nOUTP 1\nMEAS:VOLT?") == "2.5"
        psu.write(b"VOLTage 1\nvolt 1\nOUTP OFF\n*RST\nVOLT 1;VOLT 2\nVOLT MAX\nVOLT 11\n")
        assert ask(psu, "MEAS:VOLT?") == "2.5"
        assert errors(psu) == [-113] * 6 + [-222]
