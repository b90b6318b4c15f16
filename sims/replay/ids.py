"""The IDs in OTDP envelopes, which the host picks anew in every run. They are mapped rather than matched."""

import json
import re
from typing import Any

_MOST_IDS = 10_000
_ID = re.compile(rb'("(operation_id|subscription_id)"\s*:\s*)("(?:[^"\\\n]|\\.)*")')


def is_event(line: bytes) -> bool:
    return b'"subscription_id"' in line and b'"sequence"' in line and b'"operation_id"' not in line


def envelope(line: bytes) -> dict[str, Any] | None:
    """Parse the line as an OTDP envelope. Return None if it is not one."""
    if b'"operation_id"' not in line or not line.endswith(b"\n"):
        return None
    try:
        found = json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def normalised(line: bytes) -> bytes:
    """Blank the IDs and sort the keys, so that two lines with the same request are equal."""
    found = envelope(_ID.sub(rb'\1""', line)) if b'"operation_id"' in line else None
    return line if found is None else json.dumps(found, sort_keys=True).encode() + b"\n"


class Ids:
    def __init__(self) -> None:
        self._live: dict[tuple[bytes, bytes], bytes] = {}

    def learn(self, recorded: bytes, live: bytes) -> bool:
        """Map a recorded request's IDs to the live ones. Return False if the subscriptions differ."""
        now = {found[2]: found[3] for found in _ID.finditer(live)}
        for _, key, old in _ID.findall(recorded):
            fixed = key == b"subscription_id" and b'"stream_subscribe"' not in recorded
            new = now.get(key, old)
            if fixed and self._live.get((key, old), new) != new:
                return False
            self._live.pop((key, old), None)
            self._live[key, old] = new
        if len(self._live) > _MOST_IDS:  # Subscriptions live longer, so forget operations first.
            newest = sorted(self._live.items(), key=lambda item: item[0][0])[_MOST_IDS // 2 :]
            self._live = dict(newest)
        return True

    def translate(self, recorded: bytes) -> bytes:
        if not self._live:
            return recorded
        return _ID.sub(lambda found: found[1] + self._live.get((found[2], found[3]), found[3]), recorded)
