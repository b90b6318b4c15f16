"""The oscilloscope, on signals whose every point is known."""

import contextlib

import numpy as np
import pytest
from pymeasure.instruments.keysight import KeysightDSOX1102G

from tests.instruments.remote import Remote, round_trip

SINE = {"signal": "sine", "amplitude": 2, "period_s": 0.001}
STEP_V = 0.04
"""The product has 199 steps in a range, which here is 7.96 V."""


@pytest.fixture
def scope(start, closing):
    remote = Remote(start("oscilloscope", values={"scope": {"ch1": SINE, "ch2": 1.5}}), "scope", closing)
    remote.tell("CHAN1:RANG 7.96;:TIM:RANG 0.002;:TRIG:SWE NORM;:WAV:POIN 1000")
    return remote


def download(scope, datatype="B", **settings):
    """Times and volts, by the formulas of the InfiniiVision programmer's guide."""
    _, _, _, _, dx, x0, x_reference, dy, y0, y_reference = scope.numbers("WAV:PRE?")
    scope.visa.write("WAV:DATA?")
    scope.bench.advance(0)
    codes = scope.visa.read_binary_values(datatype, container=np.array, **settings).astype(float)
    return (np.arange(len(codes)) - x_reference) * dx + x0, (codes - y_reference) * dy + y0


def test_the_keysight_dsox1102g_driver_sets_and_reads_every_property(start, closing):
    device = start("oscilloscope", values={"scope": {"ch1": SINE}}, clock="real")["scope"]
    driver = KeysightDSOX1102G(device.endpoint.visa, visa_library="@py", read_termination="\n")
    closing(contextlib.closing(driver.adapter))
    for channel in (driver.ch1, driver.ch2):
        assert not round_trip(channel, bwlimit=True, coupling="ac", display=True, invert=True, offset=0.25)
        assert not round_trip(channel, probe_attenuation=1, range=16, scale=1)
        channel.label = "in"
        assert (channel.range, channel.label) == (8, '"IN"')
    expected = {"CHAN": 2, "RANG": 8, "OFFS": 0.025, "COUP": "AC", "DISP": True, "BWL": True, "PROB": 1}
    assert driver.ch2.current_configuration.items() >= expected.items()
    assert not round_trip(
        driver, timebase_mode="roll", timebase_offset=0.5, timebase_range=1, timebase_scale=2
    )
    assert driver.timebase == {"MODE": "ROLL", "REF": "CENT", "MAIN:RANG": 20, "POS": 0.5}
    assert not round_trip(driver, acquisition_type="hresolution", acquisition_mode="segmented")
    assert not round_trip(driver, waveform_points_mode="raw", waveform_points=250, waveform_source="channel2")
    assert not round_trip(driver, waveform_format="word")
    driver.default_setup()
    driver.autoscale()
    for acquire in (driver.run, driver.stop, driver.single, lambda: driver.digitize("channel1")):
        acquire()
        volts, preamble = driver.download_data("channel1", 2000)
        times = preamble["xorigin"] + preamble["xincrement"] * np.arange(preamble["points"])
        assert volts == pytest.approx(2 * np.sin(2000 * np.pi * times), abs=5 / 199 / 2 + 1e-5)
    assert driver.check_errors() == []


@pytest.mark.parametrize(
    ("line", "datatype", "settings"),
    [
        ("FORM BYTE", "B", {}),
        ("FORM BYTE;UNS OFF", "b", {}),
        ("FORM WORD", "H", {"is_big_endian": True}),
        ("FORM WORD;BYT LSBF;UNS OFF", "h", {}),
    ],
)
def test_it_triggers_on_an_edge_and_quantises(scope, line, datatype, settings):
    scope.tell(f"TRIG:LEV 1;SLOP NEG;:CHAN1:OFFS 0.4;:WAV:POIN 400;{line};:SING", after_s=0.01)
    times, volts = download(scope, datatype, **settings)
    assert (len(times), times[0], times[200]) == (400, -0.001, pytest.approx(0))
    assert volts == pytest.approx(2 * np.sin(2000 * np.pi * times + np.radians(150)), abs=STEP_V / 2 + 1e-6)
    assert volts / STEP_V == pytest.approx(np.rint(volts / STEP_V))


def test_a_clipped_trace_has_a_frequency_but_no_size(scope):
    scope.tell("CHAN1:RANG 1.99;OFFS -1;:TIM:RANG 0.004;:SING", after_s=0.01)
    assert download(scope)[1].max() == pytest.approx(-1 + 1.27)
    assert scope.ask("MEAS:VMAX?;VPP?;VRMS?") == "+9.9E+37;+9.9E+37;+9.9E+37"
    assert scope.numbers("MEAS:VMIN?;FREQ?") == pytest.approx([-2, 1000], rel=1e-4)


def test_a_trace_that_lies_on_a_rail_cannot_be_measured(scope):
    found = scope.numbers("CHAN2:RANG 1;:DIG CHAN2;:MEAS:VPP? CHAN2;VMIN?;VAV?", after_s=1)
    assert found == [9.9e37] * 3


def test_it_measures_the_record(scope):
    found = scope.numbers("TIM:RANG 0.01;:DIG CHAN1,CHAN2;:MEAS:VPP?;VRMS?;FREQ?;PER?;VAV? CHAN2", after_s=1)
    assert found[:4] == pytest.approx([4, np.sqrt(2), 1000, 0.001], rel=0.002)
    assert found[4] == pytest.approx(1.5, abs=40 / 398)
    assert scope.numbers("MEAS:FREQ? CHAN2;:CHAN2:COUP AC;:DIG;:MEAS:VMAX? CHAN2", after_s=1) == [9.9e37, 0]
    assert scope.numbers("MEAS:VPP? CHAN3") == [9.9e37]
    assert set(scope.device.get("trace")["lines"]) == {"ch1", "ch2"}


def test_only_the_auto_sweep_does_without_a_trigger(scope):
    scope.tell("TRIG:LEV 3;:SING", after_s=10)
    assert scope.ask("ACQ:STAT?;:OPER:COND?") == "ARMED;+40"
    scope.tell("TRIG:SWE AUTO;:SING", after_s=0.1)
    assert scope.ask("ACQ:STAT?;:OPER:COND?") == "COMPLETE;+0"


def test_a_slow_record_shows_a_change_and_keeps_what_it_had_when_aborted(scope):
    scope.tell("WAV:SOUR CHAN2;POIN 100;:CHAN2:RANG 19.9;:TIM:RANG 10;POS 5;:TRIG:SOUR IMM;:SING", after_s=2)
    scope.device.set("ch2", -1)
    scope.bench.advance(3.001)
    scope.tell("ABOR")
    _, volts = download(scope)
    assert volts.tolist() == pytest.approx([1.5] * 20 + [-1] * 30)


def test_averaging_lessens_the_noise_and_a_second_read_has_the_same(scope):
    scope.device.set("ch1", {"signal": "constant", "value": 0, "noise": 0.5})
    scope.tell("ACQ:TYPE AVER;COUN 100;:TRIG:SOUR IMM;:WAV:FORM WORD;BYT LSBF;:SING", after_s=1)
    _, volts = download(scope, "H")
    assert volts.std() == pytest.approx(0.05, rel=0.1)
    assert download(scope, "H")[1].tolist() == volts.tolist()


@pytest.mark.parametrize(
    ("fault", "answer"),
    [
        ("no_trigger", "ARMED;+2.000000000000E-06;-1.000000000000E-03"),
        ("interrupted", "ABORTED;+2.000000000000E-06;-1.000000000000E-03"),
        ("shared_converter", "COMPLETE;+4.000000000000E-06;-1.000000000000E-03"),
        ("channel_skew", "COMPLETE;+2.000000000000E-06;-9.800000000000E-04"),
    ],
)
def test_an_acquisition_goes_wrong(scope, fault, answer):
    scope.device.inject(fault)
    scope.tell("WAV:SOUR CHAN2;:SING", after_s=1)
    assert scope.ask("ACQ:STAT?;:WAV:XINC?;XOR?") == answer


def test_an_early_trigger_and_a_truncated_transfer(scope):
    scope.device.inject("early_trigger")
    scope.device.inject("truncated_transfer")
    scope.tell("TRIG:LEV 3;:SING", after_s=0.01)
    assert (len(download(scope)[1]), scope.numbers("WAV:PRE?")[2]) == (500, 1000)
