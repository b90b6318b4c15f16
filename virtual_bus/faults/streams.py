"""Faults of a byte stream."""

from collections.abc import Iterable
from typing import Literal, cast

from pydantic import Field, NonNegativeInt, PositiveInt

from virtual_bus.errors import BenchError
from virtual_bus.faults.base import ActiveFault, Fault, Milliseconds, OneShotFault, Payload, first_delay
from virtual_bus.model.surroundings import Client, Delivery, unfinished
from virtual_bus.time.timeline import nanoseconds

_LARGEST = 1 << 20
"""The most bytes that one fault may send at a time."""


class Truncate(Fault):
    """Cuts a message short, terminator and all."""

    keep: NonNegativeInt | None = None
    """How many bytes are kept; by default half."""

    def alter(self, message: bytes, active: ActiveFault) -> Iterable[Delivery]:
        keep = len(message) // 2 if self.keep is None else self.keep
        return [(0, message[:keep]), (0, unfinished)]


class Replace(Payload, Fault):
    """Sends the given bytes in place of a message. No terminator is added to a reply."""

    def check(self) -> None:
        if self.payload is None:
            raise BenchError('the key "data" is missing')

    def alter(self, message: bytes, active: ActiveFault) -> Iterable[Delivery]:
        payload = self.payload or b""
        if self.direction != "request":
            return [(0, payload)]
        # Pass the payload through the device's framer. The user may have typed terminators, and a device gets
        # its requests without them.
        framer = active.target.framer()
        requests = [*framer.feed(payload)]
        if framer.pending or not requests:
            requests.append(framer.pending)
        return [(0, request) for request in requests]


class Oversize(Fault):
    """Pads a reply to `size` bytes with the character "0", before its terminator."""

    size: int = Field(70_000, ge=1, le=_LARGEST)
    directions = ("reply", "unsolicited")

    def alter(self, message: bytes, active: ActiveFault) -> Iterable[Delivery]:
        body = message.rstrip(b"\r\n")
        terminator = message[len(body) :]
        padding = b"0" * (self.size - len(message))
        return [(0, body + padding + terminator)]


class Split(Fault):
    """Sends a reply in slow pieces."""

    size: PositiveInt = 1
    ms: Milliseconds = 10
    """The pause between two pieces."""
    directions = ("reply", "unsolicited")
    applies_last = True

    def alter(self, message: bytes, active: ActiveFault) -> Iterable[Delivery]:
        gap = nanoseconds(self.ms / 1000)
        starts = range(0, len(message), self.size)
        return [(index * gap, message[start : start + self.size]) for index, start in enumerate(starts)]


class Echo(Fault):
    """Sends the request back ahead of the reply, as a two-wire RS-485 adapter does."""

    directions = ("reply",)
    applies_last = True

    def acts_on_output(self, has_output: bool, is_reply: bool) -> bool:
        return is_reply

    def apply(self, deliveries: list[Delivery], active: ActiveFault) -> list[Delivery]:
        request = cast(bytes, active.subject)
        return [(0, request + active.target.framer().terminator), *deliveries]


class Noise(Payload, OneShotFault):
    """Sends bytes that nobody asked for, ahead of any reply."""

    size: int = Field(8, ge=1, le=_LARGEST)
    """How many random bytes are sent if no data is given."""
    directions = ("reply", "unsolicited")

    def apply(self, deliveries: list[Delivery], active: ActiveFault) -> list[Delivery]:
        return [(0, self.payload or active.random.randbytes(self.size)), *deliveries]


class Disconnect(OneShotFault):
    """Hangs up in place of a message. A pty is unplugged, and plugged in again."""

    how: Literal["close", "reset"] = "close"
    ms: Milliseconds = 0
    """For how long the device then stays away."""

    def begin(self, active: ActiveFault) -> None:
        super().begin(active)
        if self.ms and not self.aimed and not active.spent:
            # No client is connected, but the device still becomes unreachable for `ms`.
            active.hit()
            active.refuse_clients(self.ms / 1000)

    def apply(self, deliveries: list[Delivery], active: ActiveFault) -> list[Delivery]:
        def hang_up(client: Client) -> None:
            client.closer = "device"  # Set first, because refusing clients unplugs a pty at once.
            if self.ms and not active.cleared:
                active.refuse_clients(self.ms / 1000)
            client.hang_up(reset=self.how == "reset")

        return [(first_delay(deliveries), hang_up)]


class Refuse(Fault):
    """Turns new clients away.

    Usually the link stops listening, and the kernel refuses clients, which we then cannot count. So with
    `times`, `after` or `probability`, a TCP client is accepted and then reset at once.
    """

    in_path = False
    directions = ("reply",)

    @property
    def counted(self) -> bool:
        """Whether the fault must decide for each client."""
        return bool(self.times or self.after or self.probability < 1)

    @property
    def acts_by_itself(self) -> bool:
        return not self.counted

    def check(self) -> None:
        super().check()
        if self.on is not None or self.match is not None:
            raise BenchError('"refuse" acts before any request, so it takes no "on" or "match"')

    def begin(self, active: ActiveFault) -> None:
        if not self.counted:
            active.hit()
            active.refuse_clients(self.duration_s)

    def follow(self, active: ActiveFault, holds: bool) -> None:
        if holds != active.is_refusing:
            if holds:
                active.hit()
            active.set_refusing(holds)
