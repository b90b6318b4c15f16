"""Copies what happens on a bench into a recording. A failed write is reported, so no gap goes unnoticed."""

import logging
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from sims.bench.config import DeviceConfig, Source, variable_name
from sims.devices import MODELS
from sims.files.outputs import Output
from sims.recordings.formats.marks import CAN_LOGS
from sims.recordings.formats.writing import create_recording, refuse_gzipped
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError
from virtual_bus.links.base import Link
from virtual_bus.links.memory import MemoryLink
from virtual_bus.links.registry import find_link
from virtual_bus.links.serial.uart import LineSettings
from virtual_bus.recording import Header, RecordedDevice, Sink
from virtual_bus.time.timeline import Timeline

RECORDED = {"in", "out", "open", "close", "control"}
"""The kinds of log entry that go into a recording."""

logger = logging.getLogger("otdp_sim")


def output_for(
    path: Path,
    sources: Sequence[Source],
    devices: Mapping[str, DeviceConfig],
    command: Sequence[str] | None,
    *,
    overwrite: bool,
) -> Output:
    """The recording's file, which must not be any file that the bench or the command reads."""
    refuse_gzipped(path)  # Check now, since the file may not be created until the command is under way.
    inputs = [source for source in sources if isinstance(source, str | os.PathLike)]
    for device in devices.values():
        named = [device.label, *device.options.values()]
        inputs += [device.folder / name for name in named if isinstance(name, str | os.PathLike)]
    # A file that the command names must not be overwritten either. The exception is a file with a
    # recording's suffix, because the command's job may be to read the new recording.
    if path.suffix.lower() not in (".jsonl", *CAN_LOGS):
        inputs += command or ()
    return Output(path, inputs, overwrite)


def describe(
    runner: DeviceRunner,
    devices: Mapping[str, DeviceConfig],
    link: Link,
    faults: Sequence[Mapping[str, Any]],
    folder: Path | None,
) -> RecordedDevice:
    """Describe a device for a recording's header.

    The path of a model's file is relative to the recording's `folder`, or absolute if that is None.
    """
    device = devices[runner.name]
    # A memory link is for this process alone, so a replay takes the model's usual link.
    kind = find_link(device.spec.link, device.spec.message)[0] if type(link) is MemoryLink else link
    wiring: dict[str, object] = {"link": "can" if device.spec.is_can else kind.recorded_as}
    if device.spec.is_can and len(link.runners) > 1:
        # CAN devices also share a bus if they have one channel's name or one address, and no `bus`.
        named = (bus for each in link.runners if (bus := devices[each.name].bus))
        wiring["bus"] = next(named, f"bus of {link.runners[0].name}")
    elif device.bus and not link.addressed:
        wiring["bus"] = device.bus
    wiring["known_as"] = device.names
    if wiring["link"] in ("pty", "rfc2217"):
        wiring["serial_settings"] = _serial_settings(link.url, device.spec.proxy_for)
    if device.spec.proxy_for:
        return RecordedDevice.parse(wiring)
    model, file = device.label, device.folder / device.label
    if model.lower() not in MODELS and os.path.isfile(file):
        model = os.path.relpath(file, folder) if folder else os.path.abspath(file)
    settings = {
        "values": {**device.values},
        "options": {**device.options, **runner.device.recorded_options()},
    }
    return RecordedDevice.parse({**wiring, "model": model, "faults": list(map(dict, faults)), **settings})


def _serial_settings(link: str, proxy_for: str) -> str | None:
    """The settings that the device's link gives, or else those of the real port behind a proxy.

    A real port whose address gives none may be a USB device that ignores them, so nothing is assumed.
    """
    serial = ("pty:", "rfc2217:", "serial:")
    if link.startswith(serial) and (query := link.partition("?")[2]):
        return query
    if proxy_for.startswith(serial) and (query := proxy_for.partition("?")[2]):
        return LineSettings.parse(query).as_query()
    return None


def epoch_of(timeline: Timeline) -> str:
    return timeline.epoch.isoformat().replace("+00:00", "Z")


def kept_beside(old: Path, successor: Path, what: str) -> str:
    """The message that says where the new traffic is, when the old recording was not replaced."""
    return f"{what} did not pass, so {old} is left as it was; the new traffic is in {successor}"


class Recorder:
    """Writes a bench's events to a file.

    A new recording of models is created once the command, if any, starts. A recording of proxies alone, or
    one that replaces a file, waits for an event worth keeping or for a successful end. From then on, each
    event is on the disk before any client can see it.

    `command` is what the command line will run: empty if it only serves, and None for a bench that is made
    in Python.

    If the command fails, an old recording is kept. The new recording is written beside it, and replaces it
    only after both `command_passed` and `finish` have been called.
    """

    def __init__(
        self,
        output: Output,
        runners: Mapping[str, DeviceRunner],
        report: Callable[[BenchError], None],
        command: Sequence[str] | None,
    ) -> None:
        self._output = output
        self._path = output.path
        self._runners = runners
        self._early: list[Entry] = []
        """The events from before the file was created."""
        self._sink: Sink | None = None
        self._held_back: Header | None = None
        """The header, until the file is created."""
        self._has_models = False
        """False if all devices are proxies for real ones."""
        self._awaits_command = bool(command)
        """Whether the command has yet to start. No file is created until it starts or a client appears."""
        self._command = command
        self._command_passed = self._verdict_is_clean = False
        self._successor: Path | None = None
        """The file that is being written beside the old recording, if there is one."""
        self._report = report
        self._failed = False
        self._is_can_log = self._path.suffix.lower() in CAN_LOGS and any(
            runner.spec.is_can for runner in runners.values()
        )
        for runner in runners.values():
            runner.log.listeners.append(self._record)

    def open(
        self,
        devices: Mapping[str, DeviceConfig],
        links: Mapping[str, Link],
        timeline: Timeline,
        resources: ExitStack,
    ) -> None:
        recorded = {}
        for name, runner in self._runners.items():
            faults = [armed.fault.table() for armed in runner.faults.armed]
            recorded[name] = describe(runner, devices, links[name], faults, self._path.parent)
        self._has_models = any(device.model for device in recorded.values())
        seed = timeline.seed if self._has_models else None
        header = self._held_back = Header(recorded, seed, epoch_of(timeline))
        if self._has_models and not self._output.is_taken and not self._awaits_command:
            self._create(header)
        resources.callback(self._close, timeline)
        self._begin_if_due(self._early)

    def command_started(self) -> None:
        self._awaits_command = False
        self._begin_if_due(self._early)

    def command_passed(self) -> None:
        self._command_passed = True

    def finish(self) -> None:
        """Note that the run has ended with a clean verdict.

        If all devices are proxies and there is no file yet, a driver that connected and sent nothing is
        still worth recording. If no driver connected, the run fails.
        """
        self._verdict_is_clean = True
        if not self._held_back or self._has_models:
            return
        if any(entry.kind == "open" for entry in self._early):
            if self._passed or not self._command:
                self._begin(self._held_back)
            return
        name, runner = next(iter(self._runners.items()))
        runner.failed(
            BenchError(
                f"nothing was recorded; a driver must connect to the proxy, not to {runner.spec.proxy_for}"
                f" (a command finds it in OTDP_SIM_{variable_name(name)}_URL and the like)"
            )
        )

    def write(self, entry: Entry) -> None:
        """Write an entry, or keep it until the file is created. A CAN log needs no byte-stream entries."""
        if self._sink:
            try:
                self._sink.write(entry)
            except (OSError, BenchError) as error:
                sink, self._sink = self._sink, None
                sink.cut_short()
                self._stop_short(error)
        elif not self._failed and not (self._is_can_log and isinstance(entry.data, bytes)):
            self._early.append(entry)
            self._begin_if_due([entry])

    @property
    def _passed(self) -> bool:
        return self._command_passed and self._verdict_is_clean and not self._failed

    def _begin_if_due(self, entries: Sequence[Entry]) -> None:
        """Create the file if it is still held back and, given these entries, need wait no longer."""
        if not (header := self._held_back):
            return
        kinds = {entry.kind for entry in entries}
        if kinds & {"open", "in"}:  # A client is there, so the command has started.
            self._awaits_command = False
        # If all devices are proxies, or the file is a CAN log, only a message is worth creating the file
        # for. The file may replace an old recording of a real device, which may be hard to make again.
        worth = {"in", "out"} if not self._has_models or self._is_can_log else RECORDED
        is_new = self._has_models and not self._output.is_taken
        if not self._awaits_command and (is_new or kinds & worth):
            self._begin(header)

    def _begin(self, header: Header) -> None:
        try:
            self._create(header)
        except BenchError as error:
            self._fail(error)

    def _create(self, header: Header) -> None:
        """Create the file, and write the header and the early events. If that fails, an old file is kept."""
        self._held_back, early, self._early = None, self._early, []
        output = self._output
        if self._command and output.is_taken:
            output = Output(output.successor(), overwrite=False)
        with output.writing(stays_open=True) as draft, ExitStack() as undo:
            sink = create_recording(self._path, draft, header)
            undo.callback(_abandon, sink)
            if output is not self._output:
                with suppress(OSError):  # A private recording stays private, where permissions exist.
                    shutil.copymode(self._path, draft)
            for entry in early:
                sink.write(entry)
            undo.pop_all()
        self._sink = sink
        if output is not self._output:
            self._successor = output.path

    def _close(self, timeline: Timeline) -> None:
        if (header := self._held_back) and self._has_models:
            # No event has created the file. It is created now, with no traffic, for a bench made in Python or
            # a run that passed, unless it is a CAN log.
            if (self._command is None or self._passed) and not self._is_can_log:
                self._begin(header)
            elif self._output.is_taken and not self._awaits_command:
                logger.warning("nothing was recorded, so %s is left as it was", self._path)
        if self._sink:
            self.write(Entry(0, timeline.ns, "", "end", 0, ""))
        self._let_go()
        if self._successor:
            self._settle(self._successor)

    def _settle(self, successor: Path) -> None:
        """Replace the old recording with the new one if the run passed. Otherwise keep both, and warn."""
        if not self._passed:
            logger.warning("%s", kept_beside(self._path, successor, "the run"))
            return
        try:
            self._output.replace_with(successor)
        except BenchError as error:
            self._fail(BenchError(f"{error}; the new recording is in {successor}"))

    def _record(self, entry: Entry) -> None:
        if entry.kind in RECORDED:
            self.write(entry)

    def _let_go(self) -> None:
        sink, self._sink = self._sink, None
        try:
            if sink:
                sink.close()
        except OSError as error:
            self._stop_short(error)

    def _stop_short(self, error: Exception) -> None:
        cause = getattr(error, "strerror", None) or error
        self._fail(BenchError(f"the recording {self._successor or self._path} stops short: {cause}"))

    def _fail(self, failure: BenchError) -> None:
        if not self._failed:
            self._failed = True
            self._report(failure)


def _abandon(sink: Sink) -> None:
    with suppress(OSError):
        sink.close()
