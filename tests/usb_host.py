"""A USB/IP host with a USBTMC driver, from Linux's usbip_protocol.rst, USB 2.0, USBTMC 1.0 and USB488 1.0."""

import struct
from itertools import count, cycle

from tests.clients import Socket

BULK_OUT, BULK_IN, INTERRUPT_IN = 0x01, 0x82, 0x83
EPIPE, ECONNRESET = -32, -104


def import_request(bus_id="1-1"):
    return bytes.fromhex("0111 8003 00000000") + bus_id.encode().ljust(32, b"\0")


def submission(number, address, length, setup=bytes(8), packets=0):
    return (
        struct.pack(">10I", 1, number, 0x10001, address >> 7, address & 0x7F, 0, length, 0, packets, 0)
        + setup
    )


def header(kind, tag, size=0, attributes=0, character=0):
    return (
        bytes([kind, tag, 255 - tag, 0]) + size.to_bytes(4, "little") + bytes([attributes, character, 0, 0])
    )


class UsbHost(Socket):
    def __init__(self, endpoint, bus_id="1-1"):
        super().__init__(endpoint)
        self.write(import_request(bus_id))
        assert self.read(8) == bytes.fromhex("0111 0003 00000000")
        self.exported = self.read(312)
        self.completed = {}
        self._numbers, self._tags, self._inward = count(1), cycle(range(1, 256)), set()

    # USB/IP

    def submit(self, address, data_or_length, setup=bytes(8)):
        number = next(self._numbers)
        if address & 0x80:
            self._inward.add(number)
            self.write(submission(number, address, data_or_length, setup))
        else:
            self.write(submission(number, address, len(data_or_length), setup) + data_or_length)
        return number

    def reap(self, wanted):
        """The status, and the data that came in or the number of bytes that went out."""
        while wanted not in self.completed:
            _, number, _, _, _, status, length = struct.unpack(">5IiI20x", self.read(48))
            self.completed[number] = status, self.read(length) if number in self._inward else length
        return self.completed.pop(wanted)

    def unlink(self, victim):
        number = next(self._numbers)
        self.write(struct.pack(">6I24x", 2, number, 0x10001, 0, 0, victim))
        return self.reap(number)[0]

    def transfer(self, *urb):
        """None is a stall."""
        status, result = self.reap(self.submit(*urb))
        assert status in (0, EPIPE)
        return None if status else result

    def control(self, kind, request, value=0, index=0, length=0):
        setup = struct.pack("<BBHHH", kind, request, value, index, length)
        return self.transfer(kind & 0x80, length if kind & 0x80 else b"", setup)

    def clear_halt(self, address=BULK_OUT):
        assert self.control(0x02, 1, 0, address) == 0

    # USBTMC

    def send(self, data, end=True):
        transfer = header(1, next(self._tags), len(data), end) + data + bytes(-len(data) % 4)
        assert self.transfer(BULK_OUT, transfer) == len(transfer)

    def request(self, size=4096, character=None):
        tag = next(self._tags)
        assert (
            self.transfer(BULK_OUT, header(2, tag, size, 2 * (character is not None), character or 0)) == 12
        )
        return tag

    def receive_once(self, size=4096, character=None):
        """The data of one transfer, and its attributes."""
        tag = self.request(size, character)
        answer = self.transfer(BULK_IN, (size + 12) // 512 * 512 + 512)
        assert answer[:8] == header(2, tag, len(answer) - 12)[:8]
        return answer[12:], answer[8]

    def receive(self):
        message, attributes = b"", 0
        while not attributes & 1:
            data, attributes = self.receive_once(2 << 20)
            message += data
        return message

    def query(self, text):
        self.send(text.encode())
        return self.receive().decode().removesuffix("\n")

    def status_byte(self):
        assert self.control(0xA1, 128, 5, 0, 3) == b"\x01\x05\x00"
        tag, status = self.transfer(INTERRUPT_IN, 2)
        assert tag == 0x85
        return status

    def trigger(self):
        assert self.transfer(BULK_OUT, header(128, next(self._tags))) == 12

    def clear(self):
        assert [self.control(0xA1, 5, length=1), self.control(0xA1, 6, length=2)] == [b"\x01", b"\x01\x00"]
        self.clear_halt()
