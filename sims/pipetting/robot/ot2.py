"""The OT-2's slots and pipettes, and how a manifest's deck maps onto them.

The robot's coordinates start at the corner of slot 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from sims.pipetting.manifest import Labware, Location, Manifest, TipGrid, TipRack, plain
from sims.pipetting.review import review
from sims.pipetting.slots import SLOTS, TOLERANCE_MM, Corner, distance, slot_corners
from sims.pipetting.wells import ROW_NAMES, Point, pitch
from virtual_bus.errors import BenchError

_SLOT_SIZE_MM = (128, 86)

TRASH = Point(351.43, 354.43, 82.0)
"""The centre of the top of the fixed trash, in slot 12."""
_TRASH_SIZE_MM = (172.86, 165.86)
TIP_DROP = TRASH._replace(y=340.0)
"""Where channel 0 goes to drop tips.

At this y, all 8 channels are over the trash, and the pipette is within PyLabRobot's limit of y = 347.5 mm.
"""

PIPETTES = {
    "p20_single_gen2": (10, 20),
    "p300_single_gen2": (200, 300),
    "p1000_single_gen2": (1000,),
    "p20_multi_gen2": (10, 20),
    "p300_multi_gen2": (200, 300),
}
"""The tip sizes in uL that each pipette takes. The largest is the pipette's capacity."""


@dataclass(frozen=True)
class Layout:
    """A manifest's labware, seated in the slots of an OT-2."""

    manifest: Manifest
    slots: dict[int, Labware]
    """The labware in each slot, moved to the robot's coordinates."""

    def labware_under(self, point: Point) -> Labware | None:
        for labware in self.slots.values():
            (left, right), (front, back) = labware.span("x"), labware.span("y")
            if float(left) <= point.x <= float(right) and float(front) <= point.y <= float(back):
                return labware
        return None

    def pipettes(self) -> tuple[str, str]:
        """Choose the left and right pipettes to suit the tip racks, in their order."""
        needed = list(dict.fromkeys(fitting(rack)[0] for rack in self.manifest.tip_racks))
        left, *others = needed or ["p300_single_gen2"]
        if others:
            return left, others[0]
        right = left if self.manifest.constraints.channels > 1 else "none"
        return left, right


def outline(slot: int, labware: Labware) -> dict[str, Any]:
    """Return what the live page needs to draw a piece of labware, in mm."""
    at, size, grid = labware.location_mm, labware.size_mm, labware.grid
    capacity = grid.tip_capacity_uL if isinstance(grid, TipGrid) else grid.well_capacity_uL
    return {
        "slot": slot,
        "name": labware.name,
        "kind": labware.kind,
        "x": float(at.x),
        "y": float(at.y),
        "width": float(size.x),
        "depth": float(size.y),
        "rows": ROW_NAMES[: grid.rows],
        "columns": grid.columns,
        "pitch": list(pitch(labware)),
        "capacity_uL": float(capacity),
    }


def is_over_trash(point: Point) -> bool:
    return abs(point.x - TRASH.x) <= _TRASH_SIZE_MM[0] / 2 and abs(point.y - TRASH.y) <= _TRASH_SIZE_MM[1] / 2


def fitting(rack: TipRack) -> tuple[str, int]:
    """Return the single-channel pipette for a rack's tips, and their size rounded up to a standard one."""
    sizes = [(name, size) for name, sizes in PIPETTES.items() if "_single" in name for size in sizes]
    return next(((name, size) for name, size in sizes if size >= rack.grid.tip_capacity_uL), sizes[-1])


def read_layout(path: Path) -> Layout:
    """Read a manifest and seat its labware. Raise BenchError if it has an error or doesn't fit the slots."""
    try:
        manifest, findings = review(path)
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from None
    if not manifest:
        raise BenchError("\n".join(f"{path}: {each}" for each in findings if each.severity == "error"))
    if len(manifest.labware) > len(SLOTS):
        raise BenchError(
            f"{path}: {len(manifest.labware)} pieces of labware do not fit an OT-2's {len(SLOTS)} slots"
        )
    corners = slot_corners(manifest)
    slots = _nearest_slots(manifest.labware, corners)
    if misfits := [
        line for slot, labware in slots.items() for line in _misfits(labware, slot, corners[slot])
    ]:
        raise BenchError("\n  ".join([f"{path}: this deck does not fit the slots of an OT-2:", *misfits]))
    return Layout(manifest, {slot: _seated(labware, slot) for slot, labware in slots.items()})


def _nearest_slots(labware: list[Labware], corners: dict[int, Corner]) -> dict[int, Labware]:
    """Give each piece of labware the nearest free slot. The pieces closest to a slot choose first."""
    pairs = sorted(
        (distance(each, corner), index, slot)
        for index, each in enumerate(labware)
        for slot, corner in corners.items()
    )
    slot_of: dict[int, int] = {}
    for _, index, slot in pairs:
        if index not in slot_of and slot not in slot_of.values():
            slot_of[index] = slot
    return {slot_of[index]: each for index, each in enumerate(labware)}


def _misfits(labware: Labware, slot: int, corner: Corner) -> Iterator[str]:
    at, size, (width, depth) = labware.location_mm, labware.size_mm, _SLOT_SIZE_MM
    if distance(labware, corner) > TOLERANCE_MM:
        yield (
            f"{labware.name} is at ({plain(at.x)}, {plain(at.y)}, {plain(at.z)}); "
            f"the nearest free slot is {slot}, at ({plain(corner[0])}, {plain(corner[1])}, 0)"
        )
    if size.x > width + TOLERANCE_MM or size.y > depth + TOLERANCE_MM:
        yield f"{labware.name} is {plain(size.x)} x {plain(size.y)} mm; a slot is {width} x {depth} mm"


def _seated(labware: Labware, slot: int) -> Labware:
    x, y = SLOTS[slot]
    return labware.model_copy(update={"location_mm": Location.model_construct(x=x, y=y, z=Decimal(0))})
