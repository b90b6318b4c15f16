"""An SMU's ranges: how they follow its levels, which settings they rule out, and how they limit output."""

import math
from functools import cached_property
from typing import Any

from sims.instruments.base import tidy
from sims.instruments.smu_errors import Code, SmuError
from sims.instruments.smu_settings import SmuSettings
from sims.protocols.scpi import ScpiError, data
from virtual_bus import Value, command

OHMS_RANGES = tuple(tidy(2.1 * 10**decade) for decade in range(1, 9))


def holding(tops: tuple[float, ...], level: float) -> float:
    """The full scale of the lowest range that holds a level, or else that of the highest."""
    return next((top for top in tops if top >= abs(level)), tops[-1])


class Quantity:
    """The settings of voltage, or those of current, with the full scale of each range."""

    def __init__(self, model: type[SmuSettings], name: str, tops: tuple[float, ...]) -> None:
        self.tops = tops
        self.level: Value[float] = model.declared_value(f"source_{name}")
        self.source_range: Value[float] = model.declared_value(f"source_{name}_range")
        self.source_auto: Value[bool] = model.declared_value(f"source_{name}_range_auto")
        self.sense_range: Value[float] = model.declared_value(f"{name}_range")
        self.sense_auto: Value[bool] = model.declared_value(f"{name}_range_auto")
        self.compliance: Value[float] = model.declared_value(f"{name}_protection")

    def __contains__(self, value: Value[Any]) -> bool:
        return value in vars(self).values()


class Ranging(SmuSettings):
    @cached_property
    def _volts(self) -> Quantity:
        return Quantity(type(self), "voltage", (0.21, 2.1, 21.0, 210.0))

    @cached_property
    def _amps(self) -> Quantity:
        return Quantity(type(self), "current", (1.05e-6, 1.05e-5, 1.05e-4, 1.05e-3, 1.05e-2, 0.105, 1.05))

    @property
    def forced(self) -> Quantity:
        return self._volts if self.function == "VOLTage" else self._amps

    @property
    def limited(self) -> Quantity:
        """The quantity that the load decides, up to the compliance."""
        return self._amps if self.function == "VOLTage" else self._volts

    def _highest_sense_range(self, source_top: float) -> float:
        """The highest measurement range of the limited quantity, given the source's range `source_top`.

        The SMU gives 22 W at most, so it cannot be on the highest ranges of both quantities.
        """
        return self.limited.tops[-2 if source_top == self.forced.tops[-1] else -1]

    def clamp(self, source_top: float) -> float:
        """The compliance in effect: its setting, or the measurement range's full scale if that is lower."""
        limited = self.limited
        fixed_top = math.inf if limited.sense_auto.read(self) else limited.sense_range.read(self)
        return min(abs(limited.compliance.read(self)), fixed_top, self._highest_sense_range(source_top))

    def source_top(self, swept_level: float | None) -> float:
        """The full scale of the source's range, at a level of a sweep or else at the fixed level."""
        forced = self.forced
        if swept_level is None:
            if forced.source_auto.read(self):
                return holding(forced.tops, forced.level.read(self))
        elif self.source_sweep_ranging != "FIXed":
            return holding(
                forced.tops, self.sweep_peak if self.source_sweep_ranging == "BEST" else swept_level
            )
        return holding(forced.tops, forced.source_range.read(self))

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        if self.is_ohmmeter and value is type(self).function:
            raise SmuError(Code.AUTO_OHMS)
        quantity = next((each for each in (self._volts, self._amps) if value in each), None)
        if quantity:
            super().take_setting(value, self._allowed(quantity, value, setting))
        elif value is type(self).resistance_range:
            super().take_setting(value, holding(OHMS_RANGES, setting))
        else:
            super().take_setting(value, setting)

    def carry_along(self, changed: Value[Any]) -> None:
        super().carry_along(changed)
        for quantity in (self._volts, self._amps):
            if changed in quantity:
                self._follow(quantity, changed)

    def _allowed(self, quantity: Quantity, value: Value[Any], setting: Any) -> Any:
        """Refuse a setting that the other settings rule out, and round a range up to its full scale."""
        if self.is_ohmmeter and value in (quantity.level, quantity.source_range):
            raise SmuError(Code.AUTO_OHMS)
        is_fixed = not quantity.source_auto.read(self)
        if value is quantity.level and is_fixed and abs(setting) > quantity.source_range.read(self):
            raise ScpiError(-222)  # Data out of range.
        if value not in (quantity.source_range, quantity.sense_range):
            return setting
        top = holding(quantity.tops, setting)
        if value is quantity.sense_range:
            if quantity is self.forced:
                raise SmuError(Code.SOURCE_READ_BACK)
            if top > holding(quantity.tops, quantity.compliance.read(self)):
                raise SmuError(Code.COMPLIANCE_RANGE)
            if top > self._highest_sense_range(self.source_top(None)):
                raise SmuError(Code.POWER_LIMIT)
        return top

    def _follow(self, quantity: Quantity, changed: Value[Any]) -> None:
        """Bring a quantity's other settings into line with the one that has changed."""
        level = quantity.level.read(self)
        if changed in (quantity.level, quantity.source_auto) and quantity.source_auto.read(self):
            quantity.source_range.write(self, holding(quantity.tops, level))
        elif changed is quantity.source_range and abs(level) > (top := changed.read(self)):
            quantity.level.write(self, math.copysign(top, level))
            self.note(f"{quantity.level.name} was {level:g}, and its new range has lowered it to {top:g}")
        elif changed is quantity.compliance:
            highest = holding(quantity.tops, changed.read(self))
            quantity.sense_range.write(self, min(quantity.sense_range.read(self), highest))

    def _sense_range(self, quantity: Quantity, limit: str | None) -> float:
        """Answer a query for a measurement range. The forced quantity is measured on the source's range."""
        if limit:
            return float(data.limit(limit, quantity.sense_range))
        return (quantity.source_range if quantity is self.forced else quantity.sense_range).read(self)

    @command("[SENSe[1]]:VOLTage[:DC]:RANGe[:UPPer]?")
    def sensed_voltage_range(self, limit: str | None = None) -> float:
        return self._sense_range(self._volts, limit)

    @command("[SENSe[1]]:CURRent[:DC]:RANGe[:UPPer]?")
    def sensed_current_range(self, limit: str | None = None) -> float:
        return self._sense_range(self._amps, limit)
