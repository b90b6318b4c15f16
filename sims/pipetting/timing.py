"""How long things take. These are round figures for a small gantry robot, not measurements."""

import math

from sims.pipetting.ledger import Stroke
from sims.pipetting.wells import Point

GANTRY_MM_S = 400
LIFT_S = 1.0
"""To rise from one place and come down at the next."""
PICK_UP_S = 3.0
DROP_S = 2.0


def travel_s(start: Point, end: Point) -> float:
    distance = math.hypot(end.x - start.x, end.y - start.y)
    return LIFT_S + distance / GANTRY_MM_S if distance else 0.0


def stroke_s(stroke: Stroke) -> float:
    return float(stroke.volume / stroke.rate)
