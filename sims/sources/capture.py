"""The loaders of traffic that another tool has captured: packet captures, and pyserial's spy:// logs."""

from typing import TYPE_CHECKING

from sims.recordings.formats.marks import PACKET_CAPTURE, SPY_LOG, UnknownFormat
from sims.sources.base import Findings, Marks, Remark
from sims.sources.recording import Traffic
from virtual_bus.errors import BenchError, place
from virtual_bus.extras import needs_extra

if TYPE_CHECKING:
    from virtual_bus.recording import Recording


class PacketCapture(Traffic):
    kind = "a packet capture"
    marks = Marks(beginning=PACKET_CAPTURE, suffixes=(".pcap", ".pcapng"))

    def read(self) -> "Recording":
        return self.recording()

    def recording(self, channel: str | None = None) -> "Recording":
        with place(self.path), needs_extra("pcap", "dpkt"):
            from sims.recordings.formats.captures.recording import read_capture

        return read_capture(self.path, channel)

    def check(self, channel: str | None) -> Findings:
        from sims.recordings.recognition import protocols_of

        try:
            # This warns of replies whose requests were not recorded, which a replay leaves out.
            protocols_of(self.recording(channel))
        except UnknownFormat:
            raise
        except BenchError as error:
            # The error can list the capture's conversations on indented lines. Each becomes a note.
            cause, *conversations = str(error).split("\n  ")
            return [Remark(cause), *(Remark(conversation, "note") for conversation in conversations)]
        return []


class SpyLog(Traffic):
    kind = "a log of pyserial's spy://"
    marks = Marks(beginning=SPY_LOG)

    def read(self) -> "Recording":
        from sims.recordings.formats.spy import read_spy_log

        return read_spy_log(self.path)
