"""Tracks a driver's subscriptions, limits how many are active, and checks their events (OTDP §7, rule S16).

The caller's events are numbered from zero without a break. Whatever was lost or refused shows as a `gap`.
"""

from collections import deque
from dataclasses import dataclass, field

from otdp_host.descriptor import Descriptor
from otdp_host.envelopes import Event, Result, SubscribeArguments, SubscriptionId
from otdp_host.operation import Failure
from otdp_host.results import check_reading
from otdp_host.shapes import Closed
from otdp_host.strict_json import show
from otdp_host.validation import summarise


@dataclass
class Subscription:
    descriptor: Descriptor
    request: SubscribeArguments
    confirmed: bool
    """Whether the device confirmed the subscription. If not, it may or may not be streaming."""
    asked_at: float
    """When the subscription was requested. A reading acquired since then is never dropped as too old."""
    active: bool = True
    """Whether the device may still be sending."""
    ended: bool = False
    """Whether the last event has been queued."""
    events: deque[Event] = field(default_factory=deque)
    _expected: int = 0
    """The sequence number that the plugin's next event should have."""
    _sequence: int = 0
    """The sequence number that the caller's next event will have."""

    @property
    def waiting(self) -> bool:
        """Whether a caller would have to wait for the next event."""
        return not self.events and not self.ended

    def accept(self, envelope: object, now: float) -> None:
        """Queue an event from the plugin, or a gap in place of a bad one."""
        try:
            event = Event.model_validate(envelope)
        except ValueError as error:
            self._gap(f"S17: a malformed event was dropped: {summarise(error)}")
            return
        if event.subscription_id != self.request.subscription_id:
            self._gap("S17: an event of another subscription was dropped")
            return
        if event.sequence < self._expected and event.kind != "ended":
            return  # The event is a repeat.
        if event.sequence > self._expected:
            self._gap(f"S16: {show(event.sequence - self._expected)} event(s) were lost")
        self._expected = event.sequence + 1
        try:
            if event.reading:
                if event.reading.parameter not in self.request.parameters:
                    raise Failure("PROTOCOL_ERROR", f"S17: {event.reading.parameter} was not asked for")
                parameter = self.descriptor.by_name[event.reading.parameter]
                check_reading(parameter, event.reading, now - self.asked_at)
        except Failure as failure:
            self._gap(failure.message)
            return
        self._queue(event.to_dict())
        if self.ended:
            self.active = False

    def end(self, code: str, message: str) -> None:
        self._queue({"kind": "ended", "code": code, "message": message})

    def _gap(self, message: str) -> None:
        self._queue({"kind": "gap", "code": "PROTOCOL_ERROR", "message": message})

    def _queue(self, fields: dict[str, object]) -> None:
        if not self.ended:
            place = {"subscription_id": self.request.subscription_id, "sequence": self._sequence}
            self.events.append(Event.model_validate(fields | place))
            self._sequence += 1
            self.ended = fields["kind"] == "ended"


class Subscriptions:
    """All the subscriptions that one driver has made, including those that have ended."""

    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor = descriptor
        self.known: dict[str, Subscription] = {}

    def check(self, arguments: Closed) -> None:
        """Raise Failure if a request to subscribe or unsubscribe is not allowed now."""
        if isinstance(arguments, SubscribeArguments):
            assert self._descriptor.stream_limits
            if arguments.subscription_id in self.known:
                raise Failure("INVALID_ARGUMENT", "S16: this subscription ID has been used already")
            limit = self._descriptor.stream_limits.max_subscriptions
            streaming = [each for each in self.known.values() if each.active and each.confirmed]
            if len(streaming) >= limit:
                raise Failure("RESOURCE_LIMIT", f"S16: the device allows {limit} subscription(s) at a time")
        elif isinstance(arguments, SubscriptionId) and arguments.subscription_id not in self.known:
            raise Failure("INVALID_ARGUMENT", "S16: this driver has no such subscription")

    def already_closed(self, arguments: Closed) -> bool:
        """Whether the request unsubscribes from a stream that has stopped, so that nothing need be sent."""
        return isinstance(arguments, SubscriptionId) and not self.known[arguments.subscription_id].active

    def note(self, arguments: Closed, result: Result, asked_at: float) -> None:
        """Take account of an operation that started or ended subscriptions, or may have."""
        if result.status not in ("ok", "unknown"):
            return
        if isinstance(arguments, SubscribeArguments):
            self.known[arguments.subscription_id] = Subscription(
                self._descriptor, arguments, result.ok, asked_at
            )
        elif isinstance(arguments, SubscriptionId) and result.ok:
            self.known[arguments.subscription_id].active = False
        elif result.verb == "reset":
            for subscription in self.known.values():
                if result.ok:
                    subscription.active = False
                subscription.end("CANCELLED", "the device was reset")
