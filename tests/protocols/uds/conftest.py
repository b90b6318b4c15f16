import pytest

from virtual_bus import CanFrame

VIN = "1HGCM82633A004352"
IDENTIFIERS = [
    {"name": "vin", "id": 0xF190, "type": "text", "length": 17, "value": VIN, "writable": True},
    {"name": "rpm", "id": 0xF40C, "scale": 0.25, "value": 800},
    {"name": "coolant", "id": 0xF405, "type": "uint8", "offset": -40, "value": 90},
    {"name": "gain", "id": 0x0101, "type": "float32", "writable": True},
    {
        "name": "trim",
        "id": 0x0102,
        "type": "int16",
        "writable": True,
        "write_sessions": [3],
        "write_security": 1,
    },
    {"name": "table", "id": 0x0200, "type": "bytes", "length": 300, "writable": True},
]
ROUTINES = [
    {"name": "self_test", "id": 0x0203, "duration_s": 2, "result": "00 7B"},
    {"name": "erase", "id": 0xFF00, "duration_s": 7, "blocking": True, "sessions": [2], "security": 1},
]


class Wire:
    """A client that deals in single frames, written in hexadecimal."""

    def __init__(self, bench):
        self.bench = bench
        self.ecu = bench[next(iter(bench))]
        self._node = self.ecu.connect()

    def frames(self, *sent, wait=0):
        """Send frames in candump's notation, and return those that come within `wait` seconds."""
        for frame in sent:
            self._node.write(CanFrame.parse(frame.replace(" ", "")))
        self.bench.advance(wait)
        return [str(frame) for frame in self._node.read()]

    def ask(self, request, to="7E0", wait=0):
        """Send a short request, and return the short responses, with a comma between them."""
        data = bytes.fromhex(request)
        return self._messages(self.frames(f"{to}#{len(data):02X}{data.hex()}", wait=wait))

    def wait(self, seconds):
        return self._messages(self.frames(wait=seconds))

    def key_for(self, seed_response):
        return bytes(byte ^ 0xFF for byte in bytes.fromhex(seed_response)[2:]).hex()

    def unlock(self):
        assert self.ask("27 02" + self.key_for(self.ask("27 01"))) == "67 02"

    @staticmethod
    def _messages(frames):
        payloads = [CanFrame.parse(frame).data for frame in frames]
        assert all(data[0] < 8 for data in payloads), frames
        return ", ".join(data[1 : 1 + data[0]].hex(" ").upper() for data in payloads)


@pytest.fixture
def wire_to(start):
    def wire_to(model="uds", **options):
        lists = {"identifiers": IDENTIFIERS, "routines": ROUTINES} if model == "uds" else {}
        return Wire(start(devices={"ecu": {"model": model, "options": lists | options}}, clock="virtual"))

    return wire_to


@pytest.fixture
def wire(wire_to):
    return wire_to()
