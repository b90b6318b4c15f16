"""What all faults share: how they are aimed, and how they turn one message into timed deliveries.

Each fault draws from a separate random stream, seeded by the bench's seed, the device's name, the fault's
kind and its rank among the faults of that kind. So no other fault or device changes the numbers it draws.
"""

import random
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Protocol

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from virtual_bus.errors import BenchError, place
from virtual_bus.faults.conditions import INTERVAL, Condition
from virtual_bus.model.events import Message
from virtual_bus.model.framing import Framer
from virtual_bus.model.store import DeviceValues
from virtual_bus.model.surroundings import Client, Delivery
from virtual_bus.patterns import Pattern
from virtual_bus.schema import Table
from virtual_bus.time.timeline import Timeline, Timer, nanoseconds

Milliseconds = Annotated[float, Field(ge=0, le=86_400_000)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]


def first_delay(deliveries: list[Delivery]) -> int:
    """Return the delay of a message's first delivery. An action that replaces the message gets this delay."""
    if not deliveries:
        return 0
    delay, _ = deliveries[0]
    return delay


class LinkControl(Protocol):
    """What a runner and its faults need of their link."""

    addressed: ClassVar[bool]

    @property
    def runners(self) -> Sequence[object]: ...
    def cannot(self, fault: str) -> str | None: ...
    def refuse(self, reason: object, refusing: bool) -> None: ...


class Target(Protocol):
    """What a fault needs of the runner of its device."""

    name: str
    timeline: Timeline
    link: LinkControl
    values: DeviceValues
    clients: tuple[Client, ...]

    def note(self, text: str, kind: Any = ...) -> None: ...
    def cannot(self, fault: str) -> str | None: ...
    def failed(self, cause: BaseException) -> object: ...
    def framer(self) -> Framer: ...
    def power_cycle(self) -> None: ...


class Fault(Table):
    """A fault as the user has written it. Its fields are the keys that every kind takes."""

    kind: str
    on: str | None = None
    match: str | None = None
    when: str | None = None
    after: NonNegativeInt = 0
    times: PositiveInt | None = None
    probability: float = Field(1, ge=0, le=1)
    start_s: Seconds = 0
    duration_s: Seconds | None = None
    direction: Literal["reply", "request", "unsolicited"] = "reply"

    in_path: ClassVar[bool] = True
    """Whether the fault acts on messages as they pass. If not, the model or the link carries it out."""
    needs_message: ClassVar[bool] = True
    """Whether the fault needs output to act on. If not, it also acts on a request that has no reply."""
    directions: ClassVar[tuple[str, ...]] = ("reply", "request", "unsolicited")
    applies_last: ClassVar[bool] = False
    """Whether the fault is applied last, since other faults would take each piece it makes for a message."""

    @field_validator("match")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        return pattern and Pattern(pattern).text

    @field_validator("on", mode="before")
    @classmethod
    def _as_text(cls, on: object) -> object:
        return on.decode("latin-1") if isinstance(on, bytes) else on

    @cached_property
    def _substring(self) -> str:
        """The text that `on` looks for, less any line ending, since requests come without terminators."""
        on = self.on or ""
        line = on.rstrip("\r\n")
        is_text = line.replace("\t", " ").isprintable()
        return line if is_text else on  # In binary data, CR and LF are bytes like any other.

    @cached_property
    def _pattern(self) -> Pattern:
        return Pattern(self.match or "")

    @property
    def window_s(self) -> float | None:
        """For how long the fault can trigger, or None if there is no time limit."""
        return self.duration_s

    @property
    def most_hits(self) -> int | None:
        return self.times

    @property
    def acts_by_itself(self) -> bool:
        """Whether the fault waits for no message, so that its `when` must be tested as time passes."""
        return False

    def table(self) -> dict[str, Any]:
        """Return the keys that the user gave."""
        return self.model_dump(exclude_unset=True, exclude_none=True)

    def check(self) -> None:
        """Refuse keys that make no sense for this kind."""
        if self.direction not in self.directions:
            raise BenchError(f'direction: "{self.kind}" cannot take the direction "{self.direction}"')

    def acts_on_output(self, has_output: bool, is_reply: bool) -> bool:
        """Whether the fault applies to this output. `has_output` is false if there is nothing to send."""
        # The direction "reply" covers all output, even unsolicited output.
        wanted = self.direction == "reply" or (self.direction == "unsolicited" and not is_reply)
        return self.in_path and wanted and (has_output or not self.needs_message)

    def aims_at(self, subject: Message | None) -> bool:
        """Whether a message meets the conditions `on` and `match`."""
        if self.on is None and self.match is None:
            return True
        if subject is None:
            return False
        data = subject if isinstance(subject, bytes) else str(subject).encode()
        # Try two decodings: a character in `on` or `match` stands for its UTF-8 bytes and, up to U+00FF,
        # also for the single byte of that number.
        as_utf8 = data.decode(errors="replace")
        as_latin1 = data.decode("latin-1")
        return self._matches(as_utf8) or (as_latin1 != as_utf8 and self._matches(as_latin1))

    def _matches(self, text: str) -> bool:
        return self._substring in text and (self.match is None or self._pattern.search(text.rstrip("\r\n")))

    def begin(self, active: "ActiveFault") -> None:
        """Called when the fault's time window opens, unless the fault has a `when`."""

    def follow(self, active: "ActiveFault", holds: bool) -> None:
        """Called after each test of `when`, if the fault `acts_by_itself`."""
        if holds:
            self.begin(active)

    def apply(self, deliveries: list[Delivery], active: "ActiveFault") -> list[Delivery]:
        """Change what earlier faults have made of a message. By default, each piece is altered."""
        result: list[Delivery] = []
        for delay, item in deliveries:
            if isinstance(item, Message):
                result += [(delay + more, new) for more, new in self.alter(item, active)]
            else:
                result.append((delay, item))
        return result

    def alter(self, message: Any, active: "ActiveFault") -> Iterable[Delivery]:
        """Return the deliveries that replace one message."""
        raise NotImplementedError


class ActiveFault:
    """A fault that has been armed."""

    def __init__(self, fault: Fault, number: int, rank: int, target: Target, injected: bool) -> None:
        self.fault = fault
        self.number = number
        self.target = target
        self.injected = injected
        """Whether a test armed it. If not, the bench started with it."""
        self.hits = 0
        self.subject: Message | None = None
        """The message that last triggered the fault."""
        self.cleared = False
        self._start = target.timeline.ns + nanoseconds(fault.start_s)
        self._end = None if fault.window_s is None else self._start + nanoseconds(fault.window_s)
        self._rank = rank
        self._passed = 0
        """How many matching messages have passed unharmed. The fault spares the first `after` of them."""
        self.spared: list[Message | None] | None = None
        """If a sweep sets this to a list, each message that `after` lets pass unharmed is added to it."""
        self.is_refusing = False
        """Whether the fault is keeping new clients away."""
        self._condition: Condition | None = None
        if fault.when is not None:
            with place("when"):
                reader = f"{target.name}/{fault.kind}/{rank}"
                self._condition = Condition(fault.when, target.values.store, target.timeline, reader)
        self._ticker: Timer | None = None
        """The timer that tests `when` at intervals, for a fault that does not wait for a message."""
        self._timer = Timer(target.timeline, nanoseconds(fault.start_s), self._open_window)

    def _open_window(self) -> None:
        timeline = self.target.timeline
        if self.fault.when is None:
            self.fault.begin(self)
        elif self.fault.acts_by_itself:
            self._ticker = Timer(timeline, INTERVAL, self._test_condition, INTERVAL)
            if self._end is not None:
                self._timer = Timer(timeline, self._end - timeline.ns, self._test_condition)
            self._test_condition()

    def _test_condition(self) -> None:
        if not self._ticker:
            return
        self.fault.follow(self, not self.spent and self._holds())
        if self.spent:
            self._stop_testing()

    def _stop_testing(self) -> None:
        if self._ticker:
            self._ticker.cancel()
            self._ticker = None

    def test_condition_soon(self) -> None:
        """Test `when` at this instant too, because a value has been set from outside."""
        if self._ticker:
            Timer(self.target.timeline, 0, self._test_condition)

    def _holds(self) -> bool:
        try:
            return self._condition is None or self._condition.holds()
        except Exception as error:  # The formula may read a value that a user's model computes.
            self._switch_off(error)
            return False

    def _switch_off(self, cause: Exception) -> None:
        """Close the fault's time window for good, and fail the device."""
        self._end = self.target.timeline.ns
        reason = cause if isinstance(cause, BenchError) else f"a value in its formula raised {cause!r}"
        self.target.failed(BenchError(f"fault {self.number} ({self.fault.kind}) is off, because {reason}"))

    def last_for(self, seconds: float) -> None:
        """Keep the fault on for `seconds` from now, and stop testing its `when`. Later calls do nothing."""
        if self._condition:
            self._condition = None
            self._end = self.target.timeline.ns + nanoseconds(seconds)
            self._stop_testing()

    @cached_property
    def random(self) -> random.Random:
        return random.Random(f"{self.target.timeline.seed}/{self.target.name}/{self.fault.kind}/{self._rank}")

    @property
    def spent(self) -> bool:
        """Whether the fault has had all its hits, or its time window has closed."""
        if self.hits == self.fault.most_hits:
            return True
        return self._end is not None and self.target.timeline.ns >= self._end

    def triggers(self, subject: Message | None) -> bool:
        """Decide whether the fault acts on this message, and count the hit if it does."""
        fault = self.fault
        target = self.target
        try:
            if self.spent or target.timeline.ns < self._start or not fault.aims_at(subject):
                return False
        except BenchError as error:  # The pattern in `match` took too long.
            self._switch_off(error)
            return False
        if self._condition and not self._holds():
            return False
        if self._passed < fault.after:
            self._passed += 1
            if self.spared is not None:
                self.spared.append(subject)
            return False
        if fault.probability < 1 and self.random.random() >= fault.probability:
            return False
        self.subject = subject
        self.hit()
        return True

    def hit(self) -> None:
        self.hits += 1
        cause = f"fault {self.number}, hit {self.hits}" if self.number else "the sweep's fault"
        self.target.note(f"{self.fault.kind} ({cause})", "fault")

    def refuse_clients(self, seconds: float | None) -> None:
        """Refuse new clients for `seconds` or, if that is None, until the fault is cleared."""
        self.set_refusing(True)
        self._timer.cancel()
        if seconds is not None:
            self._timer = Timer(self.target.timeline, nanoseconds(seconds), lambda: self.set_refusing(False))

    def set_refusing(self, refusing: bool) -> None:
        self.is_refusing = refusing
        self.target.link.refuse(self, refusing)

    def clear(self) -> None:
        self.cleared = True
        self._timer.cancel()
        self._stop_testing()
        self.set_refusing(False)

    def describe(self) -> dict[str, Any]:
        return {"id": self.number, **self.fault.table(), "hits": self.hits, "spent": self.spent}


class OneShotFault(Fault):
    """A fault that needs no message. Unless it is aimed at messages, it triggers once, as soon as it can."""

    needs_message = False

    @cached_property
    def aimed(self) -> bool:
        """Whether the user has given a key that only makes sense for messages."""
        aim = {"on", "match", "after", "probability", "direction"} & self.table().keys()
        return bool(aim) or (self.times or 1) > 1

    @property
    def most_hits(self) -> int | None:
        return self.times if self.aimed else 1

    @property
    def acts_by_itself(self) -> bool:
        return not self.aimed

    def begin(self, active: "ActiveFault") -> None:
        # If there is no client yet, the fault keeps its one hit for the first message that passes.
        if not self.aimed and not active.spent and active.target.clients:
            active.hit()
            deliveries = self.apply([], active)
            for client in active.target.clients:
                client.offer(deliveries)


class Payload(Table):
    """Bytes that a user gives, as text or in hexadecimal."""

    data: str | None = None
    hex: str | None = Field(None, pattern=r"^([0-9a-fA-F]{2} ?)*$")

    @model_validator(mode="before")
    @classmethod
    def _one_form(cls, table: dict[str, Any]) -> dict[str, Any]:
        if "data" in table and "hex" in table:
            raise ValueError('give "data" or "hex", not both')
        if isinstance(table.get("data"), bytes):
            table["hex"] = table.pop("data").hex()
        return table

    @property
    def payload(self) -> bytes | None:
        if self.hex is not None:
            return bytes.fromhex(self.hex)
        return None if self.data is None else self.data.encode(errors="replace")
