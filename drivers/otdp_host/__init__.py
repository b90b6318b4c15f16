"""An OTDP host: it admits descriptors, and runs their declarative drivers and adapters on real wires."""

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
