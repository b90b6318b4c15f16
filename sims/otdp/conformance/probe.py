"""Records how an adapter uses the host's services, and offers it only the interface of OTDP §8 and §14."""

import inspect
from typing import Any, Literal, cast

from otdp_host import Operation
from otdp_host.operation import Context
from otdp_host.plugins import Plugin
from otdp_host.services import Services
from sims.otdp.conformance.watchdog import Watchdog

_MOST_TRANSFERS = 20_000
"""After this many transfers, a call is interrupted if its latest transfer failed.

The host records every transfer, so an endless retry loop would fill memory.
"""
# These services are handed to the adapter as they are, without being watched.
_DATASET_SERVICES = (
    "dataset_publish",
    "dataset_lookup",
    "artifact_read",
    "payload_create",
    "payload_append",
    "payload_finalise",
    "payload_abort",
)


class WatchedServices:
    """The host's services as an adapter sees them. They note each misuse, and pass the call on."""

    def __init__(self, services: Services, watchdog: Watchdog) -> None:
        self._services = services
        self._watchdog = watchdog
        self.monotonic = services.monotonic
        self.utc_now = services.utc_now
        self.record_evidence = services.record_evidence
        for name in _DATASET_SERVICES:
            setattr(self, name, getattr(services, name))
        self.asked_to_close = False
        self.artifact: Literal["begun", "finalised"] | None = None
        """How far this operation's capture has got. It is None if there is none, or if it was aborted."""
        self.unmarked: list[Operation] = []
        """The operations that tried to transmit before calling `mark_dispatch_started`."""
        self.outlived: list[Operation] = []
        """The operations whose context was used for a transfer after they were over."""

    async def transfer(self, transaction: dict[str, Any], context: Context) -> dict[str, Any]:
        if not isinstance(context, Context) or not isinstance(transaction, dict):
            return await self._services.transfer(transaction, context)  # The host says what is wrong.
        operation = context.operation
        if len(operation.transfers) > _MOST_TRANSFERS and operation.transfers[-1].error:
            self._watchdog.interrupt(inspect.currentframe())
        if operation.finished_at is not None:
            self.outlived.append(operation)
        elif operation.dispatched_at is None and transaction.keys() & {"data", "segments"}:
            # Only a transaction that transmits has the key "data" or "segments".
            self.unmarked.append(operation)
        return await self._services.transfer(transaction, context)

    async def close_transport(self, context: Context) -> None:
        self.asked_to_close = True
        await self._services.close_transport(context)

    async def artifact_append(self, capture_id: str, data: bytes, context: Context) -> None:
        await self._services.artifact_append(capture_id, data, context)
        self.artifact = "begun"

    async def artifact_finalise(
        self, capture_id: str, metadata: dict[str, Any], context: Context
    ) -> dict[str, Any]:
        manifest = await self._services.artifact_finalise(capture_id, metadata, context)
        self.artifact = "finalised"
        return manifest

    async def artifact_abort(self, capture_id: str) -> None:
        self.artifact = None
        await self._services.artifact_abort(capture_id)


class _WatchedContext(Context):
    consulted = False

    def is_cancelled(self) -> bool:
        self.consulted = True
        return super().is_cancelled()


class Probe:
    """Wraps an adapter, and gives it watched services.

    With `cancelled`, the `open` operation is cancelled beforehand, so that any I/O in it fails.
    """

    services: WatchedServices
    _context: _WatchedContext

    def __init__(self, adapter: Plugin, watchdog: Watchdog, *, cancelled: bool) -> None:
        self._adapter = adapter
        self._watchdog = watchdog
        self._cancelled = cancelled
        self.opened = False
        self.executing: Operation | None = None
        """The last operation that got as far as the adapter."""

    async def open(self, descriptor: dict[str, Any], services: Services, context: Context) -> None:
        self.services = WatchedServices(services, self._watchdog)
        if self._cancelled:
            context.operation.cancel()
        await self._adapter.open(descriptor, cast(Services, self.services), context)
        self.opened = True

    async def execute(self, request: dict[str, Any], context: Context) -> dict[str, Any]:
        self.executing = context.operation
        self.services.artifact = None
        self._context = _WatchedContext(context.operation)
        return await self._adapter.execute(request, self._context)

    @property
    def heeded_cancellation(self) -> bool:
        """Whether the adapter called `is_cancelled` during the last `execute`, whatever it did next."""
        return self._context.consulted

    async def next_event(self, subscription_id: str, context: Context) -> dict[str, Any] | None:
        return await self._adapter.next_event(subscription_id, context)

    async def close(self, context: Context) -> None:
        await self._adapter.close(context)
