"""Servers that do nothing but their protocol, on the event loop that we use. Usage: bare.py PORT PROTOCOL

Whatever a client writes, it reads "0" back.
"""

import asyncio
import struct
import sys

import uvloop


class Echo(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.transport.write(data)


class Framed(Echo):
    pending = b""

    def data_received(self, data: bytes) -> None:
        data = self.pending + data
        while len(data) >= self.header and len(data) >= (size := self.size(data)):
            self.transport.write(self.answer(data[:size]))
            data = data[size:]
        self.pending = data


class Vxi11(Framed):
    header = 4

    def size(self, data: bytes) -> int:
        return 4 + (int.from_bytes(data[:4]) & 0x7FFFFFFF)

    def answer(self, call: bytes) -> bytes:
        match call[27]:  # The procedure: create_link, device_write or device_read.
            case 10:
                result = struct.pack(">4I", 0, 1, 0, 1 << 20)
            case 11:
                result = bytes(4) + call[60:64]
            case 12:
                result = struct.pack(">3I4s", 0, 4, 2, b"0\n")
            case _:
                result = bytes(4)
        return struct.pack(">I4sI16x", 0x80000018 + len(result), call[4:8], 1) + result


class Hislip(Framed):
    header = 16

    def size(self, data: bytes) -> int:
        return 16 + int.from_bytes(data[8:16])

    def answer(self, packet: bytes) -> bytes:
        kind = packet[2]
        if kind == 7:  # DataEnd. The others are those of opening: each is answered by the next type.
            return struct.pack(">2sBx4sQ2s", b"HS", 7, packet[4:8], 2, b"0\n")
        payload = packet[16:] if kind == 15 else b""
        return struct.pack(">2sBxIQ", b"HS", kind + 1, 0 if payload else 0x01000001, len(payload)) + payload


loop = uvloop.new_event_loop()
protocol = {"echo": Echo, "vxi11": Vxi11, "hislip": Hislip}[sys.argv[2]]
loop.run_until_complete(loop.create_server(protocol, "127.0.0.1", int(sys.argv[1])))
loop.run_forever()
