"""Faults of a byte stream."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, cast

from pydantic import Field, NonNegativeInt, PositiveInt

from virtual_bus.core.delay_queue import QUEUE_BYTES
from virtual_bus.errors import BenchError
from virtual_bus.faults import ActiveFault
from virtual_bus.faults.base import Fault, Milliseconds, OneShotFault, Payload, Piece
from virtual_bus.time.timeline import Timer, nanoseconds

if TYPE_CHECKING:
    from virtual_bus.core.session import Connection
    from virtual_bus.model.device import StreamDevice


class Truncate(Fault):
    """Cuts a message short, terminator and all."""

    keep: NonNegativeInt | None = None
    """How many bytes; by default half."""

    def alter(self, message: bytes, armed: ActiveFault) -> Iterable[Piece]:
        return [(0, message[: len(message) // 2 if self.keep is None else self.keep])]


class Replace(Payload, Fault):
    """Sends exactly these bytes instead. A reply gets no terminator unless they end in one."""

    def check(self) -> None:
        if self.payload is None:
            raise BenchError('the key "data" is missing')

    def alter(self, message: bytes, armed: ActiveFault) -> Iterable[Piece]:
        if self.direction != "request":
            return [(0, self.payload)]
        # The device takes requests without their terminators, which a user may well have typed.
        framer = cast("StreamDevice", armed.runner.device).framer()
        requests = [*framer.feed(self.payload or b"")]
        if framer.pending or not requests:
            requests.append(framer.pending)
        return [(0, request) for request in requests]


class Oversize(Fault):
    """Pads a reply with zero digits, before its terminator."""

    size: int = Field(70_000, ge=1, le=QUEUE_BYTES)
    on_requests = False

    def alter(self, message: bytes, armed: ActiveFault) -> Iterable[Piece]:
        body = message.rstrip(b"\r\n")
        return [(0, body + b"0" * (self.size - len(message)) + message[len(body) :])]


class Split(Fault):
    """Sends a reply in slow pieces."""

    size: PositiveInt = 1
    ms: Milliseconds = 10
    """Between two pieces."""
    on_requests = False
    applies_last = True

    def alter(self, message: bytes, armed: ActiveFault) -> Iterable[Piece]:
        gap, starts = nanoseconds(self.ms / 1000), range(0, len(message), self.size)
        return [(index * gap, message[start : start + self.size]) for index, start in enumerate(starts)]


class Noise(Payload, OneShotFault):
    """Sends bytes that nobody asked for, ahead of any reply."""

    size: int = Field(8, ge=1, le=QUEUE_BYTES)
    """How many random bytes, where no data is given."""
    on_requests = False

    def apply(self, pieces: list[Piece], armed: ActiveFault) -> list[Piece]:
        return [(0, self.payload or armed.random.randbytes(self.size)), *pieces]


class Disconnect(OneShotFault):
    """Hangs up in place of a message. A pty is unplugged, and plugged in again."""

    how: Literal["close", "reset"] = "close"
    ms: Milliseconds = 0
    """For how long the device then stays away."""

    def begin(self, armed: ActiveFault) -> None:
        super().begin(armed)
        if self.ms and not self.aimed and not armed.spent:
            # Nobody is connected, but the device can still go.
            armed.hit()
            self._stay_away(armed)

    def apply(self, pieces: list[Piece], armed: ActiveFault) -> list[Piece]:
        def hang_up(connection: "Connection | None") -> None:
            assert connection is not None
            connection.closer = "device"  # Unplugging a pty already ends it.
            if self.ms and armed in armed.runner.faults.armed:
                self._stay_away(armed)
            connection.hang_up(reset=self.how == "reset")

        return [(pieces[0][0] if pieces else 0, hang_up)]

    def _stay_away(self, armed: ActiveFault) -> None:
        faults = armed.runner.faults
        faults.refuse(armed, True)
        while armed.timers:
            armed.timers.pop().cancel()
        back = Timer(armed.runner.timeline, nanoseconds(self.ms / 1000), lambda: faults.refuse(armed, False))
        armed.timers.append(back)


class Refuse(Fault):
    """Turns new clients away.

    The kernel's own refusals cannot be counted. So with `times`, `after` or `probability`, a TCP
    client is let in and reset at once.
    """

    in_path = False

    @property
    def counted(self) -> bool:
        return bool(self.times or self.after or self.probability < 1)

    def check(self) -> None:
        super().check()
        if self.on is not None or self.match is not None:
            raise BenchError('"refuse" strikes before any request, so it takes no "on" or "match"')

    def begin(self, armed: ActiveFault) -> None:
        if self.counted:
            return
        faults = armed.runner.faults
        armed.hit()
        faults.refuse(armed, True)
        if self.duration_s is not None:
            end = Timer(
                armed.runner.timeline, nanoseconds(self.duration_s), lambda: faults.refuse(armed, False)
            )
            armed.timers.append(end)
