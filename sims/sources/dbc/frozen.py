"""Finds a client that never computes a checksum, where no option says which algorithm it should use.

Whatever the algorithm, a checksum changes with the data. Nothing so general holds for a counter: a signal
with such a name may count events, and a burst of equal frames is a usual way to press a button.
"""

import re

from sims.sources.dbc.checksums import sum4, xor4
from sims.sources.dbc.layout import Layout
from sims.sources.dbc.values import SignalValue
from virtual_bus import CanFrame
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.model.surroundings import Runner

_DIFFERENT_FRAMES = 20
"""How many frames with different data show that a checksum is frozen. It is more than 4 bits can count."""
_CHECKSUM_LENGTHS = (4, 8, 16)
_COUNTER = re.compile(r"(?:counter|count|cnt|_bz)$|alive", re.IGNORECASE)


class ChecksumWatch:
    """Watches the checksum in one sender's frames of one message."""

    def __init__(self, checksum: SignalValue, counter_bits: int) -> None:
        self.checksum = checksum
        self._data_bits = ~(checksum.bits.mask | counter_bits)
        self._first: int | None = None
        """The checksum of the first frame."""
        self._is_settled = False
        self._data: set[int] = set()
        """The different payloads so far, without the checksum and the counters."""
        self._sums: tuple[set[int], ...] = (set(), set(), set())
        """For each of the weakest algorithms, the results that it would have given so far."""

    def proves_frozen(self, data: bytes) -> bool:
        """Take the next frame's data. The result is true at most once."""
        if self._is_settled:
            return False
        payload = int.from_bytes(data, "little")
        found = self.checksum.bits.unsigned(payload)
        if self._first is None:
            self._first = found
        if found != self._first:
            self._is_settled = True
            return False
        if len(self._data) < _DIFFERENT_FRAMES:
            self._data.add(payload & self._data_bits)
        # A true sum or XOR stands still while two changes cancel, as when a signal follows the counter.
        for results, result in zip(self._sums, (sum4(data), xor4(data), sum(data) & 0xF), strict=True):
            results.add(result)
        self._is_settled = len(self._data) == _DIFFERENT_FRAMES and all(len(each) > 1 for each in self._sums)
        return self._is_settled


def watch_for(layout: Layout) -> ChecksumWatch | None:
    """Return a new watch if the message plainly protects itself, with a counter and its own checksum.

    A checksum with any other name may belong to something else, such as a calibration or a burst of frames.
    """
    own = re.compile(rf"(?:{re.escape(layout.message.name)})?_?(?:checksum|chksum|crc)", re.IGNORECASE)
    values = [value for value, branches in layout.page if not branches]
    checksums = [value for value in values if own.fullmatch(value.signal.name)]
    counter_bits = 0
    for value in values:
        if _COUNTER.search(value.signal.name):
            counter_bits |= value.bits.mask
    if counter_bits and len(checksums) == 1 and checksums[0].signal.length in _CHECKSUM_LENGTHS:
        return ChecksumWatch(checksums[0], counter_bits)
    return None


def is_from_a_device(hearer: Runner, frame: CanFrame) -> bool:
    """Whether a device of the bench sent the frame. If one did, its log holds the very same object."""
    assert isinstance(hearer, DeviceRunner)
    logs = (runner.log.entries(0) for runner in hearer.neighbours.values() if runner.link is hearer.link)
    return any(entry.kind == "out" and entry.data is frame for log in logs for entry in log)
