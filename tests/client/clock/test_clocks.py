"""What the program's clocks show, and that nothing of the clock `auto` outlasts its bench."""

import asyncio
import pickle
import queue
import sched
import socket
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from time import monotonic, sleep

import pytest

from sims import Bench, BenchError

HOUR = 3600


class Stopwatch:
    """It holds on to a clock in the ways that drivers do, from before any bench has started."""

    CLOCK = time.perf_counter

    def __init__(self, clock=time.monotonic):
        self.clock = clock


EARLY = Stopwatch()


@pytest.mark.parametrize(
    "clock",
    [time.time, monotonic, time.perf_counter, EARLY.clock, EARLY.CLOCK, lambda: datetime.now().timestamp()],
)
def test_each_clock_shows_the_time_that_was_slept(slow, clock):
    bench = slow()
    began = clock()
    sleep(HOUR)
    assert (clock() - began, bench.now) == pytest.approx((HOUR, HOUR), abs=1e-5)


@dataclass
class Reading:
    taken: datetime = field(default_factory=datetime.now)


STORED_NOW = datetime.now


def test_a_bound_method_that_was_stored_earlier_follows_each_bench_and_no_longer():
    for year in (2001, 2002):
        with Bench("reference-psu", clock="auto", epoch=f"{year}-05-06T11:00:00Z"):
            assert Reading().taken.year == year
            assert STORED_NOW(tz=UTC) == datetime(year, 5, 6, 11, tzinfo=UTC)
        assert Reading().taken.year == time.localtime().tm_year != year


def test_the_date_is_the_epoch_plus_simulated_time(start):
    start("reference-psu", clock="auto", epoch="2031-05-06T11:00:00Z")
    sleep(HOUR)
    noon = datetime(2031, 5, 6, 12, tzinfo=UTC)
    assert datetime.now(UTC).replace(microsecond=0) == noon
    assert type(datetime.now()) is datetime
    assert date.today() == noon.astimezone().date()
    assert time.strftime("%F %T", time.gmtime()) == "2031-05-06 12:00:00"
    assert time.strftime("%F %T") == noon.astimezone().strftime("%F %T")
    assert time.time_ns() // 10**9 == int(time.clock_gettime(time.CLOCK_REALTIME)) == noon.timestamp()


def test_time_stands_still_while_the_program_works(slow):
    slow()
    began = monotonic()
    sum(range(2_000_000))
    assert monotonic() == began


@pytest.mark.parametrize("seconds", [1e-6, 0.1, 0.3, 7.7])
def test_a_sleep_is_never_short(slow, seconds):
    slow()
    for _ in range(100):
        began = time.time(), monotonic()
        sleep(seconds)
        assert time.time() - began[0] > seconds
        assert monotonic() - began[1] > seconds


def test_a_bad_sleep_raises_as_usual(slow):
    slow()
    with pytest.raises(ValueError, match="non-negative"):
        sleep(-1)
    with pytest.raises(TypeError):
        sleep("1")


def test_a_loop_that_spins_on_the_clock_ends(slow):
    bench = slow()
    end = monotonic() + 2
    while monotonic() < end:
        pass
    assert bench.now == pytest.approx(2, abs=0.002)


def test_the_standard_scheduler_follows(slow):
    bench = slow()
    events, times = sched.scheduler(), []
    events.enter(600, 0, lambda: times.append(bench.now))
    events.run()
    assert times == pytest.approx([600], abs=1e-5)


def test_advance_is_a_sleep(slow):
    bench = slow()
    began = monotonic()
    bench.advance(5)
    assert monotonic() - began == pytest.approx(5, abs=1e-5)


def test_the_monotonic_clock_does_not_go_back_from_one_bench_to_the_next():
    with Bench("reference-psu", clock="auto"):
        sleep(HOUR)
        earlier = monotonic()
    with Bench("reference-psu", clock="auto"):
        assert monotonic() > earlier


def test_a_replaced_function_can_still_be_pickled(slow):
    slow()
    assert pickle.loads(pickle.dumps(sleep)) is sleep


def test_nothing_is_left_replaced():
    def state():
        kinds = [socket.socket, threading.Thread, type(threading.Lock()), datetime, queue.SimpleQueue]
        return [dict(vars(kind)) for kind in [*kinds, asyncio.BaseEventLoop]], sleep.__self__, open.__self__

    before, threads = state(), threading.enumerate()
    with Bench("reference-psu", clock="auto", epoch="2001-01-01"):
        assert state() != before
    assert (state(), threading.enumerate()) == (before, threads)
    assert datetime.now().year > 2001


def test_a_second_bench_cannot_take_the_clock(slow):
    slow()
    with pytest.raises(BenchError, match="another bench"):
        Bench("reference-psu", clock="auto")


def test_a_bench_on_the_real_clock_works_beside_it(slow, start, connect):
    slow()
    client = connect(start("reference-psu", clock="real"), "psu", timeout=30)
    client.sendall(b"OUTP?\n")
    assert client.recv(9) == b"0\n"


def test_a_link_that_cannot_be_held_still_is_refused():
    with pytest.raises(BenchError, match='socketcan:vcan0 cannot follow the clock "auto"'):
        Bench("reference-can", clock="auto", vcan=True)
