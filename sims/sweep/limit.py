"""Ends a program in this process that takes too much real time, such as one that spins."""

import threading
import time
from collections.abc import Callable
from typing import Self

from sims.client.clock.hangs import Hung
from virtual_bus.system.threads import interrupt

_TICK_S = 0.1


class RealTimeLimit:
    """Uses one thread of its own to time every run of a sweep.

    Only that thread reads the clock, because the program's thread sees simulated time.
    """

    def __init__(self) -> None:
        self._running: tuple[int, float] | None = None
        """The thread that is being watched, and its limit in seconds."""
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="otdp-sim limit", daemon=True)

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._watcher.join()

    def call(self, action: Callable[[], object], limit_s: float | None) -> None:
        """Call `action`, and raise `Hung` in it each time that `limit_s` has passed."""
        self._running = None if limit_s is None else (threading.get_ident(), limit_s)
        try:
            action()
        finally:
            self._running = None

    def _watch(self) -> None:
        watched, since = None, 0.0
        while not self._closed.wait(_TICK_S):
            now = time.monotonic()
            if self._running is not watched:
                watched, since = self._running, now
            elif watched:
                thread, limit_s = watched
                if now - since > limit_s:
                    interrupt(thread, Hung)
                    since = now
