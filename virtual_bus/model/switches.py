"""Finds the time at which a calculation first takes another branch. Times are nanoseconds."""

from collections.abc import Callable

from virtual_bus.model.branches import Branch

BranchesAt = Callable[[float], list[Branch]]
"""Gives the branches that are taken at a time."""

_CLOSER_LOOKS = 4
"""How many times `brief_switch` refines its guess at when a branch comes closest to changing."""


def first_switch(branches: BranchesAt, start: float, end: float, precision: float) -> float | None:
    """The first time at which the branches differ from those at `start`, or None if they stay the same."""
    if end <= start:
        return None
    search = _Search(branches, start, precision)
    switch = None
    if search.has_switched(end):
        end, switch = search.narrow(end)
    # The branches are the same at `start` and `end`, but a threshold may be passed and left in between.
    if end - start > precision and (passed := search.brief_switch(end)) is not None:
        _, switch = search.narrow(passed)
    return switch


class _Search:
    def __init__(self, branches: BranchesAt, start: float, precision: float) -> None:
        self._branches = branches
        self._start = start
        self._precision = precision
        self._found = {start: branches(start)}
        self._first_sides = [branch.side for branch in self._found[start]]

    def has_switched(self, ns: float) -> bool:
        found = self._found[ns] = self._branches(ns)
        return [branch.side for branch in found] != self._first_sides

    def narrow(self, switched: float) -> tuple[float, float]:
        """Bisect up to a time with other branches. Return the times just before and just after the switch."""
        before, after = self._start, switched
        while after - before > self._precision:
            middle = (before + after) / 2
            before, after = (before, middle) if self.has_switched(middle) else (middle, after)
        return before, after

    def brief_switch(self, end: float) -> float | None:
        """A time before `end` with other branches. It is sought where each margin is least."""
        start, middle = self._start, (self._start + end) / 2
        if self.has_switched(middle):
            return middle
        for index in range(len(self._first_sides)):
            points = {ns: self._found[ns][index].margin for ns in (start, middle, end)}
            for _ in range(_CLOSER_LOOKS):
                lowest = _lowest_point(points)
                if lowest is None or lowest in points or not start < lowest < end:
                    break
                if self.has_switched(lowest):
                    return lowest
                del points[max(points, key=points.__getitem__)]
                points[lowest] = self._found[lowest][index].margin
        return None


def _lowest_point(points: dict[float, float]) -> float | None:
    """Where the parabola through three points is lowest, or None if it has no lowest point."""
    (first, at_first), (second, at_second), (third, at_third) = points.items()
    slope = (at_second - at_first) / (second - first)
    curvature = ((at_third - at_second) / (third - second) - slope) / (third - first)
    return (first + second - slope / curvature) / 2 if curvature > 0 else None
