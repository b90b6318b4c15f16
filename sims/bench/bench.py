"""The bench: devices on their links, on one timeline, on a thread of its own."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from sims.bench.addresses import Addresses
from sims.bench.config import BenchConfig, Source, check_speed, plain
from sims.bench.handles import DeviceHandle
from sims.bench.rack import Rack
from sims.devices import BUILT_IN
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.time.clock import EVENTS_PER_TURN
from virtual_bus.time.timeline import DEFAULT_EPOCH, SECOND, Timeline, nanoseconds

if TYPE_CHECKING:
    from sims.bench.recorder import Recorder
    from virtual_bus.time.loop import Loop

T = TypeVar("T")

LONGEST_ADVANCE_S = 86_400


class UnknownDevice(BenchError, KeyError):
    __str__ = BenchError.__str__


class Bench:
    """Running from when it is made until it is closed. If it cannot start, nothing is left open.

    `sources` are bench files and models, and `devices` is a bench file's table of that name. With
    neither, it is the reference bench. `links`, `values`, `options` and `faults` amend devices by name.
    If `private`, default addresses are ones that no other bench has. If `vcan`, `can:` means vcan0.
    `record` names a file for the traffic, which must not exist unless `overwrite`.
    """

    def __init__(
        self,
        *sources: Source,
        devices: Mapping[str, Any] | None = None,
        links: Mapping[str, str] | None = None,
        values: Mapping[str, Mapping[str, Any]] | None = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        faults: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
        clock: str | None = None,
        speed: float | None = None,
        seed: int | None = None,
        epoch: datetime | str | None = None,
        private: bool = True,
        vcan: bool = False,
        record: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        _command: Sequence[str] | None = None,
    ) -> None:
        config = self._config = BenchConfig(sources)
        if devices:
            from sims.bench.file import add_devices

            add_devices(devices, config)
        if not config.devices:
            config.add_reference()
        config.set_time(clock=clock, speed=speed, seed=seed, epoch=epoch)
        for what, changes in (("links", links), ("values", values), ("options", options), ("faults", faults)):
            config.amend(what, changes)

        default_epoch = datetime.now(UTC) if config.clock == "real" else DEFAULT_EPOCH
        self._private = private
        self._timeline = Timeline(config.seed, config.epoch or default_epoch)
        self._rack = Rack(config, self._timeline)
        self._handles: dict[str, DeviceHandle] = {}
        self._resources = ExitStack()
        self._loop: Loop | None = None
        self._advancing = threading.RLock()
        self._closed = False
        self._recorder: Recorder | None = None
        if record is not None:
            from sims.bench import recorder

            output = recorder.output_for(Path(record), sources, config.devices, _command, overwrite=overwrite)
            self._recorder = recorder.Recorder(
                output, self._rack.runners, self._rack.failures.append, _command
            )
        if config.clock != "virtual":
            self._loop = _start_loop(self._timeline)
        try:
            self._call(lambda: self._start(Addresses(private=private, vcan=vcan)))
        except BaseException:
            self._shut_down()
            raise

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
        """The log entries of all devices, in order, from above the serial number `after`."""
        runners = self._rack.runners.values()
        return sorted(
            self._call(lambda: [entry for runner in runners for entry in runner.log.entries(after)])
        )

    def status(self) -> dict[str, Any]:
        """The clock, and each device's address, values and faults, at one instant and as JSON."""

        def status() -> dict[str, Any]:
            return {
                "clock": self.clock,
                "speed": self._config.speed,
                "overloaded": bool(self._loop and self._loop.clock.overloaded),
                "seed": self.seed,
                "now": self._timeline.ns / SECOND,
                "utc": self._timeline.utc(),
                "devices": {name: handle._status() for name, handle in self._handles.items()},
            }

        return self._call(status)

    def reset(self) -> None:
        """Reset every device. Time goes on."""
        self._change(lambda: self._rack.reset(list(self._rack.runners.values())))

    # Time

    @property
    def seed(self) -> int:
        return self._timeline.seed

    @property
    def clock(self) -> str:
        return self._config.clock

    @property
    def now(self) -> float:
        """Simulated seconds since the start."""
        return self._call(lambda: self._timeline.ns / SECOND)

    def advance(self, seconds: float, *, cancel: threading.Event | None = None) -> None:
        """Returns once the links have all output that falls due, up to and including the new time.

        Once another thread sets `cancel`, time stays where it has got to.
        """
        if type(seconds := plain(seconds)) not in (int, float) or not 0 <= seconds <= LONGEST_ADVANCE_S:
            raise BenchError(f"advance takes 0 to {LONGEST_ADVANCE_S} seconds, not {quote(seconds)}")
        if self.clock == "real":
            raise BenchError('the real clock moves by itself; to advance it, use the clock "stepped"')
        timeline = self._timeline

        def begin() -> tuple[int, bool]:
            target = timeline.ns + nanoseconds(seconds)
            return target, timeline.run_until(target, EVENTS_PER_TURN)

        with self._advancing:
            target, arrived = self._change(begin)
            # Between turns, the links and other callers are served.
            while not arrived and not (cancel and cancel.is_set()):
                arrived = self._change(lambda: timeline.run_until(target, EVENTS_PER_TURN))

    def set_clock(self, clock: str, speed: float | None = None) -> None:
        """Change between "real" and "stepped" while the bench runs."""
        if clock not in ("real", "stepped"):
            raise unknown("clock", str(clock), ("real", "stepped"))
        if self.clock == "virtual":
            raise BenchError("a bench in virtual time keeps that clock")
        speed = self._config.speed if speed is None else check_speed(speed)

        def change() -> None:
            self._config.clock, self._config.speed = clock, speed
            self._run_clock()

        self._change(change)

    # The end

    def check(self, *, finished: bool = False) -> None:
        """Raise the first `ModelError` since the last check. If `finished`, a replay must be used up."""

        def failures() -> list[Exception]:
            if finished and not self._rack.failures:
                for runner in self._rack.runners.values():
                    runner.guard(runner.device._finish)
                if self._recorder:
                    self._recorder.finish()
            return [self._rack.failures.pop(0) for _ in range(len(self._rack.failures))]

        if found := self._call(failures):
            raise found[0]

    def close(self) -> None:
        """Stop, let go of every address, and `check`. Values and traffic can still be read."""
        if not self._closed:
            try:
                self._call(lambda: None)
            finally:
                self._shut_down()
        self.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    # Inside

    def _call(self, action: Callable[[], T]) -> T:
        """Run `action` where the bench lives, once all input that has reached the links has been taken in."""
        loop = self._loop
        if loop is None:
            result = action()
            self._timeline.run_until(self._timeline.ns)
            return result

        def settled() -> T:
            for link in self._rack.links:
                link.drain()
            loop.clock.sync()
            try:
                return action()
            finally:
                loop.clock.sync()

        return loop.call(settled)

    def _change(self, action: Callable[[], T]) -> T:
        if self._closed:
            raise BenchError("the bench is closed")
        return self._call(action)

    def _start(self, addresses: Addresses) -> None:
        self._rack.start(addresses, self._loop, self._resources)
        for name, runner in self._rack.runners.items():
            endpoint = replace(runner.link.endpoint, model=self._config.devices[name].label)
            self._handles[name] = DeviceHandle(self, runner, endpoint)
        if self._recorder:
            self._recorder.open(self._config.devices, self._timeline, self._resources)
        self._run_clock()

    def _run_clock(self) -> None:
        if self._loop:
            self._loop.clock.run(self._config.speed if self.clock == "real" else 0)

    def _shut_down(self) -> None:
        def release() -> None:
            if loop:
                loop.clock.run(0)
            self._resources.close()

        self._closed = True
        loop = self._loop
        try:
            loop.call(release) if loop and loop.alive else release()
        finally:
            self._loop = None
            if loop:
                loop.close()


def _start_loop(timeline: Timeline) -> "Loop":
    from virtual_bus.time.loop import Loop

    try:
        return Loop(timeline)
    except OSError as error:
        raise BenchError(f"cannot start: {error.strerror}; raise the limit with ulimit -n") from None
