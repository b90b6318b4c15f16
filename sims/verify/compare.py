"""When what a device says now counts as what it said then."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, DecimalException

from virtual_bus.model.frames import CanFrame
from virtual_bus.patterns import Pattern
from virtual_bus.recording.writing import as_text

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:\d\d)?")
_NUMBER = re.compile(r"(?<![\w.])([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)")


@dataclass(frozen=True)
class Comparison:
    masks: Sequence[Pattern] = ()
    """What they match is ignored. They see binary data in hexadecimal, and a frame as candump writes it."""
    absolute: Decimal | None = None
    relative: Decimal | None = None

    def holds(self, expected: bytes | CanFrame, actual: bytes | CanFrame) -> bool:
        if expected == actual:
            return True
        if not isinstance(expected, bytes) or not isinstance(actual, bytes):
            return self._masked(str(expected)) == self._masked(str(actual))
        if (then := as_text(expected)) is None or (now := as_text(actual)) is None:
            return self._masked(expected.hex()) == self._masked(actual.hex())
        return self._same_text(then, now) or self._same_text(_canonical(then), _canonical(now))

    def _masked(self, text: str) -> str:
        for mask in self.masks:
            text = mask.sub("\0", text)
        return _TIMESTAMP.sub("\0", text)

    def _same_text(self, then: str, now: str) -> bool:
        then, now = self._masked(then), self._masked(now)
        if self.absolute is None and self.relative is None:
            return then == now
        old, new = _NUMBER.split(then), _NUMBER.split(now)
        return old[::2] == new[::2] and all(map(self._close, old[1::2], new[1::2]))

    def _close(self, then: str, now: str) -> bool:
        try:
            old, new = Decimal(then), Decimal(now)
            return abs(new - old) <= max(self.absolute or 0, abs(old) * (self.relative or 0))
        except DecimalException:
            return then == now


def _canonical(line: str) -> str:
    """In a JSON object, spacing and the order of keys mean nothing."""
    if line.startswith("{") and line.endswith("\n"):
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(line), sort_keys=True, separators=(",", ":"))
    return line
