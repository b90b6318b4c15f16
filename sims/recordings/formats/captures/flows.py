"""Turns packets into what each end sent. TCP streams are reassembled; datagrams and frames pass unchanged.

A segment is due when its turn in the file comes. The bytes that it follows or acknowledges are yielded before
it, so a reply never precedes its request. If some of those bytes have not been seen yet, we read ahead for
them, by at most `LOOK_AHEAD` bytes. Whatever is not found by then is a gap.
"""

import heapq
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dpkt.tcp import TH_ACK, TH_FIN, TH_RST, TH_SYN

from sims.recordings.formats.captures.layers import Address, BusFrame, Segment

LOOK_AHEAD = 16 << 20
MOST_FLOWS = 4096
"""How many flows are tracked at once. Past that, the flow that has been quiet for longest is forgotten."""

_PACKET_BYTES = 600
"""The memory that a waiting packet takes, besides its content."""
_WRAP = 1 << 32  # TCP's sequence numbers have 32 bits.
_FIRST_EPHEMERAL_PORT = 32768  # By default, Linux gives clients their ports from this number up.


class Conversation(NamedTuple):
    """All the traffic with one port of one host, or on one CAN bus."""

    protocol: str
    device: Address | str

    def __str__(self) -> str:
        return self.device if isinstance(self.device, str) else f"{self.protocol}://{self.device}"


class _Held(NamedTuple):
    """A segment's data, or its FIN, that waits for the bytes before it."""

    start: int
    number: int
    fin: bool
    data: bytes
    ack: int | None

    @property
    def end(self) -> int:
        """The position just after this data or FIN. A FIN has no data, but takes one sequence number."""
        return self.start + (1 if self.fin else len(self.data))


@dataclass
class _Direction:
    """One direction of a TCP connection. A position is a sequence number that never wraps round."""

    first: int | None = None
    """The first sequence number that was seen in this direction. After a SYN, it is the SYN's plus one."""
    position: int = 0
    """Every byte before this position has been yielded."""
    held: list[_Held] = field(default_factory=list)
    finished: bool = False

    def locate(self, seq: int) -> int:
        """Convert a sequence number, which wraps round, to the matching position nearest the current one."""
        if self.first is None:
            self.first = self.position = seq
        return self.position + (seq - self.position + _WRAP // 2) % _WRAP - _WRAP // 2


@dataclass(eq=False)
class Flow:
    """One TCP connection, one UDP client, or a CAN bus."""

    conversation: Conversation
    from_start: bool = True
    """False if the connection is older than the capture."""
    state: Literal["new", "open", "closed"] = "new"
    directions: dict[str, _Direction] = field(
        default_factory=lambda: {"in": _Direction(), "out": _Direction()}
    )
    head: bytes = b""
    """The first bytes from the host, which tell the protocol."""


class Piece(NamedTuple):
    number: int
    ns: int
    flow: Flow
    kind: Literal["open", "in", "out", "gap", "close"]
    data: Any = ""
    """Bytes or a frame for `in` and `out`; what is missing for `gap`; which end closed for `close`."""


class _Due(NamedTuple):
    """A packet that has been read, and waits for its turn."""

    number: int
    ns: int
    flow: Flow
    way: Literal["in", "out"]
    content: Segment | BusFrame
    end: int = 0
    """The position just after a TCP segment, in its own direction."""
    ack: int | None = None
    """The position in the other direction that a TCP segment acknowledges, if any."""

    @property
    def cost(self) -> int:
        return _PACKET_BYTES + (len(self.content.data) if isinstance(self.content, Segment) else 0)


_OTHER: dict[str, Literal["in", "out"]] = {"in": "out", "out": "in"}


class Reassembly:
    def __init__(
        self,
        packets: Iterator[tuple[int, int, Segment | BusFrame]],
        is_chosen: Callable[[Conversation], bool],
    ) -> None:
        """Prepare to reassemble `packets`, which gives each packet's number, time in nanoseconds and content.

        `is_chosen` tells whether the user named a conversation. It filters nothing, and only helps to decide
        which end of a flow is the device.
        """
        self._packets = packets
        self._is_chosen = is_chosen
        self._flows: OrderedDict[object, Flow] = OrderedDict()
        self._queue: deque[_Due] = deque()
        self._queued = 0

    def __iter__(self) -> Iterator[Piece]:
        while self._queue or self._read():
            due = self._queue.popleft()
            self._queued -= due.cost
            number, ns, flow, way, content, *_ = due
            if isinstance(content, BusFrame):
                yield Piece(number, ns, flow, "out", content.frame)
                continue
            # A flow opens at its first packet that is neither the client's SYN nor a reset.
            if (
                flow.state == "new"
                and content.flags & (TH_SYN | TH_ACK) != TH_SYN
                and not content.flags & TH_RST
            ):
                flow.state = "open"
                yield Piece(number, ns, flow, "open")
            if content.protocol == "udp":
                if (missing := content.length - len(content.data)) > 0:
                    # Part of a datagram is not passed on, so the gap is the whole datagram.
                    yield _gap(due, way, missing + len(content.data), "a datagram is cut short")
                elif content.data:
                    yield Piece(number, ns, flow, way, content.data)
            elif content.flags & TH_RST:
                yield from _close(due, way)
            elif flow.state != "new":
                yield from self._advance(due, way, due.end)
                yield from self._advance(due, _OTHER[way], due.ack)

    def _read(self) -> bool:
        """Queue the next packet. Return False at the end of the file."""
        if not (packet := next(self._packets, None)):
            return False
        number, ns, content = packet
        flow = self._flow(content)
        way: Literal["in", "out"] = "out"
        end = 0
        ack = None
        if isinstance(content, Segment):
            way = "in" if content.target == flow.conversation.device else "out"
            if content.protocol == "tcp" and not content.flags & TH_RST:
                end, ack = _hold(number, content, flow.directions[way], flow.directions[_OTHER[way]])
        self._queue.append(_Due(number, ns, flow, way, content, end, ack))
        self._queued += self._queue[-1].cost
        return True

    def _flow(self, content: Segment | BusFrame) -> Flow:
        if isinstance(content, BusFrame):
            key: object = content.bus
            flow = self._flows.pop(key, None) or Flow(Conversation("can", content.bus))
        else:
            key = content.protocol, *sorted((content.source, content.target))
            known = self._flows.pop(key, None)
            if known and content.flags & (TH_SYN | TH_ACK) == TH_SYN:
                # This SYN is either a repeat, or a new connection between the same ports.
                known = known if known.directions["in"].first == (content.seq + 1) % _WRAP else None
            from_start = content.protocol == "udp" or bool(content.flags & TH_SYN)
            flow = known or Flow(self._conversation(content), from_start)
        self._flows[key] = flow
        if len(self._flows) > MOST_FLOWS:
            self._flows.popitem(last=False)
        return flow

    def _conversation(self, first: Segment) -> Conversation:
        """Decide which end of a new flow is the device.

        A handshake shows which end is the server. Without a handshake, prefer the end that `--port` names,
        then an end whose port is not ephemeral, then the receiver of the first segment.
        """
        if first.flags & TH_SYN:
            return Conversation("tcp", first.source if first.flags & TH_ACK else first.target)

        def likelihood(end: Address) -> tuple[bool, bool]:
            return self._is_chosen(Conversation(first.protocol, end)), end.port < _FIRST_EPHEMERAL_PORT

        return Conversation(first.protocol, max(first.target, first.source, key=likelihood))

    def _advance(
        self, due: _Due, way: Literal["in", "out"], target: int | None, *, follow_acks: bool = True
    ) -> Iterator[Piece]:
        """Yield the bytes of one direction, up to the position `target`.

        With `follow_acks`, each segment is preceded by the other direction's bytes that it acknowledges.
        """
        direction = due.flow.directions[way]
        held = direction.held
        while True:
            while held and held[0].end <= direction.position:
                heapq.heappop(held)  # A retransmission.
            if direction.finished:
                held.clear()
            if target is None or direction.position >= target or direction.finished:
                return
            if not held or held[0].start > direction.position:
                if self._queued >= LOOK_AHEAD or not self._read():
                    missing = min(held[0].start if held else target, target) - direction.position
                    direction.position += missing
                    cut = isinstance(due.content, Segment) and due.content.length > len(due.content.data)
                    yield _gap(due, way, missing, "a packet is cut short" if cut else "packets were lost")
                continue
            start, number, fin, data, ack = heapq.heappop(held)
            if follow_acks:
                yield from self._advance(due, _OTHER[way], ack, follow_acks=False)
            data = data[direction.position - start :]
            direction.position += 1 if fin else len(data)
            if not fin:
                yield Piece(number, due.ns, due.flow, way, data)
                continue
            direction.finished = True
            # Only the device's FIN closes the flow, as a host that has finished may still be listening. If
            # the host's FIN came first, the host is recorded as the end that closed.
            if way == "out":
                yield from _close(due, "in" if due.flow.directions["in"].finished else "out")


def _hold(number: int, segment: Segment, own: _Direction, other: _Direction) -> tuple[int, int | None]:
    """Keep a segment until it is wanted. Return where it ends, and what it acknowledges."""
    # A SYN and a FIN each take one sequence number.
    start = own.locate((segment.seq + 1) % _WRAP if segment.flags & TH_SYN else segment.seq)
    ack = other.locate(segment.ack) if segment.flags & TH_ACK and segment.ack else None
    if segment.data:
        heapq.heappush(own.held, _Held(start, number, False, segment.data, ack))
    end = start + segment.length
    if segment.flags & TH_FIN:
        heapq.heappush(own.held, _Held(end, number, True, b"", ack))
        end += 1
    return end, ack


def _close(due: _Due, way: str) -> Iterator[Piece]:
    if due.flow.state == "open":
        yield Piece(due.number, due.ns, due.flow, "close", "host" if way == "in" else "device")
    due.flow.state = "closed"


def _gap(due: _Due, way: str, size: int, cause: str) -> Piece:
    unit = "byte" if size == 1 else "bytes"
    sender = "host" if way == "in" else "device"
    return Piece(due.number, due.ns, due.flow, "gap", f"{size} {unit} from the {sender}, because {cause}")
