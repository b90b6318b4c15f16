"""The oscilloscope against the InfiniiVision programmer's guide, and what a real DSOX1102G answers."""

import io
import math

import numpy as np
import pytest
from matplotlib.image import imread

from tests.instruments.remote import Remote
from tests.instruments.test_oscilloscope import SINE, download
from virtual_bus.errors import ModelError

MODEL = "oscilloscope:DSOX1102G"


@pytest.fixture
def scope(start, closing):
    return Remote(start(MODEL, values={"scope": {"ch1": SINE, "ch2": 1.6}}), "scope", closing)


@pytest.fixture
def filtered(start, closing):
    """A scope with a generator on channel 1, and the same through a lag of 10 µs on channel 2."""
    lagged = {"signal": "lowpass", "source": "generator.output", "cutoff_hz": 1e5 / (2 * np.pi)}
    values = {"scope": {"ch1": {"signal": "follow", "source": "generator.output"}, "ch2": lagged}}
    bench = start("function-generator", MODEL, values=values)
    scope = Remote(bench, "scope", closing)
    scope.tell("CHAN1:RANG 2.5;:CHAN2:RANG 2.5;DISP 1;:ACQ:TYPE HRES")
    return Remote(bench, "generator", closing), scope


def read_block(scope, query):
    scope.visa.write(query)
    scope.bench.advance(1)
    return scope.visa.read_binary_values("B", container=bytes)


def test_it_answers_as_the_product_does(scope):
    assert scope.ask("TIM:POS 1;POS?;:SYST:ERR?") == '+1.000000000000E+00;+0,"No error"'
    assert scope.numbers("*RST;:WAV:FORM ASC;PRE?") == [
        4,
        0,
        62500,
        1,
        1.6e-8,
        -5e-4,
        0,
        7.851759e-4,
        0,
        32768,
    ]
    assert scope.ask('CHAN1:LAB "quite long label";LAB?') == '"QUITE LONG"'


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("CHAN3:DISP 1", -114),
        ("WAV:SOUR CHAN3", -224),
        ("DIG CHAN4", -224),
        ("TRIG:SOUR IMM", -224),
        ("CHAN1:COUP GND", -224),
        ("ACQ:STAT?", -113),
        ("ACQ:COMP 90", -222),
        ("CHAN1:PROB 1;SCAL 20", -222),
        ("TIM:SCAL 1e-9", -222),
        ("TIM:MODE ROLL;:DIG", -221),
        ("SYST:SET #12{}", -161),
        ("WAV:SOUR WMEM1;PRE?", -230),
    ],
)
def test_it_refuses_what_the_product_refuses(scope, line, code):
    scope.tell(line, code)


def test_a_reset_drops_the_data(scope):
    scope.tell("SING", after_s=1)
    scope.tell("*RST;:TRIG:SWE NORM;LEV 3;:STOP;:WAV:DATA?", -230, after_s=1)


def test_the_whole_memory_needs_the_raw_mode_and_a_stop(scope):
    assert scope.numbers("WAV:POIN 1e6;POIN?;POIN:MODE RAW;:WAV:POIN?") == [62_500, 62_500]
    assert scope.numbers("STOP;:WAV:POIN?") == [1_000_000]


def test_a_probe_rescales_its_channel_and_each_channel_has_a_trigger_level(scope):
    scope.tell("TRIG:LEV 1;LEV 0.5,CHAN2;:CHAN1:PROB 1")
    assert scope.numbers("CHAN1:RANG?;:TRIG:LEV?;SOUR CHAN2;LEV?") == [4, 0.1, 0.5]


def test_a_trigger_can_be_forced(scope):
    scope.tell("TRIG:SWE NORM;LEV 3;:SING", after_s=1)
    assert scope.numbers("OPER:COND?;:TER?") == [40, 0]
    scope.tell("TRIG:FORC", after_s=0.1)
    assert scope.numbers("OPER:COND?;:TER?;:TER?") == [0, 1, 0]


def test_peak_detection_sends_pairs_that_hold_a_narrow_pulse(filtered):
    generator, scope = filtered
    generator.tell("APPL:PULS 10,1,0.5;:FUNC:PULS:WIDT 2e-7")
    scope.tell("ACQ:TYPE PEAK;:TIM:RANG 1;POS 0.005;:TRIG:LEV 0.5;SWE NORM;:WAV:POIN 100;:SING", after_s=3)
    times, volts = download(scope)
    assert (len(volts), times[2] - times[0]) == (200, pytest.approx(0.01))
    assert volts[::2] == pytest.approx([0] * 100, abs=0.01)
    assert np.flatnonzero(volts[1::2] > 0.9).tolist() == list(range(9, 100, 10))


def test_it_measures_a_pulse(filtered):
    generator, scope = filtered
    generator.tell("APPL:SQU 1000,2,0;:FUNC:SQU:DCYC 30")
    scope.tell("TIM:RANG 0.003;:MEAS:RIS CHAN2;:DIG", after_s=1)
    found = scope.numbers("MEAS:RIS?;FALL?;DUTY?;PWID?;NWID?;VTOP?;VBAS?;VAMP?;DEL? CHAN1,CHAN2")
    rise_s = np.log(9) * 1e-5
    assert found == pytest.approx([rise_s, rise_s, 30, 3e-4, 7e-4, 1, -1, 2, np.log(2) * 1e-5], rel=0.01)
    assert scope.numbers("MEAS:VAV? CYCL,CHAN1;VRMS? CYCL,AC") == pytest.approx([-0.4, 0.84**0.5], abs=0.002)


def test_a_filter_lags_by_45_degrees_at_its_corner(filtered):
    generator, scope = filtered
    generator.tell(f"APPL:SIN {1e5 / (2 * np.pi)},2,0")
    assert scope.numbers("TIM:RANG 2e-4;:MEAS:PHAS?", after_s=1) == pytest.approx([45], abs=0.2)


def test_the_math_function_and_the_fft(scope):
    scope.tell("CHAN1:RANG 7.96;:CHAN2:RANG 7.96;:TIM:RANG 0.01;:FUNC:OPER SUBT;:DIG FUNC,FFT", after_s=1)
    assert scope.numbers("MEAS:VMAX? MATH;VMIN?") == pytest.approx([0.4, -3.6], abs=0.001)
    found = scope.numbers("FFT:SPAN 1e4;CENT 5e3;:MEAS:XMAX? FFT;VMAX?")
    assert found == pytest.approx([1000, 3.01], rel=0.01)


def test_a_saved_setup_comes_back(scope):
    scope.tell("CHAN1:PROB 1;RANG 0.01;:TRIG:LEV 0.002")
    saved = read_block(scope, "SYST:SET?")
    scope.visa.write_binary_values("*RST;:SYST:SET ", saved, "B")
    assert scope.numbers("CHAN1:PROB?;RANG?;:TRIG:LEV?") == [1, 0.01, 0.002]


@pytest.mark.parametrize("file_format", ["PNG", "BMP", "BMP8bit"])
def test_the_screen_shows_the_trace(scope, file_format):
    scope.tell("CHAN1:DISP 0;:CHAN2:DISP 1;RANG 7.96")
    image = imread(io.BytesIO(read_block(scope, f"DISP:DATA? {file_format},COL")), file_format[:3].lower())
    is_green = (image[..., 1] > 0) & (image[..., 0] == 0)
    assert np.flatnonzero(is_green.all(axis=1)).tolist() == [round(480 * (0.5 - 1.6 / 7.96))]


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("ACQ:MODE SEGM;:WAV:DATA?", "a segmented acquisition"),
        ("TRIG:MODE GLIT;:SING", "GLITch"),
        ("TRIG:COUP LFR;:SING", "LFReject"),
        ("TIM:MODE WIND;:MEAS:VPP?", "WINDow"),
    ],
)
def test_what_is_not_simulated_fails_by_name(start, line, what):
    bench = start(MODEL, clock="virtual")
    bench["scope"].connect().write(line.encode() + b"\n")
    bench.advance(1)
    with pytest.raises(ModelError, match=f"{what} is not simulated"):
        bench.check()


def test_autoscale_shows_a_few_cycles_of_a_signal_whose_size_changes(start, closing):
    growing = {"signal": "formula", "expression": "sin(1e4 * t) * t"}
    bench = start("oscilloscope", values={"scope": {"ch1": growing}})
    scope = Remote(bench, "scope", closing)
    bench.advance(1)
    hertz = 1e4 / (2 * math.pi)
    assert scope.numbers("AUT;:TIM:RANG?") == pytest.approx([4 / hertz], rel=0.01)
    assert scope.numbers("MEAS:FREQ?", after_s=0.1) == pytest.approx([hertz], rel=0.01)
