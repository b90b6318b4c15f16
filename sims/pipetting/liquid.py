"""Liquid in a well or a tip: an exact volume, and the share in it of each starting well's liquid."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

MOST_ORIGINS = 384
"""Later arrivals in one well count as `other`. That bounds the cost of a transfer, however much is pooled."""


class Liquid(NamedTuple):
    volume: Decimal
    shares: Mapping[str, float]
    """By the address of the well where it started. Never changed, so portions can have it in common."""

    def split(self, volume: Decimal) -> tuple["Liquid", "Liquid"]:
        """Up to `volume` of it, and the rest. Liquid is always well mixed."""
        if volume >= self.volume:
            return self, NOTHING
        return Liquid(volume, self.shares), Liquid(self.volume - volume, self.shares)

    def mixed_with(self, added: "Liquid") -> "Liquid":
        if not (self.volume and added.volume):
            return added if added.volume else self
        volume = self.volume + added.volume
        old, new = float(self.volume / volume), float(added.volume / volume)
        shares = {origin: share * old for origin, share in self.shares.items()}
        for origin, share in added.shares.items():
            if origin in shares:
                shares[origin] += share * new
            elif len(shares) < MOST_ORIGINS:
                shares[origin] = share * new
            else:
                shares["other"] = shares.get("other", 0) + share * new
        return Liquid(volume, shares)

    def contents(self) -> dict[str, float]:
        """Microlitres of each origin, to the twelve digits that repeated mixing leaves sound."""
        volume = float(self.volume)
        return {origin: float(f"{share * volume:.12g}") for origin, share in self.shares.items()}


NOTHING = Liquid(Decimal(0), {})
