import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from sims import Bench, BenchError
from tests.clients import PATIENCE, ask, is_quiet, open_bus, open_port, request

SUBSCRIBE = request(
    "stream_subscribe", subscription_id="s", parameters=["battery_voltage"], min_interval_ms=100
)


def ten_seconds():
    noisy = {"controller": {"battery_voltage": {"noise": 0.01}}, "can_sensor": {"voltage": {"noise": 0.1}}}
    with (
        Bench.reference(clock="stepped", seed=3, values=noisy) as bench,
        open_bus(bench["can_sensor"].endpoint) as bus,
        open_port(bench["controller"].endpoint) as port,
    ):
        ask(port, SUBSCRIBE)
        bench.advance(10)
        frames = [bytes(bus.recv(PATIENCE).data) for _ in range(500)]
        events = [port.readline() for _ in range(100)]
        bench.advance(0.019)
        assert bus.recv(0) is None
        assert is_quiet(port)
    return frames, events


def test_ten_stepped_seconds_give_500_frames_and_100_events_and_the_same_bytes_every_time():
    frames, events = ten_seconds()
    assert [json.loads(event)["sequence"] for event in events] == list(range(100))
    assert json.loads(events[-1])["reading"]["observed_at"] == "2026-01-01T00:00:10Z"
    assert len(set(frames)) > 10
    assert ten_seconds() == (frames, events)


def test_many_small_steps_add_up_exactly(start):
    bench = start(clock="virtual")
    for milliseconds in range(1, 1001):
        bench.advance(milliseconds / 1000)
    assert bench.now == 500.5


def test_the_real_clock_runs_by_itself_from_todays_date_on_exact_periods(start):
    before = datetime.now(UTC).replace(microsecond=0)
    bench = start(clock="real", speed=10)
    with open_port(bench["controller"].endpoint) as port:
        ask(port, SUBSCRIBE)
        times = [
            datetime.fromisoformat(json.loads(port.readline())["reading"]["observed_at"]) for _ in range(6)
        ]
    assert times[0] >= before
    assert (times[-1] - times[0]).total_seconds() == 0.5
    with pytest.raises(BenchError, match="stepped"):
        bench.advance(1)


def test_the_clock_can_be_stopped_and_started(start):
    bench = start(clock="real")
    bench.set_clock("stepped")
    with open_bus(bench["can_sensor"].endpoint) as bus:
        stopped = bench.now
        assert bench.now == stopped
        bench.set_clock("real", speed=2)
        assert bus.recv(PATIENCE)
    assert bench.now > stopped


def test_a_bench_that_cannot_keep_up_says_so_and_still_answers(start, caplog):
    bench = start(clock="real", speed=1e6)
    for _ in range(10_000):
        assert bench["psu"].get("voltage_setpoint") == 0
        if caplog.text:
            break
    assert "cannot keep up with speed 1e+06" in caplog.text


@pytest.mark.parametrize("seconds", [-1, float("nan"), 86_401, "1", True])
def test_advance_has_limits(bench, seconds):
    with pytest.raises(BenchError, match="0 to 86400 seconds"):
        bench.advance(seconds)


def test_advances_from_two_threads_add_up(bench):
    with ThreadPoolExecutor() as pool:
        list(pool.map(bench.advance, [200, 200]))
    assert bench.now == 400
