"""Values as arrays over time, against the values read one at a time and against closed forms."""

import math

import numpy as np
import pytest

from sims import Bench
from sims.instruments.base import Instrument, terminal
from virtual_bus import Value, command


class Probe(Instrument):
    a, b, c = terminal(), terminal(), terminal()
    coarse = Value(0.0, minimum=-1, maximum=1, resolution=0.25)

    @command("SAMPle?")
    def samples(self, name: str, interval: float, count: int):
        return self.waveform(name).samples(self.now, interval, count)


def sampled(bench, name, interval, count):
    client = bench["probe"].connect()
    client.write(f"SAMP? {name},{interval},{count}\n".encode())
    return np.array(client.read().split(b","), float)


@pytest.fixture
def bench():
    with Bench(Probe, clock="virtual") as bench:
        bench.advance(0.123)
        yield bench


def wire(bench, **signals):
    for name, signal in signals.items():
        bench["probe"].set(name, signal)


def lowpass(source, lag):
    return {"signal": "lowpass", "source": f"probe.{source}", "cutoff_hz": 1 / (math.tau * lag)}


@pytest.mark.parametrize("name", ["b", "coarse"])
@pytest.mark.parametrize(
    "signal",
    [
        {"signal": "constant", "value": 0.5},
        {"signal": "sine", "amplitude": 0.9, "period_s": 0.013, "phase_deg": 20, "offset": 0.1},
        {"signal": "ramp", "start": -1, "stop": 0.9, "duration_s": 0.007, "repeat": True},
        {"signal": "ramp", "start": -1, "stop": 0.9, "duration_s": 0.007},
        {"signal": "steps", "steps": [[0.003, 1], [0.011, -1]]},
        {"signal": "table", "samples": [1, 0, -1], "interval_s": 0.003, "repeat": True},
        {"signal": "follow", "source": "probe.a", "gain": -2, "offset": 0.3},
        lowpass("a", 0.002),
    ],
)
def test_an_array_holds_what_single_readings_give(bench, signal, name):
    wire(bench, a={"signal": "sine", "amplitude": 1, "period_s": 0.017}, **{name: signal})
    array, readings = sampled(bench, name, 0.001, 30), []
    for _ in array:
        readings.append(bench["probe"].get(name))
        bench.advance(0.001)
    assert array == pytest.approx(readings, abs=1e-9)


def test_filters_answer_a_step_as_rc_circuits_do(bench):
    wire(bench, a={"signal": "steps", "steps": [[0, 1]]}, b=lowpass("a", 2), c=lowpass("b", 2))
    t = np.arange(10) / 2
    assert sampled(bench, "b", 1, 10) == pytest.approx(1 - np.exp(-t))
    assert sampled(bench, "c", 1, 10) == pytest.approx(1 - (1 + t) * np.exp(-t), abs=1e-4)


def test_a_filtered_square_wave_swings_by_the_hyperbolic_tangent(bench):
    square = {"signal": "table", "samples": [1, -1], "interval_s": 1, "repeat": True}
    wire(bench, a=square, b=lowpass("a", 2))
    assert sampled(bench, "b", 1, 2) == pytest.approx([-math.tanh(1 / 4), math.tanh(1 / 4)])


def test_at_the_corner_a_sine_is_3_db_down_and_45_degrees_late(bench):
    wire(bench, a={"signal": "sine", "amplitude": 1, "period_s": 1}, b=lowpass("a", 1 / math.tau))
    expected = np.sin(math.tau * (np.arange(8) - 1) / 8) / math.sqrt(2)
    assert sampled(bench, "b", 1 / 8, 8) == pytest.approx(expected, abs=1e-9)


def test_a_filter_passes_the_noise_within_its_bandwidth(bench):
    wire(bench, a={"noise": 1}, b=lowpass("a", 10))
    assert sampled(bench, "b", 1, 20_000).std() == pytest.approx(math.sqrt(1 / 20), rel=0.06)


def test_filters_in_a_circle_keep_their_level(bench):
    wire(bench, b=3, a=lowpass("b", 1))
    wire(bench, b=lowpass("a", 1))
    assert sampled(bench, "a", 1, 3) == pytest.approx([3, 3, 3])


def test_the_identity_is_an_option():
    with Bench(
        devices={"it": {"model": Probe, "options": {"identity": "A,B,1,2"}}}, clock="virtual"
    ) as bench:
        client = bench["it"].connect()
        client.write(b"*RST;*IDN?\n")
        assert client.read() == b"A,B,1,2\n"
