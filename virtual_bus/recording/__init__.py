"""The recording format: JSON Lines, with a header and then one event a line. docs/recordings.md defines it.

An event is a log `Entry` whose serial number is its line number. Events are read and written one at a time,
so a recording never has to fit in memory.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pydantic import Field

from virtual_bus.core.traffic import Entry
from virtual_bus.schema import Table

FORMAT_KEY = "otdp_sim_recording"
FORMATS = (1, 2)
"""The versions of the format. A file is written as format 1 unless its content needs format 2."""
SETTINGS_NOTE = "serial settings: "
"""The start of a note that follows the header and gives a device's `serial_settings`.

They are in a note because every version skips a note, but refuses a header with a key that it does not know.
"""


class RecordedDevice(Table):
    """A device's settings, as in a bench file. A real device has no model."""

    link: str = Field("tcp", pattern="^[a-z0-9]+$")
    bus: str | None = None
    known_as: list[str] = Field(default_factory=list)
    model: str | None = None
    values: dict[str, Any] = Field(default_factory=dict)
    options: dict[str, Any] = Field(default_factory=dict)
    faults: list[dict[str, Any]] = Field(default_factory=list)
    serial_settings: str | None = None
    """The settings that a client of its serial line needed, such as `baud=9600&parity=even`."""

    @property
    def has_link(self) -> bool:
        """False for a plant, which has settings but no traffic."""
        return self.link != "none"

    @property
    def format(self) -> int:
        """The oldest recording format that can describe this device."""
        return 1 if self.link in ("tcp", "pty", "can") and self.bus is None and not self.known_as else 2


class Header(NamedTuple):
    devices: dict[str, RecordedDevice]
    seed: int | None = None
    """Only a recording of models has a seed."""
    epoch: str | None = None

    @property
    def has_can(self) -> bool:
        return any(device.link == "can" for device in self.devices.values())

    def moved(self, old_folder: Path, new_folder: Path) -> "Header":
        """The header for a copy in another folder. The path of a model's file starts from the folder."""
        devices = dict(self.devices)
        for name, device in self.devices.items():
            if device.model and not os.path.isabs(device.model) and os.path.isfile(old_folder / device.model):
                model = os.path.relpath(old_folder / device.model, new_folder)
                devices[name] = device.model_copy(update={"model": model})
        return self._replace(devices=devices)


class Recording(NamedTuple):
    path: Path
    header: Header
    events: Callable[[], Iterator[Entry]]
    """Reads the events from the start on each call. It raises `BenchError` where the file is damaged."""
    unit: str = "line"
    """What an event's serial number counts in the file, such as "line" or "frame". Error messages use it."""

    def place(self, serial: int) -> str:
        return f"{self.path}:{serial}" if self.unit == "line" else f"{self.path}: {self.unit} {serial}"


class Sink(Protocol):
    """Takes the events of a recording, and writes them in some file format."""

    def write(self, event: Entry) -> None: ...
    def close(self) -> None: ...

    def cut_short(self) -> None:
        """Close a file that could not take an event, so that no reader thinks it whole. This never fails."""
