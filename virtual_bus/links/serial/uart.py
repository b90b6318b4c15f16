"""Serial line settings, and a simulated line that paces bytes and garbles them if the two ends disagree."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

from virtual_bus.core import shared_line
from virtual_bus.core.intake import NOTED_BYTES
from virtual_bus.core.transport import Protocol, Transport
from virtual_bus.errors import BenchError, quote
from virtual_bus.links.base import Link
from virtual_bus.links.query import one_of, parse_query, true_or_false
from virtual_bus.links.serial.garbling import Garbling, IsMatched
from virtual_bus.model.events import BusEvent
from virtual_bus.time.timeline import SECOND, Timeline, Timer

_FASTEST_BAUD = 100_000_000
_FIFO_BYTES = 1 << 16
"""The client is paused while more than this many of its bytes and events wait to cross the line."""
_BATCH_NS = 1_000_000


def _parse_baud(text: str) -> int:
    is_number = text.isdecimal() and len(text) <= len(str(_FASTEST_BAUD))
    if not is_number or not 0 < int(text) <= _FASTEST_BAUD:
        raise BenchError(f"expected a whole number from 1 to {_FASTEST_BAUD}, found {quote(text)}")
    return int(text)


_PARITIES = {"none": "N", "even": "E", "odd": "O"}
_SETTING_PARSERS = {
    "baud": _parse_baud,
    "data_bits": one_of({"7": 7, "8": 8}),
    "parity": one_of(_PARITIES),
    "stop_bits": one_of({"1": 1, "2": 2}),
    "rtscts": true_or_false,
}


@dataclass(frozen=True)
class LineSettings:
    baud: int = 115200
    data_bits: int = 8
    parity: str = "N"
    stop_bits: int = 1
    rtscts: bool = False
    checks_frame: bool = False
    """Whether a client needs these data bits and this parity. A bare rate may be given just for its pace."""

    @classmethod
    def parse(cls, query: str) -> Self:
        """Read the query of a URL, such as `baud=9600&parity=even`."""
        given = parse_query(query, _SETTING_PARSERS)
        return cls(**given, checks_frame="data_bits" in given or "parity" in given)

    def __str__(self) -> str:
        frame = f", {self.data_bits}{self.parity}{self.stop_bits}" if self.checks_frame else ""
        return f"{self.baud} baud{frame}"

    def as_query(self) -> str:
        """Spell out the rate and the whole frame, as `parse` reads them."""
        parity = next(word for word, letter in _PARITIES.items() if letter == self.parity)
        return f"baud={self.baud}&data_bits={self.data_bits}&parity={parity}&stop_bits={self.stop_bits}"

    def suit(self, baud: int | None, data_bits: int | None, parity: str | None) -> bool:
        """Whether a port with these settings is understood. None stands for a setting that is not known.

        A receiver looks only at the first stop bit, so the number of stop bits may differ.
        """
        has_frame = data_bits in (None, self.data_bits) and parity in (None, self.parity)
        return baud in (None, self.baud) and (has_frame or not self.checks_frame)

    @property
    def bits_per_byte(self) -> int:
        start_bits = 1
        parity_bits = 0 if self.parity == "N" else 1
        return start_bits + self.data_bits + parity_bits + self.stop_bits

    def duration_ns(self, count: int) -> int:
        """How long this many bytes take, rounded up to a nanosecond."""
        whole, rest = divmod(count * self.bits_per_byte * SECOND, self.baud)
        return whole + 1 if rest else whole


class _Shifter:
    """Paces one direction of a serial line.

    A byte arrives at the end of its last stop bit. For speed, up to 1 ms of bytes is delivered in one batch.
    """

    def __init__(
        self, timeline: Timeline, settings: LineSettings, deliver: Callable[[bytes], None], free_at: int = 0
    ) -> None:
        self._timeline = timeline
        self._settings = settings
        self._batch = max(1, _BATCH_NS * settings.baud // (settings.bits_per_byte * SECOND))
        self._deliver = deliver
        self._start = free_at
        """When the current unbroken run of bytes began."""
        self._shifted = 0
        """How many bytes of that run have arrived."""
        self.waiting = bytearray()

    def due(self, count: int) -> int:
        """The time at which the first `count` waiting bytes will have arrived."""
        return self._start + self._settings.duration_ns(self._shifted + count)

    def put(self, data: bytes) -> None:
        idle = not self.waiting
        self.waiting += data
        if idle and data:
            self._start = max(self._start, self._timeline.ns)
            self._shifted = 0
            self._schedule()

    def _schedule(self) -> None:
        count = min(self._batch, len(self.waiting))
        Timer(self._timeline, self.due(count) - self._timeline.ns, lambda: self._release(count))

    def _release(self, count: int) -> None:
        data = bytes(self.waiting[:count])
        del self.waiting[:count]
        self._shifted += count
        if self.waiting:
            self._schedule()
        self._deliver(data)


class Uart(Transport, Protocol):
    """A serial line between a client and its devices: the client's protocol, and the devices' transport."""

    def __init__(
        self,
        transport: Transport,
        link: Link,
        settings: LineSettings,
        is_matched: IsMatched,
        garbling: Garbling,
        previous: "Uart | None",
    ) -> None:
        """Put a paced line between a client's `transport` and the devices of `link`.

        What the `previous` client wrote may still be on the line, and nothing overtakes it.
        """
        free_at = previous.input_ends_at() if previous else 0
        self._transport = transport
        runner = link.runners[0]
        self._is_matched = is_matched
        self._garbling = garbling
        self._sent_intact: bool | None = None
        """Whether the client's last write was at the line's settings. It is None before the first."""
        self.events = transport.events
        self._arrived = 0
        self._held: deque[tuple[int, Callable[[], None]]] = deque()
        """What is to happen among the client's bytes, each with the number that must have arrived before."""
        self._inbound: _Shifter = _Shifter(runner.timeline, settings, self._received, free_at)
        self._outbound = _Shifter(runner.timeline, settings, self._sent)
        self._paused = self._lost = False
        self._protocol = shared_line.connect(link.runners, self)
        runner.inputs[self] = None

    @property
    def at_work(self) -> bool:
        return bool(self._inbound.waiting)

    def first_waiting(self) -> bytes | None:
        return bytes(self._inbound.waiting[:NOTED_BYTES]) or None

    def input_ends_at(self) -> int:
        """When all that the client has written will have arrived."""
        return self._inbound.due(len(self._inbound.waiting))

    def receive(self, event: bytes | BusEvent) -> None:
        if isinstance(event, bytes):
            self._send(event)
        elif self._inbound.waiting:
            self._hold(partial(self._protocol.receive, event))
        else:
            self._protocol.receive(event)
        self.throttle(self._paused)

    def _send(self, data: bytes) -> None:
        """Put the client's bytes on the line or, if its settings are wrong, as many bytes of garbage."""
        is_intact = self._is_matched()
        if not is_intact:
            data = self._garbling.garble(data)
        if data and is_intact != self._sent_intact:
            self._sent_intact = is_intact
            garbling = self._garbling
            self._hold(partial(garbling.end, self._protocol) if is_intact else partial(garbling.begin, data))
        self._inbound.put(data)

    def _hold(self, action: Callable[[], None]) -> None:
        self._held.append((self._arrived + len(self._inbound.waiting), action))

    def _received(self, data: bytes) -> None:
        """Pass on bytes that have arrived, and run each held action at its place among them."""
        start = self._arrived
        self._arrived += len(data)
        while self._held and self._held[0][0] <= self._arrived:
            position, action = self._held.popleft()
            if position > start:
                self._protocol.receive(data[: position - start])
            action()
            data = data[position - start :]
            start = position
        if data:
            self._protocol.receive(data)
        if not self._lost:
            self.throttle(self._paused)
        elif not self._inbound.waiting:
            self._protocol.lost()

    def resume(self) -> None:
        self._protocol.resume()

    def idle(self) -> None:
        if not self._inbound.waiting:
            self._protocol.idle()

    def finished(self) -> None:
        self.lost()

    def lost(self) -> None:
        """The client has closed the port. The bytes that it has already written still reach the devices."""
        self._lost = True
        self._outbound.waiting.clear()
        if not self._inbound.waiting:
            self._protocol.lost()

    @property
    def queued(self) -> int:  # type: ignore[override]
        return self._transport.queued + len(self._outbound.waiting)

    def write(self, data: bytes) -> None:
        if not self._lost:
            self._outbound.put(data)

    def signal(self, event: BusEvent) -> None:
        if not self._lost:
            self._transport.signal(event)

    def _sent(self, data: bytes) -> None:
        if self._lost:
            return
        if not self._is_matched():
            data = self._garbling.garble(data)
        elif not self._inbound.waiting:  # A client that only listens has found the settings too.
            self._sent_intact = True
            self._garbling.end(self._protocol)
        self._transport.write(data)
        self._protocol.resume()

    def throttle(self, paused: bool) -> None:
        self._paused = paused
        self._transport.throttle(paused or len(self._inbound.waiting) + len(self._held) > _FIFO_BYTES)

    def close(self, reset: bool = False) -> None:
        self._transport.close(reset)
