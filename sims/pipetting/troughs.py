"""Turns Tecan's position numbers into wells.

Positions count down each column, from 1. In a trough, a Tecan EVO counts one position for each tip that fits
in a column, and a Tecan Fluent counts one for the whole column. A worklist does not say which robot it is
for.
"""

from sims.files.sheet import SheetError
from sims.pipetting.hazards import Refused
from sims.pipetting.manifest import Vessel
from sims.pipetting.wells import Well, well_numbered

_USUAL_ROWS = 8


def well_at(side: str, vessel: Vessel, positions: range, trough_rows: int | None) -> Well[Vessel]:
    """Return the one well that `positions` lie in, or raise Refused.

    Raise SheetError if the answer depends on `trough_rows`, and that is None. `side` is "source" or
    "destination", and is used only in messages.
    """
    grid = vessel.grid
    per_well = _positions_per_column(vessel, positions, trough_rows) if is_trough(vessel) else 1
    first, last = ((each - 1) // per_well + 1 for each in (positions[0], positions[-1]))
    if first != last:
        span = f"{positions[0]} to {positions[-1]}"
        raise Refused("worklist", f"the positions {span} of {vessel.name} are not one well; give one {side}")
    if not (well := well_numbered(vessel, first)):
        most = grid.rows * grid.columns * per_well
        raise Refused("worklist", f"the {side} {vessel.name} has no position {positions[0]}; use 1 to {most}")
    return well


def is_trough(vessel: Vessel) -> bool:
    return vessel.grid.rows == 1 and (vessel.kind == "reservoir" or vessel.grid.columns == 1)


def _positions_per_column(vessel: Vessel, positions: range, given: int | None) -> int:
    """Return how many positions each well of a trough has. `given` is from `--trough-rows`."""
    if vessel.grid.columns == 1:
        return max(given or 1, _USUAL_ROWS)
    count = len(positions)
    # If each column had `count` positions, a whole column would start at 1, count + 1, and so on.
    could_be_a_column = (positions[0] - 1) % count == 0
    if given == 1 and could_be_a_column:
        # Take the whole range as one well, because the robotools library numbers the source of an R record
        # (a reagent distribution) as for an EVO, even in a worklist for a Fluent.
        return count
    if given:
        return given
    # Position 1 is in the first well on either robot, and an aligned run of eight is an EVO's column.
    if positions[0] <= 1 or (could_be_a_column and count == _USUAL_ROWS):
        return _USUAL_ROWS
    raise SheetError(
        f"position {positions[0]} of the trough {vessel.name} is ambiguous, as an EVO gives each column "
        f"several positions and a Fluent gives it one; add --trough-rows N, where N is the trough's rows "
        f"in EVOware, often {_USUAL_ROWS}, or 1 for a Fluent"
    )
