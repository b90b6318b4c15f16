"""Event loops, pools and streams that are older than the bench, or that outlast it."""

import asyncio
import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import pytest

from sims import Bench
from tests.clients import PATIENCE


def test_a_loop_that_is_running_already_follows_the_clock():
    async def main():
        with Bench("dmm", clock="auto") as bench:
            await asyncio.sleep(86_400)
            return bench.now

    assert asyncio.run(main()) == pytest.approx(86_400)


def test_a_timer_keeps_the_time_that_it_has_left_as_benches_come_and_go():
    async def main():
        loop = asyncio.get_running_loop()
        timer, left = loop.call_later(10_000, print), []
        for _ in range(2):
            with Bench("dmm", clock="auto"):
                await asyncio.sleep(3000)
            left.append(timer.when() - loop.time())
        return left

    assert asyncio.run(main()) == pytest.approx([7000, 4000], abs=PATIENCE)


def test_a_timer_of_a_loop_that_rests_between_benches_does_not_ring_early():
    with asyncio.Runner() as runner:
        with Bench("dmm", clock="auto"):
            runner.run(asyncio.sleep(3000))
            rung = asyncio.Event()
            runner.get_loop().call_later(100, rung.set)
        with Bench("dmm", clock="auto") as bench:
            runner.run(rung.wait())
            assert bench.now == pytest.approx(100, abs=PATIENCE)


def test_a_pool_that_an_earlier_bench_has_started_gets_real_time():
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            with Bench("dmm", clock="auto"):
                assert pool.submit(time.sleep, 0.05).result(PATIENCE) is None


def test_flushing_a_stream_that_another_thread_serves_takes_no_simulated_time():
    class Notebook(io.TextIOBase):
        def write(self, text):
            return len(text)

        def flush(self):
            threading.Event().wait(0.01)

    with redirect_stdout(Notebook()), Bench("dmm", clock="auto") as bench:
        print("reading", flush=True)
        assert bench.now == 0
