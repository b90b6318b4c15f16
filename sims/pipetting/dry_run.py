"""Plays a worklist on the ledger, and times it. Like a robot, it stops at the first thing it can't do."""

from collections import deque
from collections.abc import Collection
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from sims.pipetting import timing
from sims.pipetting.ledger import Hazard, Ledger, Refused, Stroke
from sims.pipetting.manifest import Manifest, TipRack, Vessel, plain
from sims.pipetting.wells import Well, extent, top_of, well_named
from sims.pipetting.worklist import Transfer, Worklist
from virtual_bus.errors import quote, unknown
from virtual_bus.time.timeline import SECOND, nanoseconds

DEFAULT_RATE = Decimal(100)


class Step(NamedTuple):
    """A transfer that was done."""

    transfer: Transfer
    source: str
    destination: str
    tip: str
    start_s: float


class RowFinding(NamedTuple):
    row: int
    transfer_id: str
    hazard: Hazard

    def __str__(self) -> str:
        named = f" (transfer {quote(self.transfer_id)})" if self.transfer_id else ""
        return f"{self.hazard.severity} {self.hazard.kind} at row {self.row}{named}: {self.hazard.message}"


class DryRun:
    """The constructor runs the whole worklist, and the attributes hold the outcome."""

    def __init__(self, manifest: Manifest, worklist: Worklist) -> None:
        self.manifest = manifest
        self.transfers = worklist.transfers
        self.ledger = Ledger(manifest)
        self.steps: list[Step] = []
        self.findings = [
            RowFinding(row, "", Hazard("column", text, "warning")) for row, text in worklist.misspelt
        ]
        self._vessels = {vessel.name: vessel for vessel in manifest.vessels}
        self._racks = [(rack, deque(rack.tips_available)) for rack in manifest.tip_racks]
        self._well = cache(self._find_well)
        self._row_of_id: dict[str, int] = {}
        self._waste = top_of(manifest.waste)
        self._elapsed_ns = 0
        for transfer in self.transfers:
            try:
                self._elapsed_ns += nanoseconds(self._do(transfer))
            except Refused as refusal:
                self.findings.append(RowFinding(transfer.row, transfer.transfer_id, refusal.hazard))
                break

    @property
    def ok(self) -> bool:
        return len(self.steps) == len(self.transfers)

    @property
    def duration_s(self) -> float:
        return self._elapsed_ns / SECOND

    def summary(self) -> str:
        done, total = len(self.steps), len(self.transfers)
        outcome = "" if self.ok else f"stopped at row {self.findings[-1].row}, after {done} of "
        return (
            f"{outcome}{total} transfer{'s' * (total != 1)}, {done} tip{'s' * (done != 1)} used "
            f"({len(self.ledger.racked)} left), about {clock_time(self.duration_s)}"
        )

    def _do(self, transfer: Transfer) -> float:
        """Make one transfer, and return its duration in seconds. It starts and ends above the waste."""
        self._check_constraints(transfer)
        source = self._well("source", transfer.source)
        destination = self._well("destination", transfer.destination)
        if source.address == destination.address:
            raise Refused("worklist", f"source and destination are both {source.address}")
        volume = transfer.volume_uL
        draw = self._stroke(source, volume, transfer.aspiration_rate_uL_s, transfer.aspiration_height_mm)
        release = self._stroke(destination, volume, transfer.dispense_rate_uL_s, transfer.dispense_height_mm)
        rack, unused = self._rack_for(transfer)
        spot = well_named(rack, unused[0])
        assert spot
        warnings = self.ledger.transfer(spot, source, draw, destination, release)
        unused.popleft()
        if not unused:
            self._racks = [each for each in self._racks if each[1]]
        self.findings += [RowFinding(transfer.row, transfer.transfer_id, hazard) for hazard in warnings]
        self.steps.append(Step(transfer, source.address, destination.address, spot.address, self.duration_s))
        route = (self._waste, spot.mouth, source.mouth, destination.mouth, self._waste)
        handling = timing.PICK_UP_S + timing.stroke_s(draw) + timing.stroke_s(release) + timing.DROP_S
        return handling + sum(map(timing.travel_s, route, route[1:]))

    def _check_constraints(self, transfer: Transfer) -> None:
        limits, channel = self.manifest.constraints, transfer.channel
        first = self._row_of_id.setdefault(transfer.transfer_id, transfer.row)
        if transfer.transfer_id and first != transfer.row:
            raise Refused("worklist", f"row {first} has the same transfer_id; give each row its own")
        if transfer.volume_uL <= 0:
            raise Refused("volume_limit", f"a volume of {plain(transfer.volume_uL)} uL is not above 0")
        if transfer.tip_policy.lower() != "new":
            raise Refused(
                "worklist", f'found the tip_policy {quote(transfer.tip_policy)}; the only one is "new"'
            )
        if transfer.liquid_class:
            _listed("liquid_class", transfer.liquid_class, limits.allowed_liquid_classes)
        if not 0 <= channel < limits.channels or channel % 1:
            raise Refused("worklist", f"there is no channel {plain(channel)}; use 0 to {limits.channels - 1}")

    def _find_well(self, column: str, address: str) -> Well[Vessel]:
        labware, colon, name = (part.strip() for part in address.partition(":"))
        if not colon:
            raise Refused(
                "worklist", f"found the {column} {quote(address)}; write labware:well, like plate:A1"
            )
        vessel = self._vessels[_listed(f"{column} labware", labware, self._vessels)]
        if not (well := well_named(vessel, name)):
            raise Refused(
                "worklist", f"the {column} {vessel.name} has no well {quote(name)}; use {extent(vessel)}"
            )
        return well

    def _stroke(self, well: Well[Vessel], volume: Decimal, rate: Decimal | None, height: Decimal) -> Stroke:
        depth = well.labware.grid.well_depth_mm
        if not 0 <= height <= depth:
            where = "below the bottom" if height < 0 else "above the top"
            raise Refused(
                "crash" if height < 0 else "height_limit",
                f"a height of {plain(height)} mm is {where} of {well.address} ({plain(depth)} mm deep)",
            )
        if rate is None:
            rate = min(DEFAULT_RATE, self.manifest.constraints.max_rate_uL_s)
        return Stroke(volume, rate, height)

    def _rack_for(self, transfer: Transfer) -> tuple[TipRack, deque[str]]:
        """Choose the first rack with the row's tip type or, if it names none, with a large enough tip."""
        racks = self._racks
        if transfer.tip_type:
            wanted = _listed("tip_type", transfer.tip_type, self.manifest.constraints.allowed_tip_types)
            if found := next((each for each in racks if each[0].tip_type == wanted), None):
                return found
            raise Refused("missing_tip", f"no {wanted} tip is left, after {len(self.steps)} transfers")
        if not racks:
            raise Refused("missing_tip", f"no tip is left, after {len(self.steps)} transfers")
        found = next((each for each in racks if each[0].grid.tip_capacity_uL >= transfer.volume_uL), None)
        return found or max(racks, key=lambda each: each[0].grid.tip_capacity_uL)


def clock_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    )


def _listed(what: str, name: str, names: Collection[str]) -> str:
    """The manifest's spelling of `name`. Letter case matters only where it tells two names apart."""
    if name in names:
        return name
    alike = [each for each in names if each.lower() == name.lower()]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise Refused("worklist", f"the {what} {quote(name)} could be {' or '.join(alike)}; match its case")
    raise Refused("worklist", str(unknown(what, name, names)))
