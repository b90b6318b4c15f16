"""Estimates how long a robot's actions take. These are round figures for a small gantry, not measurements."""

import math

from sims.pipetting.wells import Point

_GANTRY_MM_S = 400
_LIFT_S = 1.0
"""The time for the pipette to rise from one place and come down at the next."""
PICK_UP_S = 3.0
DROP_S = 2.0
"""The times to pick up a tip and to drop one."""
EJECT_S = 0.2
EJECTED_UL_S = 1.0
"""An acoustic dispenser moves to a well in `EJECT_S`, and then ejects this many microlitres a second."""


def travel_s(start: Point, end: Point) -> float:
    distance = math.hypot(end.x - start.x, end.y - start.y)
    return _LIFT_S + distance / _GANTRY_MM_S if distance else 0.0
