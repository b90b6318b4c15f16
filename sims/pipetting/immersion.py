"""Estimates how high the liquid stands in a well, and whether a tip is in it."""

from decimal import Decimal

from sims.pipetting.hazards import Hazard, Refused
from sims.pipetting.manifest import Vessel, plain
from sims.pipetting.wells import Well

_TOLERATED_AIR = Decimal("0.05")
"""The share of a stroke that may be air for certain, with only a warning, as when a well is drawn empty."""


def level_in(well: Well[Vessel], volume: Decimal) -> Decimal:
    """Return the liquid's height in mm if the well's walls are straight. In a tapered well it is higher."""
    grid = well.labware.grid
    return grid.well_depth_mm * volume / grid.well_capacity_uL


def check_immersion(well: Well[Vessel], held: Decimal, volume: Decimal, height: Decimal) -> list[Hazard]:
    """Check that the tip stays in the liquid while it draws `volume` from a well that has `held`.

    A manifest gives no well shape. So a stroke is refused only if it would draw air even from a cone, and
    gets a warning if it would draw air from a well with straight walls.
    """
    if height <= (lowest := level_in(well, held - volume)):
        return []
    grid = well.labware.grid
    # A cone has the least liquid below the tip, as its volume goes with the cube of the height.
    out_of_reach = grid.well_capacity_uL * (height / grid.well_depth_mm) ** 3
    tip = f"the tip is {plain(height)} mm above the bottom of {well.address}"
    if held < out_of_reach:
        level = f"{plain(held)} uL stands about {level_in(well, held):.1f} mm high"
        raise Refused("air", f"{tip}, above the liquid ({level}), so it would aspirate air", well.address)
    if (within_reach := held - out_of_reach) < volume * (1 - _TOLERATED_AIR):
        reach = f"at most {within_reach:.1f} uL is above it"
        raise Refused("air", f"{tip} and {reach}, so it would aspirate air", well.address)
    level = f"the liquid ends about {lowest:.2f} mm high"
    return [Hazard("air", f"{tip} and {level}, so it may aspirate air", "warning", well.address)]
