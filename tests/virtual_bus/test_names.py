"""The names that `known_as` takes, and their spellings."""

import pytest

from virtual_bus.errors import BenchError
from virtual_bus.names import CanName, SerialName, SocketName, parse_known_name


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        (SerialName("COM3"), ["com3", r"\\.\COM3", "ASRL3::INSTR", "COM3?vid=0403&pid=6001"]),
        (SerialName("/dev/ttyUSB0"), ["/dev/ttyUSB0", "ASRL/dev/ttyUSB0::INSTR"]),
        (
            SocketName("tcp", "scope.test", 5025),
            ["TCP://Scope.test.:5025", "TCPIP::scope.test::5025::SOCKET"],
        ),
        (SocketName("udp", "2001:db8::1", 7), ["udp://[2001:DB8:0::1]:7"]),
        (CanName("pcan_usbbus1"), ["can:PCAN_USBBUS1"]),
        (CanName(""), ["can:"]),
    ],
)
def test_the_spellings_of_a_name_are_equal(name, spellings):
    assert {parse_known_name(text) for text in spellings} == {name}


def test_usb_ids_are_hexadecimal():
    name = parse_known_name("/dev/ttyUSB0?vid=0403&pid=0x6001&serial=A1")
    assert (name.vid, name.pid, name.serial) == (0x0403, 0x6001, "A1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tcp://scope.test", "a host and a port"),
        ("udp://scope.test:70000", "from 1 to 65535"),
        ("COM3?vid=0403", "both vid and pid"),
        ("COM3?vid=FTDI&pid=1", "vid: expected four hexadecimal digits"),
        ("COM3?seriall=1", 'did you mean "serial"'),
        ("/dev/../etc/passwd", "the plain path of a port"),
        ("ttyUSB0", "/dev/ttyUSB0, tcp://HOST:PORT"),
        ("/dev/" + "x" * 300, "at most 256"),
    ],
)
def test_a_bad_name_is_refused_with_the_remedy(text, message):
    with pytest.raises(BenchError, match=message):
        parse_known_name(text)
