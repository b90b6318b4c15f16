"""The handles with which a test controls a device or a fault. Each call first takes in what clients sent."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sims.bench import status
from sims.bench.config import plain
from sims.bench.engine import Engine
from virtual_bus.core.traffic import Traffic
from virtual_bus.errors import BenchError, place
from virtual_bus.links.memory import MemoryLink, MemoryNode, MemoryStream

if TYPE_CHECKING:
    from virtual_bus.faults.base import ActiveFault


class DeviceHandle:
    def __init__(self, engine: Engine, name: str) -> None:
        self.name = name
        self.endpoint = engine.endpoints[name]
        self._engine = engine
        self._runner = engine.runners[name]

    def get(self, name: str) -> Any:
        with place(self.name):
            return self._engine.call(lambda: copy.deepcopy(self._runner.get(name)))

    def describe(self, name: str) -> dict[str, Any]:
        """A value as JSON, with its type, unit and bounds, and the signal that drives it."""
        with place(self.name):
            return self._engine.call(lambda: status.of_value(self._runner, name))

    def set(self, name: str, value: Any) -> None:
        """Set a value to a constant, or to a signal described by a dict. None gives it back to the model."""
        self._set(name, plain(value), may_refuse=True)

    def repeat_set(self, name: str, value: Any) -> None:
        """Repeat a `set` from a recording, even for a value that `set` refuses as impossible to set.

        Recordings from an earlier release may hold such calls.
        """
        self._set(name, plain(value), may_refuse=False)

    def _set(self, name: str, value: Any, *, may_refuse: bool) -> None:
        def change() -> None:
            if may_refuse and (reason := self._why_impossible(name, value)):
                raise BenchError(f"{name}: {reason}")
            self._runner.set(name, value)
            for runner in self._engine.runners.values():
                for active in runner.faults.live:
                    active.test_condition_soon()

        self._change(change, {"set": name, "to": value})

    def _why_impossible(self, name: str, value: Any) -> str | None:
        runner = self._runner
        runner.values.find(name)
        return runner.spec.fixed_values.get(name) or runner.device.why_setting_is_impossible(name, value)

    def inject(self, kind: str, /, **settings: Any) -> "FaultHandle":
        def arm() -> "ActiveFault":
            armed = self._runner.faults.arm({**plain(settings), "kind": kind}, injected=True)
            self._runner.log.add("control", {"inject": armed.fault.table()})
            return armed

        return self._handle_of(self._change(arm))

    @property
    def faults(self) -> list["FaultHandle"]:
        """The faults that have not been cleared, including those that are spent and can fire no more."""
        return list(map(self._handle_of, self._engine.inspect(lambda: list(self._runner.faults.armed))))

    @property
    def fault_kinds(self) -> dict[str, Any]:
        """What can be injected here: each kind's `summary`, and the JSON type of each of its `keys`."""
        return status.of_fault_kinds(self._runner)

    def clear_faults(self, id: int | None = None) -> None:
        """Clear every fault, or the one with this `id`."""
        self._change(lambda: self._runner.faults.clear(id), {"clear": id})

    def reset(self) -> None:
        """Restore the bench file's values and faults, and empty the log. Clients stay connected."""
        self._change(lambda: self._engine.reset([self._runner]))

    @property
    def traffic(self) -> Traffic:
        return self._engine.inspect(self._runner.traffic)

    def connect(self) -> MemoryStream | MemoryNode:
        """Open a client on a `memory:` link."""
        link = self._engine.links[self.name]
        if not self._runner.spec.has_link:
            raise BenchError(f"{self.name} is a plant, which has no link to connect to")
        if not isinstance(link, MemoryLink):
            raise BenchError(f"{self.name} is at {self.endpoint.url}; connect() is for a memory: link")
        client: MemoryStream | MemoryNode = self._change(lambda: link.client(self._engine.call))
        return client

    def _handle_of(self, armed: "ActiveFault") -> "FaultHandle":
        return FaultHandle(self._engine, self, armed)

    def _change(self, action: Callable[[], Any], record: dict[str, Any] | None = None) -> Any:
        """Run an action that changes the device, and then put `record` in its log as a control call."""

        def change() -> Any:
            result = action()
            if record:
                self._runner.log.add("control", record)
            return result

        with place(self.name):
            return self._engine.change(change)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.endpoint.model} at {self.endpoint.url}>"


class FaultHandle:
    def __init__(self, engine: Engine, device: DeviceHandle, armed: "ActiveFault") -> None:
        self.id = armed.number
        self.kind = armed.fault.kind
        self._engine = engine
        self._device = device
        self._armed = armed

    @property
    def hits(self) -> int:
        return self._engine.inspect(lambda: self._armed.hits)

    def describe(self) -> dict[str, Any]:
        """The fault's settings, with its `id`, its `hits` and whether it is `spent`."""
        return self._engine.inspect(self._armed.describe)

    def clear(self) -> None:
        """Clear this fault, unless it has been cleared already."""
        if self._engine.inspect(lambda: self._armed in self._engine.runners[self._device.name].faults.armed):
            self._device.clear_faults(self.id)

    def __repr__(self) -> str:
        return f"<fault on {self._device.name}: {self._armed.describe()}>"
