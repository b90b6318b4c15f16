"""Finds the well of the deck that a worklist's source or destination means."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from operator import attrgetter

from sims.files.sheet import SheetError
from sims.pipetting.hazards import Hazard, Refused
from sims.pipetting.labels import Labels
from sims.pipetting.manifest import Manifest, Vessel, Waste
from sims.pipetting.troughs import is_trough, well_at
from sims.pipetting.wells import Point, Well, extent, well_named
from sims.pipetting.worklist.transfers import SIDES, Place, Worklist
from virtual_bus.errors import quote, unknown

_TOUCHING_MM = 1e-6
"""How far rounding may put the top of one resource above the bottom of another that stands on it."""


class Places:
    """Maps each place in a worklist to its well. Creating it raises SheetError if a place is ambiguous."""

    def __init__(self, manifest: Manifest, worklist: Worklist) -> None:
        self._labels = Labels(manifest, worklist)
        self._defaults = {side: _parse_default(getattr(worklist.reading, side)) for side in SIDES}
        self._transfers = worklist.transfers
        # An acoustic dispenser, such as an Echo, shoots drops up into a plate that lies above the source. So
        # for its worklists, no well counts as covered.
        self._raised = (
            [] if worklist.is_acoustic else [each for each in manifest.resources if each.location_mm.z]
        )
        """The resources that may cover another."""
        self.has_stacks = bool(self._raised)
        """If this is false, nothing can be covered, and a long run saves the time of `require_uncovered`."""
        self._trough_rows = dict(worklist.reading.trough_rows)
        troughs = [vessel.name for vessel in manifest.vessels if is_trough(vessel)]
        for name in self._trough_rows:
            if name and name not in troughs:
                raise SheetError(f"--trough-rows: {unknown('trough', name, troughs)}")
        self.find = cache(self._find)
        """Returns the well for one side of a transfer, or None for the waste. It may raise Refused."""
        if worklist.is_tecan:
            self._check_positions()

    def doubts(self) -> Iterator[tuple[int, Hazard]]:
        """Yield a row's number and a warning for each option or name that is overruled in choosing a well."""
        yield from self._labels.doubts()
        for side, default in self._defaults.items():
            well = default.well
            places = map(attrgetter(side), self._transfers)
            if (
                well
                and self._labels.uses_default(side)
                and all(each.well or each.positions for each in places)
            ):
                message = f"the well {quote(well)} of --{side} is not used, as every row names its own"
                yield self._transfers[0].row, Hazard("column", message, "warning")

    def require_uncovered(self, address: str, mouth: Point) -> None:
        """Refuse a well or a tip that has another resource above its opening."""
        for resource in self._raised:
            (left, right), (front, back) = resource.span("x"), resource.span("y")
            is_above = resource.location_mm.z >= mouth.z - _TOUCHING_MM
            if is_above and left < mouth.x < right and front < mouth.y < back:
                raise Refused("crash", f"{address} is covered by {resource.name}", address)

    def _check_positions(self) -> None:
        """Refuse an ambiguous Tecan position now. An invalid position fails when the run reaches its row."""
        first_rows: dict[tuple[str, Place], int] = {}
        for transfer in self._transfers:
            for side in SIDES:
                first_rows.setdefault((side, getattr(transfer, side)), transfer.row)
        for (side, place), row in first_rows.items():
            try:
                with suppress(Refused):
                    self.find(side, place)
            except SheetError as error:
                raise SheetError(f"row {row}: {error}") from None

    def _find(self, side: str, place: Place) -> Well[Vessel] | None:
        well = place.well or self._defaults[side].well.strip()
        # A cell such as `waste` that stands alone is read as a well, but it names the labware.
        if not (place.labware or place.slot) and self._labels.is_waste(well):
            labware = self._labels.on_deck(side, well)
        elif place.labware or place.slot or self._defaults[side].labware:
            labware = self._labels.labware(side, place.labware, place.slot)
        else:
            raise Refused(
                "worklist",
                f"found the {side} {quote(str(place))}; write labware:well, like plate:A1, "
                f"or add --{side} LABWARE",
            )
        if isinstance(labware, Waste):
            if side == "source":
                raise Refused("worklist", f"nothing can be drawn from the waste, {labware.name}")
            return None
        if place.positions:
            # The empty name holds the `--trough-rows` that was given for all troughs.
            rows = self._trough_rows.get(labware.name) or self._trough_rows.get("")
            return well_at(side, labware, place.positions, rows)
        if not well and labware.grid.rows == labware.grid.columns == 1:
            well = "A1"
        if not (found := well_named(labware, well)):
            raise Refused(
                "worklist", f"the {side} {labware.name} has no well {quote(well)}; use {extent(labware)}"
            )
        return found


def _parse_default(flag: str) -> Place:
    """Parse the value of `--source` or `--destination`, which is `labware` or `labware:well`."""
    labware, _, well = flag.partition(":")
    return Place(labware, well)
