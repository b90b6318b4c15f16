"""Keeps each request that a device has refused, until the client has been told of the refusal.

A refusal that is still kept at the end fails the run, unless the bench allows it.
"""

from typing import NamedTuple

_MOST_UNREAD = 2000
"""How many refusals one device keeps.

Further refusals are dropped. No device's error queue is this long, so a client cannot read all the refusals
that were kept, and the run still fails.
"""


class Refusal(NamedTuple):
    number: int
    time: float
    request: str
    answer: str
    """The error that the device has queued, or its reason for ignoring the request."""


class Refusals:
    def __init__(self) -> None:
        self._unread: dict[int, Refusal] = {}
        self._count = 0

    @property
    def unread(self) -> list[Refusal]:
        return list(self._unread.values())

    def __contains__(self, refusal: Refusal | None) -> bool:
        return refusal is not None and refusal.number in self._unread

    def add(self, time: float, request: str, answer: str) -> Refusal:
        self._count += 1
        refusal = Refusal(self._count, time, request, answer)
        if len(self._unread) < _MOST_UNREAD:
            self._unread[refusal.number] = refusal
        return refusal

    def mark_read(self, refusal: Refusal | None) -> None:
        """Forget a refusal of which the client has been told.

        None is ignored. It stands for an error that was never kept here, such as one that a fault caused.
        """
        if refusal:
            self._unread.pop(refusal.number, None)
