"""A master that speaks in raw frames, so that each test's bytes come from CiA 301 and from no library."""

from tests.clients import ROOT
from virtual_bus import CanFrame

HEATER = ROOT / "examples/heater.eds"


class Master:
    def __init__(self, bench):
        self.bench = bench
        self.node = bench["node"]
        self._bus = self.node.connect()

    def _heard(self):
        return [str(frame) for frame in self._bus.read()]

    def send(self, *frames):
        """Send frames in candump's notation, and return those that the node has sent since the last look."""
        for frame in frames:
            self._bus.write(CanFrame.parse(frame.replace(" ", "")))
        return self._heard()

    def wait(self, seconds):
        self.bench.advance(seconds)
        return self._heard()

    def sdo(self, request):
        [reply] = self.send(f"605#{request}")
        assert reply.startswith("585#")
        return bytes.fromhex(reply[4:]).hex(" ").upper()

    def write(self, index, subindex, number, size):
        """Make an expedited download, and return its abort code, or None."""
        address = index.to_bytes(2, "little") + bytes([subindex])
        command = {1: "2F", 2: "2B", 4: "23"}[size]
        frames = self.send(f"605#{command}{address.hex()}{number.to_bytes(4, 'little').hex()}")
        [reply] = [bytes.fromhex(frame[4:]) for frame in frames if frame.startswith("585#")]
        assert reply[:4] in (b"\x60" + address, b"\x80" + address)
        return int.from_bytes(reply[4:], "little") if reply[0] == 0x80 else None

    def configure(self, *writes):
        for write in writes:
            assert self.write(*write) is None, write

    def meanings(self):
        return [self.node._runner.meaning_of(entry) for entry in self.node.traffic]
