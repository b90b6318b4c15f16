"""`Bench`, the public interface to some devices, their links and the one timeline that they share."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from sims.bench.config import BenchConfig, Source, check_speed, plain
from sims.bench.engine import RUNNING, Engine
from sims.bench.handles import DeviceHandle
from sims.bench.status import of_device
from sims.devices import BUILT_IN
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.links.base import LOOPBACK, parse_host
from virtual_bus.time.clock import EVENTS_PER_TURN
from virtual_bus.time.timeline import SECOND, nanoseconds

_LONGEST_ADVANCE_S = 86_400


class UnknownDevice(BenchError, KeyError):
    __str__ = BenchError.__str__  # KeyError's method would put the message in quotes.


class Bench:
    """A bench runs from when it is made until it is closed. If it cannot start, nothing is left open.

    `sources` are bench files and models, and `devices` is like the `devices` table of a bench file. With
    neither, the bench has the four reference devices. `links`, `known_as`, `values`, `options` and `faults`
    amend devices by name.

    If `private`, each default address is one that no other bench has. If `vcan`, the link `can:` uses vcan0.
    `bind` is the host of every network link that does not name one. `allow` names what the verdict lets pass.
    `record` names a file for the traffic, which must not exist unless `overwrite`.

    While the bench runs, its `known_as` names lead to it in this process and in child processes, and the
    clock `auto` takes the calling thread for its program. Two arguments change that, for our own tools: the
    command line gives the `_command` that it will run, and `_redirects=False` leaves the names alone.
    """

    def __init__(
        self,
        *sources: Source,
        devices: Mapping[str, Any] | None = None,
        links: Mapping[str, str] | None = None,
        known_as: Mapping[str, str | Sequence[str]] | None = None,
        values: Mapping[str, Mapping[str, Any]] | None = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        faults: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
        clock: str | None = None,
        speed: float | None = None,
        seed: int | None = None,
        epoch: datetime | str | None = None,
        allow: Sequence[str] = (),
        private: bool = True,
        vcan: bool = False,
        bind: str = LOOPBACK,
        record: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        _command: Sequence[str] | None = None,
        _redirects: bool = True,
    ) -> None:
        config = BenchConfig(sources if sources or devices else list(BUILT_IN))
        if devices:
            config.add_devices(devices)
        config.set_time(clock=clock, speed=speed, seed=seed, epoch=epoch)
        config.allow(allow)
        for what, changes in (("links", links), ("values", values), ("options", options), ("faults", faults)):
            config.amend(what, changes)
        config.amend("known_as", known_as)
        if config.clock == "auto" and _command is not None and not _command:
            raise BenchError(
                'the clock "auto" follows one program; put its command after --, as in '
                "otdp-sim run --clock auto -- python program.py, or use the real clock with a --speed"
            )

        engine = self.engine = Engine(config, private=private)
        self._advancing = threading.RLock()
        """Held for the whole of an `advance`, so that advances from several threads run one after another."""
        if record is not None:
            from sims.bench import recorder

            output = recorder.output_for(Path(record), sources, config.devices, _command, overwrite=overwrite)
            engine.recorder = recorder.Recorder(output, engine.runners, engine.abort, _command)
        engine.start(vcan=vcan, host=parse_host(bind))
        self._handles = {name: DeviceHandle(engine, name) for name in engine.runners}
        self._patches = ExitStack()
        """Undoes what the bench has changed in this process."""
        try:
            if _command is None and config.clock == "auto":
                self._follow_the_clock()
            # A bench with no names joins too, or another bench would take its links for hardware.
            if _command is None and _redirects and engine in RUNNING:
                self._redirect_names()
        except BaseException:
            self._patches.close()
            engine.shut_down()
            raise

    def _follow_the_clock(self) -> None:
        from sims.bench.timekeeper import BenchTimekeeper
        from sims.client.clock.following import following

        self._patches.enter_context(following(BenchTimekeeper(self.engine)))

    def _redirect_names(self) -> None:
        from sims.bench.directory import directory_of
        from sims.client.redirection import redirect

        directory = directory_of(self.engine)
        directory.is_programs_own = True
        redirect(self._patches, directory)

    @classmethod
    def reference(cls, **settings: Any) -> Self:
        """The four reference devices: `psu`, `controller`, `can_sensor` and `capture_device`."""
        return cls(*BUILT_IN, **settings)

    @classmethod
    def load(cls, source: Source, *more: Source, **settings: Any) -> Self:
        return cls(source, *more, **settings)

    # Devices

    def __getitem__(self, name: str) -> DeviceHandle:
        if name not in self._handles:
            raise UnknownDevice(unknown("device", str(name), self._handles))
        return self._handles[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._handles)

    def log(self, after: int = 0) -> list[Entry]:
        """All devices' log entries that have a serial number above `after`, in order."""
        runners = self.engine.runners.values()
        return sorted(
            self.engine.inspect(lambda: [entry for runner in runners for entry in runner.log.entries(after)])
        )

    def status(self) -> dict[str, Any]:
        """The clock, and each device's address, values and faults, at one instant and as JSON."""

        engine = self.engine

        def status() -> dict[str, Any]:
            return {
                "clock": self.clock,
                "speed": self.engine.config.speed,
                "overloaded": bool(self.engine.loop and self.engine.loop.clock.overloaded),
                "seed": self.seed,
                "now": self.engine.timeline.ns / SECOND,
                "utc": self.engine.timeline.utc(),
                "devices": {name: of_device(engine.runners[name], engine.endpoints[name]) for name in self},
            }

        return self.engine.call(status)

    def reset(self) -> None:
        """Reset every device. The clock is not reset."""
        self.engine.change(lambda: self.engine.reset(list(self.engine.runners.values())))

    # Time

    @property
    def seed(self) -> int:
        return self.engine.timeline.seed

    @property
    def clock(self) -> str:
        return self.engine.config.clock

    @property
    def now(self) -> float:
        """Simulated seconds since the start."""
        return self.engine.inspect(lambda: self.engine.timeline.ns / SECOND)

    def advance(self, seconds: float, *, cancel: threading.Event | None = None) -> None:
        """Move time on, and return once all output that is due by the new time has been handed to the links.

        If another thread sets `cancel`, the call returns early, and time stays at the point reached.
        """
        seconds = plain(seconds)
        if type(seconds) not in (int, float) or not 0 <= seconds <= _LONGEST_ADVANCE_S:
            raise BenchError(f"advance takes 0 to {_LONGEST_ADVANCE_S} seconds, not {quote(seconds)}")
        if self.clock == "auto":
            self._advance_with_the_program(seconds)
            return
        if self.clock == "real":
            raise BenchError('the real clock moves by itself; to advance it, use the clock "stepped"')
        timeline = self.engine.timeline

        def begin() -> tuple[int, bool]:
            target = timeline.ns + nanoseconds(seconds)
            return target, timeline.run_until(target, EVENTS_PER_TURN)

        with self._advancing:
            target, arrived = self.engine.change(begin)
            # Time moves in batches of events. Between batches, the links and other callers are served.
            while not arrived and not (cancel and cancel.is_set()):
                arrived = self.engine.change(lambda: timeline.run_until(target, EVENTS_PER_TURN))

    def _advance_with_the_program(self, seconds: float) -> None:
        from sims.client.clock.scheduler import current_turn

        if not current_turn():
            raise BenchError('the clock "auto" moves when its program waits; let the program sleep')
        time.sleep(seconds)

    def set_clock(self, clock: str, speed: float | None = None) -> None:
        """Change between "real" and "stepped" while the bench runs."""
        if clock not in ("real", "stepped"):
            raise unknown("clock", str(clock), ("real", "stepped"))
        if self.clock == "virtual":
            raise BenchError("a bench in virtual time keeps that clock")
        if self.clock == "auto":
            raise BenchError('a bench on the clock "auto" keeps that clock')
        speed = self.engine.config.speed if speed is None else check_speed(speed)

        def change() -> None:
            self.engine.config.clock, self.engine.config.speed = clock, speed
            self.engine.run_clock()

        self.engine.change(change)

    # The end

    def check(self, *, finished: bool = False) -> None:
        """Raise the first `ModelError` since the last check, with any later ones as its notes.

        If `finished`, the run is over, so also raise for anything left undone, such as an unread error.
        """
        __tracebackhide__ = True  # pytest leaves this frame out of its tracebacks.

        def take_failures() -> list[Exception]:
            if finished and not self.engine.failures:
                self.engine.finish()
            failures, self.engine.failures = self.engine.failures, []
            return failures

        if failures := self.engine.inspect(take_failures):
            first, *others = failures
            for text in dict.fromkeys(map(str, others)):
                if text != str(first):
                    first.add_note(f"Also: {text}")
            raise first

    def close(self) -> None:
        """Stop the bench, release every address, and call `check`. Values and traffic can still be read."""
        try:
            self._patches.close()
        finally:
            self.engine.shut_down(drains=True)
        self.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()
