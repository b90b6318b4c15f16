"""A plan's devices, seated at their stations and joined to their links. It knows no thread and no clock."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from sims.bench.addresses import Addresses
from sims.bench.plan import Plan
from virtual_bus import CanDevice
from virtual_bus.can_station import Bus, CanStation
from virtual_bus.connection import StreamStation
from virtual_bus.errors import BenchError, ModelError, place
from virtual_bus.links import open_link
from virtual_bus.links.base import Link
from virtual_bus.links.memory import MemoryLink
from virtual_bus.station import Station, summary
from virtual_bus.timeline import Timeline

if TYPE_CHECKING:
    from virtual_bus.loop import Loop

_KEPT_FAILURES = 10

logger = logging.getLogger("otdp_sim")


class Rack:
    def __init__(self, plan: Plan, timeline: Timeline) -> None:
        self.stations: dict[str, Station] = {}
        self.links: list[Link] = []
        self.failures: list[Exception] = []
        self._plan = plan
        self._timeline = timeline
        self._running = False
        timeline.failed = self._failed_on_timeline
        for name, device in plan.devices.items():
            kind = CanStation if issubclass(device.model, CanDevice) else StreamStation
            with place(device.where):
                station: Station = kind(
                    name, device.model, device.options, timeline, self.stations, self._failed
                )
            station.initial = device.values
            self.stations[name] = station
        self._set_values(list(self.stations.values()))

    def start(self, addresses: Addresses, loop: "Loop | None", resources: ExitStack) -> None:
        """With no loop, every link is a memory link. Closing `resources` undoes it all."""
        buses: dict[str, CanStation] = {}
        resources.callback(self.links.clear)
        for name, station in self.stations.items():
            device, station.loop = self._plan.devices[name], loop
            with place(device.where):
                url = addresses.of(name, device, station.medium) if loop else "memory:"
                if isinstance(station, CanStation) and _share_bus(station, device.link or url, buses):
                    continue
                with place(url):
                    station.link = (
                        open_link(url, station, loop, resources) if loop else MemoryLink(url, station)
                    )
                self.links.append(station.link)
        self._switch_on(list(self.stations.values()))
        for station in self.stations.values():
            resources.callback(station.stop)
        for link in self.links:
            link.start()
        self._timeline.run_until(0)
        if self.failures:
            raise BenchError(str(self.failures[0])) from self.failures[0].__cause__
        self._running = True

    def reset(self, stations: Sequence[Station]) -> None:
        for station in stations:
            station.failure = None
            station.faults.reset()
            station.power_off(forget=True)
            station.log.clear()
            station.log.add("control", {"reset": True})
        try:
            self._set_values(stations)
        finally:  # A starting value may follow one that has since been made to follow it.
            self._switch_on(stations)

    def _set_values(self, stations: Sequence[Station]) -> None:
        for station in stations:
            with place(self._plan.devices[station.name].where):
                for name, setting in station.initial.items():
                    station.set(name, setting)

    def _switch_on(self, stations: Sequence[Station]) -> None:
        for station in stations:
            device = self._plan.devices[station.name]
            for index, fault in enumerate(device.faults):
                with place(f"{device.where}: faults[{index}]"):
                    station.faults.arm(fault)
        for station in stations:
            station.power_on()

    def _failed_on_timeline(self, cause: BaseException) -> None:
        error = ModelError(f"a model's SimPy event raised {summary(cause)}")
        error.__cause__ = cause
        self._failed(error)

    def _failed(self, error: ModelError) -> None:
        if len(self.failures) < _KEPT_FAILURES:
            self.failures.append(error)
            if self._running:
                logger.error("%s", error, exc_info=error.__cause__)


def _share_bus(station: CanStation, address: str, buses: dict[str, CanStation]) -> bool:
    """Put it on a bus. True if an earlier device has named the same address, and has the link."""
    first = station if address.endswith((":0", "memory:")) else buses.setdefault(address, station)
    station.bus = Bus() if first is station else first.bus
    station.bus.join(station)
    if first is not station:
        station.link = first.link
    return first is not station
