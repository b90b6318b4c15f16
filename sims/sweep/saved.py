"""Counts how many of the devices' readings a program has saved in files.

The files themselves cannot be compared from run to run: a retry changes their names, their time stamps and
any noisy reading. But if a run with a fault saves fewer of its own readings than a run without, it has lost
one, or has saved one twice in place of another.
"""

import math
import os
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from virtual_bus.core.traffic import Entry

MOST_ENTRIES = 10_000
"""How many files and folders are looked at. Those nearest to the top come first."""
_LARGEST_FILE = 16 << 20
_NUMBER = re.compile(rb"(?<![\w.-])(?<!\d:)[-+]?\d{1,20}(?:\.\d{1,30})?(?:[eE][-+]?\d{1,2})?(?![\d.]|:\d)")
"""A number that is not part of a name, a version or a time of day."""
_FLAGS = (0, 1)
"""Numbers that are flags, like the reply to `*OPC?`. They are not counted, as almost any file has them."""
_USUALLY = 0.75
"""The share of a request's replies that must be in the files, for the program to be saving that reading."""
_KEPT_INPUT = 200
"""How many of a device's last bytes of input are kept, to tell which request a reply answers."""
_FEWEST_ROUNDED_DIGITS = 3
"""A number in a file needs this many digits to count as a rounded reading.

A shorter one, such as 25 or 0.2, must equal the reading, since many readings would round to it by chance.
"""


class _Stamp(NamedTuple):
    size: int
    changed_ns: int


class Written(NamedTuple):
    """A file that has changed during a run."""

    earlier_size: int
    content: bytes


class Folder:
    """The working folder of a program, and what each run writes under it."""

    def __init__(self, path: Path) -> None:
        self.is_too_large = False
        self._path = path
        self._stamps: dict[str, _Stamp] = {}
        self._appended: set[str] = set()

    def begin_run(self) -> None:
        self._stamps = self._scan()

    def end_run(self) -> dict[str, Written]:
        """The text files that have changed since `begin_run`, by their paths."""
        written = {}
        for path, stamp in self._scan().items():
            earlier = self._stamps.get(path, _Stamp(0, 0))
            if stamp != earlier and stamp.size <= _LARGEST_FILE:
                with suppress(OSError):
                    content = Path(path).read_bytes()
                    if b"\0" not in content:
                        written[path] = Written(earlier.size, content)
        return written

    def learn_appending(self, first: dict[str, Written], second: dict[str, Written]) -> None:
        """Find out, from two runs in a row, to which files the program appends."""
        for path in first.keys() & second.keys():
            before, after = first[path].content, second[path].content
            if len(after) > len(before) and after.startswith(before):
                self._appended.add(path)

    def new_text(self, written: dict[str, Written]) -> list[bytes]:
        """What one run has put into each of its files."""
        return [
            file.content[file.earlier_size :] if path in self._appended else file.content
            for path, file in written.items()
        ]

    def _scan(self) -> dict[str, _Stamp]:
        stamps: dict[str, _Stamp] = {}
        waiting, seen = deque([os.fspath(self._path)]), 0
        while waiting:
            folder = waiting.popleft()
            if os.path.exists(os.path.join(folder, "pyvenv.cfg")) and folder != os.fspath(self._path):
                continue
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    seen += 1
                    if seen > MOST_ENTRIES:
                        self.is_too_large = True
                        return stamps
                    if entry.name.startswith((".", "__pycache__")):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    elif entry.is_file():
                        status = entry.stat()
                        stamps[entry.path] = _Stamp(status.st_size, status.st_mtime_ns)
        return stamps


def count_saved(replies: Iterable[bytes], texts: Iterable[bytes]) -> int:
    """How many of the numbers in the replies are in the texts, perhaps rounded. Each counts at most once."""
    return _count(replies, _numbers_in(texts))


def count_saved_on_purpose(exchanges: Iterable[Entry], texts: Sequence[bytes]) -> int:
    """Count the saved readings of only those requests whose replies the program saves as a rule.

    A number that the program has worked out, such as a mean, equals a reading now and then by chance. Such a
    match would come and go from run to run.
    """
    replies: dict[tuple[str, bytes], list[bytes]] = defaultdict(list)
    latest: dict[str, bytes] = defaultdict(bytes)
    for entry in exchanges:
        if entry.kind == "in":
            latest[entry.device] = (latest[entry.device] + entry.data)[-_KEPT_INPUT:]
        else:
            last_line = latest[entry.device].rstrip().rpartition(b"\n")[2]
            replies[entry.device, _NUMBER.sub(b"", last_line)].append(entry.data)
    numbers = _numbers_in(texts)
    chosen = []
    for group in replies.values():
        with_readings = sum(any(float(n) not in _FLAGS for n in _NUMBER.findall(reply)) for reply in group)
        if with_readings and _count(group, numbers) >= _USUALLY * with_readings:
            chosen += group
    return _count(chosen, numbers)


def _numbers_in(texts: Iterable[bytes]) -> list[tuple[float, float, int]]:
    """Each number in the texts, as the least and the most that could be rounded to it, and its count.

    The most exact numbers come first, so that a rounder one cannot take their readings.
    """
    counts = Counter(number.decode() for text in texts for number in _NUMBER.findall(text))
    return [
        (float(number) - _tolerance(number), float(number) + _tolerance(number), counts[number])
        for number in sorted(counts, key=_tolerance)
    ]


def _count(replies: Iterable[bytes], numbers: list[tuple[float, float, int]]) -> int:
    unsaved = Counter(float(number) for reply in replies for number in _NUMBER.findall(reply))
    readings = sorted(reading for reading in unsaved if reading not in _FLAGS)
    saved = 0
    for low, high, left in numbers:
        for reading in readings[bisect_left(readings, low) : bisect_right(readings, high)]:
            found = min(left, unsaved[reading])
            unsaved[reading] -= found
            left -= found
            saved += found
    return saved


def _tolerance(number: str) -> float:
    """How far a reading may be from a number in a file, and still have been rounded to it."""
    float_error = 4 * math.ulp(float(number))
    mantissa = number.lower().partition("e")[0]
    if "." not in mantissa or sum(map(str.isdigit, mantissa)) < _FEWEST_ROUNDED_DIGITS:
        return float_error
    return 10.0 ** int(Decimal(number).as_tuple().exponent) / 2 + float_error
