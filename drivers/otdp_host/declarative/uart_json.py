"""The declarative driver for UART JSON (§6.2).

The device speaks the envelopes of §5 itself, so this driver only routes the device's frames. A result goes to
the request that has the same ID, or is dropped if there is no such request. An event waits in its
subscription's queue.
"""

import itertools
import json
from collections import OrderedDict, deque
from contextlib import suppress

from otdp_host import strict_json
from otdp_host.declarative import DeclarativePlugin, Json
from otdp_host.descriptor import Descriptor
from otdp_host.envelopes import Result
from otdp_host.operation import Context, Failure
from otdp_host.results import conservative
from otdp_host.validation import summarise

# A full queue drops its oldest events, and the host reports the break in their sequence as a gap.
_MAX_QUEUED_EVENTS = 1024
# How many of the latest operation IDs are remembered, so that none of them is sent a second time.
_REMEMBERED_IDS = 65_536


class UartJsonPlugin(DeclarativePlugin):
    def __init__(self, descriptor: Descriptor) -> None:
        super().__init__(descriptor)
        self._events: dict[str, deque[Json]] = {}
        self._unanswered: set[str] = set()
        # A device may repeat an old reply at any time. So if a caller uses an ID again, the request goes out
        # under a fresh ID, which the old reply can't answer.
        self._spent_ids: OrderedDict[str, None] = OrderedDict()
        self._fresh_ids = (f"again-{number}" for number in itertools.count(1))
        # Whether the next line may be only the tail of a frame, as when we connect to a streaming device.
        self._mid_frame = True

    async def answer(self, request: Json, context: Context) -> Json:
        operation_id = request["operation_id"]
        if operation_id in self._unanswered:
            raise Failure(
                "INVALID_ARGUMENT", "a late reply to this operation ID may still come; use a new one"
            )
        sent_id = operation_id
        while sent_id in self._spent_ids or sent_id in self._unanswered:
            sent_id = next(self._fresh_ids)
        request = request | {"operation_id": sent_id}
        if request["verb"] == "stream_subscribe":
            self._events[request["arguments"]["subscription_id"]] = deque(maxlen=_MAX_QUEUED_EVENTS)
        try:
            await self.send(json.dumps(request, separators=(",", ":")).encode() + b"\n", context)
        finally:
            if context.operation.dispatched_at is not None:
                self._unanswered.add(operation_id)
                self._spent_ids[sent_id] = None
                if len(self._spent_ids) > _REMEMBERED_IDS:
                    self._spent_ids.popitem(last=False)
        envelope = await self._reply_to(sent_id, context) | {"operation_id": operation_id}
        self._unanswered.remove(operation_id)
        try:
            result = Result.parse(envelope)
        except ValueError as error:
            raise Failure("PROTOCOL_ERROR", f"S17: the reply is malformed: {summarise(error)}") from None
        # A device that did not act may report `not_dispatched`. But the host did send the request, so
        # `conservative` corrects a failed result to agree with what the host knows.
        return envelope if result.ok else conservative(result, context.operation).to_dict()

    async def next_event(self, subscription_id: str, context: Context) -> Json | None:
        queue = self._events[subscription_id]
        with suppress(TimeoutError):
            while not queue:
                with suppress(Failure):
                    await self._next_frame(context)
        return queue.popleft() if queue else None

    async def _reply_to(self, operation_id: str, context: Context) -> Json:
        """Read frames until the result with this ID comes.

        A bad line that may be the tail of an earlier frame is skipped. If no result follows, that line was
        probably the reply after all, so the Failure that it caused is raised in place of the timeout.
        """
        skipped = None
        while True:
            try:
                frame = await self._next_frame(context)
            except Failure as failure:
                if not self._mid_frame:
                    raise
                self._mid_frame = False
                skipped = failure
            except TimeoutError:
                if context.is_cancelled():
                    raise
                # Only an incomplete frame is discarded. Whole ones stay unread, since they may be events.
                if not self.services.line_waiting() and self.services.take_unread():
                    self._mid_frame = True
                    raise Failure("PROTOCOL_ERROR", "a frame was still incomplete at the deadline") from None
                if skipped:
                    raise skipped from None
                raise
            else:
                if frame.get("operation_id") == operation_id:
                    return frame

    async def _next_frame(self, context: Context) -> Json:
        """Read one frame, and queue it if it is an event of a known subscription."""
        line = (await self.receive("lf", context)).removesuffix("\r")
        try:
            frame = strict_json.loads(line)
        except strict_json.JsonError as error:
            raise Failure("PROTOCOL_ERROR", f"the device sent a bad frame: {error}") from None
        if "\r" in line:
            raise Failure("PROTOCOL_ERROR", "the device sent a frame with a line break in it")
        self._mid_frame = False
        if isinstance(frame, dict) and "subscription_id" in frame and "kind" in frame:
            if (queue := self._events.get(str(frame["subscription_id"]))) is not None:
                queue.append(frame)
        elif not isinstance(frame, dict) or "operation_id" not in frame:
            raise Failure("PROTOCOL_ERROR", "the device sent a frame that is neither a result nor an event")
        return frame
