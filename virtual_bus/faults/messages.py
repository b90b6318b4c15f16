"""Faults that make sense for any message, on a stream or on a CAN bus."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field, NonNegativeInt

from virtual_bus.faults import ActiveFault
from virtual_bus.faults.base import Fault, Message, Milliseconds, OneShotFault, Piece
from virtual_bus.model.frames import CanFrame
from virtual_bus.time.timeline import nanoseconds


class Delay(Fault):
    """Holds a message back, and with it all that follow."""

    ms: Milliseconds
    jitter_ms: Milliseconds = 0
    """Up to this much more, at random."""

    def apply(self, pieces: list[Piece], armed: ActiveFault) -> list[Piece]:
        jitter = armed.random.uniform(0, self.jitter_ms) if self.jitter_ms else 0
        late = nanoseconds((self.ms + jitter) / 1000)
        return [(delay + late, piece) for delay, piece in pieces]


class Drop(Fault):
    """Loses a message."""

    def alter(self, message: Message, armed: ActiveFault) -> Iterable[Piece]:
        return []


class Duplicate(Fault):
    """Sends a message twice."""

    def apply(self, pieces: list[Piece], armed: ActiveFault) -> list[Piece]:
        return pieces * 2 if len(pieces) < 1000 else pieces


class Corrupt(Fault):
    """Flips bits in one byte. A line keeps its terminator."""

    at: NonNegativeInt | None = None
    """Which byte; by default one at random."""
    mask: int | None = Field(None, ge=1, le=255)
    """Which bits; by default one at random."""

    def alter(self, message: Any, armed: ActiveFault) -> Iterable[Piece]:
        is_frame = isinstance(message, CanFrame)
        data = bytearray(message.data if is_frame else message)
        if length := len(data if is_frame else data.rstrip(b"\r\n")):
            index = armed.random.randrange(length) if self.at is None else min(self.at, length - 1)
            flips = [1 << bit for bit in range(8) if is_frame or data[index] ^ (1 << bit) not in b"\r\n"]
            data[index] ^= self.mask or armed.random.choice(flips)
        return [(0, message._replace(data=bytes(data)) if is_frame else bytes(data))]


class PowerCycle(OneShotFault):
    """Restarts the device, which forgets its settings. Connections stay open."""

    def begin(self, armed: ActiveFault) -> None:
        if not self.aimed and not armed.spent:
            armed.hit()
            armed.runner.power_cycle()

    def apply(self, pieces: list[Piece], armed: ActiveFault) -> list[Piece]:
        return [(pieces[0][0] if pieces else 0, lambda _: armed.runner.power_cycle())]


class Declared(Fault):
    """A kind that the model declares, and carries out itself."""

    in_path = False
