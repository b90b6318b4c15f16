"""The program's threads take turns, and their waits for each other are on simulated time."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sims import Bench

EARLY_LOCK, EARLY_RLOCK, EARLY_EVENT = threading.Lock(), threading.RLock(), threading.Event()


def started(action, *arguments):
    thread = threading.Thread(target=action, args=arguments)
    thread.start()
    return thread


def get(items):
    with pytest.raises(queue.Empty):
        items.get(timeout=100)


def acquire_twice(lock):
    with lock:
        assert not lock.acquire(timeout=100)


@pytest.mark.parametrize(
    "wait",
    [
        lambda: EARLY_EVENT.wait(100),
        lambda: get(queue.Queue()),
        lambda: get(queue.SimpleQueue()),
        lambda: acquire_twice(EARLY_LOCK),
        lambda: threading.Semaphore(0).acquire(timeout=100),
        lambda: started(time.sleep, 100).join(),
        lambda: started(time.sleep, 101).join(100),
    ],
)
def test_a_wait_of_100_seconds(slow, wait):
    bench = slow()
    wait()
    assert bench.now == pytest.approx(100, abs=1e-4)
    time.sleep(2)


def test_threads_wake_in_the_order_of_their_deadlines(slow):
    slow()
    order = []

    def tick(name, period):
        for _ in range(3):
            time.sleep(period)
            order.append(name)

    for thread in [started(tick, "a", 70), started(tick, "b", 30)]:
        thread.join()
    assert "".join(order) == "bbabaa"


@pytest.mark.parametrize("lock", [EARLY_LOCK, EARLY_RLOCK])
def test_a_lock_that_is_older_than_the_bench_is_held_across_a_wait(slow, connect, lock):
    bench = slow()
    link = connect(bench)

    def query(_):
        with lock:
            link.sendall(b"AFTER 100\n")
            return link.recv(9)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(query, range(6))) == [b"late\n"] * 6
    assert bench.now == pytest.approx(600)


def test_a_notifier_may_keep_the_condition_for_a_while(slow):
    bench = slow()
    condition = threading.Condition()

    def notify():
        with condition:
            condition.notify()
            time.sleep(100)

    with condition:
        thread = started(notify)
        condition.wait()
    thread.join()
    assert bench.now == pytest.approx(100)


def test_a_timer_fires_and_its_thread_is_then_dead(slow):
    bench = slow()
    fired = []
    timer = threading.Timer(600, lambda: fired.append(bench.now))
    timer.start()
    time.sleep(599)
    assert timer.is_alive()
    time.sleep(2)
    assert (fired, timer.is_alive()) == (pytest.approx([600]), False)


def test_a_loop_that_only_gives_way_ends(slow):
    slow()
    timer = threading.Timer(0.2, lambda: None)
    timer.start()
    while not timer.finished.is_set():
        time.sleep(0)
    assert time.time() % 60 == pytest.approx(0.2, abs=0.002)


def test_a_thread_that_outlasts_the_bench_goes_on_in_real_time():
    requests, years = queue.Queue(), queue.Queue()
    with Bench("reference-psu", clock="auto", epoch="2001-01-01"):
        thread = started(lambda: years.put((requests.get(timeout=60), time.gmtime().tm_year)))
    requests.put("year")
    assert years.get(timeout=60) == ("year", time.gmtime().tm_year)
    thread.join()


def test_a_thread_that_is_older_than_the_bench_stays_on_the_real_clock(start):
    with ThreadPoolExecutor(1) as pool:
        year = pool.submit(time.gmtime).result().tm_year
        start("reference-psu", clock="auto", epoch="2001-01-01")
        assert pool.submit(time.gmtime).result().tm_year == year
