"""Keeps the values that an earlier release had, since bench files and recordings may still set them.

When the bench sets such a value, the setting is passed on to its successors: the values that have taken over
its job. If there is no successor, the setting is stored, and a warning says that it has no effect.
"""

import logging
from collections.abc import Mapping
from operator import attrgetter
from typing import Any, ClassVar, TypeVar

from sims.instruments.base import Instrument
from sims.instruments.settings import Coupled
from virtual_bus import Value

logger = logging.getLogger("otdp_sim")

T = TypeVar("T")


def _view_of(name: str, value: Value[T]) -> Value[T]:
    """Make `value` read as the device's attribute `name`."""
    value.compute = attrgetter(name)
    return value


_HIGHEST_RANGES = {
    "voltage_range": 1000.0,
    "voltage_ac_range": 1000.0,
    "current_range": 3.0,
    "current_ac_range": 3.0,
    "resistance_range": 1e8,
    "fresistance_range": 1e8,
    "capacitance_range": 1e-5,
}
"""The ranges that the meter of the earlier release started on."""


def _resolution_of(function: str, timing: str) -> Coupled:
    """A function's resolution, as a view of the value `timing`, which says how long a reading takes."""

    def write(meter: Any, resolution: float) -> dict[str, float]:
        if meter.is_set(timing):  # If the bench has set `timing` itself, a resolution does not change it.
            return {}
        return dict(meter.settings_for_resolution(function, repr(resolution), meter.full_scale(function)))

    return Coupled(1e-6, read=lambda meter: meter.resolution(function), write=write, minimum=0, maximum=1e3)


class FormerValues(Instrument):
    successors: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For each value, the values that its setting is passed on to."""

    def value_was_set(self, name: str) -> None:
        super().value_was_set(name)
        if name not in self.successors:
            return
        values = self.device_runner.values
        label, setting = values[name].name, values[name].setting
        is_view = values[name].value.compute is not None
        if not self.successors[name] and setting is not None:
            logger.warning("%s has no effect, since the product has no such setting of its own", label)
        is_initial = name in values.initial and setting is values.initial[name]
        for successor in filter(values.__contains__, self.successors[name]):
            if not is_initial or successor not in values.initial:
                values.set(successor, setting)
            elif is_view and values.initial[successor] != setting:
                logger.warning("%s gives way to %s, which the bench sets too", label, successor)
        if is_view:
            values.set(name, None)  # With no setting of its own, the former value reads as its successor.


class FormerMeterValues(FormerValues):
    successors: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "nplc": ("current_nplc", "resistance_nplc", "temperature_nplc"),
        "auto_zero": ("current_auto_zero", "resistance_auto_zero", "temperature_auto_zero"),
        "fresistance_range": ("resistance_range",),
        "fresistance_range_auto": ("resistance_range_auto",),
        "frequency_range": (),
        "temperature_range": (),
        "temperature_range_auto": (),
        "continuity_range_auto": (),
        "diode_range_auto": (),
        "capacitance_resolution": (),
        "continuity_resolution": (),
        "diode_resolution": (),
    }

    fresistance_range = _view_of("resistance_range", Value(1e3, unit="Ohm", minimum=0, maximum=1e9))
    fresistance_range_auto = _view_of("resistance_range_auto", Value(True))
    voltage_resolution = _resolution_of("VOLTage[:DC]", "nplc")
    current_resolution = _resolution_of("CURRent[:DC]", "current_nplc")
    resistance_resolution = _resolution_of("RESistance", "resistance_nplc")
    fresistance_resolution = _resolution_of("FRESistance", "resistance_nplc")
    temperature_resolution = _resolution_of("TEMPerature", "temperature_nplc")
    frequency_resolution = _resolution_of("FREQuency", "gate_time")

    # The real 34410A has one fixed range or resolution in place of each of these settings.
    frequency_range = Value(20e6, unit="Hz", minimum=0, maximum=20e6)
    temperature_range = Value(1000.0, unit="K", minimum=0, maximum=1000)
    temperature_range_auto = Value(True)
    continuity_range_auto = Value(True)
    diode_range_auto = Value(True)
    capacitance_resolution = Value(1e-6, minimum=0, maximum=1e3)
    continuity_resolution = Value(1e-6, minimum=0, maximum=1e3)
    diode_resolution = Value(1e-6, minimum=0, maximum=1e3)

    def value_was_set(self, name: str) -> None:
        """If a bench file turns autoranging off and names no range, start on one of `_HIGHEST_RANGES`."""
        values = self.device_runner.values
        span = name.removesuffix("_auto")
        if span in _HIGHEST_RANGES and values[name].setting is values.initial.get(name) is False:
            (target,) = self.successors.get(span, (span,))
            if span not in values.initial and not self.is_set(target):
                setattr(self, target, min(_HIGHEST_RANGES[span], self.declared_value(target).maximum))
        super().value_was_set(name)


class FormerScopeValues(FormerValues):
    successors: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "trigger_level": ("threshold1", "threshold2", "threshold3", "threshold4"),
    }

    trigger_level = _view_of("level_of_trigger_source", Value(0.0, unit="V", minimum=-1e6, maximum=1e6))
