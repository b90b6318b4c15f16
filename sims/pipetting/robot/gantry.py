"""Moves the robot's pipettes, finds the wells under their coordinates, and updates the ledger.

Like the ledger, an action either raises `Refused` and changes nothing, or is done in full on every channel.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from sims.pipetting import timing
from sims.pipetting.hazards import Hazard, Refused
from sims.pipetting.ledger import ZERO, Ledger, Stroke, Tip
from sims.pipetting.manifest import TipRack, Vessel, plain
from sims.pipetting.robot.ot2 import PIPETTES, TRASH, Layout, fitting, is_over_trash
from sims.pipetting.robot.paths import wall_in_the_way
from sims.pipetting.wells import CHANNEL_PITCH_MM, CHANNELS, Point, Well, floor_of, top_of, well_under

_HOME = Point(TRASH.x, TRASH.y, 200.0)
_KEPT_TRANSFERS = 10_000
_CRASH_TOLERANCE_MM = 0.1
"""How far a tip can press on something before that is a crash."""
_SLACK_UL = Decimal("0.000001")
"""How far a volume may exceed a limit. PyLabRobot adds in floating point, and allows the same tolerance."""
_MOST_SOURCES = 8
"""How many source wells the report names for one transfer."""


class Dispensed(NamedTuple):
    """One dispense, with the wells that its tip had drawn from, or a stroke that failed.

    The report lists it as a transfer.
    """

    number: int
    source: str
    destination: str
    tip: str
    volume: Decimal
    start_s: float
    has_failed: bool = False


@dataclass
class Pipette:
    name: str
    mount: str
    tips: dict[int, Tip] = field(default_factory=dict)
    """The tip on each channel. Channel 0 is at the back, and has a tip whenever any channel does."""
    at: Point = _HOME
    """The position of the end of channel 0's tip, or of its nozzle if it has no tip."""
    sources: dict[int, list[str]] = field(default_factory=dict)
    """The wells that each channel has drawn from since it was last empty."""

    @property
    def channels(self) -> int:
        return CHANNELS if "_multi" in self.name else 1

    def held_tip(self) -> Tip:
        """Return channel 0's tip, or raise Refused if the pipette has none."""
        if not self.tips:
            raise Refused("missing_tip", f"the {self.mount} pipette has no tip")
        return self.tips[0]


class Gantry:
    def __init__(self, layout: Layout, mounted: dict[str, str]) -> None:
        self.ledger = Ledger(layout.manifest, _SLACK_UL)
        self.pipettes = {mount: Pipette(name, mount) for mount, name in mounted.items() if name in PIPETTES}
        self.busy_s = 0.0
        """The estimated duration of all actions so far."""
        self.transfers: list[Dispensed] = []
        """The first `_KEPT_TRANSFERS` transfers, and the first `_KEPT_TRANSFERS` failures.

        `transfer_count` and `failure_count` also count those that are not kept here.
        """
        self.transfer_count = self.failure_count = 0
        self.tips_used: set[str] = set()
        self._layout = layout
        self._placed: Pipette | None = None
        """The pipette whose position is known exactly, because the last motion took it to coordinates.

        After any other motion, a real robot has raised the pipette to a height of its own choosing.
        """

    def home(self) -> None:
        for pipette in self.pipettes.values():
            self._go(pipette, _HOME)

    def move_to_coordinates(self, pipette: Pipette, point: Point, *, is_direct: bool) -> None:
        if is_direct and self._placed is pipette:
            self._check_path(pipette, point)
        self.move(pipette, point)
        self._placed = pipette

    def _check_path(self, pipette: Pipette, point: Point) -> None:
        for channel in pipette.tips or range(pipette.channels):
            start, end = _channel_position(pipette.at, channel), _channel_position(point, channel)
            for labware in self._layout.slots.values():
                if wall := wall_in_the_way(labware, start, end):
                    raise Refused(
                        "crash",
                        f"{_describe_channel(pipette, channel)} would hit {wall} on its direct move from "
                        f"{_describe_point(start)} to {_describe_point(end)}; raise it first",
                    )

    def move(self, pipette: Pipette, point: Point) -> None:
        for channel in pipette.tips or range(pipette.channels):
            what, height, address = self._surface_under(_channel_position(point, channel))
            if point.z < height - _CRASH_TOLERANCE_MM:
                part = _describe_channel(pipette, channel)
                message = f"{part} would go {height - point.z:.4g} mm into {what}"
                raise Refused("crash", message, address)
        self._go(pipette, point)

    def pick_up(self, pipette: Pipette, spot: Well[TipRack]) -> None:
        """Pick up the tip at `spot` on channel 0. Each other channel takes any tip that is under it."""
        if pipette.tips:
            raise Refused(
                "crash", f"the {pipette.mount} pipette still has the tip from {pipette.tips[0].address}"
            )
        # This compares the standard size of the rack's tips, in uL, with the sizes that the pipette takes.
        if fitting(spot.labware)[1] not in PIPETTES[pipette.name]:
            raise Refused("missing_tip", f"the tips of {spot.labware.name} do not fit a {pipette.name}")
        pipette.tips = {
            channel: self.ledger.pick_up(under)
            for channel, under in _spots(spot, pipette.channels)
            if channel == 0 or under.address in self.ledger.racked
        }
        self.tips_used.update(tip.address for tip in pipette.tips.values())
        self._go(pipette, spot.mouth)
        self.busy_s += timing.PICK_UP_S

    def put_back(self, pipette: Pipette, spot: Well[TipRack]) -> None:
        pipette.held_tip()  # This raises Refused if there is no tip.
        spots = dict(_spots(spot, pipette.channels))
        if beyond := pipette.tips.keys() - spots.keys():
            raise Refused("spill", f"the tip on channel {min(beyond)} would fall beside {spot.labware.name}")
        self.ledger.put_back({spots[channel].address: tip for channel, tip in pipette.tips.items()})
        pipette.tips, pipette.sources = {}, {}
        self._go(pipette, spot.mouth)
        self.busy_s += timing.DROP_S

    def discard(self, pipette: Pipette) -> None:
        pipette.held_tip()
        if not is_over_trash(pipette.at):
            raise Refused(
                "spill", f"the tip would fall at {_describe_point(pipette.at)}, which is not over the trash"
            )
        for tip in pipette.tips.values():
            self.ledger.discard(tip)
        self._placed = None
        pipette.tips, pipette.sources = {}, {}
        self.busy_s += timing.DROP_S

    def aspirate(self, pipette: Pipette, volume: Decimal, rate: Decimal) -> list[Hazard]:
        """Aspirate on each channel. Above a well's top, with liquid in the tip, this makes an air gap."""
        wells = self._wells_under(pipette)
        if wells[0] and pipette.at.z >= wells[0].mouth.z and pipette.held_tip().liquid.volume:
            return self.draw_air(pipette, volume, rate)
        warnings = []
        with self.ledger.all_or_none(pipette.tips.values(), wells.values()):
            for channel, well in wells.items():
                if not well:
                    at = _describe_point(_channel_position(pipette.at, channel))
                    raise Refused("air", f"the tip is at {at}, in no well, so it would aspirate air")
                _check_capacity(pipette, pipette.tips[channel], volume)
                stroke = Stroke(volume, rate, _height_in(well, pipette.at))
                warnings += self.ledger.aspirate(pipette.tips[channel], well, stroke)
        for channel, well in wells.items():
            sources = pipette.sources.setdefault(channel, [])
            # After `_MOST_SOURCES` wells, one "..." stands for all the others.
            if well and well.address not in sources and len(sources) <= _MOST_SOURCES:
                sources.append(well.address if len(sources) < _MOST_SOURCES else "...")
        self.busy_s += float(volume / rate)
        # Channels in one trough give the same warning, which is reported once.
        return list({(each.kind, each.message): each for each in warnings}.values())

    def draw_air(self, pipette: Pipette, volume: Decimal, rate: Decimal) -> list[Hazard]:
        pipette.held_tip()
        with self.ledger.all_or_none(pipette.tips.values(), ()):
            for tip in pipette.tips.values():
                _check_capacity(pipette, tip, volume)
                self.ledger.draw_air(tip, Stroke(volume, rate, ZERO))
        self.busy_s += float(volume / rate)
        return []

    def dispense(self, pipette: Pipette, volume: Decimal, rate: Decimal) -> list[Hazard]:
        wells, warnings = self._wells_under(pipette), []
        held = {channel: tip.liquid.volume for channel, tip in pipette.tips.items()}
        with self.ledger.all_or_none(pipette.tips.values(), wells.values()):
            for channel, well in wells.items():
                if not (well or is_over_trash(at := _channel_position(pipette.at, channel))):
                    raise Refused(
                        "spill",
                        f"the tip is at {_describe_point(at)}, over no well, so the liquid would spill",
                    )
                stroke = Stroke(volume, rate, _height_in(well, pipette.at) if well else ZERO)
                warnings += self.ledger.dispense(pipette.tips[channel], well, stroke)
        for channel, well in wells.items():
            self._record(pipette, channel, well, held[channel])
        self.busy_s += float(volume / rate)
        return warnings

    def _record(self, pipette: Pipette, channel: int, well: Well[Vessel] | None, held: Decimal) -> None:
        """List a dispense as a transfer, unless it is a mix or only air. The tip had `held` uL before."""
        tip, source = pipette.tips[channel], ", ".join(pipette.sources.get(channel, ()))
        destination = well.address if well else self._layout.manifest.waste.name
        if (volume := held - tip.liquid.volume) and source != destination:
            self.transfer_count += 1
            if len(self.transfers) < _KEPT_TRANSFERS:
                number = self.transfer_count + self.failure_count
                self.transfers.append(
                    Dispensed(number, source, destination, tip.address, volume, self.busy_s)
                )
        if tip.liquid.volume <= _SLACK_UL:
            pipette.sources.pop(channel, None)

    def address_under(self, pipette: Pipette) -> str:
        """Return the address of the well under channel 0, or "" if there is none."""
        well = self._well_under(pipette.at)
        return well.address if well else ""

    def record_failure(self, pipette: Pipette, volume: Decimal, *, is_dispense: bool) -> None:
        """List a stroke that failed, on each channel. An aspiration's destination is not yet known."""
        for channel, well in self._wells_under(pipette).items():
            here = well.address if well else ""
            if is_dispense and is_over_trash(_channel_position(pipette.at, channel)):
                here = self._layout.manifest.waste.name
            ends = (", ".join(pipette.sources.get(channel, ())), here) if is_dispense else (here, "")
            self.failure_count += 1
            if self.failure_count <= _KEPT_TRANSFERS:
                number, tip = self.transfer_count + self.failure_count, pipette.tips[channel].address
                self.transfers.append(Dispensed(number, *ends, tip, volume, self.busy_s, has_failed=True))

    def _go(self, pipette: Pipette, point: Point) -> None:
        self.busy_s += timing.travel_s(pipette.at, point)
        pipette.at = point
        self._placed = None

    def _wells_under(self, pipette: Pipette) -> dict[int, Well[Vessel] | None]:
        """Return the well, or None, under each channel that has a tip."""
        pipette.held_tip()
        return {channel: self._well_under(_channel_position(pipette.at, channel)) for channel in pipette.tips}

    def _well_under(self, point: Point) -> Well[Vessel] | None:
        labware = self._layout.labware_under(point)
        return well_under(labware, point) if isinstance(labware, Vessel) else None

    def _surface_under(self, point: Point) -> tuple[str, float, str]:
        """Return a description of the surface under a point, its height, and its address if it is a well."""
        if well := self._well_under(point):
            return f"the bottom of {well.address}", floor_of(well.labware), well.address
        if labware := self._layout.labware_under(point):
            return f"the top of {labware.name}", top_of(labware).z, ""
        return "the deck", 0.0, ""


def _channel_position(point: Point, channel: int) -> Point:
    """Return where a channel is when channel 0 is at `point`."""
    return point._replace(y=point.y - channel * CHANNEL_PITCH_MM)


def _spots(first: Well[TipRack], channels: int) -> Iterator[tuple[int, Well[TipRack]]]:
    """Yield each channel that is over the rack when channel 0 is at `first`, with the place under it."""
    for channel in range(channels):
        if spot := well_under(first.labware, _channel_position(first.mouth, channel)):
            yield channel, spot


def _check_capacity(pipette: Pipette, tip: Tip, volume: Decimal) -> None:
    capacity = PIPETTES[pipette.name][-1]  # A pipette takes as much as the largest tip that fits it.
    if (load := tip.liquid.volume + tip.air + volume) > capacity + _SLACK_UL:
        raise Refused("volume_limit", f"{plain(load)} uL is more than a {pipette.name} takes ({capacity} uL)")


def _height_in(well: Well[Vessel], point: Point) -> Decimal:
    return Decimal(f"{max(point.z - floor_of(well.labware), 0):.3f}")


def _describe_channel(pipette: Pipette, channel: int) -> str:
    whole = f"the {pipette.mount} pipette"
    return f"channel {channel} of {whole}" if channel else whole


def _describe_point(point: Point) -> str:
    return f"({point.x:g}, {point.y:g}, {point.z:g})"
