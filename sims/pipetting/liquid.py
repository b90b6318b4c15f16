"""Models the liquid in a well or a tip: an exact volume, and the share that came from each starting well."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_ORIGINS = 384
"""How many origins (starting wells) a liquid tracks. The rest count as `OTHER`, to keep mixing fast."""
OTHER = -1

Origins = NDArray[np.int32]
"""Starting wells, as sorted indexes into `Ledger.origins`. `OTHER` indexes the last entry of that list."""


class Liquid(NamedTuple):
    """A perfectly mixed liquid. It is immutable, so its portions can share `origins` and `shares`."""

    volume: Decimal
    origins: Origins
    shares: NDArray[np.float64]

    @classmethod
    def pure(cls, volume: Decimal, origin: int) -> "Liquid":
        return cls(volume, np.array([origin], np.int32), np.ones(1))

    def split(self, volume: Decimal) -> tuple["Liquid", "Liquid"]:
        """Return a portion of at most `volume`, and the remainder."""
        whole, origins, shares = self
        if volume >= whole:
            return self, NOTHING
        return Liquid(volume, origins, shares), Liquid(whole - volume, origins, shares)

    def mixed_with(self, added: "Liquid") -> "Liquid":
        if not (self.volume and added.volume):
            return added if added.volume else self
        volume, mine, theirs = self.volume + added.volume, self.origins, added.origins
        if mine is theirs and len(mine) == 1:
            return Liquid(volume, mine, self.shares)
        old, new = self.shares * float(self.volume / volume), added.shares * float(added.volume / volume)
        if mine.tobytes() == theirs.tobytes():  # A fast path, which long worklists mostly take.
            return Liquid(volume, mine, old + new)
        if len(origins := union((mine, theirs))) > MOST_ORIGINS:
            # The new origins that there is no room for are counted as OTHER.
            is_new = (theirs != OTHER) & ~is_among(theirs, mine)
            room = MOST_ORIGINS - len(mine)
            theirs = np.where(is_new & (is_new.cumsum() > room), OTHER, theirs)
            origins = union((mine, theirs))
        # Add up the shares of each origin.
        places = origins.searchsorted(np.concatenate((mine, theirs)))
        return Liquid(
            volume, origins, np.bincount(places, np.concatenate((old, new))).astype(float, copy=False)
        )

    def contents(self, names: Sequence[str]) -> dict[str, float]:
        """Return the microlitres from each origin, rounded to twelve digits to hide floating-point error."""
        parts = self.shares * float(self.volume)
        # The scale puts twelve digits before the point. The floor of 1e-200 avoids the logarithm of zero.
        scale = 10.0 ** (11 - np.floor(np.log10(np.maximum(parts, 1e-200))))
        rounded = (parts * scale).round() / scale
        return dict(zip(map(names.__getitem__, self.origins.tolist()), rounded.tolist(), strict=True))

    def describe(self, names: Sequence[str]) -> str:
        """Describe the three largest components."""
        largest = (-self.shares).argsort(kind="stable")[:3]
        parts = ", ".join(f"{self.shares[at] * 100:.4g}% {names[self.origins[at]]}" for at in largest)
        rest = len(self.shares) - len(largest)
        return f"{parts} and {rest} more" if rest else parts


def union(several: Sequence[Origins]) -> Origins:
    """Merge sorted origins without repeats. `numpy.union1d` is several times slower on short arrays."""
    joined = np.concatenate(several)
    joined.sort(kind="stable")
    is_first = np.empty(len(joined), bool)
    is_first[:1] = True
    np.not_equal(joined[1:], joined[:-1], out=is_first[1:])
    return joined[is_first]


def is_among(some: Origins, others: Origins) -> NDArray[np.bool_]:
    """Return, for each of `some`, whether it is in `others`."""
    return np.greater(others.searchsorted(some, "right"), others.searchsorted(some))


NOTHING = Liquid(Decimal(0), np.empty(0, np.int32), np.empty(0))
