"""Faults that make sense for any message, on a stream or on a CAN bus."""

from collections.abc import Iterable

from pydantic import Field, NonNegativeInt

from virtual_bus.faults.base import ActiveFault, Fault, Milliseconds, OneShotFault, first_delay
from virtual_bus.model.events import Message
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.surroundings import Delivery
from virtual_bus.time.timeline import nanoseconds

_MOST_DOUBLED = 1000
"""`duplicate` stops doubling at this many deliveries, since several such faults multiply their effects."""
_LINE_ENDS = b"\r\n"


class Delay(Fault):
    """Holds a message back, and with it all that follow."""

    ms: Milliseconds
    jitter_ms: Milliseconds = 0
    """The delay is longer by a random time of up to this much."""

    def apply(self, deliveries: list[Delivery], active: ActiveFault) -> list[Delivery]:
        jitter = active.random.uniform(0, self.jitter_ms) if self.jitter_ms else 0
        late = nanoseconds((self.ms + jitter) / 1000)
        return [(delay + late, item) for delay, item in deliveries]


class Drop(Fault):
    """Loses a message."""

    def alter(self, message: Message, active: ActiveFault) -> Iterable[Delivery]:
        return []


class Duplicate(Fault):
    """Sends a message twice."""

    def apply(self, deliveries: list[Delivery], active: ActiveFault) -> list[Delivery]:
        return deliveries * 2 if len(deliveries) < _MOST_DOUBLED else deliveries


class Corrupt(Fault):
    """Flips bits in one byte. A line keeps its terminator."""

    at: NonNegativeInt | None = None
    """The index of the byte to damage. By default, a byte is chosen at random."""
    mask: int | None = Field(None, ge=1, le=255)
    """The bits to flip. By default, one bit is chosen at random."""

    def alter(self, message: Message, active: ActiveFault) -> Iterable[Delivery]:
        if isinstance(message, CanFrame):
            return [(0, message._replace(data=self._flipped(message.data, active)))]
        body = message.rstrip(_LINE_ENDS)
        terminator = message[len(body) :]
        return [(0, self._flipped(body, active, avoiding=_LINE_ENDS) + terminator)]

    def _flipped(self, data: bytes, active: ActiveFault, avoiding: bytes = b"") -> bytes:
        """Flip bits in one byte of `data`.

        If the bit is chosen at random, the damaged byte is never one of `avoiding`.
        """
        if not data:
            return data
        index = active.random.randrange(len(data)) if self.at is None else min(self.at, len(data) - 1)
        masks = [1 << bit for bit in range(8) if data[index] ^ (1 << bit) not in avoiding]
        damaged = bytearray(data)
        damaged[index] ^= self.mask or active.random.choice(masks)
        return bytes(damaged)


class PowerCycle(OneShotFault):
    """Restarts the device, which forgets its settings. Connections stay open."""

    def begin(self, active: ActiveFault) -> None:
        # A fault that selects messages, as with `on` or `after`, waits for one and acts in `apply`.
        if not self.aimed and not active.spent:
            active.hit()
            active.target.power_cycle()

    def apply(self, deliveries: list[Delivery], active: ActiveFault) -> list[Delivery]:
        return [(first_delay(deliveries), lambda _: active.target.power_cycle())]


class Declared(Fault):
    """A kind that the model declares, and carries out itself."""

    in_path = False  # The fault does not act on messages as they pass.
    directions = ("reply",)
