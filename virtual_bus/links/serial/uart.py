"""Serial line settings, and a simulated line that paces bytes and garbles them if the two ends disagree."""

import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from virtual_bus.core import shared_line
from virtual_bus.core.intake import NOTED_BYTES
from virtual_bus.core.transport import Protocol, Transport
from virtual_bus.errors import BenchError, quote
from virtual_bus.links.base import Link
from virtual_bus.links.query import one_of, parse_query, true_or_false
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


_SETTING_PARSERS = {
    "baud": _parse_baud,
    "data_bits": one_of({"7": 7, "8": 8}),
    "parity": one_of({"none": "N", "even": "E", "odd": "O"}),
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

    @classmethod
    def parse(cls, query: str) -> Self:
        """Read the query of a URL, such as `baud=9600&parity=even`."""
        return cls(**parse_query(query, _SETTING_PARSERS))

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
        mismatch: Callable[[], str | None],
        previous: "Uart | None",
    ) -> None:
        """Put a paced line between a client's `transport` and the devices of `link`.

        `mismatch` returns the line's settings as text if the client's port differs, and otherwise None.
        What the `previous` client wrote may still be on the line, and nothing overtakes it.
        """
        free_at = previous.input_ends_at() if previous else 0
        self._transport = transport
        self._link = link
        runner = link.runners[0]
        self._mismatch = mismatch
        self.events = transport.events
        self._arrived = 0
        self._held: deque[tuple[int, BusEvent]] = deque()
        """The client's events, each with the number of bytes that must have arrived before it."""
        self._garbage = random.Random(f"{runner.timeline.seed}/{runner.name}/uart")
        self._inbound: _Shifter = _Shifter(runner.timeline, settings, self._received, free_at)
        self._outbound = _Shifter(runner.timeline, settings, self._sent)
        self._paused = self._lost = self._explained = False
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

    def _as_heard(self, data: bytes) -> bytes:
        """The data itself or, while the two ends have different settings, as many bytes of garbage."""
        if not (expected := self._mismatch()):
            return data
        if not self._explained:
            self._explained = True
            self._link.note(f"garbled: the client's port is not at {expected}")
        # Garbage is never ASCII, so it cannot pass for text or for a line ending.
        return bytes(self._garbage.randrange(0x80, 0x100) for _ in data)

    def receive(self, event: bytes | BusEvent) -> None:
        if isinstance(event, bytes):
            self._inbound.put(self._as_heard(event))
        elif self._inbound.waiting:
            self._held.append((self._arrived + len(self._inbound.waiting), event))
        else:
            self._protocol.receive(event)
        self.throttle(self._paused)

    def _received(self, data: bytes) -> None:
        """Pass on bytes that have arrived, with each held event at its place among them."""
        start = self._arrived
        self._arrived += len(data)
        while self._held and self._held[0][0] <= self._arrived:
            position, event = self._held.popleft()
            if position > start:
                self._protocol.receive(data[: position - start])
            self._protocol.receive(event)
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
        if not self._lost:
            self._transport.write(self._as_heard(data))
            self._protocol.resume()

    def throttle(self, paused: bool) -> None:
        self._paused = paused
        self._transport.throttle(paused or len(self._inbound.waiting) + len(self._held) > _FIFO_BYTES)

    def close(self, reset: bool = False) -> None:
        self._transport.close(reset)
