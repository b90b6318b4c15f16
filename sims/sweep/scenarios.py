"""Which fault strikes which message, and which of a program's many similar messages are tried."""

import random
import re
import shlex
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from virtual_bus.core.traffic import spelt
from virtual_bus.errors import BenchError, quote
from virtual_bus.model.events import Message
from virtual_bus.model.frames import CanFrame

LATE = "late"
"""A reply that comes just after the client has given up. It is a `delay` whose length the sweep finds out."""
USUAL_FAULTS = ("drop", LATE, "truncate", "disconnect")
_MOST_SIMILAR_MESSAGES = 50
_SAMPLED_MESSAGES = 12
"""How many messages are tried from a group of more than `_MOST_SIMILAR_MESSAGES`.

They are the first two, the last, and others at random.
"""
_MOST_KINDS_OF_BYTE = 8
"""Among binary messages of one length, a byte that takes more values than this counts as a number."""


@dataclass(frozen=True)
class Scenario:
    device: str
    fault: str
    """The kind, as the user has given it, perhaps with settings, as in `delay ms=300`."""
    number: int
    """The message's place among those that the fault could strike, counted from 1."""
    message: Message | None = field(compare=False)
    """The request, or a message that the device has sent unasked. It is None if that message is unknown."""
    is_unasked: bool = field(default=False, compare=False)

    @property
    def name(self) -> str:
        return f"{self.device}:{self.fault}:{self.number}"

    @property
    def subject(self) -> str:
        return "an unasked message" if self.message is None else spelt(self.message).removesuffix(r"\r")


def fault_table(fault: str) -> dict[str, Any]:
    """The keys of a fault that is written as `KIND KEY=VALUE…`. The values are still text."""
    try:
        kind, *settings = shlex.split(fault)
        return {"kind": kind.lower()} | dict(setting.split("=", 1) for setting in settings)
    except ValueError:
        raise BenchError(f'expected a fault such as drop or "delay ms=300", found {quote(fault)}') from None


def choose(
    device: str, fault: str, messages: Sequence[Message | None], unasked: Container[Message | None], seed: int
) -> tuple[list[Scenario], list[str]]:
    """The scenarios for one fault on one device, and a remark for each group that was only sampled."""
    groups: dict[object, list[Scenario]] = {}
    for number, (message, group) in enumerate(zip(messages, _groups(messages), strict=True), 1):
        is_unasked = message is None or message in unasked
        if not (is_unasked and fault == LATE):  # Only a reply can be late.
            groups.setdefault(group, []).append(Scenario(device, fault, number, message, is_unasked))
    chosen, remarks = [], []
    for alike in groups.values():
        if len(alike) > _MOST_SIMILAR_MESSAGES:
            remarks.append(
                f"Of {device}'s {len(alike):,} messages like {alike[0].subject}, "
                f"{_SAMPLED_MESSAGES} were chosen from the seed {seed}."
            )
            others = random.Random(f"{seed}/{device}/{len(alike)}").sample(alike[2:-1], _SAMPLED_MESSAGES - 3)
            alike = [*alike[:2], *others, alike[-1]]
        chosen += alike
    return sorted(chosen, key=lambda scenario: scenario.number), remarks


def _groups(messages: Sequence[Message | None]) -> Iterable[object]:
    """Give each message a key, which it shares with those that differ from it only in their numbers."""
    seen: dict[tuple[int, int], set[int]] = {}
    for message in messages:
        if isinstance(message, bytes) and not _is_text(message):
            for place, byte in enumerate(message[:64]):
                seen.setdefault((len(message), place), set()).add(byte)
    for message in messages:
        if isinstance(message, CanFrame):
            yield message.id
        elif message is None or _is_text(message):
            yield message and re.sub(rb"[0-9a-f-]{32,}|[-+]?\d[\d.]*(?:[eE][-+]?\d+)?", b"0", message)
        else:
            steady = (
                p for p in range(min(len(message), 64)) if len(seen[len(message), p]) <= _MOST_KINDS_OF_BYTE
            )
            yield len(message), bytes(message[place] for place in steady)


def _is_text(message: bytes) -> bool:
    return not re.search(rb"[^\t\r\n -~]", message)
