"""A descriptor's parameters as a model's values, and the code that devices made from descriptors share."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from otdp_host import Descriptor
from otdp_host.descriptor.parameter import Parameter
from otdp_host.shapes import MAX_INTEGER
from sims.sources.descriptor import strings
from virtual_bus import Option, Value
from virtual_bus.errors import BenchError, quote
from virtual_bus.model.device import Device
from virtual_bus.model.spec import DeviceSpec


class Described(Value[Any]):
    """The model's value for one parameter of a descriptor.

    Its default is the plainest level that the parameter allows, such as zero, false or the first choice.
    """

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
        """The parameters that this value follows: those whose writes are verified by reading this value."""

    def check(self, found: Any) -> Any:
        checked = super().check(found)
        if self.parameter.type == "string" and (problem := self.parameter.problem(checked)):
            raise BenchError(problem)
        return checked

    def follow(self, leader: "Described") -> None:
        """Make this value show what is written to `leader`.

        A read-only value is computed from its leader. Any other value gets a copy in `Settable.store`.
        """
        self.leaders.append(leader)
        if self.parameter.access == "ro":
            self.compute = self._level_of_leader

    def _level_of_leader(self, device: "Settable") -> Any:
        leader = device.last_written.get(self.name, self.leaders[0])
        return self.nearest(leader.read(device))


def _plainest(parameter: Parameter, low: float, high: float) -> Any:
    if parameter.numeric:
        nearest_zero = min(max(0, low), high)
        return int(nearest_zero) if parameter.type == "int" else float(nearest_zero)
    if parameter.type == "string":
        return next(strings.examples(parameter), "")
    return parameter.enum_values[0] if parameter.enum_values else False


class Settable(Device):
    """A device that can be written to, and that reports its own identity."""

    serial = Option("SIM000")
    firmware = Option("0")

    def __init__(self, descriptor: Descriptor, described: Mapping[str, Described]) -> None:
        super().__init__()
        self.descriptor = descriptor
        self.described = described
        self.last_written: dict[str, Described] = {}
        """Maps the name of a value that follows others to whichever of its leaders was written last."""

    def store(self, value: Described, wanted: Any) -> None:
        """Carry out a client's write, and pass it on to the values that follow `value`."""
        if self.fault("ignore_write"):
            return
        value.write(self, wanted)
        for target in self.described.values():
            if value in target.leaders:
                self.last_written[target.name] = value
                if not target.compute:
                    target.write(self, target.nearest(wanted))

    def restore_settings(self) -> None:
        for value in self.described.values():
            if not value.measured:
                value.write(self, value.default)


def settable_spec(
    model: type[Settable], descriptor: Descriptor, values: Mapping[str, Described], *arguments: object
) -> DeviceSpec:
    """Build the spec, and make each readback value follow the parameter that it verifies.

    `values` has an entry for each parameter. Parameters with the same command or field share one value.
    """
    for parameter in descriptor.parameters:
        name = parameter.write_policy and parameter.write_policy.verification_parameter
        if name and values[name] is not values[parameter.name]:
            values[name].follow(values[parameter.name])
    spec = described_spec(model, descriptor, values.values()).with_arguments(descriptor, values, *arguments)
    if listed := descriptor.identity.supported_firmware:
        spec = spec.with_options(firmware=Option(listed[0]))
    return spec


def described_spec(model: type[Device], descriptor: Descriptor, values: Iterable[Described]) -> DeviceSpec:
    """Return the model's spec with these values added, named after the descriptor's connection key."""
    return replace(model.device_spec().with_values(values), name=descriptor.transport.connection_key)


def defaults_taken(spec: DeviceSpec) -> str:
    """A line for the user that says what each value and option starts as."""

    def told(value: Value[Any]) -> str:
        if isinstance(value, Described) and value.compute:
            return f"{value.name} follows {' and '.join(leader.name for leader in value.leaders)}"
        return f"{value.name} = {quote(value.default)}"

    return ", ".join(map(told, [*spec.values.values(), *spec.options.values()]))
