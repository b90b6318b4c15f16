"""The error for traffic that differs from a recording, with the events that led up to it."""

import operator
from collections import deque
from itertools import takewhile

from virtual_bus.core.traffic import Entry, spelt
from virtual_bus.errors import ModelError
from virtual_bus.recording import Recording

_SHOWN_EVENTS = 6
_SHOWN_AHEAD = 100


class Divergence(ModelError):
    """A driver or a device did not do what the recording says."""


class History:
    """One device's last few events that matched the recording."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._events: deque[Entry] = deque(maxlen=_SHOWN_EVENTS)
        self.add = self._events.append

    def divergence(self, serial: int | None, cause: str, expected: object, actual: object) -> Divergence:
        """`expected` and `actual` are messages, or descriptions such as "(nothing)"."""
        lines = [f"{self._recording.place(serial) if serial else self._recording.path}: {cause}"]
        for event in self._events:
            mark = {"in": "<-", "out": "->"}.get(event.kind, event.kind)
            lines.append(f"  {f'{self._recording.unit} {event.serial}':>12}  {mark} {event.text}")
        cut = ""
        if isinstance(expected, bytes) and isinstance(actual, bytes):
            # Only the start of a long message is shown, so begin near the difference.
            same = sum(takewhile(bool, map(operator.eq, expected, actual)))
            if (start := same - _SHOWN_AHEAD) > _SHOWN_AHEAD:
                cut, expected, actual = f"({start} bytes) ...", expected[start:], actual[start:]
        lines += [f"  {'expected':>12}  {cut}{spelt(expected)}", f"  {'actual':>12}  {cut}{spelt(actual)}"]
        return Divergence("\n".join(lines))
