"""The device side of OTDP's native UART JSON protocol (§5, §6.2, §7)."""

from sims.protocols.uart_json.device import UartJsonDevice

__all__ = ["UartJsonDevice"]
