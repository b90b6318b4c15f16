"""The loaders for files of traffic. Each loader gives a recording, and the models that replay it."""

from codecs import BOM_UTF8
from collections import deque
from typing import TYPE_CHECKING

from sims.recordings.formats.marks import BEGINNINGS, CAN_LOGS, HEAD, UnknownFormat
from sims.sources.base import Findings, Loader, Marks, Remark
from virtual_bus.errors import BenchError
from virtual_bus.model.spec import DeviceSpec

if TYPE_CHECKING:
    from sims.recordings.formats.can_logs import CanLog
    from sims.recordings.hosts import HostIds
    from virtual_bus.recording import Recording

_DAMAGED_RECORDING = rb'\s*(.{0,40}otdp_sim_rec|\{.*"(devices|in|out|in_hex|out_hex|open)"\s*:)'
"""Matches the first line of a recording whose header is mistyped or missing."""


class Traffic(Loader):
    """Loads a recording in our own format. The loaders of other formats override `read` or `recording`."""

    kind = "a recording"
    marks = Marks(keys=("otdp_sim_recording",), beginning=_DAMAGED_RECORDING, suffixes=(".jsonl",))

    def read(self) -> "Recording":
        from virtual_bus.recording import FORMAT_KEY
        from virtual_bus.recording.reading import Reader

        with self.path.open("rb") as file:
            head = file.read(HEAD).removeprefix(BOM_UTF8).strip()
        if (
            head
            and not head.startswith(b"{")
            and b'"devices"' not in head
            and FORMAT_KEY.encode() not in head
        ):
            raise UnknownFormat(self.path, "it does not begin with a recording's header")
        return Reader(self.path).recording

    def recording(self, channel: str | None = None) -> "Recording":
        recording = self.read()
        if channel:
            raise BenchError(
                f"{self.path} is not a CAN log or a capture, so it has no channel to choose, and no port"
            )
        return recording

    def specs(self) -> list[DeviceSpec]:
        from sims.recordings.replay.device import specs_of

        return specs_of(self.read())

    def check(self, channel: str | None) -> Findings:
        from sims.recordings.recognition import protocols_of

        recording = self.recording(channel)
        deque(recording.events(), maxlen=0)  # Reading every event finds any damage.
        # This warns of replies whose requests were not recorded, which a replay leaves out.
        protocols_of(recording)
        return []


class Log(Traffic):
    kind = "a CAN log"
    marks = Marks(beginning=b"|".join(BEGINNINGS.values()), suffixes=CAN_LOGS)

    def open(self) -> "CanLog":
        from sims.recordings.formats.can_logs import CanLog

        return CanLog(self.path)

    def recording(self, channel: str | None = None) -> "Recording":
        return self.open().recording(channel)

    def specs(self) -> list[DeviceSpec]:
        from sims.recordings.replay.device import spec_of_log

        return [spec_of_log(self.open())]

    def check(self, channel: str | None) -> Findings:
        log = self.open()
        log.recording(channel)  # This checks the channel, and warns of the log's problems.
        return [Remark(log.summary(), "note")]


def conversation(loader: Loader, channel: str | None, host: "HostIds") -> "Recording":
    """Read one conversation from a file of traffic, with the CAN frames of `host` as its requests."""
    if not isinstance(loader, Log):
        return host.applied_to(loader.recording(channel))
    log = loader.open()
    if not channel:
        log.refuse_to_merge()
    return log.recording(channel, host)


class Vectors(Traffic):
    kind = "a file of vectors"
    marks = Marks(keys=("vectors", "exchanges"))

    def read(self) -> "Recording":
        from sims.recordings.formats.vectors import read_vectors

        return read_vectors(self.path)

    def check(self, channel: str | None) -> Findings:
        from otdp_host.admission import read_document
        from otdp_host.admission.findings import Finding
        from sims.recordings.formats.vectors import names_descriptors

        # Vectors are OTDP's example requests and replies. A file whose vectors name their descriptors has
        # OTDP's reference layout, and must be fit to replay. Any other, such as one that comes with a
        # descriptor, has no fixed layout, so it need only be valid JSON.
        if names_descriptors(self.path):
            return super().check(channel)
        read_document(self.path)
        try:
            return super().check(channel)
        except BenchError as error:
            problem = "its layout is not one that can be replayed, so only the JSON is checked"
            return [Finding("support", "$.vectors", problem, str(error), "note")]
