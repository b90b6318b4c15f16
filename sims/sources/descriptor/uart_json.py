"""A UART JSON device with a descriptor's verbs, parameters and limits (OTDP §6.2)."""

from collections.abc import Mapping
from typing import Any

from otdp_host import Descriptor
from otdp_host.descriptor.connection import UartJsonSettings
from sims.protocols.uart_json import UartJsonDevice
from sims.protocols.uart_json.device import Data
from sims.sources.descriptor.values import Described, Settable, settable_spec
from virtual_bus.model.spec import DeviceSpec


class DescribedUartJson(Settable, UartJsonDevice):
    # "Described" means built from a descriptor. `described` has the declared value of each parameter.
    def __init__(self, descriptor: Descriptor, described: Mapping[str, Described]) -> None:
        super().__init__(descriptor, described)
        settings = descriptor.transport.settings
        parameters = descriptor.parameters
        assert isinstance(settings, UartJsonSettings)
        # The two Nones are the serial number and the firmware, which `identify` takes from the options.
        self.identity = descriptor.identity.manufacturer, descriptor.identity.model, None, None
        self.verbs = descriptor.capabilities
        self.readable = [parameter.name for parameter in parameters if "r" in parameter.access]
        self.writable = [parameter.name for parameter in parameters if "w" in parameter.access]
        self.max_frame_bytes = settings.max_frame_bytes
        if limits := descriptor.stream_limits:
            self.min_interval_ms = limits.min_interval_ms
            self.max_subscriptions = limits.max_subscriptions

    def identify(self) -> Data:
        return super().identify() | {"serial": self.serial, "firmware": self.firmware}

    def write(self, parameter: str, value: Any) -> Data:
        receipt = super().write(parameter, value)
        policy = self.described[parameter].parameter.write_policy
        if policy and policy.verified and policy.verification_parameter:
            receipt |= {
                "assurance": policy.completion,
                "verification": self.read(policy.verification_parameter),
            }
        return receipt

    def get_errors(self) -> Data:
        """Report no errors, because each error has already been sent in the result of the failed request."""
        return {"entries": [], "more": False}

    def reset(self) -> Data:
        self.restore_settings()
        self.end_subscriptions("RESET", "The device was reset")
        return {"acknowledged": True}


def build(descriptor: Descriptor) -> DeviceSpec:
    values = {parameter.name: Described(parameter) for parameter in descriptor.parameters}
    return settable_spec(DescribedUartJson, descriptor, values)
