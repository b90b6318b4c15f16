"""Finds whether a straight move must take a pipette through the side of labware, or of a well.

A manifest gives only a box and a grid, so every doubt about the real shape is settled in the move's favour.
"""

from typing import NamedTuple

from sims.pipetting.manifest import Labware
from sims.pipetting.wells import Point, has_standard_pitch, pitch, top_of, well_under

_RIM_MM = 1.0
"""A move this close below the top of a plate or a reservoir may still clear it."""
_SKIRT_MM = 5.0
"""Labware may be narrower than its base by this much on each side."""
_SOLID_SHARE_OF_A_RACK = 0.5
"""A rack's height includes its tips or tubes, which have gaps between them and may be missing."""
_ROUNDING_MM = 0.01


class _Line(NamedTuple):
    start: Point
    end: Point

    def within(self, axis: str, low: float, high: float) -> "_Line | None":
        """Return the part of this line that lies between two values of one coordinate, if any does."""
        first, last = getattr(self.start, axis), getattr(self.end, axis)
        if max(first, last) < low or min(first, last) > high:
            return None
        if first == last:
            return self
        shares = [(min(max(each, low), high) - first) / (last - first) for each in (first, last)]
        return _Line(*map(self._at, shares))

    def _at(self, share: float) -> Point:
        return Point(*(one + share * (other - one) for one, other in zip(self.start, self.end, strict=True)))


def wall_in_the_way(labware: Labware, start: Point, end: Point) -> str:
    """Describe the wall of this labware that a straight move is sure to hit, or return ""."""
    top, size = top_of(labware), labware.size_mm
    is_rack = labware.kind in ("tip_rack", "tube_rack")
    solid_height = top.z * _SOLID_SHARE_OF_A_RACK if is_rack else top.z - _RIM_MM
    half_x, half_y = float(size.x) / 2, float(size.y) / 2
    low = _Line(start, end).within("z", float("-inf"), solid_height)
    inside = low and low.within("x", top.x - half_x + _SKIRT_MM, top.x + half_x - _SKIRT_MM)
    inside = inside and inside.within("y", top.y - half_y + _SKIRT_MM, top.y + half_y - _SKIRT_MM)
    if not (low and inside):
        return ""
    if any(abs(point.x - top.x) > half_x or abs(point.y - top.y) > half_y for point in low):
        return f"the side of {labware.name}"
    return f"the wall of a well of {labware.name}" if _leaves_a_well(labware, inside) else ""


def _leaves_a_well(labware: Labware, line: _Line) -> bool:
    start, end = line
    if has_standard_pitch(labware):
        return well_under(labware, start) != well_under(labware, end)
    # The places of the wells are a guess here, but no well can be as wide as its cell of the grid.
    across, along = pitch(labware)
    return abs(end.x - start.x) > across - _ROUNDING_MM or abs(end.y - start.y) > along - _ROUNDING_MM
