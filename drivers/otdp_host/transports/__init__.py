"""The base classes of transports, which say what the host needs from a wire. Subclass one to add a wire.

A stream or a CAN bus calls `feed` with its input, and `lose` when the connection ends. Both must be called on
the driver's event loop. Sending raises OSError on failure. The host enforces deadlines, so a transport need
not.
"""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

MAX_UNREAD_BYTES = 64 * 2**20
MAX_UNREAD_FRAMES = 1024


class Transport(ABC):
    """One connection to one device. It is never reconnected."""

    lost: str | None = None
    """Why the connection ended, once it has."""
    deadline = 0.0
    """The current operation's deadline, on the loop's clock, for a wire whose calls need a timeout."""

    def __init__(self) -> None:
        self._news = asyncio.Event()

    def lose(self, reason: str) -> None:
        self.lost = self.lost or reason
        self._news.set()

    @abstractmethod
    async def close(self) -> None:
        """Let go of the wire. The host calls this once."""

    async def _more_input(self, most: int) -> None:
        """Wait until something is fed, or the connection is lost.

        A wire that has to ask for its input overrides this, and asks for at most `most` bytes.
        """
        if self.lost:
            raise ConnectionError(self.lost)
        self._news.clear()
        await self._news.wait()


class StreamTransport(Transport):
    """Bytes in order, as over TCP or a UART."""

    marks_ends = False
    """Whether `feed` is told where each message ends, as on VXI-11 and USBTMC."""

    def __init__(self) -> None:
        super().__init__()
        self._unread = bytearray()
        self._in_oversized_line = False
        self._in_oversized_message = False
        self._taken = 0
        """How many bytes have been taken so far."""
        self._ends: deque[int] = deque()
        """Where each unread message ends, as an offset from the first byte that was ever fed."""

    @abstractmethod
    async def send(self, data: bytes) -> None: ...

    def feed(self, data: bytes, *, end: bool = False) -> None:
        if len(self._unread) + len(data) > MAX_UNREAD_BYTES:
            self.lose("more than 64 MiB of input went unread")
        if not self.lost:
            self._unread += data
            if end and self._unread:
                self._ends.append(self._taken + len(self._unread))
            self._news.set()

    def take(self, count: int | None = None) -> bytes:
        """Remove unread input, by default all of it, without waiting."""
        data = bytes(self._unread[:count])
        del self._unread[:count]
        self._taken += len(data)
        while self._ends and self._ends[0] <= self._taken:
            self._ends.popleft()
        return data

    def holds(self, terminator: bytes) -> bool:
        """Whether a whole line is waiting."""
        return terminator in self._unread

    async def read_exactly(self, count: int) -> bytes:
        while len(self._unread) < count:
            await self._more_input(count - len(self._unread))
        return self.take(count)

    async def read_line(self, terminator: bytes, limit: int) -> bytes:
        """The next line with its terminator. A line over the limit raises ValueError, and is skipped."""
        while self._in_oversized_line and not self._skip_line(terminator):
            await self._more_input(limit)
        searched = 0
        while (end := self._unread.find(terminator, searched, limit)) < 0:
            if len(self._unread) >= limit:
                self._skip_line(terminator)
                raise ValueError(f"the device sent a frame of more than {limit} bytes")
            searched = max(0, len(self._unread) - len(terminator))
            await self._more_input(limit)
        return self.take(end + len(terminator))

    async def read_message(self, limit: int) -> bytes:
        """The next message, up to its marked end.

        A message over the limit raises ValueError, and is skipped whole.
        """
        while not self._ends or self._in_oversized_message:
            if self._in_oversized_message:
                self._skip_message()
            elif len(self._unread) > limit:
                break
            if not self._ends:
                await self._more_input(limit + 1)
        if not self._ends or self._ends[0] - self._taken > limit:
            self._skip_message()
            raise ValueError(f"the device sent a message of more than {limit} bytes")
        return self.take(self._ends[0] - self._taken)

    def _skip_message(self) -> None:
        """Drop the unread part of an oversized message, and note whether more of it is to come."""
        self._in_oversized_message = not self._ends
        self.take(self._ends[0] - self._taken if self._ends else None)

    def _skip_line(self, terminator: bytes) -> bool:
        """Drop the unread part of an oversized line. Return whether its end has come."""
        end = self._unread.find(terminator)
        self._in_oversized_line = end < 0
        if self._in_oversized_line:
            # The last bytes are kept, since they could be the start of the terminator.
            self.take(len(self._unread) - len(terminator) + 1)
            return False
        self.take(end + len(terminator))
        return True


@dataclass(frozen=True)
class CanDataFrame:
    """A data frame. Error and remote frames are never fed to the host (§8.1)."""

    id: int
    data: bytes
    extended: bool = False
    fd: bool = False


class CanTransport(Transport):
    """A CAN bus. It keeps the newest 1,024 unread frames that pass the filter."""

    def __init__(self) -> None:
        super().__init__()
        self._unread: deque[tuple[CanDataFrame, float]] = deque(maxlen=MAX_UNREAD_FRAMES)
        self._filter: tuple[int, bool] | None = None

    @abstractmethod
    async def send(self, frame: CanDataFrame) -> None: ...

    def listen(self, frame_id: int, *, extended: bool) -> None:
        """Start taking in the frames with this ID, and no others."""
        self._filter = (frame_id, extended)

    def feed(self, frame: CanDataFrame, age: float = 0) -> None:
        """Take in a frame that arrived `age` seconds ago."""
        if (frame.id, frame.extended) == self._filter:
            self._unread.append((frame, asyncio.get_running_loop().time() - age))
            self._news.set()

    @property
    def waiting(self) -> int:
        return len(self._unread)

    async def read(self) -> tuple[CanDataFrame, float]:
        """The oldest unread frame, and the loop's time at its arrival."""
        while not self._unread:
            await self._more_input(1)
        return self._unread.popleft()


class I2cTransport(Transport):
    @abstractmethod
    async def transfer(self, address: int, segments: Sequence[bytes | int]) -> list[bytes]:
        """Make one transaction, with a repeated start between its segments. Return the data of each read.

        A segment is either the bytes to write or the number of bytes to read.
        """


class SpiTransport(Transport):
    @abstractmethod
    async def transfer(self, data: bytes) -> bytes:
        """Clock `data` out under one chip select, and return as many bytes."""
