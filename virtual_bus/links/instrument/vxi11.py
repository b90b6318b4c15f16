"""`vxi11://HOST[:PORT][/NAME]`: VXI-11 instruments, or a GPIB gateway with several behind it.

One port serves the core channel, the abort channel and a portmapper that points back to that port. The port
defaults to 111, where clients look for a portmapper. A lock belongs to one VXI-11 link and covers one device.
"""

import socket
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, ClassVar

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES, Protocol, Transport
from virtual_bus.links.base import Endpoint
from virtual_bus.links.instrument import rpc, rpc_records
from virtual_bus.links.instrument.channel import Channel, InstrumentLink, Waiting
from virtual_bus.links.instrument.rpc import Results
from virtual_bus.links.instrument.vxi11_numbers import Error, Flag, Procedure, Program, Reason
from virtual_bus.links.net.tcp import MOST_CLIENTS, TcpStream

_PORTMAPPER_PORT = 111
_LONGEST_HANDLE = 40
_CONNECT_S = 1


class _DeviceLink(Channel):
    """One client's way to one device, which VXI-11 calls a link."""

    connection: "_Client"
    aborted = False
    read_timeout_ms = 0
    handle: bytes | None = None
    """The bytes that each service request carries. None while the client wants no service requests."""

    def request_service(self, status: int) -> None:
        if self.handle is not None:
            self.connection.interrupt(self.handle)


class _Deaf(Protocol):
    """The protocol of an interrupt channel. It ignores the client's replies, which carry nothing."""

    def receive(self, event: Any, /) -> None:
        pass


class _Client(rpc.RpcConnection):
    link: "Vxi11Link"
    transport: TcpStream

    def __init__(self, link: "Vxi11Link", transport: Transport) -> None:
        super().__init__(link, transport)
        self._links: dict[int, _DeviceLink] = {}
        self._interrupts: tuple[TcpStream, int, int] | None = None
        """The interrupt channel, and the program and version that the client serves on it."""

    def lost(self) -> None:
        super().lost()
        for number in list(self._links):
            self.destroy_link(number)
        self.destroy_interrupt_channel()

    # Links and locks

    def create_link(self, _client: int, lock: int, lock_ms: int, name: bytes) -> Waiting[Results]:
        runner = self.link.devices.get(name.decode("latin-1").lower())
        if runner is None:
            self.link.note(
                f"a client asked for {name[:80]!r}, which is none of {', '.join(self.link.devices)}"
            )
            return Error.DEVICE_NOT_ACCESSIBLE, 0, 0, 0
        if lock and not (yield from self.wait(lambda: runner not in self.link.locks, lock_ms)):
            return Error.DEVICE_LOCKED_BY_ANOTHER_LINK, 0, 0, 0
        if len(self._links) >= MOST_CLIENTS:
            return Error.OUT_OF_RESOURCES, 0, 0, 0
        number = next(self.link.numbers)
        channel = _DeviceLink(self, runner)
        self._links[number] = self.link.channels[number] = channel
        if lock:
            self.link.locks[runner] = channel
        if not self.is_open:  # The device has hung up at once.
            self.destroy_link(number)
        return Error.NO_ERROR, number, self.link.listener.port, rpc.LARGEST_DATA

    def destroy_link(self, number: int) -> Results:
        if number not in self._links:
            return (Error.INVALID_LINK_IDENTIFIER,)
        self.unlock(number)
        del self.link.channels[number]
        self._links.pop(number).session.lost()
        return (Error.NO_ERROR,)

    def lock(self, number: int, flags: int, lock_ms: int) -> Waiting[Results]:
        if error := (yield from self._begin(number, flags, lock_ms)):
            return (error,)
        channel = self._links[number]
        if channel.runner in self.link.locks:  # This link holds the lock already (rule B.6.72).
            return (Error.DEVICE_LOCKED_BY_ANOTHER_LINK,)
        self.link.locks[channel.runner] = channel
        return (Error.NO_ERROR,)

    def unlock(self, number: int) -> Results:
        if (channel := self._links.get(number)) is None:
            return (Error.INVALID_LINK_IDENTIFIER,)
        if self.link.locks.get(channel.runner) is not channel:
            return (Error.NO_LOCK_HELD_BY_THIS_LINK,)
        del self.link.locks[channel.runner]
        self.link.wake()
        return (Error.NO_ERROR,)

    def _begin(self, number: int, flags: int, lock_ms: int) -> Waiting[int]:
        """Check that this client owns the VXI-11 link `number`, and no other link has locked the device."""
        if (channel := self._links.get(number)) is None:
            return Error.INVALID_LINK_IDENTIFIER
        channel.aborted = False
        if not self.link.locks:
            return Error.NO_ERROR
        patience = lock_ms if flags & Flag.WAITLOCK else 0
        error = yield from self._until(
            channel, lambda: self.link.locks.get(channel.runner, channel) is channel, patience
        )
        return Error.DEVICE_LOCKED_BY_ANOTHER_LINK if error == Error.IO_TIMEOUT else error

    def _until(self, channel: _DeviceLink, ready: Callable[[], object], timeout_ms: int) -> Waiting[int]:
        in_time = yield from self.wait(lambda: channel.aborted or ready(), timeout_ms)
        if channel.aborted:
            return Error.ABORT
        return Error.NO_ERROR if in_time else Error.IO_TIMEOUT

    # Messages

    def write(self, number: int, io_ms: int, lock_ms: int, flags: int, data: bytes) -> Waiting[Results]:
        if error := (yield from self._begin(number, flags, lock_ms)):
            return error, 0
        if len(data) > rpc.LARGEST_DATA:
            return Error.PARAMETER_ERROR, 0
        channel = self._links[number]
        if data:  # An END on its own belongs to the message before it.
            channel.interrupt_query()
        if channel.paused and (error := (yield from self._until(channel, lambda: not channel.paused, io_ms))):
            return error, 0
        channel.send(data, end=bool(flags & Flag.END))
        return Error.NO_ERROR, len(data)

    def read(
        self, number: int, wanted: int, io_ms: int, lock_ms: int, flags: int, character: int
    ) -> Waiting[Results]:
        if error := (yield from self._begin(number, flags, lock_ms)):
            return error, 0, b""
        channel = self._links[number]
        most = min(wanted, QUEUE_BYTES)
        terminator = bytes([character % 256]) if flags & Flag.TERMCHRSET else b""
        channel.read_timeout_ms = io_ms
        channel.address_to_talk()
        if (ready := channel.readable(most, terminator)) is None:
            error = yield from self._until(
                channel, lambda: channel.readable(most, terminator) is not None, io_ms
            )
            ready = channel.readable(most, terminator)
        data, end = channel.take(channel.queued if ready is None else ready)
        reason = 0
        if len(data) == wanted:
            reason |= Reason.REQCNT
        if terminator and data.endswith(terminator):
            reason |= Reason.CHR
        if end:
            reason |= Reason.END
        return error, reason, data

    def read_status_byte(self, number: int, flags: int, lock_ms: int, io_ms: int) -> Waiting[Results]:
        if error := (yield from self._begin(number, flags, lock_ms)):
            return error, 0
        channel = self._links[number]
        channel.poll()
        error = yield from self._until(channel, lambda: channel.status is not None, io_ms)
        return error, channel.status or 0

    def command(
        self, number: int, flags: int, lock_ms: int, _io_ms: int, *, action: Callable[[Channel], None]
    ) -> Waiting[Results]:
        if not (error := (yield from self._begin(number, flags, lock_ms))):
            action(self._links[number])
        return (error,)

    def abort(self, number: int) -> Results:
        """Abort a VXI-11 link's wait. An abort comes on a separate connection, so it may name any link."""
        if number not in self.link.channels:
            return (Error.INVALID_LINK_IDENTIFIER,)
        self.link.channels[number].aborted = True
        self.link.wake()
        return (Error.NO_ERROR,)

    # Service requests

    def create_interrupt_channel(
        self, address: int, port: int, program: int, version: int, udp: int
    ) -> Results:
        """Connect back to the client. Any other host is refused, so nobody can aim the bench elsewhere."""
        if self._interrupts:
            return (Error.CHANNEL_ALREADY_ESTABLISHED,)
        if udp:
            return (Error.OPERATION_NOT_SUPPORTED,)
        host = socket.inet_ntoa(address.to_bytes(4))
        if host != self.transport.peer or not 0 < port < 1 << 16:
            self.link.note(f"refused an interrupt channel to {host}:{port}, which is not where the client is")
            return (Error.CHANNEL_NOT_ESTABLISHED,)
        try:  # The client's kernel answers at once, so this holds the bench for one round trip.
            channel = socket.create_connection((host, port), _CONNECT_S)
        except OSError:
            return (Error.CHANNEL_NOT_ESTABLISHED,)
        stream = TcpStream(self.link.loop, channel, lambda _: None)
        stream.attach(lambda _: _Deaf())
        self._interrupts = stream, program, version
        return (Error.NO_ERROR,)

    def destroy_interrupt_channel(self) -> Results:
        if self._interrupts is None:
            return (Error.CHANNEL_NOT_ESTABLISHED,)
        stream, _, _ = self._interrupts
        self._interrupts = None
        stream.abandon()
        return (Error.NO_ERROR,)

    def enable_service_requests(self, number: int, enable: int, handle: bytes) -> Results:
        if number not in self._links:
            return (Error.INVALID_LINK_IDENTIFIER,)
        if len(handle) > _LONGEST_HANDLE:
            return (Error.PARAMETER_ERROR,)
        self._links[number].handle = handle if enable else None
        return (Error.NO_ERROR,)

    def interrupt(self, handle: bytes) -> None:
        """Send a service request, unless the client has no interrupt channel or has stopped reading it."""
        if self._interrupts is None:
            return
        stream, program, version = self._interrupts
        if stream.queued < QUEUE_BYTES:
            transaction = next(self.link.numbers)
            stream.write(rpc_records.call(transaction, program, version, Procedure.DEVICE_INTR_SRQ, handle))

    def find_port(self, program: int, version: int, protocol: int, _port: int) -> Results:
        served = program in self.programs and version == self.programs[program].version
        return (self.link.listener.port if served and protocol == socket.IPPROTO_TCP else 0,)

    programs: ClassVar = {
        Program.PORTMAPPER: rpc.Service(2, {Procedure.PMAPPROC_GETPORT: ("IIII", find_port)}),
        Program.DEVICE_ASYNC: rpc.Service(1, {Procedure.DEVICE_ABORT: ("I", abort)}),
        Program.DEVICE_CORE: rpc.Service(
            1,
            {
                Procedure.CREATE_LINK: ("IIIs", create_link),
                Procedure.DEVICE_WRITE: ("IIIIs", write),
                Procedure.DEVICE_READ: ("IIIIII", read),
                Procedure.DEVICE_READSTB: ("IIII", read_status_byte),
                Procedure.DEVICE_TRIGGER: ("IIII", partial(command, action=Channel.trigger)),
                Procedure.DEVICE_CLEAR: ("IIII", partial(command, action=Channel.clear)),
                # A model has no front panel, so remote and local change nothing.
                Procedure.DEVICE_REMOTE: ("IIII", partial(command, action=lambda _: None)),
                Procedure.DEVICE_LOCAL: ("IIII", partial(command, action=lambda _: None)),
                Procedure.DEVICE_LOCK: ("III", lock),
                Procedure.DEVICE_UNLOCK: ("I", unlock),
                Procedure.DEVICE_ENABLE_SRQ: ("IIs", enable_service_requests),
                # device_docmd sends raw commands to a gateway's own interface, which is not simulated.
                Procedure.DEVICE_DOCMD: ("", lambda _: (Error.OPERATION_NOT_SUPPORTED, b"")),
                Procedure.DESTROY_LINK: ("I", destroy_link),
                Procedure.CREATE_INTR_CHAN: ("IIIII", create_interrupt_channel),
                Procedure.DESTROY_INTR_CHAN: ("", destroy_interrupt_channel),
            },
        ),
    }


class Vxi11Link(InstrumentLink):
    recorded_as = "vxi11"
    default_name = "inst"

    @classmethod
    def server(cls, url: str) -> str:
        server = super().server(url)
        after_ipv6_host = server.partition("//")[2].rpartition("]")[2]
        has_port = ":" in after_ipv6_host
        return server if has_port else f"{server}:{_PORTMAPPER_PORT}"

    def open(self) -> None:
        super().open()
        self.numbers = count(1)
        self.channels: dict[int, _DeviceLink] = {}
        self.locks: dict[DeviceRunner, _DeviceLink] = {}

    def endpoint_of(self, runner: DeviceRunner) -> Endpoint:
        host, _, port = self.listener.netloc.rpartition(":")
        name = self.names[runner]
        if self.listener.port == _PORTMAPPER_PORT:
            url = f"vxi11://{host}/{name}"
            visa = f"TCPIP::{host}::{name}::INSTR"
        else:
            url = f"vxi11://{host}:{port}/{name}"
            visa = f"TCPIP::{host},{port}::{name}::INSTR"
        return Endpoint(url, host=self.listener.host, port=self.listener.port, visa=visa)

    def connect(self, transport: Transport) -> Protocol:
        return _Client(self, transport)
