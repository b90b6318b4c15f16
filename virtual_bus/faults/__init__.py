"""The faults that are armed on one device, and the choice of which messages they strike.

Each fault draws from a random stream of its own, named by the seed, the device, its kind and its rank
among that kind. So no other fault or device can change what it does.
"""

import random
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from virtual_bus.errors import BenchError, unknown
from virtual_bus.time.timeline import Timer, nanoseconds

if TYPE_CHECKING:
    from virtual_bus.core.runner import DeviceRunner
    from virtual_bus.faults.base import Fault, Message, Piece

MOST_FAULTS = 100
"""Per device."""


class ActiveFault:
    """A fault at work."""

    def __init__(self, fault: "Fault", number: int, runner: "DeviceRunner", stream: str) -> None:
        self.fault = fault
        self.number = number
        self.runner = runner
        self.hits = 0
        self.timers: list[Timer] = []
        self.start = runner.timeline.ns + nanoseconds(fault.start_s)
        self.end = None if fault.window_s is None else self.start + nanoseconds(fault.window_s)
        self._stream = stream
        self._passed = 0
        self._broken = False

    @cached_property
    def random(self) -> random.Random:
        return random.Random(f"{self.runner.timeline.seed}/{self.runner.name}/{self._stream}")

    @property
    def spent(self) -> bool:
        return (
            self._broken
            or self.hits == self.fault.most_hits
            or (self.end is not None and self.runner.timeline.ns >= self.end)
        )

    def strikes(self, subject: "Message | None") -> bool:
        """Decide about one message, and count it."""
        fault = self.fault
        if self.spent or self.runner.timeline.ns < self.start or not self._aims_at(subject):
            return False
        if self._passed < fault.after:
            self._passed += 1
            return False
        if fault.probability < 1 and self.random.random() >= fault.probability:
            return False
        self.hit()
        return True

    def _aims_at(self, subject: "Message | None") -> bool:
        try:
            return self.fault.aims_at(subject)
        except BenchError as error:
            self._broken = True
            self.runner.failed(BenchError(f"fault {self.number} ({self.fault.kind}) is off, because {error}"))
            return False

    def hit(self) -> None:
        self.hits += 1
        self.runner.log.add("fault", f"{self.fault.kind} (fault {self.number}, hit {self.hits})")

    def describe(self) -> dict[str, Any]:
        return {"id": self.number, **self.fault.table(), "hits": self.hits, "spent": self.spent}


class Faults:
    def __init__(self, runner: "DeviceRunner") -> None:
        self._runner = runner
        self._ranks: Counter[str] = Counter()
        self._refusals: set[object] = set()
        self.armed: list[ActiveFault] = []
        self.request: Message | None = None
        """The request that the device is handling."""

    def kinds(self) -> dict[str, "type[Fault]"]:
        """What can be armed on this device, whatever its link."""
        from virtual_bus.faults.catalogue import kinds_for

        return kinds_for(self._runner.medium, self._runner.model._faults)

    def arm(self, table: Mapping[str, Any]) -> ActiveFault:
        kinds = self.kinds()
        if "kind" not in table:
            raise BenchError(f'the key "kind" is missing (one of: {", ".join(kinds)})')
        if (kind := str(table["kind"])) not in kinds:
            raise unknown("kind of fault", kind, kinds)
        if reason := self._runner.link.cannot(kind):
            raise BenchError(f'"{kind}" makes no sense on this link: {reason}')
        fault = kinds[kind].parse(table)
        fault.check()
        if len(self.armed) >= MOST_FAULTS:
            self.armed = [armed for armed in self.armed if not armed.spent]
        if len(self.armed) >= MOST_FAULTS:
            raise BenchError(f"a device takes at most {MOST_FAULTS} faults; clear some")
        self._ranks[kind] += 1
        armed = ActiveFault(fault, self._ranks.total(), self._runner, f"{kind}/{self._ranks[kind]}")
        self.armed.append(armed)
        armed.timers.append(
            Timer(self._runner.timeline, nanoseconds(fault.start_s), lambda: fault.begin(armed))
        )
        return armed

    def clear(self, number: int | None = None) -> None:
        """One fault, or all. What they have already delayed stays late."""
        chosen = [armed for armed in self.armed if number in (None, armed.number)]
        if number is not None and not chosen:
            raise unknown("fault", str(number), (str(armed.number) for armed in self.armed))
        for armed in chosen:
            self.armed.remove(armed)
            for timer in armed.timers:
                timer.cancel()
            self.refuse(armed, False)

    def reset(self) -> None:
        self.clear()
        self._ranks.clear()

    def refuse(self, reason: ActiveFault, refusing: bool) -> None:
        """The link takes no new clients for as long as any fault says so."""
        before = bool(self._refusals)
        (self._refusals.add if refusing else self._refusals.discard)(reason)
        if bool(self._refusals) != before:
            self._runner.link.refuse(not before)

    def strikes(self, kind: str) -> bool:
        """For faults that somebody else carries out: the model, or a listening link."""
        return any(armed.fault.kind == kind and armed.strikes(self.request) for armed in self.armed)

    def on_request(self, request: "Message | None") -> list["Piece"]:
        """What the device gets in place of `request`, each piece with its delay."""
        pieces: list[Piece] = [(0, request)]
        for armed in self.armed:
            wanted = armed.fault.in_path and armed.fault.direction == "request" and request is not None
            if wanted and pieces and armed.strikes(request):
                pieces = armed.fault.apply(pieces, armed)
        return pieces

    def on_output(self, output: "Message | None", request: "Message | None") -> list["Piece"]:
        """What the client gets in place of `output`. A request may have no output, and output no request."""
        pieces: list[Piece] = [] if output is None else [(0, output)]
        for armed in sorted(self.armed, key=lambda armed: armed.fault.applies_last):
            fault = armed.fault
            if not fault.in_path or fault.direction == "request" or (fault.needs_message and not pieces):
                continue
            if request is not None and fault.direction == "unsolicited":
                continue
            # A CAN frame is seldom a reply, so there `on` looks at the frame itself.
            itself = request is None and (fault.direction == "unsolicited" or self._runner.medium == "can")
            if armed.strikes(output if itself else request):
                pieces = fault.apply(pieces, armed)
        return pieces
