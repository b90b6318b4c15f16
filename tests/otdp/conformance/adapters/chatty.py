"""A correct adapter and its model, for a binary device whose telemetry looks exactly like its replies.

A frame is F1, a field's number, and four bytes. A request is F1 and the number. The adapter takes no
descriptor but its own, and lets waiting frames pass before it asks.
"""

import asyncio
import struct
from contextlib import suppress

from virtual_bus import Packets, StreamDevice, Value

NAME, FLOW = b"\xf1\x01", b"\xf1\x02"
MODEL = "FM-2"


class ChattyMeter(StreamDevice):
    default_link = "pty:"

    flow = Value(12.5, unit="L/min", minimum=-300, maximum=300, measured=True)

    def start(self):
        self.every(0.1, lambda: self.send(self.handle(FLOW)))

    def framer(self):
        return Packets(header=2, size=lambda header: 2)

    def handle(self, request):
        return request + (MODEL.encode() if request == NAME else struct.pack("<f", self.flow))


def create_plugin():
    return ChattyAdapter()


class ChattyAdapter:
    async def open(self, descriptor, services, context):
        self.services, self.maker, self.in_step = services, descriptor["identity"]["manufacturer"], True
        if descriptor["identity"]["model"] != MODEL:
            raise ValueError("this is not the adapter's descriptor")

    async def close(self, context):
        await self.services.close_transport(context)

    async def next_event(self, subscription_id, context):
        return None

    async def frame(self, context):
        receive = {"kind": "stream_receive", "max_bytes": 6, "termination": "lf", "exact_bytes": 6}
        return (await self.services.transfer(receive, context))["data"]

    async def ask(self, request, context):
        # A frame that takes time to come is a fresh one, so none is left waiting after it.
        began = self.services.monotonic()
        while self.services.monotonic() < began + 0.01:
            await self.frame(context)
        await context.mark_dispatch_started()
        self.in_step = False
        await self.services.transfer({"kind": "stream_send", "data": request}, context)
        while not (reply := await self.frame(context)).startswith(request):
            pass
        self.in_step = True
        return reply[2:]

    async def execute(self, request, context):
        envelope = {"operation_id": request["operation_id"], "verb": request["verb"]}
        state = "not_dispatched"
        if self.in_step:
            with suppress(TimeoutError, asyncio.CancelledError):
                return envelope | {"status": "ok", "data": await getattr(self, request["verb"])(context)}
            state = "not_dispatched" if self.in_step else "dispatched"
        error = {"code": "TIMEOUT", "message": "there was no answer", "dispatch_state": state}
        return envelope | {"status": "error", "error": error}

    async def identify(self, context):
        model = (await self.ask(NAME, context)).decode()
        return {
            "manufacturer": self.maker,
            "model": model,
            "serial": None,
            "firmware": "1",
            "source": "device",
        }

    async def read(self, context):
        (flow,) = struct.unpack("<f", await self.ask(FLOW, context))
        reading = {
            "parameter": "flow",
            "value": flow,
            "unit": "L/min",
            "observed_at": self.services.utc_now(),
        }
        return reading | {"age_ms": 0, "quality": "valid", "source": "device"}
