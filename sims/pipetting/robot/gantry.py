"""The robot's moving parts. A command gives only coordinates; this finds the well, and tells the ledger.

Like the ledger, an action either raises `Refused` and changes nothing, or is done in full.
"""

from dataclasses import dataclass
from decimal import Decimal

from sims.pipetting import timing
from sims.pipetting.ledger import Hazard, Ledger, Refused, Stroke, Tip
from sims.pipetting.manifest import TipRack, Vessel, plain
from sims.pipetting.robot.ot2 import PIPETTES, TRASH, Layout, fitting, is_over_trash
from sims.pipetting.wells import Point, Well, floor_of, top_of, well_under

HOME = Point(TRASH.x, TRASH.y, 200.0)
_GIVE_MM = 0.1
"""How far a tip can press on something before that is a crash."""
_SLACK_UL = Decimal("0.000001")
"""PyLabRobot adds in floating point, and allows the same tolerance."""


@dataclass
class Pipette:
    name: str
    mount: str
    tip: Tip | None = None
    at: Point = HOME
    """The end of its tip, or of its nozzle."""

    def held_tip(self) -> Tip:
        if not self.tip:
            raise Refused("missing_tip", f"the {self.mount} pipette has no tip")
        return self.tip


class Gantry:
    def __init__(self, layout: Layout, mounted: dict[str, str]) -> None:
        self.ledger = Ledger(layout.manifest, _SLACK_UL)
        self.pipettes = {mount: Pipette(name, mount) for mount, name in mounted.items() if name in PIPETTES}
        self.busy_s = 0.0
        """The estimated duration of all actions so far."""
        self._layout = layout

    def home(self) -> None:
        for pipette in self.pipettes.values():
            self._go(pipette, HOME)

    def move(self, pipette: Pipette, point: Point) -> None:
        what, height = self._surface_under(point)
        if point.z < height - _GIVE_MM:
            raise Refused(
                "crash", f"the {pipette.mount} pipette would go {height - point.z:.4g} mm into {what}"
            )
        self._go(pipette, point)

    def pick_up(self, pipette: Pipette, spot: Well[TipRack]) -> None:
        if pipette.tip:
            raise Refused(
                "crash", f"the {pipette.mount} pipette still has the tip from {pipette.tip.address}"
            )
        if fitting(spot.labware)[0] != pipette.name:
            raise Refused("missing_tip", f"the tips of {spot.labware.name} do not fit a {pipette.name}")
        pipette.tip = self.ledger.pick_up(spot)
        self._go(pipette, spot.mouth)
        self.busy_s += timing.PICK_UP_S

    def put_back(self, pipette: Pipette, spot: Well[TipRack]) -> None:
        self.ledger.put_back(pipette.held_tip(), spot)
        pipette.tip = None
        self._go(pipette, spot.mouth)
        self.busy_s += timing.DROP_S

    def discard(self, pipette: Pipette) -> None:
        tip = pipette.held_tip()
        if not is_over_trash(pipette.at):
            raise Refused("spill", f"the tip would fall at {_place(pipette.at)}, which is not over the trash")
        self.ledger.discard(tip)
        pipette.tip = None
        self.busy_s += timing.DROP_S

    def aspirate(self, pipette: Pipette, volume: Decimal, rate: Decimal) -> list[Hazard]:
        tip, well, capacity = pipette.held_tip(), self._well_under(pipette.at), PIPETTES[pipette.name][-1]
        if not well:
            raise Refused("air", f"the tip is at {_place(pipette.at)}, in no well, so it would aspirate air")
        if (load := tip.liquid.volume + volume) > capacity + _SLACK_UL:
            raise Refused(
                "volume_limit", f"{plain(load)} uL is more than a {pipette.name} takes ({capacity} uL)"
            )
        stroke = Stroke(volume, rate, _height_in(well, pipette.at))
        warnings = self.ledger.aspirate(tip, well, stroke)
        self.busy_s += timing.stroke_s(stroke)
        return warnings

    def dispense(self, pipette: Pipette, volume: Decimal, rate: Decimal) -> list[Hazard]:
        tip, well = pipette.held_tip(), self._well_under(pipette.at)
        stroke = Stroke(volume, rate, _height_in(well, pipette.at) if well else Decimal(0))
        warnings = []
        if well:
            warnings = self.ledger.dispense(tip, well, stroke)
        elif is_over_trash(pipette.at):
            self.ledger.dispense_to_waste(tip, stroke)
        else:
            raise Refused(
                "spill", f"the tip is at {_place(pipette.at)}, over no well, so the liquid would spill"
            )
        self.busy_s += timing.stroke_s(stroke)
        return warnings

    def _go(self, pipette: Pipette, point: Point) -> None:
        self.busy_s += timing.travel_s(pipette.at, point)
        pipette.at = point

    def _well_under(self, point: Point) -> Well[Vessel] | None:
        labware = self._layout.labware_under(point)
        return well_under(labware, point) if isinstance(labware, Vessel) else None

    def _surface_under(self, point: Point) -> tuple[str, float]:
        if well := self._well_under(point):
            return f"the bottom of {well.address}", floor_of(well.labware)
        if labware := self._layout.labware_under(point):
            return f"the top of {labware.name}", top_of(labware).z
        return "the deck", 0.0


def _height_in(well: Well[Vessel], point: Point) -> Decimal:
    return Decimal(f"{max(point.z - floor_of(well.labware), 0):.3f}")


def _place(point: Point) -> str:
    return f"({point.x:g}, {point.y:g}, {point.z:g})"
