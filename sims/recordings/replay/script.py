"""Turns a recording into one device's script: whole requests, and output that is either a reply or timed.

Most protocols do not say which output answers a request. For those protocols, the reply is the first output
after the request, with the rest of that line and whatever follows immediately. Output that the protocol
recognises as an unsolicited event is not taken for the reply.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sims.protocols.messages import ASSUMED
from sims.protocols.messages.base import Protocol
from sims.recordings.chunks import TOGETHER_NS, joined, lines_of
from sims.recordings.exchanges import pair
from sims.recordings.recognition import may_lack_start
from virtual_bus.core.traffic import Entry
from virtual_bus.model.events import BusEvent, Control, ModemLines, StatusByte
from virtual_bus.model.frames import CanFrame
from virtual_bus.recording import Recording

UNMATCHED = (Control.END, Control.UNTERMINATED)
"""The bus events that a replay ignores.

END marks the end of a message, but a replay matches bytes as they come. UNTERMINATED marks a read with no
reply waiting, but a replay sends its replies without waiting for the client to read.
"""


class Step(NamedTuple):
    event: Entry
    is_reply: bool = False
    """Whether this is part of a reply, which need not wait for its recorded time."""
    exchange: int = 0
    """A number that a request shares with its reply, if their protocol pairs them. Otherwise it is 0."""
    is_periodic: bool = False
    """Whether this is a CAN frame that the device sends unasked, and so is not a reply."""


def request_of(event: CanFrame | BusEvent) -> bytes:
    """Return the line of text that stands for a frame or a bus event from the host when it is matched."""
    return (f"{event}\n" if isinstance(event, CanFrame) else f"<{event}>\n").encode()


def is_bus_event(request: bytes) -> bool:
    """Whether a request of a script stands for a bus event."""
    return request in map(request_of, Control) or request.startswith(b"<lines")


def frame_of(request: bytes) -> CanFrame:
    """Return the frame that a request of a CAN script stands for."""
    return CanFrame.parse(request.decode().rstrip())


class _Turn:
    """Tells replies from other output on one connection, since its last request."""

    def __init__(self, ns: int, protocol: Protocol) -> None:
        self._protocol = protocol
        self._since = ns
        self._answered = False
        self._mid_line = False

    def is_reply(self, event: Entry) -> bool:
        right_behind = event.ns - self._since <= TOGETHER_NS
        if event.kind == "close" or isinstance(event.data, ModemLines):
            return right_behind
        if self._protocol.is_event(event.data):
            # An unsolicited event goes with the reply only if it comes right behind the request, and ahead
            # of the reply itself.
            return right_behind and not self._answered
        reply = not self._answered or self._mid_line or right_behind
        if not self._answered:
            self._since = event.ns
            self._answered = True
        self._mid_line = reply and event.data.isascii() and not event.data.endswith((b"\n", b"\r"))
        return reply


def script(recording: Recording, device: str, protocol: Protocol = ASSUMED) -> Iterator[Step]:
    turns: dict[int, _Turn] = {}
    for event, exchange in _messages(recording, device, protocol):
        data = event.data
        if isinstance(data, CanFrame):
            yield Step(event._replace(data=request_of(data)) if event.kind == "in" else event)
        elif isinstance(data, BusEvent):
            if event.kind == "out" and isinstance(data, ModemLines) and event.connection in turns:
                yield Step(event, turns[event.connection].is_reply(event))
            elif event.kind == "out":
                yield Step(event, is_reply=isinstance(data, StatusByte))
            elif data not in UNMATCHED:
                turns[event.connection] = _Turn(event.ns, protocol)
                yield Step(event._replace(data=request_of(data)))
        elif event.kind == "in":
            turns[event.connection] = _Turn(event.ns, protocol)
            yield Step(event, exchange=exchange)
        elif event.kind == "out":
            turn = turns.get(event.connection)
            is_reply = turn is not None and turn.is_reply(event)
            yield Step(event, is_reply or bool(exchange), exchange)
        else:
            turn = turns.pop(event.connection, None)
            yield Step(event, event.kind == "close" and turn is not None and turn.is_reply(event))


def _messages(recording: Recording, device: str, protocol: Protocol) -> Iterator[tuple[Entry, int]]:
    """A device's events, with the bytes cut into messages. Each comes with the number of its exchange."""
    own = (event for event in recording.events() if event.device == device and event.kind != "control")
    if protocol.only_answers:
        for paired in pair(_without_early_interruptions(own), {device: protocol}):
            # Stray output answers a request that the recording lacks. It is left out if the recording may
            # have begun after that request.
            if not (paired.is_stray and may_lack_start(recording)):
                yield paired.event, paired.exchange
        return
    in_datagrams = recording.header.devices[device].link == "udp"

    def needs_whole_lines(chunk: Entry) -> bool:
        last_line = chunk.data[chunk.data.rfind(b"\n") + 1 :]
        return chunk.kind == "in" or (not in_datagrams and protocol.is_unfinished(last_line))

    for event in _without_early_interruptions(joined(own, needs_whole_lines)):
        for piece in _lines(event, protocol) if type(event.data) is bytes else [event]:
            yield piece, 0


def _without_early_interruptions(events: Iterable[Entry]) -> Iterator[Entry]:
    """Drop each INTERRUPTED event that came before the query's reply was sent.

    INTERRUPTED marks a query whose reply the client did not read before its next request. If that reply had
    not been sent yet, a replay treats the query as a request with no reply.
    """
    answered: set[int] = set()
    for event in events:
        if event.data is Control.INTERRUPTED and event.connection not in answered:
            continue
        if event.kind == "out" and isinstance(event.data, bytes):
            answered.add(event.connection)
        elif event.kind == "in" and (isinstance(event.data, bytes) or event.data is Control.INTERRUPTED):
            answered.discard(event.connection)
        yield event


def _lines(event: Entry, protocol: Protocol) -> list[Entry]:
    """Split a request into one entry for each line.

    Output is split only if it has IDs, which a replay replaces with those that the live client has used.
    """
    if protocol.ids(event.data):
        lines = event.data.splitlines(keepends=True)
    elif event.kind == "in":
        lines = lines_of(event.data)
    else:
        return [event] if event.data else []
    return [event] if len(lines) == 1 else [event._replace(data=line) for line in lines]
