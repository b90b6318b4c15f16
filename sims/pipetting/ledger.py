"""Where every microlitre and every tip is.

Two rules hold. Liquid only ever moves between wells, tips and the waste, so its volume is conserved.
And an operation makes all of its checks before its first change, so one that is refused changes nothing.
"""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

from sims.pipetting.liquid import NOTHING, OTHER, Liquid
from sims.pipetting.manifest import Manifest, TipRack, Vessel, plain
from sims.pipetting.wells import Well

SLOWEST_RATE = Decimal("0.001")


class Hazard(NamedTuple):
    """An `error` stops its operation. A `warning` doesn't."""

    kind: str
    message: str
    severity: Literal["error", "warning"] = "error"


class Refused(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.hazard = Hazard(kind, message)


class Stroke(NamedTuple):
    """One movement of the plunger: uL, at uL/s, with the tip so many mm above the bottom of a well."""

    volume: Decimal
    rate: Decimal
    height: Decimal


@dataclass(slots=True)
class Tip:
    address: str
    """The tip's original place in its rack."""
    capacity: Decimal
    liquid: Liquid = NOTHING
    wetted_by: set[str] = field(default_factory=set)
    """The origins of all the liquid that it has touched."""


class Ledger:
    """`slack` is how far a volume may pass a limit, for a client whose own sums are in floating point."""

    def __init__(self, manifest: Manifest, slack: Decimal = Decimal(0)) -> None:
        self._limits = manifest.constraints
        self._slack = slack
        self.wells: dict[str, Liquid] = {}
        """The liquid in each well, by address. A well that has never held any may be absent."""
        self.racked: dict[str, Tip] = {}
        """The tips that are in racks, by address."""
        self.waste = Decimal(0)
        for vessel in manifest.vessels:
            for name, volume in vessel.initial_volumes_uL.items():
                address = f"{vessel.name}:{name}"
                self.wells[address] = Liquid.pure(volume, address) if volume else NOTHING
        for rack in manifest.tip_racks:
            for name in rack.tips_available:
                address = f"{rack.name}:{name}"
                self.racked[address] = Tip(address, rack.grid.tip_capacity_uL)

    def volumes(self) -> dict[str, float]:
        return {address: float(liquid.volume) for address, liquid in self.wells.items()}

    def contents(self) -> dict[str, dict[str, float]]:
        return {address: liquid.contents() for address, liquid in self.wells.items()}

    # Tips

    def pick_up(self, spot: Well[TipRack]) -> Tip:
        self._tip_at(spot)
        return self.racked.pop(spot.address)

    def put_back(self, tip: Tip, spot: Well[TipRack]) -> None:
        if spot.address in self.racked:
            raise Refused("crash", f"there is already a tip at {spot.address}")
        self.racked[spot.address] = tip

    def discard(self, tip: Tip) -> None:
        self.waste += tip.liquid.volume
        tip.liquid = NOTHING

    def _tip_at(self, spot: Well[TipRack]) -> Tip:
        if not (tip := self.racked.get(spot.address)):
            raise Refused("missing_tip", f"there is no tip at {spot.address}")
        return tip

    # Liquid. Each operation returns its warnings.

    def aspirate(self, tip: Tip, well: Well[Vessel], stroke: Stroke) -> list[Hazard]:
        warnings = self._check_draw(tip, well, stroke)
        liquid = self._in(well)
        warnings += _carry_over(tip, well, liquid)
        tip.wetted_by.update(liquid.origins)
        drawn, self.wells[well.address] = liquid.split(stroke.volume)
        tip.liquid = tip.liquid.mixed_with(drawn)
        return warnings

    def dispense(self, tip: Tip, well: Well[Vessel], stroke: Stroke) -> list[Hazard]:
        self._check_release(tip.liquid.volume, stroke)
        self._check_room(well, stroke)
        released, tip.liquid = tip.liquid.split(stroke.volume)
        liquid = self.wells[well.address] = self._in(well).mixed_with(released)
        if stroke.height <= _level(well, liquid.volume):
            tip.wetted_by.update(liquid.origins)
        return _carry_over(tip, well, liquid)

    def dispense_to_waste(self, tip: Tip, stroke: Stroke) -> None:
        self._check_release(tip.liquid.volume, stroke)
        released, tip.liquid = tip.liquid.split(stroke.volume)
        self.waste += released.volume

    def transfer(
        self,
        spot: Well[TipRack],
        source: Well[Vessel],
        draw: Stroke,
        destination: Well[Vessel],
        release: Stroke,
    ) -> list[Hazard]:
        """Take a new tip, move `draw.volume` with it and discard it: all of that, or none."""
        warnings = self._check_draw(self._tip_at(spot), source, draw)
        self._check_release(draw.volume, release)
        self._check_room(destination, release)
        del self.racked[spot.address]
        moved, self.wells[source.address] = self._in(source).split(draw.volume)
        self.wells[destination.address] = self._in(destination).mixed_with(moved)
        return warnings

    def _in(self, well: Well[Vessel]) -> Liquid:
        return self.wells.get(well.address, NOTHING)

    def _check_draw(self, tip: Tip, well: Well[Vessel], stroke: Stroke) -> list[Hazard]:
        self._check_limits(stroke)
        if (load := tip.liquid.volume + stroke.volume) > tip.capacity + self._slack:
            raise Refused(
                "volume_limit",
                f"{plain(load)} uL is more than the tip's capacity of {plain(tip.capacity)} uL",
            )
        held, dead = self._in(well).volume, well.labware.grid.dead_volume_uL
        if held - stroke.volume < dead - self._slack:
            wanted = f"cannot draw {plain(stroke.volume)} uL from {well.address}"
            if not (held and dead):
                raise Refused("air", f"{wanted}: it holds {plain(held)} uL")
            raise Refused(
                "dead_volume",
                f"{wanted}: it holds {plain(held)} uL and keeps a dead volume of {plain(dead)} uL, "
                f"so it can give {plain(max(held - dead, Decimal(0)))} uL",
            )
        return _check_immersion(well, held, stroke) if stroke.height else []

    def _check_release(self, held: Decimal, stroke: Stroke) -> None:
        self._check_limits(stroke)
        if stroke.volume > held + self._slack:
            raise Refused(
                "volume_limit", f"cannot dispense {plain(stroke.volume)} uL: the tip holds {plain(held)} uL"
            )

    def _check_room(self, well: Well[Vessel], stroke: Stroke) -> None:
        held, capacity = self._in(well).volume, well.labware.grid.well_capacity_uL
        if held + stroke.volume > capacity + self._slack:
            raise Refused(
                "overflow",
                f"cannot add {plain(stroke.volume)} uL to {well.address}: it holds {plain(held)} uL, "
                f"and {plain(held + stroke.volume)} uL would overflow its capacity of {plain(capacity)} uL",
            )

    def _check_limits(self, stroke: Stroke) -> None:
        most, fastest = self._limits.max_transfer_uL, self._limits.max_rate_uL_s
        if not 0 <= stroke.volume <= most + self._slack:
            limit = "below 0" if stroke.volume < 0 else f"over the max_transfer_uL of {plain(most)}"
            raise Refused("volume_limit", f"a volume of {plain(stroke.volume)} uL is {limit}")
        if not SLOWEST_RATE <= stroke.rate <= fastest:
            limit = (
                f"over the max_rate_uL_s of {plain(fastest)}"
                if stroke.rate > fastest
                else f"below {SLOWEST_RATE}"
            )
            raise Refused("rate_limit", f"a rate of {plain(stroke.rate)} uL/s is {limit}")


def _level(well: Well[Vessel], volume: Decimal) -> Decimal:
    """How high the liquid stands if the walls are straight. In a tapered well it stands higher."""
    grid = well.labware.grid
    return grid.well_depth_mm * volume / grid.well_capacity_uL


def _check_immersion(well: Well[Vessel], held: Decimal, stroke: Stroke) -> list[Hazard]:
    """A manifest gives no well shape, so refuse only what would draw air even from a cone."""
    if stroke.height <= (lowest := _level(well, held - stroke.volume)):
        return []
    grid = well.labware.grid
    highest = float(grid.well_depth_mm) * float(held / grid.well_capacity_uL) ** (1 / 3)
    tip = f"the tip is {plain(stroke.height)} mm above the bottom of {well.address}"
    if float(stroke.height) > highest:
        level = f"{plain(held)} uL stands about {_level(well, held):.1f} mm high"
        raise Refused("air", f"{tip}, above the liquid ({level}), so it would aspirate air")
    level = f"the liquid ends about {lowest:.2f} mm high"
    return [Hazard("air", f"{tip} and {level}, so it may aspirate air", "warning")]


def _carry_over(tip: Tip, well: Well[Vessel], liquid: Liquid) -> list[Hazard]:
    """Warn if the tip has touched a liquid that the well does not hold. A dilution series passes."""
    if not (foreign := sorted(tip.wetted_by.difference(liquid.origins))) or OTHER in liquid.origins:
        return []
    origins = ", ".join(foreign[:3]) + (f" and {len(foreign) - 3} more" if foreign[3:] else "")
    message = f"the tip from {tip.address} carries traces of {origins} into {well.address}"
    return [Hazard("carry_over", message, "warning")]
