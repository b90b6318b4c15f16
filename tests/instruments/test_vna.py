"""The network analyser. At its corner, a capacitor across a 50-ohm line passes (1 - j) / 2."""

import numpy as np
import pytest
from pymeasure.instruments.agilent import AgilentE5062A

from tests.instruments.remote import Remote, drive, round_trip


@pytest.fixture
def vna(start, closing):
    remote = Remote(start("vna", values={"vna": {"cutoff_hz": 1e6}}), "vna", closing)
    remote.tell("SENS:FREQ:STAR 0.999 MHZ;STOP 1.001 MHZ;:SENS:SWE:POIN 3")
    return remote


def test_the_agilent_e5062a_driver_sets_and_reads_every_property(start, closing):
    driver = drive(AgilentE5062A, start("vna", clock="real")["vna"], closing)
    assert not round_trip(driver, display_layout="D12_34", output_enabled=True, trigger_source="BUS")
    for channel in driver.channels.values():
        channel.activate()
        assert not round_trip(
            channel, start_frequency=1e6, stop_frequency=1e9, scan_points=4, sweep_type="LOG"
        )
        assert not round_trip(channel, sweep_time=0.01, averaging_enabled=True, averages=4, IF_bandwidth=1000)
        assert not channel.sweep_time_auto_enabled
        assert not round_trip(
            channel, sweep_time_auto_enabled=True, visible_traces=2, attenuation=10, power=-12
        )
        assert not round_trip(channel, display_layout="D1_2", trigger_continuous=False)
        assert not round_trip(channel.tr_2, parameter="S21")
        channel.tr_2.activate()
        for name in reversed(channel.TRACE_FORMAT):
            assert not round_trip(channel, trace_format=name)
        channel.restart_averaging()
        for trigger in (driver.trigger_single, driver.trigger_bus, driver.trigger):
            driver.abort()
            channel.trigger_initiate()
            trigger()
            driver.wait_for_complete()
            assert channel.frequencies == pytest.approx([1e6, 1e7, 1e8, 1e9])
            assert channel.data[0] == pytest.approx([-0.0004, -0.0432, -3.0103, -20.0432], abs=1e-4)
    assert driver.pop_err()[0] == 0


@pytest.mark.parametrize(
    ("parameter", "name", "expected"),
    [
        ("S21", "POL", [0.5, -0.5]),
        ("S22", "POL", [-0.5, -0.5]),
        ("S12", "PHAS", [-45, 0]),
        ("S21", "PPH", [315, 0]),
        ("S21", "SLOG", [-3.0103, -45]),
        ("S21", "GDEL", [1 / (4e6 * np.pi), 0]),
        ("S11", "SWR", [3 + 2 * np.sqrt(2), 0]),
        ("S11", "SMIT", [10, -20]),  # 50 ohms, beside a capacitor of -25j.
        ("S11", "SADM", [0.02, 0.04]),
    ],
)
def test_the_formats_at_the_corner(vna, parameter, name, expected):
    found = vna.numbers(f"CALC:PAR:DEF {parameter};:CALC:FORM {name};DATA:FDAT?", after_s=1)
    assert found[2:4] == pytest.approx(expected, rel=1e-5)


def test_nothing_comes_back_without_rf(vna):
    assert vna.numbers("OUTP OFF;:CALC:DATA:SDAT?", after_s=1) == [0] * 6


def test_a_sweep_takes_a_reciprocal_bandwidth_for_each_point(vna):
    vna.tell("INIT:CONT OFF;:SENS:BAND 10;:INIT", after_s=0.25)
    assert len(vna.numbers("ABOR;:CALC:DATA:SDAT?")) == 4
    assert vna.device.get("trace")["y_unit"] == "dB"


@pytest.mark.parametrize(
    ("fault", "query", "answer"),
    [
        ("swapped_ports", "CALC:PAR:DEF?", "S12"),
        ("uncorrected", "SENS:CORR:STAT?", "0"),
        ("swapped_parts", "CALC:DATA:SDAT?", ",-5.00000000000E-001,+5.00000000000E-001,"),
        ("stuck_output", "OUTP OFF;OUTP?", "1"),
    ],
)
def test_a_sweep_goes_wrong(vna, fault, query, answer):
    vna.device.inject(fault)
    found = vna.ask(f"CALC:PAR:DEF S21;:INIT:CONT OFF;:INIT;*WAI;:{query}", after_s=1)
    assert found == answer or ("," in answer and answer in found)


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("SENS:FREQ:STAR 1;STAR?", [300e3]),
        ("SENS:FREQ:CENT 1 GHZ;SPAN 200 MHZ;STAR?;STOP?", [900e6, 1100e6]),
        ("SOUR2:POW -20;POW?", [-5]),
        ("SOUR:POW:ATT 20;:SOUR:POW?", [-10]),
        ("SENS:SWE:POIN 5000;POIN?", [1601]),
        ("SENS:BAND 900;BAND?", [1000]),
        ("*RST;:INIT:CONT?;:SENS:FREQ:STAR?", [0, 300e3]),
        ("*RST;:SYST:PRES;:INIT:CONT?", [1]),
    ],
)
def test_a_setting_takes_the_nearest_that_the_product_has(vna, line, answer):
    assert vna.numbers(line) == answer


def test_the_e5061a_ends_at_half_the_band(start, closing):
    vna = Remote(start("vna:E5061A"), "vna", closing)
    assert vna.ask("SENS:FREQ:STOP?;*RST;STOP?;:SENS:SWE:POIN?") == "+1.50000000000E+009;" * 2 + "+201"


def test_a_segment_sweep_measures_the_points_of_its_table(vna):
    vna.tell("SENS:SEGM:DATA 5,0,1,0,0,0,2, 1e6,2e6,2,10, 3e6,3e6,1,100;:SENS:SWE:TYPE SEGM")
    assert vna.numbers("SENS:FREQ:DATA?;:SENS:SEGM:SWE:TIME?") == [1e6, 2e6, 3e6, 0.21]
    found = vna.numbers("CALC:PAR:DEF S21;:CALC:DATA:SDAT?", after_s=1)
    assert found == pytest.approx([0.5, -0.5, 0.2, -0.4, 0.1, -0.3])
    vna.tell("SENS:SEGM:DATA 5,0,0,0,0,0,2,1e6,2e6,2", -109)


def test_a_power_sweep_stays_at_one_frequency(vna):
    vna.tell("SENS:SWE:TYPE POW;:SENS:FREQ 2 MHZ;:SOUR:POW:STAR -4;STOP 4;:CALC:PAR:DEF S21")
    assert vna.numbers("SENS:FREQ:DATA?") == [-4, 0, 4]
    assert vna.numbers("CALC:DATA:SDAT?", after_s=1) == pytest.approx([0.2, -0.4] * 3)


def test_a_marker_reads_between_points_and_finds_the_corner(vna):
    vna.tell("SENS:FREQ:STAR 0.5 MHZ;STOP 2 MHZ;:SENS:SWE:POIN 200;:CALC:PAR:DEF S21")
    vna.tell("CALC:MARK2:Y?", -221)
    assert vna.numbers("CALC:MARK2 ON;MARK2:X 1 MHZ;Y?", after_s=1) == pytest.approx([-3.0103, 0], abs=1e-3)
    assert vna.numbers("CALC:MARK1:FUNC:TYPE MIN;EXEC;:CALC:MARK1:X?", after_s=1) == [2e6]
    found = vna.numbers("CALC:MARK1:FUNC:TYPE TARG;TARG -3.0103;EXEC;:CALC:MARK1:X?", after_s=1)
    assert found == [pytest.approx(1e6, rel=1e-4)]
    vna.tell("CALC:MARK1:FUNC:TARG -50;EXEC", 40, after_s=1)
    vna.tell("CALC:MARK1:FUNC:TYPE PEAK;EXEC", 41, after_s=1)


def test_markers_find_a_resonance_and_its_q(start, closing, tmp_path):
    hertz = np.linspace(80e6, 120e6, 401)
    s = 0.5 / (1 + 20j * (hertz / 100e6 - 100e6 / hertz))  # The Q is 20.
    rows = "".join(f"{f} {each.real} {each.imag}\n" for f, each in zip(hertz, s, strict=True))
    (tmp_path / "dut.s1p").write_text(f"# Hz S RI R 50\n{rows}")
    vna = Remote(start("vna", options={"vna": {"dut": str(tmp_path / "dut.s1p")}}), "vna", closing)
    vna.tell("SENS:FREQ:STAR 80 MHZ;STOP 120 MHZ;:CALC:MARK1:FUNC:TYPE PEAK;EXEC", after_s=1)
    found = vna.numbers("CALC:MARK1:X?;BWID:DATA?", after_s=1)
    assert found == pytest.approx([100e6, 5e6, 100e6, 20, -6.02], rel=0.005)
