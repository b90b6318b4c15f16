"""The device side of SCPI-99 and IEEE 488.2."""

from sims.scpi.device import ScpiDevice
from sims.scpi.status import ScpiError

__all__ = ["ScpiDevice", "ScpiError"]
