"""A config's devices, seated at their runners and joined to their links. It knows no thread and no clock."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from sims.bench.addresses import Addresses
from sims.bench.config import BenchConfig
from virtual_bus import CanDevice
from virtual_bus.core.can_bus import Bus, CanStation
from virtual_bus.core.runner import DeviceRunner, summary
from virtual_bus.core.session import StreamStation
from virtual_bus.errors import BenchError, ModelError, place
from virtual_bus.links import open_link
from virtual_bus.links.base import Link
from virtual_bus.links.memory import MemoryLink
from virtual_bus.time.timeline import Timeline

if TYPE_CHECKING:
    from virtual_bus.time.loop import Loop

_KEPT_FAILURES = 10

logger = logging.getLogger("otdp_sim")


class Rack:
    def __init__(self, config: BenchConfig, timeline: Timeline) -> None:
        self.runners: dict[str, DeviceRunner] = {}
        self.links: list[Link] = []
        self.failures: list[Exception] = []
        self._config = config
        self._timeline = timeline
        self._running = False
        timeline.failed = self._failed_on_timeline
        for name, device in config.devices.items():
            kind = CanStation if issubclass(device.model, CanDevice) else StreamStation
            with place(device.where):
                runner: DeviceRunner = kind(
                    name, device.model, device.options, timeline, self.runners, self._failed
                )
            runner.initial = device.values
            self.runners[name] = runner
        self._set_values(list(self.runners.values()))

    def start(self, addresses: Addresses, loop: "Loop | None", resources: ExitStack) -> None:
        """With no loop, every link is a memory link. Closing `resources` undoes it all."""
        buses: dict[str, CanStation] = {}
        resources.callback(self.links.clear)
        for name, runner in self.runners.items():
            device, runner.loop = self._config.devices[name], loop
            with place(device.where):
                url = addresses.of(name, device, runner.medium) if loop else "memory:"
                if isinstance(runner, CanStation) and _share_bus(runner, device.link or url, buses):
                    continue
                with place(url):
                    runner.link = open_link(url, runner, loop, resources) if loop else MemoryLink(url, runner)
                self.links.append(runner.link)
        self._switch_on(list(self.runners.values()))
        for runner in self.runners.values():
            resources.callback(runner.stop)
        for link in self.links:
            link.start()
        self._timeline.run_until(0)
        if self.failures:
            raise BenchError(str(self.failures[0])) from self.failures[0].__cause__
        self._running = True

    def reset(self, runners: Sequence[DeviceRunner]) -> None:
        for runner in runners:
            runner.failure = None
            runner.faults.reset()
            runner.power_off(forget=True)
            runner.log.clear()
            runner.log.add("control", {"reset": True})
        try:
            self._set_values(runners)
        finally:  # A starting value may follow one that has since been made to follow it.
            self._switch_on(runners)

    def _set_values(self, runners: Sequence[DeviceRunner]) -> None:
        for runner in runners:
            with place(self._config.devices[runner.name].where):
                for name, setting in runner.initial.items():
                    runner.set(name, setting)

    def _switch_on(self, runners: Sequence[DeviceRunner]) -> None:
        for runner in runners:
            device = self._config.devices[runner.name]
            for index, fault in enumerate(device.faults):
                with place(f"{device.where}: faults[{index}]"):
                    runner.faults.arm(fault)
        for runner in runners:
            runner.power_on()

    def _failed_on_timeline(self, cause: BaseException) -> None:
        error = ModelError(f"a model's SimPy event raised {summary(cause)}")
        error.__cause__ = cause
        self._failed(error)

    def _failed(self, error: ModelError) -> None:
        if len(self.failures) < _KEPT_FAILURES:
            self.failures.append(error)
            if self._running:
                logger.error("%s", error, exc_info=error.__cause__)


def _share_bus(runner: CanStation, address: str, buses: dict[str, CanStation]) -> bool:
    """Put it on a bus. True if an earlier device has named the same address, and has the link."""
    first = runner if address.endswith((":0", "memory:")) else buses.setdefault(address, runner)
    runner.bus = Bus() if first is runner else first.bus
    runner.bus.join(runner)
    if first is not runner:
        runner.link = first.link
    return first is not runner
