"""The names in a device's `known_as`: the addresses, hard-coded in programs, that lead to the device.

All the spellings of one name parse to equal values. `ASRL3::INSTR` is a spelling of the serial name `COM3`,
and `TCPIP::HOST::5025::SOCKET` is a spelling of the socket name `tcp://HOST:5025`. Only the other VISA names
parse to a `VisaName`.
"""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl

from virtual_bus.errors import BenchError, place, quote, unknown
from virtual_bus.visa_names import VisaName, parse_name

_LONGEST_NAME = 256
_USB_KEYS = ("vid", "pid", "serial")
_COM_PORT = re.compile(r"(?:\\\\\.\\)?COM(\d{1,5}):?", re.I | re.A)
_SOCKET = re.compile(r"(tcp|udp)://(\[[^\]\s]+\]|[\w.-]+):(\d{1,5})/?", re.I | re.A)


@dataclass(frozen=True)
class SerialName:
    port: str
    """A path such as /dev/ttyUSB0, or a name such as COM3."""
    vid: int | None = field(default=None, compare=False)
    pid: int | None = field(default=None, compare=False)
    serial: str | None = field(default=None, compare=False)
    """The serial number of the USB adapter."""


class SocketName(NamedTuple):
    scheme: str
    """Either "tcp" or "udp"."""
    host: str
    """A host's name or IP address, as `plain_host` spells it."""
    port: int


class CanName(NamedTuple):
    channel: str
    """The channel in lower case. An empty one stands for any channel."""


Name = VisaName | SerialName | SocketName | CanName


def parse_known_name(text: str) -> Name:
    body = text.strip()
    if len(body) > _LONGEST_NAME or not body.isprintable():
        raise BenchError(f"{quote(text)} cannot be a name; use at most {_LONGEST_NAME} printable characters")
    scheme, colon, rest = body.partition(":")
    if colon and scheme.lower() == "can":
        return CanName(rest.strip().lower())
    if colon and scheme.lower() in ("tcp", "udp"):
        return _socket_name(body)
    port, _, query = body.partition("?")
    if (port.startswith("/") and "::" not in port) or _COM_PORT.fullmatch(port):
        with place(quote(body)):
            return _serial_name(port, query)
    try:
        return of_visa(parse_name(body))
    except BenchError as error:
        others = "/dev/ttyUSB0, tcp://HOST:PORT, udp://HOST:PORT or can:CHANNEL"
        raise BenchError(f"{error}, or a name of another kind: {others}") from None


def of_visa(name: VisaName) -> Name:
    """The serial or socket name that a VISA name spells, or else the VISA name itself."""
    if name.interface == "ASRL":
        board = name.parts["board"]
        return SerialName(f"COM{board}" if board.isdecimal() else board)
    if name.resource_class == "SOCKET":
        return SocketName("tcp", plain_host(name.parts["host"]), int(name.parts["port"]))
    return name


def visa_spelling(text: str) -> str | None:
    """Return the VISA resource name for a `known_as` name, or None if VISA cannot reach that kind of name.

    Text that is already a VISA name is returned unchanged.
    """
    with suppress(BenchError):
        if "?" not in text or "::" in text:
            parse_name(text)
            return text
    match parse_known_name(text):
        case SerialName(port):
            return f"ASRL{port.removeprefix('COM')}::INSTR"
        case SocketName("tcp", host, port):
            return f"TCPIP0::{f'[{host}]' if ':' in host else host}::{port}::SOCKET"
    return None


def plain_host(host: str) -> str:
    """The usual spelling of a host: in lower case, with no brackets and no closing dot."""
    host = host.strip("[]").removesuffix(".").lower()
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        return host


def plain_port(port: str) -> str:
    """The usual spelling of a serial port. Windows has several for each COM port."""
    found = _COM_PORT.fullmatch(port)
    return f"COM{int(found[1])}" if found else port


def _socket_name(text: str) -> SocketName:
    found = _SOCKET.fullmatch(text)
    if not found or not 0 < int(found[3]) < 1 << 16:
        raise BenchError(
            f"{quote(text)} is not a socket's address; write a host and a port from 1 to 65535,"
            " as in tcp://scope.lab.local:5025"
        )
    return SocketName(found[1].lower(), plain_host(found[2]), int(found[3]))


def _serial_name(port: str, query: str) -> SerialName:
    if port.endswith("/") or ".." in port.split("/"):
        raise BenchError("expected the plain path of a port, such as /dev/ttyUSB0")
    given: dict[str, str] = {}
    for key, value in parse_qsl(query, keep_blank_values=True):
        if key.lower() not in _USB_KEYS:
            raise unknown("key", key, _USB_KEYS)
        if key.lower() in given:
            raise BenchError(f"{key} is given twice; give it once")
        given[key.lower()] = value
    if given and not {"vid", "pid"} <= given.keys():
        raise BenchError("a USB adapter needs both vid and pid, as in ?vid=0403&pid=6001")
    if not given:
        return SerialName(plain_port(port))
    return SerialName(plain_port(port), _usb_id("vid", given), _usb_id("pid", given), given.get("serial"))


def _usb_id(key: str, given: dict[str, str]) -> int:
    if not re.fullmatch(r"(0x)?[0-9a-f]{1,4}", given[key], re.I):
        raise BenchError(f"{key}: expected four hexadecimal digits, such as 0403, found {quote(given[key])}")
    return int(given[key], 16)
