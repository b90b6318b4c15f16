"""Carries out the commands of one run, and remembers the client's IDs for the pipettes and racks it loads."""

from collections.abc import Callable
from typing import Any

from sims.pipetting.hazards import Hazard, Refused
from sims.pipetting.manifest import TipRack
from sims.pipetting.robot import messages
from sims.pipetting.robot.gantry import Gantry, Pipette
from sims.pipetting.robot.ot2 import TIP_DROP, Layout
from sims.pipetting.wells import Point, Well, well_name, wells_of
from virtual_bus.errors import quote

MOST_LOADED = 100
"""One run may have this many labware definitions, this many pipettes, and this many pieces of labware."""

_STANDARD_RACK = [[well_name(row, column) for row in range(8)] for column in range(12)]
"""The wells of Opentrons' own tip racks, column by column. A client sends no definition for such a rack."""

Result = dict[str, Any]


class Commands:
    """One method for each type of command.

    `fault` is asked whether the injected fault of a given name fires, and `warn` receives each warning.
    """

    def __init__(
        self,
        layout: Layout,
        gantry: Gantry,
        fault: Callable[[str], bool],
        warn: Callable[[Hazard], None],
    ) -> None:
        self.definitions: dict[str, messages.Definition] = {}
        self._layout = layout
        self._gantry = gantry
        self._fault = fault
        self._warn = warn
        self._pipettes: dict[str, Pipette] = {}
        self._racks: dict[str, dict[str, Well[TipRack]]] = {}

    def load_pipette(self, params: messages.LoadPipette) -> Result:
        pipette = self._gantry.pipettes.get(params.mount)
        if not pipette or pipette.name != params.pipette_name:
            raise Refused("setup", f"there is no {quote(params.pipette_name)} on the {params.mount} mount")
        if len(self._pipettes) >= MOST_LOADED:
            raise Refused("setup", f"a run loads at most {MOST_LOADED} pipettes")
        pipette_id = params.pipette_id or f"pipette-{params.mount}"
        self._pipettes[pipette_id] = pipette
        return {"pipetteId": pipette_id}

    def load_labware(self, params: messages.LoadLabware) -> Result:
        """Load a tip rack. The slot picks the manifest's rack, and the definition's order names its tips."""
        uri, slot = f"{params.namespace}/{params.load_name}/{params.version}", int(params.location.slot_name)
        definition, rack = self.definitions.get(uri), self._layout.slots.get(slot)
        if not (definition or (params.namespace == "opentrons" and "tiprack" in params.load_name)):
            raise Refused("setup", f"this run has no labware definition {quote(uri)}")
        if not isinstance(rack, TipRack):
            raise Refused(
                "setup", f"the manifest has {rack.name if rack else 'nothing'} in slot {slot}, not a tip rack"
            )
        ordering = definition.ordering if definition else _STANDARD_RACK
        if list(map(len, ordering)) != [rack.grid.rows] * rack.grid.columns:
            grid = f"{rack.grid.rows} rows and {rack.grid.columns} columns"
            raise Refused("setup", f"{rack.name} in slot {slot} has {grid}, and this definition does not")
        if len(self._racks) >= MOST_LOADED:
            raise Refused("setup", f"a run loads at most {MOST_LOADED} pieces of labware")
        labware_id = params.labware_id or f"labware-{len(self._racks) + 1}"
        names = (name for column in ordering for name in column)
        self._racks[labware_id] = dict(zip(names, wells_of(rack), strict=True))
        return {"labwareId": labware_id}

    def pick_up_tip(self, params: messages.AtTip) -> None:
        pipette, spot, ledger = self._pipette(params), self._spot(params), self._gantry.ledger
        # The fault "missing_tip" throws the tip away first, so that the pipette finds its place empty.
        if not pipette.tips and spot.address in ledger.racked and self._fault("missing_tip"):
            ledger.discard(ledger.pick_up(spot))
        self._gantry.pick_up(pipette, spot)

    def drop_tip(self, params: messages.AtTip) -> None:
        self._gantry.put_back(self._pipette(params), self._spot(params))

    def move_to_trash(self, params: messages.MoveToTrash) -> None:
        self._gantry.move(self._pipette(params), TIP_DROP)

    def drop_tip_in_place(self, params: messages.WithPipette) -> None:
        self._gantry.discard(self._pipette(params))

    def move(self, params: messages.Move) -> Result:
        position = params.coordinates.model_dump()
        self._gantry.move_to_coordinates(
            self._pipette(params), Point(**position), is_direct=bool(params.force_direct)
        )
        return {"position": position}

    def save_position(self, params: messages.SavePosition) -> Result:
        return {
            "positionId": params.position_id or "position",
            "position": self._pipette(params).at._asdict(),
        }

    def home(self, _: messages.Message) -> None:
        self._gantry.home()

    def air_gap(self, params: messages.Pump) -> Result:
        return self._pump(self._gantry.draw_air, params)

    def aspirate(self, params: messages.Pump) -> Result:
        return self._pump(self._gantry.aspirate, params)

    def dispense(self, params: messages.Pump) -> Result:
        return self._pump(self._gantry.dispense, params, is_dispense=True)

    def _pump(
        self, action: Callable[..., list[Hazard]], params: messages.Pump, *, is_dispense: bool = False
    ) -> Result:
        pipette = self._pipette(params)
        tip = pipette.held_tip()
        try:
            if self._fault("clog"):
                well = self._gantry.address_under(pipette)
                raise Refused("clog", f"overpressure: the tip from {tip.address} is clogged", well)
            warnings = action(pipette, params.volume, params.flow_rate)
        except Refused:
            self._gantry.record_failure(pipette, params.volume, is_dispense=is_dispense)
            raise
        for warning in warnings:
            self._warn(warning)
        return {"volume": float(params.volume)}

    def _pipette(self, params: messages.WithPipette) -> Pipette:
        if params.pipette_id not in self._pipettes:
            raise Refused("setup", f"this run has not loaded a pipette {quote(params.pipette_id)}")
        return self._pipettes[params.pipette_id]

    def _spot(self, params: messages.AtTip) -> Well[TipRack]:
        if not (spot := self._racks.get(params.labware_id, {}).get(params.well_name)):
            where = f"{quote(params.well_name)} of {quote(params.labware_id)}"
            raise Refused("setup", f"this run has not loaded a well {where}")
        return spot


COMMANDS: dict[str, tuple[type[messages.Message], Callable[[Commands, Any], Result | None]]] = {
    "loadPipette": (messages.LoadPipette, Commands.load_pipette),
    "loadLabware": (messages.LoadLabware, Commands.load_labware),
    "pickUpTip": (messages.AtTip, Commands.pick_up_tip),
    "dropTip": (messages.AtTip, Commands.drop_tip),
    "moveToAddressableAreaForDropTip": (messages.MoveToTrash, Commands.move_to_trash),
    "dropTipInPlace": (messages.WithPipette, Commands.drop_tip_in_place),
    "moveToCoordinates": (messages.Move, Commands.move),
    "savePosition": (messages.SavePosition, Commands.save_position),
    "home": (messages.Message, Commands.home),
    "airGapInPlace": (messages.Pump, Commands.air_gap),
    "aspirateInPlace": (messages.Pump, Commands.aspirate),
    "dispenseInPlace": (messages.Pump, Commands.dispense),
}
