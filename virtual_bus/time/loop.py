"""What a link needs from its bench: an event loop, and a clock.

A `ThreadLoop` runs on a thread of its own. An `AutoLoop` has no thread, and runs only when it is called.
"""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, TypeVar

from virtual_bus.time.clock import Clock

if TYPE_CHECKING:
    from virtual_bus.system.linux import OpenWatcher

T = TypeVar("T")


class _Caller(threading.local):
    is_bench = False
    """Whether this thread is doing a bench's work just now. Such work stays on the real clock."""


caller = _Caller()


def as_the_bench(action: Callable[[], T]) -> T:
    """Run `action` on the real clock, even if this thread belongs to a program on the clock `auto`."""
    was_bench = caller.is_bench
    try:
        caller.is_bench = True
        return action()
    finally:
        caller.is_bench = was_bench


class Cancellable(Protocol):
    def cancel(self) -> None: ...


class Events(Protocol):
    """The part of an asyncio loop that links use."""

    def add_reader(self, fd: int, callback: Callable[[], object], /) -> object: ...
    def add_writer(self, fd: int, callback: Callable[[], object], /) -> object: ...
    def remove_reader(self, fd: int, /) -> object: ...
    def remove_writer(self, fd: int, /) -> object: ...
    def call_later(self, seconds: float, callback: Callable[[], object], /) -> Cancellable: ...
    def call_soon(self, callback: Callable[[], object], /) -> object: ...
    def call_soon_threadsafe(self, callback: Callable[[], object], /) -> object: ...


class Loop:
    answers_at_once = False
    """Whether the bench handles what a program writes before that write returns."""

    def __init__(self, events: Events, clock: Clock) -> None:
        self.events = events
        self.clock = clock
        # Links keep the next three attributes up to date, for the clock `auto` to read.
        self.addresses: set[tuple[str, int]] = set()
        """The host and the port of each socket at which a link waits for clients."""
        self.connections = 0
        """How many TCP connections have been accepted, and how many times a pty has been opened."""
        self.has_news = False
        """Set when a link has sent something or hung up, which may end a client's wait."""

    @property
    def alive(self) -> bool:
        raise NotImplementedError

    def call(self, action: Callable[[], T]) -> T:
        """Run `action` at a moment when nothing else runs on the bench, and return its result."""
        raise NotImplementedError

    def give_up(self) -> None:
        """Stop the loop, because a model is stuck."""
        raise NotImplementedError

    @cached_property
    def watcher(self) -> "OpenWatcher":
        """Tells links when a client opens or closes a pty."""
        from virtual_bus.system.linux import OpenWatcher

        watcher = OpenWatcher()
        self.events.add_reader(watcher.fd, watcher.poll)
        return watcher

    def close(self) -> None:
        # The watcher is made on first use, so this test avoids making one only to close it.
        if "watcher" in vars(self):
            self.watcher.close()
