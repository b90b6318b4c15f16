"""Presents a DBC signal, which is a field of a CAN message, as one of a device's values.

The value only ever holds a level that the field's bits can carry. In this file "signal" always means a DBC
signal, and never one of the simulator's driving signals, such as a sine.
"""

import math
import re
import sys
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from cantools.database import Message, Signal

from sims.sources.dbc.bits import Bits
from virtual_bus.errors import BenchError, quote, unknown
from virtual_bus.model.values import Value

Level = float | str
"""A number in physical units, or the name of a choice."""

_LARGEST_FLOATS = {16: 65504.0, 32: 3.4028234663852886e38, 64: sys.float_info.max}
"""The largest finite float of each number of bits."""
_RANGE_TOLERANCE = 1e-5
"""A DBC's limits are often rounded, so they may exceed what the bits can carry by this fraction."""


def raw_range(signal: Signal) -> tuple[float, float]:
    if signal.is_float:
        largest = _LARGEST_FLOATS[signal.length]
        return -largest, largest
    lowest = -(1 << (signal.length - 1)) if signal.is_signed else 0
    return lowest, lowest + (1 << signal.length) - 1


def _decimal_places(number: float) -> int:
    return -int(Decimal(str(number)).as_tuple().exponent)


def _is_enumeration(signal: Signal, names: dict[int, str]) -> bool:
    """Whether the signal is an enumeration, rather than a quantity with names for a few special levels.

    If the lowest named raw number is above 1, the names only mark such levels, as 255 marks "not available".
    """
    is_plain_number = not signal.unit and signal.scale == 1 and signal.offset == 0
    return is_plain_number and len(names) > 1 and min(names) <= 1


class SignalValue(Value[Any]):
    """This value holds the level of one DBC signal.

    An enumeration reads as a name, and any other signal as a number. Both kinds can be set by name or by
    number.
    """

    def __init__(self, message: Message, signal: Signal, start: float, frame_size: int) -> None:
        self.message = message
        self.signal = signal
        self.bits = Bits(signal, frame_size)
        self.pages: Sequence[int] = ()
        """For a multiplexer, the raw numbers that select a page."""
        self._last: tuple[Level | None, float] = None, 0
        """The level converted last, and its raw number. They are cached, as most levels rarely change."""

        self._whole = not signal.is_float and signal.scale % 1 == 0 and signal.offset % 1 == 0
        """Whether every level is an integer."""
        self._scale = int(signal.scale) if self._whole else signal.scale
        self._offset = int(signal.offset) if self._whole else signal.offset
        self._decimals = max(_decimal_places(self._scale), _decimal_places(self._offset))
        self._lowest_raw, self._highest_raw = raw_range(signal)

        names = {
            raw if signal.is_float else round(raw): str(name)  # ARXML may give a whole number as a float.
            for raw, name in (signal.choices or {}).items()
            if self._lowest_raw <= raw <= self._highest_raw
        }
        enumerated = _is_enumeration(signal, names)
        uses = Counter(names.values())
        self._raws = {name: raw for raw, name in reversed(names.items())}
        """The raw number for each name. A name that is used twice stands for its first raw number."""
        self._names = {raw: name for raw, name in names.items() if enumerated and uses[name] == 1}
        """The name that each raw number reads as. A name used twice is left out, as it would be ambiguous."""

        carried = sorted([self._number(self._lowest_raw), self._number(self._highest_raw)])
        limits = self._stated_limits(*carried)
        self.has_impossible_range = limits is None
        low, high = limits or carried
        super().__init__(
            self.level(start),
            unit=signal.unit,
            minimum=low,
            maximum=high,
            choices=list(self._raws) if enumerated else (),
            name=f"{message.name}.{signal.name}",
        )
        if enumerated:
            self.type = str
        else:
            self.type = int if self._whole else float

    def _stated_limits(self, low: float, high: float) -> tuple[float, float] | None:
        """Narrow what the bits can carry to the DBC's stated range. Return None if the bits contradict it."""
        least, most = self.signal.minimum, self.signal.maximum
        if least is None or most is None or least == most == 0:
            return low, high
        slack = max(abs(self._scale), _RANGE_TOLERANCE * max(abs(low), abs(high)))
        if least < low - slack or most > high + slack or max(low, least) > min(high, most):
            return None
        return max(low, least), min(high, most)

    @property
    def every_raw(self) -> range:
        return range(int(self._lowest_raw), int(self._highest_raw) + 1)

    @cached_property
    def counted(self) -> range:
        """The raw numbers that the signal goes through as a rolling counter."""
        low, high = sorted(int(self.raw(limit)) for limit in (self.minimum, self.maximum))
        return range(low, high + 1)

    def _number(self, raw: float) -> float:
        number = raw * self._scale + self._offset
        return float(number) if self.signal.is_float else round(number, self._decimals)

    def level(self, raw: Any) -> Level:
        return self._names[raw] if raw in self._names else self._number(raw)

    def raw(self, level: Level) -> Any:
        last_level, raw = self._last
        if level is not last_level:
            raw = self._convert(level)
            self._last = level, raw
        return raw

    def _convert(self, level: Level) -> float:
        if isinstance(level, str):
            return self._raws[level]
        if self._whole and isinstance(level, int):
            # This rounds to the nearest step in integers. A float would lose the low bits of a 64-bit signal.
            raw: float = (2 * (level - self._offset) + self._scale) // (2 * self._scale)
        else:
            raw = (level - self._offset) / self._scale
        raw = min(max(raw, self._lowest_raw), self._highest_raw)
        return raw if self.signal.is_float else round(raw)

    def check(self, found: Any) -> Level:
        """Check a setting. A number is rounded to the nearest step, since few factors in a DBC are round."""
        if isinstance(found, str) and found not in self._raws and re.fullmatch("-?[0-9]{1,20}", found):
            found = int(found)  # For an enumeration, the command line gives even a number as text.
        if isinstance(found, str) and self._raws:
            if found not in self._raws:
                raise unknown("choice", found, self._raws)
        elif not isinstance(found, int | float) or not abs(found) <= sys.float_info.max:
            raise BenchError(f"expected a finite number, found {quote(found)}")
        # A number that has a name, such as 255 for "not available", is allowed outside the range.
        elif not any(math.isclose(found, self._number(raw)) for raw in self._raws.values()):
            self.check_range(found)
        raw = self.raw(found)
        if self.pages and raw not in self.pages:
            pages = ", ".join(map(str, self.pages))
            raise BenchError(f"{quote(found)} selects nothing; this multiplexer takes {pages}")
        return self.level(raw)

    def nearest(self, sample: Any) -> Level:
        """Return the level closest to `sample` that this DBC signal can carry."""
        if isinstance(sample, str):
            return self.check(sample)
        if math.isnan(sample):  # This value may follow a float DBC signal, which a client can send as NaN.
            sample = 0
        raw = self.raw(min(max(sample, self.minimum), self.maximum))
        if self.pages:
            return self.level(min(self.pages, key=lambda page: abs(page - raw)))
        return self.level(raw)
