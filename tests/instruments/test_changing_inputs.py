"""An acquisition sees a change on the bench at the instant when it happens."""

import math

import numpy as np
import pytest

from sims import Bench

DIRECT = {"signal": "follow", "source": "psu.output1"}
FILTERED = {"signal": "lowpass", "source": "psu.output1", "cutoff_hz": 1000}
LAG_S = 1 / (math.tau * 1000)
SINGLE_SHOT = "CHAN1:RANG 16;:TIM:RANG 0.002;:TRIG:SWE NORM;LEV 2.5;:SING"


def acquire(model, wire, arming, *switchings):
    """Arm an instrument, and switch a supply of 5 V after each pause. Return the first line of the trace."""
    devices = {"psu": {"model": "dc-psu"}, "it": {"model": model, "values": {"ch1": wire}}}
    with Bench(devices=devices, clock="virtual") as bench:
        supply = bench["psu"].connect()
        supply.write(b"VOLT 5\n")
        bench["it"].connect().write(f"{arming}\n".encode())
        for pause_s, state in switchings:
            bench.advance(pause_s)
            supply.write(f"OUTP {state}\n".encode())
        bench.advance(1)
        assert bench["it"].get("acquisition") == "COMPLETE"
        assert not bench.engine.timeline.watchers
        trace = bench["it"].get("trace")
    return np.array(trace["x"]), np.array(trace["lines"]["ch1"])


@pytest.mark.parametrize("pause_s", [0, 0.04, 0.045])
def test_a_single_shot_catches_a_supply_that_is_switched_on(pause_s):
    times, volts = acquire("oscilloscope", DIRECT, SINGLE_SHOT, (pause_s, "ON"))
    assert volts[times < -1e-5] == pytest.approx(0)
    assert volts[times > 1e-5] == pytest.approx(5, abs=0.05)


def test_a_single_shot_catches_a_rise_that_is_over_within_a_millisecond():
    times, volts = acquire("oscilloscope", FILTERED, SINGLE_SHOT, (0.045, "ON"))
    # The trace pairs each stretch's first time with its lowest level, and then with its highest.
    assert volts[::2] == pytest.approx(np.maximum(5 - 2.5 * np.exp(-times[::2] / LAG_S), 0), abs=0.05)


def test_a_single_shot_shows_the_width_of_a_pulse_that_the_program_makes():
    times, volts = acquire("oscilloscope", DIRECT, SINGLE_SHOT, (0.045, "ON"), (0.0005, "OFF"))
    assert np.ptp(times[volts > 2.5]) == pytest.approx(0.0005, abs=1e-5)


@pytest.mark.parametrize("model", ["daq", "logic-analyser"])
@pytest.mark.parametrize(
    ("trigger", "expected"), [("IMM", range(45, 50)), ("EDGE;:SAMP:COUN:PRET 10", range(10, 15))]
)
def test_a_short_pulse_is_sampled_when_it_happens(model, trigger, expected):
    arming = f"SAMP:RATE 1000;COUN 100;:TRIG:SOUR {trigger};:INIT"
    _, levels = acquire(model, DIRECT, arming, (0.045, "ON"), (0.005, "OFF"))
    assert np.flatnonzero(levels).tolist() == list(expected)


def test_a_daq_follows_a_filter_from_the_instant_of_the_change():
    times, volts = acquire("daq", FILTERED, "SAMP:RATE 10000;COUN 100;:INIT", (0.00525, "ON"))
    assert volts == pytest.approx(5 - 5 * np.exp(-np.maximum(times - 0.00525, 0) / LAG_S), abs=1e-3)


def test_a_meter_takes_a_short_pulse_on_its_external_trigger():
    with Bench("dmm", values={"dmm": {"input": 2}}, clock="virtual") as bench:
        meter = bench["dmm"].connect()
        meter.write(b"TRIG:SOUR EXT;:READ?\n")
        for volts in (5, 0):
            bench.advance(0.001)
            bench["dmm"].set("external_trigger", volts)
        bench.advance(0.02)
        assert meter.read() == b"+2.00000000E+00\n"


def test_a_power_cycle_ends_the_watch_on_the_inputs():
    with Bench("oscilloscope", clock="virtual") as bench:
        bench["scope"].connect().write(f"{SINGLE_SHOT}\n".encode())
        assert bench.engine.timeline.watchers
        bench["scope"].reset()
        assert not bench.engine.timeline.watchers


def test_an_auto_sweep_waits_for_50_ms_and_the_width_of_the_screen():
    with Bench("oscilloscope", clock="virtual") as bench:
        scope = bench["scope"]
        scope.connect().write(b"TIM:RANG 0.001;:TRIG:SWE AUTO;LEV 2.5;:DIG CHAN1\n")
        bench.advance(0.0509)
        assert scope.get("acquisition") == "ARMED"
        bench.advance(0.0002)
        assert scope.get("acquisition") == "RUNNING"


def test_an_auto_sweep_that_finds_no_edge_reports_no_trigger():
    with Bench("oscilloscope", clock="virtual") as bench:
        scope = bench["scope"].connect()
        for milliseconds in range(1, 20):
            scope.write(b"TIM:RANG %dE-3;:TRIG:SWE AUTO;LEV 2.5;:DIG CHAN1;:TER?\n" % milliseconds)
            bench.advance(0.3)
            assert int(scope.read()) == 0
