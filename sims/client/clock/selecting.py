"""`select`, `poll` and the selectors, on which asyncio waits."""

import select
import selectors
from collections.abc import Iterable
from typing import Any

from sims.client.clock.replacing import Functions, Methods
from sims.client.clock.scheduler import Turn, current_turn
from sims.client.clock.waiting import times_out


def _number(file: Any) -> int:
    return file if isinstance(file, int) else int(file.fileno())


def _select(
    turn: Turn,
    real: Any,
    readers: Iterable[Any],
    writers: Iterable[Any],
    watched: Iterable[Any],
    timeout: float | None = None,
    /,
) -> Any:
    files = list(readers), list(writers), list(watched)
    found = real(*files, 0 if timeout is None or timeout >= 0 else timeout)  # This raises for a bad argument.
    if any(found):
        turn.scheduler.calls += 1
        return found
    if times_out(turn, timeout, readers=[*map(_number, files[0])], writers=[*map(_number, files[1])]):
        return found
    return real(*files, timeout)


class _Poll:
    """Stands for `select.poll()`, whose own objects do not tell what is registered with them."""

    def __init__(self, real: Any) -> None:
        self._real = real
        self._masks: dict[int, int] = {}

    def register(self, file: Any, mask: int | None = None, /) -> None:
        mask = select.POLLIN | select.POLLPRI | select.POLLOUT if mask is None else mask
        self._real.register(file, mask)
        self._masks[_number(file)] = mask

    def modify(self, file: Any, mask: int, /) -> None:
        self._real.modify(file, mask)
        self._masks[_number(file)] = mask

    def unregister(self, file: Any, /) -> None:
        self._real.unregister(file)
        del self._masks[_number(file)]

    def poll(self, timeout_ms: float | None = None, /) -> Any:
        if turn := current_turn():
            timeout = None if timeout_ms is None or timeout_ms < 0 else timeout_ms / 1000
            readers = [fd for fd, mask in self._masks.items() if mask & select.POLLIN]
            writers = [fd for fd, mask in self._masks.items() if mask & select.POLLOUT]
            if times_out(turn, timeout, readers=readers, writers=writers):
                timeout_ms = 0
        return self._real.poll(timeout_ms)


def _select_on_a_selector(
    turn: Turn, real: Any, selector: selectors.BaseSelector, timeout: float | None = None
) -> Any:
    keys = list(selector.get_map().values())
    readers = [key.fd for key in keys if key.events & selectors.EVENT_READ]
    writers = [key.fd for key in keys if key.events & selectors.EVENT_WRITE]
    return real(selector, 0 if times_out(turn, timeout, readers=readers, writers=writers) else timeout)


FUNCTIONS: Functions = {(select, "select"): _select, (select, "poll"): lambda _, real: _Poll(real())}
METHODS: Methods = {
    # The other selectors call `select.select` or `select.poll`, which are replaced already.
    (getattr(selectors, name), "select"): _select_on_a_selector
    for name in ("EpollSelector", "KqueueSelector")
    if hasattr(selectors, name)
}
