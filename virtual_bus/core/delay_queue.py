"""One direction of a session on which faults have made something late. Nothing overtakes."""

from collections import deque
from collections.abc import Callable
from typing import Any

from virtual_bus.time.timeline import Timeline, Timer

_ITEM_BYTES = 64


class DelayQueue:
    def __init__(self, timeline: Timeline, deliver: Callable[[Any], None], moved: Callable[[], None]) -> None:
        self._timeline = timeline
        self._deliver = deliver
        self._moved = moved
        self._items: deque[tuple[int, int, Any]] = deque()
        self._timer: Timer | None = None
        self.size = 0
        """The memory that waiting items take; zero when there are none."""

    def put(self, delay: int, item: Any) -> None:
        """Deliver `item` after `delay` nanoseconds, and after all that came before it."""
        if not delay and not self._items:
            self._deliver(item)
            return
        size = _ITEM_BYTES + (len(item) if isinstance(item, bytes) else 0)
        self._items.append((self._timeline.ns + delay, size, item))
        self.size += size
        if self._timer is None:
            self._timer = Timer(self._timeline, delay, self._release)

    def clear(self) -> None:
        self._items.clear()
        self.size = 0
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _release(self) -> None:
        now = self._timeline.ns
        while self._items and self._items[0][0] <= now:
            _, size, item = self._items.popleft()
            self.size -= size
            self._deliver(item)
        self._timer = Timer(self._timeline, self._items[0][0] - now, self._release) if self._items else None
        self._moved()
