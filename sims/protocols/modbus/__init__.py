"""The server's side of Modbus, from the application protocol 1.1b3 and the serial and TCP guides."""

from sims.protocols.modbus.device import ModbusDevice

__all__ = ["ModbusDevice"]
