"""Builds the PyLabRobot deck for a manifest, so that a protocol and the robot agree on every coordinate."""

import os
from functools import cache
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sims.pipetting.manifest import Labware, TipRack, Vessel
from sims.pipetting.robot.ot2 import fitting, read_layout
from sims.pipetting.wells import Well, floor_of, pitch, wells_of
from virtual_bus.errors import BenchError
from virtual_bus.extras import needs_extra

if TYPE_CHECKING:
    from pylabrobot import resources as plr

_FITTING_DEPTH_MM = 8.0
"""How far the pipette's nozzle goes into a tip."""


def pylabrobot_deck(manifest: str | os.PathLike[str]) -> "plr.OTDeck":
    """An `OTDeck` with the manifest's labware under the manifest's names, its volumes and its tips.

    Plates, reservoirs and tube racks are all `Plate`s. The waste is the deck's own `trash`.
    """
    with needs_extra("pylabrobot", "PyLabRobot"):
        from pylabrobot.resources import OTDeck
    deck = OTDeck()
    for slot, labware in read_layout(Path(manifest)).slots.items():
        if deck.has_resource(labware.name):
            raise BenchError(
                f'{manifest}: PyLabRobot\'s deck has its own "{labware.name}"; rename that labware'
            )
        deck.assign_child_at_slot(
            _plate(labware) if isinstance(labware, Vessel) else _tip_rack(labware), slot
        )
    return deck


def _plate(vessel: Vessel) -> "plr.Plate":
    from pylabrobot import resources as plr

    (across, along), floor, wells = pitch(vessel), floor_of(vessel), {}
    for well in wells_of(vessel):
        made = wells[well.name] = plr.Well(
            _child_name(vessel, f"well_{well.name}"),
            size_x=across,
            size_y=along,
            size_z=float(vessel.size_mm.z) - floor,
            material_z_thickness=0,
            max_volume=float(vessel.grid.well_capacity_uL),
            cross_section_type="rectangle",
        )
        made.location = plr.Coordinate(*_corner(well, across, along), floor)
        made.tracker.set_volume(float(vessel.initial_volumes_uL.get(well.name, 0)))
    return plr.Plate(vessel.name, *_size(vessel), ordered_items=wells)


def _tip_rack(rack: TipRack) -> "plr.TipRack":
    from pylabrobot import resources as plr

    width, length, spots = min(pitch(rack)), float(rack.size_mm.z), {}
    # The arguments of `Tip` differ between versions of PyLabRobot, so pass only those that the installed
    # version takes.
    known = {
        "has_filter": False,
        "total_tip_length": length,
        "size_z": length,
        # A manifest gives no diameter, so a tip is made a little narrower than its place in the rack.
        "diameter": 0.8 * width,
        "model": rack.tip_type,
        "fitting_depth": _FITTING_DEPTH_MM,
        "nominal_volume": float(rack.grid.tip_capacity_uL),
        # This is the tips' capacity, rounded up to a standard size.
        "maximal_volume": fitting(rack)[1],  # PyLabRobot's drivers pick up only tips of a standard size.
    }
    taken: dict[str, Any] = {key: known[key] for key in known.keys() & signature(plr.Tip).parameters}

    def make_tip(name: str) -> plr.Tip:
        return plr.Tip(name=name, **taken)

    for well in wells_of(rack):
        spots[well.name] = plr.TipSpot(_child_name(rack, f"tipspot_{well.name}"), width, width, make_tip)
        spots[well.name].location = plr.Coordinate(*_corner(well, width, width), 0)
    made = plr.TipRack(rack.name, *_size(rack), ordered_items=spots, with_tips=False)
    made.set_tip_state(dict.fromkeys(rack.tips_available, True))
    return made


def _child_name(labware: Labware, name: str) -> str:
    """Name a well or a tip spot. PyLabRobot 0.2 prefixes the labware's name itself; later versions do not."""
    return name if _is_before_1() else f"{labware.name}_{name}"


@cache
def _is_before_1() -> bool:
    return version("pylabrobot").startswith("0.")


def _corner(well: Well[Labware], width: float, depth: float) -> tuple[float, float]:
    """Return a well's left front corner relative to its labware's corner, as PyLabRobot expects it."""
    at = well.labware.location_mm
    return well.mouth.x - width / 2 - float(at.x), well.mouth.y - depth / 2 - float(at.y)


def _size(labware: Labware) -> tuple[float, float, float]:
    return float(labware.size_mm.x), float(labware.size_mm.y), float(labware.size_mm.z)
