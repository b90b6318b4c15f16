"""The driver, which runs one device: the lifecycle of §9 around a declarative plugin or an adapter.

Every request gets a valid result by its deadline. Calls reach the plugin one at a time, and are never
retried.
"""

import asyncio
import itertools
import math
import os
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from copy import deepcopy
from datetime import UTC, datetime
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Self, get_args

from otdp_host import plugins
from otdp_host.admission import admit
from otdp_host.admission.semantics import unsupported
from otdp_host.artifacts import ArtifactWriter
from otdp_host.datasets.manifest import Dataset
from otdp_host.datasets.store import Store
from otdp_host.descriptor import Descriptor
from otdp_host.envelopes import CaptureArguments, Event, Identity, Invoked, Manifest, Result
from otdp_host.operation import Context, Failure, Operation
from otdp_host.profiles.actions import Actions
from otdp_host.profiles.invocation import Invocation, policy_of
from otdp_host.profiles.uploads import waveform
from otdp_host.requests import checked_arguments
from otdp_host.results import Commissioning, check_identity, checked_result
from otdp_host.services import Evidence, Services
from otdp_host.shapes import Closed, Verb
from otdp_host.subscriptions import Subscription, Subscriptions
from otdp_host.transports import Transport
from otdp_host.transports.address import connect
from otdp_host.validation import summarise

if TYPE_CHECKING:
    from otdp_host.datasets.arrays import Array

LIFECYCLE_TIMEOUT_S = 5
POLL_BUDGET_S = 0.05
"""How long one call of a plugin's `next_event` may keep other operations waiting."""
_SHORTEST_POLL_S = 0.001
_MAX_EVIDENCE = 4096
_VERBS = get_args(Verb)


class _State(Enum):
    """A driver goes through these states once, in order. It may be closed without having been open."""

    NEW = auto()
    OPEN = auto()
    CLOSED = auto()


class OpenError(Exception):
    """A driver could not be opened. If the identity check failed, `result` is the result of `identify`."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


class Driver:
    """One device, reached at an address or through a ready transport. Use it with `async with`.

    `serial` and `firmware` are the bench's record of the unit. The device's identity must match them.
    `factory` stands in for the descriptor's entry point. `utc` gives the time of day; all other time is the
    event loop's. `observe` is handed each Operation when it is over.
    """

    _plugin: plugins.Plugin
    _transport: Transport
    _services: Services

    def __init__(
        self,
        descriptor: Descriptor | str | os.PathLike[str],
        at: str | Transport,
        *,
        serial: str | None = None,
        firmware: str | None = None,
        factory: Callable[[], plugins.Plugin] | None = None,
        utc: Callable[[], datetime] = lambda: datetime.now(UTC),
        observe: Callable[[Operation], object] = lambda operation: None,
    ) -> None:
        self.descriptor = descriptor if isinstance(descriptor, Descriptor) else admit(descriptor)
        self.identity: Identity | None = None
        self.artifacts: dict[str, bytes] = {}
        """Each published capture and payload, by its artifact ID. Pop what you no longer need."""
        self.evidence: deque[Evidence] = deque(maxlen=_MAX_EVIDENCE)
        self._at = at
        self._factory = factory
        self._utc = utc
        self._observe = observe
        self._record = Commissioning(serial, firmware)
        self._subscriptions = Subscriptions(self.descriptor)
        self._store = Store(self.descriptor.channels_by_id, self.artifacts)
        self._actions = Actions(self.descriptor, self._store, self._new_id)
        self._turn = asyncio.Lock()
        """Held during each call into the plugin."""
        self._running: set[Operation] = set()
        self._state = _State.NEW
        self._unusable: str | None = "the driver is not open"
        """Why no request may reach the plugin, or None if requests may."""
        self._mismatch: str | None = None
        """How the device failed its last identity check, if it did."""
        # IDs include the time, so that they differ from the IDs of an earlier driver. Late replies to that
        # driver may still be on the line.
        self._id_prefix = f"{round(utc().timestamp() * 1e6):x}"
        self._id_numbers = itertools.count(1)

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def open(self, *, identify: bool = True) -> None:
        """Connect, open the plugin and check the device's identity, or clean up and raise OpenError."""
        if self._state is not _State.NEW:
            raise OpenError("a driver opens only once; make a new one")
        for note in unsupported(self.descriptor):
            raise OpenError(f"{self.descriptor.id}: {note.problem}")
        try:
            self._plugin = plugins.create(self.descriptor, self._record, self._factory)
            async with asyncio.timeout(LIFECYCLE_TIMEOUT_S):
                self._transport = await connect(self._at, self.descriptor.transport)
        except ValueError as error:
            raise OpenError(summarise(error)) from error
        except OSError as error:
            raise OpenError(f"can't connect to {self._at}: {str(error) or 'timed out'}") from error
        self._services = Services(self.descriptor, self._transport, self._utc, self.evidence)
        self._state = _State.OPEN
        try:
            document = self.descriptor.to_dict()
            opening = await self._host_call("open", lambda c: self._plugin.open(document, self._services, c))
            if opening.raised or opening.overran:
                why = f"raised {type(opening.raised).__name__}" if opening.raised else "overran its deadline"
                raise OpenError(f"the adapter's open {why}") from opening.raised
            self._unusable = None
            if identify and (result := await self.call("identify")).error:
                raise OpenError(f"identify gave {result.error.code}: {result.error.message}", result)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Stop what is running, end each subscription and let go of the wire. It is safe to repeat."""
        was_open = self._state is _State.OPEN
        self._state = _State.CLOSED
        if not was_open:
            return
        try:
            for operation in self._running:
                operation.cancel()
            for name, subscription in list(self._subscriptions.known.items()):
                if subscription.active:
                    await self.call("stream_unsubscribe", subscription_id=name)
            self._unusable = "the driver is closed"
            async with self._turn:
                await self._host_call("close", self._plugin.close)
        finally:
            self._unusable = "the driver is closed"
            await self._services.release()

    async def call(self, verb: str, /, **arguments: Any) -> Result:
        """Run one operation, as in `call("read", parameter="voltage")`."""
        return await self.run(Operation(verb, arguments))

    async def invoke(self, action: str, /, **given: Any) -> Result:
        """Run an action, named by its full ID or by the end of its name, such as "measure".

        The current configuration or acquisition ID is added to the input, unless it is given.
        """
        return await self.run(Operation("invoke", self.invoke_arguments(action, given)))

    def invoke_arguments(self, action: str, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments that `invoke` would send now. Use them to make an Operation of your own."""
        return self._actions.spelt_out(action, given)

    def dataset(self, source: Result | str) -> Dataset:
        """Look up a typed manifest by an action's result or a dataset ID. Raise ValueError if none exists."""
        if isinstance(source, str):
            return self._store[source]
        if source.error:
            raise ValueError(f"there is no dataset: {source.error.code}: {source.error.message}")
        answer = source.data.result if isinstance(source.data, Invoked) else None
        if not isinstance(answer, dict) or "dataset_id" not in answer:
            raise ValueError("this result holds no dataset")
        return self._store[answer["dataset_id"]]

    def arrays(self, dataset: Result | str) -> "dict[str, Array]":
        """A dataset's variables as numpy arrays with axes and units. Pass a result or a dataset ID."""
        from otdp_host.datasets.arrays import arrays

        return arrays(self.dataset(dataset), self.artifacts)

    def add_dataset(self, manifest: dict[str, Any]) -> str:
        """Check a dataset that the caller made, and hold it for an action such as `upload`. Return its ID."""
        return self._store.add(manifest)

    def add_waveform(self, samples: Iterable[float], sample_rate_hz: float) -> str:
        """Hold samples, each between -1 and 1, as a dataset for `upload`. Return the dataset's ID."""
        return self.add_dataset(waveform(self._new_id("dataset"), samples, sample_rate_hz))

    async def run(self, operation: Operation) -> Result:
        """Run an operation that the caller keeps hold of, to cancel it or to study it afterwards."""
        if operation.verb not in _VERBS:
            raise ValueError(f"{operation.verb!r} is not an OTDP verb; use one of {', '.join(_VERBS)}")
        if operation.finished_at is not None or operation in self._running:
            raise ValueError("an operation runs only once; make a new one")
        loop = asyncio.get_running_loop()
        operation.id = operation.id or self._new_id("op")
        operation.policy = self.descriptor.policies.get(operation.verb)
        if operation.policy and operation.verb == "invoke":
            operation.arguments = self._actions.with_new_ids(operation.arguments)
            operation.policy = policy_of(self.descriptor, operation.arguments)
        allowed_s = operation.policy.timeout_ms / 1000 if operation.policy else 0
        if operation.timeout is not None:
            allowed_s = min(allowed_s, operation.timeout)
        operation.deadline = loop.time() + allowed_s
        self._running.add(operation)
        try:
            arguments = checked_arguments(self.descriptor, operation.verb, operation.arguments)
            operation.require_time()
            await operation.within_deadline(self._turn.acquire())
            try:
                if isinstance(arguments, Invocation):
                    operation.result = await self._invoke(operation, arguments)
                else:
                    operation.result = await self._execute(operation, arguments)
            finally:
                self._turn.release()
        except TimeoutError:
            operation.result = operation.failed(operation.out_of_time())
        except Failure as failure:
            operation.result = operation.failed(failure)
        finally:
            self._running.remove(operation)
        if operation.finished_at is None:
            operation.finished_at = loop.time()
        self._observe(operation)
        return operation.result

    async def next_event(self, subscription_id: str, timeout: float | None = None) -> Event | None:
        """The next event; None after `timeout` seconds without one, or once `ended` has been returned."""
        subscription = self._subscriptions.known.get(subscription_id)
        if subscription is None:
            raise ValueError(f"this driver has no subscription {subscription_id!r}")
        loop = asyncio.get_running_loop()
        # Even with a timeout of zero, the plugin needs a moment to read what has already arrived.
        deadline = math.inf if timeout is None else loop.time() + max(timeout, _SHORTEST_POLL_S)
        until = -math.inf  # The end of the latest poll. There has been none yet.
        while subscription.waiting and until < deadline:
            async with self._turn:
                until = min(deadline, loop.time() + POLL_BUDGET_S)
                await self._poll(subscription, until)
            if subscription.waiting:
                await asyncio.sleep(until - loop.time())
        return subscription.events.popleft() if subscription.events else None

    async def events(self, subscription_id: str) -> AsyncIterator[Event]:
        """Each event of a subscription, up to and including `ended`."""
        while event := await self.next_event(subscription_id):
            yield event

    async def _execute(self, operation: Operation, arguments: Closed) -> Result:
        """Run a verb other than `invoke` on the plugin, and check its result."""
        self._subscriptions.check(arguments)
        request = {"operation_id": operation.id, "verb": operation.verb}
        if self._subscriptions.already_closed(arguments):
            return Result.model_validate({**request, "status": "ok", "data": arguments})
        self._require_ready(operation.verb, controls=operation.verb in ("write", "reset"))
        writer = None
        if isinstance(arguments, CaptureArguments):
            writer = ArtifactWriter(arguments, self._new_id("artifact"))
            self._services.writer = writer
        envelope = {**request, "arguments": arguments.model_dump()}
        try:
            await self._supervise(operation, lambda context: self._plugin.execute(envelope, context))
            result = checked_result(self.descriptor, operation, writer.manifest if writer else None)
            if isinstance(result.data, Identity):
                check_identity(self.descriptor, self._record, result.data)
                self.identity = result.data
                self._mismatch = None
            if isinstance(result.data, Manifest) and writer:
                self.artifacts[result.data.artifact_id] = bytes(writer.data)
        except Failure as failure:
            result = operation.failed(failure)
        except asyncio.CancelledError:
            # The caller has gone, but the device may have started a stream. The request is noted anyway, so
            # that `close` ends the stream.
            abandoned = operation.failed(Failure("CANCELLED", "abandoned"))
            self._subscriptions.note(arguments, abandoned, operation.started_at)
            self._actions.note_core(operation, arguments, abandoned)
            raise
        finally:
            self._services.writer = None
        if result.error and result.error.code == "IDENTITY_MISMATCH" and operation.verb == "identify":
            self.identity = None
            self._mismatch = result.error.message
        self._subscriptions.note(arguments, result, operation.started_at)
        self._actions.note_core(operation, arguments, result)
        return result

    async def _invoke(self, operation: Operation, call: Invocation) -> Result:
        """Run an action on the plugin, and check its result."""
        request = {"operation_id": operation.id, "verb": "invoke"}
        if retained := self._actions.retained(call):
            return Result.model_validate({**request, "status": "ok", "data": retained})
        self._require_ready("invoke", controls=operation.changes_state and not call.is_protective)
        draft = self._actions.begin(call, operation, self._services.monotonic())
        self._services.draft = draft
        envelope = {**request, "arguments": {"action_id": call.action_id, "input": deepcopy(call.input)}}
        try:
            await self._supervise(operation, lambda context: self._plugin.execute(envelope, context))
            result = checked_result(self.descriptor, operation, None)
            if result.ok:
                result = self._actions.checked(call, draft, result)
        except Failure as failure:
            result = operation.failed(failure)
        finally:
            self._services.draft = None
        self._actions.lifecycle.note(call, result, operation.started_at)
        return result

    def _require_ready(self, verb: str, *, controls: bool) -> None:
        """Raise Failure unless a request may go to the device.

        `controls` is true for a write, a reset, or an action that changes the device's state. It is false for
        an action that only makes the device safer, such as turning an output off. If the firmware policy is
        "commissioned", a request that `controls` needs the bench's record of the firmware version.
        """
        if reason := self._unusable or self._transport.lost:
            raise Failure("TRANSPORT_ERROR", reason)
        if self._mismatch and verb != "identify":
            raise Failure("IDENTITY_MISMATCH", self._mismatch)
        unrecorded = self.descriptor.identity.firmware_policy == "commissioned" and not self._record.firmware
        if unrecorded and controls:
            raise Failure("IDENTITY_MISMATCH", "S13: give the commissioned firmware version before control")

    async def _poll(self, subscription: Subscription, until: float) -> None:
        """Ask the plugin once for an event, and end the subscription if no more can come."""
        if self._unusable:
            subscription.end("TRANSPORT_ERROR", self._unusable)
            return
        name = subscription.request.subscription_id
        poll = await self._host_call("next_event", lambda c: self._plugin.next_event(name, c), until)
        if poll.returned is not None:
            subscription.accept(poll.returned, self._services.monotonic())
        elif self._transport.lost:
            subscription.end("TRANSPORT_ERROR", self._transport.lost)
        elif poll.raised:
            subscription.end("INTERNAL_ERROR", f"the plugin raised {type(poll.raised).__name__}")
        elif not subscription.active:
            subscription.end("CANCELLED", "unsubscribed")

    async def _host_call(
        self, verb: str, call: Callable[[Context], Awaitable[object]], deadline: float | None = None
    ) -> Operation:
        """Make one of the host's own calls into the plugin: `open`, `next_event` or `close`."""
        operation = Operation(verb, id=self._new_id(verb))
        operation.deadline = (
            self._services.monotonic() + LIFECYCLE_TIMEOUT_S if deadline is None else deadline
        )
        await self._supervise(operation, call)
        self._observe(operation)
        return operation

    async def _supervise(self, operation: Operation, call: Callable[[Context], Awaitable[object]]) -> None:
        """Call the plugin. Make the driver unusable if the call is cut short, or raises after dispatch.

        The reply to such a call may still be on its way, and would be taken for the answer to the next
        request.
        """
        try:
            cut_short = not await plugins.supervise(operation, call)
        except asyncio.CancelledError:
            # A late reply that carries its request's ID can't be mistaken, so such a driver stays usable.
            replies_have_ids = self.descriptor.identity.strategy == "uart_identity"
            if operation.dispatched_at is not None and not replies_have_ids:
                self._unusable = self._unusable or "an operation was abandoned; reopen the driver"
            raise
        if cut_short or (operation.raised and operation.dispatched_at is not None):
            self._unusable = self._unusable or f"the plugin failed in {operation.verb}; reopen the driver"

    def _new_id(self, kind: str) -> str:
        return f"{kind}-{self._id_prefix}-{next(self._id_numbers)}"
