"""The typed state that a model declares, which bench files and tests may read and set directly."""

import copy
import math
import sys
from collections.abc import Callable, Sequence
from inspect import isgeneratorfunction
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast, overload

from virtual_bus.errors import BenchError, quote, unknown

T = TypeVar("T")

LARGEST_LEVEL = 1e300
"""The largest level of a signal. It is below the largest float, to leave room for arithmetic."""

NOTHING: Any = object()
"""What a value holds while a signal or its model's computation gives its level."""

_EXPECTED = {bool: "true or false", int: "a whole number", float: "a finite number", str: "a string"}
"""The types of value that can be set from outside, each as an error message names it."""
_RESOLUTION_TOLERANCE = 1e-4
"""By what share of a step a number may miss a multiple of the resolution."""


def _loaded_key(name: str) -> str:
    """The `__dict__` key of a value that no class declares. It contains a space, so no attribute has it."""
    return f"value {name}"


class Value(Generic[T]):
    """State that the model uses as a plain attribute. Its type is that of its default.

    A `measured` value belongs to the world around the device, so it outlasts a power cycle.
    """

    def __init__(
        self,
        default: T,
        *,
        unit: str | None = None,
        minimum: float = -math.inf,
        maximum: float = math.inf,
        resolution: float | None = None,
        choices: Sequence[T] = (),
        measured: bool = False,
        name: str = "",
    ) -> None:
        self._default = default
        self.type: type = type(default)
        self.unit = unit
        self.minimum = minimum
        self.maximum = maximum
        self.resolution = resolution
        self.choices = tuple(choices)
        self.measured = measured
        self.name = name
        self.attribute = ""
        """The name under which a class declares the value. It is empty for a value that a loader made."""
        self.key = _loaded_key(name)
        """The key of a held level in a device's `__dict__`. For a value that a class declares, it is the
        attribute's name, so a model reads and writes a held level as fast as any plain attribute."""
        self.compute: Callable[[Any], T] | None = None
        self.waveform: Callable[[Any], Any] | None = None
        """If a computed value is a known function of time, this gives its `Waveform` on a device."""

    @staticmethod
    def computed(kind: type[T], *, unit: str | None = None) -> Callable[[Callable[[Any], T]], "Value[T]"]:
        """Decorates a method that computes a measured value. Setting the value overrides the method."""

        def declare(compute: Callable[[Any], T]) -> Value[T]:
            value = Value(kind(), unit=unit, measured=True)
            if isgeneratorfunction(compute):
                raise TypeError(f"{compute.__qualname__} yields, but a computed value cannot take time")
            value.compute = compute
            return value

        return declare

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute = self.key = attribute
        self.name = self.name or attribute

    def named(self, name: str) -> Self:
        """A copy under another name, for a loader that makes several values from one."""
        value = copy.copy(self)
        value.name = name
        value.key = _loaded_key(name)
        return value

    @overload
    def __get__(self, device: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, device: object, owner: type | None = None) -> T: ...
    def __get__(self, device: Any, owner: type | None = None) -> Any:
        """Return the level of a value that a signal or the model's computation gives.

        `Value` has no `__set__` at run time, so Python finds a level that is held in the device's `__dict__`
        first, and does not call this method.
        """
        if device is None:
            return self
        if cell := device.value_cells.get(self):
            return cell.reader.level(cell)
        # An option has no cell in the store, and no value has one yet while `__init__` runs.
        return self.compute(device) if self.compute else self.default

    if TYPE_CHECKING:

        def __set__(self, device: Any, level: T) -> None: ...

    def read(self, device: Any) -> T:
        """The value's level on this device now."""
        level: T = device.__dict__.get(self.key, NOTHING)
        return self.__get__(device) if level is NOTHING else level

    def write(self, device: Any, level: T) -> None:
        """Hold the value at this level, unchecked, as an assignment by the model does."""
        device.__dict__[self.key] = level

    @property
    def default(self) -> T:
        """The default level. A list or a table is copied, so that no device's changes reach later devices."""
        return self._default if self.settable else copy.deepcopy(self._default)

    @property
    def numeric(self) -> bool:
        return self.type in (int, float)

    @property
    def settable(self) -> bool:
        return self.type in _EXPECTED

    def check(self, found: Any) -> T:
        """Return `found` as this value's type. Nothing is rounded or clamped."""
        if not self.settable:
            raise BenchError("this value can only be read")
        if self.numeric and isinstance(found, int | float) and not isinstance(found, bool):
            is_finite = abs(found) <= sys.float_info.max  # `math.isfinite` raises on a huge integer.
            if not is_finite or (self.type is int and found != int(found)):
                raise BenchError(f"expected {_EXPECTED[self.type]}, found {quote(found)}")
            self.check_range(found)
            self._check_resolution(found)
            found = self.type(found)
        if type(found) is not self.type:
            raise BenchError(f"expected {_EXPECTED[self.type]}, found {quote(found)}")
        if self.choices and found not in self.choices:
            raise unknown("choice", str(found), map(str, self.choices))
        return cast(T, found)

    def check_range(self, number: float) -> None:
        if not self.minimum <= number <= self.maximum:
            span = f"{self.minimum:.15g} to {self.maximum:.15g} {self.unit or ''}"
            raise BenchError(f"{number:.15g} is outside {span.rstrip()}")

    def _check_resolution(self, number: float) -> None:
        step = self.resolution
        # The two ulps allow for the rounding of a number that is very large beside the step.
        if step and abs(math.remainder(number, step)) > step * _RESOLUTION_TOLERANCE + 2 * math.ulp(number):
            nearest = round(number / step) * step
            raise BenchError(f"{number} is not a multiple of {step} (the nearest is {nearest:.15g})")

    def nearest(self, sample: Any) -> Any:
        """Return what a sensor would make of a sample: it saturates, and has a finite resolution."""
        if not self.numeric:
            return sample
        sample = min(max(sample, self.minimum, -LARGEST_LEVEL), self.maximum, LARGEST_LEVEL)
        if self.resolution:
            # Fifteen digits drop the error of binary fractions, so that 3 steps of 0.1 read 0.3.
            sample = float(f"{sample - math.remainder(sample, self.resolution):.15g}")
        return round(sample) if self.type is int else float(sample)


class Option(Value[T]):
    """A choice about the model, made once in the bench file's `options`."""
