"""A device of ours that keeps one block."""

from typing import ClassVar

from sims import ScpiDevice
from virtual_bus import Value


class Store(ScpiDevice):
    default_name = "psu"
    data = Value(b"")
    commands: ClassVar = {"DATA": data}
