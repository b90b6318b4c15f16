"""Plays a script of steps against a driver on a new bench, and records what happens in a trace.

An adapter must check requests itself (OTDP §8), so a request that the host would refuse bypasses the host.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from otdp_host import Driver, OpenError, Operation, Result, plugins
from otdp_host.driver import LIFECYCLE_TIMEOUT_S, POLL_BUDGET_S
from otdp_host.operation import Context
from otdp_host.results import Commissioning
from otdp_host.validation import summarise
from sims.bench import Bench
from sims.otdp.conformance.actions import action_name
from sims.otdp.conformance.probe import Probe
from sims.otdp.conformance.published import keep_published
from sims.otdp.conformance.script import CANCELLED, CLOSE, EXPIRED, OPEN, Step
from sims.otdp.conformance.subject import Subject
from sims.otdp.conformance.tasks import Tasks
from sims.otdp.conformance.trace import Act, Call, Stream, Trace
from sims.otdp.conformance.watchdog import Stuck, Watchdog
from sims.otdp.virtual_time import VirtualLoop, connect
from virtual_bus.errors import ModelError

_PATIENCE_S = 2
"""How long one turn of the event loop may compute before the driver is taken to have hung."""
_PATIENCE_ONCE_HUNG_S = 0.1
"""Replaces `_PATIENCE_S` for a driver that has hung before, and while cleaning up after a script."""
_MOST_EVENTS = 1000
"""The most calls of `next_event` in one listening step."""
_QUIET_S = 1
"""How long a `wait` step lasts by default, if the descriptor has no streams."""
_IN_TRANSIT_S = 0.001
"""A margin that is added to a reading's maximum age, for a reading that is still on its way."""


def play(
    subject: Subject,
    steps: Sequence[Step],
    seed: int = 0,
    *,
    wired: Callable[[Bench], VirtualLoop] | None = None,
) -> Trace:
    """Open the driver, take the steps, and close the driver, in virtual time.

    With `wired`, the model uses its real link and the stepped clock. `wired` is given the bench, and returns
    an event loop that steps that clock.
    """
    bench = subject.bench(seed, "stepped" if wired else "virtual")
    loop = wired(bench) if wired else VirtualLoop(bench.engine.timeline)
    loop.set_exception_handler(lambda *_: None)  # A stray task is reported once, by a check.
    # The watchdog spots a hang by a count of the loop's turns that stops rising. The loop from `wired` keeps
    # no such count, so the watchdog is given a number that always rises.
    turns = count().__next__ if wired else lambda: loop.turns
    watchdog = Watchdog(turns, _PATIENCE_ONCE_HUNG_S if subject.has_hung else _PATIENCE_S)
    trace = Trace(bench)
    tasks = Tasks(loop)
    with _unlogged():
        try:
            with watchdog.watching():
                script = [Step(OPEN), *steps, Step(CLOSE)]
                loop.run_until_complete(_Session(subject, trace, loop, watchdog, tasks).run(script))
        except Stuck:
            trace.stuck = watchdog.where
            subject.has_hung = True
        finally:
            watchdog.patience = _PATIENCE_ONCE_HUNG_S
            tasks.abandon(watchdog)
            loop.close()
            try:
                bench.close()
            except ModelError as error:
                trace.model_error = str(error)
    return trace


@contextmanager
def _unlogged() -> Iterator[None]:
    """Keep a model's errors out of the log, since the case reports them.

    Runs may overlap, so each run adds its own filter.
    """
    logger = logging.getLogger("otdp_sim")
    logger.addFilter(silence := lambda record: False)
    try:
        yield
    finally:
        logger.removeFilter(silence)


class _Session:
    """Takes the steps of one script, and writes what happens into the trace."""

    def __init__(
        self,
        subject: Subject,
        trace: Trace,
        loop: VirtualLoop,
        watchdog: Watchdog,
        tasks: Tasks,
    ) -> None:
        self._subject = subject
        self._descriptor = subject.descriptor
        self._trace = trace
        self._loop = loop
        self._watchdog = watchdog
        self._tasks = tasks
        self._device = trace.device
        self._driver: Driver | None = None
        self._probe: Probe | None = None
        self._adapter: plugins.Plugin | None = None
        self._is_open = False
        self._stream: Stream | None = None
        self._numbers = count(1)

    async def run(self, steps: list[Step]) -> None:
        known = self._tasks.running()
        for step in steps:
            if step.request is OPEN and self._is_open:
                await self._take(Step(CLOSE), known)
            await self._take(step, known)

    async def _take(self, step: Step, known: set[asyncio.Task[Any]]) -> None:
        """Take one step. `known` holds the tasks that are ours, or that have been reported already."""
        act = Act(step, self._loop.time())
        self._trace.acts.append(act)
        table = dict(step.injection.fault or {}) if step.injection else {}
        fault = self._device.inject(table.pop("kind"), **table) if table else None
        actions = {
            "open": self._open,
            "close": self._close,
            "next_event": self._listen,
            "wait": self._wait,
            "set": self._set,
            "get": self._get,
            "read": self._read,
            "write": self._write,
        }
        await actions.get(step.request.verb, self._operate)(act)
        act.triggered = fault.hits > 0 if fault else step.injection is not None
        if fault:
            self._device.clear_faults()
        if self._tasks.running() - known:
            await asyncio.sleep(0.001)  # A task that has been cancelled needs a moment to end.
            strays = self._tasks.running() - known
            act.strays = sorted(getattr(task.get_coro(), "__qualname__", "a task") for task in strays)
            known |= strays
        if self._probe and (outlived := self._probe.services.outlived):
            act.outlived = [operation.verb for operation in outlived]
            outlived.clear()
        act.ended = self._loop.time()
        engine = self._trace.bench.engine
        act.logged = engine.inspect(lambda: sum(runner.log.length for runner in engine.runners.values()))

    def _timeout(self, verb: str) -> float:
        policy = self._descriptor.policies.get(verb)
        return policy.timeout_ms / 1000 if policy else LIFECYCLE_TIMEOUT_S

    async def _open(self, act: Act) -> None:
        subject, loop = self._subject, self._loop
        self._probe = None
        self._stream = None
        probe = None
        try:
            if subject.is_adapter:
                adapter = plugins.create(self._descriptor, Commissioning(), subject.factory)
                act.reused = adapter is self._adapter
                self._adapter = adapter
                probe = Probe(adapter, self._watchdog, cancelled=act.step.injection is CANCELLED)
            virtual = self._trace.bench.clock == "virtual"
            self._driver = Driver(
                self._descriptor,
                connect(self._device, self._descriptor, loop) if virtual else self._device.endpoint.url,
                firmware=subject.firmware,
                factory=(lambda: probe) if probe else None,
                utc=loop.utc,
                observe=self._observe,
            )
            self._probe = probe
            await self._driver.open(identify=subject.identifies)
            self._is_open = True
        except (OpenError, ValueError, ConnectionError) as error:
            act.refusal = str(error)
            if not act.calls:
                self._probe = None

    async def _close(self, act: Act) -> None:
        if self._driver:
            await self._driver.close()
        # The driver failed to open or is closed already, so the adapter's own `close` is called directly.
        if self._probe and not self._is_open:
            await self._directly(Operation("close"), self._probe.close)
        self._is_open = False

    async def _wait(self, act: Act) -> None:
        limits = self._descriptor.stream_limits
        # By default the wait is long enough for a stream at its fastest rate to send twice.
        usual = 2.5 * limits.min_interval_ms / 1000 if limits else _QUIET_S
        await asyncio.sleep(act.step.request.arguments.get("seconds", usual))

    async def _get(self, act: Act) -> None:
        act.actual = self._device.get(act.step.request.arguments["parameter"])

    async def _set(self, act: Act) -> None:
        self._device.set(act.step.request.arguments["parameter"], act.step.request.level)

    async def _read(self, act: Act) -> None:
        """Give the model the request's level, read it through the driver, and put the old value back."""
        request = act.step.request
        parameter = self._descriptor.by_name.get(request.arguments["parameter"])
        if not parameter or request.flaw:
            await self._operate(act)
            return
        name, restored = parameter.name, None
        if request.level is not None:
            # After the read, a measured value is restored to what the bench first gave it, which may be a
            # signal. If the bench gave it nothing, setting None hands the value back to the model.
            if self._subject.values[name].measured:
                restored = self._subject.device.values.get(name)
            else:
                restored = self._device.get(name)
            self._device.set(name, request.level)
        if request.level is not None or act.step.injection:
            # Wait until any reading that the driver has cached has expired.
            await asyncio.sleep(parameter.max_age_ms / 1000 + _IN_TRANSIT_S)
        await self._operate(act)
        if request.level is not None:
            act.actual = self._device.get(name)
            self._device.set(name, restored)

    async def _write(self, act: Act) -> None:
        await self._operate(act)
        name, value = act.step.request.arguments["parameter"], act.step.request.arguments["value"]
        if act.worked and name in self._subject.values:
            if self._device.get(name) != value:  # The device may still be applying the write.
                await asyncio.sleep(self._timeout("write"))
            act.actual = self._device.get(name)

    async def _operate(self, act: Act) -> None:
        """Run the step's request through the host, or straight on the adapter if the host would refuse it."""
        request, injection = act.step.request, act.step.injection
        number = next(self._numbers)
        arguments = dict(request.arguments)
        repeated = False
        if request.verb == "capture" and not request.operation_id:
            arguments["capture_id"] = f"capture-{number}"
        elif request.verb == "stream_subscribe":
            arguments["subscription_id"] = f"stream-{number}"
        elif request.verb == "stream_unsubscribe" and self._stream:
            arguments["subscription_id"] = self._stream.id
            previous = self._trace.acts[-2]
            # `repeated` marks a second unsubscribe, straight after one that worked.
            repeated = previous.step.request is request and previous.worked
        if not self._driver or not self._is_open:
            return
        if request.verb == "stream_unsubscribe" and not self._stream:
            return
        if request.verb == "invoke" and not request.flaw:
            arguments = self._driver.invoke_arguments(arguments["action_id"], arguments["input"])
            if action_name(request) == "upload":
                samples = self._driver.add_waveform([0, 1, 0, -1], arguments["input"]["sample_rate_hz"])
                arguments["input"]["dataset_id"] = samples
        operation_id = request.operation_id or f"op-{number}"
        operation = Operation(request.verb, arguments, operation_id, injection.timeout if injection else None)
        if injection is CANCELLED:
            operation.cancel()
        elif injection and injection.cancel_after:
            self._loop.call_later(injection.cancel_after, operation.cancel)
        # An expired or cancelled action still goes through the host, which must validate it and reserve its
        # dataset before an adapter sees it.
        is_stopped = injection in (EXPIRED, CANCELLED) and request.verb != "invoke"
        host_would_refuse = request.flaw or repeated or is_stopped
        if (probe := self._probe) and host_would_refuse:
            envelope = {"operation_id": operation.id, "verb": request.verb, "arguments": dict(arguments)}
            await self._directly(operation, lambda context: probe.execute(envelope, context))
            return
        result = await self._driver.run(operation)
        keep_published(self._trace, act, self._driver, result)
        if result.ok and request.verb == "stream_subscribe":
            self._stream = Stream(arguments["subscription_id"], arguments, act.began)
            self._trace.streams.append(self._stream)

    async def _listen(self, act: Act) -> None:
        """Collect the latest stream's events for a quarter longer than its interval.

        An adapter that offers no streams is polled once, for a subscription that does not exist.
        """
        if self._is_open and self._probe and "stream_subscribe" not in self._descriptor.policies:
            await self._next_event("no-such-stream", POLL_BUDGET_S)
        if not (stream := self._stream) or not self._is_open:
            return
        end = self._loop.time() + 1.25 * stream.arguments["min_interval_ms"] / 1000
        for _ in range(_MOST_EVENTS):
            if (left := end - self._loop.time()) <= 0:
                break
            began = self._loop.time()
            # Each poll may take an eighth of the time that is left, so a long interval needs few polls.
            budget = min(left, max(POLL_BUDGET_S, left / 8))
            if (envelope := await self._next_event(stream.id, budget)) is not None:
                stream.events.append((act, envelope))
            else:
                await asyncio.sleep(began + budget - self._loop.time())

    async def _next_event(self, subscription_id: str, budget: float) -> object:
        assert self._driver
        if not (probe := self._probe):
            event = await self._driver.next_event(subscription_id, budget)
            return event and event.to_dict()
        poll = Operation("next_event", timeout=budget)
        await self._directly(poll, lambda context: probe.next_event(subscription_id, context))
        return poll.returned

    async def _directly(self, operation: Operation, call: Callable[[Context], Awaitable[object]]) -> None:
        """Call the adapter with a deadline, but without the host's checks."""
        operation.id = operation.id or f"{operation.verb}-{next(self._numbers)}"
        operation.policy = self._descriptor.policies.get(operation.verb)
        allowed = self._timeout(operation.verb) if operation.timeout is None else operation.timeout
        operation.deadline = self._loop.time() + allowed
        await plugins.supervise(operation, call)
        self._observe(operation)

    def _observe(self, operation: Operation) -> None:
        """Add a finished call to the current step, with what the probe around an adapter saw of it."""
        call, probe = Call(operation, operation.result), self._probe
        self._trace.acts[-1].calls.append(call)
        if not probe:
            return
        call.unmarked = operation in probe.services.unmarked
        call.left_open = operation.verb == "close" and probe.opened and not probe.services.asked_to_close
        if probe.executing is operation:
            call.artifact, call.heeded_cancellation = probe.services.artifact, probe.heeded_cancellation
            if not (operation.result and operation.result.ok):
                call.answer = None
                try:
                    call.answer = Result.parse(operation.returned)
                except ValueError as error:
                    call.malformed = summarise(error)
