"""The parts of a test script for a driver: steps, each a request with an optional injected fault."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from virtual_bus.errors import quote


@dataclass(frozen=True, eq=False)
class Request:
    """What a step does: an OTDP verb with its arguments, or a step of the test itself, such as `OPEN` below.

    The operation, capture and subscription IDs are normally left out, and are added when the script is
    played.
    """

    verb: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    level: Any = None
    """A value that is set directly on the model, bypassing the driver, before a read or in a `set` step."""
    flaw: Literal["type", "bounds", "quota", "verb"] | None = None
    """Why the driver must refuse the request, or None if it is valid."""
    optional: bool = False
    """The descriptor allows the request, but a device may decline these particular values (OTDP §4)."""
    heavy: bool = False
    """The request is too slow to be repeated under faults."""
    needs: tuple["Request", ...] = ()
    """The requests that must come first, as configuring and arming must before a fetch."""
    operation_id: str | None = None
    """The operation ID from a test vector. A request that has one also keeps the vector's capture ID."""

    @property
    def topic(self) -> tuple[str, str | None]:
        """The verb and what it acts on. Requests on one topic differ only in their values."""
        for key in ("parameter", "format", "action_id"):
            if target := self.arguments.get(key):
                return self.verb, target
        return self.verb, None

    def __str__(self) -> str:
        if "input" in self.arguments:
            return f"invoke {self.arguments['action_id']} {json.dumps(self.arguments['input'])}"
        words = [self.verb, *(f"{key}={quote(value)}" for key, value in self.arguments.items())]
        return " ".join(words) + ("" if self.level is None else f" (the device has {quote(self.level)})")


OPEN = Request("open")
"""Close the previous driver, and open a new one on a new connection."""
CLOSE = Request("close")
LISTEN = Request("next_event")
"""Take the latest subscription's events for a little longer than that subscription's interval."""
WAIT = Request("wait")
"""Do nothing for 2.5 times the device's shortest stream interval, or for 1 s if it has no streams."""
SHORT_IDLE = Request("wait", {"seconds": 2.5})
LONG_IDLE = Request("wait", {"seconds": 61})


class Effect(Enum):
    """What an injection implies for the result of its request."""

    SURVIVABLE = auto()
    """The request is allowed to succeed or to fail. If it succeeds, what it reports must be true."""
    FATAL = auto()
    """No good reply reaches the driver, so success is a false claim."""
    HIDDEN = auto()
    """The protocol may be unable to reveal the fault, so the driver is not to blame for a wrong value."""


@dataclass(frozen=True, eq=False)
class Injection:
    """A fault, a shortened deadline or a cancellation that is applied during one step."""

    name: str
    effect: Effect
    fault: Mapping[str, Any] | None = None
    timeout: float | None = None
    """The request's shortened deadline, in seconds."""
    cancel_after: float | None = None
    """The seconds after which the request is cancelled."""

    def __str__(self) -> str:
        text = self.name
        if self.fault and (spared := self.fault.get("after")):
            text += f", after letting {spared} through unharmed"
        if self.timeout:
            text += f", with {self.timeout:g} s to answer"
        return text


EXPIRED = Injection("expired deadline", Effect.SURVIVABLE, timeout=0)
CANCELLED = Injection("cancelled beforehand", Effect.SURVIVABLE, cancel_after=0)


@dataclass(frozen=True)
class Step:
    request: Request
    injection: Injection | None = None
    must_work: bool = False
    """Whether it is a violation if the request does not succeed."""

    def __str__(self) -> str:
        return f"{self.request} [{self.injection}]" if self.injection else str(self.request)


def look_at(name: str) -> Step:
    """Make a step that reads the model's value `name` directly, and records it in `Act.actual`."""
    return Step(Request("get", {"parameter": name}))
