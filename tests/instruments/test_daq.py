"""The DAQ, against the closed forms of its inputs."""

import numpy as np
import pytest

from tests.instruments.remote import Remote

STEP_V = 10 / 2**15
RAMP = {"signal": "ramp", "start": 0, "stop": 10, "duration_s": 1}


@pytest.fixture
def daq(start, closing):
    daq = Remote(start("daq", values={"daq": {"ch1": RAMP, "ch2": RAMP}}), "daq", closing)
    daq.tell("SAMP:RATE 10;COUN 4")
    return daq


def test_it_samples_a_sine_and_takes_the_time_for_it(daq):
    daq.device.set("ch8", {"signal": "sine", "amplitude": 5, "period_s": 0.02})
    daq.tell("ROUT:SCAN (@8,1);:SAMP:RATE 1000;COUN 500;:INIT;:FORM REAL,64", after_s=0.499)
    assert daq.ask("ACQ:STAT?") == "RUNNING"
    daq.visa.write("FETC?")
    daq.bench.advance(0.001)
    rows = daq.visa.read_binary_values("d", is_big_endian=True, container=np.array).reshape(500, 2)
    times = np.arange(500) / 1000
    assert rows == pytest.approx(np.c_[5 * np.sin(100 * np.pi * times), 10 * times], abs=STEP_V / 2)
    assert not (rows % STEP_V).any()
    assert daq.ask("ACQ:STAT?;POIN?;SRAT?;:ROUT:SCAN?") == "COMPLETE;500;1000;(@8,1)"


def test_each_channel_has_its_own_unit_and_range(daq):
    for channel, volts in enumerate([2.5, 2.5, -1.1, 0.05], 1):
        daq.device.set(f"ch{channel}", volts)
    daq.tell("FUNC CURR,(@1);FUNC TEMP,(@2);VOLT:RANG:AUTO ON,(@3,4);:VOLT:RANG 1,(@3);:SAMP:COUN 1")
    assert daq.numbers("ROUT:SCAN (@1:4);:INIT;FETC?", after_s=0.1) == [0.025, 250, -9.9e37, 0.05]


@pytest.mark.parametrize(
    ("trigger", "first_v"),
    [("EDGE;LEV 3.3", 3.3), ("EDGE;CHAN 3;SLOP NEG", 2.5), ("EXT", 4.1), ("BUS", 5)],
)
def test_triggers(daq, trigger, first_v):
    daq.device.set("ch3", {"signal": "steps", "steps": [[0.1, 3], [0.25, 0]]})
    daq.device.set("external_trigger", {"signal": "steps", "steps": [[0.41, 5]]})
    daq.tell(f"SAMP:COUN:PRET 1;:TRIG:SOUR {trigger};:INIT", after_s=0.5)
    if trigger == "BUS":
        daq.tell("*TRG")
    assert daq.numbers("FETC?", after_s=0.3) == pytest.approx(first_v + np.arange(-1, 3), abs=STEP_V)


@pytest.mark.parametrize(("fault", "skew_s"), [(None, 1e-6), ("scan_skew", 11e-6)])
def test_multiplexed_channels_are_sampled_in_turn(daq, fault, skew_s):
    for channel in ("ch1", "ch2"):
        daq.device.set(channel, RAMP | {"duration_s": 1e-4})
    if fault:
        daq.device.inject(fault)
    answer = daq.numbers("ROUT:SCAN (@1,2);:SAMP:MODE MULT;COUN 1;:INIT;FETC?;ACQ:SKEW?", after_s=0.1)
    assert answer == [0, pytest.approx(1e5 * skew_s, abs=STEP_V), pytest.approx(skew_s)]


def test_an_aborted_acquisition_keeps_what_it_has(daq):
    daq.tell("INIT", after_s=0.35)
    assert daq.numbers("ABOR;FETC?") == pytest.approx([0, 1, 2], abs=STEP_V)
    daq.tell("*RST;FETC?", -230)


def test_settings_that_cannot_be_met_are_refused(daq):
    daq.tell("ROUT:SCAN (@1,1);SCAN (@9);SCAN (@);:SAMP:COUN:PRET 4;:INIT", -222, -222, -222, -221)


@pytest.mark.parametrize(
    ("fault", "state", "volts", "errors"),
    [
        ("clock_drift", "COMPLETE;9.9", np.arange(4) / 0.99, []),
        ("clock_loss", "ABORTED;10", [0, 1], [-240]),
        ("overflow", "ABORTED;10", [0, 1], [-225]),
        ("interrupted", "ABORTED;10", [0, 1], []),
        ("truncated_transfer", "COMPLETE;10", [0, 1], []),
        ("conversion_error", "COMPLETE;10", [9.91e37] * 4, []),
        ("no_trigger", "ARMED;10", [], []),
    ],
)
def test_faults(daq, fault, state, volts, errors):
    daq.device.inject(fault)
    daq.tell("INIT", *errors, after_s=1)
    assert daq.ask("ACQ:STAT?;SRAT?") == state
    if len(volts):
        assert daq.numbers("FETC?") == pytest.approx(volts, abs=STEP_V)
