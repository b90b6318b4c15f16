"""The table of a segment sweep, as SENSe:SEGMent:DATA gives it.

The table opens with seven numbers: the constant 5; then 1 if segments are given by centre and span, or 0 if
by start and stop; then a flag for each of the four optional columns; and then the number of segments. One row
follows for each segment: its two frequencies, its number of points, and the columns that were flagged.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sims.protocols.scpi import ScpiError

DEFAULT_TABLE = [5.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 300e3, 300e3, 2.0]
_MOST_POINTS = 1601
_MOST_SEGMENTS = 201
_COLUMNS = ("bandwidth", "power", "delay", "time")
_OPENING = 7


class Segment(NamedTuple):
    start_hz: float
    stop_hz: float
    points: int
    duration_s: float


def segments(table: Sequence[float], band: tuple[float, float], bandwidth: float) -> list[Segment]:
    """Read a table. Frequencies are clipped to `band`, and `bandwidth` is for segments that give none."""
    if len(table) < _OPENING:
        raise ScpiError(-109)  # Missing parameter
    version, is_centred, *flags, count = table[:_OPENING]
    if version != 5 or not {is_centred, *flags} <= {0, 1} or count not in range(1, _MOST_SEGMENTS + 1):
        raise ScpiError(-224)  # Illegal parameter value
    columns = [name for name, flag in zip(_COLUMNS, flags, strict=True) if flag]
    width = 3 + len(columns)
    if surplus := len(table) - _OPENING - count * width:
        raise ScpiError(-108 if surplus > 0 else -109)  # Parameter not allowed, or else missing parameter
    found = []
    for first in range(_OPENING, len(table), width):
        one, other, points, *rest = table[first : first + width]
        given = dict(zip(columns, rest, strict=True))
        ends = (one - other / 2, one + other / 2) if is_centred else (one, other)
        start_hz, stop_hz = (min(max(end, band[0]), band[1]) for end in ends)
        if not 1 <= points <= _MOST_POINTS or given.get("bandwidth", 1) <= 0 or given.get("delay", 0) < 0:
            raise ScpiError(-222)  # Data out of range
        duration_s = max(points / given.get("bandwidth", bandwidth), given.get("time", 0))
        found.append(Segment(start_hz, stop_hz, round(points), duration_s + given.get("delay", 0)))
    if sum(segment.points for segment in found) > _MOST_POINTS:
        raise ScpiError(-222)  # Data out of range
    return found
