"""PyVISA-py's serial session, on a device whose link is `rfc2217://`."""

from pyvisa import attributes
from pyvisa.constants import ResourceAttribute as Attribute
from pyvisa_py.serial import SerialSession

from sims.client.network_port import NetworkPort

_KEPT_BY_THE_SESSION = (
    Attribute.asrl_end_in,
    Attribute.asrl_end_out,
    Attribute.send_end_enabled,
    Attribute.termchar,
    Attribute.termchar_enabled,
    Attribute.suppress_end_enabled,
)


class NetworkSerialSession(SerialSession):  # type: ignore[misc]
    def __init__(self, manager: int, url: str) -> None:
        self._url = url
        super().__init__(manager, "ASRL1::INSTR")  # PyVISA-py needs a name that it can parse.

    def after_parsing(self) -> None:
        self.interface = NetworkPort(self._url, timeout=self.timeout, write_timeout=self.timeout)
        for attribute in _KEPT_BY_THE_SESSION:
            self.attrs[attribute] = attributes.AttributesByID[attribute].default
