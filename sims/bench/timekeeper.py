"""The bench's side of the clock `auto`. It moves time as the program asks, and refuses other clients."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from sims.bench.engine import Engine
from sims.client.clock.timekeeper import Progress, Request, Terms
from virtual_bus.errors import BenchError, ModelError
from virtual_bus.system.polling import LOOPBACK_LAG_S
from virtual_bus.time.auto_loop import AutoLoop
from virtual_bus.time.timeline import SECOND

USE_SPEED = "use the real clock with a speed, such as --speed 100 or speed=100"
_SHOWN_ENTRIES = 20
_TIME_TO_CLEAN_UP = 600 * SECOND
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

logger = logging.getLogger("otdp_sim")


class Hang(ModelError):
    """The program waits for ever, or has outlasted the engine's `time_limit`."""


class BenchTimekeeper:
    def __init__(self, engine: Engine) -> None:
        assert isinstance(engine.loop, AutoLoop)
        self._engine = engine
        self._loop = engine.loop
        self._earlier_connections = 0
        """How many connections the programs that had the clock earlier have made."""
        self._has_refused = False

    @property
    def terms(self) -> Terms:
        engine = self._engine
        epoch = (engine.timeline.epoch - _UNIX_EPOCH) // timedelta(microseconds=1) * 1000
        ptys = [path for link in engine.open_links if (path := link.endpoint_of(link.runners[0]).path)]
        return Terms(engine.timeline.ns, epoch, sorted(self._loop.addresses), ptys)

    def run(self, request: Request) -> Progress:
        return self._engine.call(partial(self._run, request), drains=False)

    def serve_between_programs(self) -> None:
        """Take in any input that has reached the links while no program has the clock.

        A client that connects meanwhile cannot be on the clock, so it fails the run.
        """
        self.run(Request(self._engine.timeline.ns, False, 0))

    def count_from_here(self) -> None:
        """Note the connections so far, as a program ends, so that they are not held against the next one.

        Each program reports how many connections it has made. If the bench has seen more since this call,
        another client has connected, which fails the run.
        """
        self._earlier_connections = self._loop.connections

    def _run(self, request: Request) -> Progress:
        engine, timeline = self._engine, self._engine.timeline
        failures = len(engine.failures)
        until, limit = request.until, engine.time_limit
        if limit is not None and until is not None:
            until = min(until, limit)
        instants = self._loop.run(until, stops_at_news=request.stops_at_news, lag_s=LOOPBACK_LAG_S)
        if len(engine.failures) > failures:
            self._pass_on_interruptions(engine.failures[failures:])
        if self._loop.connections - self._earlier_connections > request.connections:
            self.refuse(
                'a client has connected that cannot follow the clock "auto". Only one Python process can, '
                "through Python's own sockets and files, on the threads that it starts once the bench is up. "
                f"For a second process, another language or a C library, {USE_SPEED}"
            )
        is_overdue = engine.time_limit is not None and timeline.ns >= engine.time_limit
        return Progress(timeline.ns, instants, not timeline.agenda, is_overdue)

    def _pass_on_interruptions(self, failures: Sequence[Exception]) -> None:
        """Raise a Ctrl-C or a test's time-out again, if it came while a model's code was running.

        The runner has caught such an exception and listed it as the model's failure, so it is taken off the
        list.
        """
        for failure in failures:
            if not isinstance(failure.__cause__, Exception | SystemExit | None):
                self._engine.failures.remove(failure)
                raise failure.__cause__

    def refuse(self, reason: str) -> None:
        if not self._has_refused:
            self._has_refused = True
            self._engine.abort(BenchError(reason))

    def report_hang(self, description: str) -> None:
        engine = self._engine

        def latest_entries() -> list[str]:
            entries = sorted(entry for runner in engine.runners.values() for entry in runner.log.entries(0))
            return [str(entry) for entry in entries[-_SHOWN_ENTRIES:]]

        traffic = "\n".join(engine.inspect(latest_entries)) or "none"
        if engine.time_limit is not None:
            engine.time_limit = engine.timeline.ns + _TIME_TO_CLEAN_UP
        error = Hang(f"{description}\n\nThe last traffic:\n{traffic}")
        logger.error("%s", error)
        engine.abort(error)
