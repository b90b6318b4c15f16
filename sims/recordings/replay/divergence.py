"""The error for traffic that differs from a recording, with the events that led up to it."""

from collections import deque
from typing import TypeGuard

from sims.protocols.messages.base import Protocol
from sims.recordings.replay.script import is_bus_event
from virtual_bus.core.traffic import Entry, Kind, spelt
from virtual_bus.errors import ModelError
from virtual_bus.recording import Recording
from virtual_bus.recording.writing import as_text

_SHOWN_EVENTS = 6
_SHOWN_AHEAD = 100
"""How many bytes of a long text are shown before its first difference."""
_SHOWN_HEX = 24
"""How many bytes of a binary message are shown."""
_SHOWN_MEANING = 300
"""How many characters of a protocol's description are shown."""


class Divergence(ModelError):
    """A driver or a device did not do what the recording says."""


class History:
    """One device's last few events that matched the recording."""

    def __init__(
        self, recording: Recording, protocol: Protocol, compared: Kind, *, is_can: bool = False
    ) -> None:
        """`compared` is the direction that is checked: "in" for a replay, and "out" for `verify`."""
        self._is_can = is_can
        self._protocol = protocol
        self._compared = compared
        self._recording = recording
        self._events: deque[Entry] = deque(maxlen=_SHOWN_EVENTS)
        self.add = self._events.append

    def divergence(
        self, serial: int | None, cause: str, expected: object, actual: object, hint: str = ""
    ) -> Divergence:
        """Build the error for a difference at the recorded event `serial`, or at no event if it is None.

        `expected` and `actual` are messages, or descriptions such as "(nothing)".
        """
        lines = [f"{self._recording.place(serial) if serial else self._recording.path}: {cause}"]
        for event in self._events:
            mark = {"in": "<-", "out": "->"}.get(event.kind, event.kind)
            shown = _shown(self._as_on_the_bus(event.data))
            if _is_binary(event.data) and (meaning := self._meaning(event.data, event.kind)):
                shown += f"  ({meaning})"
            lines.append(_row(f"{self._recording.unit} {event.serial}", f"{mark} {shown}"))
        lines += self._in_words(expected, actual)
        lines += _as_sent(self._as_on_the_bus(expected), self._as_on_the_bus(actual))
        return Divergence("\n".join(lines) + hint)

    def _as_on_the_bus(self, data: object) -> object:
        """Remove the line end that a replay adds to a frame or a bus event, to match it as a line of text."""
        if isinstance(data, bytes) and (self._is_can or is_bus_event(data)):
            return data.removesuffix(b"\n")
        return data

    def _in_words(self, expected: object, actual: object) -> list[str]:
        """The rows that say what the two messages mean. There are none if the two descriptions are equal."""
        recorded = self._meaning(expected, self._compared)
        now = self._meaning(actual, self._compared)
        if recorded == now:
            return []
        return [_row(label, meaning) for label, meaning in (("recorded", recorded), ("now", now)) if meaning]

    def _meaning(self, data: object, kind: Kind) -> str | None:
        if not isinstance(data, bytes):
            return None
        line = self._protocol.describe(data, is_request=kind == "in")
        if not line:
            return None
        return spelt(line if len(line) <= _SHOWN_MEANING else f"{line[:_SHOWN_MEANING]} ...")


def _row(label: str, text: str) -> str:
    return f"  {label:>12}  {text}"


def _as_sent(expected: object, actual: object) -> list[str]:
    """The rows that show the two messages themselves."""
    cut = ""
    if isinstance(expected, bytes) and isinstance(actual, bytes):
        offset = _first_difference(expected, actual)
        if _is_binary(expected) or _is_binary(actual):
            return _in_hexadecimal(expected, actual, offset)
        # Only the start of a long message is shown, so begin near the difference.
        if (start := offset - _SHOWN_AHEAD) > _SHOWN_AHEAD:
            cut = f"({start} bytes) ..."
            expected, actual = spelt(expected[start:]), spelt(actual[start:])
    return [_row("expected", cut + _shown(expected)), _row("actual", cut + _shown(actual))]


def _first_difference(expected: bytes, actual: bytes) -> int:
    for offset, (recorded, live) in enumerate(zip(expected, actual, strict=False)):
        if recorded != live:
            return offset
    return min(len(expected), len(actual))


def _is_binary(data: object) -> TypeGuard[bytes]:
    return isinstance(data, bytes) and as_text(data) is None


def _shown(data: object) -> str:
    return _hex(data, 0) if _is_binary(data) else spelt(data)


def _hex(data: bytes, start: int) -> str:
    rest = len(data) - start - _SHOWN_HEX
    shown = data[start : start + _SHOWN_HEX].hex(" ")
    return f"{shown} ... ({rest} more bytes)" if rest > 0 else shown


def _in_hexadecimal(expected: bytes, actual: bytes, offset: int) -> list[str]:
    # If the difference lies beyond the bytes shown, start later, so that it comes a third of the way in.
    start = 0 if offset < _SHOWN_HEX else offset - _SHOWN_HEX // 3
    cut = f"({start} bytes) ... " if start else ""
    indent = " " * len(cut) + "   " * (offset - start)  # Each byte takes two digits and a space.
    return [
        _row("expected", cut + _hex(expected, start)),
        _row("actual", cut + _hex(actual, start)),
        _row("", f"{indent}^^ the first difference, at offset {offset}"),
    ]
