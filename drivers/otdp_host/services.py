"""The HostServices of §8 and §14, which are all that a plugin can reach.

A service that takes a context works only during the call that the context came with.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from otdp_host.artifacts import ArtifactWriter
from otdp_host.datasets.manifest import Encoding
from otdp_host.datasets.store import Draft
from otdp_host.descriptor import Descriptor, Permission
from otdp_host.envelopes import DeviceError, timestamp
from otdp_host.operation import Context, Operation, Transfer
from otdp_host.shapes import Closed
from otdp_host.transfers import ScopedTransport
from otdp_host.transports import CanTransport, StreamTransport, Transport

_MAX_EVIDENCE_CHARACTERS = 1024


@dataclass(frozen=True)
class Evidence:
    """An error that was read from the device's queue, and so exists nowhere else."""

    device: str
    operation_id: str
    at: str
    code: str
    message: str


class _EvidenceEntry(Closed):
    kind: Literal["device_error"]
    entry: DeviceError


class Services:
    def __init__(
        self,
        descriptor: Descriptor,
        transport: Transport,
        utc: Callable[[], datetime],
        evidence: deque[Evidence],
    ) -> None:
        self._descriptor = descriptor
        self._transport = transport
        self._scoped = ScopedTransport(transport, descriptor.transport, utc)
        self._utc = utc
        self._evidence = evidence
        self._loop = asyncio.get_running_loop()
        self._released = False
        self.writer: ArtifactWriter | None = None
        self.draft: Draft | None = None

    def monotonic(self) -> float:
        return self._loop.time()

    def utc_now(self) -> str:
        return timestamp(self._utc())

    async def transfer(self, transaction: dict[str, Any], context: Context) -> dict[str, Any]:
        transfer = Transfer(self._loop.time(), transaction)
        if isinstance(context, Context):
            context.operation.transfers.append(transfer)
        try:
            operation = self._live(context, "scoped_transport")
            operation.require_time()
            transfer.response = await operation.within_deadline(self._scoped.perform(transfer, operation))
        except BaseException as error:
            transfer.error = error
            raise
        return transfer.response

    async def close_transport(self, context: Context) -> None:
        if not self._released:
            self._live(context)
            await self.release()

    async def record_evidence(self, entry: dict[str, Any], context: Context) -> None:
        operation = self._live(context)
        error = _EvidenceEntry.model_validate(entry).entry
        code = error.code[:_MAX_EVIDENCE_CHARACTERS]
        message = error.message[:_MAX_EVIDENCE_CHARACTERS]
        self._evidence.append(Evidence(self._descriptor.id, operation.id, self.utc_now(), code, message))

    async def artifact_append(self, capture_id: str, data: bytes, context: Context) -> None:
        self._writer_of(capture_id, context).append(data)

    async def artifact_finalise(
        self, capture_id: str, metadata: dict[str, Any], context: Context
    ) -> dict[str, Any]:
        return self._writer_of(capture_id, context).finalise(metadata).model_dump(exclude_unset=True)

    async def artifact_abort(self, capture_id: str) -> None:
        if self.writer and self.writer.request.capture_id == capture_id:
            self.writer.abort()

    async def dataset_publish(self, manifest: dict[str, Any], context: Context) -> dict[str, Any]:
        return self._draft_of(context).publish(manifest)

    async def dataset_lookup(self, dataset_id: str, context: Context) -> dict[str, Any]:
        return self._draft_of(context).store[dataset_id].to_dict()

    async def artifact_read(self, artifact_id: str, offset: int, length: int, context: Context) -> bytes:
        return self._draft_of(context, "artifact_reader").read(artifact_id, offset, length)

    async def payload_create(self, encoding: Encoding, byte_limit: int, context: Context) -> str:
        return self._draft_of(context, "artifact_writer").create(encoding, byte_limit)

    async def payload_append(self, artifact_id: str, data: bytes, context: Context) -> None:
        self._draft_of(context, "artifact_writer").append(artifact_id, data)

    async def payload_finalise(self, artifact_id: str, context: Context) -> dict[str, Any]:
        return self._draft_of(context, "artifact_writer").finalise(artifact_id)

    async def payload_abort(self, artifact_id: str) -> None:
        if self.draft:
            self.draft.abort(artifact_id)

    # The rest is not part of §8. The host and its declarative drivers use it; adapters must not.

    def take_unread(self) -> bytes:
        """Remove and return the bytes that the stream has received but that have not been read."""
        assert isinstance(self._transport, StreamTransport)
        return self._transport.take()

    def line_waiting(self) -> bool:
        assert isinstance(self._transport, StreamTransport)
        return self._transport.holds(b"\n")

    def frames_waiting(self) -> int:
        assert isinstance(self._transport, CanTransport)
        return self._transport.waiting

    async def release(self) -> None:
        """Close the transport, once. An error is ignored, since it means that the wire is gone already."""
        if not self._released:
            self._released = True
            self._transport.lose("the transport was closed")
            with suppress(OSError):
                await self._transport.close()

    def _live(self, context: Context, permission: Permission | None = None) -> Operation:
        """The context's operation. Raise RuntimeError if it is over, or the permission is missing."""
        if not isinstance(context, Context) or context.operation.finished_at is not None:
            raise RuntimeError("a context is valid only during the call that it came with")
        if permission and not self._descriptor.permits(permission):
            raise RuntimeError(f"the descriptor doesn't grant {permission}")
        return context.operation

    def _draft_of(self, context: Context, permission: Permission | None = None) -> Draft:
        self._live(context, permission).require_time()
        if not self.draft:
            raise ValueError("datasets and payloads belong to invoke")
        return self.draft

    def _writer_of(self, capture_id: str, context: Context) -> ArtifactWriter:
        self._live(context, "artifact_writer").require_time()
        if not self.writer or self.writer.request.capture_id != capture_id:
            raise ValueError("this is not the ID of the current capture")
        return self.writer
