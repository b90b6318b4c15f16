"""`usbtmc://HOST:PORT[?vid=&pid=&serial=]`: a USBTMC 1.0 device of the subclass USB488, exported over USB/IP.

A device's output is sent only when the host has asked for it, and also has a USB request block (URB) waiting
for it. So a reply that comes after its read has timed out stays unread, as on the other instrument buses.
"""

import re
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar
from urllib.parse import urlsplit

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES
from virtual_bus.errors import BenchError, quote
from virtual_bus.links.base import Endpoint
from virtual_bus.links.instrument.channel import Channel
from virtual_bus.links.instrument.exchange import SERVICE_REQUESTED
from virtual_bus.links.instrument.usb import IN, Identity, RequestType, Setup, TransferType, UsbDevice
from virtual_bus.links.instrument.usbip import UsbipConnection, UsbipLink
from virtual_bus.links.query import parse_query
from virtual_bus.model.spec import Interruption

_TEST_VID = 0x1209
_TEST_PID = 0x0001
"""The registry pid.codes reserves this vendor ID and product ID for tests."""
_BULK_OUT = 1
_BULK_IN = IN | 2
_INTERRUPT_IN = IN | 3
_PACKET = 512  # The size of a bulk packet at high speed, in bytes.
_HEADER = struct.Struct("<BBBxIBc2x")
"""MsgID, bTag and its inverse, TransferSize, bmTransferAttributes and TermChar."""
_NOTIFICATION = 0x80
"""Set in the first byte of each USB488 notification. The other seven bits are its tag."""
_SERVICE_TAG = 1
"""The tag of a notification that is a service request."""
_VERSION_1_0 = 0x0100


class MsgId(IntEnum):
    DEV_DEP_MSG_OUT = 1
    DEV_DEP_MSG_IN = 2
    """From the host, the same number is REQUEST_DEV_DEP_MSG_IN."""
    TRIGGER = 128


class Attribute(IntEnum):
    """The bits of bmTransferAttributes."""

    EOM = 1
    TERM_CHAR = 2


class Request(IntEnum):
    INITIATE_ABORT_BULK_OUT = 1
    CHECK_ABORT_BULK_OUT_STATUS = 2
    INITIATE_ABORT_BULK_IN = 3
    CHECK_ABORT_BULK_IN_STATUS = 4
    INITIATE_CLEAR = 5
    CHECK_CLEAR_STATUS = 6
    GET_CAPABILITIES = 7
    INDICATOR_PULSE = 64
    READ_STATUS_BYTE = 128
    REN_CONTROL = 160
    GO_TO_LOCAL = 161
    LOCAL_LOCKOUT = 162


class Status(IntEnum):
    SUCCESS = 1
    PENDING = 2
    INTERRUPT_IN_BUSY = 0x20
    FAILED = 0x80
    TRANSFER_NOT_IN_PROGRESS = 0x81


@dataclass
class _Transfer:
    """The latest transfer on a bulk endpoint."""

    tag: int = 0
    size: int = 0
    in_progress: bool = False
    moved: int = 0
    """How many bytes of the message have been transferred."""
    ends_message: bool = False
    terminator: bytes = b""
    unsent: memoryview | None = None
    """The rest of the answer, or None until the answer is made. If empty, an empty packet is still due."""
    timed_out: bool = False
    """Whether the host has unlinked a URB of this transfer, as it does when a read times out."""

    def initiate_abort(self, tag: int) -> Status:
        if not self.in_progress:
            return Status.FAILED
        return Status.SUCCESS if tag == self.tag else Status.TRANSFER_NOT_IN_PROGRESS


class _Channel(Channel):
    service_requested = False

    def request_service(self, status: int) -> None:
        self.service_requested = True
        self.connection.link.wake()


class _Usb488(UsbDevice):
    interface = 0xFE, 3, 1  # Application-specific, USBTMC, USB488.
    endpoints: ClassVar = {
        _BULK_OUT: (TransferType.BULK, _PACKET),
        _BULK_IN: (TransferType.BULK, _PACKET),
        _INTERRUPT_IN: (TransferType.INTERRUPT, 2),
    }

    def __init__(self, connection: UsbipConnection, runner: DeviceRunner) -> None:
        super().__init__(connection.link.identities[runner])
        self._out = _Transfer()
        self._in = _Transfer()
        self._status_tag = 0
        """The tag of a READ_STATUS_BYTE request that is still unanswered."""
        self._polling = False
        self._channel = _Channel(connection, runner)

    def detach(self) -> None:
        self._channel.session.lost()

    def reset_endpoint(self, endpoint: int) -> None:
        super().reset_endpoint(endpoint)
        if endpoint == _BULK_OUT:  # What comes next is a header (USBTMC §4.1.1.1).
            self._out.in_progress = False
        elif endpoint == _BULK_IN:
            self._in.in_progress = False

    def unlinked(self, endpoint: int) -> None:
        if endpoint == _BULK_IN:
            self._in.timed_out = True

    # Bulk-OUT

    def accept(self, data: bytes) -> bool:
        if self._out.in_progress:
            return self._receive(self._out, data, 0)
        if len(data) < _HEADER.size:
            if data:
                self._halt(f"{data!r} is too short for a header")
            return True
        kind, tag, inverse, size, attributes, character = _HEADER.unpack_from(data)
        if self._in.timed_out:  # A new header shows that the host has given up the read that timed out.
            self._in.in_progress = False
        if not tag or tag ^ inverse != 0xFF:
            self._halt(f"{tag} and {inverse} are not a bTag and its inverse")
            return True
        if kind == MsgId.DEV_DEP_MSG_OUT:
            if size:  # USBTMC's table 3 forbids empty transfers, but PyVISA-py sends them.
                self._channel.interrupt_query()
            transfer = _Transfer(tag, size, ends_message=bool(attributes & Attribute.EOM))
            return self._receive(transfer, data, _HEADER.size)
        if kind == MsgId.DEV_DEP_MSG_IN and size and len(data) == _HEADER.size:
            terminator = character if attributes & Attribute.TERM_CHAR else b""
            self._in = _Transfer(tag, min(size, QUEUE_BYTES), in_progress=True, terminator=terminator)
            self._channel.address_to_talk()
        elif kind == MsgId.TRIGGER and len(data) == _HEADER.size:
            # Interrupt before testing `paused`, because dropping an unread reply may end the pause.
            self._channel.interrupt_query(by_trigger=True)
            if self._channel.paused:
                return False
            self._channel.trigger()
        else:
            self._halt(f"MsgID {kind} with TransferSize {size}, in {len(data)} bytes, is not a message")
        return True

    def _receive(self, transfer: _Transfer, data: bytes, start: int) -> bool:
        """Pass on the message bytes in `data`, which begin at `start`. Return False if the URB must wait."""
        if self._channel.paused:
            return False
        content = data[start : start + transfer.size - transfer.moved]
        self._out = transfer
        transfer.moved += len(content)
        transfer.in_progress = transfer.moved < transfer.size
        self._channel.send(content, end=transfer.ends_message and not transfer.in_progress)
        ends_in_short_packet = not data or len(data) % _PACKET != 0
        surplus = len(data) - start - len(content)
        alignment_bytes = -transfer.size % 4  # The host pads a transfer to a multiple of four bytes.
        if transfer.in_progress and ends_in_short_packet:
            self._halt(f"a transfer has fewer than its {transfer.size} bytes")
        elif surplus > alignment_bytes:
            self._halt(f"a transfer has more than its {transfer.size} bytes")
        return True

    def _halt(self, reason: str) -> None:
        """Halt Bulk-OUT, as USBTMC's table 7 demands for every error.

        The faulty URB completes, and the next URB stalls.
        """
        self._channel.runner.note(f"halted the Bulk-OUT endpoint: {reason}")
        self.halted.add(_BULK_OUT)
        self._out.in_progress = False

    # Bulk-IN and Interrupt-IN

    def produce(self, endpoint: int, length: int) -> bytes | None:
        if endpoint == _INTERRUPT_IN:
            notification = self._notification()
            return None if notification is None else notification[:length]
        transfer = self._in
        if not transfer.in_progress or (unsent := self._answer(transfer)) is None:
            return None
        data = bytes(unsent[:length])
        transfer.unsent = unsent[length:]
        if unsent:
            transfer.moved = max(0, transfer.size - len(transfer.unsent))
        # Only a short packet ends a transfer, so data that fills a URB with whole packets needs another URB.
        transfer.in_progress = bool(transfer.unsent) or (len(data) == length and not length % _PACKET)
        return data

    def _answer(self, transfer: _Transfer) -> memoryview | None:
        channel = self._channel
        terminator = transfer.terminator
        if transfer.unsent is None and (count := channel.readable(transfer.size, terminator)) is not None:
            data, end = channel.take(count)
            attributes = 0
            if end:
                attributes |= Attribute.EOM
            if terminator and data.endswith(terminator):
                attributes |= Attribute.TERM_CHAR
            header = _HEADER.pack(
                MsgId.DEV_DEP_MSG_IN, transfer.tag, transfer.tag ^ 0xFF, count, attributes, b"\0"
            )
            transfer.size = count
            transfer.unsent = memoryview(header + data)
        return transfer.unsent

    def _notification(self) -> bytes | None:
        """A service request, or the answer to READ_STATUS_BYTE, if either is due.

        Both hold the status byte, and a service request clears RQS as a poll does (USB488 §3.4).
        """
        channel = self._channel
        if not self._polling and (self._status_tag or channel.service_requested):
            self._polling = True
            channel.poll()
        if not self._polling or channel.status is None:
            return None
        self._polling = False
        if channel.service_requested:
            channel.service_requested = False
            return bytes([_NOTIFICATION | _SERVICE_TAG, channel.status | SERVICE_REQUESTED])
        tag, self._status_tag = self._status_tag, 0
        return bytes([_NOTIFICATION | tag, channel.status])

    # Control

    def class_request(self, setup: Setup) -> bytes | None:
        if (setup.kind, setup.target) == (RequestType.CLASS_INTERFACE_IN, 0):
            return self._interface_request(setup.request, setup.value)
        if setup.kind != RequestType.CLASS_ENDPOINT_IN:
            return None
        if (setup.request, setup.target) == (Request.INITIATE_ABORT_BULK_OUT, _BULK_OUT):
            if (status := self._out.initiate_abort(setup.value)) is Status.SUCCESS:
                self.halted.add(_BULK_OUT)
                self._out.in_progress = False
            return bytes([status, self._out.tag])
        if (setup.request, setup.target) == (Request.CHECK_ABORT_BULK_OUT_STATUS, _BULK_OUT):
            return struct.pack("<B3xI", Status.SUCCESS, self._out.moved)
        if (setup.request, setup.target) == (Request.INITIATE_ABORT_BULK_IN, _BULK_IN):
            if (status := self._in.initiate_abort(setup.value)) is Status.SUCCESS:
                # An empty packet ends the aborted transfer.
                self._in.unsent = memoryview(b"")
            return bytes([status, self._in.tag])
        if (setup.request, setup.target) == (Request.CHECK_ABORT_BULK_IN_STATUS, _BULK_IN):
            if self._in.in_progress:  # The 1 in bmAbortBulkIn tells the host to read the endpoint.
                return struct.pack("<BB2xI", Status.PENDING, 1, self._in.moved)
            return struct.pack("<BB2xI", Status.SUCCESS, 0, self._in.moved)
        return None

    def _interface_request(self, request: int, value: int) -> bytes | None:
        match request:
            case Request.GET_CAPABILITIES:
                return self._capabilities()
            case Request.INITIATE_CLEAR:
                self.halted.add(_BULK_OUT)
                self._out.in_progress = self._in.in_progress = False
                self._channel.clear()
                return bytes([Status.SUCCESS])
            case Request.CHECK_CLEAR_STATUS:
                return bytes([Status.SUCCESS, 0])
            # `value` is the request's tag, from 2 to 127. The status byte itself goes out on Interrupt-IN, so
            # the last byte of this answer is 0.
            case Request.READ_STATUS_BYTE if _SERVICE_TAG < value < _NOTIFICATION:
                if self._status_tag and not self._polling:
                    return bytes([Status.INTERRUPT_IN_BUSY, value, 0])
                self._status_tag = value
                self._polling = False
                return bytes([Status.SUCCESS, value, 0])
            case Request.INDICATOR_PULSE | Request.REN_CONTROL | Request.GO_TO_LOCAL | Request.LOCAL_LOCKOUT:
                return bytes([Status.SUCCESS])  # A model has no front panel.
        return None

    def _capabilities(self) -> bytes:
        usbtmc_interface = 0b100  # INDICATOR_PULSE
        usbtmc_device = 0b1  # TermChar
        usb488_interface = 0b11  # TRIGGER, and remote and local
        usb488_device = 0b111  # DT1, RL1 and SR1
        # Only a device that follows IEEE 488.2 in dropping an unread reply claims that standard and SCPI.
        if self._channel.runner.spec.interrupted_by is not Interruption.NOTHING:
            usb488_interface |= 0b100  # IEEE 488.2
            usb488_device |= 0b1000  # SCPI
        usbtmc = struct.pack("<HBB6x", _VERSION_1_0, usbtmc_interface, usbtmc_device)
        usb488 = struct.pack("<HBB8x", _VERSION_1_0, usb488_interface, usb488_device)
        return bytes([Status.SUCCESS, 0]) + usbtmc + usb488


def _parse_id(text: str) -> int:
    if not re.fullmatch(r"(0x)?[0-9a-f]{1,4}", text.lower()):
        raise BenchError(f"expected up to 4 hex digits, such as 0x1209, found {quote(text)}")
    return int(text, 16)


def _parse_serial(text: str) -> str:
    # A USB string descriptor has room for 126 characters.
    if not re.fullmatch(r"[\w.-]{1,126}", text, re.ASCII):
        raise BenchError(f'expected 1 to 126 letters, digits or "_.-", found {quote(text)}')
    return text


class UsbtmcLink(UsbipLink):
    recorded_as = "usbtmc"
    device_class = _Usb488
    setting_parsers: ClassVar = {"vid": _parse_id, "pid": _parse_id, "serial": _parse_serial}

    def attach(self, connection: UsbipConnection, runner: DeviceRunner) -> UsbDevice:
        return _Usb488(connection, runner)

    def open(self) -> None:
        super().open()
        owners: dict[str, DeviceRunner] = {}
        for runner in self.runners:
            visa = self._visa(runner)
            if (rival := owners.setdefault(visa.lower(), runner)) is not runner:
                raise BenchError(
                    f'{rival.name} and {runner.name} are both "{visa}"; give each its own serial'
                )

    def identify(self, runner: DeviceRunner) -> Identity:
        parts = urlsplit(self.urls[runner])
        if parts.path.strip("/"):
            raise BenchError("expected usbtmc://HOST:PORT, with no path; it may end in ?vid=&pid=&serial=")
        default = Identity(_TEST_VID, _TEST_PID, product=runner.name, serial=runner.name)
        return default._replace(**parse_query(parts.query, self.setting_parsers))

    def _visa(self, runner: DeviceRunner) -> str:
        vid, pid, _, serial = self.identities[runner]
        return f"USB0::0x{vid:04X}::0x{pid:04X}::{serial}::INSTR"

    def endpoint_of(self, runner: DeviceRunner) -> Endpoint:
        url = f"usbtmc://{self.listener.netloc}?{urlsplit(self.urls[runner]).query}".removesuffix("?")
        return Endpoint(url, host=self.listener.host, port=self.listener.port, visa=self._visa(runner))
