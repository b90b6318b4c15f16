"""Faults of a CAN bus: silence, and decoys that resemble a device's frames but that a driver must ignore."""

from collections.abc import Iterable

from pydantic import Field

from virtual_bus.faults.base import ActiveFault, Fault, Milliseconds
from virtual_bus.faults.messages import Drop
from virtual_bus.model.events import Message
from virtual_bus.model.frames import CLASSIC_LENGTH, EXTENDED_ID_BITS, FD_LENGTHS, STANDARD_ID_BITS, CanFrame
from virtual_bus.model.surroundings import Delivery

_PROTOCOL_VIOLATION = 0x08  # CAN_ERR_PROT in linux/can/error.h
_LARGEST_STANDARD_ID = (1 << STANDARD_ID_BITS) - 1


class Silence(Drop):
    """Sends nothing, for `ms` or until it is cleared."""

    ms: Milliseconds | None = None

    @property
    def window_s(self) -> float | None:
        return self.duration_s if self.ms is None or self.when else self.ms / 1000

    @property
    def acts_by_itself(self) -> bool:
        return self.ms is not None

    def begin(self, active: ActiveFault) -> None:
        # With a `when`, the silence of `ms` starts at the moment when the condition first holds.
        if self.when and self.ms is not None:
            active.last_for(self.ms / 1000)

    def alter(self, message: Message, active: ActiveFault) -> Iterable[Delivery]:
        self.begin(active)
        return []


class Decoy(Fault):
    """Sends a frame that resembles the device's true frame, and that a driver must ignore."""

    keep: bool = False
    """Whether the true frame is sent as well, just before the decoy."""

    def alter(self, message: CanFrame, active: ActiveFault) -> Iterable[Delivery]:
        decoy = self.disguise(message)
        return [(0, message), (0, decoy)] if self.keep else [(0, decoy)]

    def disguise(self, frame: CanFrame) -> CanFrame:
        raise NotImplementedError


class OtherId(Decoy):
    """Sends the frame under another ID."""

    can_id: int | None = Field(None, ge=0, lt=1 << EXTENDED_ID_BITS)
    """The default is the frame's own ID with its lowest bit flipped."""

    def disguise(self, frame: CanFrame) -> CanFrame:
        number = frame.id ^ 1 if self.can_id is None else self.can_id
        return frame._replace(id=number, extended=frame.extended or number > _LARGEST_STANDARD_ID)


class Extended(Decoy):
    """Sends a standard frame as extended, or the reverse."""

    def disguise(self, frame: CanFrame) -> CanFrame:
        return frame._replace(extended=not frame.extended, id=frame.id & _LARGEST_STANDARD_ID)


class Remote(Decoy):
    """Sends a remote request in place of the data."""

    def disguise(self, frame: CanFrame) -> CanFrame:
        requested = min(len(frame.data), CLASSIC_LENGTH)
        return CanFrame(frame.id, extended=frame.extended, remote=True, requested=requested)


class Fd(Decoy):
    """Sends a classic frame as CAN FD, or the reverse."""

    def disguise(self, frame: CanFrame) -> CanFrame:
        return CanFrame(frame.id, frame.data[:CLASSIC_LENGTH], frame.extended, fd=not frame.fd)


class WrongLength(Decoy):
    """Sends the frame cut short or padded with zeros."""

    length: int | None = Field(None, ge=0, le=64)
    """Any length is rounded down to what the frame can carry. The default is the next shorter length."""

    def disguise(self, frame: CanFrame) -> CanFrame:
        if self.length is not None:
            wanted = self.length
        elif frame.data:
            wanted = len(frame.data) - 1
        else:
            wanted = 1  # An empty frame can only grow.
        length = max(n for n in FD_LENGTHS if n <= wanted and (frame.fd or n <= CLASSIC_LENGTH))
        return frame._replace(data=frame.data[:length].ljust(length, b"\0"))


class Error(Decoy):
    """Sends an error frame in place of the data."""

    def disguise(self, frame: CanFrame) -> CanFrame:
        return CanFrame(_PROTOCOL_VIOLATION, bytes(CLASSIC_LENGTH), error=True)
