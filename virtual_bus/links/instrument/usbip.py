"""USB/IP 1.1.1, as Linux's `usbip` speaks it.

A connection either lists the devices or imports one, and from then on carries that device's USB request
blocks (URBs). A URB that the device is not ready for waits on its endpoint, as after a NAK, and holds up no
other endpoint.
"""

import struct
from collections import defaultdict
from enum import IntEnum
from typing import ClassVar, NamedTuple

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES, Protocol, Transport
from virtual_bus.links.instrument.channel import Connection, InstrumentLink, Waiting
from virtual_bus.links.instrument.usb import DEVICE_RELEASE, IN, Identity, Setup, UsbDevice
from virtual_bus.links.net.tcp import TcpStream
from virtual_bus.model.framing import Framed, Packets

_MOST_URB_BYTES = 16 << 20
"""The most bytes in one URB from the host, or in all waiting URBs. It is Linux's default limit for libusb."""
_MOST_URBS = 4096

_VERSION = 0x0111
_OPERATION = struct.Struct(">HHI")
"""The header of a request or a reply before the import: the version, the code and the status."""
_BUS_ID_BYTES = 32
_EXPORT = struct.Struct(">256s32s3I3H6B")
"""The description of a device that can be imported."""
_COMMAND = struct.Struct(">II4xIIII4xi4x8s")
"""The header of a command.

Its fields are the command, its sequence number, the direction, the endpoint, the flags (or the number of the
URB to unlink), the length, the number of isochronous packets, and the setup packet.
"""
_RETURN = struct.Struct(">II12xiI20x")
"""The answer to a command: its kind, the command's number, the status and the length."""
_HIGH_SPEED = 3  # Linux's USB_SPEED_HIGH.
_LAST_ENDPOINT = 15


class Operation(IntEnum):
    REQ_DEVLIST = 0x8005
    REP_DEVLIST = 0x0005
    REQ_IMPORT = 0x8003
    REP_IMPORT = 0x0003


class OperationStatus(IntEnum):
    OK = 0
    DEV_BUSY = 2
    NODEV = 4


class Command(IntEnum):
    CMD_SUBMIT = 1
    CMD_UNLINK = 2
    RET_SUBMIT = 3
    RET_UNLINK = 4


class Direction(IntEnum):
    OUT = 0
    IN = 1


class UrbStatus(IntEnum):
    """Linux's error numbers, negated, whatever system we run on."""

    OK = 0
    STALLED = -32  # EPIPE
    UNLINKED = -104  # ECONNRESET


class _Urb(NamedTuple):
    length: int
    data: bytes


def _operation_size(header: bytes) -> int:
    version, code, _ = _OPERATION.unpack(header)
    if version == _VERSION and code == Operation.REQ_IMPORT:
        return _OPERATION.size + _BUS_ID_BYTES
    return _OPERATION.size


def _command_size(header: bytes) -> int:
    command, _, direction, _, _, length, _, _ = _COMMAND.unpack(header)
    if command == Command.CMD_SUBMIT and direction == Direction.OUT:
        return _COMMAND.size + int(length)
    return _COMMAND.size


class UsbipConnection(Connection):
    link: "UsbipLink"
    transport: TcpStream
    _device: UsbDevice | None = None

    def __init__(self, link: "UsbipLink", transport: Transport) -> None:
        super().__init__(link, transport, Packets(_OPERATION.size, _operation_size))
        self._urbs: defaultdict[int, dict[int, _Urb]] = defaultdict(dict)
        """The URBs that wait, by endpoint and sequence number."""
        self._urb_bytes = 0

    def handle(self, packet: Framed) -> Waiting[None]:
        if not isinstance(packet, bytes):
            self.hang_up(f"a URB may take at most {_MOST_URB_BYTES} bytes")
        elif self._device is None:
            self._operate(packet)
        else:
            self._command(self._device, packet)
            self._serve_urbs()
        yield from ()  # A handler must be a generator, though this one never waits.

    def receive(self, data: bytes) -> None:
        self._serve_urbs()  # A URB whose data is ready must complete before a command can unlink it.
        super().receive(data)

    def resume(self) -> None:
        self._serve_urbs()
        super().resume()

    def lost(self) -> None:
        super().lost()
        device, self._device = self._device, None
        if device:
            del self.link.hosts[self._runner]
            device.detach()

    # Before a device is imported

    def _operate(self, packet: bytes) -> None:
        version, code, _ = _OPERATION.unpack_from(packet)
        if (version, code) == (_VERSION, Operation.REQ_IMPORT):
            self._import(packet[_OPERATION.size :].partition(b"\0")[0].decode("latin-1"))
        elif (version, code) == (_VERSION, Operation.REQ_DEVLIST):
            # The interface's class, subclass and protocol are followed by one byte of padding.
            interface = bytes([*self.link.device_class.interface, 0])
            exports = [self._export(bus_id) + interface for bus_id in self.link.devices]
            header = _OPERATION.pack(_VERSION, Operation.REP_DEVLIST, OperationStatus.OK) + len(
                exports
            ).to_bytes(4)
            self.transport.write(header + b"".join(exports))
            self.transport.close()
        else:
            self.hang_up(f"{packet!r} is not a request of USB/IP 1.1.1")

    def _import(self, bus_id: str) -> None:
        if self._packets or self._framer.pending:  # The framer for URBs would never see these bytes.
            self.hang_up("it did not wait for the answer to its import")
            return
        runner = self.link.devices.get(bus_id)
        if runner is None:
            known = ", ".join(self.link.devices)
            self._refuse_import(OperationStatus.NODEV, f"it asked for {bus_id!r}, which is none of {known}")
            return
        hosts = self.link.hosts
        if runner in hosts:
            hosts[runner].transport.drain()  # The other host may have left already.
        if runner in hosts:
            self._refuse_import(OperationStatus.DEV_BUSY, f"it asked for {bus_id!r}, which another host has")
            return
        header = _OPERATION.pack(_VERSION, Operation.REP_IMPORT, OperationStatus.OK)
        self.transport.write(header + self._export(bus_id))
        self._framer = Packets(_COMMAND.size, _command_size, _COMMAND.size + _MOST_URB_BYTES)
        self._runner = runner
        hosts[runner] = self
        self.link.waiting[self] = None  # From now on, anything that the device does may complete a URB.
        self._device = self.link.attach(self, runner)
        if not self.is_open:  # The device has hung up at once.
            self.lost()

    def _refuse_import(self, status: OperationStatus, reason: str) -> None:
        self.transport.write(_OPERATION.pack(_VERSION, Operation.REP_IMPORT, status))
        self.hang_up(reason)

    def _export(self, bus_id: str) -> bytes:
        runner = self.link.devices[bus_id]
        vid, pid, _, _ = self.link.identities[runner]
        bus, port = map(int, bus_id.split("-"))
        place = f"/otdp-sim/{runner.name}".encode(), bus_id.encode(), bus, port
        device_class = 0, 0, 0  # Zeros say that the interface gives the class, subclass and protocol.
        configuration = 1, 1, 1  # bConfigurationValue, bNumConfigurations and bNumInterfaces.
        return _EXPORT.pack(*place, _HIGH_SPEED, vid, pid, DEVICE_RELEASE, *device_class, *configuration)

    # URBs

    def _command(self, device: UsbDevice, packet: bytes) -> None:
        command, number, direction, endpoint, victim, length, packets, setup = _COMMAND.unpack_from(packet)
        urb = _Urb(length, packet[_COMMAND.size :])
        address = endpoint | IN if direction == Direction.IN else endpoint
        is_isochronous = packets > 0
        if command == Command.CMD_UNLINK:
            self._unlink(device, number, victim)
        elif (
            command != Command.CMD_SUBMIT
            or direction not in (Direction.OUT, Direction.IN)
            or endpoint > _LAST_ENDPOINT
            or is_isochronous
            # A URB that is still waiting already has this number.
            or self._find(number)
        ):
            self.hang_up(f"{packet[: _COMMAND.size].hex(' ', 4)} is not a URB that this device can take")
        elif endpoint == 0:
            request = Setup(*struct.unpack("<BBHHH", setup))
            # On endpoint 0, `address` is only the direction bit. A request with data must have the same bit.
            directions_agree = not length or request.kind & IN == address
            answer = device.control(request) if directions_agree else None
            if answer is None:
                self._return(number, UrbStatus.STALLED)
            else:
                self._return(number, UrbStatus.OK, answer[: min(length, request.length)])
        elif address not in device.endpoints:
            self._return(number, UrbStatus.STALLED)
        else:
            self._urbs[address][number] = urb
            self._urb_bytes += len(urb.data)
            if self._urb_bytes > _MOST_URB_BYTES or sum(map(len, self._urbs.values())) > _MOST_URBS:
                self.hang_up(f"at most {_MOST_URBS} URBs may wait, with {_MOST_URB_BYTES} bytes")

    def _find(self, number: int) -> int | None:
        """The endpoint on which the URB with this number waits, if it does."""
        return next((endpoint for endpoint, urbs in self._urbs.items() if number in urbs), None)

    def _unlink(self, device: UsbDevice, number: int, victim: int) -> None:
        """Cancel the URB numbered `victim`, and answer the unlink command numbered `number`.

        The status is UNLINKED if the URB was cancelled, and OK if it had already completed.
        """
        if endpoint := self._find(victim):
            self._urb_bytes -= len(self._urbs[endpoint].pop(victim).data)
            device.unlinked(endpoint)
        self.transport.write(
            _RETURN.pack(Command.RET_UNLINK, number, UrbStatus.UNLINKED if endpoint else UrbStatus.OK, 0)
        )

    def _serve_urbs(self) -> None:
        """Complete URBs until no more are ready. Completing a URB can release a URB on another endpoint."""
        while any(self._serve(endpoint) for endpoint in self._urbs):
            pass

    def _serve(self, endpoint: int) -> bool:
        """Complete the endpoint's oldest URB if the device is ready. Returns whether a URB completed."""
        device = self._device
        urbs = self._urbs[endpoint]
        if not device or not urbs or self.transport.queued >= QUEUE_BYTES:
            return False
        number, urb = next(iter(urbs.items()))
        if endpoint in device.halted:
            self._return(number, UrbStatus.STALLED)
        elif endpoint & IN and (data := device.produce(endpoint, urb.length)) is not None:
            self._return(number, UrbStatus.OK, data)
        elif not endpoint & IN and device.accept(urb.data):
            self._return(number, UrbStatus.OK, taken=urb.length)
        else:
            return False
        self._urb_bytes -= len(urbs.pop(number).data)
        return True

    def _return(self, number: int, status: int, data: bytes = b"", taken: int = 0) -> None:
        """Complete a URB. An IN URB returns `data`, and an OUT URB reports that `taken` bytes were taken."""
        self.transport.write(_RETURN.pack(Command.RET_SUBMIT, number, status, taken or len(data)) + data)


class UsbipLink(InstrumentLink):
    """A USB/IP server. It exports its devices as 1-1, 1-2 and so on, each to one host at a time."""

    device_class: ClassVar[type[UsbDevice]]

    @classmethod
    def needs_real_time(cls, url: str) -> bool:
        return True

    def attach(self, connection: UsbipConnection, runner: DeviceRunner) -> UsbDevice:
        """Make the `device_class` that serves a host which has just imported this device."""
        raise NotImplementedError

    def identify(self, runner: DeviceRunner) -> Identity:
        raise NotImplementedError

    def name_devices(self) -> None:
        self.devices = {f"1-{port}": runner for port, runner in enumerate(self.runners, 1)}
        self.identities = {runner: self.identify(runner) for runner in self.runners}
        self.hosts: dict[DeviceRunner, UsbipConnection] = {}

    def connect(self, transport: Transport) -> Protocol:
        return UsbipConnection(self, transport)
