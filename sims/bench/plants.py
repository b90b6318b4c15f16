"""Gives a plant the values that its settings name, and keeps plants off links.

A plant is a device that stands for what the instruments act on and measure, such as an oven. It has no link,
and has whichever values the user gives it.
"""

from collections.abc import Mapping
from typing import Any

from sims.bench.config import DeviceConfig
from virtual_bus.errors import BenchError, place, quote
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.values import Value

_MOST_VALUES = 10_000
"""How many values one plant can be given."""
_LONGEST_NAME = 200


def with_given_values(
    spec: DeviceSpec, settings: Mapping[str, Any], devices: Mapping[str, DeviceConfig]
) -> DeviceSpec:
    """Declare a value for each key of `settings`, if the model takes any value, as a plant does.

    `devices` are all the bench's devices. A setting that follows another device's value takes its type.
    """
    if not spec.takes_any_value:
        return spec
    if len(settings) > _MOST_VALUES:
        raise BenchError(f"a plant has at most {_MOST_VALUES} values; split it into several plants")
    values = []
    for name, setting in settings.items():
        if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
            raise BenchError(f"{quote(name)} cannot name a value; use 1 to {_LONGEST_NAME} characters")
        with place(name):
            values.append(_value_for(name, setting, devices))
    return spec.with_values(values)


def refuse_wiring(name: str, device: DeviceConfig) -> None:
    """Raise if a device that has no link was given anything that needs one."""
    for key, given in (("link", device.link), ("bus", device.bus), ("known_as", device.known_as)):
        if given:
            raise BenchError(
                f'{device.where}: {name} is a plant, which has no link, so it takes no "{key}"; '
                "a program reaches it through an instrument whose value follows it"
            )


def _value_for(name: str, setting: Any, devices: Mapping[str, DeviceConfig]) -> Value[Any]:
    match setting:
        case bool() | str():
            return Value(setting, measured=True, name=name)
        case int() | float():
            return Value(Value(0.0).check(setting), measured=True, name=name)
        case Mapping():
            like = _example_of(setting, devices)
            if like.type in (bool, str):
                return Value(like.default, choices=like.choices, measured=True, name=name)
            return Value(0.0, measured=True, name=name)
    raise BenchError(f"expected a number, true or false, a string or a signal, found {quote(setting)}")


def _example_of(setting: Any, devices: Mapping[str, DeviceConfig]) -> Value[Any]:
    """A value of the type that a signal gives. A mistake in the signal is left for the store to report."""
    followed = set()
    while True:
        match setting:
            case bool(level) | str(level):
                return Value(type(level)())
            case {"signal": "constant", "value": level} | {"signal": "steps", "steps": [[_, level], *_]}:
                setting = level
            case {"signal": "follow", "source": str(source)} if source not in followed:
                followed.add(source)
                owner, _, name = source.partition(".")
                if not (device := devices.get(owner)):
                    return Value(0.0)
                if name in device.spec.values:
                    return device.spec.values[name]
                setting = device.values.get(name)
            case _:
                return Value(0.0)
