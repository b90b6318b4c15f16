"""A UART JSON device with a descriptor's verbs, parameters and limits (§6.2)."""

from typing import Any, ClassVar

from otdp_host import Descriptor
from otdp_host.descriptor.connection import UartJsonSettings
from sims.described.values import Described, Settable, settable_model
from sims.protocols.uart_json import UartJsonDevice
from sims.protocols.uart_json.device import Data


class DescribedUartJson(Settable, UartJsonDevice):
    described: ClassVar[dict[str, Described]]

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
        """Each error has gone out in its own result, so none is ever waiting."""
        return {"entries": [], "more": False}

    def reset(self) -> Data:
        self.restore_settings()
        self.end_subscriptions("RESET", "The device was reset")
        return {"acknowledged": True}


def build(descriptor: Descriptor) -> type[DescribedUartJson]:
    settings, parameters = descriptor.transport.settings, descriptor.parameters
    assert isinstance(settings, UartJsonSettings)
    return settable_model(
        DescribedUartJson,
        descriptor,
        {parameter.name: Described(parameter) for parameter in parameters},
        identity=(descriptor.identity.manufacturer, descriptor.identity.model, None, None),
        verbs=descriptor.capabilities,
        readable=[parameter.name for parameter in parameters if "r" in parameter.access],
        writable=[parameter.name for parameter in parameters if "w" in parameter.access],
        max_frame_bytes=settings.max_frame_bytes,
        **dict(descriptor.stream_limits or ()),
    )
