"""A descriptor's parameters as a model's values, and what all described devices share."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypeVar, cast

from otdp_host import Descriptor
from otdp_host.descriptor.parameter import Parameter
from otdp_host.shapes import MAX_INTEGER
from sims.described import strings
from virtual_bus import Option, Value
from virtual_bus.errors import BenchError, quote
from virtual_bus.model.device import Device

D = TypeVar("D", bound=Device)


class Described(Value[Any]):
    """A parameter's value. It starts as plain as it can be: zero, false or the first choice."""

    def __init__(
        self, parameter: Parameter, span: tuple[float, float] | None = None, step: float | None = None
    ) -> None:
        widest = MAX_INTEGER if parameter.type == "int" else math.inf
        low, high = span or parameter.range or (-widest, widest)
        super().__init__(
            _plainest(parameter, low, high),
            unit=parameter.unit,
            minimum=low,
            maximum=high,
            resolution=step,
            choices=parameter.enum_values or (),
            measured=parameter.access == "ro",
            name=parameter.name,
        )
        self.parameter = parameter
        self.leaders: list[Described] = []
        """The parameters whose writes the descriptor verifies by reading this one."""

    def check(self, found: Any) -> Any:
        checked = super().check(found)
        if self.parameter.type == "string" and (problem := self.parameter.problem(checked)):
            raise BenchError(problem)
        return checked

    def follow(self, leader: "Described") -> None:
        self.leaders.append(leader)
        if self.parameter.access == "ro":
            self.compute = self._led

    def _led(self, device: "Settable") -> Any:
        leader = device.last_written.get(self.name, self.leaders[0])
        return self._nearest(getattr(device, leader.attribute))


def _plainest(parameter: Parameter, low: float, high: float) -> Any:
    if parameter.numeric:
        nearest_zero = min(max(0, low), high)
        return int(nearest_zero) if parameter.type == "int" else float(nearest_zero)
    if parameter.type == "string":
        return next(strings.examples(parameter), "")
    return parameter.enum_values[0] if parameter.enum_values else False


class Settable(Device):
    """A device that can be written to, and that reports its own identity."""

    described: ClassVar[Mapping[str, Described]]

    serial = Option("SIM000")
    firmware = Option("0")

    def start(self) -> None:
        self.last_written: dict[str, Described] = {}

    def store(self, value: Described, wanted: Any) -> None:
        if self.fault("ignore_write"):
            return
        setattr(self, value.attribute, wanted)
        for target in self.described.values():
            if value in target.leaders:
                self.last_written[target.name] = value
                if not target.compute:
                    setattr(self, target.attribute, target._nearest(wanted))

    def restore_settings(self) -> None:
        for value in self.described.values():
            if not value.measured:
                setattr(self, value.attribute, value.default)


def settable_model(
    base: type[D], descriptor: Descriptor, values: Mapping[str, Described], **members: object
) -> type[D]:
    """`values` has an entry for each parameter. Two that are one thing on the wire share their value."""
    for parameter in descriptor.parameters:
        name = parameter.write_policy and parameter.write_policy.verification_parameter
        if name and values[name] is not values[parameter.name]:
            values[name].follow(values[parameter.name])
    if listed := descriptor.identity.supported_firmware:
        members["firmware"] = Option(listed[0])
    return model(base, descriptor, values.values(), described=values, **members)


def model(base: type[D], descriptor: Descriptor, values: Iterable[Value[Any]], **members: object) -> type[D]:
    # The prefix keeps a parameter that is called `status` or `send` clear of the device's own members.
    members |= {f"parameter_{value.name}": value for value in values}
    members |= {"default_name": descriptor.transport.connection_key, "__doc__": descriptor.description}
    return cast(type[D], type(base.__name__, (base,), members))


def defaults_taken(model: type[Device]) -> str:
    def told(value: Value[Any]) -> str:
        if isinstance(value, Described) and value.compute:
            return f"{value.name} follows {' and '.join(leader.name for leader in value.leaders)}"
        return f"{value.name} = {quote(value.default)}"

    return ", ".join(map(told, [*model._values.values(), *model._options.values()]))
