"""Checks that a subscription's events are valid, numbered from zero, and not too frequent (OTDP §7)."""

from collections.abc import Iterator

from otdp_host import Descriptor, Event
from otdp_host.operation import Failure
from otdp_host.results import check_reading
from otdp_host.validation import summarise
from sims.otdp.conformance.results import Violation
from sims.otdp.conformance.trace import Stream

_SPARE_EVENTS = 2
"""How many readings of each parameter a stream may give beyond one per elapsed interval."""


def check_events(descriptor: Descriptor, stream: Stream, *, paced: bool) -> Iterator[Violation]:
    """Check a stream's events. Check their rate only if `paced`, as a fault or a replay can upset timing."""
    counts = dict.fromkeys(stream.arguments["parameters"], 0)
    # `act` records the step that received the event, and `envelope` is the event as raw JSON.
    for place, (act, envelope) in enumerate(stream.events):
        try:
            event = Event.model_validate(envelope)
            wrong_parameter = event.reading and event.reading.parameter not in counts
            if event.subscription_id != stream.id or wrong_parameter:
                raise ValueError("it is not for this subscription")
            if event.reading:
                parameter = descriptor.by_name[event.reading.parameter]
                check_reading(parameter, event.reading, act.ended - stream.began)
        except (ValueError, Failure) as error:
            problem = summarise(error) if isinstance(error, ValueError) else error.message
            yield Violation("valid-event", f"event {place} is not valid: {problem}", act)
            return
        if event.sequence != place:
            yield Violation("event-order", f"event {place} has the sequence number {event.sequence}", act)
            return
        if event.reading and paced:
            counts[event.reading.parameter] += 1
            intervals = (act.ended - stream.began) * 1000 / stream.arguments["min_interval_ms"]
            if counts[event.reading.parameter] > intervals + _SPARE_EVENTS:
                yield Violation("event-rate", "events come faster than min_interval_ms allows", act)
                return
