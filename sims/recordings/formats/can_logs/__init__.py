"""Reads other tools' CAN logs, with one module per format. The host's frames become requests.

Every line or block of a log becomes a frame, is recognised as something else, or is reported with its place.
The user is always told if a time is adjusted, a frame is cut short, or two buses are merged.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from sims.recordings.formats.can_logs.items import Logged, Loss, NoFrame
from sims.recordings.formats.can_logs.reading import Damaged, format_of, read_items
from sims.recordings.formats.can_logs.tables import HEADERS
from sims.recordings.formats.marks import UnknownFormat
from sims.recordings.hosts import HostIds
from sims.recordings.problems import Problems
from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError, place, quote
from virtual_bus.recording import Header, RecordedDevice, Recording
from virtual_bus.recording.reading import LATEST_S

DEVICE = "can"
MOST_CHANNELS = 256
ALL_CHANNELS = "all"

_CHOOSE_A_CHANNEL = "choose one with --channel, or merge them with --channel all"
_JITTER_US = 5000
"""A step back in time of up to this much is jitter. A larger one means that the logger's clock was set."""

logger = logging.getLogger("otdp_sim")


class _Times:
    """Converts a log's timestamps so that they start at zero and never go back."""

    def __init__(self) -> None:
        self.problems = Problems()
        self.frames = 0
        self._now = 0
        self._shift = 0

    def next(self, number: int, microseconds: int) -> int:
        """Return a frame's adjusted time in microseconds. `number` is its place in the log, for warnings."""
        if not self.frames:
            self._shift = -microseconds
        self.frames += 1
        back = self._now - microseconds - self._shift
        if back > _JITTER_US:
            self._shift += back
            self.problems.add(number, "the time goes back, so the log goes on from the frame before")
        elif back > 0:  # Hold the time still: shifting at every small step back would add up to a drift.
            self.problems.add(number, "the time goes back a little, so this frame follows at once")
        else:
            self._now -= back
        return self._now


class CanLog:
    """Scans the whole file when created, so that damage is found early. It keeps counts, but no frames."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._format, begins_like_log = format_of(path)
        # A BLF file is binary, so a place in it is the number of an object, and not of a line.
        self._prefix = f"{path}: object " if self._format == ".blf" else f"{path}:"
        self._problems = Problems()
        self._merged = _Times()
        self._channels: dict[str, _Times] = defaultdict(_Times)
        self._others: Counter[str] = Counter()
        self._transmitted: Counter[str] = Counter()
        self._warned: set[str] = set()
        try:
            self._scan()
        except Damaged as damage:
            if begins_like_log or self._channels:
                raise
            raise self._unknown_format(damage.cause) from None
        if self._channels:
            return
        problems = list(self._problems.lines(self._prefix))
        if begins_like_log:
            raise BenchError("; ".join([f"{path}: this {self._format} log holds no frames", *problems]))
        if self._format == ".csv":
            raise self._unknown_format(f"it needs a header with {HEADERS}")
        raise self._unknown_format("nothing in it is understood")

    def _unknown_format(self, cause: str) -> UnknownFormat:
        """The error for a file with a CAN log's suffix but other content. Other tools use these suffixes."""
        return UnknownFormat(self._path, f"as a CAN log in the {self._format} format, {cause}")

    def _scan(self) -> None:
        for number, item in read_items(self._path, self._format):
            match item:
                case Logged():
                    self._count(number, item)
                case NoFrame():
                    self._others[item.what] += 1
                case Loss():
                    self._problems.add(number, item.problem, item.found)

    def _count(self, number: int, logged: Logged) -> None:
        if logged.doubt:
            self._problems.add(number, logged.doubt)
        self._transmitted[logged.channel] += logged.transmitted
        own = self._channels[logged.channel].next(number, logged.microseconds)
        if max(own, self._merged.next(number, logged.microseconds)) > LATEST_S * 1_000_000:
            raise BenchError(f"{self._prefix}{number}: this frame is more than {LATEST_S} s from the first")
        if len(self._channels) > MOST_CHANNELS:
            raise BenchError(f"{self._prefix}{number}: a CAN log may have at most {MOST_CHANNELS} channels")

    def summary(self) -> str:
        """Describe the log's frames on each channel, and the skipped entries that are not frames."""
        frames = ", ".join(f"{times.frames} on channel {name}" for name, times in self._channels.items())
        others = ", ".join(f"{what} ({count})" for what, count in self._others.items())
        return f"frames: {frames}" + (f"; passed over as no frames: {others}" if others else "")

    def check_channel(self, channel: str | None) -> None:
        if channel and channel != ALL_CHANNELS and channel not in self._channels:
            raise BenchError(f"there is no channel {quote(channel)}; the log has {', '.join(self._channels)}")

    def refuse_to_merge(self, remedy: str = _CHOOSE_A_CHANNEL) -> None:
        """Raise an error if the log has several channels."""
        if len(self._channels) > 1:
            raise BenchError(f"{self._separate_buses()}; {remedy}")

    def _separate_buses(self) -> str:
        names = ", ".join(self._channels)
        return f"{self._path}: its {len(self._channels)} channels ({names}) are separate buses"

    def _check_directions(self, channel: str | None) -> None:
        marked = self._transmitted[channel] if channel else self._transmitted.total()
        remedy = "name the driver's IDs instead of tx, as in --host-ids 7E0,7DF"
        if not marked:
            raise BenchError(f"{self._path}: no frame is marked as transmitted; {remedy}")
        # On a virtual bus, candump marks the frames of every program as transmitted.
        if marked == (self._channels[channel] if channel else self._merged).frames:
            raise BenchError(f"{self._path}: every frame is marked as transmitted; {remedy}")

    def recording(self, channel: str | None = None, host: HostIds | None = None) -> Recording:
        """Make a recording of one channel, or of all of them merged, and warn of the log's problems."""
        with place(self._path):
            self.check_channel(channel)
        host = host or HostIds()
        merges_unasked = not channel and len(self._channels) > 1
        if channel not in self._channels:
            channel = None
        if host.transmitted:
            self._check_directions(channel)
        times = self._channels[channel] if channel else self._merged
        warnings = [*self._problems.lines(self._prefix), *times.problems.lines(self._prefix)]
        if merges_unasked:
            warnings.append(
                f"{self._separate_buses()}, and are merged into one;"
                ' choose one with --channel, or the option "channel"'
            )
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                logger.warning("%s", warning)
        return host.applied_to(self._recording(channel, by_marks=host.transmitted))

    def with_directions(self, channel: str | None) -> Recording:
        """Make a recording in which each frame that is marked as transmitted is the host's."""
        if not channel:
            self.refuse_to_merge()
        self.recording(channel)  # This checks the channel, and warns of the log's problems.
        return self._recording(channel if channel in self._channels else None, by_marks=True)

    def _recording(self, channel: str | None, *, by_marks: bool) -> Recording:
        header = Header({DEVICE: RecordedDevice(link="can")})
        return Recording(self._path, header, lambda: self._events(channel, by_marks=by_marks), "frame")

    def _events(self, channel: str | None, *, by_marks: bool) -> Iterator[Entry]:
        times = _Times()
        for number, item in read_items(self._path, self._format):
            if isinstance(item, Logged) and (not channel or item.channel == channel):
                ns = times.next(number, item.microseconds) * 1000
                is_request = by_marks and item.transmitted and not item.frame.error
                yield Entry(times.frames, ns, DEVICE, "in" if is_request else "out", 0, item.frame)
