"""The inside of a bench: its runners, links and timeline, and the one way to reach them from another thread.

`Bench` and its handles are the engine's public interface. Our own tools use `bench.engine` directly.
"""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeVar

from sims.bench.config import BenchConfig
from sims.bench.last_requests import carry_out_last_requests
from sims.bench.plants import with_given_values
from sims.bench.verdict import judge
from sims.bench.wiring import Wiring, warn_of_lone_nodes, wire
from virtual_bus.core.runner import DeviceRunner, summary
from virtual_bus.core.watchdog import Watchdog, packages_to_watch
from virtual_bus.errors import BenchError, ModelError, Stuck, place
from virtual_bus.links.base import Endpoint, Link
from virtual_bus.model.store import Store
from virtual_bus.time.timeline import DEFAULT_EPOCH, Timeline

if TYPE_CHECKING:
    from sims.bench.recorder import Recorder
    from virtual_bus.time.loop import Loop

T = TypeVar("T")

_KEPT_FAILURES = 10

RUNNING: list["Engine"] = []
"""The running engines that have real links or `known_as` names. The PyVISA backend searches them."""

logger = logging.getLogger("otdp_sim")


class Engine:
    def __init__(self, config: BenchConfig, *, private: bool) -> None:
        self.config = config
        self.private = private
        default_epoch = datetime.now(UTC) if config.clock == "real" else DEFAULT_EPOCH
        self.timeline = Timeline(config.seed, config.epoch or default_epoch)
        self.timeline.failed = self._failed_outside_device
        self.store = Store(self.timeline, self._state_failed)
        self.loop: Loop | None = None
        """What serves the links. There is none in virtual time, or once the bench has closed."""
        self.turn = threading.RLock()
        """Where there is no loop, the thread that holds this lock acts as the bench's thread."""
        self.recorder: Recorder | None = None
        self.runners: dict[str, DeviceRunner] = {}
        self.links: dict[str, Link] = {}
        self.endpoints: dict[str, Endpoint] = {}
        self.failures: list[Exception] = []
        self.failure: str | None = None
        """The first failure that belongs to no single device. Resetting all the devices clears it."""
        self.aborted: Future[None] = Future()
        """Done when the bench cannot go on as it was asked to. `failures` says why."""
        self.reaches_hardware = False
        """Whether the bench has a proxy, or a link onto a real port.

        If so, its links admit only clients that run under the same user account as the bench.
        """
        self.time_limit: int | None = None
        """On the clock `auto`, a program that is still running at this simulated time counts as hung."""
        self.closed = False
        self.watchdog: Watchdog | None = None
        """It halts the bench if a call into a user's model does not return. None if all are built in."""
        self._stuck: ModelError | None = None
        self._shutting_down = threading.Lock()
        self.open_links: list[Link] = []
        self._resources = ExitStack()
        self._running = False
        self._start_watchdog()
        try:
            self._build()
        except Stuck:
            raise BenchError(str(self._stuck)) from None
        finally:  # If the bench is refused before `start`, no `shut_down` comes to stop the watchdog.
            self._stop_watchdog()

    def _build(self) -> None:
        for name, device in self.config.devices.items():
            with place(device.where):
                options = dict(device.options)
                spec = with_given_values(device.spec, device.values, self.config.devices)
                if spec.configure:
                    spec = spec.configure(spec, options, device.folder)
                values = self.store.add(name, spec.values, device.values)
                self.runners[name] = DeviceRunner(
                    name, spec, options, values, self.timeline, self.runners, self._failed
                )
        self._set_values(list(self.runners.values()))

    def _start_watchdog(self) -> None:
        if packages := packages_to_watch(device.spec for device in self.config.devices.values()):
            self.watchdog = Watchdog(self.timeline, packages, self._halt)

    def _stop_watchdog(self) -> None:
        if self.watchdog:
            self.watchdog.stop()

    def start(self, *, vcan: bool, host: str) -> None:
        """Open the links and switch the devices on. If that fails, nothing is left open."""
        if self.config.clock != "virtual":
            self.loop = self._new_loop()
        try:
            self._start_watchdog()
            self.call(lambda: self._start(vcan, host))
        except BaseException:
            self.shut_down()
            raise

    def _new_loop(self) -> "Loop":
        from virtual_bus.time.thread_loop import ThreadLoop

        if self.config.clock == "auto":
            from virtual_bus.time.auto_loop import AutoLoop

            return AutoLoop(self.timeline)
        try:
            return ThreadLoop(self.timeline, self.abort)
        except OSError as error:
            raise BenchError(f"cannot start: {error.strerror}; raise the limit with ulimit -n") from None

    def call(self, action: Callable[[], T], *, drains: bool = True) -> T:
        """Take in all input that has reached the links, and then run `action` on the bench's thread.

        If the bench has no thread, `action` runs on the caller's. Pass `drains=False` to skip the first step,
        for an action that reads the links itself.
        """
        if self._stuck:
            raise self._stuck
        try:
            if self.loop:
                return self._call_on(self.loop, action) if drains else self.loop.call(action)
            with self.turn:
                result = action()
                self.timeline.run_until(self.timeline.ns)
            return result
        except (BenchError, Stuck):
            if self._stuck:
                raise self._stuck from None
            raise

    def inspect(self, action: Callable[[], T]) -> T:
        """Run a read-only `action` as `call` does, but even after a stuck model has stopped the bench."""
        try:
            return self.call(action)
        except ModelError:
            if not self._stuck:
                raise
        return action()

    def _call_on(self, loop: "Loop", action: Callable[[], T]) -> T:
        def settled() -> T:
            self._drain()
            loop.clock.sync()
            try:
                return action()
            finally:
                loop.clock.sync()

        return loop.call(settled)

    def _drain(self) -> None:
        for link in self.open_links:
            link.drain()

    def change(self, action: Callable[[], T]) -> T:
        """Run `action` as `call` does, but raise `BenchError` if the bench is closed."""
        if self.closed and not self._stuck:
            raise BenchError("the bench is closed")
        return self.call(action)

    def add_link(self, kind: type[Link], urls: Mapping[DeviceRunner, str]) -> Link:
        """Serve running devices on a further link, which closes with the bench. Use this within `call`."""
        link = kind.create(urls, self.loop, self._resources, owner_only=self.reaches_hardware)
        self.open_links.append(link)
        for own in {self.links[runner.name] for runner in urls}:
            own.share_refusals(link)
        link.start()
        return link

    def run_clock(self) -> None:
        if self.loop:
            self.loop.clock.run(self.config.speed if self.config.clock == "real" else 0)

    def reset(self, runners: Sequence[DeviceRunner]) -> None:
        if len(runners) == len(self.runners):
            self.failure = None
        for runner in runners:
            runner.failure = None
            runner.faults.reset()
            runner.power_off(forget=True)
            runner.log.clear()
            runner.log.add("control", {"reset": True})
        try:
            self._set_values(runners)
        finally:
            # `_set_values` can raise if restoring a signal makes a circle: A starts by following B, but B has
            # since been set to follow A. The devices are switched on even then.
            self._switch_on(runners)

    def carry_out_last_requests(self) -> None:
        """Once the program has ended, move time on until the devices have finished its last requests.

        This does nothing if the bench reaches hardware, which cannot be hurried.
        """
        if self.closed or self._stuck or self.reaches_hardware:
            return
        began = self.timeline.ns
        carry_out_last_requests(self.runners.values(), self.timeline, self._drain)
        if self.timeline.ns > began:
            self.run_clock()  # A real clock goes on from the new time.

    def finish(self) -> None:
        """Add what the run has left undone to `failures`. If there are no failures, finish the recording."""
        if self._stuck:
            return
        self.carry_out_last_requests()
        for runner in self.runners.values():
            runner.guard(runner.device.check_finished)
        if false_pass := judge(self.runners.values(), self.config.allowed):
            self._failed(false_pass)
        if self.recorder and not self.failures:
            self.recorder.finish()

    def abort(self, cause: Exception) -> None:
        """Fail the run, and tell whoever waits on `aborted` to end it."""
        self.failures.append(cause)
        if not self.aborted.done():
            self.aborted.set_result(None)

    def shut_down(self, *, drains: bool = False) -> None:
        """Close the links and stop the devices. With `drains`, what clients have sent takes effect first."""

        def release() -> None:
            with self._resources:
                if drains and not was_closed and not self._stuck:
                    self.inspect(lambda: None)  # Any call first takes in the input that is waiting.
                if loop:
                    loop.clock.run(0)

        try:
            with self._shutting_down:
                was_closed, loop = self.closed, self.loop
                self.closed = True
                try:
                    if loop and loop.alive:
                        loop.call(release)
                    else:
                        release()
                except (BenchError, Stuck):
                    if not self._stuck:
                        raise
                    release()  # A model got stuck as it stopped.
                finally:
                    self.loop = None
                    if loop:
                        loop.close()
        finally:
            self._stop_watchdog()

    def _halt(self, error: ModelError, thread_id: int) -> None:
        """Interrupt a stuck model and shut the bench down. Closing the links frees any waiting clients."""
        from virtual_bus.system.threads import interrupt

        is_first = not self._stuck
        if is_first:
            self._stuck, self.failure = error, str(error)
            if self._running:
                logger.error("%s", error)
            self.abort(error)
        interrupt(thread_id, Stuck)
        if is_first and (loop := self.loop):
            loop.give_up()
            threading.Thread(target=self.shut_down, name="otdp-sim shutdown", daemon=True).start()

    def _start(self, vcan: bool, host: str) -> None:
        devices, resources = self.config.devices, self._resources
        resources.callback(self.open_links.clear)
        wirings = wire(devices, private=self.private, vcan=vcan, virtual=self.loop is None, host=host)
        self.reaches_hardware = any(device.spec.proxy_for for device in devices.values()) or any(
            kind.is_hardware(url) for kind, urls in wirings for url in urls.values()
        )
        if self.config.clock == "auto":
            self._refuse_real_time(wirings)
        for kind, urls in wirings:
            first = next(iter(urls))
            with place(devices[first].where), place(urls[first]):
                link = kind.create(
                    {self.runners[name]: url for name, url in urls.items()},
                    self.loop,
                    resources,
                    owner_only=self.reaches_hardware,
                )
            self.open_links.append(link)
            for runner in link.runners:
                runner.loop, runner.link = self.loop, link
                self.links[runner.name] = link
                device = devices[runner.name]
                self.endpoints[runner.name] = replace(
                    link.endpoint_of(runner), model=device.label, known_as=device.names or None
                )
        self._switch_on(list(self.runners.values()))
        for runner in self.runners.values():
            resources.callback(runner.stop)
        for link in self.open_links:
            link.start()
        self.timeline.run_until(0)
        if self.failures:
            raise BenchError(str(self.failures[0])) from self.failures[0].__cause__
        self._running = True
        warn_of_lone_nodes(devices, wirings)
        if self.recorder:
            self.recorder.open(devices, self.links, self.timeline, resources)
        if self.loop or any(device.names for device in devices.values()):
            RUNNING.append(self)
            resources.callback(RUNNING.remove, self)
        self.run_clock()

    def _refuse_real_time(self, wirings: Sequence[Wiring]) -> None:
        """Refuse a device whose messages pass through hardware, the kernel or another program."""
        for kind, urls in wirings:
            for name, url in urls.items():
                device = self.config.devices[name]
                if device.spec.proxy_for or kind.needs_real_time(url):
                    what = "a real instrument" if device.spec.proxy_for else f"the link {url}"
                    remedy = "use a model or a recording" if device.spec.proxy_for else "leave out the link"
                    raise BenchError(
                        f'{device.where}: {what} cannot follow the clock "auto", which a sweep also uses;'
                        f" {remedy}, or run the program once on the real clock"
                    )

    def _set_values(self, runners: Sequence[DeviceRunner]) -> None:
        self.store.pause()
        for runner in runners:
            with place(self.config.devices[runner.name].where):
                for name, setting in runner.values.initial.items():
                    runner.set(name, setting)

    def _switch_on(self, runners: Sequence[DeviceRunner]) -> None:
        for runner in runners:
            device = self.config.devices[runner.name]
            for index, fault in enumerate(device.faults):
                with place(f"{device.where}: faults[{index}]"):
                    runner.faults.arm(fault)
        for runner in runners:
            runner.power_on()
        self.store.run()

    def _state_failed(self, name: str, cause: Exception) -> None:
        device, _, _ = name.partition(".")
        self.runners[device].failed(ModelError(str(cause)) if isinstance(cause, BenchError) else cause)

    def _failed_outside_device(self, cause: BaseException) -> None:
        error = ModelError(f"a link's callback or a model's SimPy event raised {summary(cause)}")
        error.__cause__ = cause
        self.failure = self.failure or str(error)
        self._failed(error)

    def _failed(self, error: ModelError) -> None:
        if len(self.failures) < _KEPT_FAILURES:
            self.failures.append(error)
            if self._running:
                logger.error("%s", error, exc_info=error.__cause__)
