"""The faults that are armed on one device, and the choice of which messages they act on."""

from collections import Counter, deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from virtual_bus.errors import BenchError, unknown
from virtual_bus.model.events import Message
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.surroundings import Delivery

if TYPE_CHECKING:  # These classes need pydantic, which a bench with no faults never loads.
    from virtual_bus.faults.base import ActiveFault, Fault, Target

_MOST_FAULTS = 100
"""How many faults can be armed on one device."""
_REMEMBERED_REQUESTS = 1024


class Faults:
    def __init__(self, target: "Target", spec: DeviceSpec) -> None:
        self._target = target
        self._spec = spec
        self._ranks: Counter[str] = Counter()
        """How many faults of each kind have been armed since the last reset."""
        self.armed: list[ActiveFault] = []
        self._hidden: list[ActiveFault] = []
        """A sweep's faults. The program and its test can neither see them nor clear them."""
        self.live: list[ActiveFault] = []
        """The armed faults that were not yet spent when the last message passed."""
        self.request: Message | None = None
        """The request that the device is handling."""
        self._retired_unfired: deque[ActiveFault] = deque(maxlen=_MOST_FAULTS)
        """The injected faults that are no longer armed, and never fired."""
        self._retired_fired: set[tuple[str, str]] = set()
        self._triggered_by: Message | None = None
        """The last request for which the model carried out a fault."""
        self._altered: deque[int] = deque(maxlen=_REMEMBERED_REQUESTS)
        """The hashes of the latest requests that a fault made up or damaged."""

    @property
    def unfired(self) -> "list[ActiveFault]":
        """The faults that have never fired, including injected faults that are no longer armed."""
        return [*self._retired_unfired, *(active for active in self.armed if not active.hits)]

    @property
    def fired(self) -> set[tuple[str, str]]:
        """The kind and the direction of each fault that has fired since the last reset."""
        faults = [active.fault for active in self.armed + self._hidden if active.hits]
        return self._retired_fired | {(fault.kind, fault.direction) for fault in faults}

    @property
    def spoilt_the_request(self) -> bool:
        """Whether a fault has changed the request that is being handled, or the model's response to it."""
        if self.request is None:
            return False
        if self.request is self._triggered_by:
            return True
        return bool(self._altered) and hash(self.request) in self._altered

    def kinds(self) -> dict[str, "type[Fault]"]:
        """Return the kinds of fault that can be armed on this device, whatever its link."""
        from virtual_bus.faults.catalogue import kinds_for

        return kinds_for(self._spec)

    def _parse(self, table: Mapping[str, Any]) -> "Fault":
        kinds = self.kinds()
        if not kinds:
            raise BenchError(
                "a plant has no link, so it takes no fault; arm the fault on an instrument, "
                "or set the plant's value"
            )
        if "kind" not in table:
            raise BenchError(f'the key "kind" is missing (one of: {", ".join(kinds)})')
        if (kind := str(table["kind"])) not in kinds:
            raise unknown("kind of fault", kind, kinds)
        if reason := self._target.cannot(kind):
            raise BenchError(f'"{kind}" makes no sense on this link: {reason}')
        fault = kinds[kind].parse(table)
        fault.check()
        return fault

    def arm_hidden(self, table: Mapping[str, Any]) -> "ActiveFault":
        from virtual_bus.faults.base import ActiveFault

        added = ActiveFault(self._parse(table), 0, 0, self._target, injected=False)
        self._hidden.append(added)
        self.live.append(added)
        return added

    def arm(self, table: Mapping[str, Any], *, injected: bool = False) -> "ActiveFault":
        from virtual_bus.faults.base import ActiveFault

        fault = self._parse(table)
        kind = fault.kind
        if len(self.armed) >= _MOST_FAULTS:
            for active in [active for active in self.armed if active.spent]:
                self._retire(active)
        if len(self.armed) >= _MOST_FAULTS:
            raise BenchError(f"a device takes at most {_MOST_FAULTS} faults; clear some")
        # `number` is the fault's ID on this device. Its rank among faults of its kind seeds its random
        # numbers, so arming a fault of another kind does not change them.
        number = self._ranks.total() + 1
        added = ActiveFault(fault, number, self._ranks[kind] + 1, self._target, injected)
        self._ranks[kind] += 1
        self.armed.append(added)
        self.live = [active for active in self.armed + self._hidden if not active.spent]
        return added

    def clear(self, number: int | None = None) -> None:
        """Clear one fault, or all of them. Messages that are already delayed keep their delay."""
        chosen = [active for active in self.armed if number in (None, active.number)]
        if number is not None and not chosen:
            raise unknown("fault", str(number), (str(active.number) for active in self.armed))
        for active in chosen:
            self._retire(active)
            active.clear()
        self.live = [active for active in self.live if not active.cleared]

    def reset(self) -> None:
        self.clear()
        self._ranks.clear()
        self._altered.clear()
        self._retired_fired.clear()

    def _retire(self, active: "ActiveFault") -> None:
        self.armed.remove(active)
        if active.hits:
            self._retired_fired.add((active.fault.kind, active.fault.direction))
        elif active.injected:
            self._retired_unfired.append(active)

    def triggered(self, kind: str, output: Message | None = None) -> "Fault | None":
        """The fault of this kind that triggers now. The caller, a model or a link, carries it out.

        If unsolicited `output` is given, `on` and `match` look at it, and not at the current request.
        """
        for active in self.live:
            if active.fault.kind == kind and active.triggers(output or self.request):
                self._triggered_by = self.request
                return active.fault
        return None

    def on_request(self, request: Message) -> list[Delivery]:
        """Return what the device gets in place of `request`."""
        deliveries: list[Delivery] = [(0, request)]
        self.live = [active for active in self.live if not active.spent]
        for active in self.live:
            if active.fault.direction == "request" and deliveries and active.triggers(request):
                deliveries = active.fault.apply(deliveries, active)
        self._altered += (
            hash(item) for _, item in deliveries if isinstance(item, Message) and item != request
        )
        return deliveries

    def on_output(self, output: Message | None, request: Message | None) -> list[Delivery]:
        """Return what the client gets in place of `output`.

        `output` is None for a request that has no reply, and `request` is None for unsolicited output.
        """
        deliveries: list[Delivery] = [] if output is None else [(0, output)]
        if not self.live:
            return deliveries
        self.live = [active for active in self.live if not active.spent]
        for active in sorted(self.live, key=lambda active: active.fault.applies_last):
            fault = active.fault
            if not fault.acts_on_output(bool(deliveries), request is not None):
                continue
            # `on` and `match` usually look at the request. If there is none, they look at the output itself,
            # provided that it is a CAN frame or that the fault's direction is "unsolicited".
            aims_at_output = request is None and (
                fault.direction == "unsolicited" or type(output) is CanFrame
            )
            if active.triggers(output if aims_at_output else request):
                deliveries = fault.apply(deliveries, active)
        return deliveries
