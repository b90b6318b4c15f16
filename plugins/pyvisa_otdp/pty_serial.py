"""A serial session on a pty. PyVISA-py sets the baud rate, and the parity and data bits go beside it."""

from typing import Any

from pyvisa.constants import ResourceAttribute as Attribute
from pyvisa.constants import StatusCode

from pyvisa_otdp.attributes import parity_letter
from pyvisa_otdp.wires import Wire


class PtyWire(Wire):
    def __init__(self, session: Any, settings: dict[int, Any]) -> None:
        """`settings` holds the session's attributes, and is shared with the library."""
        super().__init__(session)
        self._settings = settings

    def write(self, data: bytes, *, end: bool) -> tuple[int, StatusCode]:
        self._declare_frame()
        return super().write(data, end=end)

    def read(self, count: int, *, suppress_end: bool) -> tuple[bytes, StatusCode]:
        self._declare_frame()
        return super().read(count, suppress_end=suppress_end)

    def _declare_frame(self) -> None:
        from virtual_bus.system.pty_frame import declare_frame  # Windows lacks what this imports.

        parity = parity_letter(self._settings[Attribute.asrl_parity])
        declare_frame(self._session.interface.fileno(), self._settings[Attribute.asrl_data_bits], parity)
