"""The loop of the clock `auto`. It has no thread, and reads its links only when it is asked to run.

So the bench and the program take turns, and what each sees of the other never depends on the machine's load.
The links' own time-outs are events on the timeline.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from virtual_bus.errors import BenchError
from virtual_bus.system.polling import ready
from virtual_bus.time.clock import EVENTS_PER_TURN, Clock
from virtual_bus.time.loop import Loop, as_the_bench
from virtual_bus.time.timeline import Timeline, Timer, nanoseconds

T = TypeVar("T")
Callback = Callable[[], object]

_MOST_ROUNDS = 1000
"""The most times that one `serve` polls the links, so it returns even if a client never stops sending."""


class _NoAlarm:
    def set(self, wall_ns: int) -> None:
        pass


class _PolledEvents:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._soon: deque[Callback] = deque()
        self.has_work = False
        """Whether a link has asked for something since the latest `serve`."""

    def add_reader(self, fd: int, callback: Callback) -> None:
        self._readers[fd] = callback
        self.has_work = True

    def add_writer(self, fd: int, callback: Callback) -> None:
        self._writers[fd] = callback

    def remove_reader(self, fd: int) -> None:
        self._readers.pop(fd, None)

    def remove_writer(self, fd: int) -> None:
        self._writers.pop(fd, None)

    def call_later(self, seconds: float, callback: Callback) -> Timer:
        return Timer(self._timeline, nanoseconds(seconds), callback)

    def call_soon(self, callback: Callback) -> None:
        self._soon.append(callback)
        self.has_work = True

    call_soon_threadsafe = call_soon

    def serve(self, lag_s: float = 0) -> bool:
        """Call back until no link has anything to do for `lag_s`. Return whether any descriptor was ready."""
        was_any_ready = False
        for _ in range(_MOST_ROUNDS):
            while self._soon:
                self._call_back(self._soon.popleft())
            self.has_work = False
            readable, writable = ready(self._readers, self._writers, lag_s)
            if not readable and not writable:
                break
            was_any_ready = True
            # A callback may unregister a later descriptor, so each callback is looked up only in its turn.
            for fd in readable:
                self._call_back(self._readers.get(fd))
            for fd in writable:
                self._call_back(self._writers.get(fd))
        return was_any_ready

    def _call_back(self, callback: Callback | None) -> None:
        try:
            if callback:
                callback()
        except Exception as error:
            self._timeline.failed(error)


class AutoLoop(Loop):
    events: _PolledEvents
    answers_at_once = True

    def __init__(self, timeline: Timeline) -> None:
        super().__init__(_PolledEvents(timeline), Clock(timeline, _NoAlarm()))
        self._timeline = timeline
        self._turn = threading.RLock()
        self._has_stopped = False

    @property
    def alive(self) -> bool:
        return not self._has_stopped

    def call(self, action: Callable[[], T]) -> T:
        def in_turn() -> T:
            with self._turn:
                if self._has_stopped:
                    raise BenchError("the bench has stopped")
                return action()

        return as_the_bench(in_turn)

    def run(self, until: int | None, *, stops_at_news: bool, lag_s: float) -> int:
        """Serve the links, and move time towards `until`. Return the number of instants that had events.

        With no `until`, time stops at the last event. With `stops_at_news`, it also stops as soon as a link
        has sent or read something. One call covers a limited number of instants, so that others get a turn.
        """
        timeline, events = self._timeline, self.events
        agenda = timeline.agenda
        if events.serve(lag_s):
            self.has_news = True
        instants = 0
        while instants < EVENTS_PER_TURN and not (stops_at_news and self.has_news):
            if not agenda or (until is not None and agenda[0][0] > until):
                timeline.run_until(timeline.ns if until is None else until)
                break
            timeline.run_until(int(agenda[0][0]))
            instants += 1
            if events.has_work and events.serve():
                self.has_news = True
        self.has_news = False
        return instants

    def give_up(self) -> None:
        self._has_stopped = True

    def close(self) -> None:
        self._has_stopped = True
        super().close()
