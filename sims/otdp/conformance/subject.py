"""What is under test: a descriptor's driver, and the model that stands in for its device."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

from otdp_host import Descriptor, admit, plugins
from otdp_host.admission.semantics import unsupported
from otdp_host.descriptor import Policy
from otdp_host.descriptor.parameter import Parameter
from otdp_host.profiles.invocation import policy_of
from otdp_host.results import Commissioning
from sims.bench import Bench
from sims.bench.config import BenchConfig, DeviceConfig, Source
from sims.otdp.conformance.script import Request
from sims.otdp.descriptors import built_in_model, descriptor_path
from sims.sources.descriptor.devices import spec_of
from virtual_bus import Value
from virtual_bus.errors import BenchError, place

Factory = Callable[[], plugins.Plugin]

_NUMBER = re.compile(rb"(?<=[ :=,])-?[0-9]{1,15}(?:\.[0-9]+)?")
"""Matches a number that follows a separator in a request, such as the 2.5 of `VOLT 2.5`."""
_MOST_NUMBERS = 32
_MOST_SEARCHED_EVENTS = 10_000


@dataclass
class Subject:
    descriptor: Descriptor
    folder: Path
    device: DeviceConfig
    factory: Factory | None = None
    identifies: bool = True
    """Whether opening the driver identifies the device. False if a recording lacks that exchange."""
    firmware: str | None = None
    """The firmware version that the host is told to expect, if the `firmware_policy` is "commissioned"."""
    has_hung: bool = False
    """Whether the driver has hung in an earlier session. The watchdog then interrupts it sooner."""
    adapter_file: str | None = None
    """The file that the adapter was loaded from, or None for a declarative driver or a given factory."""
    drives_inputs: bool = True
    """Whether a sine wave is put on each voltage input of the model that `device.values` does not set."""

    @classmethod
    def load(
        cls, descriptor: str | os.PathLike[str], model: Source | None = None, factory: Factory | None = None
    ) -> Self:
        """Load a driver and its model. Raise OSError, AdmissionError or BenchError if they can't be used."""
        admitted = admit(path := descriptor_path(os.fspath(descriptor)))
        with place(descriptor):
            if note := next(iter(unsupported(admitted)), None):
                raise BenchError(note.problem)
            device = _default_device(admitted) if model is None else named_device(admitted, model)
            if device.spec.is_can != (admitted.transport.type == "can"):
                raise BenchError(f"{device.label} cannot be reached over {admitted.transport.type}")
            adapter, adapter_file = admitted.integration.adapter, None
            if factory is None:
                try:
                    if adapter:
                        factory, adapter_file = plugins.load(adapter, admitted.folder)
                    plugins.create(admitted, Commissioning(), factory)
                except ValueError as error:
                    raise BenchError(str(error)) from None
        subject = cls(admitted, path.parent, device, factory, adapter_file=adapter_file)
        # A model that cannot start is refused here, before any case runs.
        subject.bench(0, "virtual").close()
        return subject

    @property
    def is_adapter(self) -> bool:
        return self.descriptor.integration.mode == "adapter"

    @property
    def recorded(self) -> bool:
        """Whether the model is a recording, which answers only recorded requests, and can replay errors."""
        return self.device.spec.replays is not None

    def policy(self, request: Request) -> Policy:
        if request.verb == "invoke":
            return policy_of(self.descriptor, request.arguments)
        return self.descriptor.policies[request.verb]

    def bench(self, seed: int, clock: str) -> Bench:
        """Make a bench of this device alone.

        A bench file's faults are left out, because they would look like failures of the driver.
        """
        name, device = self.device.spec.name, self.device
        options = {"order": "any", **device.options} if self.recorded else device.options
        values = {name: (self._inputs if self.drives_inputs else {}) | dict(device.values)}
        return Bench(
            device.spec, values=values, options={name: options}, clock=clock, seed=seed, _redirects=False
        )

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        """A different sine for each voltage input named after a channel, so that mixed-up samples show."""
        values, channels = self.device.spec.values, self.descriptor.channels_by_id
        named = [
            name for name in channels if name in values and values[name].measured and values[name].unit == "V"
        ]
        # A computed value, such as the voltage on a row of a switch matrix, is not an input. If two rows were
        # driven with different sines, closing relays could short them together.
        named = [name for name in named if not values[name].compute]
        # Each sine runs from -0.8 V to 2 V, so it has both signs. The periods are 1.3 ms, 1.7 ms and so on.
        return {
            name: {"signal": "sine", "offset": 0.6, "amplitude": 1.4, "period_s": (13 + 4 * index) / 10_000}
            for index, name in enumerate(named)
        }

    @cached_property
    def recorded_numbers(self) -> list[float]:
        """The first distinct numbers in a recording's requests, or none if the model is not a recording.

        A recording answers only the requests that it holds, so a request has a better chance of an answer if
        it uses one of these numbers.
        """
        recording = self.device.spec.replays
        found: dict[bytes, None] = {}
        if recording is None:
            return []
        for event in islice(recording.events(), _MOST_SEARCHED_EVENTS):
            if event.kind == "in" and isinstance(event.data, bytes):
                found |= dict.fromkeys(_NUMBER.findall(event.data))
        return [float(text) if b"." in text else int(text) for text in islice(found, _MOST_NUMBERS)]

    @cached_property
    def values(self) -> dict[str, Value[Any]]:
        """The model's values that match a parameter in name, type and unit.

        The checks take these as the truth about what a driver has read or written.
        """
        values = self.device.spec.values
        named = (parameter for parameter in self.descriptor.parameters if parameter.name in values)
        return {each.name: values[each.name] for each in named if _is_alike(values[each.name], each)}


def _is_alike(value: Value[Any], parameter: Parameter) -> bool:
    if parameter.numeric:
        # A descriptor writes "no unit" as "1".
        return value.numeric and (value.unit or "1") == parameter.unit
    # The model must use the descriptor's names for the choices, and not the tokens on the wire.
    if parameter.type == "enum":
        return set(parameter.enum_values or ()) <= set(value.choices)
    return value.type is (bool if parameter.type == "bool" else str)


def _default_device(descriptor: Descriptor) -> DeviceConfig:
    if model := built_in_model(descriptor):
        return named_device(descriptor, model)
    return DeviceConfig(spec_of(descriptor), "a device made from the descriptor", "", Path())


def named_device(descriptor: Descriptor, source: Source) -> DeviceConfig:
    devices, key = BenchConfig([source]).devices, descriptor.transport.connection_key
    if key not in devices and len(devices) != 1:
        raise BenchError(f'{source} has no device named "{key}", which is the connection key')
    return devices.get(key) or next(iter(devices.values()))
