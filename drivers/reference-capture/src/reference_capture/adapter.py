"""The adapter: it checks a request, makes one exchange, and reports only what it knows.

The protocol has no IDs, so a reply belongs to a command only while the two stay in step. Once an exchange has
ended without a well-formed reply, that reply could still arrive late, so this instance sends nothing more.

Each § is a section of the OTDP specification, and S13 is its rule that a device's identity must match.
"""

import struct
from collections.abc import Callable
from typing import Any, TypeVar

from reference_capture import protocol
from reference_capture.abi import Context, Json, Services

T = TypeVar("T")

_ARGUMENTS = {
    "identify": set(),
    "read": {"parameter"},
    "capture": {"capture_id", "format", "sample_count", "max_bytes"},
}


class Failure(Exception):
    """Why an operation failed. `code` is one of the error codes of §5."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def create_plugin() -> "CaptureAdapter":
    """The entry point that the descriptor names."""
    return CaptureAdapter()


class CaptureAdapter:
    """The DevicePlugin of §8. `execute` hands each verb to its method: `read` goes to `_read`."""

    _descriptor: Json
    _services: Services

    def __init__(self) -> None:
        self._state = "new"
        self._in_step = True
        self._dispatch_state = "not_dispatched"

    async def open(self, descriptor: Json, services: Services, context: Context) -> None:
        if self._state != "new":
            raise RuntimeError("an adapter opens only once")
        self._descriptor, self._services, self._state = descriptor, services, "open"

    async def execute(self, request: Json, context: Context) -> Json:
        verb = request["verb"]
        envelope = {"operation_id": request["operation_id"], "verb": verb}
        self._dispatch_state = "not_dispatched"
        try:
            arguments = _arguments(request)
            if self._state != "open":
                raise Failure("TRANSPORT_ERROR", "the adapter is not open")
            data = await getattr(self, f"_{verb}")(context, **arguments)
        except Failure as failure:
            code, message = failure.code, str(failure)
        except TimeoutError:
            code, message = ("CANCELLED", "cancelled") if context.is_cancelled() else ("TIMEOUT", "timed out")
        except ConnectionError:
            code, message = "TRANSPORT_ERROR", "the connection was lost"
        except ValueError as problem:
            code, message = "PROTOCOL_ERROR", f"bad reply: {problem}"
        except RuntimeError:
            code, message = "RESOURCE_LIMIT", "the host could not complete the operation"
        else:
            return {**envelope, "status": "ok", "data": data}

        # Once CAP? has been sent, the device may have started a capture (§12). So the outcome of a failed
        # capture is unknown, unless the device answered ERR.
        if verb == "capture" and self._dispatch_state != "not_dispatched" and code != "DEVICE_REJECTED":
            status = "unknown"
        else:
            status = "cancelled" if code == "CANCELLED" else "error"
        error = {"code": code, "message": message, "dispatch_state": self._dispatch_state}
        return {**envelope, "status": status, "error": error}

    async def next_event(self, subscription_id: str, context: Context) -> Json | None:
        return None

    async def close(self, context: Context) -> None:
        if self._state == "open":
            await self._services.close_transport(context)
        self._state = "closed"

    async def _identify(self, context: Context) -> Json:
        found = await self._exchange(protocol.IDENTIFY, protocol.identity, context)
        expected = self._descriptor["identity"]
        if any(found[key] != expected[key] for key in ("manufacturer", "model")):
            raise Failure("IDENTITY_MISMATCH", f"S13: this is a {found['manufacturer']} {found['model']}")
        if (
            expected["firmware_policy"] == "listed"
            and found["firmware"] not in expected["supported_firmware"]
        ):
            raise Failure("IDENTITY_MISMATCH", f"S13: firmware {found['firmware']} is not supported")
        return {**found, "source": "device"}

    async def _read(self, context: Context, parameter: object) -> Json:
        if parameter != "voltage":
            raise Failure("INVALID_ARGUMENT", "the only parameter is voltage")
        return {
            "parameter": parameter,
            "value": await self._exchange(protocol.READ_VOLTAGE, protocol.volts, context),
            "unit": "V",
            "observed_at": self._services.utc_now(),
            "age_ms": 0,
            "quality": "valid",
            "source": "device",
        }

    async def _capture(
        self, context: Context, capture_id: object, format: object, sample_count: object, max_bytes: object
    ) -> Json:
        limits = self._descriptor["capture_limits"]
        if not isinstance(capture_id, str) or not capture_id or format != "waveform_f64le":
            raise Failure("INVALID_ARGUMENT", "a capture needs an ID and the format waveform_f64le")
        count = _count("sample_count", sample_count, limits["max_samples"])
        if 8 * count > _count("max_bytes", max_bytes, limits["max_bytes"]):
            raise Failure("RESOURCE_LIMIT", f"{count} samples need max_bytes of {8 * count}")
        metadata = {
            "format": format,
            "started_at": self._services.utc_now(),
            "sample_count": count,
            "sample_interval_s": protocol.SAMPLE_INTERVAL_S,
            "unit": "V",
        }
        try:
            volts = await self._exchange(
                protocol.capture(count), lambda line: protocol.samples(line, count), context
            )
            await self._services.artifact_append(capture_id, struct.pack(f"<{count}d", *volts), context)
            return await self._services.artifact_finalise(capture_id, metadata, context)
        except BaseException:
            await self._services.artifact_abort(capture_id)
            raise

    async def _exchange(self, command: bytes, parse: Callable[[bytes], T], context: Context) -> T:
        """Send one command, and return its reply as `parse` reads it."""
        if not self._in_step:
            raise Failure("TRANSPORT_ERROR", "replies are out of step with commands; reopen the driver")
        self._require_time(context)
        await context.mark_dispatch_started()
        self._in_step, self._dispatch_state = False, "unknown"
        await self._services.transfer({"kind": "stream_send", "data": command}, context)
        self._dispatch_state = "dispatched"
        line = await self._receive(context)
        if line == protocol.REJECTION:
            self._in_step = True
            raise Failure("DEVICE_REJECTED", "the device answered ERR")
        parsed = parse(line)
        self._in_step = True
        return parsed

    async def _receive(self, context: Context) -> bytes:
        limit = self._descriptor["transport"]["settings"]["max_frame_bytes"]
        transaction = {"kind": "stream_receive", "max_bytes": limit, "termination": "lf", "exact_bytes": None}
        line = b""
        # Some hosts return empty data when nothing has arrived yet, well before the deadline, so read again.
        while not line:
            self._require_time(context)
            line = (await self._services.transfer(transaction, context))["data"]
        return line

    def _require_time(self, context: Context) -> None:
        if context.is_cancelled() or self._services.monotonic() >= context.deadline_monotonic:
            raise TimeoutError


def _arguments(request: Json) -> Json:
    """The request's arguments, without extensions. An adapter checks them even if its host has (§8)."""
    names, given = _ARGUMENTS.get(request["verb"]), request.get("arguments")
    if names is None:
        raise Failure("UNSUPPORTED", f"the verbs are {', '.join(_ARGUMENTS)}")
    if not isinstance(given, dict) or {key for key in given if not key.startswith("x-")} != names:
        raise Failure(
            "INVALID_ARGUMENT", f"{request['verb']} takes {', '.join(sorted(names)) or 'no arguments'}"
        )
    return {name: given[name] for name in names}


def _count(name: str, value: Any, limit: int) -> int:
    if type(value) not in (int, float) or not 1 <= value <= limit or value != int(value):
        raise Failure("INVALID_ARGUMENT", f"{name} must be an integer from 1 to {limit}")
    return int(value)
