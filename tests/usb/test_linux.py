"""`usbtmc://` with Linux as the host: `usbip attach`, then the kernel's driver or PyVISA-py through libusb.

Run it with `scripts/test -e usb`, which boots a guest. The requests are those of <linux/usb/tmc.h>.
"""

import fcntl
import os
import struct
import subprocess
import time
from pathlib import Path

import pytest
import pyvisa

from sims import Bench, Block, ScpiDevice
from virtual_bus import command

NODE = Path("/dev/usbtmc0")
PATIENCE = 60
IDENTITY = "otdp-sim,store,1,1.0"
MAV, RQS = 16, 64
CLEAR, TRIGGER, GET_CAPS, READ_STB = 0x5B02, 0x5B16, 0x80015B11, 0x80015B12
SET_TIMEOUT, WAIT_SRQ, CONFIG_TERMCHAR = 0x40045B0A, 0x40045B17, 0x40025B0C


class Store(ScpiDevice):
    identity = IDENTITY
    _data, _triggers = b"", 0

    @command("DATA")
    def load(self, data: bytes) -> None:
        self._data = data

    @command("DATA?")
    def read_back(self) -> Block:
        return Block(self._data)

    @command("COUNt?")
    def count(self) -> int:
        return self._triggers

    def trigger(self) -> None:
        self._triggers += 1


def block(size):
    return b"#6%06d" % size + (bytes(range(256)) * (size // 256 + 1))[:size]


def content(reply):
    return reply[2 + int(reply[1:2]) : -1]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def usbip(endpoint, *arguments):
    line = ["usbip", "--tcp-port", str(endpoint.port), *arguments, "--remote", endpoint.host]
    return subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE)


@pytest.fixture
def store():
    assert not NODE.exists(), "this machine has an instrument of its own; run these tests in the guest"
    with Bench(Store, links={"store": "usbtmc://127.0.0.1:0?pid=0002&serial=S7"}) as bench:
        attached = usbip(bench["store"].endpoint, "attach", "--busid", "1-1")
        assert attached.returncode == 0, attached.stderr
        until(NODE.exists)
        yield bench["store"]
    until(lambda: not NODE.exists())


class Node:
    def __init__(self, file):
        self.write, self.read, self._file = file.write, file.read, file
        self.set_timeout(PATIENCE * 1000)

    def ioctl(self, request, argument=0):
        return fcntl.ioctl(self._file, request, argument)

    def set_timeout(self, ms):
        self.ioctl(SET_TIMEOUT, struct.pack("I", ms))

    def status_byte(self):
        return self.ioctl(READ_STB, b"\0")[0]

    def query(self, message, size=4096):
        self.write(message)
        return self.read(size)


@pytest.fixture
def node(store):
    with open(os.open(NODE, os.O_RDWR), "r+b", buffering=0) as file:
        yield Node(file)


def test_usbip_lists_the_device_and_is_told_that_it_is_busy(store):
    listing = usbip(store.endpoint, "list").stdout
    assert all(part in listing for part in ("1-1:", "(1209:0002)", "(fe/03/01)"))
    assert "busy" in usbip(store.endpoint, "attach", "--busid", "1-1").stderr


def test_the_kernel_sends_queries_and_blocks(node):
    assert node.query(b"*IDN?") == IDENTITY.encode() + b"\n"
    assert node.ioctl(GET_CAPS, b"\0") == b"\xf7"
    for size in (0, 494, 4077, 4078, 8173, 300_000):  # Some of the replies end with a whole packet or URB.
        node.write(b"DATA " + block(size))
        assert content(node.query(b"DATA?", 1 << 20)) == block(size)[8:]


def test_the_kernel_reads_up_to_a_term_char(node):
    node.ioctl(CONFIG_TERMCHAR, b",\x01")
    assert [node.query(b"*IDN?"), node.read(99)] == [b"otdp-sim,", b"store,"]


def test_the_kernel_polls_clears_and_triggers(node):
    node.write(b"*IDN?")
    assert node.status_byte() == MAV
    node.ioctl(CLEAR)
    assert node.status_byte() == 0
    node.ioctl(TRIGGER)
    assert node.query(b"COUN?") == b"1\n"


def test_the_kernel_hears_a_service_request(node):
    with pytest.raises(TimeoutError):
        node.ioctl(WAIT_SRQ, struct.pack("I", 100))
    node.write(b"*SRE 16;*IDN?")
    node.ioctl(WAIT_SRQ, struct.pack("I", PATIENCE * 1000))
    assert [node.status_byte(), node.status_byte()] == [RQS | MAV, MAV]


def test_the_kernel_goes_on_after_a_timeout(store, node):
    store.inject("drop", times=1)
    node.write(b"*IDN?")
    node.set_timeout(1000)
    with pytest.raises(TimeoutError):
        node.read(99)
    node.set_timeout(PATIENCE * 1000)
    assert node.query(b"COUN?") == b"0\n"


def test_pyvisa_py_queries_sends_a_block_and_aborts_a_read_that_timed_out(store):
    manager = pyvisa.ResourceManager("@py")
    with manager.open_resource(store.endpoint.visa, read_termination="\n", timeout=PATIENCE * 1000) as client:
        assert client.query("*IDN?") == IDENTITY
        data = block(10_000)[8:]
        client.write_binary_values("DATA ", data, "B")
        assert client.query_binary_values("DATA?", "B", container=bytes) == data
        store.inject("drop", times=1)
        client.timeout = 1000
        with pytest.raises(pyvisa.VisaIOError, match="VI_ERROR_TMO"):
            client.query("*IDN?")
        client.timeout = PATIENCE * 1000
        assert client.query("COUN?") == "0"
