"""Maps the IDs in a recording to the live IDs.

The host picks IDs anew in every run, so they need not match.
"""

from typing import NamedTuple

from sims.protocols.messages.base import Protocol

_MOST_IDS = 10_000


class _Recorded(NamedTuple):
    exchange: int
    """The number of the request and reply that the ID belongs to, or 0 if it holds for all the traffic."""
    name: str
    value: bytes
    is_lasting: bool


class Ids:
    """Maps the IDs in a recording to those that the live driver has used in their place."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._live: dict[_Recorded, bytes] = {}

    def learn(self, recorded: bytes, live: bytes, exchange: int = 0) -> bool:
        """Map a recorded request's IDs to the live request's IDs.

        Return False if the recorded request refers to an earlier ID, as a request to unsubscribe does, and
        the live request gives something other than that ID's live counterpart.
        """
        now = {field.name: field.value for field in self._protocol.ids(live)}
        for field in self._protocol.ids(recorded):
            key = _Recorded(exchange, field.name, field.value, field.is_lasting)
            new = now.get(field.name, field.value)
            if field.is_reference and self._live.get(key, new) != new:
                return False
            self._live.pop(key, None)  # Removing the key first keeps the table in order of age.
            self._live[key] = new
        if len(self._live) > _MOST_IDS:
            # Forget the older half, but keep lasting IDs, such as a subscription's, for as long as possible.
            first_to_forget = sorted(self._live.items(), key=lambda item: item[0].is_lasting)
            self._live = dict(first_to_forget[_MOST_IDS // 2 :])
        return True

    def translate(self, recorded: bytes, exchange: int = 0) -> bytes:
        """Put the live IDs into a recorded message."""
        if not self._live:
            return recorded
        parts = []
        done = 0
        for field in self._protocol.ids(recorded):
            key = _Recorded(exchange, field.name, field.value, field.is_lasting)
            live = self._live.get(key) or self._unmapped(field.value)
            parts += [recorded[done : field.offset], live]
            done = field.offset + len(field.value)
        return b"".join([*parts, recorded[done:]])

    def _unmapped(self, value: bytes) -> bytes:
        """Return the ID to send in place of a recorded ID that no recorded request had.

        If a device sends nothing but replies, its client pairs each reply with a request by their ID. So a
        recorded ID that happens to equal a live ID has its bits inverted, to keep the reply from being taken
        for the answer to that live request.
        """
        if self._protocol.only_answers and value in self._live.values():
            return bytes(byte ^ 0xFF for byte in value)
        return value
