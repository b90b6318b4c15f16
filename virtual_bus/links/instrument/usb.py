"""What USB 2.0 asks of every device (its chapter 9): descriptors, and the standard control requests."""

import struct
from enum import IntEnum
from typing import ClassVar, NamedTuple

IN = 0x80
"""The bit that marks the direction to the host, in an endpoint's address and in a request's type."""
# Both versions are in binary-coded decimal: the device's release is 1.00, and USB's is 2.00.
DEVICE_RELEASE = 0x0100
_USB_2_0 = 0x0200
_CONTROL_PACKET_BYTES = 64
_CONFIGURATION_DESCRIPTOR_BYTES = 9
_ONLY_CONFIGURATION = 1
_SELF_POWERED = 0xC0
"""bmAttributes of a configuration that draws no power from the bus."""
_EVERY_MILLISECOND = 4
"""bInterval, which at high speed means 2 ** (4 - 1) microframes of 125 µs."""
_ENDPOINT_HALT = 0
"""The one feature that an endpoint has (table 9-6)."""
_US_ENGLISH = 0x0409


class RequestType(IntEnum):
    """The values of bmRequestType that we answer: a request's recipient and direction (table 9-2)."""

    DEVICE_OUT = 0x00
    INTERFACE_OUT = 0x01
    ENDPOINT_OUT = 0x02
    DEVICE_IN = 0x80
    INTERFACE_IN = 0x81
    ENDPOINT_IN = 0x82
    CLASS_INTERFACE_IN = 0xA1
    CLASS_ENDPOINT_IN = 0xA2


class Request(IntEnum):
    """The standard requests of table 9-4."""

    GET_STATUS = 0
    CLEAR_FEATURE = 1
    SET_FEATURE = 3
    GET_DESCRIPTOR = 6
    GET_CONFIGURATION = 8
    SET_CONFIGURATION = 9
    GET_INTERFACE = 10
    SET_INTERFACE = 11


class Descriptor(IntEnum):
    """The descriptor types of table 9-5."""

    DEVICE = 1
    CONFIGURATION = 2
    STRING = 3
    INTERFACE = 4
    ENDPOINT = 5
    DEVICE_QUALIFIER = 6


class TransferType(IntEnum):
    BULK = 2
    INTERRUPT = 3


class Identity(NamedTuple):
    vid: int
    pid: int
    product: str
    serial: str


class Setup(NamedTuple):
    """A control request."""

    kind: int
    """bmRequestType."""
    request: int
    value: int
    target: int
    """wIndex: the interface or the endpoint."""
    length: int


class UsbDevice:
    """A high-speed device with one interface, for as long as it is attached to one host."""

    interface: ClassVar[tuple[int, int, int]]
    """The interface's class, subclass and protocol."""
    endpoints: ClassVar[dict[int, tuple[TransferType, int]]]
    """The type and the packet size of each endpoint, by its address."""

    def __init__(self, identity: Identity) -> None:
        self.halted: set[int] = set()
        self._identity = identity
        self._configuration = 0

    def class_request(self, setup: Setup) -> bytes | None:
        """Answer a control request that is not a standard one, or return None to stall (refuse) it."""
        raise NotImplementedError

    def accept(self, data: bytes) -> bool:
        """Whether the OUT endpoint has taken the data. If not, the data is offered again later."""
        raise NotImplementedError

    def produce(self, endpoint: int, length: int) -> bytes | None:
        """The data for a URB (one transfer that the host asks for) on an IN endpoint, or None to wait."""
        raise NotImplementedError

    def unlinked(self, endpoint: int) -> None:
        """Called when the host has cancelled a URB on this endpoint."""

    def reset_endpoint(self, endpoint: int) -> None:
        self.halted.discard(endpoint)

    def detach(self) -> None:
        """Called when the host has gone."""

    def control(self, setup: Setup) -> bytes | None:
        """Answer a control request, or return None to stall (refuse) it."""
        kind, request, value, target, _ = setup
        is_halt = value == _ENDPOINT_HALT and target in self.endpoints
        match kind, request:
            case RequestType.DEVICE_IN, Request.GET_DESCRIPTOR:
                descriptor_type, index = divmod(value, 256)
                return self._descriptors().get((descriptor_type, index))
            case RequestType.DEVICE_IN, Request.GET_CONFIGURATION:
                return bytes([self._configuration])
            case RequestType.INTERFACE_IN, Request.GET_INTERFACE if target == 0:
                return b"\0"
            case RequestType.DEVICE_IN, Request.GET_STATUS if target == 0:
                return b"\1\0"  # Self-powered.
            case RequestType.INTERFACE_IN, Request.GET_STATUS if target == 0:
                return b"\0\0"
            case RequestType.ENDPOINT_IN, Request.GET_STATUS if target == 0 or target in self.endpoints:
                return b"\1\0" if target in self.halted else b"\0\0"
            case RequestType.DEVICE_OUT, Request.SET_CONFIGURATION if value <= _ONLY_CONFIGURATION:
                self._configuration = value
                self._reset_endpoints()
            case RequestType.INTERFACE_OUT, Request.SET_INTERFACE if value == 0 and target == 0:
                self._reset_endpoints()
            case RequestType.ENDPOINT_OUT, Request.SET_FEATURE if is_halt:
                self.halted.add(target)
            case RequestType.ENDPOINT_OUT, Request.CLEAR_FEATURE if is_halt:
                self.reset_endpoint(target)
            case _:
                return self.class_request(setup)
        return b""

    def _reset_endpoints(self) -> None:
        for endpoint in self.endpoints:
            self.reset_endpoint(endpoint)

    def _descriptors(self) -> dict[tuple[int, int], bytes]:
        """All the device's descriptors, by type and index."""
        vid, pid, product, serial = self._identity
        strings = (chr(_US_ENGLISH), "otdp-sim", product, serial)  # String 0 lists the languages.
        string_indexes = 1, 2, 3  # The manufacturer, the product and the serial number.
        usb = _USB_2_0, _CONTROL_PACKET_BYTES
        # The device descriptor and the qualifier both end with bNumConfigurations. There is 1 at high speed,
        # and the qualifier says that there are 0 at the other speed.
        device = _descriptor(
            Descriptor.DEVICE, "H3xB3H4B", *usb, vid, pid, DEVICE_RELEASE, *string_indexes, 1
        )
        qualifier = _descriptor(Descriptor.DEVICE_QUALIFIER, "H3xBBx", *usb, 0)
        descriptors: dict[tuple[int, int], bytes] = {
            (Descriptor.DEVICE, 0): device,
            (Descriptor.DEVICE_QUALIFIER, 0): qualifier,
            (Descriptor.CONFIGURATION, 0): self._configuration_descriptors(),
        }
        for index, string in enumerate(strings):
            text = string.encode("utf-16-le")
            descriptors[Descriptor.STRING, index] = _descriptor(Descriptor.STRING, f"{len(text)}s", text)
        return descriptors

    def _configuration_descriptors(self) -> bytes:
        """The configuration's descriptor, followed by the interface's and the endpoints'."""
        rest = _descriptor(Descriptor.INTERFACE, "2x4Bx", len(self.endpoints), *self.interface)
        for address, (kind, size) in self.endpoints.items():
            interval = _EVERY_MILLISECOND if kind is TransferType.INTERRUPT else 0
            rest += _descriptor(Descriptor.ENDPOINT, "BBHB", address, kind, size, interval)
        total = _CONFIGURATION_DESCRIPTOR_BYTES + len(rest)
        interfaces = 1
        fields = total, interfaces, _ONLY_CONFIGURATION, _SELF_POWERED
        return _descriptor(Descriptor.CONFIGURATION, "HBBxBx", *fields) + rest


def _descriptor(kind: Descriptor, layout: str, *fields: object) -> bytes:
    """A descriptor starts with its length and its type. An `x` in the layout is a field that is zero."""
    body = struct.pack(f"<{layout}", *fields)
    return bytes([2 + len(body), kind]) + body
