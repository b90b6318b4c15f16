"""PyVISA-py's library, with every name led to a simulated device, and made to act as that name implies."""

import logging
import os
import time
from dataclasses import dataclass
from typing import Any

from pyvisa import attributes, constants, rname
from pyvisa.constants import EventMechanism, EventType, InterfaceType, SerialTermination, StatusCode
from pyvisa.constants import ResourceAttribute as Attribute
from pyvisa.errors import VisaIOError
from pyvisa.highlevel import ResourceInfo
from pyvisa.util import LibraryPath
from pyvisa_py.highlevel import PyVisaLibrary
from pyvisa_py.protocols.vxi11 import RX_CHR, RX_END

from pyvisa_otdp import directory
from pyvisa_otdp.attributes import board_of, implied, interface_of, passed_on
from virtual_bus.errors import BenchError
from virtual_bus.visa_names import VisaName, parse_name

_REQUESTING_SERVICE = 64
_POLL_S = 0.01

logger = logging.getLogger("otdp_sim")


@dataclass
class _Opened:
    name: VisaName
    address: VisaName
    attributes: dict[int, Any]
    passed_on: set[Attribute]
    read_ended: bool = False
    """Whether the latest VXI-11 read met END or the terminator."""
    polled: int | None = None
    """The status byte that showed a service request, kept for the driver's own poll."""


class OtdpLibrary(PyVisaLibrary):  # type: ignore[misc]
    @staticmethod
    def get_library_paths() -> tuple[LibraryPath]:
        return (LibraryPath("otdp"),)

    @staticmethod
    def get_debug_info() -> list[str]:
        return ["The simulated devices of otdp-sim"]

    def _init(self) -> None:
        super()._init()
        self._opened: dict[int, _Opened] = {}
        self._file = None if self.library_path == "otdp" else os.path.abspath(self.library_path)
        if self._file:
            directory.serve(self._file)

    # Names

    def list_resources(self, session: int, query: str = "?*::INSTR") -> tuple[str, ...]:
        try:
            return rname.filter(directory.listed(self._file), query)
        except BenchError as error:
            logger.warning("@otdp: %s", error)
            return ()

    def parse_resource_extended(self, session: int, resource_name: str) -> tuple[ResourceInfo, StatusCode]:
        try:
            name = parse_name(resource_name)
        except BenchError:
            unknown = ResourceInfo(InterfaceType.unknown, 0, "", None, None)
            return unknown, StatusCode.error_invalid_resource_name
        info = ResourceInfo(interface_of(name), board_of(name), name.resource_class, name.canonical, None)
        return info, StatusCode.success

    def open(self, session: int, resource_name: str, *settings: Any, **named: Any) -> tuple[int, StatusCode]:
        try:
            name = parse_name(resource_name)
            address = directory.resolve(name, self._file)
            handle, status = super().open(session, address.canonical, *settings, **named)
        except (BenchError, OSError) as cause:
            error = VisaIOError(StatusCode.error_resource_not_found)
            error.args = (f"{error.abbreviation}: @otdp: {cause}",)
            raise error from None
        opened = self._opened[handle] = _Opened(name, address, implied(name), passed_on(name, address))
        if hasattr(client := self.sessions[handle].interface, "device_read"):
            _watch_reads(client, opened)
        return handle, status

    def close(self, session: int) -> StatusCode:
        status: StatusCode = super().close(session)
        if self._opened.pop(session, None):
            del self.sessions[session]
        return status

    # Attributes

    def get_attribute(self, session: int, attribute: Attribute) -> tuple[Any, StatusCode]:
        opened = self._opened.get(session)
        if opened is None or attribute in opened.passed_on or attribute not in opened.attributes:
            return super().get_attribute(session, attribute)  # type: ignore[no-any-return]
        return opened.attributes[attribute], self.handle_return_value(session, StatusCode.success)

    def set_attribute(self, session: int, attribute: Attribute, attribute_state: Any) -> StatusCode:
        opened, kind = self._opened.get(session), attributes.AttributesByID.get(attribute)
        if opened is None or attribute in opened.passed_on:
            return super().set_attribute(session, attribute, attribute_state)  # type: ignore[no-any-return]
        if not (kind and kind.in_resource((interface_of(opened.name), opened.name.resource_class))):
            return self._status(session, StatusCode.error_nonsupported_attribute)
        if not kind.write:
            return self._status(session, StatusCode.error_attribute_read_only)
        opened.attributes[attribute] = attribute_state
        return self._status(session)

    # Operations that PyVISA-py lacks, or does otherwise than the name's own bus

    def read(self, session: int, count: int) -> tuple[bytes, StatusCode]:
        if (opened := self._opened.get(session)) and Attribute.termchar_enabled not in opened.passed_on:
            # On a serial port, and on a link that has no END, the terminator ends a read.
            ends = opened.attributes.get(Attribute.asrl_end_in) != SerialTermination.none
            super().set_attribute(session, Attribute.termchar_enabled, ends)
        data, status = self.sessions[session].read(count)
        if opened and opened.read_ended and status == StatusCode.success_max_count_read:
            status = StatusCode.success
        return data, self._status(session, status)

    def flush(self, session: int, mask: constants.BufferOperation) -> StatusCode:
        """On an instrument bus, output waits in the device, so there is no buffer here to flush."""
        if self._opened[session].address.is_stream:
            return super().flush(session, mask)  # type: ignore[no-any-return]
        return self._status(session)

    def set_buffer(self, session: int, mask: object, size: int) -> StatusCode:
        return self._status(session)

    def clear(self, session: int) -> StatusCode:
        if self._opened[session].address.interface == "ASRL":
            return self.flush(session, constants.BufferOperation.discard_read_buffer)
        self._opened[session].polled = None
        return super().clear(session)  # type: ignore[no-any-return]

    def gpib_control_ren(self, session: int, mode: object) -> StatusCode:
        """A model has no front panel to lock."""
        return self._status(session)

    # Service requests, found by polling as a GPIB controller does

    def enable_event(self, session: int, event_type: int, mechanism: int, context: None = None) -> StatusCode:
        if event_type != EventType.service_request or self._opened[session].address.is_stream:
            return self._status(session, StatusCode.error_invalid_event)
        if mechanism != EventMechanism.queue:
            return self._status(session, StatusCode.error_nonsupported_mechanism)
        return self._status(session)

    def wait_on_event(self, session: int, in_event_type: int, timeout: int) -> tuple[int, None, StatusCode]:
        deadline = time.monotonic() + timeout / 1000
        while not (status := super().read_stb(session)[0]) & _REQUESTING_SERVICE:
            if time.monotonic() >= deadline:
                raise VisaIOError(StatusCode.error_timeout)
            time.sleep(_POLL_S)
        self._opened[session].polled = status
        return EventType.service_request, None, self._status(session)

    def read_stb(self, session: int) -> tuple[int, StatusCode]:
        opened = self._opened[session]
        polled, opened.polled = opened.polled, None
        return (polled, self._status(session)) if polled else super().read_stb(session)

    def _status(self, session: int, status: StatusCode = StatusCode.success) -> StatusCode:
        """It raises `VisaIOError` for an error."""
        return StatusCode(self.handle_return_value(session, status))


def _watch_reads(client: Any, opened: _Opened) -> None:
    """PyVISA-py overlooks the end of a reply that fills a read exactly, and then waits for more."""
    device_read = client.device_read

    def read(*arguments: int) -> tuple[int, int, bytes]:
        error, reason, data = device_read(*arguments)
        opened.read_ended = not error and bool(reason & (RX_END | RX_CHR))
        return error, reason, data

    client.device_read = read
