"""Cuts bytes into SCPI messages. A terminator in a block is data, and `#` in a string starts no block.

Where the link marks the end of a message, a string and an indefinite block may hold terminators too. On a
plain stream nothing else could end such a string or block, so the first terminator ends it.

A message that exceeds a limit is reported at once. The rest of the message is discarded, but is still
scanned, so that none of its bytes are taken for commands.
"""

import re
from collections.abc import Sequence
from io import BytesIO

from virtual_bus.model.framing import Framed, Framer, Overrun
from virtual_bus.scpi_blocks import BLOCK_BYTES, Part, Scanner, State
from virtual_bus.system.buffers import LARGE_BYTES, large_buffer

_HASH, _QUOTE, _APOSTROPHE = b"#\"'"
_BLOCK_START = re.compile(b"#")
_BLOCK_OR_STRING_START = re.compile(b"[#\"']")


class ScpiFramer(Framer):
    _scanner: Scanner | None = None
    """The scanner of the message that has begun, or None between messages."""
    _kept: BytesIO | None = None
    """The message so far, up to the buffer's position. It is None once the message has been refused."""
    _undecided = b""
    """The last bytes of the previous read, whose meaning depends on what follows. They are scanned again."""
    _text_bytes = 0
    _block_bytes = 0

    def __init__(self, terminator: bytes, limit: int) -> None:
        """`limit` is the most bytes in a message, with its terminator but without its blocks' contents."""
        self.terminator = terminator
        self._limit = limit

    @property
    def pending(self) -> bytes:  # type: ignore[override]
        if not self._kept:
            return b""
        return b"".join([self._kept.getbuffer()[: self._kept.tell()], self._undecided])

    @property
    def settled(self) -> bool:  # type: ignore[override]
        return self._scanner is None

    def feed(self, data: bytes) -> Sequence[Framed]:
        """Cut `data` into messages. Whole lines with no block, the usual case, are split without a scan."""
        if self._scanner or _HASH in data or len(data) > self._limit:
            return self._scan(data)
        if self.marks_ends and (_QUOTE in data or _APOSTROPHE in data):
            return self._scan(data)
        lines = data.split(self.terminator)
        if lines.pop():  # Bytes follow the last terminator, so a message is unfinished.
            return self._scan(data)
        return lines

    def end(self) -> Sequence[Framed]:
        if not self._kept or not self._scanner:
            return []
        # A terminator just before the marked end closes the message, and is not part of its data.
        if self._scanner.state in (State.STRING, State.INDEFINITE_BLOCK):
            self._undecided = self._undecided.removesuffix(self.terminator)
        self._kept.write(self._undecided)
        self._undecided = b""
        return [_written(self._kept)]

    def _scan(self, data: bytes) -> list[Framed]:
        messages: list[Framed] = []
        data = self._undecided + data
        self._undecided = b""
        at = 0
        while at < len(data):
            if self._scanner:
                at = self._take_message(self._scanner, data, at, messages)
            else:
                at = self._take_plain_lines(data, at, messages)
        if self._kept and self._scanner and self._scanner.state is not State.INDEFINITE_BLOCK:
            text_bytes = self._text_bytes + len(self._undecided)
            if text_bytes >= self._limit:
                self._refuse(Overrun(), messages)
        return messages

    def _take_plain_lines(self, data: bytes, at: int, messages: list[Framed]) -> int:
        """Split off the lines before anything that could hide a terminator, and begin the next message.

        Return the position at which that message begins.
        """
        hiding = (_BLOCK_OR_STRING_START if self.marks_ends else _BLOCK_START).search(data, at)
        last = data.rfind(self.terminator, at, hiding.start() if hiding else None)
        if last >= 0:
            lines = data[at:last].split(self.terminator)
            longest = self._limit - len(self.terminator)
            if max(map(len, lines)) <= longest:
                messages += lines
            else:
                messages += [line if len(line) <= longest else Overrun() for line in lines]
            at = last + len(self.terminator)
        if at < len(data):
            self._scanner = Scanner(self.terminator, marks_ends=self.marks_ends)
            self._kept = BytesIO()
            self._text_bytes = self._block_bytes = 0
        return at

    def _take_message(self, scanner: Scanner, data: bytes, at: int, messages: list[Framed]) -> int:
        """Scan the current message to its terminator or to the end of `data`, and return that position."""
        for part, start, stop in scanner.parts(data, at):
            if part is Part.TERMINATOR:
                self._finish(messages)
                return stop
            if part is Part.UNDECIDED:
                self._undecided = data[start:stop]
            elif self._kept:
                self._kept.write(memoryview(data)[start:stop])
                if part is Part.INDEFINITE_DATA:
                    self._count_block(stop - start, messages)
                elif part is not Part.DEFINITE_DATA:
                    self._count_text(stop - start, messages)
                if part is Part.BLOCK_HEADER:
                    self._count_block(scanner.missing, messages)
                    self._make_room(scanner.missing)
        return len(data)

    def _make_room(self, block_bytes: int) -> None:
        """Move the message to a buffer that has room for a large block, unless it is large already."""
        if self._kept and self._kept.tell() < LARGE_BYTES <= block_bytes:
            start = _written(self._kept)
            self._kept = large_buffer(len(start) + block_bytes + self._limit)
            self._kept.write(start)

    def _finish(self, messages: list[Framed]) -> None:
        if self._kept:
            fits = self._text_bytes + len(self.terminator) <= self._limit
            messages.append(_written(self._kept) if fits else Overrun())
        self._scanner = None
        self._kept = None

    def _count_text(self, size: int, messages: list[Framed]) -> None:
        self._text_bytes += size
        if self._text_bytes >= self._limit:
            self._refuse(Overrun(), messages)

    def _count_block(self, size: int, messages: list[Framed]) -> None:
        self._block_bytes += size
        if self._kept and self._block_bytes > BLOCK_BYTES:
            self._refuse(_written(self._kept), messages)  # The parser will report the oversized block.

    def _refuse(self, message: Framed, messages: list[Framed]) -> None:
        """Report `message` in place of the current message, whose remaining bytes are then discarded."""
        messages.append(message)
        self._kept = None


def _written(buffer: BytesIO) -> bytes:
    buffer.truncate()
    return buffer.getvalue()
