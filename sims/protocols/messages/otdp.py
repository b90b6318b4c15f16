"""OTDP's envelopes (§5, §6.2): a JSON object on each line, with IDs for operations and subscriptions."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from sims.protocols.messages.base import Id, Protocol
from sims.protocols.messages.pieces import runs
from virtual_bus.model.device import Logged

_LONGEST_JOINED = 4096
"""The pieces of a line are joined up to this many bytes, to describe the line."""
_OPENING = re.compile(rb'\{\s*"|\A\s*\{\s*\Z')
"""Matches the opening of a JSON object, or as much of the opening as has arrived so far."""
_ID = re.compile(rb'("(operation_id|subscription_id)"\s*:\s*)("(?:[^"\\\n]|\\.)*")')


class Otdp(Protocol):
    def size(self, data: bytes, start: int = 0) -> int:
        line_end = data.find(b"\n", start)
        if line_end < 0:  # The line is unfinished, so its end is at least one byte away.
            line_end = len(data)
        size = line_end + 1 - start
        return size if _OPENING.search(data[start : start + size]) else 0

    def ids(self, message: bytes) -> list[Id]:
        if b'_id"' not in message:
            return []
        subscribes = b'"stream_subscribe"' in message
        ids = []
        for found in _ID.finditer(message):
            is_subscription = found[2] == b"subscription_id"
            # A subscribe request picks a new subscription ID. Any other message refers to an earlier one.
            is_reference = is_subscription and not subscribes
            ids.append(Id(found[2].decode(), found[3], found.start(3), is_reference, is_subscription))
        return ids

    def describe(self, message: bytes, *, is_request: bool) -> str | None:
        if not self.ids(message) or (envelope := _parse(message)) is None:
            return None
        subject = "event" if self.is_event(message) else envelope.pop("verb", "result")
        fields = ", ".join(_fields(envelope))
        return f"{subject}: {fields}" if fields else str(subject)

    def normalised(self, message: bytes) -> bytes:
        """Blank the IDs, and normalise the spacing and key order, so that equivalent requests are equal."""
        envelope = _parse(_ID.sub(rb'\1""', message)) if b'"operation_id"' in message else None
        return message if envelope is None else json.dumps(envelope, sort_keys=True).encode() + b"\n"

    def is_event(self, message: bytes) -> bool:
        return (
            b'"subscription_id"' in message and b'"sequence"' in message and b'"operation_id"' not in message
        )


def describe_envelopes(message: Logged, earlier: Iterator[Logged]) -> str | None:
    """Describe the envelopes that end in `message`, which is one read or write in the log.

    An envelope may have begun in one of the `earlier` reads or writes, which come newest first.
    """
    if not message.data.endswith(b"\n"):
        return None
    lines = next(runs(chain([message], earlier), _envelopes, _LONGEST_JOINED)).messages
    return "; ".join(Otdp().describe(line, is_request=message.is_input) or "" for line in lines) or None


def _envelopes(data: bytes) -> list[bytes]:
    lines = data.splitlines(keepends=True) if b'_id"' in data else []
    return lines if all(_ID.search(line) and _parse(line) for line in lines) else []


def _parse(line: bytes) -> dict[str, Any] | None:
    if not line.endswith(b"\n"):
        return None
    try:
        found = json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _fields(envelope: dict[str, Any]) -> list[str]:
    """The fields of the envelope and of the objects right inside it, without the operation's ID."""
    fields = []
    for key, value in envelope.items():
        if key != "operation_id":
            inner = value if isinstance(value, dict) else {key: value}
            fields += [f"{name} {json.dumps(item, ensure_ascii=False)}" for name, item in inner.items()]
    return fields
