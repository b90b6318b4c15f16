"""A digitiser with a three-command line protocol (OTDP §12, reference-capture)."""

from collections.abc import Sequence
from typing import ClassVar

from sims.protocols.scpi.responses import decimal
from virtual_bus import LineDevice, Reply, Value, command

_MOST_SAMPLES = 1024
SAMPLE_INTERVAL_S = 0.001


class Capture(LineDevice):
    """OTDP's reference digitiser, which has a protocol of three commands on a serial port."""

    default_name = "capture_device"
    default_link = "pty:"
    line_limit = 65536
    faults: ClassVar = {"reject": "The answer is ERR.", "wrong_identity": "ID? names another model."}

    voltage = Value(3.3, unit="V", measured=True)

    @command("ID?")
    def identify(self) -> str:
        model = "another-model" if self.fault("wrong_identity") else "reference-capture"
        return f"OTDP Reference,{model},SIM003,1.0"

    @command("V?")
    def millivolts(self) -> str:
        return str(round(self.voltage * 1000))

    @command("CAP? {count}")
    def capture(self, count: int) -> str:
        if not 1 <= count <= _MOST_SAMPLES:
            return "ERR"
        samples: Sequence[float]
        if self.is_set("voltage"):
            samples = self.sample("voltage", count, SAMPLE_INTERVAL_S)
        else:
            samples = range(1, count + 1)  # §12 gives these fixed samples.
        self.sent_samples = {"voltage": samples}
        self.sent_axes = {"voltage": ("s", [index * SAMPLE_INTERVAL_S for index in range(count)])}
        return ",".join(map(decimal, samples))

    def unknown(self, line: str) -> str:
        return "ERR"

    def handle(self, request: bytes) -> Reply:
        return b"ERR\n" if self.fault("reject") else super().handle(request)
