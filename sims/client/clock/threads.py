"""Threads and locks. Every other wait in `threading` and `queue` is a wait for a lock."""

import _thread
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from sims.client.clock.replacing import Functions, Methods
from sims.client.clock.scheduler import Turn, is_the_programs
from sims.client.clock.waiting import give_way, look, times_out
from sims.client.clock.watch import is_harness
from virtual_bus.time.loop import as_the_bench

_started: WeakKeyDictionary[threading.Thread, threading.Lock] = WeakKeyDictionary()
"""For each thread that the program has started, a lock that is held until the thread's work has ended."""


# Locks and queues


def _is_free(lock: Any) -> bool:
    # An RLock has no method `locked` before Python 3.14.
    return repr(lock).startswith("<unlocked")


def _acquire(turn: Turn, real: Any, lock: Any, blocking: bool = True, timeout: float = -1) -> Any:
    if not blocking or (timeout < 0 and timeout != -1):
        return real(lock, blocking, timeout)
    if real(lock, False):
        return True
    if times_out(turn, None if timeout == -1 else timeout, partial(_is_free, lock)):
        return False
    return real(lock, True, timeout)


def _enter(turn: Turn, real: Any, lock: Any) -> Any:
    return lock.acquire()


def _acquire_after_condition(turn: Turn, real: Any, lock: Any, state: Any) -> None:
    times_out(turn, None, partial(_is_free, lock))
    real(lock, state)


def _get(turn: Turn, real: Any, items: Any, block: bool = True, timeout: float | None = None) -> Any:
    is_valid = timeout is None or timeout >= 0
    if block and is_valid and times_out(turn, timeout, lambda: not items.empty()):
        raise queue.Empty
    return real(items, block, timeout)


# Threads


def _start(turn: Turn, real: Any, thread: threading.Thread) -> None:
    if is_harness(thread) or thread.ident is not None:
        as_the_bench(partial(real, thread))
        return
    scheduler = turn.scheduler
    new = Turn(scheduler, thread)
    working = _started[thread] = threading.Lock()
    working.acquire()
    run = thread.run

    def run_in_turn() -> None:
        new.given.acquire()
        try:
            run()
        finally:
            del thread.run
            working.release()
            scheduler.leave(new)

    thread.run = run_in_turn  # type: ignore[method-assign]
    as_the_bench(partial(real, thread))
    scheduler.admit(new)
    give_way(turn)


def _join(turn: Turn, real: Any, thread: threading.Thread, timeout: float | None = None) -> None:
    if thread is not turn.thread and not is_harness(thread):
        if working := _started.get(thread):
            if times_out(turn, timeout, partial(_is_free, working)):
                return
        elif times_out(turn, timeout, lambda: not thread.is_alive(), is_for_outside=True):
            return
    as_the_bench(partial(real, thread, None if _has_ended(thread) else timeout))


def _has_ended(thread: threading.Thread) -> bool:
    return thread in _started and _is_free(_started[thread])


def _is_alive(turn: Turn, real: Any, thread: threading.Thread) -> Any:
    look(turn)
    if _has_ended(thread):
        thread.join()  # Otherwise the answer would depend on how soon the system lets the thread finish.
    return real(thread)


def _submit(turn: Turn, real: Any, pool: ThreadPoolExecutor, /, *job: Any, **named: Any) -> Any:
    """Let real time pass during a job of a pool whose threads are older than the bench, as a module's are."""
    has_older_threads = not all(map(is_the_programs, list(pool._threads)))  # noqa: SLF001
    future = real(pool, *job, **named)
    if has_older_threads:
        turn.scheduler.errands.add(future)
        future.add_done_callback(turn.scheduler.errands.discard)
    return future


FUNCTIONS: Functions = {}
METHODS: Methods = {
    (_thread.LockType, "acquire"): _acquire,
    (_thread.LockType, "__enter__"): _enter,
    (_thread.RLock, "acquire"): _acquire,
    (_thread.RLock, "__enter__"): _enter,
    (_thread.RLock, "_acquire_restore"): _acquire_after_condition,
    (queue.SimpleQueue, "get"): _get,
    (threading.Thread, "start"): _start,
    (threading.Thread, "join"): _join,
    (threading.Thread, "is_alive"): _is_alive,
    (ThreadPoolExecutor, "submit"): _submit,
}
