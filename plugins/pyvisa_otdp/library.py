"""The VISA library of `@otdp`.

A resource name opens a simulated device, which behaves as it would on that interface, such as GPIB or serial.
"""

import logging
import os
import uuid
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from pyvisa import attributes, constants, rname
from pyvisa.constants import (
    AccessModes,
    EventMechanism,
    EventType,
    InterfaceType,
    IOProtocol,
    SerialTermination,
    StatusCode,
)
from pyvisa.constants import ResourceAttribute as Attribute
from pyvisa.errors import VisaIOError
from pyvisa.highlevel import ResourceInfo
from pyvisa.util import LibraryPath
from pyvisa_py.common import iter_bytes

from pyvisa_otdp import directory
from pyvisa_otdp.attributes import FIXED, board_of, implied, interface_of, passed_on
from pyvisa_otdp.locks import Locks
from pyvisa_otdp.memory_wires import open_in_memory
from pyvisa_otdp.network_serial import NetworkSerialSession
from pyvisa_otdp.pty_serial import PtyWire
from pyvisa_otdp.service_requests import ServiceRequests
from pyvisa_otdp.statuses import StatusReporter
from pyvisa_otdp.wires import Wire, wire_of
from virtual_bus.errors import BenchError
from virtual_bus.visa_names import VisaName, parse_name

_LONGEST_STATUS_REPLY = 80
# A global is quicker to read than an enum's member, and these are read for every message.
_SEND_END = Attribute.send_end_enabled
_END_OUT = Attribute.asrl_end_out
_SUPPRESS_END = Attribute.suppress_end_enabled
_TERMCHAR_ENABLED = Attribute.termchar_enabled
_DISCARD_NULL = Attribute.asrl_discard_null

logger = logging.getLogger("otdp_sim")


@dataclass
class _Opened:
    """What we keep for one open session."""

    name: VisaName
    """The name that the program opened."""
    address: VisaName
    """Where the simulated device really is."""
    attributes: dict[int, Any]
    passed_on: set[Attribute]
    """The attributes that are read and set on PyVISA-py's session, and not in `attributes`."""
    wire: Wire
    locks: Locks
    service_requests: ServiceRequests

    @property
    def uses_strings(self) -> bool:
        """Whether IEEE 488.2's commands stand in for the clear, trigger and poll that a stream lacks."""
        return self.name.is_stream and self.attributes.get(Attribute.io_prot) == IOProtocol.protocol4882_strs


class OtdpLibrary(StatusReporter):
    @staticmethod
    def get_library_paths() -> tuple[LibraryPath]:
        return (LibraryPath("otdp"),)

    @staticmethod
    def get_debug_info() -> list[str]:
        return ["The simulated devices of otdp-sim"]

    def _init(self) -> None:
        super()._init()
        self._opened: dict[int, _Opened] = {}
        # PyVISA passes on what stands before `@otdp` as the library's path. If nothing does, the path is the
        # placeholder from `get_library_paths`, and there is no file to serve.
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

    def open(
        self,
        session: int,
        resource_name: str,
        access_mode: AccessModes = AccessModes.no_lock,
        open_timeout: int | None = constants.VI_TMO_IMMEDIATE,
    ) -> tuple[int, StatusCode]:
        if access_mode & AccessModes.shared_lock:  # `open` has no way to return a shared lock's key.
            raise VisaIOError(StatusCode.error_invalid_access_mode)
        try:
            name = parse_name(resource_name)
            settings = implied(name)
            found = directory.resolve(name, self._file)
            if isinstance(found, directory.InMemory):
                in_memory = open_in_memory(found.engine, found.device, name, settings)
                handle, wire = self._register(in_memory), cast(Wire, in_memory)
                address, passed = in_memory.address, in_memory.passed_on
            else:
                handle = self._connect(session, found, open_timeout)
                is_on_pty = name.interface == found.interface == "ASRL" and not found.is_rfc2217
                inner = self.sessions[handle]
                wire = PtyWire(inner, settings) if is_on_pty else wire_of(inner)
                address, passed = found, passed_on(name, found)
        except (BenchError, OSError) as cause:
            error = VisaIOError(StatusCode.error_resource_not_found)
            error.args = (f"{error.abbreviation}: @otdp: {cause}",)
            raise error from None
        locks = Locks(_device_at(address), wire)
        requests = ServiceRequests(partial(self._poll, handle))
        self._opened[handle] = _Opened(name, address, settings, passed, wire, locks, requests)
        if access_mode & AccessModes.exclusive_lock:
            try:
                self.lock(handle, constants.Lock.exclusive, open_timeout)
            except VisaIOError:
                self.close(handle)
                raise
        return handle, StatusCode.success

    def _connect(self, manager: int, address: VisaName, open_timeout: int | None) -> int:
        """Open a session of PyVISA-py's on a real link, and return its handle."""
        if address.is_rfc2217:
            return int(self._register(NetworkSerialSession(manager, address.canonical)))
        handle, _ = super().open(manager, address.canonical, AccessModes.no_lock, open_timeout)
        return int(handle)

    def close(self, session: int) -> StatusCode:
        try:
            return super().close(session)  # type: ignore[no-any-return]
        finally:
            if opened := self._opened.pop(session, None):
                opened.locks.close()
                del self.sessions[session]

    # Attributes

    def get_attribute(self, session: int, attribute: Attribute) -> tuple[Any, StatusCode]:
        opened = self._opened.get(session)
        if opened and attribute == Attribute.resource_lock_state:
            return opened.locks.state, self._status(session)
        if opened is None or attribute in opened.passed_on or attribute not in opened.attributes:
            return super().get_attribute(session, attribute)  # type: ignore[no-any-return]
        return opened.attributes[attribute], self._status(session)

    def set_attribute(self, session: int, attribute: Attribute, attribute_state: Any) -> StatusCode:
        opened = self._opened.get(session)
        kind = attributes.AttributesByID.get(attribute)
        if opened is None or attribute in opened.passed_on:
            return super().set_attribute(session, attribute, attribute_state)  # type: ignore[no-any-return]
        if not (kind and kind.in_resource((interface_of(opened.name), opened.name.resource_class))):
            return self._status(session, StatusCode.error_nonsupported_attribute)
        if not kind.write:
            return self._status(session, StatusCode.error_attribute_read_only)
        if attribute in FIXED and attribute_state != opened.attributes[attribute]:
            return self._status(session, StatusCode.error_nonsupported_attribute_state)
        opened.attributes[attribute] = attribute_state
        return self._status(session)

    # Operations that PyVISA-py lacks, or that must behave as on the interface in the resource name, such as
    # GPIB, whichever link really carries them

    def write(self, session: int, data: bytes) -> tuple[int, StatusCode]:
        opened = self._accessible(session)
        end = opened.attributes.get(_SEND_END, True)
        message = data
        if end_out := opened.attributes.get(_END_OUT):
            if end_out == SerialTermination.last_bit:
                message = b"".join(iter_bytes(data, opened.attributes[Attribute.asrl_data_bits], end))
            elif end and end_out == SerialTermination.termination_char:
                message = data + bytes([self.get_attribute(session, Attribute.termchar)[0]])
        count, status = opened.wire.write(message, end=end)
        opened.service_requests.message_sent()
        if message is not data:  # The count leaves out a terminator that was added here.
            count = min(count, len(data))
        return count, self._status(session, status)

    def read(self, session: int, count: int) -> tuple[bytes, StatusCode]:
        opened = self._accessible(session)
        settings = opened.attributes
        suppress_end = settings.get(_SUPPRESS_END, False)
        if _TERMCHAR_ENABLED not in opened.passed_on:
            # On a serial port, and on a link that has no END, the terminator stands in for END.
            has_end = settings.get(Attribute.asrl_end_in) != SerialTermination.none and not suppress_end
            ends = has_end or bool(settings.get(Attribute.termchar_enabled))
            super().set_attribute(session, Attribute.termchar_enabled, ends)
            # PyVISA-py's serial session decides by `suppress_end_enabled` whether the terminator ends a read.
            if opened.address.interface == "ASRL":
                super().set_attribute(session, Attribute.suppress_end_enabled, not ends)
        data, status = opened.wire.read(count, suppress_end=suppress_end)
        if settings.get(_DISCARD_NULL):
            data = data.replace(b"\0", b"")
        return data, self._status(session, status)

    def flush(self, session: int, mask: constants.BufferOperation) -> StatusCode:
        """Flush a stream's buffers. An instrument bus has none to flush, as output waits in the device."""
        if self._accessible(session).address.is_stream:
            return super().flush(session, mask)  # type: ignore[no-any-return]
        return self._status(session)

    def set_buffer(self, session: int, mask: object, size: int) -> StatusCode:
        return self._status(session)

    def clear(self, session: int) -> StatusCode:
        opened = self._accessible(session)
        opened.service_requests.device_cleared()
        if opened.address.interface == "ASRL":
            status = self.flush(session, constants.BufferOperation.discard_read_buffer)
        else:
            status = self._status(session, opened.wire.clear())
        return self.write(session, b"*CLS\n")[1] if opened.uses_strings else status

    def assert_trigger(self, session: int, protocol: object) -> StatusCode:
        opened = self._accessible(session)
        if opened.uses_strings:
            return self.write(session, b"*TRG\n")[1]
        opened.service_requests.message_sent()
        return self._status(session, opened.wire.trigger())

    def read_stb(self, session: int) -> tuple[int, StatusCode]:
        opened = self._accessible(session)
        if opened.uses_strings:
            self.write(session, b"*STB?\n")
            return int(self.read(session, _LONGEST_STATUS_REPLY)[0]), self._status(session)
        return opened.service_requests.read_status_byte(), self._status(session)

    def gpib_control_ren(self, session: int, mode: object) -> StatusCode:
        """Succeed without doing anything, because a model has no front panel to lock."""
        return self._status(session)

    # Locks

    def lock(
        self, session: int, lock_type: constants.Lock, timeout: int | None, requested_key: str | None = None
    ) -> tuple[str, StatusCode]:
        locks = self._session(session).locks
        if lock_type == constants.Lock.exclusive:
            key = ""
            status = locks.wait(locks.try_exclusive, timeout)
        else:
            key = requested_key or locks.key or uuid.uuid4().hex
            status = locks.wait(partial(locks.try_shared, key), timeout)
        return key, self._status(session, StatusCode.error_resource_locked if status is None else status)

    def unlock(self, session: int) -> StatusCode:
        return self._status(session, self._session(session).locks.unlock())

    # Events

    def enable_event(self, session: int, event_type: int, mechanism: int, context: None = None) -> StatusCode:
        requests = self._events(session, event_type)
        if mechanism != EventMechanism.queue:
            return self._status(session, StatusCode.error_nonsupported_mechanism)
        # `all_enabled` means the events that are enabled already, so there is nothing to do.
        if event_type == EventType.all_enabled:
            return self._status(session)
        return self._status(session, requests.enable())

    def disable_event(self, session: int, event_type: int, mechanism: int) -> StatusCode:
        if session not in self._opened:  # PyVISA calls this on closing, even if the session has gone.
            return StatusCode.error_invalid_object
        requests = self._events(session, event_type)
        if not mechanism & EventMechanism.queue:
            return self._status(session, StatusCode.success_event_already_disabled)
        return self._status(session, requests.disable())

    def discard_events(self, session: int, event_type: int, mechanism: int) -> StatusCode:
        if session not in self._opened:
            return StatusCode.error_invalid_object
        requests = self._events(session, event_type)
        if not mechanism & EventMechanism.queue:
            return self._status(session, StatusCode.success_queue_already_empty)
        return self._status(session, requests.discard())

    def wait_on_event(
        self, session: int, in_event_type: int, timeout: float | None
    ) -> tuple[int, None, StatusCode]:
        requests = self._events(session, in_event_type)
        status = self._session(session).wire.keep_trying(requests.try_take, timeout)
        status = StatusCode.error_timeout if status is None else status
        return EventType.service_request, None, self._status(session, status)

    def _events(self, session: int, event_type: int) -> ServiceRequests:
        """The session's event queue. Raises `VisaIOError` if the session lacks this type of event.

        Service requests are the only type of event, and a stream does not have them.
        """
        opened = self._session(session)
        is_known = event_type == EventType.service_request and not opened.address.is_stream
        if not is_known and event_type != EventType.all_enabled:
            self._status(session, StatusCode.error_invalid_event)
        return opened.service_requests

    def _poll(self, session: int) -> int:
        status_byte, status = self._session(session).wire.poll()
        self._status(session, status)
        return status_byte

    # Sessions

    def _session(self, session: int) -> _Opened:
        if session not in self._opened:
            raise VisaIOError(StatusCode.error_invalid_object)
        return self._opened[session]

    def _accessible(self, session: int) -> _Opened:
        """The open session. Raises `VisaIOError` if another session's lock keeps it out."""
        opened = self._opened.get(session) or self._session(session)
        if Locks.holders and not opened.locks.has_access():
            self._status(session, StatusCode.error_resource_locked)
        return opened


def _device_at(address: VisaName) -> str:
    """What identifies a device for locking.

    A pty is identified by its real path. A later bench may reuse the symlink, and must not inherit a lock.
    """
    return os.path.realpath(address.parts["board"]) if address.interface == "ASRL" else address.canonical
