"""Faults that make sense for any message, on a stream or on a CAN bus."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field, NonNegativeInt

from virtual_bus.faults.base import ActiveFault, Fault, Milliseconds, OneShotFault
from virtual_bus.model.device import Delivery
from virtual_bus.model.events import Message
from virtual_bus.model.frames import CanFrame
from virtual_bus.time.timeline import nanoseconds


class Delay(Fault):
    """Holds a message back, and with it all that follow."""

    ms: Milliseconds
    jitter_ms: Milliseconds = 0
    """Up to this much more, at random."""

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
        return deliveries * 2 if len(deliveries) < 1000 else deliveries


class Corrupt(Fault):
    """Flips bits in one byte. A line keeps its terminator."""

    at: NonNegativeInt | None = None
    """Which byte; by default one at random."""
    mask: int | None = Field(None, ge=1, le=255)
    """Which bits; by default one at random."""

    def alter(self, message: Any, active: ActiveFault) -> Iterable[Delivery]:
        is_frame = isinstance(message, CanFrame)
        data = bytearray(message.data if is_frame else message)
        if length := len(data if is_frame else data.rstrip(b"\r\n")):
            index = active.random.randrange(length) if self.at is None else min(self.at, length - 1)
            flips = [1 << bit for bit in range(8) if is_frame or data[index] ^ (1 << bit) not in b"\r\n"]
            data[index] ^= self.mask or active.random.choice(flips)
        return [(0, message._replace(data=bytes(data)) if is_frame else bytes(data))]


class PowerCycle(OneShotFault):
    """Restarts the device, which forgets its settings. Connections stay open."""

    def begin(self, active: ActiveFault) -> None:
        if not self.aimed and not active.spent:
            active.hit()
            active.target.power_cycle()

    def apply(self, deliveries: list[Delivery], active: ActiveFault) -> list[Delivery]:
        return [(deliveries[0][0] if deliveries else 0, lambda _: active.target.power_cycle())]


class Declared(Fault):
    """A kind that the model declares, and carries out itself."""

    in_path = False
    directions = ("reply",)
