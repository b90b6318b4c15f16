"""Keeps account of every microlitre and every tip on a deck.

Two rules hold. Liquid only ever moves between wells, tips and the waste, so its volume is conserved.
And an operation that is refused changes nothing, on any of its channels.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from sims.pipetting.hazards import Hazard, Refused
from sims.pipetting.immersion import check_immersion, level_in
from sims.pipetting.liquid import MOST_ORIGINS, NOTHING, OTHER, Liquid, Origins, is_among, union
from sims.pipetting.manifest import Manifest, TipRack, Vessel, plain
from sims.pipetting.wells import Well

ZERO = Decimal(0)
_LEAST_UL = ((20, 1), (100, 5), (300, 20), (1_000_000, 100))
"""Pairs of a tip size and the least volume that a pipette for tips up to that size measures, both in uL.

A manifest has no such figure, so these are the figures of Opentrons' pipettes.
"""
_SLOWEST_RATE = Decimal("0.001")  # In uL/s.


class Stroke(NamedTuple):
    """One movement of the plunger: a volume in uL, a rate in uL/s, and the tip's height in mm in the well."""

    volume: Decimal
    rate: Decimal
    height: Decimal


@dataclass(slots=True)
class Tip:
    address: str
    """The tip's original place in its rack."""
    capacity: Decimal
    least: int = 0
    """The least volume, in uL, that the pipette for this tip measures."""
    liquid: Liquid = NOTHING
    air: Decimal = ZERO
    """The air gap below the liquid."""
    wetted_by: tuple[Origins, ...] = ()
    """The origins of each liquid that the tip has touched. For speed, they are merged only on reuse."""


class Mix(NamedTuple):
    """A mix draws from the bottom of a well and puts the liquid back.

    It has no count, because repeating a mix changes nothing more in the ledger.
    """

    volume: Decimal
    may_be_less: bool = False
    """Whether to mix with a smaller volume if the well cannot give this much."""


class Move(NamedTuple):
    """One channel's part in a transfer. The tip may still be in its rack."""

    tip: Tip
    source: Well[Vessel]
    draw: Stroke
    destination: Well[Vessel] | None
    """The well to dispense into, or None for the waste."""
    release: Stroke
    air_gap: Decimal = ZERO
    mix_before: Mix | None = None
    mix_after: Mix | None = None


class Ledger:
    """The liquid in each well, the tips in the racks, and the volume in the waste.

    `slack` is how many uL a volume may exceed a limit by, for a client that does its sums in floating point.
    """

    def __init__(self, manifest: Manifest, slack: Decimal = ZERO) -> None:
        self._limits = manifest.constraints
        self._slack = slack
        starting = {
            f"{vessel.name}:{name}": volume
            for vessel in manifest.vessels
            for name, volume in vessel.initial_volumes_uL.items()
        }
        self.origins = [*sorted(starting), "other"]
        """The name of each origin, by its number. An origin is a well in which some liquid started."""
        number = {address: at for at, address in enumerate(self.origins)}
        self.wells = {
            address: Liquid.pure(volume, number[address]) if volume else NOTHING
            for address, volume in starting.items()
        }
        """The liquid in each well, by address. A well that has never held any may be absent."""
        self._at_start = self.wells.copy()
        self.racked: dict[str, Tip] = {}
        """The tips that are in racks, by address."""
        self.waste = ZERO
        for rack in manifest.tip_racks:
            capacity = rack.grid.tip_capacity_uL
            least = next(least for size, least in _LEAST_UL if capacity <= size)
            for name in rack.tips_available:
                address = f"{rack.name}:{name}"
                self.racked[address] = Tip(address, capacity, least)

    def volumes(self) -> dict[str, float]:
        return {address: float(liquid.volume) for address, liquid in self.wells.items()}

    def contents(self) -> dict[str, dict[str, float]]:
        return {address: liquid.contents(self.origins) for address, liquid in self.wells.items()}

    def changes(self) -> Iterator[tuple[str, Decimal, Liquid]]:
        """Yield the address, the starting volume and the present liquid of each well that has changed."""
        for address, liquid in self.wells.items():
            before = self._at_start.get(address, NOTHING)
            if liquid.volume != before.volume or liquid.origins.tolist() != before.origins.tolist():
                yield address, before.volume, liquid

    @contextmanager
    def all_or_none(self, tips: Iterable[Tip], wells: Iterable[Well[Vessel] | None]) -> Iterator[None]:
        """Restore these tips, these wells and the waste if the `with` block raises Refused."""
        in_tips = [(tip, tip.liquid, tip.air, tip.wetted_by) for tip in tips]
        in_wells = {well.address: self.wells.get(well.address) for well in wells if well}
        waste = self.waste
        try:
            yield
        except Refused:
            self.waste = waste
            for tip, liquid, air, wetted_by in in_tips:
                tip.liquid, tip.air, tip.wetted_by = liquid, air, wetted_by
            for address, held in in_wells.items():
                if held is None:
                    self.wells.pop(address, None)
                else:
                    self.wells[address] = held
            raise

    # Tips

    def pick_up(self, spot: Well[TipRack]) -> Tip:
        if spot.address not in self.racked:
            raise Refused("missing_tip", f"there is no tip at {spot.address}", spot.address)
        return self.racked.pop(spot.address)

    def put_back(self, tips: dict[str, Tip]) -> None:
        """Return tips to their racks. `tips` maps each address in a rack to the tip that goes there."""
        for address in tips:
            if address in self.racked:
                raise Refused("crash", f"there is already a tip at {address}", address)
        self.racked |= tips

    def discard(self, tip: Tip) -> None:
        self.waste += tip.liquid.volume
        tip.liquid, tip.air = NOTHING, ZERO

    # Liquid. Each operation returns its warnings.

    def aspirate(self, tip: Tip, well: Well[Vessel], stroke: Stroke) -> list[Hazard]:
        warnings = self._dip(tip, well, stroke)
        drawn, self.wells[well.address] = self._liquid_in(well).split(stroke.volume)
        tip.liquid = tip.liquid.mixed_with(drawn)
        if 0 < stroke.volume < tip.least - self._slack:
            message = _too_little(stroke.volume, tip.least, tip.capacity)
            warnings.append(Hazard("least_volume", message, "warning", well.address))
        return warnings

    def draw_air(self, tip: Tip, stroke: Stroke) -> None:
        self._check_load(tip, stroke, "an air gap of ")
        tip.air += stroke.volume

    def dispense(self, tip: Tip, well: Well[Vessel] | None, stroke: Stroke) -> list[Hazard]:
        """Dispense into a well, or into the waste if `well` is None. Any air gap leaves the tip first."""
        air = min(tip.air, max(stroke.volume, ZERO)) if tip.air else ZERO
        volume = stroke.volume - air
        self._check_limits(volume, stroke.rate)
        if volume > (held := tip.liquid.volume) + self._slack:
            raise Refused(
                "volume_limit", f"cannot dispense {plain(volume)} uL: the tip holds {plain(held)} uL"
            )
        if well:
            self._check_room(well, volume)
        released, tip.liquid = tip.liquid.split(volume)
        tip.air -= air
        if not well:
            self.waste += released.volume
            return []
        liquid = self.wells[well.address] = self._liquid_in(well).mixed_with(released)
        warnings = self._carry_over(tip, well, released.origins if volume else liquid.origins)
        # A tip that ends up at or below the surface touches everything that the well holds.
        if stroke.height <= level_in(well, liquid.volume):
            tip.wetted_by += (liquid.origins,)
        return warnings

    def mix(self, tip: Tip, well: Well[Vessel], mix: Mix, rate: Decimal) -> list[Hazard]:
        """Check that the mix could be drawn, and wet the tip. No volume moves, as the liquid is put back."""
        spare = max(self._liquid_in(well).volume - well.labware.grid.dead_volume_uL, ZERO)
        volume = min(mix.volume, spare) if mix.may_be_less else mix.volume
        try:
            return self._dip(tip, well, Stroke(volume, rate, ZERO))
        except Refused as refusal:
            raise Refused(refusal.hazard.kind, f"in mixing, {refusal}", well.address) from None

    def transfer(self, moves: Sequence[Move]) -> list[list[Hazard]]:
        """Make one move on each channel: all of them, or none. The tips stay on the pipette."""
        warnings: list[list[Hazard]] = []
        wells = [well for move in moves for well in (move.source, move.destination)]
        with self.all_or_none([move.tip for move in moves], wells):
            try:
                for move in moves:
                    warnings.append(self._move(move))
            except Refused as refusal:
                refusal.channel = len(warnings)
                raise
        for move in moves:
            self.racked.pop(move.tip.address, None)
        return warnings

    def _move(self, move: Move) -> list[Hazard]:
        tip, source, draw, destination, release, air_gap, before, after = move
        warnings = self.mix(tip, source, before, draw.rate) if before else []
        if draw.volume:
            warnings += self.aspirate(tip, source, draw)
        if air_gap:
            self.draw_air(tip, draw._replace(volume=air_gap))
            release = release._replace(volume=release.volume + air_gap)
        if release.volume:
            warnings += self.dispense(tip, destination, release)
        if after and destination:
            warnings += self.mix(tip, destination, after, draw.rate)
        if before or after:  # A mix may repeat the warning of the stroke next to it.
            return list(dict.fromkeys(warnings))
        return warnings

    def _liquid_in(self, well: Well[Vessel]) -> Liquid:
        return self.wells.get(well.address, NOTHING)

    def _dip(self, tip: Tip, well: Well[Vessel], stroke: Stroke) -> list[Hazard]:
        """Check that the stroke can be drawn from the well, and wet the tip there."""
        self._check_load(tip, stroke)
        liquid, dead = self._liquid_in(well), well.labware.grid.dead_volume_uL
        # A stroke of no volume is allowed even in a well that holds less than its dead volume.
        if (held := liquid.volume) - stroke.volume < dead - self._slack and stroke.volume:
            wanted = f"cannot draw {plain(stroke.volume)} uL from {well.address}"
            # The dead volume is not the cause if the well is empty, or has no dead volume.
            if not (held and dead):
                raise Refused("air", f"{wanted}: it holds {plain(held)} uL", well.address)
            raise Refused(
                "dead_volume",
                f"{wanted}: it holds {plain(held)} uL and keeps a dead volume of {plain(dead)} uL, "
                f"so it can give {plain(max(held - dead, ZERO))} uL",
                well.address,
            )
        # A height of zero is the bottom of the well, where the tip cannot be above the liquid.
        warnings = check_immersion(well, held, stroke.volume, stroke.height) if stroke.height else []
        warnings += self._carry_over(tip, well, liquid.origins)
        tip.wetted_by += (liquid.origins,)
        return warnings

    def _carry_over(self, tip: Tip, well: Well[Vessel], present: Origins) -> list[Hazard]:
        """Warn if the tip has touched a liquid that the well does not hold.

        Reusing a tip down a dilution series gives no warning, since each well receives every liquid that the
        tip has touched. `present` holds origins that are known to be in the well: a tip that has touched only
        those needs no comparison.
        """
        if not tip.wetted_by or (len(tip.wetted_by) == 1 and tip.wetted_by[0] is present):
            return []
        # Keep at most twice MOST_ORIGINS of the tip's origins. The cut hides no warning: a well tracks at
        # most MOST_ORIGINS, so a list of twice that length is sure to include an origin that the well lacks.
        touched, held = union(tip.wetted_by)[: 2 * MOST_ORIGINS], self._liquid_in(well).origins
        tip.wetted_by = (touched,)
        # Origins are sorted and OTHER is -1, so it can only come first.
        if OTHER in held[:1]:  # The well has untracked origins, which may include those on the tip.
            return []
        foreign = touched[~is_among(touched, held)]
        if len(foreign) == 0:
            return []
        named = ", ".join(self.origins[origin] for origin in foreign[:3])
        origins = named + (f" and {len(foreign) - 3} more" if len(foreign) > 3 else "")
        message = f"the tip from {tip.address} carries traces of {origins} into {well.address}"
        return [Hazard("carry_over", message, "warning", well.address)]

    def _check_load(self, tip: Tip, stroke: Stroke, what: str = "") -> None:
        self._check_limits(stroke.volume, stroke.rate)
        if (load := tip.liquid.volume + tip.air + stroke.volume) > tip.capacity + self._slack:
            cause = f"with {what}{plain(stroke.volume)} uL, " if what else ""
            raise Refused(
                "volume_limit",
                f"{cause}{plain(load)} uL is more than the tip's capacity of {plain(tip.capacity)} uL",
            )

    def _check_room(self, well: Well[Vessel], volume: Decimal) -> None:
        held, capacity = self._liquid_in(well).volume, well.labware.grid.well_capacity_uL
        if held + volume > capacity + self._slack:
            raise Refused(
                "overflow",
                f"cannot add {plain(volume)} uL to {well.address}: it holds {plain(held)} uL, "
                f"and {plain(held + volume)} uL would overflow its capacity of {plain(capacity)} uL",
                well.address,
            )

    def _check_limits(self, volume: Decimal, rate: Decimal) -> None:
        most, fastest = self._limits.max_transfer_uL, self._limits.max_rate_uL_s
        if not 0 <= volume <= most + self._slack:
            limit = "below 0" if volume < 0 else f"over the max_transfer_uL of {plain(most)}"
            raise Refused("volume_limit", f"a volume of {plain(volume)} uL is {limit}")
        if not _SLOWEST_RATE <= rate <= fastest:
            limit = (
                f"over the max_rate_uL_s of {plain(fastest)}" if rate > fastest else f"below {_SLOWEST_RATE}"
            )
            raise Refused("rate_limit", f"a rate of {plain(rate)} uL/s is {limit}")


@lru_cache(1024)
def _too_little(volume: Decimal, least: int, capacity: Decimal) -> str:
    """Word the warning for too small a volume. It is cached, as thousands of rows may need it."""
    pipette = f"a pipette for {plain(capacity)} uL tips"
    return f"{plain(volume)} uL is below {least} uL, the least that {pipette} measures"
