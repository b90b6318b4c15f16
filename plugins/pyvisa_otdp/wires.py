"""Wraps PyVISA-py's session for each kind of link, and adds END, locks, triggers and exact error codes.

This is the one module that uses private names of PyVISA-py. tests/test_private_names.py lists them.
"""

import math
import time
from collections.abc import Callable
from typing import Any

from pyvisa.constants import ResourceAttribute as Attribute
from pyvisa.constants import StatusCode, TriggerProtocol
from pyvisa.errors import VisaIOError
from pyvisa_py.protocols import hislip, vxi11
from pyvisa_py.tcpip import TCPIPInstrHiSLIP, TCPIPInstrVxi11

POLL_MS = 10
"""How often a wait for a lock or a service request looks again."""
Attempt = Callable[[], StatusCode | None]
"""Tries something once. It returns None if it is to be tried again."""

_FIRST_MESSAGE_ID = 0xFFFF_FF00
"""The ID from which a HiSLIP client numbers its messages, at the start and after a device clear."""
_UNASKED = ("AsyncInterrupted", "AsyncServiceRequest")
"""The messages that a HiSLIP server sends on its own, and not as an answer."""


class Wire:
    """A session on a raw socket or a pty, which has no END and no locks. The subclasses add those."""

    def __init__(self, session: Any) -> None:
        self._session = session

    def write(self, data: bytes, *, end: bool) -> tuple[int, StatusCode]:
        return self._session.write(data)  # type: ignore[no-any-return]

    def read(self, count: int, *, suppress_end: bool) -> tuple[bytes, StatusCode]:
        return self._session.read(count)  # type: ignore[no-any-return]

    def poll(self) -> tuple[int, StatusCode]:
        return self._session.read_stb()  # type: ignore[no-any-return]

    def clear(self) -> StatusCode:
        return StatusCode(self._session.clear())

    def trigger(self) -> StatusCode:
        return StatusCode.error_nonsupported_operation

    def try_lock(self, key: str | None) -> bool:
        """Lock the device against other processes, if the link can. Without a key, the lock is exclusive."""
        return True

    def unlock(self, key: str | None) -> None:
        pass

    def keep_trying(self, attempt: Attempt, timeout_ms: float | None) -> StatusCode | None:
        """Repeat `attempt` until it gives a status, or return None once the time-out has passed.

        This wire waits in real time. A wire to a bench in virtual time moves the bench's time instead.
        """
        return keep_trying(attempt, timeout_ms)


def keep_trying(attempt: Attempt, timeout_ms: float | None) -> StatusCode | None:
    """The first status that `attempt` gives, or None if the time runs out. A timeout of None has no limit."""
    deadline = math.inf if timeout_ms is None else time.monotonic() + timeout_ms / 1000
    while (status := attempt()) is None and time.monotonic() < deadline:
        time.sleep(POLL_MS / 1000)
    return status


class _Vxi11(Wire):
    """A VXI-11 session. PyVISA-py cuts messages into RPC calls, and we wrap each call to adjust it."""

    def __init__(self, session: Any) -> None:
        super().__init__(session)
        client = session.interface
        self._device_write = client.device_write
        self._device_read = client.device_read
        client.device_write = self._write_piece
        client.device_read = self._read_piece
        self._send_end = True
        self._suppress_end = False
        self._read_ended = False

    def write(self, data: bytes, *, end: bool) -> tuple[int, StatusCode]:
        self._send_end = end
        return super().write(data, end=end)

    def read(self, count: int, *, suppress_end: bool) -> tuple[bytes, StatusCode]:
        self._suppress_end = suppress_end
        data, status = super().read(count, suppress_end=suppress_end)
        # PyVISA-py overlooks the end of a reply that fills a read exactly, and would then wait for more.
        if self._read_ended and status == StatusCode.success_max_count_read:
            status = StatusCode.success
        return data, status

    def trigger(self) -> StatusCode:
        return StatusCode(self._session.assert_trigger(TriggerProtocol.default))

    def try_lock(self, key: str | None) -> bool:
        """Take the exclusive lock. VXI-11 has no shared lock, so a request with a key always succeeds."""
        if key is not None:
            return True
        error = self._session.interface.device_lock(self._session.link, flags=0, lock_timeout=0)
        return not error

    def unlock(self, key: str | None) -> None:
        if key is None:
            self._session.unlock()

    def _write_piece(self, link: int, io_ms: int, lock_ms: int, flags: int, data: bytes) -> tuple[int, int]:
        if not self._send_end:
            flags &= ~vxi11.OP_FLAG_END
        error, size = self._device_write(link, io_ms, lock_ms, flags, data)
        _raise_if_locked(error)
        return error, size

    def _read_piece(self, *arguments: int) -> tuple[int, int, bytes]:
        error, reason, data = self._device_read(*arguments)
        _raise_if_locked(error)
        if not error and self._suppress_end:
            reason &= ~vxi11.RX_END
        self._read_ended = not error and bool(reason & (vxi11.RX_END | vxi11.RX_CHR))
        return error, reason, data


def _raise_if_locked(error: int) -> None:
    """Raise VI_ERROR_RSRC_LOCKED if another link has the lock. PyVISA-py would report only VI_ERROR_IO."""
    if error == vxi11.ErrorCodes.device_locked_by_another_link:
        raise VisaIOError(StatusCode.error_resource_locked)


class _Hislip(Wire):
    def __init__(self, session: Any) -> None:
        super().__init__(session)
        self._client = session.interface
        self._unread = bytearray()
        """Output that has been received, and that no read has returned yet."""
        self._ends_message = False
        """Whether END follows `_unread`."""

    def write(self, data: bytes, *, end: bool) -> tuple[int, StatusCode]:
        self._forget_response()
        if end:
            return super().write(data, end=end)
        # PyVISA-py's own write always ends the message, so the data is sent here in packets without END.
        size = self._client.max_msg_size - hislip.HEADER_SIZE
        for start in range(0, len(data), size):
            self._client._send_data_packet(data[start : start + size])  # noqa: SLF001
        return len(data), StatusCode.success

    def read(self, count: int, *, suppress_end: bool) -> tuple[bytes, StatusCode]:
        settings = self._session.attrs
        data = b""
        terminator = bytes([settings[Attribute.termchar]]) if settings[Attribute.termchar_enabled] else None
        while len(data) < count:
            if not self._unread:
                try:
                    self._receive(count - len(data))
                except TimeoutError:
                    return data, StatusCode.error_timeout
            size = count - len(data)
            terminator_at = self._unread.find(terminator, 0, size) if terminator else -1
            if terminator_at >= 0:
                size = terminator_at + 1
            data += self._unread[:size]
            del self._unread[:size]
            ended = self._ends_message and not self._unread
            # HiSLIP's flag RMT-delivered (RMT is the response message terminator) tells the device whether
            # the whole response was read.
            self._client._rmt = int(ended)  # noqa: SLF001
            if terminator_at >= 0:
                return data, StatusCode.success_termination_character_read
            if ended and not suppress_end:
                return data, StatusCode.success
        return data, StatusCode.success_max_count_read

    def poll(self) -> tuple[int, StatusCode]:
        client = self._client
        status = self._ask("AsyncStatusQuery", client._rmt, client._message_id)  # noqa: SLF001
        client._rmt = 0  # noqa: SLF001
        return status, StatusCode.success

    def clear(self) -> StatusCode:
        """Clear the device, and skip all output that is on its way, as IVI-6.1 §6.12 requires."""
        client = self._client
        self._forget_response()
        channel = client._sync  # noqa: SLF001
        features = self._ask("AsyncDeviceClear", 0, 0)
        hislip.send_msg(channel, "DeviceClearComplete", features, 0)
        while (header := hislip.RxHeader(channel)).msg_type != "DeviceClearAcknowledge":
            hislip.receive_flush(channel, header.payload_length)
        client._message_id = _FIRST_MESSAGE_ID  # noqa: SLF001
        client.last_message_id = None
        return StatusCode.success

    def trigger(self) -> StatusCode:
        self._forget_response()
        self._client.trigger()
        return StatusCode.success

    def try_lock(self, key: str | None) -> bool:
        answer = self._ask("AsyncLock", hislip.LOCKCONTROLCODE["request"], 0, (key or "").encode())
        return str(hislip.LOCKRESPONSE[answer]).startswith("success")

    def unlock(self, key: str | None) -> None:
        self._ask("AsyncLock", hislip.LOCKCONTROLCODE["release"], self._client.last_message_id)

    def _receive(self, count: int) -> None:
        client = self._client
        self._unread += client.receive(count)
        self._ends_message = client._msg_type == "DataEnd" and not client._payload_remaining  # noqa: SLF001
        if self._ends_message:
            # Reset the message type, or each further read would return at once with no data.
            client._msg_type = ""  # noqa: SLF001

    def _forget_response(self) -> None:
        """Drop unread output, or PyVISA-py would mistake the rest of a half-read packet for a header."""
        hislip.receive_flush(self._client._sync, self._client._payload_remaining)  # noqa: SLF001
        self._client._payload_remaining = 0  # noqa: SLF001
        self._unread.clear()

    def _ask(self, kind: str, code: int, parameter: int | None, payload: bytes = b"") -> int:
        """Send a request on the asynchronous channel, and return the control code of its answer.

        Messages that came unasked are skipped. PyVISA-py would take the first of them for the answer.
        """
        channel = self._client._async  # noqa: SLF001
        hislip.send_msg(channel, kind, code, parameter, payload)
        try:
            header = hislip.RxHeader(channel)
            while header.msg_type in _UNASKED:
                header = hislip.RxHeader(channel)
        except TimeoutError:
            raise VisaIOError(StatusCode.error_timeout) from None
        return int(header.control_code)


def wire_of(session: Any) -> Wire:
    if isinstance(session, TCPIPInstrVxi11):
        return _Vxi11(session)
    return _Hislip(session) if isinstance(session, TCPIPInstrHiSLIP) else Wire(session)
