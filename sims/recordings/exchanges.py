"""Cuts traffic into messages and pairs replies with requests, for a protocol whose device only answers."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count

from sims.protocols.messages.base import Id, Protocol
from sims.recordings.chunks import TOGETHER_NS
from virtual_bus.core.traffic import Entry

_MOST_WAITING = 10_000
"""Limits both the events held back behind an unfinished message, and the requests kept for pairing."""


@dataclass
class Paired:
    """An event and the exchange that it belongs to. The event holds at most one message."""

    event: Entry
    exchange: int = 0
    """A request and its reply share this number. It is 0 for any other event."""
    request: Entry | None = None
    """The request that this event answers."""
    is_stray: bool = False
    """Whether this is output for a request that came before the recording began."""
    is_merged: bool = False
    """Whether this event is the start of a message that a later event holds in full."""


class _Connection:
    """Pairs the messages on one connection, by their IDs."""

    def __init__(self, protocol: Protocol, numbers: Iterator[int]) -> None:
        self._protocol = protocol
        self._numbers = numbers
        self._requests: dict[tuple[Id, ...], deque[Paired]] = {}
        """The requests that a reply can be paired with, oldest first, under the IDs that they carry."""
        self._answered: set[tuple[Id, ...]] = set()
        """The IDs whose requests have all had a whole reply."""
        self._has_answered = False
        self.unfinished: dict[str, Paired] = {}
        """In each direction, the message that has begun but is not yet complete."""

    def feed(self, event: Entry) -> Iterator[Paired]:
        data = event.data
        if begun := self.unfinished.pop(event.kind, None):
            # A reply may have been cut off for good, as by the fault `truncate`.
            is_cut_off = event.kind == "out" and self._begins_with_reply(data)
            if not is_cut_off:
                begun.is_merged = True
                data = begun.event.data + data
        for piece in self._protocol.split(data):
            paired = Paired(event._replace(data=piece))
            if event.kind == "out":
                self._pair(paired)
            elif self._protocol.is_whole(piece):
                self._remember(paired)
            if self._protocol.is_unfinished(piece):
                self.unfinished[event.kind] = paired
            yield paired

    def _key(self, message: bytes) -> tuple[Id, ...]:
        return tuple(self._protocol.ids(message))

    def _begins_with_reply(self, data: bytes) -> bool:
        return 0 < self._protocol.size(data) <= len(data) and self._key(data) in self._requests

    def _remember(self, request: Paired) -> None:
        """Keep a request for its reply.

        Some hosts use one ID for all requests. Such requests are answered in turn if they were sent
        together. Otherwise the new request replaces the older ones.
        """
        request.exchange = next(self._numbers)
        key = self._key(request.event.data)
        alike = self._requests.pop(key, None)
        if not alike or key in self._answered or request.event.ns - alike[-1].event.ns > TOGETHER_NS:
            alike = deque(maxlen=_MOST_WAITING)
        alike.append(request)
        self._requests[key] = alike
        self._answered.discard(key)
        if len(self._requests) > _MOST_WAITING:
            oldest = next(iter(self._requests))
            del self._requests[oldest]
            self._answered.discard(oldest)

    def _pair(self, reply: Paired) -> None:
        """Find a reply's request. The request is kept until its ID is reused, as a reply may come twice."""
        data = reply.event.data
        key = self._key(data)
        if not (alike := self._requests.get(key)):
            # No request matches. Assume that it was sent before the recording began if we have seen no
            # requests, or if this reply is complete and no complete reply has been paired yet.
            is_whole = self._protocol.is_whole(data)
            reply.is_stray = not self._requests or (is_whole and not self._has_answered)
            return
        reply.exchange, reply.request = alike[0].exchange, alike[0].event
        if self._protocol.is_whole(data):
            self._has_answered = True
            if len(alike) > 1:
                alike.popleft()
            else:
                self._answered.add(key)


def pair(events: Iterable[Entry], protocols: Mapping[str, Protocol]) -> Iterator[Paired]:
    """Cut the traffic of the devices in `protocols` into messages, and pair them. Other events pass through.

    A message that came in several chunks takes the time and the place of its last chunk.
    """
    numbers = count(1)
    connections: dict[str, dict[int, _Connection]] = defaultdict(dict)
    held: deque[Paired] = deque()
    """The events held back since the first unfinished message, whose place in the order is not yet known."""

    def awaits_rest(paired: Paired) -> bool:
        kind = paired.event.kind
        connection = connections[paired.event.device].get(paired.event.connection)
        if not connection or connection.unfinished.get(kind) is not paired:
            return False
        if len(held) > _MOST_WAITING:
            del connection.unfinished[kind]
            return False
        return True

    for event in events:
        if event.device in protocols and type(event.data) is bytes:
            own = connections[event.device]
            if event.connection not in own:
                own[event.connection] = _Connection(protocols[event.device], numbers)
            held.extend(own[event.connection].feed(event))
        else:
            if event.kind == "close":
                connections[event.device].pop(event.connection, None)
            held.append(Paired(event))
        while held and not awaits_rest(held[0]):
            if not (first := held.popleft()).is_merged:
                yield first
    yield from (paired for paired in held if not paired.is_merged)
