"""An OTDP host: it admits descriptors, and runs their declarative drivers and adapters on real wires."""

from typing import TYPE_CHECKING

from otdp_host.lazy import lazy_names

if TYPE_CHECKING:
    from otdp_host.admission import admit
    from otdp_host.admission.findings import AdmissionError
    from otdp_host.blocking import BlockingDriver
    from otdp_host.descriptor import Descriptor
    from otdp_host.driver import Driver, OpenError
    from otdp_host.envelopes import Event, Result
    from otdp_host.operation import Operation
    from otdp_host.transports import CanDataFrame, CanTransport, I2cTransport, SpiTransport, StreamTransport

__all__ = [
    "AdmissionError",
    "BlockingDriver",
    "CanDataFrame",
    "CanTransport",
    "Descriptor",
    "Driver",
    "Event",
    "I2cTransport",
    "OpenError",
    "Operation",
    "Result",
    "SpiTransport",
    "StreamTransport",
    "admit",
]

# The module that defines each public name. A module is imported only when one of its names is first used, so
# that a bench can load its models with `otdp_host.imports` without waiting for pydantic.
_HOMES = {
    "AdmissionError": "otdp_host.admission.findings",
    "BlockingDriver": "otdp_host.blocking",
    "CanDataFrame": "otdp_host.transports",
    "CanTransport": "otdp_host.transports",
    "Descriptor": "otdp_host.descriptor",
    "Driver": "otdp_host.driver",
    "Event": "otdp_host.envelopes",
    "I2cTransport": "otdp_host.transports",
    "OpenError": "otdp_host.driver",
    "Operation": "otdp_host.operation",
    "Result": "otdp_host.envelopes",
    "SpiTransport": "otdp_host.transports",
    "StreamTransport": "otdp_host.transports",
    "admit": "otdp_host.admission",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
