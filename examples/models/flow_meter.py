"""A flow meter with a binary protocol: AA, the body's length, the body, and the low byte of the body's sum.

Bytes are given in hexadecimal. The body 01 asks for the flow. The reply's body is 81, followed by the flow in
two bytes, in hundredths of a litre a minute.
"""

import struct
from typing import ClassVar

from virtual_bus import Packets, StreamDevice, Value

START = 0xAA
READ_FLOW = b"\x01"
FLOW = 0x81
REFUSED = b"\xff"


def packet(body: bytes) -> bytes:
    return bytes([START, len(body), *body, sum(body) % 256])


class FlowMeter(StreamDevice):
    default_name = "flow_meter"
    default_link = "pty:"
    faults: ClassVar = {"reject": "The answer is FF.", "malformed": "The reply's checksum is wrong."}

    flow = Value(12.5, unit="L/min", minimum=-327.68, maximum=327.67, resolution=0.01, measured=True)

    def framer(self) -> Packets:
        # The length in the header leaves out the start byte, itself and the checksum.
        return Packets(header=2, size=lambda header: header[1] + 3)

    def handle(self, request: bytes) -> bytes | None:
        body = request[2:-1]
        if request != packet(body):
            self.note_refusal("no reply to a packet with a bad start or checksum")
            return None
        if body != READ_FLOW or self.fault("reject"):
            return packet(REFUSED)
        reply = packet(struct.pack(">Bh", FLOW, round(self.flow * 100)))
        return reply[:-1] + bytes([reply[-1] ^ 0xFF]) if self.fault("malformed") else reply
