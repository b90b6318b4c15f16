"""Runs the program's threads one at a time, and moves simulated time when all of them wait.

A thread has the turn until it waits. The turn then goes to the thread that has waited longest among those
that can go on. If none can, time jumps to the next thing that may change that. While any thread waits for
something outside the program and its bench, time passes no faster than on the wall.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from threading import get_ident

from sims.client.clock import hangs
from sims.client.clock.descriptors import Descriptors
from sims.client.clock.timekeeper import Progress, Request, Timekeeper
from sims.client.clock.waits import Alarm, Pace, Wait
from sims.client.clock.watch import Stall, is_harness
from virtual_bus.errors import BenchError, ModelError
from virtual_bus.system.polling import LOOPBACK_LAG_S, ready
from virtual_bus.time.loop import as_the_bench, caller
from virtual_bus.time.timeline import SECOND

_IDLE_TICK_S = 0.002
"""How often the pacer looks at the waits, while no thread has the turn."""
_BUSY_TICK_S = 0.1
_BULK_BYTES = 60_000
_BULK_LAG_S = 0.05
"""How long to wait for more input, in real time, once the program has read over `_BULK_BYTES` at one instant.

TCP may then be holding the rest back until a delayed ACK, which takes 40 ms.
"""
_LONGEST_SILENCE = 3600 * SECOND
_MOST_SILENT_INSTANTS = 100_000
"""How many instants with events must pass, waking no thread, before a wait with no time-out is endless.

`_LONGEST_SILENCE` must have passed too.
"""
_HUNG_AFTER_S = 0.25
_HUNG_AMONG_OLDER_THREADS_AFTER_S = 5
"""How many real seconds pass before a hang is reported, if a thread older than the bench is alive.

Such a thread is not on the bench's clock, and may yet end another thread's wait.
"""

_threads: dict[int, "Turn"] = {}
"""The program's threads, by their IDs."""


def current_turn() -> "Turn | None":
    """The calling thread's place in the scheduler, or None if this call belongs on the real clock."""
    return None if caller.is_bench else _threads.get(get_ident())


def is_the_programs(thread: threading.Thread) -> bool:
    return thread.ident in _threads


def forget_threads() -> None:
    """Put every thread on the real clock, as a process that has just been forked must be."""
    _threads.clear()


class Turn:
    """One thread's place in the scheduler."""

    def __init__(self, scheduler: "Scheduler", thread: threading.Thread) -> None:
        self.scheduler = scheduler
        self.thread = thread
        self.given = threading.Lock()
        """The thread blocks on this lock until it is given the turn."""
        self.given.acquire()
        self.error: BaseException | None = None
        """What the thread must raise when it is given the turn."""
        self.empty_reads = 0
        """How many times in a row the thread has read from a socket that the other end has closed."""
        self.looks = 0
        """How many times the thread has polled the clock or the bench since time last passed in a wait."""
        self.is_child_running: Callable[[], bool] | None = None
        """A test of whether a child process that the thread seems to be waiting for is still running.

        It is set when the thread polls a child, or fails to find a file or a server that a child may create.
        """


class Scheduler:
    def __init__(self, timekeeper: Timekeeper, uptime: int) -> None:
        terms = timekeeper.terms
        self.now = terms.now
        self.epoch = terms.epoch
        self.uptime = uptime - terms.now
        """What the monotonic clock shows at the simulated time zero."""
        self.descriptors = Descriptors(terms)
        self.received_bytes = 0
        """How many bytes the program has read from its sockets since time last moved."""
        self.calls = 0
        """How many replaced calls the program has made. The pacer watches this to notice a stall."""
        self.alarm = Alarm()
        self.children: list[Callable[[], bool]] = []
        """For each process that the program has started, a test of whether it is still running."""
        self.errands: set[object] = set()
        """The unfinished jobs that the program has given to threads which are on the real clock."""
        self.first = Turn(self, threading.current_thread())
        self.running: Turn | None = self.first
        self._timekeeper = timekeeper
        self._mutex = threading.Lock()
        self._waits: dict[Turn, Wait] = {}
        """What each waiting thread waits for. The thread that has waited longest comes first."""
        self._unseen: set[Turn] = set()
        """The threads that lost the turn because they stalled outside any wait that we have replaced.

        An example is a thread that is blocked in a database's C library.
        """
        self._pace = Pace()
        self._silent_since = self.now
        self._silent_instants = 0
        self._hung_since: float | None = None
        self._is_closed = False
        self._older_threads = [
            thread
            for thread in threading.enumerate()
            if not (thread is self.first.thread or is_harness(thread))
        ]
        self._pacer_needed = threading.Event()
        self._pacer = threading.Thread(target=self._keep_pace, name="otdp-sim pacer", daemon=True)
        self._pacer.start()
        _threads[get_ident()] = self.first

    def close(self) -> None:
        """Put every thread back on the real clock."""
        _threads.clear()
        with self._mutex:
            self._release_all()
        self._pacer.join()

    # For the program's threads

    def wait(self, turn: Turn, wait: Wait) -> None:
        """Give up the turn until the wait is met, its deadline has passed, or the scheduler is closed."""
        while turn is self.first and (due := self.alarm.due) is not None:
            if wait.deadline is not None and wait.deadline < due:
                break
            self._wait_or_raise(turn, replace(wait, deadline=due))
            if self.now < due:
                return
            # The program's SIGALRM handler runs here. Unless it raises, the wait goes on.
            self.alarm.ring_if_due(self.now)
        self._wait_or_raise(turn, wait)

    def _wait_or_raise(self, turn: Turn, wait: Wait) -> None:
        self.calls += 1
        as_the_bench(partial(self._wait, turn, wait))
        if error := turn.error:
            turn.error = None
            raise error

    def deliver(self) -> None:
        """Let the bench take in what the program has just sent, and answer it. No time passes."""

        def deliver() -> None:
            with self._mutex:
                if not self._is_closed:
                    self._run(self.now, stops_at_news=False)

        as_the_bench(deliver)

    def admit(self, turn: Turn) -> None:
        """Queue a thread that has just been started, and that is blocked on `turn.given`."""

        def admit() -> None:
            with self._mutex:
                if self._is_closed:
                    turn.given.release()
                else:
                    _threads[turn.thread.ident or 0] = turn
                    self._waits[turn] = Wait(deadline=self.now)

        as_the_bench(admit)

    def leave(self, turn: Turn) -> None:
        """Called by a thread as it ends."""
        _threads.pop(get_ident(), None)
        with self._mutex:
            self._step_aside(turn)
            self._dispatch()

    def _wait(self, turn: Turn, wait: Wait) -> None:
        try:
            with self._mutex:
                if self._is_closed:
                    return
                if turn in self._unseen:
                    self._dispatch()  # This accounts for the time that the thread has been away.
                self._waits[turn] = wait
                self._step_aside(turn)
                self._dispatch()
            turn.given.acquire()
        except BaseException:  # A signal's handler has raised, so the thread goes on without waiting.
            with self._mutex:
                self._waits.pop(turn, None)
                turn.given.acquire(blocking=False)
                if self.running in (None, turn):
                    self.running = turn
                else:
                    self._unseen.add(turn)
            raise

    # The methods from here to `_release_all` are called with the mutex held.

    def _step_aside(self, turn: Turn) -> None:
        self._unseen.discard(turn)
        if self.running is turn:
            self.running = None

    def _dispatch(self) -> None:
        """Give the turn to a thread, moving time if need be. If real time must pass first, wake the pacer."""
        if self.running or self._is_closed:
            return
        self._pace.stop_counting()
        try:
            while not self.running and not self._give_the_turn():
                if not self._move_time():
                    self._pacer_needed.set()
                    return
        except (BenchError, ModelError) as error:  # The bench has stopped.
            if self.first in self._waits:
                self.first.error = error
            self._release_all()

    def _give_the_turn(self) -> bool:
        for turn, wait in self._waits.items():
            if (wait.deadline is not None and wait.deadline <= self.now) or wait.is_met():
                self._give_the_turn_to(turn)
                return True
        return False

    def _give_the_turn_to(self, turn: Turn) -> None:
        del self._waits[turn]
        self.running = turn
        self._silent_since = self.now
        self._silent_instants = 0
        self._hung_since = None
        turn.given.release()

    def _move_time(self) -> bool:
        """Move time as far as it may go at once. Return False if only real time can change anything."""
        deadline = None
        is_for_bench = False
        is_for_outside = bool(self._unseen or self.errands)
        for wait in self._waits.values():
            if wait.deadline is not None and (deadline is None or wait.deadline < deadline):
                deadline = wait.deadline
            is_for_bench = is_for_bench or wait.is_for_bench
            is_for_outside = is_for_outside or wait.is_for_outside
        if is_for_bench and self._is_reply_on_its_way():
            return True
        if is_for_outside:
            return self._follow_the_wall(deadline)
        if deadline is None and (not is_for_bench or self._has_been_silent_for_long()):
            return False
        self._pace.forget()
        progress = self._run(deadline, stops_at_news=is_for_bench)
        self._silent_instants += progress.instants
        if progress.is_overdue and self.first in self._waits:
            self._end_the_hang(
                f"the program is still running after {self.now / SECOND:,.0f} simulated seconds"
            )
        return deadline is not None or not progress.is_idle or any(map(Wait.is_met, self._waits.values()))

    def _is_reply_on_its_way(self) -> bool:
        """Wait briefly, in real time, and return whether a descriptor that a thread waits on is now ready.

        The system may still hold output that the bench has sent. If time jumped now, the program would time
        out on a reply that was not late.
        """
        lag_s = _BULK_LAG_S if self.received_bytes > _BULK_BYTES else LOOPBACK_LAG_S
        if not lag_s:
            return False
        self._run(self.now, stops_at_news=False)
        return any(ready(*self._awaited_descriptors(), lag_s))

    def _awaited_descriptors(self) -> tuple[list[int], list[int]]:
        waits = self._waits.values()
        return [fd for wait in waits for fd in wait.readers], [fd for wait in waits for fd in wait.writers]

    def _follow_the_wall(self, deadline: int | None) -> bool:
        before = self.now
        self._run(self._pace.limit(before, deadline), stops_at_news=True)
        self._pace.pay(self.now - before)
        if self.now > before:
            return True
        self._pace.start_counting()
        return False

    def _has_been_silent_for_long(self) -> bool:
        silence = self.now - self._silent_since
        return silence >= _LONGEST_SILENCE and self._silent_instants >= _MOST_SILENT_INSTANTS

    def _run(self, until: int | None, *, stops_at_news: bool) -> Progress:
        progress = self._timekeeper.run(Request(until, stops_at_news, self.descriptors.connections))
        if progress.now != self.now:
            self.now = progress.now
            self.received_bytes = 0
        return progress

    def _release_all(self) -> None:
        self._is_closed = True
        _threads.clear()
        self._pacer_needed.set()
        for turn in list(self._waits):
            self._give_the_turn_to(turn)

    # The pacer is a thread of our own, for everything that takes real time.

    def _keep_pace(self) -> None:
        stall = Stall()
        while not self._is_closed:
            self._pacer_needed.clear()
            with self._mutex:
                if self.running:
                    self._notice_a_stall(self.running, stall)
                self._dispatch()
                if self.first in self._unseen:
                    self.alarm.ring_if_due(self.now)
                self._notice_a_hang()
                awaited = None if self.running else self._awaited_descriptors()
            if self._is_closed:
                return
            if awaited is None:
                self._pacer_needed.wait(_BUSY_TICK_S)
            elif any(awaited):
                ready(*awaited, _IDLE_TICK_S)
            else:
                time.sleep(_IDLE_TICK_S)

    def _notice_a_stall(self, turn: Turn, stall: Stall) -> None:
        is_time_needed = self.alarm.due is not None or any(
            wait.deadline is not None or wait.is_for_bench or wait.is_met() for wait in self._waits.values()
        )
        if stall.is_blocked(turn.thread, self.calls):
            self._pace.start_counting(stall.since)
        elif not (is_time_needed and stall.is_endless()):
            return
        self._unseen.add(turn)
        self.running = None

    def _notice_a_hang(self) -> None:
        waits = self._waits.values()
        if self.running or self._unseen or self.errands or any(wait.is_for_outside for wait in waits):
            self._hung_since = None
            return
        self._hung_since = self._hung_since or time.monotonic()
        has_older_threads = any(thread.is_alive() for thread in self._older_threads)
        patience_s = _HUNG_AMONG_OLDER_THREADS_AFTER_S if has_older_threads else _HUNG_AFTER_S
        if time.monotonic() - self._hung_since > patience_s and self.first in self._waits:
            silence_s = (self.now - self._silent_since) / SECOND if self._has_been_silent_for_long() else 0
            self._end_the_hang(hangs.endless_wait(silence_s))

    def _end_the_hang(self, reason: str) -> None:
        description = hangs.describe(reason, [turn.thread for turn in self._waits])
        self._timekeeper.report_hang(description)
        self.first.error = hangs.Hung(reason)
        self._give_the_turn_to(self.first)
