"""The request bodies that PyLabRobot sends, as types. Fields that are not simulated are ignored."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from sims.pipetting.manifest import EXACT

Id = Annotated[str, Field(max_length=200)]
Millimetres = Annotated[float, Field(ge=-5000, le=5000)]
Quantity = Annotated[Decimal, Field(ge=-(10**9), le=10**9), EXACT]


class Message(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, alias_generator=to_camel, defer_build=True)


class Action(Message):
    action_type: Literal["play", "pause", "stop"]


class Parameters(Message):
    load_name: Id


class Definition(Message):
    """The definition of a tip rack. PyLabRobot gives the rack and its wells random names."""

    namespace: Id
    version: int
    parameters: Parameters
    ordering: list[list[Id]]
    """The names of the rack's wells, column by column."""


class LoadPipette(Message):
    pipette_name: Id
    mount: Literal["left", "right"]
    pipette_id: Id | None = None


class Slot(Message):
    slot_name: Annotated[str, Field(pattern=r"^[0-9]{1,2}$")]


class LoadLabware(Message):
    location: Slot
    namespace: Id
    load_name: Id
    version: int | Id
    labware_id: Id | None = None


class WithPipette(Message):
    pipette_id: Id


class SavePosition(WithPipette):
    position_id: Id | None = None


class AtTip(WithPipette):
    labware_id: Id
    well_name: Id


class Coordinates(Message):
    x: Millimetres
    y: Millimetres
    z: Millimetres


class Move(WithPipette):
    coordinates: Coordinates
    force_direct: bool | None = None
    """Whether to move in a straight line. Otherwise the robot rises, crosses and descends."""


class MoveToTrash(WithPipette):
    addressable_area_name: Literal["fixedTrash"]


class Pump(WithPipette):
    volume: Quantity
    flow_rate: Quantity
