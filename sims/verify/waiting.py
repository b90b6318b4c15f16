"""How the host lets time pass: by running the timeline, or beside a real device by waiting."""

import threading
import time
from collections.abc import Callable

from virtual_bus.time.timeline import SECOND, Timeline

_EVENTS_BETWEEN_LOOKS = 10_000


class VirtualWaiting:
    """Once it has had to wait for late output, all that follows is that much later too."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._lag = 0

    def wake(self) -> None:
        """A device has sent something."""

    def reach(self, ns: int, look: Callable[[], None]) -> None:
        """Go to a recorded time. On a long way, `look` is called now and then."""
        while not self._timeline.run_until(ns + self._lag, _EVENTS_BETWEEN_LOOKS):
            look()

    def until(self, ready: Callable[[], object], timeout_ns: int) -> None:
        timeline, start = self._timeline, self._timeline.ns
        while not ready() and (due := timeline.peek()) <= start + timeout_ns:
            timeline.run_until(int(due))
        self._lag += timeline.ns - start


class RealWaiting:
    def __init__(self) -> None:
        self._woken = threading.Event()
        self._origin: int | None = None
        self.wake = self._woken.set

    def reach(self, ns: int, look: Callable[[], None]) -> None:
        """Events are at least as far apart as they were, because a real device may need to settle."""
        now = time.monotonic_ns()
        self._origin = now - ns if self._origin is None else max(self._origin, now - ns)
        time.sleep((self._origin + ns - now) / SECOND)

    def until(self, ready: Callable[[], object], timeout_ns: int) -> None:
        deadline = time.monotonic_ns() + timeout_ns
        while not ready() and self._woken.wait((deadline - time.monotonic_ns()) / SECOND):
            self._woken.clear()
