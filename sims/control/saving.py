"""The traffic that the log still holds, as a recording.

A recording of the whole bench, from its start, names the models and the seed, so the run can be repeated.
After a reset, once the log has dropped entries, or if devices are left out, it names only the wiring:
each device's link, bus and `known_as` names. A remark then says so.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from sims.bench import Bench
from sims.bench.recorder import RECORDED, describe, epoch_of
from virtual_bus.core.traffic import Entry
from virtual_bus.recording import Header, RecordedDevice
from virtual_bus.recording.writing import Writer


class Saved(NamedTuple):
    content: bytes
    remarks: list[str]
    """What the file lacks, for the user to read when it is saved."""


def recording(bench: Bench, device: str | None) -> Saved:
    """The text of a recording of one device or, with None, of all."""
    engine, names = bench.engine, [bench[device].name] if device else list(bench)

    def look() -> tuple[list[Entry], int, int]:
        logs = [engine.runners[name].log for name in names]
        entries = [entry for log in logs for entry in log.entries()]
        return entries, sum(log.dropped for log in logs), engine.timeline.ns

    entries, dropped, now = engine.call(look)
    entries = sorted(entry for entry in entries if entry.kind in RECORDED)
    was_reset = any(entry.kind == "control" and "reset" in entry.data for entry in entries)
    losses = {
        "the log has let go of its oldest entries": dropped,
        "there has been a reset": was_reset,
        "it leaves out the other devices": names != list(bench),
    }
    loss = next((cause for cause, applies in losses.items() if applies), None)
    remarks = []
    if loss and not all(engine.runners[name].spec.proxy_for for name in names):
        remarks.append(
            f"The recording names no models, because {loss}. It replays, but verify needs --model."
        )
    devices = {}
    for name in names:
        config = engine.config.devices[name]
        described = describe(
            engine.runners[name], engine.config.devices, engine.links[name], config.faults, None
        )
        wiring = described.model_dump(include={"link", "bus", "known_as", "serial_settings"})
        devices[name] = RecordedDevice.parse(wiring) if loss else described
    seed = bench.seed if any(each.model for each in devices.values()) else None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recording")
        with closing(Writer(path, Header(devices, seed, epoch_of(engine.timeline)))) as writer:
            if dropped:
                writer.write(Entry(0, 0, "", "note", 0, f"{dropped} older entries had left the log"))
            for remark in remarks:
                writer.write(Entry(0, 0, "", "note", 0, remark))
            for entry in _from_whole_requests(entries):
                writer.write(entry)
            writer.write(Entry(0, now, "", "end", 0, ""))
        return Saved(path.read_bytes(), remarks)


def _from_whole_requests(entries: list[Entry]) -> Iterator[Entry]:
    """If the log has dropped a connection's `open`, add one, and skip replies before its first request.

    A connection with no request in the log keeps its output, since the device may have sent that unasked.
    """
    asking = {(entry.device, entry.connection) for entry in entries if entry.kind == "in"}
    opened = set()
    for entry in entries:
        # Connection 0 marks an entry that belongs to no connection, such as a CAN frame.
        if entry.connection and (key := (entry.device, entry.connection)) not in opened:
            if entry.kind == "close" or (entry.kind == "out" and key in asking):
                continue
            opened.add(key)
            if entry.kind != "open":
                yield entry._replace(kind="open", data="")
        yield entry
