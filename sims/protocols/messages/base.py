"""How a protocol describes its messages to code that only reads traffic, such as a replay.

A `Protocol` answers three questions, each from the bytes alone, with no state and no I/O:

    size        Where does a message end?
    ids         Which fields did the host pick freely, so that they differ from run to run?
    describe    What does the message say, on one line?

The bytes may be damaged, unfinished or another protocol's. No method raises an error for that.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple


class Id(NamedTuple):
    """A field that the host picks, and the device repeats."""

    name: str
    value: bytes
    offset: int
    is_reference: bool = False
    """Whether the value must be an ID that an earlier request picked, as in a request to unsubscribe."""
    is_lasting: bool = False
    """Whether the ID stays in use long after its request has been answered."""


class Protocol(ABC):
    only_answers: ClassVar[bool] = False
    """Whether a device sends only replies, each with the ID of a request on the same connection."""

    @abstractmethod
    def size(self, data: bytes, start: int = 0) -> int:
        """The length of the message that begins at `start`, or 0 if no message of this protocol begins there.

        While the message is unfinished, that length reaches past the end of `data`.
        """

    @abstractmethod
    def ids(self, message: bytes) -> list[Id]:
        """The IDs in a message, in the order of their offsets."""

    @abstractmethod
    def describe(self, message: bytes, *, is_request: bool) -> str | None:
        """One readable line, or None if this is not exactly one message of this protocol."""

    def normalised(self, message: bytes) -> bytes:
        """Return a form of the message in which equivalent requests are equal. By default, IDs are zeroed."""
        blanked = bytearray(message)
        for field in self.ids(message):
            blanked[field.offset : field.offset + len(field.value)] = bytes(len(field.value))
        return bytes(blanked)

    def is_event(self, message: bytes) -> bool:
        """Whether the device sent this message of its own accord, and not as a reply."""
        return False

    def is_proof(self, request: bytes, reply: bytes) -> bool:
        """Whether this request and reply, whose IDs are equal, prove that a device speaks this protocol."""
        return False

    # The methods below are built on `size`, so a protocol need not override them.

    def is_disproof(self, message: bytes, *, is_request: bool) -> bool:
        """Whether a device whose traffic has this message must not be taken to speak this protocol."""
        return is_request and not self.size(message)

    def is_whole(self, data: bytes) -> bool:
        return 0 < self.size(data) == len(data)

    def is_unfinished(self, data: bytes) -> bool:
        return self.size(data) > len(data)

    def split(self, data: bytes) -> Iterator[bytes]:
        """Yield the messages that `data` begins with, and then whatever is left over as one piece."""
        start = 0
        while start < len(data):
            size = self.size(data, start)
            end = start + size if size else len(data)
            yield data[start:end]
            start = end
