"""Decides which rows of a worklist can be done at once by an eight-channel pipette."""

from collections.abc import Sequence
from contextlib import suppress

from sims.pipetting.hazards import Refused
from sims.pipetting.manifest import Vessel
from sims.pipetting.places import Places
from sims.pipetting.wells import CHANNEL_PITCH_MM, CHANNELS, Well, pitch
from sims.pipetting.worklist.transfers import Transfer

_TOLERANCE_MM = 0.5
"""How far the spacing of two wells may differ from the spacing of two channels."""
_SETTINGS = slice(Transfer._fields.index("tip_policy"), None)
"""The fields of a transfer that say how it is done, as opposed to where and how much."""


def at_once(rows: Sequence[Transfer], places: Places) -> int:
    """Return how many rows at the start of `rows` can be done at once. The answer is at least 1.

    Rows that name no channel are for a fixed head, so there must be eight that differ only in their wells.
    Rows whose channels count up are for independent channels, so up to eight go at once, each with its own
    settings. No row may draw from a well that another fills, so that the result is the same as if the rows
    were done one at a time.
    """
    first = rows[0]
    sources: list[Well[Vessel] | None] = []
    destinations: list[Well[Vessel] | None] = []
    drawn, filled = set(), set()
    with suppress(Refused):
        for at, row in enumerate(rows[:CHANNELS]):
            if first.channel is None:
                suits = row.volume_uL == first.volume_uL and row[_SETTINGS] == first[_SETTINGS]
            else:
                suits = row.channel == first.channel + at
            # `drawn_uL` is set if a row draws more or less than it dispenses. Such a row is done alone.
            if not suits or row.drawn_uL is not None:
                break
            source, destination = (
                places.find("source", row.source),
                places.find("destination", row.destination),
            )
            if at and not (_is_next(sources[-1], source) and _is_next(destinations[-1], destination)):
                break
            drawn.add(source and source.address)
            filled.add(destination and destination.address)
            if drawn & filled:
                break
            sources.append(source)
            destinations.append(destination)
    count = len(sources)
    if first.channel is None and count < CHANNELS:
        return 1
    return max(count, 1)


def _is_next(well: Well[Vessel] | None, other: Well[Vessel] | None) -> bool:
    """Whether the next channel reaches `other` while a channel is at `well`. None stands for the waste.

    It does if `other` is one channel's pitch nearer the front, or both are the same trough or the waste.
    """
    if not (well and other):
        return well is other
    if well.address == other.address:
        # Only a trough is long enough, from front to back, for all the tips to share it.
        _, row_pitch_mm = pitch(well.labware)
        return row_pitch_mm > (CHANNELS - 1) * CHANNEL_PITCH_MM
    return (
        well.labware is other.labware
        and well.column == other.column
        and abs(well.mouth.y - other.mouth.y - CHANNEL_PITCH_MM) <= _TOLERANCE_MM
    )
