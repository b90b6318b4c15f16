"""A device that answers OTDP's JSON requests (§5) for its declared values, and streams those values (§7)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from sims.protocols.uart_json.envelopes import Malformed, Refused, Request, encode, parse
from virtual_bus import Lines, StreamDevice, Value
from virtual_bus.errors import BenchError
from virtual_bus.model.device import Logged
from virtual_bus.model.framing import Framer
from virtual_bus.time.timeline import Timer

_REMEMBERED_SUBSCRIPTIONS = 1024
_LONGEST_INTERVAL_MS = 2**53 - 1
"""The largest integer that every JSON parser reads exactly."""
_ENVELOPE_BYTES = 400
"""The bytes reserved for the JSON of a result or an event, apart from the ID that it echoes."""
_SHORT_IDENTIFIER = 64
"""An identifier of up to this many characters is always echoed, without being measured."""

Data = dict[str, Any]


@dataclass
class _Subscription:
    id: str
    parameters: list[str]
    timer: Timer = field(init=False)
    sequence: int = 0
    discarded: int = 0
    """How many readings the fault `gap` has dropped since the last gap event."""


class UartJsonDevice(StreamDevice):
    default_link = "pty:"

    identity: tuple[str, str, str | None, str | None]
    """Manufacturer, model, serial number and firmware."""
    verbs: Sequence[str]
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    max_frame_bytes: int = 4096
    min_interval_ms: int = 1
    max_subscriptions: int = 1

    faults: ClassVar = {
        "reject": "The result is DEVICE_REJECTED, and nothing changes.",
        "ignore_write": "A write has no effect, and acknowledges the old value.",
        "fail_self_test": "The verdict is fail.",
        "wrong_identity": "Identify names another model.",
        "stale_id": "The result carries the operation_id of the request before.",
        "gap": "One tick's telemetry is discarded, and a gap event precedes the next.",
    }

    def __init__(self) -> None:
        self._subscriptions: dict[str, _Subscription] = {}
        self._closed: dict[str, None] = {}
        """The IDs of the latest subscriptions that have ended, oldest first."""
        self._last_id = "stale"
        """The operation_id that the fault `stale_id` puts in the next result."""

    def list_commands(self) -> Sequence[str]:
        return self.verbs

    def framer(self) -> Framer:
        return Lines(limit=self.max_frame_bytes)

    def describe_message(self, message: Logged, earlier: Iterator[Logged]) -> str | None:
        from sims.protocols.messages.otdp import describe_envelopes  # It is needed only once a log is read.

        return describe_envelopes(message, earlier)

    def handle(self, line: bytes) -> bytes | None:
        try:
            request = parse(line)
        except Malformed as cause:
            self._note_unknown(f"no reply to a malformed request: {cause}")
            return None
        if not self._can_echo(request.operation_id):
            self._note_unknown("no reply to a malformed request: its operation_id is too long to echo")
            return None
        operation_id = self._last_id if self.fault("stale_id") else request.operation_id
        self._last_id = request.operation_id
        result: Data = {"operation_id": operation_id, "verb": request.verb}
        try:
            return encode(result | {"status": "ok", "data": self._perform(request)})
        except Refused as refusal:
            return encode(result | {"status": "error", "error": refusal.error})

    def _can_echo(self, identifier: str) -> bool:
        """Whether an identifier leaves room in a frame for the rest of an envelope."""
        if len(identifier) <= _SHORT_IDENTIFIER:
            return True
        return len(encode({"": identifier})) + _ENVELOPE_BYTES <= self.max_frame_bytes

    def _perform(self, request: Request) -> Data:
        if request.verb not in self.verbs:
            raise Refused("UNSUPPORTED", f"{request.verb} is not supported")
        arguments = request.arguments()
        if self.fault("reject"):
            # The last argument is the error's dispatch state, which says that the request has arrived.
            raise Refused("DEVICE_REJECTED", "the device rejected the request", "dispatched")
        data: Data = getattr(self, request.verb)(**arguments)
        return data

    def _parameter(self, name: str, allowed: Sequence[str], use: str) -> Value[Any]:
        """Return the value `name`, or refuse the request if `allowed` does not list that name.

        `use`, such as "read" or "written", ends the error's message.
        """
        if name not in allowed:
            raise Refused("INVALID_ARGUMENT", f"no parameter {name[:40]!a} can be {use}")
        return self.device_runner.values[name].value

    def identify(self) -> Data:
        manufacturer, model, serial, firmware = self.identity
        if self.fault("wrong_identity"):
            model = "another-model"
        return {
            "manufacturer": manufacturer,
            "model": model,
            "serial": serial,
            "firmware": firmware,
            "source": "device",
        }

    def read(self, parameter: str) -> Data:
        value = self._parameter(parameter, self.readable, "read")
        return {
            "parameter": parameter,
            "value": value.read(self),
            "unit": value.unit,
            "observed_at": self.utc(),
            "age_ms": 0,
            "quality": "valid",
            "source": "device",
        }

    def write(self, parameter: str, value: Any) -> Data:
        target = self._parameter(parameter, self.writable, "written")
        try:
            wanted = target.check(value)
        except BenchError as error:
            raise Refused("INVALID_ARGUMENT", f"{parameter}: {error}") from None
        self.store(target, wanted)
        return {
            "parameter": parameter,
            "requested_value": value,
            "effective_value": target.read(self),
            "assurance": "acknowledged",
            "verification": None,
        }

    def store(self, value: Any, wanted: Any) -> None:
        if not self.fault("ignore_write"):
            value.write(self, wanted)

    def self_test(self) -> Data:
        if self.fault("fail_self_test"):
            details = [{"check": "self-test", "expected": "pass", "actual": "fail"}]
            return {"verdict": "fail", "summary": "Self-test failed", "details": details}
        return {"verdict": "pass", "summary": "Self-test passed", "details": []}

    def stream_subscribe(self, subscription_id: str, parameters: list[str], min_interval_ms: float) -> Data:
        for name in parameters:
            self._parameter(name, self.readable, "streamed")
        if not self.min_interval_ms <= min_interval_ms <= _LONGEST_INTERVAL_MS:
            raise Refused(
                "INVALID_ARGUMENT", f"min_interval_ms must be from {self.min_interval_ms} to 2^53-1"
            )
        if not self._can_echo(subscription_id):
            raise Refused("INVALID_ARGUMENT", "subscription_id is too long for an event to carry")
        if len(self._subscriptions) >= self.max_subscriptions:
            raise Refused("RESOURCE_LIMIT", f"at most {self.max_subscriptions} subscription at a time")
        if subscription_id in self._subscriptions:
            raise Refused("INVALID_ARGUMENT", "that subscription_id is in use")
        subscription = self._subscriptions[subscription_id] = _Subscription(subscription_id, parameters)
        subscription.timer = self.every(min_interval_ms / 1000, partial(self._tick, subscription))
        return {"subscription_id": subscription_id}

    def stream_unsubscribe(self, subscription_id: str) -> Data:
        """End a subscription. It is not an error if the subscription has already ended (§7)."""
        if subscription_id in self._subscriptions:
            self._end(subscription_id, "UNSUBSCRIBED", "The subscription was closed")
        elif subscription_id not in self._closed:
            raise Refused("INVALID_ARGUMENT", "no such subscription")
        return {"subscription_id": subscription_id}

    def end_subscriptions(self, code: str, message: str) -> None:
        for subscription_id in list(self._subscriptions):
            self._end(subscription_id, code, message)

    def _end(self, subscription_id: str, code: str, message: str) -> None:
        subscription = self._subscriptions.pop(subscription_id)
        subscription.timer.cancel()
        self._emit(subscription, "ended", code=code, message=message)
        self._closed[subscription_id] = None
        if len(self._closed) > _REMEMBERED_SUBSCRIPTIONS:
            del self._closed[next(iter(self._closed))]

    def _tick(self, subscription: _Subscription) -> None:
        if self.fault("gap"):
            subscription.discarded += len(subscription.parameters)
            return
        if subscription.discarded:
            self._emit(
                subscription, "gap", code="DISCARDED", message=f"{subscription.discarded} readings were lost"
            )
            subscription.discarded = 0
        for parameter in subscription.parameters:
            self._emit(subscription, "telemetry", reading=self.read(parameter))

    def _emit(self, subscription: _Subscription, kind: str, **fields: Any) -> None:
        event = {"subscription_id": subscription.id, "sequence": subscription.sequence, "kind": kind}
        self.send(encode(event | fields))
        subscription.sequence += 1
