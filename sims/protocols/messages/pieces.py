"""Finds whole messages in a device's log, where one read or write may hold several, or only part of one."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from virtual_bus.model.device import Logged

_MOST_PIECES = 1000
"""How many pieces back the log is searched. A piece is one logged read or write."""


class Run(NamedTuple):
    """The messages that some neighbouring pieces in one direction hold. Damaged pieces hold no messages."""

    is_input: bool
    messages: list[bytes]


def runs(pieces: Iterable[Logged], cut: Callable[[bytes], list[bytes]], longest: int) -> Iterator[Run]:
    """Join each piece to earlier ones until they are whole messages. Pieces and runs come newest first.

    `cut` returns the messages in some bytes, or an empty list if any of them is not whole. A message has at
    most `longest` bytes. There is a run for the newest piece, even if that piece does not end a message.
    """
    held, is_input = b"", False
    for piece in islice(pieces, _MOST_PIECES):
        if held and piece.is_input != is_input:
            yield Run(is_input, [])
            held = b""
        held, is_input = piece.data + held, piece.is_input
        messages = cut(held)
        if messages or len(held) >= longest:
            yield Run(is_input, messages)
            held = b""
    yield Run(is_input, [])
