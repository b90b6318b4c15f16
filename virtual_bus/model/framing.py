"""Framers, which cut a byte stream into whole messages.

How the bytes are split among reads changes nothing, and the memory that a framer holds is bounded.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_SHORTEST_GAP_S = 1e-9
_LONGEST_GAP_S = 86_400


class Skipped(NamedTuple):
    """Bytes that belong to no message. They get a note in the log."""

    data: bytes


class Overrun(NamedTuple):
    """Stands in for a message that went over the framer's limit, and whose bytes were discarded."""


Framed = bytes | Skipped | Overrun


class Framer:
    """Each connection has a framer of its own. This base treats each read or CAN frame as one message."""

    pending = b""
    """The start of a message that is not whole yet."""
    terminator = b""
    """What has been removed from the end of each message."""
    gap_s: float | None = None
    """After a silence of this many seconds, the session calls `end`."""
    settled = False
    """Whether `end` would change nothing just now, so that it need not be called."""
    marks_ends = False
    """Whether the link marks the end of every message. The session sets this and calls `end` at each mark."""

    def feed(self, data: Any) -> Sequence[Framed]:
        """Return the messages that `data` completes."""
        return (data,)

    def end(self) -> Sequence[Framed]:
        """Return what is left when silence or the link's END mark ends a message.

        The session then replaces this framer with a new one.
        """
        return [self.pending] if self.pending else []


class Lines(Framer):
    """Messages end with `terminator`, which is removed. `limit` includes the terminator."""

    def __init__(self, terminator: bytes = b"\n", limit: int = 4096) -> None:
        self.terminator = terminator
        self._longest = limit - len(terminator)
        self._limit = limit
        self._skipping = False
        """Whether the line that has begun is too long, and has been reported as an overrun."""
        self._held = bytearray()

    @property
    def pending(self) -> bytes:  # type: ignore[override]
        return bytes(self._held)

    def feed(self, data: bytes) -> Sequence[bytes | Overrun]:
        held = self._held
        if held:  # Only the new piece is searched, or a long line would take quadratic time.
            searched = max(0, len(held) - len(self.terminator) + 1)
            held += data
            if len(held) < self._limit and not self._skipping and held.find(self.terminator, searched) < 0:
                return []
            data = bytes(held)
            held.clear()
        lines = data.split(self.terminator)
        held += lines.pop()
        if len(data) < self._limit and not self._skipping:
            return lines  # No line can be too long.
        if self._skipping and lines:
            # This is the end of the line that was already reported as an overrun.
            del lines[0]
            self._skipping = False
        messages = [line if len(line) <= self._longest else Overrun() for line in lines]
        if len(held) >= self._limit and not self._skipping:
            messages.append(Overrun())
            self._skipping = True
        if self._skipping:
            # Keep only what could be the start of a terminator.
            del held[: max(0, len(held) - len(self.terminator) + 1)]
        return messages

    def end(self) -> Sequence[Framed]:
        return [] if self._skipping else super().end()


class Packets(Framer):
    """Messages whose first `header` bytes tell their whole size, as `size(header)` reads it.

    Each packet begins with the marker `start`, which is part of the header. After `gap_s` of silence, an
    incomplete packet is dropped.
    """

    def __init__(
        self,
        header: int,
        size: Callable[[bytes], int],
        limit: int = 65536,
        *,
        start: bytes = b"",
        gap_s: float | None = None,
    ) -> None:
        self._header = max(header, len(start))
        self._size = size
        self._limit = limit
        self._start = start
        self._to_skip = 0
        """How many bytes of a packet that is too long have yet to come."""
        self._missing = 0
        """How many bytes the packet that has begun still lacks, once its header is known."""
        self._parts: list[bytes] = []
        self.gap_s = gap_s if gap_s is None else _checked_gap(gap_s)

    @property
    def pending(self) -> bytes:  # type: ignore[override]
        return b"".join(self._parts)

    def feed(self, data: bytes) -> Sequence[Framed]:
        if not self._parts and not self._to_skip and self._is_one_packet(data):
            return [data]
        self._parts.append(data)
        self._missing -= len(data)
        if self._missing > 0:
            return []
        return self._cut(self.pending)

    def _cut(self, data: bytes) -> list[Framed]:
        """Return the whole packets in `data`, and keep the rest for later."""
        messages: list[Framed] = []
        used = self._to_skip  # Where the last packet has ended.
        at = self._seek(data, used)
        while len(data) - at >= self._header:
            size = max(self._header, self._size(data[at : at + self._header]))
            fits = size <= self._limit
            if not fits and self._start:  # These bytes only looked like a marker.
                at = self._seek(data, at + 1)
                continue
            if fits and at + size > len(data):
                self._missing = at + size - len(data)
                break
            if at > used:
                messages.append(Skipped(data[used:at]))
            messages.append(data[at : at + size] if fits else Overrun())
            used = at + size
            at = self._seek(data, used)
        if at > used:
            messages.append(Skipped(data[used:at]))
        # `at` lies beyond the data if a packet that is too long has not all arrived.
        self._to_skip = max(0, at - len(data))
        self._parts = [data[at:]] if at < len(data) else []
        return messages

    def _is_one_packet(self, data: bytes) -> bool:
        """Whether `data` is exactly one packet, as nearly every read is."""
        if self._header <= len(data) <= self._limit and data.startswith(self._start):
            return self._size(data[: self._header]) == len(data)
        return False

    def _seek(self, data: bytes, at: int) -> int:
        """Return the position of the next start marker, or of a partial marker at the end of `data`."""
        if (found := data.find(self._start, at)) >= 0:
            return found
        at = max(at, len(data) - len(self._start) + 1)
        while not self._start.startswith(data[at:]):
            at += 1
        return at

    def end(self) -> Sequence[Framed]:
        return [Skipped(self.pending)] if self.pending else []


class Bursts(Framer):
    """A message ends with `gap_s` seconds of silence, as in Modbus RTU."""

    def __init__(self, gap_s: float, limit: int = 65536) -> None:
        self.gap_s = _checked_gap(gap_s)
        self._limit = limit

    def feed(self, data: bytes) -> Sequence[Framed]:
        # One byte past the limit is kept, which shows `end` that the message was too long.
        self.pending += data[: self._limit + 1 - len(self.pending)]
        return []

    def end(self) -> Sequence[Framed]:
        return [Overrun()] if len(self.pending) > self._limit else super().end()


def _checked_gap(gap_s: float) -> float:
    if not _SHORTEST_GAP_S <= gap_s <= _LONGEST_GAP_S:
        raise ValueError(f"gap_s must be above 0 and at most {_LONGEST_GAP_S}, not {gap_s}")
    return gap_s
