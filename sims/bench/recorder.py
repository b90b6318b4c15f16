"""Copies what happens on a bench into a recording. A failure to write is never a silent gap."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from sims.bench.plan import DevicePlan
from sims.devices import BUILT_IN
from sims.replay.files import create_recording
from virtual_bus.errors import BenchError
from virtual_bus.recording import Header, RecordedDevice, Sink
from virtual_bus.station import Station
from virtual_bus.timeline import Timeline
from virtual_bus.traffic import Entry

_RECORDED = {"in", "out", "open", "close", "control"}

logger = logging.getLogger("otdp_sim")


def _looks_writable(path: Path) -> bool:
    if os.path.lexists(path):
        return os.path.isfile(path) and os.access(path, os.W_OK)
    return os.path.isdir(path.parent) and os.access(path.parent, os.W_OK)


class Recorder:
    """It listens from the first, but touches the file only once the bench has started."""

    def __init__(
        self,
        path: Path,
        stations: Mapping[str, Station],
        report: Callable[[BenchError], None],
        *,
        overwrite: bool,
    ) -> None:
        if os.path.isfile(path) and not overwrite:
            raise BenchError(f"{path} exists; name another file, or overwrite it with --overwrite")
        self._path = path
        self._stations = stations
        self._early: list[Entry] = []
        self._sink: Sink | None = None
        self._held_back: Header | None = None
        """What a real device once said may be hard to get again, so the file waits for something new."""
        self._report = report
        self._failed = False
        for station in stations.values():
            station.log.listeners.append(self._record)

    def open(self, devices: Mapping[str, DevicePlan], timeline: Timeline, resources: ExitStack) -> None:
        recorded = {name: self._describe(self._stations[name], device) for name, device in devices.items()}
        seed = timeline.seed if any(device.model for device in recorded.values()) else None
        epoch = timeline.epoch.isoformat().replace("+00:00", "Z")
        header = Header(recorded, seed, epoch)
        if seed is None and _looks_writable(self._path):
            self._held_back = header
        else:
            try:
                self._sink = create_recording(self._path, header)
            except OSError as error:
                raise BenchError(f"cannot write {self._path}: {error.strerror}") from None
        resources.callback(self._close, timeline)
        self._catch_up()

    def finish(self) -> None:
        """The test went well, so it is worth recording that a driver connected and said nothing."""
        if not self._held_back:
            return
        if any(entry.kind == "open" for entry in self._early):
            self._begin(self._held_back)
            return
        name, station = next(iter(self._stations.items()))
        station.failed(
            BenchError(
                f"nothing was recorded; a driver must connect to the proxy, not to {station.model._proxy_for}"
                f" (a command finds it in OTDP_SIM_{name.upper().replace('-', '_')}_URL and the like)"
            )
        )

    def write(self, entry: Entry) -> None:
        if self._held_back and entry.kind in ("in", "out"):
            self._begin(self._held_back)
        try:
            if self._sink:
                self._sink.write(entry)
            elif not self._failed:
                self._early.append(entry)
        except (OSError, BenchError) as error:
            self._fail(error)
            self._let_go()

    def _begin(self, header: Header) -> None:
        self._held_back = None
        try:
            self._sink = create_recording(self._path, header)
        except OSError as error:
            self._fail(error)
        self._catch_up()

    def _catch_up(self) -> None:
        early, self._early = self._early, []
        for entry in early:
            self.write(entry)

    def _close(self, timeline: Timeline) -> None:
        self.write(Entry(0, timeline.ns, "", "end", 0, ""))
        self._let_go()

    def _describe(self, station: Station, device: DevicePlan) -> RecordedDevice:
        url = station.link.endpoint.url
        serial = (device.model.default_link if url == "memory:" else url).startswith(("serial:", "pty:"))
        link = "can" if station.medium == "can" else "pty" if serial else "tcp"
        if device.model._proxy_for:
            return RecordedDevice.parse({"link": link})
        model, file = device.label, device.folder / device.label
        if model.lower() not in BUILT_IN and os.path.isfile(file):
            model = os.path.relpath(file, self._path.parent)
        settings = {"values": {**device.values}, "options": {**device.options}}
        faults = [armed.fault.table() for armed in station.faults.armed]
        return RecordedDevice.parse({"link": link, "model": model, "faults": faults, **settings})

    def _record(self, entry: Entry) -> None:
        if entry.kind in _RECORDED:
            self.write(entry)

    def _let_go(self) -> None:
        sink, self._sink = self._sink, None
        try:
            if sink:
                sink.close()
        except OSError as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self._failed:
            self._failed = True
            cause = getattr(error, "strerror", None) or error
            failure = BenchError(f"the recording {self._path} stops short: {cause}")
            self._report(failure)
            logger.critical("%s", failure)
