"""The searches of a network analyser's markers. `x` is the stimulus, and `y` the response."""

import numpy as np

from virtual_bus.model.waveforms import Array


def crossings(x: Array, y: Array, level: float, transition: str = "BOTH") -> Array:
    """Where the straight lines between the points pass a level: POSitive, NEGative or BOTH ways."""
    before, after = y[:-1] - level, y[1:] - level
    rises, falls = (before < 0) & (after >= 0), (before > 0) & (after <= 0)
    found = np.flatnonzero({"POSitive": rises, "NEGative": falls, "BOTH": rises | falls}[transition])
    return np.asarray(x[found] + np.diff(x)[found] * before[found] / (before[found] - after[found]))


def peaks(y: Array, excursion: float) -> list[int]:
    """The indexes of the trace's peaks.

    On each side of a peak, the trace must fall by at least `excursion` before it rises above that peak.
    """

    def fall(side: Array) -> float:
        higher = np.flatnonzero(side > side[0])
        return float(side[0] - side[: higher[0] if len(higher) else None].min())

    tops = np.flatnonzero((y[1:-1] > y[:-2]) & (y[1:-1] >= y[2:])) + 1
    return [int(top) for top in tops if min(fall(y[top:]), fall(y[top::-1])) >= excursion]


def nearest(places: Array, here: float, side: str) -> float | None:
    """The place that is closest to `here`, on the side "L" or "R", or on either for any other `side`."""
    if side in ("L", "R"):
        places = places[places < here] if side == "L" else places[places > here]
    return float(places[np.argmin(abs(places - here))]) if len(places) else None
