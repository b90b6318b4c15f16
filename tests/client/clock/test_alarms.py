"""SIGALRM comes on simulated time."""

import os
import signal
import time

import pytest

pytestmark = pytest.mark.timeout(60, method="thread")


@pytest.fixture
def on_alarm():
    earlier = signal.getsignal(signal.SIGALRM)
    yield lambda action: signal.signal(signal.SIGALRM, lambda *_: action())
    signal.signal(signal.SIGALRM, earlier)


def give_up():
    raise TimeoutError


def test_an_alarm_ends_a_read_that_has_no_time_out(on_alarm, slow, connect):
    bench = slow()
    on_alarm(give_up)
    signal.alarm(600)
    with pytest.raises(TimeoutError):
        connect(bench).recv(1)
    assert bench.now == 600


def test_a_cancelled_alarm_tells_what_was_left_and_stays_silent(on_alarm, slow):
    slow()
    on_alarm(give_up)
    signal.alarm(600)
    time.sleep(100)
    assert signal.alarm(0) == 500
    time.sleep(1000)


def test_a_sleep_and_a_pause_take_the_ticks_of_an_interval_timer(on_alarm, slow):
    bench = slow()
    ticks = []
    on_alarm(lambda: ticks.append(bench.now))
    signal.setitimer(signal.ITIMER_REAL, 100, 200)
    time.sleep(400)
    assert signal.getitimer(signal.ITIMER_REAL) == pytest.approx((100, 200))
    signal.pause()
    assert ticks == [100, 300, 500]


def test_an_alarm_ends_a_call_that_blocks_where_we_cannot_see(on_alarm, slow):
    slow()
    on_alarm(give_up)
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as pipe, open(writer, "wb"):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(TimeoutError):
            pipe.read(1)
