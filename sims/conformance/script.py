"""What is done to a driver: a list of steps, each a request and the trouble that it meets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from virtual_bus.errors import quote


@dataclass(frozen=True, eq=False)
class Request:
    """An OTDP verb without its IDs, or one of the host's own doings, which are named below."""

    verb: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    level: Any = None
    """For a read, or the host's own `set`: the value that the model is given first."""
    flaw: Literal["type", "bounds", "quota", "verb"] | None = None
    """Why the driver must refuse it."""
    optional: bool = False
    """The descriptor allows it, but a device may be unable to do just this, and may say so (§4)."""
    heavy: bool = False
    """Too slow to be repeated under faults."""

    @property
    def topic(self) -> tuple[str, str | None]:
        """Requests on one topic differ only in their values."""
        return self.verb, self.arguments.get("parameter") or self.arguments.get("format")

    def __str__(self) -> str:
        words = [self.verb, *(f"{key}={quote(value)}" for key, value in self.arguments.items())]
        return " ".join(words) + ("" if self.level is None else f" (the device has {quote(self.level)})")


OPEN = Request("open")
"""A new driver on a new connection, after closing the one before."""
CLOSE = Request("close")
LISTEN = Request("next_event")
"""Take the latest subscription's events for a little over one interval."""
WAIT = Request("wait")


class Effect(Enum):
    """What can be known of a request that has met some trouble."""

    SURVIVABLE = auto()
    """It may succeed, and what it reports must then be true."""
    FATAL = auto()
    """No good reply reaches the driver, so success is a false claim."""
    HIDDEN = auto()
    """The protocol may be unable to reveal it, so a wrong value is no fault of the driver's."""


@dataclass(frozen=True, eq=False)
class Trouble:
    """It lasts for one step."""

    name: str
    effect: Effect
    fault: Mapping[str, Any] | None = None
    timeout: float | None = None
    cancel_after: float | None = None

    def __str__(self) -> str:
        spared = self.fault and self.fault.get("after")
        hurry = f", with {self.timeout:g} s to answer" if self.timeout else ""
        return self.name + (f", sparing the first {spared}" if spared else "") + hurry


EXPIRED = Trouble("expired deadline", Effect.SURVIVABLE, timeout=0)
CANCELLED = Trouble("cancelled beforehand", Effect.SURVIVABLE, cancel_after=0)


@dataclass(frozen=True)
class Step:
    request: Request
    trouble: Trouble | None = None
    must_work: bool = False

    def __str__(self) -> str:
        return f"{self.request} [{self.trouble}]" if self.trouble else str(self.request)
