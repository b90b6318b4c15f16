"""An ECU that answers UDS (ISO 14229-1) over ISO-TP. Each of three classes builds on the one before it.

`UdsNode` turns frames into requests, `UdsServer` has the rules that all services share, and `UdsDevice` has
the services.
"""

from sims.protocols.uds.codes import NegativeResponse
from sims.protocols.uds.device import UdsDevice
from sims.protocols.uds.services import service

__all__ = ["NegativeResponse", "UdsDevice", "service"]
