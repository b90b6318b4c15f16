"""The OTDP adapter (§8) that thermometer.json names."""


class Failure(Exception):
    """A request has failed. The exception's arguments are an OTDP error code and a message."""


class Adapter:
    services = None

    async def open(self, descriptor, services, context):
        self.expected = descriptor["identity"]
        self.services = services

    async def execute(self, request, context):
        envelope = {"operation_id": request["operation_id"], "verb": request["verb"]}
        self.dispatch_state = "not_dispatched"
        try:
            return envelope | {"status": "ok", "data": await self.answer(request, context)}
        except Failure as failure:
            code, message = failure.args
        except TimeoutError:
            code, message = "CANCELLED" if context.is_cancelled() else "TIMEOUT", "the chip was not read"
        except ConnectionError as error:
            code, message = "TRANSPORT_ERROR", str(error)
        error = {"code": code, "message": message, "dispatch_state": self.dispatch_state}
        return envelope | {"status": "cancelled" if code == "CANCELLED" else "error", "error": error}

    async def answer(self, request, context):
        if request["verb"] == "identify":
            if await self.register(0x0F, 1, context) != b"\x5a":
                raise Failure("IDENTITY_MISMATCH", "the chip's ID is not 5A")
            names = {key: self.expected[key] for key in ("manufacturer", "model")}
            return names | {"serial": None, "firmware": None, "source": "device"}
        if request["verb"] != "read":
            raise Failure("UNSUPPORTED", "the verbs are identify and read")
        if request["arguments"] != {"parameter": "temperature"}:
            raise Failure("INVALID_ARGUMENT", "the only parameter is temperature")
        return {
            "parameter": "temperature",
            "value": int.from_bytes(await self.register(0x00, 2, context), "big", signed=True) / 256,
            "unit": "Cel",
            "observed_at": self.services.utc_now(),
            "age_ms": 0,
            "quality": "valid",
            "source": "device",
        }

    async def register(self, number, length, context):
        await context.mark_dispatch_started()
        self.dispatch_state = "unknown"
        segments = [{"write": bytes([number])}, {"read_length": length}]
        answer = await self.services.transfer({"kind": "i2c_transfer", "segments": segments}, context)
        self.dispatch_state = "dispatched"
        return answer["reads"][0]

    async def next_event(self, subscription_id, context):
        return None

    async def close(self, context):
        if self.services:
            await self.services.close_transport(context)
