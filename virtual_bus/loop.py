"""The thread on which a bench lives. Links, devices and the timeline are touched from nowhere else."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property
from typing import TypeVar

import uvloop

from virtual_bus.clock import Clock
from virtual_bus.linux import Alarm, OpenWatcher
from virtual_bus.timeline import Timeline

T = TypeVar("T")


class Loop:
    def __init__(self, timeline: Timeline) -> None:
        self._alarm = Alarm()
        self.clock = Clock(timeline, self._alarm)
        self.events = uvloop.new_event_loop()
        self.events.add_reader(self._alarm.fd, self.clock.ring)
        self._thread = threading.Thread(target=self.events.run_forever, name="otdp-sim", daemon=True)
        self._thread.start()

    @cached_property
    def watcher(self) -> OpenWatcher:
        watcher = OpenWatcher()
        self.events.add_reader(watcher.fd, watcher.poll)
        return watcher

    def call(self, action: Callable[[], T]) -> T:
        """Run `action` on the bench's thread, and wait for it."""
        if threading.current_thread() is self._thread:
            return action()
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(action())
            except BaseException as error:
                outcome.set_exception(error)

        self.events.call_soon_threadsafe(run)
        return outcome.result()

    def close(self) -> None:
        self.events.call_soon_threadsafe(self.events.stop)
        self._thread.join()
        self.events.close()
        self._alarm.close()
        if "watcher" in vars(self):
            self.watcher.close()
