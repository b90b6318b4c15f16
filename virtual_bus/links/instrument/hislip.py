"""`hislip://HOST:PORT[/NAME][?srq=true]`: HiSLIP 1.0 (IVI-6.1), in synchronized mode.

A session is two connections: messages travel on the synchronous one, and clears, polls and locks on the
asynchronous one. Output is sent at once, but counts as unread until the client confirms its delivery.
"""

import struct
from typing import ClassVar

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import Protocol, Transport
from virtual_bus.links.base import Endpoint
from virtual_bus.links.instrument.channel import Channel, Connection, InstrumentLink, Waiting
from virtual_bus.links.instrument.hislip_numbers import Error, Fatal, LockCode, LockResult, Type
from virtual_bus.links.net.tcp import TcpStream
from virtual_bus.links.query import true_or_false
from virtual_bus.model.events import BusEvent, Control
from virtual_bus.model.framing import Framed, Packets

_LARGEST_MESSAGE = 1 << 20
_HEADER = struct.Struct(">2sBBIQ")
"""The prologue, the type, the control code, the parameter and the length of the payload."""
_PROLOGUE = b"HS"
_VERSION = 0x0100
"""Protocol version 1.0: the major number is the high byte, and the minor number is the low byte."""
_VENDOR = int.from_bytes(b"OS")
"""The server's vendor ID, which is two ASCII letters."""
_ANY_MESSAGE = 0xFFFF_FFFF
"""The message ID that output carries until the client's first message, and again after a device clear."""
_FIRST_VENDOR_TYPE = 128
_RMT_DELIVERED = 1
"""The bit of a control code by which the client says that it has read a whole response."""
_LAST_REMOTE_LOCAL_CODE = 6
"""Remote/local control has the codes 0 to 6. Each is acknowledged, and has no effect."""


class _Lock:
    """A device's lock (§2.6). One session can own it exclusively, and any number can share it by one key."""

    def __init__(self) -> None:
        self.owner: _Session | None = None
        self.sharers: dict[_Session, bytes] = {}

    def admits(self, session: "_Session", key: bytes = b"") -> bool:
        """Whether `session` is free to use the device, or to take the lock. `key` asks for a shared lock."""
        if self.owner and self.owner is not session:
            return False
        return not self.sharers or session in self.sharers or {*self.sharers.values()} == {key}

    def is_held_by(self, session: "_Session", *, shared: bool) -> bool:
        return session in self.sharers if shared else self.owner is session

    def count_holders(self) -> int:
        return len({self.owner, *self.sharers} - {None})

    def release(self, session: "_Session") -> LockResult:
        if self.owner is session:
            self.owner = None
            return LockResult.SUCCESS
        return LockResult.SUCCESS_SHARED if self.sharers.pop(session, None) else LockResult.ERROR


class _Session(Channel):
    connection: "_Client"
    """The synchronous connection."""
    asynchronous: "_Client | None" = None
    clearing = False
    """Whether a device clear has begun and is not yet complete. Messages are dropped meanwhile."""
    message_id = _ANY_MESSAGE
    keeps_output = False
    largest = _LARGEST_MESSAGE
    """The size of the largest message that the client accepts."""
    _held = b""
    """The latest output, which is held back until we know whether it ends its message."""
    _undelivered = False
    """Whether there is output that the client has not confirmed reading."""

    @property
    def queued(self) -> int:  # type: ignore[override]
        """How many bytes are unsent, plus one while the client has yet to confirm that it has read a reply.

        The extra one makes an unconfirmed reply count as unread, so a new message can still interrupt it.
        """
        unsent = self.connection.transport.queued
        return unsent + 1 if self._undelivered else unsent

    def confirm(self, control_code: int) -> None:
        """Count the output as read, if the control code of a client's message says that it has been."""
        if control_code & _RMT_DELIVERED:
            self._undelivered = False
            self.session.resume()

    def discard(self) -> None:
        self._held = b""
        self._undelivered = False

    def write(self, data: bytes) -> None:
        if self._held:
            self._release(Type.DATA)
        self._held = data
        self._undelivered = True

    def signal(self, event: BusEvent) -> None:
        if event is Control.END:
            self._release(Type.DATA_END)
        else:
            super().signal(event)

    def request_service(self, status: int) -> None:
        if self.asynchronous and self.connection.link.settings[self.runner].get("srq"):
            self.asynchronous.send(Type.ASYNC_SERVICE_REQUEST, status)

    def reply_withheld(self) -> None:
        """Tell the client, on both connections, that a new message has made the device drop its reply.

        This is HiSLIP's Interrupted transaction. It is not run for a reply that was sent but not read
        (§3.1.1).
        """
        if self.asynchronous:
            self.asynchronous.send(Type.ASYNC_INTERRUPTED, 0, self.message_id)
        self.connection.send(Type.INTERRUPTED, 0, self.message_id)

    def _release(self, last: Type) -> None:
        """Send the held output, in messages that the client accepts. The final one has the type `last`."""
        data, self._held = self._held, b""
        size = self.largest - _HEADER.size
        for at in range(0, len(data), size):
            kind = Type.DATA if at + size < len(data) else last
            self.connection.send(kind, 0, self.message_id, data[at : at + size])


def _message_size(header: bytes) -> int:
    """Return a message's size. A header with a wrong prologue gets no payload, so it is refused at once."""
    prologue, _, _, _, payload_length = _HEADER.unpack(header)
    return _HEADER.size + int(payload_length) if prologue == _PROLOGUE else _HEADER.size


class _Client(Connection):
    link: "HislipLink"
    transport: TcpStream
    _session: _Session | None = None

    def __init__(self, link: "HislipLink", transport: Transport) -> None:
        super().__init__(
            link, transport, Packets(_HEADER.size, _message_size, _HEADER.size + _LARGEST_MESSAGE)
        )

    def send(self, kind: Type, code: int = 0, parameter: int = 0, payload: bytes = b"") -> None:
        self.transport.write(_HEADER.pack(_PROLOGUE, kind, code, parameter, len(payload)) + payload)

    def handle(self, packet: Framed) -> Waiting[None]:
        if not isinstance(packet, bytes):
            self._error(Error.MESSAGE_TOO_LARGE, f"a message may take at most {_LARGEST_MESSAGE} bytes")
            return
        prologue, kind, code, parameter, _ = _HEADER.unpack_from(packet)
        payload = packet[_HEADER.size :]
        session = self._session
        if prologue != _PROLOGUE:
            self._fatal(Fatal.POORLY_FORMED_HEADER, f"{packet!r} is not a HiSLIP header")
        elif kind == Type.FATAL_ERROR:
            self.hang_up(f"it reported the fatal error {code}, {payload[:80]!r}")
        elif kind == Type.ERROR:
            self.link.note(f"a client reported the error {code}, {payload[:80]!r}")
        elif session is None:
            self._initialize(kind, parameter, payload)
        elif session.asynchronous is None:
            self._fatal(Fatal.CHANNELS_NOT_ESTABLISHED, "the asynchronous channel is not open yet")
        elif session.connection is self:
            yield from self._synchronous(session, kind, code, parameter, payload)
        else:
            session.connection.transport.drain()  # Earlier input on the synchronous connection comes first.
            yield from self._asynchronous(session, kind, code, parameter, payload)

    def _initialize(self, kind: int, parameter: int, payload: bytes) -> None:
        if kind == Type.INITIALIZE:
            self._open_session(payload[:80].decode("latin-1").lower())
            return
        session = self.link.sessions.get(parameter)
        if kind == Type.ASYNC_INITIALIZE and session and not session.asynchronous:
            self._session = session
            session.asynchronous = self
            self.send(Type.ASYNC_INITIALIZE_RESPONSE, 0, _VENDOR)
        else:
            self._fatal(
                Fatal.INVALID_INITIALIZATION, "the first message must open a session, or join a new one"
            )

    def _open_session(self, name: str) -> None:
        runner = self.link.devices.get(name) if name else self.link.runners[0]
        if runner is None:
            self._fatal(Fatal.INVALID_INITIALIZATION, f"{name!r} is none of {', '.join(self.link.devices)}")
            return
        sessions = self.link.sessions
        # The response's parameter holds the version in its upper 16 bits, and the session's ID in the lower
        # 16.
        self._number = next(number for number in range(1, 1 << 16) if number not in sessions)
        self.send(Type.INITIALIZE_RESPONSE, 0, _VERSION << 16 | self._number)
        self._session = sessions[self._number] = _Session(self, runner)
        if not self.is_open:  # The device has hung up at once.
            self.lost()

    def _synchronous(
        self, session: _Session, kind: int, code: int, message_id: int, payload: bytes
    ) -> Waiting[None]:
        if kind == Type.DEVICE_CLEAR_COMPLETE:
            session.clearing = False
            session.message_id = _ANY_MESSAGE
            self.send(Type.DEVICE_CLEAR_ACKNOWLEDGE)
        elif kind not in (Type.DATA, Type.DATA_END, Type.TRIGGER):
            self._unknown(kind)
        else:
            lock = self.link.locks[session.runner]
            session.confirm(code)
            if session.paused or not lock.admits(session):
                yield from self.wait(
                    lambda: session.clearing or (lock.admits(session) and not session.paused)
                )
            if session.clearing:
                return
            session.message_id = message_id
            if kind == Type.TRIGGER:
                session.trigger()
            else:
                if payload:  # An END on its own belongs to the message before it.
                    session.interrupt_query()
                session.send(payload, end=kind == Type.DATA_END)

    def _asynchronous(
        self, session: _Session, kind: int, code: int, parameter: int, payload: bytes
    ) -> Waiting[None]:
        lock = self.link.locks[session.runner]
        match kind:
            case Type.ASYNC_STATUS_QUERY:
                session.confirm(code)
                session.poll()
                yield from self.wait(lambda: session.status is not None)
                self.send(Type.ASYNC_STATUS_RESPONSE, session.status or 0)
            case Type.ASYNC_DEVICE_CLEAR:
                session.clearing = True
                session.clear()
                self.send(Type.ASYNC_DEVICE_CLEAR_ACKNOWLEDGE)
            case Type.ASYNC_MAXIMUM_MESSAGE_SIZE:
                # A message must have room for at least one byte after its header.
                session.largest = max(_HEADER.size + 1, min(int.from_bytes(payload[:8]), _LARGEST_MESSAGE))
                self.send(Type.ASYNC_MAXIMUM_MESSAGE_SIZE_RESPONSE, payload=_LARGEST_MESSAGE.to_bytes(8))
            case Type.ASYNC_LOCK if code == LockCode.REQUEST:
                result = yield from self._lock(session, lock, key=payload, timeout_ms=parameter)
                self.send(Type.ASYNC_LOCK_RESPONSE, result)
            case Type.ASYNC_LOCK if code == LockCode.RELEASE:
                self.send(Type.ASYNC_LOCK_RESPONSE, lock.release(session))
            case Type.ASYNC_LOCK_INFO:
                exclusive_locks = 1 if lock.owner else 0
                self.send(Type.ASYNC_LOCK_INFO_RESPONSE, exclusive_locks, lock.count_holders())
            case Type.ASYNC_REMOTE_LOCAL_CONTROL if code <= _LAST_REMOTE_LOCAL_CODE:
                self.send(Type.ASYNC_REMOTE_LOCAL_RESPONSE)
            case Type.ASYNC_LOCK | Type.ASYNC_REMOTE_LOCAL_CONTROL:
                self._error(Error.UNRECOGNIZED_CODE, f"the control code {code} is unknown")
            case _:
                self._unknown(kind)
        self.link.wake()

    def _lock(self, session: _Session, lock: _Lock, key: bytes, timeout_ms: int) -> Waiting[LockResult]:
        if lock.is_held_by(session, shared=bool(key)):
            return LockResult.ERROR
        if not (yield from self.wait(lambda: lock.admits(session, key), timeout_ms)):
            return LockResult.FAILURE
        if key:
            lock.sharers[session] = key
        else:
            lock.owner = session
        return LockResult.SUCCESS

    def _unknown(self, kind: int) -> None:
        error = Error.UNRECOGNIZED_VENDOR_TYPE if kind >= _FIRST_VENDOR_TYPE else Error.UNRECOGNIZED_TYPE
        self._error(error, f"the message type {kind} is unknown on this channel")

    def _error(self, error: Error, reason: str) -> None:
        self.link.note(f"ignored a HiSLIP message: {reason}")
        self.send(Type.ERROR, error, payload=reason.encode())

    def _fatal(self, error: Fatal, reason: str) -> None:
        self.send(Type.FATAL_ERROR, error, payload=reason.encode())
        self.hang_up(reason)

    def resume(self) -> None:
        super().resume()
        if self._session and self._session.connection is self:
            self._session.session.resume()

    def lost(self) -> None:
        """When either connection of a session ends, the other is closed too."""
        super().lost()
        session, self._session = self._session, None
        if session and session.connection is not self:
            session.connection.transport.drain()  # A request that was sent before the close still counts.
            session.connection.transport.close()
        elif session:
            del self.link.sessions[self._number]
            # The session may hold both the exclusive and the shared lock, and each call releases one.
            while self.link.locks[session.runner].release(session) is not LockResult.ERROR:
                self.link.wake()
            session.session.lost()
            if session.asynchronous:
                session.asynchronous.transport.close()


class HislipLink(InstrumentLink):
    recorded_as = default_name = "hislip"
    setting_parsers: ClassVar = {"srq": true_or_false}

    def open(self) -> None:
        super().open()
        self.sessions: dict[int, _Session] = {}
        self.locks = {runner: _Lock() for runner in self.runners}

    def endpoint_of(self, runner: DeviceRunner) -> Endpoint:
        host, _, port = self.listener.netloc.rpartition(":")
        name = self.names[runner]
        url = f"hislip://{host}:{port}/{name}"
        visa = f"TCPIP::{host}::{name},{port}::INSTR"
        return Endpoint(url, host=self.listener.host, port=self.listener.port, visa=visa)

    def connect(self, transport: Transport) -> Protocol:
        return _Client(self, transport)
