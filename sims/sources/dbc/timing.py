"""When a message is sent: its cycle time, its start delay, and its own and its signals' send types.

The names of send types differ from one car maker to the next, so they are recognised by the words in them.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from cantools.database import Message

from sims.sources.dbc.flaws import Flaws
from sims.sources.dbc.reading import attribute
from virtual_bus.errors import quote

SHORTEST_MS = 0.1
_LONGEST_MS = 1e12
_MOST_REPETITIONS = 255

_CYCLIC = re.compile("cycl|periodic", re.I)
_EVENT = re.compile("event|spontan|change|write|trigger|request", re.I)
_NOT_CYCLIC = re.compile("non_?(cycl|periodic)|^a(cycl|periodic)", re.I)
_IF_ACTIVE = re.compile("if_?active", re.I)


class Trigger(Enum):
    """What must happen to a DBC signal for its message to be sent at once."""

    WRITE = auto()
    CHANGE = auto()


class Timing(NamedTuple):
    cycle_ms: float
    """0 if the message is not cyclic."""
    start_delay_ms: float
    is_event_only: bool
    """Whether the send type rules a cycle out, as opposed to the cycle time being unknown."""
    triggers: Mapping[str, Trigger]
    """The DBC signals that trigger a frame outside the cycle, by their own or their message's send type."""
    inactive: Mapping[str, float] | None
    """The inactive raw number of each DBC signal, if the cycle runs only while one of them is active."""
    repeated: frozenset[str]
    """The DBC signals whose triggered frame is repeated."""
    repetitions: int
    repetition_ms: float

    def trigger(self, signal: str) -> Trigger | None:
        """What must happen to this DBC signal for its message to be sent at once, if anything.

        In a message that has no cycle, a write triggers a frame by default. Otherwise such a message might
        never be sent.
        """
        return self.triggers.get(signal, None if self.cycle_ms else Trigger.WRITE)


def is_time(milliseconds: object) -> bool:
    if not isinstance(milliseconds, int | float) or isinstance(milliseconds, bool):
        return False
    return milliseconds == 0 or SHORTEST_MS <= milliseconds < _LONGEST_MS


def timing_of(message: Message, flaws: Flaws) -> Timing:
    def time(what: str, found: float | str | None) -> float:
        if isinstance(found, str) and re.fullmatch(r"[0-9]{1,9}", found):  # It was defined as a STRING.
            found = int(found)
        if found and not is_time(found):
            problem = f"its {what} {quote(found)} is ignored; give 0, or at least {SHORTEST_MS} (ms)"
            flaws.add(problem, message)
            return 0
        return float(found or 0)

    send_type = message.send_type or ""
    is_cyclic = bool(_CYCLIC.search(send_type)) and not _NOT_CYCLIC.search(send_type)
    is_event = bool(_EVENT.search(send_type) or _NOT_CYCLIC.search(send_type))
    is_event_only = is_event and not is_cyclic
    cycle = 0 if is_event_only else time("cycle time", message.cycle_time)
    fast = attribute(message, "GenMsgCycleTimeFast") or attribute(message, "GenMsgCycleTimeActive")
    fast = time("fast cycle time", fast)
    inactive = None
    if _IF_ACTIVE.search(send_type):
        inactive = {each.name: attribute(each, "GenSigInactiveValue") or 0 for each in message.signals}
        cycle = cycle or fast

    types = {each.name: str(attribute(each, "GenSigSendType")).lower() for each in message.signals}
    triggers = {name: _trigger(text) for name, text in types.items() if _EVENT.search(text)}
    if is_event and not triggers:
        triggers = dict.fromkeys(types, _trigger(send_type))
    repetitions = attribute(message, "GenMsgNrOfRepetition")
    return Timing(
        cycle_ms=cycle,
        start_delay_ms=time("start delay", attribute(message, "GenMsgStartDelayTime")),
        is_event_only=is_event_only,
        triggers=triggers,
        inactive=inactive,
        repeated=frozenset(name for name, text in types.items() if "withrepetition" in text),
        repetitions=min(repetitions, _MOST_REPETITIONS) if isinstance(repetitions, int) and fast else 0,
        repetition_ms=fast,
    )


def _trigger(send_type: str) -> Trigger:
    return Trigger.CHANGE if "change" in send_type.lower() else Trigger.WRITE
