"""Turns the pieces of one captured conversation into a recording's events.

A gap, where the capture has missed data, closes the connection, so that nothing is joined across the gap.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sims.recordings.formats.captures.flows import Piece
from sims.recordings.problems import Problems
from virtual_bus.core.traffic import Entry, Kind
from virtual_bus.model.events import Control

DEVICE = "device"


class Connection:
    """One client's connection to one device. It opens at its first event, and opens again after a gap."""

    def __init__(self, device: str, opened: Counter[str]) -> None:
        """`opened` counts each device's connections so far.

        A new connection takes its number from that count.
        """
        self._device = device
        self._opened = opened
        self._number = 0
        """The connection's number in the recording, or 0 while it is closed."""

    def event(self, piece: Piece, kind: Kind, data: Any = "") -> Iterator[Entry]:
        """Yield the event, after an `open` if the connection is closed. Skip a repeated open or close."""
        if not self._number and kind != "close":
            self._opened[self._device] += 1
            self._number = self._opened[self._device]
            yield Entry(piece.number, piece.ns, self._device, "open", self._number, "")
        if self._number and kind != "open":
            yield Entry(piece.number, piece.ns, self._device, kind, self._number, data)
        if kind == "close":
            self._number = 0

    def request(self, piece: Piece, data: bytes, *, end: bool) -> Iterator[Entry]:
        """Yield a request and, if `end`, an END event. No END is needed after data that ends in a newline."""
        if data:
            yield from self.event(piece, "in", data)
        if end and not data.endswith(b"\n"):
            yield from self.event(piece, "in", Control.END)


class Plain:
    """Decodes a flow that carries the device's bytes directly, without VXI-11 around them."""

    def __init__(self, opened: Counter[str], problems: Problems) -> None:
        self._connection = Connection(DEVICE, opened)

    def feed(self, piece: Piece) -> Iterator[Entry]:
        if piece.kind == "gap":
            yield from self._connection.event(piece, "close", "host")
        elif piece.kind == "in":
            # A UDP datagram is a whole message, so its end is marked.
            yield from self._connection.request(
                piece, piece.data, end=piece.flow.conversation.protocol == "udp"
            )
        else:
            yield from self._connection.event(piece, piece.kind, piece.data)

    def finish(self) -> Iterator[Entry]:
        """Yield the events that were held back, when the capture has no more of this flow."""
        yield from ()
