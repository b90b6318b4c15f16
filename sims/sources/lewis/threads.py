"""The threads that a lewis device starts during one power-on.

The device's code is given stand-ins for `threading`, `time` and `queue`. They behave as the real modules do
until the power goes. Then timers are cancelled, no thread starts, and a thread that waits or posts output
ends with `SystemExit`. A thread never touches the bench: it posts its output, and the bench's thread collects
that output.
"""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

_MOST_POSTED = 1000
"""A thread that has this many messages waiting for the bench is held up, as by a full socket."""
_GRACE_S = 1.0
"""How long a power-off waits for the threads to end."""
_PAUSE_S = 0.05


class DeviceThreads:
    def __init__(self, package: str, wake_the_bench: Callable[[], None] = lambda: None) -> None:
        self._package = package
        self._wake_the_bench = wake_the_bench
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._threads: list[threading.Thread] = []
        self._wakers: list[Callable[[], None]] = []
        """For each wait that is under way, a function that cuts it short."""
        self._told_to_exit: set[int] = set()
        """The IDs of the threads in which `SystemExit` has already been raised."""
        self._posted = deque[object]()

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def post(self, output: object) -> None:
        """Queue a reply, or the exception that has ended a thread, for the bench.

        Any thread may call this.
        """
        while len(self._posted) >= _MOST_POSTED and threading.current_thread() in self._threads:
            self.sleep(_PAUSE_S)
        self._exit_if_ended()
        self._posted.append(bytes(output) if isinstance(output, bytearray) else output)
        self._wake_the_bench()

    def collect(self) -> Iterator[object]:
        """What has been posted so far, in order."""
        for _ in range(len(self._posted)):
            if self._posted and not self.ended:
                yield self._posted.popleft()

    def end(self) -> None:
        """The power has gone. Wake every thread that waits, and give them all a moment to end."""
        with self._lock:
            if self.ended:
                return
            self._ended.set()
            wakers = list(self._wakers)
        for wake in wakers:
            wake()
        deadline = time.monotonic() + _GRACE_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                logging.getLogger("otdp_sim").warning(
                    "lewis:%s: its thread %s still runs after the power went, but is no longer heard",
                    self._package,
                    thread.name,
                )

    def start(self, thread: threading.Thread) -> None:
        with self._lock:
            self._exit_if_ended()
            thread.daemon = True
            thread.run = partial(self._run, thread.run)  # type: ignore[method-assign]
            # The thread is listed before it starts, so that `post` recognises it from its first message on.
            earlier = [each for each in self._threads if each.is_alive()]
            self._threads = [*earlier, thread]
            try:
                threading.Thread.start(thread)
            except RuntimeError:
                self._threads = earlier
                raise

    def _run(self, run: Callable[[], None]) -> None:
        try:
            run()
        except SystemExit:
            pass
        except Exception as error:
            self._posted.append(error)
            self._wake_the_bench()

    def sleep(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError("sleep length must be non-negative")
        self._ended.wait(seconds)
        self._exit_if_ended()

    @contextmanager
    def waiting(self, wake: Callable[[], None]) -> Iterator[None]:
        """If the power goes during the block, `wake` is called, and the waiting thread ends."""
        with self._lock:
            self._wakers.append(wake)
        try:
            self._exit_if_ended()
            yield
        finally:
            with self._lock:
                self._wakers.remove(wake)
        self._exit_if_ended()

    def _exit_if_ended(self) -> None:
        if not self.ended:
            return
        if threading.get_ident() in self._told_to_exit:
            time.sleep(_PAUSE_S)  # A loop with a bare `except` would otherwise spin.
        self._told_to_exit.add(threading.get_ident())
        raise SystemExit

    def stand_ins(self) -> dict[str, ModuleType]:
        """The modules that the device's code gets in place of the real ones."""
        threads = self

        class Thread(threading.Thread):
            def start(self) -> None:
                threads.start(self)

        class Event(threading.Event):
            def wait(self, timeout: float | None = None) -> bool:
                with threads.waiting(self.set):
                    return super().wait(timeout)

        class Timer(Thread, threading.Timer):
            def __init__(self, *arguments: Any, **keywords: Any) -> None:
                super().__init__(*arguments, **keywords)
                # A timer waits on `finished`. With the stand-in, a power-off ends that wait.
                self.finished = Event()

        class Condition(threading.Condition):
            def wait(self, timeout: float | None = None) -> bool:
                with threads.waiting(self._wake):
                    return super().wait(timeout)

            def _wake(self) -> None:
                if self.acquire(timeout=_GRACE_S):
                    self.notify_all()
                    self.release()

        class Queue(queue.Queue[Any]):
            def __init__(self, maxsize: int = 0) -> None:
                super().__init__(maxsize)
                self.not_empty = Condition(self.mutex)
                self.not_full = Condition(self.mutex)

        return {
            "threading": _stand_in(threading, Thread=Thread, Timer=Timer, Event=Event, Condition=Condition),
            "time": _stand_in(time, sleep=self.sleep),
            "queue": _stand_in(queue, Queue=Queue),
        }


def _stand_in(real: ModuleType, **replaced: object) -> ModuleType:
    """Make a module that has the `replaced` members, and takes every other member from `real`."""
    module = ModuleType(real.__name__)
    public = getattr(real, "__all__", [name for name in vars(real) if not name.startswith("_")])
    vars(module).update(replaced, __all__=public, __getattr__=partial(getattr, real))
    return module
