"""Liquid in a well or a tip: an exact volume, and the share in it of each starting well's liquid."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

MOST_ORIGINS = 384
"""Later arrivals in a well count as `OTHER`. That bounds the cost of a transfer, however much is pooled."""
OTHER = "other"


class Liquid(NamedTuple):
    """It is always well mixed, and never changed: portions of it have their lists in common."""

    volume: Decimal
    origins: Sequence[str]
    """The addresses of the wells where it started, sorted."""
    shares: Sequence[float]

    def split(self, volume: Decimal) -> tuple["Liquid", "Liquid"]:
        """Up to `volume` of it, and the rest."""
        if volume >= self.volume:
            return self, NOTHING
        return Liquid(volume, *self[1:]), Liquid(self.volume - volume, *self[1:])

    def mixed_with(self, added: "Liquid") -> "Liquid":
        if not (self.volume and added.volume):
            return added if added.volume else self
        volume = self.volume + added.volume
        old, new = float(self.volume / volume), float(added.volume / volume)
        if self.origins == added.origins:  # Where long worklists end up, and several times as quick.
            shares = [
                mine * old + theirs * new for mine, theirs in zip(self.shares, added.shares, strict=True)
            ]
            return Liquid(volume, self.origins, shares)
        mixed = {origin: share * old for origin, share in zip(self.origins, self.shares, strict=True)}
        for origin, share in zip(added.origins, added.shares, strict=True):
            name = origin if origin in mixed or len(mixed) < MOST_ORIGINS else OTHER
            mixed[name] = mixed.get(name, 0.0) + share * new
        origins = sorted(mixed)
        return Liquid(volume, origins, [mixed[origin] for origin in origins])

    def contents(self) -> dict[str, float]:
        """Microlitres of each origin, to the twelve digits that repeated mixing leaves sound."""
        volume, parts = float(self.volume), zip(self.origins, self.shares, strict=True)
        return {origin: float(f"{share * volume:.12g}") for origin, share in parts}


NOTHING = Liquid(Decimal(0), [], [])
