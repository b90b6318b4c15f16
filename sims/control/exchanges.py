"""Tells which entries of a device's log follow from a request, and which the device made of its own accord.

The log does not record that, so it is judged from the order, the times and the ends of lines.
"""

from dataclasses import dataclass

from sims.protocols.messages import ASSUMED
from virtual_bus.core.traffic import Entry


@dataclass
class _Exchange:
    asked_ns: int
    has_fault: bool = False
    answered_ns: int | None = None
    """When the reply was complete."""


class Exchanges:
    """The latest request on each connection of one device."""

    def __init__(self) -> None:
        self._open: dict[int, _Exchange] = {}
        self._latest = 0
        """The connection that sent the latest request. A fault's entry names no connection."""

    def place(self, entry: Entry) -> int:
        """Take the next entry. Return the connection whose latest request it follows from, or else 0."""
        if entry.kind == "in" and entry.connection:
            self._open[entry.connection] = _Exchange(entry.ns)
            self._latest = entry.connection
        elif entry.kind == "close":
            self._open.pop(entry.connection, None)
        connection = entry.connection or self._latest
        exchange = self._open.get(connection)
        return connection if exchange and _belongs(entry, exchange) else 0


def _belongs(entry: Entry, exchange: _Exchange) -> bool:
    if exchange.answered_ns is not None and entry.ns > exchange.answered_ns:
        return False
    if entry.kind == "fault":
        exchange.has_fault = True
        return True
    if entry.kind in ("note", "error"):
        return entry.ns == exchange.asked_ns
    if entry.kind != "out":
        return False
    if isinstance(entry.data, bytes):
        if ASSUMED.is_event(entry.data):
            return False
        # A fault may deliver the reply in pieces, so then only the end of a line completes the reply.
        if not exchange.has_fault or entry.data.endswith(b"\n"):
            exchange.answered_ns = entry.ns
    return True
