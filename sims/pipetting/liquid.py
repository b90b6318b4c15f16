"""Liquid in a well or a tip: an exact volume, and the share in it of each starting well's liquid."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_ORIGINS = 384
"""Further origins in one well are counted as `OTHER`, which bounds the cost of a transfer."""
OTHER = "other"


class Liquid(NamedTuple):
    """A perfectly mixed liquid. It is immutable, so its portions can share `origins` and `shares`."""

    volume: Decimal
    origins: Sequence[str]
    """The addresses of the wells where it started, sorted."""
    shares: NDArray[np.float64]

    @classmethod
    def pure(cls, volume: Decimal, origin: str) -> "Liquid":
        return cls(volume, [origin], np.ones(1))

    def split(self, volume: Decimal) -> tuple["Liquid", "Liquid"]:
        """Return a portion of at most `volume`, and the remainder."""
        if volume >= self.volume:
            return self, NOTHING
        return Liquid(volume, *self[1:]), Liquid(self.volume - volume, *self[1:])

    def mixed_with(self, added: "Liquid") -> "Liquid":
        if not (self.volume and added.volume):
            return added if added.volume else self
        volume = self.volume + added.volume
        old, new = float(self.volume / volume), float(added.volume / volume)
        if self.origins == added.origins:  # A fast path, which long worklists mostly take.
            return Liquid(volume, self.origins, self.shares * old + added.shares * new)
        mine, theirs = dict(self.parts()), dict(added.parts())
        arrivals = [origin for origin in theirs if origin not in mine and origin != OTHER]
        if unnamed := arrivals[max(MOST_ORIGINS - len(mine), 0) :]:
            pooled = sum(map(theirs.pop, unnamed))
            theirs[OTHER] = theirs.get(OTHER, 0.0) + pooled
        origins = sorted(mine | theirs)
        return Liquid(volume, origins, _in_order(origins, mine) * old + _in_order(origins, theirs) * new)

    def parts(self) -> Iterator[tuple[str, float]]:
        """Each origin with its share."""
        return zip(self.origins, self.shares.tolist(), strict=True)

    def contents(self) -> dict[str, float]:
        """Microlitres of each origin, rounded to twelve digits to hide floating-point error."""
        volume = float(self.volume)
        return {origin: float(f"{share * volume:.12g}") for origin, share in self.parts()}


def _in_order(origins: Sequence[str], shares: dict[str, float]) -> NDArray[np.float64]:
    return np.fromiter(map(shares.get, origins, repeat(0.0)), float, len(origins))


NOTHING = Liquid(Decimal(0), [], np.empty(0))
