"""The wells of a piece of labware: their names, and where they are.

A manifest does not give the distance between wells, so each grid is centred on its labware. A grid with a
standard number of rows or columns has the microplate standard's pitch. Any other grid is spread evenly. Row A
is at the back.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from string import ascii_uppercase, digits
from typing import Generic, NamedTuple, TypeVar

from sims.pipetting.manifest import Labware, Resource, Vessel

L = TypeVar("L", bound=Labware)
L_co = TypeVar("L_co", bound=Labware, covariant=True)

ROW_NAMES = [*ascii_uppercase, *(first + second for first in ascii_uppercase for second in ascii_uppercase)]
_ROW_OF = {name: row for row, name in enumerate(ROW_NAMES)}
_NAME = re.compile(r"([A-Z]{1,2})0*([1-9][0-9]{0,2})")

CHANNELS = 8
CHANNEL_PITCH_MM = 9.0
"""The channels of a pipette stand in a line from back to front, this far apart."""

# The pitch of plates with 96, 384 and 1536 wells, by their number of columns or rows.
_COLUMN_PITCH_MM = {12: 9.0, 24: 4.5, 48: 2.25}
_ROW_PITCH_MM = {8: 9.0, 16: 4.5, 32: 2.25}


class Point(NamedTuple):
    x: float
    y: float
    z: float


@dataclass(frozen=True)
class Well(Generic[L_co]):
    """A well, or a tip's place in a rack. Rows and columns count from 0."""

    labware: L_co
    row: int
    column: int

    @property
    def name(self) -> str:
        return well_name(self.row, self.column)

    @cached_property
    def address(self) -> str:
        return f"{self.labware.name}:{self.name}"

    @cached_property
    def mouth(self) -> Point:
        """The centre of the well's opening."""
        return mouths(self.labware).at(self.row, self.column)


class Mouths(NamedTuple):
    """The openings of a grid's wells.

    `first` is the opening of A1. `across` is the distance between columns, and `along` between rows.
    """

    first: Point
    across: float
    along: float

    def at(self, row: int, column: int) -> Point:
        x, y, z = self.first
        return Point(x + column * self.across, y - row * self.along, z)

    def of(self, name: str) -> Point:
        """Return the opening of a well whose name is spelt as in a manifest, such as `A1`."""
        letters = name.rstrip(digits)
        return self.at(_ROW_OF[letters], int(name[len(letters) :]) - 1)


def mouths(labware: Labware) -> Mouths:
    grid, (x, y, z), (across, along) = labware.grid, top_of(labware), pitch(labware)
    return Mouths(
        Point(x - (grid.columns - 1) / 2 * across, y + (grid.rows - 1) / 2 * along, z), across, along
    )


def well_name(row: int, column: int) -> str:
    return f"{ROW_NAMES[row]}{column + 1}"


def top_of(resource: Resource) -> Point:
    """Return the centre of a resource's top face."""
    at, size = resource.location_mm, resource.size_mm
    return Point(float(at.x + size.x / 2), float(at.y + size.y / 2), float(at.z + size.z))


def floor_of(vessel: Vessel) -> float:
    """Return the height of a vessel's well bottoms above the deck. Wells open at the vessel's top."""
    return float(vessel.location_mm.z + max(vessel.size_mm.z - vessel.grid.well_depth_mm, Decimal(0)))


def pitch(labware: Labware) -> tuple[float, float]:
    """The distances in mm between columns and between rows, in that order.

    A standard pitch is used only if the grid then fits on the labware.
    """
    grid, size = labware.grid, labware.size_mm
    across, along = float(size.x) / grid.columns, float(size.y) / grid.rows
    return (
        min(across, _COLUMN_PITCH_MM.get(grid.columns, across)),
        min(along, _ROW_PITCH_MM.get(grid.rows, along)),
    )


def has_standard_pitch(labware: Labware) -> bool:
    """Whether the grid is that of a standard microplate, so that the places of its wells are known."""
    grid = labware.grid
    return pitch(labware) == (_COLUMN_PITCH_MM.get(grid.columns), _ROW_PITCH_MM.get(grid.rows))


def extent(labware: Labware) -> str:
    """Describe the range of wells, such as "A1 to H12"."""
    return f"A1 to {well_name(labware.grid.rows - 1, labware.grid.columns - 1)}"


def wells_of(labware: L) -> Iterator[Well[L]]:
    """Yield every well, column by column."""
    grid = labware.grid
    return (Well(labware, row, column) for column in range(grid.columns) for row in range(grid.rows))


def well_named(labware: L, name: str) -> Well[L] | None:
    """Return the well of this name, or None. `A1`, `a1` and `A01` are the same well."""
    found = _NAME.fullmatch(name.upper())
    return _well(labware, _ROW_OF[found[1]], int(found[2]) - 1) if found else None


def well_numbered(labware: L, position: int) -> Well[L] | None:
    """Return the well at this position, or None. Positions count down each column, from 1."""
    column, row = divmod(position - 1, labware.grid.rows)
    return _well(labware, row, column) if position > 0 else None


def well_under(labware: L, point: Point) -> Well[L] | None:
    """Return the well under a point, or None. A manifest gives no diameter, so a well fills its grid cell."""
    grid, middle, (across, along) = labware.grid, top_of(labware), pitch(labware)
    if (
        abs(point.x - middle.x) >= across * grid.columns / 2
        or abs(point.y - middle.y) >= along * grid.rows / 2
    ):
        return None
    row = (middle.y - point.y) / along + grid.rows / 2
    column = (point.x - middle.x) / across + grid.columns / 2
    return _well(labware, int(row), int(column))


def _well(labware: L, row: int, column: int) -> Well[L] | None:
    return Well(labware, row, column) if row < labware.grid.rows and column < labware.grid.columns else None
