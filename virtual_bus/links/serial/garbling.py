"""What becomes of the bytes on a serial line while its two ends have different settings.

The verdict has one rule for this. The garbage that a device has had counts as one refusal, until bytes cross
the line at the right settings. So a program may search for the settings, with or without reopening the port.
"""

import random
from collections.abc import Callable

from virtual_bus.core.intake import NOTED_BYTES
from virtual_bus.core.transport import Protocol
from virtual_bus.links.base import Link

IsMatched = Callable[[], bool]
"""Says whether the client's port has the line's settings just now."""


class Garbling:
    """The garbling of one client's traffic. What must outlast the client is kept by the devices' runners."""

    def __init__(self, link: Link, expected: str) -> None:
        """`expected` is the line's settings, in words."""
        self._link = link
        self._problem = f"the client's port is not at {expected}"
        self._first = first = link.runners[0]
        self._random = random.Random(f"{first.timeline.seed}/{first.name}/uart")
        self._is_explained = False

    def garble(self, data: bytes) -> bytes:
        if not self._is_explained:
            self._is_explained = True
            self._link.note(f"garbled: {self._problem}")
        # Garbage is never ASCII, so it cannot pass for text or for a line ending.
        return bytes(self._random.randrange(0x80, 0x100) for _ in data)

    def begin(self, garbage: bytes) -> None:
        """Call this just before the devices get garbage."""
        reason = f"it came as garbage, since {self._problem}; check the baud rate and the parity"
        for runner in self._link.runners:
            runner.garbled_by = reason
        # A scan may go on past the right settings. From then on, only what a device refuses counts.
        if not self._first.was_understood:
            self._first.refused(reason, depends_on_state=True, request=garbage[:NOTED_BYTES])

    def end(self, devices: Protocol) -> None:
        """Call this just before bytes cross intact.

        Half a line of garbage is dropped. A real device may well discard bytes that have framing errors, so
        the program is not failed for a next request that the garbage would spoil.
        """
        if self._first.garbled_by:
            devices.refuse_unterminated()
        for runner in self._link.runners:
            runner.forgive_garbage()
