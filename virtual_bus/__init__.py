"""Wires and time for simulated devices. These names are all that a model needs."""

from virtual_bus.model.commands import LineDevice, command
from virtual_bus.model.device import CanDevice, Reply, StreamDevice
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.framing import Bursts, Framer, Lines, Packets
from virtual_bus.model.modem import ModemLine
from virtual_bus.model.surroundings import Process
from virtual_bus.model.values import Option, Value

__all__ = [
    "Bursts",
    "CanDevice",
    "CanFrame",
    "Framer",
    "LineDevice",
    "Lines",
    "ModemLine",
    "Option",
    "Packets",
    "Process",
    "Reply",
    "StreamDevice",
    "Value",
    "command",
]
