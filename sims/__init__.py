"""Simulated instruments, and the bench that holds them."""

from typing import TYPE_CHECKING

from otdp_host.lazy import lazy_names

if TYPE_CHECKING:
    from sims.bench import Bench, DeviceHandle, FaultHandle
    from sims.pipetting.robot.pylabrobot_deck import pylabrobot_deck
    from sims.protocols.i2c import I2cDevice
    from sims.protocols.modbus import ModbusDevice
    from sims.protocols.scpi import Block, ChannelList, Channels, ScpiDevice, ScpiError
    from sims.protocols.spi import SpiDevice
    from sims.protocols.uds import NegativeResponse, UdsDevice, service
    from virtual_bus.errors import BenchError, ModelError
    from virtual_bus.links.base import Endpoint

__all__ = [
    "Bench",
    "BenchError",
    "Block",
    "ChannelList",
    "Channels",
    "DeviceHandle",
    "Endpoint",
    "FaultHandle",
    "I2cDevice",
    "ModbusDevice",
    "ModelError",
    "NegativeResponse",
    "ScpiDevice",
    "ScpiError",
    "SpiDevice",
    "UdsDevice",
    "pylabrobot_deck",
    "service",
]

# Loaded on first use, so that a command imports only what it needs.
_HOMES = {
    "Bench": "sims.bench",
    "BenchError": "virtual_bus.errors",
    "Block": "sims.protocols.scpi",
    "ChannelList": "sims.protocols.scpi",
    "Channels": "sims.protocols.scpi",
    "DeviceHandle": "sims.bench",
    "Endpoint": "virtual_bus.links.base",
    "FaultHandle": "sims.bench",
    "I2cDevice": "sims.protocols.i2c",
    "ModbusDevice": "sims.protocols.modbus",
    "ModelError": "virtual_bus.errors",
    "NegativeResponse": "sims.protocols.uds",
    "ScpiDevice": "sims.protocols.scpi",
    "ScpiError": "sims.protocols.scpi",
    "SpiDevice": "sims.protocols.spi",
    "UdsDevice": "sims.protocols.uds",
    "pylabrobot_deck": "sims.pipetting.robot.pylabrobot_deck",
    "service": "sims.protocols.uds",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
