"""A callback that interrupts the main thread at intervals, whatever Python code it is running."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

Tick = Callable[[int, FrameType | None], None]

if sys.platform == "win32":

    @contextmanager
    def ticking(period_s: float, tick: Tick) -> Iterator[None]:
        """A thread calls the handler of a signal that nobody sends. That wakes no call which blocks."""

        def run() -> None:
            while not done.wait(period_s):
                _thread.interrupt_main(signal.SIGABRT)

        done, thread = threading.Event(), threading.Thread(target=run, daemon=True)
        # Under -X faulthandler, the old handler is None, which can't be put back.
        handler = signal.signal(signal.SIGABRT, tick) or signal.SIG_DFL
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            signal.signal(signal.SIGABRT, handler)

else:

    @contextmanager
    def ticking(period_s: float, tick: Tick) -> Iterator[None]:
        """The alarm is only borrowed: pytest-timeout uses it too."""
        began, handler = time.monotonic(), signal.signal(signal.SIGALRM, tick)
        left, period = signal.setitimer(signal.ITIMER_REAL, period_s, period_s)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)
            if left:
                signal.setitimer(signal.ITIMER_REAL, max(left - (time.monotonic() - began), 1e-3), period)
