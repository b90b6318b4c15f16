import statistics
import subprocess
import sys

import numpy
import pytest

from sims import BenchError
from tests.clients import Socket, ask, open_port


@pytest.mark.parametrize(
    ("signal", "levels"),
    [
        (1.5, [1.5] * 5),
        (numpy.int64(2), [2] * 5),
        ({"signal": "table", "samples": numpy.arange(3), "interval_s": 1}, [0, 1, 2, 2, 2]),
        ({"signal": "table", "samples": (4, 5), "interval_s": 1}, [4, 5, 5, 5, 5]),
        ({"signal": "constant", "value": -2}, [-2] * 5),
        ({"signal": "ramp", "start": 1, "stop": 7, "duration_s": 3}, [1, 3, 5, 7, 7]),
        ({"signal": "ramp", "start": 1, "stop": 7, "duration_s": 3, "repeat": True}, [1, 3, 5, 1, 3]),
        ({"signal": "sine", "amplitude": 2, "offset": 1, "period_s": 4}, [1, 3, 1, -1, 1]),
        ({"signal": "sine", "amplitude": 2, "period_s": 4, "phase_deg": 90}, [2, 0, -2, 0, 2]),
        ({"signal": "steps", "steps": [[1, 5], [2.5, 0]]}, [3.3, 5, 5, 0, 0]),
        ({"signal": "table", "samples": [4, 5, 6], "interval_s": 1}, [4, 5, 6, 6, 6]),
        ({"signal": "table", "samples": [4, 5, 6], "interval_s": 1, "repeat": True}, [4, 5, 6, 4, 5]),
        ({"signal": "follow", "source": "can_sensor.current", "gain": 0.5, "offset": 1}, [-4] * 5),
    ],
)
def test_a_signal_counts_time_from_when_it_is_set(start, signal, levels):
    bench = start(clock="virtual")
    bench.advance(0.3)
    bench["capture_device"].set("voltage", signal)
    for level in levels:
        assert bench["capture_device"].get("voltage") == pytest.approx(level, abs=1e-12)
        bench.advance(1)


def test_the_digitiser_reads_what_the_supply_puts_out(start):
    bench = start(
        values={"capture_device": {"voltage": {"signal": "follow", "source": "psu.voltage_measured"}}}
    )
    with Socket(bench["psu"].endpoint) as psu, open_port(bench["capture_device"].endpoint) as digitiser:
        assert ask(digitiser, "V?") == "0"
        ask(psu, "VOLT 4.2;OUTP 1;*OPC?")
        assert ask(digitiser, "V?") == "4200"


def test_none_gives_a_value_back_to_the_model(bench):
    psu = bench["psu"]
    psu.set("voltage_measured", 9)
    assert psu.get("voltage_measured") == 9
    psu.set("voltage_measured", None)
    psu.set("voltage_setpoint", 2)
    psu.set("output_enabled", True)
    assert psu.get("voltage_measured") == 2


def test_a_sensor_saturates_and_quantises_a_signal(start):
    bench = start(
        values={"can_sensor": {"voltage": {"signal": "follow", "source": "capture_device.voltage"}}}
    )
    for source, sensed in [(1.237, 1.24), (-5, 0), (1e6, 655.35)]:
        bench["capture_device"].set("voltage", source)
        assert bench["can_sensor"].get("voltage") == sensed


def noisy_capture(start, seed, looks=0):
    bench = start(clock="virtual", seed=seed, values={"capture_device": {"voltage": {"noise": 0.1}}})
    for _ in range(looks):
        bench["capture_device"].get("voltage")
    client = bench["capture_device"].connect()
    client.write(b"CAP? 1024\n")
    return [float(sample) for sample in client.read().split(b",")]


def test_noise_is_gaussian_and_depends_on_the_seed_alone(start):
    samples = noisy_capture(start, seed=1)
    assert statistics.mean(samples) == pytest.approx(3.3, abs=0.02)
    assert statistics.stdev(samples) == pytest.approx(0.1, rel=0.15)
    assert noisy_capture(start, seed=1, looks=3) == samples
    assert noisy_capture(start, seed=2) != samples


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        ({"signal": "sin"}, 'did you mean "sine"'),
        ({"amplitude": 1}, '"signal" is missing'),
        ({"signal": "sine", "amplitude": 1}, '"period_s" is missing'),
        ({"signal": "sine", "amplitude": 1, "period": 1}, 'did you mean "period_s"'),
        ({"signal": "sine", "amplitude": 1, "period_s": 0}, "period_s: should be greater"),
        ({"signal": "steps", "steps": [[2, 1], [1, 1]]}, "times must rise"),
        ({"signal": "steps", "steps": [[0, "high"]]}, "expected a finite number"),
        ({"signal": "follow", "source": "psu"}, "DEVICE.VALUE"),
        ({"signal": "follow", "source": "pus.voltage_measured"}, 'did you mean "psu"'),
        ({"signal": "follow", "source": "controller.led_state"}, "another type"),
        ({"signal": "follow", "source": "capture_device.voltage"}, "circle"),
        ({"noise": -1}, "noise"),
        ({"signal": "constant", "value": float("inf")}, "expected a level within"),
        ({"signal": "constant", "value": 10**400}, "expected a level within"),
        ({"signal": "ramp", "start": -1e308, "stop": 1e308, "duration_s": 1}, "expected a level within"),
    ],
)
def test_a_bad_signal_is_explained_and_changes_nothing(start, signal, message):
    device = start(clock="virtual")["capture_device"]
    with pytest.raises(BenchError, match=message):
        device.set("voltage", signal)
    assert device.get("voltage") == 3.3


def test_a_loop_through_a_model_that_feeds_itself_runs_to_its_limit(start):
    psu = start(clock="virtual", values={"psu": {"output_enabled": True}})["psu"]
    psu.set("voltage_setpoint", {"signal": "follow", "source": "psu.voltage_measured", "offset": 1})
    assert psu.get("voltage_measured") == 10


@pytest.mark.parametrize(
    ("follower", "value", "query"),
    [("reference-capture", "voltage", b"CAP? 8\n"), ("dmm", "input", b"MEAS:VOLT:DC?\n")],
)
def test_a_device_that_follows_a_noisy_value_does_not_change_its_noise(start, follower, value, query):
    def readings(is_followed):
        bench = start(
            devices={
                "leader": {"model": "reference-capture", "values": {"voltage": {"noise": 0.1}}},
                "other": {
                    "model": follower,
                    "values": {value: {"signal": "follow", "source": "leader.voltage"}},
                },
            },
            clock="virtual",
        )
        leader, other = bench["leader"].connect(), bench["other"].connect()
        for _ in range(3):
            if is_followed:
                other.write(query)
            bench.advance(1)
            if is_followed:
                assert float(other.read().split(b",")[0]) not in (0, 3.3)
            leader.write(b"CAP? 8\n")
        return leader.read()

    assert readings(is_followed=True) == readings(is_followed=False)


def test_reading_a_signal_without_noise_does_not_import_numpy():
    program = """
import sys
from sims import Bench

with Bench("reference-capture", clock="virtual") as bench:
    for signal in [
        {"signal": "constant", "value": 1},
        {"signal": "ramp", "start": 0, "stop": 1, "duration_s": 1},
        {"signal": "sine", "amplitude": 1, "offset": 1, "period_s": 1},
        {"signal": "steps", "steps": [[1, 2]]},
        {"signal": "table", "samples": [1, 2], "interval_s": 1},
    ]:
        bench["capture_device"].set("voltage", signal)
        bench["capture_device"].get("voltage")
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
