"""Counts how many of the devices' readings a program has saved in files.

Whole files cannot be compared from run to run: a retry changes their names, their time stamps and
any noisy reading. But if a run with a fault saves fewer of its own readings than a run without, it has lost
one, or has saved one twice in place of another.
"""

import math
import re
import struct
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal

from virtual_bus.core.traffic import Entry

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


def numbers_of(text: bytes) -> list[float]:
    return [float(number) for number in _NUMBER.findall(text)]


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
    with suppress(OverflowError):
        # An array of 32-bit floats rounds each reading to 24 bits.
        if struct.unpack("f", struct.pack("f", float(number)))[0] == float(number):
            float_error = abs(float(number)) * 2**-24
    mantissa = number.lower().partition("e")[0]
    if "." not in mantissa or sum(map(str.isdigit, mantissa)) < _FEWEST_ROUNDED_DIGITS:
        return float_error
    return 10.0 ** int(Decimal(number).as_tuple().exponent) / 2 + float_error
