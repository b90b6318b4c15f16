"""What is under test: a descriptor's driver, and the model that stands in for its device."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from otdp_host import Descriptor, admit, plugins
from otdp_host.admission.semantics import unsupported
from otdp_host.results import Commissioning
from sims.bench import Bench
from sims.bench.models import BUILT_IN, name_of
from sims.bench.plan import DevicePlan, Plan, Source
from sims.described import model_of
from sims.descriptors import descriptor_path
from sims.files import kind_of
from virtual_bus import CanDevice, Value
from virtual_bus.errors import BenchError, place

Factory = Callable[[], plugins.Plugin]


@dataclass
class Subject:
    descriptor: Descriptor
    device: DevicePlan
    factory: Factory | None = None
    recorded: bool = False
    """The model is a recording, which knows only the requests that it has heard."""
    identifies: bool = True
    firmware: str | None = None
    """The commissioned record, for a descriptor that wants one."""
    has_hung: bool = False

    @classmethod
    def load(
        cls, descriptor: str | os.PathLike[str], model: Source | None = None, factory: Factory | None = None
    ) -> Self:
        """Raise OSError, AdmissionError or BenchError if the two can't be put on a bench."""
        admitted = admit(descriptor_path(os.fspath(descriptor)))
        with place(descriptor):
            require_runnable(admitted)
            device = _default_device(admitted) if model is None else _named_device(admitted, model)
            if issubclass(device.model, CanDevice) != (admitted.transport.type == "can"):
                raise BenchError(f"{device.label} cannot be reached over {admitted.transport.type}")
            if factory is None:
                try:
                    plugins.create(admitted, Commissioning(), None)
                except ValueError as error:
                    raise BenchError(str(error)) from None
        file = device.folder / device.label
        recorded = os.path.isfile(file) and kind_of(file) in ("recording", "vectors")
        subject = cls(admitted, device, factory, recorded)
        subject.bench(0, "virtual").close()
        return subject

    @property
    def is_adapter(self) -> bool:
        return self.descriptor.integration.mode == "adapter"

    def bench(self, seed: int, clock: str) -> Bench:
        """Only the one device. A bench file's faults stay out of it, or they would count against the driver."""
        name, device = name_of(self.device.model), self.device
        options = {"order": "any", **device.options} if self.recorded else device.options
        return Bench(
            device.model, values={name: device.values}, options={name: options}, clock=clock, seed=seed
        )

    @cached_property
    def values(self) -> dict[str, Value[Any]]:
        """The model's values that have the name, type and unit of a parameter. They are its true value."""
        found = {}
        for parameter in self.descriptor.parameters:
            value = self.device.model._values.get(parameter.name)
            if value is None or value.unit not in (parameter.unit, None if parameter.unit == "1" else "1"):
                continue
            if (
                value.numeric
                if parameter.numeric
                else value.type is (bool if parameter.type == "bool" else str)
            ):
                if not value.choices or set(parameter.enum_values or ()) <= set(value.choices):
                    found[parameter.name] = value
        return found


def require_runnable(descriptor: Descriptor) -> None:
    for note in unsupported(descriptor):
        raise BenchError(note.problem)
    if descriptor.transport.type == "spi":
        raise BenchError("there is no simulated SPI link; test this adapter on an SpiTransport of your own")


def _default_device(descriptor: Descriptor) -> DevicePlan:
    if descriptor.identity.model in BUILT_IN:
        return _named_device(descriptor, descriptor.identity.model)
    return DevicePlan(model_of(descriptor), "a device made from the descriptor", "", Path())


def _named_device(descriptor: Descriptor, source: Source) -> DevicePlan:
    devices, key = Plan([source]).devices, descriptor.transport.connection_key
    if key not in devices and len(devices) != 1:
        raise BenchError(f'{source} has no device named "{key}", which is the connection key')
    return devices.get(key) or next(iter(devices.values()))
