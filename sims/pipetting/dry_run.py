"""Plays a worklist on the ledger, which tracks what each well and tip holds.

Like a robot, a dry run stops at the first transfer that fails, unless `--keep-going` is set.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from sims.files.sheet import SheetError
from sims.pipetting.channels import at_once
from sims.pipetting.hazards import Hazard, Refused
from sims.pipetting.labels import manifest_spelling
from sims.pipetting.ledger import ZERO, Ledger, Mix, Move, Stroke, Tip
from sims.pipetting.manifest import Manifest, TipRack, Vessel, plain
from sims.pipetting.outcome import Outcome, clock_time, counted, usage
from sims.pipetting.places import Places
from sims.pipetting.stopwatch import Stopwatch
from sims.pipetting.wells import CHANNELS, Mouths, Well, mouths, top_of
from sims.pipetting.worklist.transfers import Place, Transfer, Worklist
from virtual_bus.errors import quote
from virtual_bus.system.garbage import collection_paused

_DEFAULT_RATE = Decimal(100)
_REUSES = {"new": False, "always": False, "reuse": True, "never": True, "once": True}
"""Whether each `tip_policy` reuses the tip. `always`, `never` and `once` are Opentrons' words."""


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


class _Rack(NamedTuple):
    labware: TipRack
    unused: deque[str]
    mouths: Mouths


class DryRun:
    """One run of a worklist on a deck. Creating it does the run, and its attributes then hold the result."""

    @collection_paused()
    def __init__(self, manifest: Manifest, worklist: Worklist) -> None:
        self.manifest, self.worklist = manifest, worklist
        # A Tecan row may aspirate without dispensing, so a row is skipped only if it does neither.
        self.transfers = [each for each in worklist.transfers if each.volume_uL or each.drawn_uL]
        self.ledger = Ledger(manifest)
        self.steps: list[Step] = []
        self.failed: list[Transfer] = []
        self._stopwatch = Stopwatch(worklist, top_of(manifest.waste))
        self._places = Places(manifest, worklist)
        self._racks = [_Rack(rack, deque(rack.tips_available), mouths(rack)) for rack in manifest.tip_racks]
        self._tips_at_start = len(self.ledger.racked)
        self._held: dict[int, tuple[Tip, TipRack]] = {}
        """The tip on each channel. It is dropped only when the next row wants a new one, or at the end."""
        self._rate = min(_DEFAULT_RATE, manifest.constraints.max_rate_uL_s)
        self._allowed_name = cache(self._find_allowed_name)
        self._row_of_id: dict[str, int] = {}
        self._done_at_once = 0
        skipped = Hazard("skipped", "its volume is 0, so it is skipped", "warning")
        self.findings = [
            RowFinding(row, "", each) for row, each in (*worklist.warnings, *self._places.doubts())
        ]
        self.findings += [
            RowFinding(each.row, each.transfer_id, skipped)
            for each in worklist.transfers
            if not (each.volume_uL or each.drawn_uL)
        ]
        self._play()
        self._drop(list(self._held))
        self.findings.sort(key=lambda finding: finding.row)

    @property
    def ok(self) -> bool:
        return not self.failed

    @property
    def duration_s(self) -> float:
        return self._stopwatch.elapsed_s

    @property
    def tips_used(self) -> int:
        return self._tips_at_start - len(self.ledger.racked)

    def summary(self) -> str:
        done, total, failed = len(self.steps), len(self.transfers), len(self.failed)
        outcome = ""
        if failed and self.worklist.reading.keep_going:
            outcome = f"{failed} failed of "
        elif failed:
            outcome = f"stopped at row {self.failed[0].row}, after {done} of "
        skipped = len(self.worklist.transfers) - total
        parts = [
            f"{outcome}{counted(total, 'transfer')}",
            f"{self._done_at_once} of them on several channels at once" if self._done_at_once else "",
            f"{counted(skipped, 'row')} of 0 uL skipped" if skipped else "",
            usage(self.ledger, self.tips_used, self.duration_s),
        ]
        return ", ".join(filter(None, parts))

    def outcome(self, name: str) -> Outcome:
        """Return the result in the form that the report shows. `name` is the worklist's file name."""
        subject = f"{name}, read as {self.worklist.read_as}" if self.worklist.read_as else name
        findings = [(finding.hazard, str(finding)) for finding in self.findings]
        return Outcome(self.manifest, self.ledger, subject, self.summary(), findings, self._listing())

    def _listing(self) -> Iterator[tuple[str, str, str, str, str, str, str, str]]:
        """Yield the cells of each row of the report's table of transfers."""
        # Two transfers of one Tecan record may be equal, so they are told apart by identity.
        steps = {id(step.transfer): step for step in self.steps}
        failed = set(map(id, self.failed))
        for row in self.worklist.transfers:
            named, volume = (str(row.row), row.transfer_id), plain(row.volume_uL or row.drawn_uL or ZERO)
            if step := steps.get(id(row)):
                yield (
                    *named,
                    step.source,
                    step.destination,
                    step.tip,
                    volume,
                    clock_time(step.start_s),
                    "done",
                )
            else:
                if id(row) in failed:
                    result = "failed"
                elif volume == "0":
                    result = "skipped"
                else:
                    result = "not done"
                places = self._address("source", row.source), self._address("destination", row.destination)
                yield *named, *places, "", volume, "", result

    def _address(self, side: str, place: Place) -> str:
        """Return the deck's name for a place, or the worklist's own words if the deck has no such place."""
        try:
            well = self._places.find(side, place)
        except (Refused, SheetError):
            return str(place)
        return well.address if well else self.manifest.waste.name

    def _play(self) -> None:
        has_channels = self.manifest.constraints.channels >= CHANNELS and not self.worklist.is_acoustic
        keep_going, at = self.worklist.reading.keep_going, 0
        while at < len(self.transfers) and (keep_going or self.ok):
            self._stopwatch.run_timers(before_row=self.transfers[at].row)
            count = at_once(self._ahead(at), self._places) if has_channels else 1
            rows = self.transfers[at : at + count]
            at += count
            try:
                self._do(rows, range(count))
            except Refused as refusal:
                if count == 1 or not keep_going:
                    self._fail(rows, refusal)
                    continue
                # More than one of the rows may be at fault, so try each by itself.
                for channel, row in enumerate(rows):
                    try:
                        self._do([row], [channel])
                    except Refused as own:
                        self._fail([row], own)
        if keep_going or self.ok:
            self._stopwatch.run_timers(before_row=math.inf)

    def _ahead(self, at: int) -> list[Transfer]:
        """Return the transfers from index `at` that might go at once. They end at the next timer record."""
        rows = self.transfers[at : at + CHANNELS]
        timers = self._stopwatch.timers
        return [each for each in rows if each.row < timers[0].row] if timers else rows

    def _fail(self, rows: Sequence[Transfer], refusal: Refused) -> None:
        row, hazard = rows[refusal.channel], refusal.hazard
        if len(rows) > 1:
            together = f"rows {rows[0].row} to {rows[-1].row} go at once, so none of them is done"
            hazard = hazard._replace(message=f"{hazard.message}; {together}")
        self.failed.append(row)
        self.findings.append(RowFinding(row.row, row.transfer_id, hazard))

    def _do(self, rows: Sequence[Transfer], free_channels: Sequence[int]) -> None:
        """Make all these transfers at once, or none. A row that names no channel takes a free channel."""
        moves: list[Move] = []
        taken: dict[int, tuple[_Rack, str]] = {}
        channels, spent = [], []
        for row, free in zip(rows, free_channels, strict=True):
            channels.append(free if row.channel is None else int(row.channel))
            if not _REUSES.get(row.tip_policy.lower()):
                spent.append(channels[-1])
        self._drop(spent)
        try:
            for row, channel in zip(rows, channels, strict=True):
                moves.append(self._move(row, channel, taken))
            warnings = self.ledger.transfer(moves)
        except Refused as refusal:
            if len(moves) < len(rows):
                # Planning failed, so blame the row being planned. `refusal.channel` indexes `rows`.
                refusal.channel = len(moves)
            for rack, name in reversed(taken.values()):
                rack.unused.appendleft(name)
            raise
        for row, channel, move, hazards in zip(rows, channels, moves, warnings, strict=True):
            if channel in taken:
                self._held[channel] = move.tip, taken[channel][0].labware
            for hazard in hazards:
                self.findings.append(RowFinding(row.row, row.transfer_id, hazard))
            filled = move.destination.address if move.destination else self.manifest.waste.name
            destination = filled if row.volume_uL else ""  # A Tecan row may only aspirate.
            self.steps.append(Step(row, move.source.address, destination, move.tip.address, self.duration_s))
        if len(rows) > 1:
            self._done_at_once += len(rows)
        first_tip = next((rack.mouths.of(name) for rack, name in taken.values()), None)
        self._stopwatch.add_step(rows, moves, first_tip)

    def _move(self, row: Transfer, channel: int, taken: dict[int, tuple[_Rack, str]]) -> Move:
        """Plan one row's move. If it needs a new tip, record the rack and the tip's place in `taken`."""
        self._check_constraints(row)
        source = self._places.find("source", row.source)
        destination = self._places.find("destination", row.destination)
        assert source
        # A Tecan worklist mixes by dispensing into the well that it drew from, so only in a Tecan worklist
        # may the source and the destination be the same well.
        if destination and source.address == destination.address and not self.worklist.is_tecan:
            raise Refused("worklist", f"source and destination are both {source.address}", source.address)
        if row.mix_after and not destination:
            raise Refused("worklist", "the waste cannot be mixed; leave mix_after empty")
        drawn = row.volume_uL if row.drawn_uL is None else row.drawn_uL
        draw = self._stroke(source, drawn, row.aspiration_rate_uL_s, row.aspiration_height_mm)
        release = self._stroke(destination, row.volume_uL, row.dispense_rate_uL_s, row.dispense_height_mm)
        before = _mix(row, row.mix_before_uL) if row.mix_before else None
        after = _mix(row, row.mix_after_uL) if row.mix_after else None
        if self.worklist.is_acoustic:
            # An acoustic dispenser has no tips, so the ledger gets a nameless one that holds any volume.
            tip = Tip("", Decimal("Infinity"))
        elif channel in self._held:
            tip = self._reused(row, channel)
        else:
            load = max(
                drawn + row.air_gap_uL, before.volume if before else ZERO, after.volume if after else ZERO
            )
            rack = self._rack_for(row, load)
            name = rack.unused.popleft()
            taken[channel] = rack, name
            tip = self.ledger.racked[f"{rack.labware.name}:{name}"]
            if self._places.has_stacks:
                self._places.require_uncovered(tip.address, rack.mouths.of(name))
        return Move(tip, source, draw, destination, release, row.air_gap_uL, before, after)

    def _check_constraints(self, row: Transfer) -> None:
        channels, channel = self.manifest.constraints.channels, row.channel
        first = self._row_of_id.setdefault(row.transfer_id, row.row)
        if row.transfer_id and first != row.row:
            raise Refused("worklist", f"row {first} has the same transfer_id; give each row its own")
        if row.volume_uL < 0:
            raise Refused("volume_limit", f"a volume of {plain(row.volume_uL)} uL is below 0")
        if row.tip_policy.lower() not in _REUSES:
            raise Refused("worklist", f'found the tip_policy {quote(row.tip_policy)}; write "new" or "reuse"')
        if row.liquid_class:
            self._allowed_name("liquid_class", row.liquid_class)
        # `channel % 1` refuses a number with a fraction.
        if channel and (not 0 <= channel < channels or channel % 1):
            raise Refused("worklist", f"there is no channel {plain(channel)}; use 0 to {channels - 1}")

    def _find_allowed_name(self, column: str, name: str) -> str:
        """Return the manifest's spelling of a tip type or a liquid class, or raise Refused."""
        limits = self.manifest.constraints
        return manifest_spelling(
            column, name, limits.allowed_tip_types if column == "tip_type" else limits.allowed_liquid_classes
        )

    def _stroke(
        self, well: Well[Vessel] | None, volume: Decimal, rate: Decimal | None, height: Decimal
    ) -> Stroke:
        if self._places.has_stacks and well and volume:
            self._places.require_uncovered(well.address, well.mouth)
        if well and not 0 <= height <= well.labware.grid.well_depth_mm:
            where = "below the bottom" if height < 0 else "above the top"
            depth = well.labware.grid.well_depth_mm
            raise Refused(
                "crash" if height < 0 else "height_limit",
                f"a height of {plain(height)} mm is {where} of {well.address} ({plain(depth)} mm deep)",
                well.address,
            )
        return Stroke(volume, self._rate if rate is None else rate, height)

    # Tips

    def _reused(self, row: Transfer, channel: int) -> Tip:
        tip, rack = self._held[channel]
        if row.tip_type and self._allowed_name("tip_type", row.tip_type) != rack.tip_type:
            raise Refused(
                "worklist", f'the tip to reuse is a {rack.tip_type}, not a {row.tip_type}; write "new" here'
            )
        return tip

    def _rack_for(self, row: Transfer, load: Decimal) -> _Rack:
        """Choose the first rack with the row's tip type or, if it names none, with a large enough tip."""
        wanted = self._allowed_name("tip_type", row.tip_type) if row.tip_type else ""
        for rack in self._racks:
            labware = rack.labware
            if rack.unused and (
                labware.tip_type == wanted if wanted else labware.grid.tip_capacity_uL >= load
            ):
                return rack
        if wanted or not (racks := [rack for rack in self._racks if rack.unused]):
            kind = f"{wanted} tip".strip()
            raise Refused("missing_tip", f"no {kind} is left, after {len(self.steps)} transfers")
        # No tip is large enough. Take the largest, so that the ledger reports by how much it falls short.
        return max(racks, key=lambda rack: rack.labware.grid.tip_capacity_uL)

    def _drop(self, channels: Iterable[int]) -> None:
        if tips := [self._held.pop(channel)[0] for channel in channels if channel in self._held]:
            for tip in tips:
                self.ledger.discard(tip)
            self._stopwatch.add_drop()


def _mix(row: Transfer, volume: Decimal | None) -> Mix:
    """Return a row's mix. With no `volume`, it uses the row's volume, or less if the well can't give that."""
    return Mix(row.volume_uL, may_be_less=True) if volume is None else Mix(volume)
