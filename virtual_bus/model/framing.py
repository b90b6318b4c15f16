"""Bytes in, whole messages out. How the bytes are split changes nothing, and memory is bounded."""

from collections.abc import Callable, Sequence
from typing import Protocol


class Framer(Protocol):
    """One per connection."""

    @property
    def pending(self) -> bytes:
        """The start of a message that is not whole yet."""

    def feed(self, data: bytes) -> Sequence[bytes | None]:
        """The messages that `data` completes. None stands for one that went over the limit."""


class Lines:
    """Messages end with `terminator`, which is removed. `limit` counts it."""

    def __init__(self, terminator: bytes = b"\n", limit: int = 4096) -> None:
        self._terminator = terminator
        self._longest = limit - len(terminator)
        self._limit = limit
        self._skipping = False
        self.pending = b""

    def feed(self, data: bytes) -> Sequence[bytes | None]:
        data = self.pending + data
        lines = data.split(self._terminator)
        self.pending = lines.pop()
        if len(data) < self._limit and not self._skipping:
            return lines
        if self._skipping and lines:
            del lines[0]
            self._skipping = False
        messages = [line if len(line) <= self._longest else None for line in lines]
        if len(self.pending) >= self._limit and not self._skipping:
            messages.append(None)
            self._skipping = True
        if self._skipping:
            # Keep only what could be the start of a terminator.
            self.pending = self.pending[max(0, len(self.pending) - len(self._terminator) + 1) :]
        return messages


class Packets:
    """Messages whose first `header` bytes tell their whole size, as `size(header)` reads it."""

    def __init__(self, header: int, size: Callable[[bytes], int], limit: int = 65536) -> None:
        self._header = header
        self._size = size
        self._limit = limit
        self._to_skip = 0
        self.pending = b""

    def feed(self, data: bytes) -> Sequence[bytes | None]:
        data = self.pending + data
        messages: list[bytes | None] = []
        start = self._to_skip
        while len(data) - start >= self._header:
            size = max(self._header, self._size(data[start : start + self._header]))
            if size > self._limit:
                messages.append(None)
            elif start + size <= len(data):
                messages.append(data[start : start + size])
            else:
                break
            start += size
        self._to_skip = max(0, start - len(data))
        self.pending = data[start:]
        return messages
