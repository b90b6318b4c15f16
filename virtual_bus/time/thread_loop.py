"""The thread on which a bench lives. Links, devices and the timeline are touched from nowhere else."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from virtual_bus.errors import BenchError, Stuck
from virtual_bus.system.native import Alarm, new_event_loop
from virtual_bus.time.clock import Clock
from virtual_bus.time.loop import Loop, as_the_bench
from virtual_bus.time.timeline import Timeline

T = TypeVar("T")

_UNWINDING_S = 0.5
"""How long a stuck model is given to unwind, once it has been interrupted."""


def _report(context: dict[str, Any], timeline: Timeline) -> None:
    """Fail the bench on an exception that reaches the event loop, since a client has then lost a message."""
    timeline.failed(context.get("exception") or RuntimeError(context["message"]))


class ThreadLoop(Loop):
    def __init__(self, timeline: Timeline, died: Callable[[BenchError], None]) -> None:
        self._died = died
        self._asyncio = new_event_loop()
        self._asyncio.set_exception_handler(lambda _, context: _report(context, timeline))
        self._alarm = Alarm(self._asyncio)
        super().__init__(self._asyncio, Clock(timeline, self._alarm))
        self._alarm.connect(self.clock.ring)
        self._ended: Future[BaseException | None] = Future()
        """Done once the loop has stopped. Its result is the exception that stopped it, or None."""
        self._callers: set[SimpleQueue[None]] = set()
        """Each thread that waits in `call` is woken through one of these."""
        self._thread = threading.Thread(target=self._run, name="otdp-sim", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            self._asyncio.run_forever()
        except Stuck as cause:  # The watchdog has already reported the stuck model.
            self._end(cause)
        except BaseException as cause:
            self._end(cause)
            self._died(BenchError(f"the bench has stopped on {cause!r}"))
        else:
            self._end(None)

    def _end(self, cause: BaseException | None) -> None:
        with suppress(InvalidStateError):  # `give_up` may have come first.
            self._ended.set_result(cause)
        for caller in self._callers.copy():
            caller.put(None)

    def give_up(self) -> None:
        """Stop the loop, give the stuck model a moment to unwind, and then release the waiting callers."""
        self._asyncio.call_soon_threadsafe(self._asyncio.stop)
        self._thread.join(_UNWINDING_S)
        self._end(Stuck())

    @property
    def alive(self) -> bool:
        return not self._ended.done()

    def call(self, action: Callable[[], T]) -> T:
        """Run `action` on the bench's thread, and wait for it."""
        if threading.current_thread() is self._thread:
            return action()
        outcome: Future[T] = Future()
        caller: SimpleQueue[None] = SimpleQueue()

        def run() -> None:
            try:
                outcome.set_result(action())
            except Stuck:
                raise
            except BaseException as error:
                outcome.set_exception(error)
            caller.put(None)

        self._callers.add(caller)  # This comes first, so that a loop which ends just now still wakes us.
        try:
            if self.alive:
                self._asyncio.call_soon_threadsafe(run)
                as_the_bench(caller.get)
        finally:
            self._callers.discard(caller)
        if not outcome.done():
            cause = self._ended.result()
            reason = f" on {cause!r}" if cause else ""
            raise BenchError(f"the bench has stopped{reason}") from cause
        return outcome.result()

    def close(self) -> None:
        self._asyncio.call_soon_threadsafe(self._asyncio.stop)
        self._thread.join(None if self.alive else _UNWINDING_S)
        if self._thread.is_alive():
            return  # A model is still stuck on the thread, and a running loop cannot be closed.
        self._asyncio.close()
        self._alarm.close()
        super().close()
