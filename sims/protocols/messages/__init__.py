"""Descriptions of protocols' messages. `base.py` has the contract, and each other file has one protocol.

Nothing here imports a device, so code that only reads traffic starts quickly.
"""

from sims.protocols.messages.base import Protocol
from sims.protocols.messages.http import Http
from sims.protocols.messages.modbus_tcp import ModbusTcp
from sims.protocols.messages.otdp import Otdp

ASSUMED: Protocol = Otdp()
"""The protocol assumed for a device that speaks none of `RECOGNISED`.

OTDP's envelopes are recognised even when they are mixed with other traffic.
"""

RECOGNISED: tuple[Protocol, ...] = (ModbusTcp(), Http())
"""The protocols that a device is taken to speak only if its traffic proves it. See `Protocol.is_proof`."""
