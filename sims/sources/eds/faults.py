"""The faults of a CANopen node that take settings."""

from typing import Protocol, cast

from pydantic import Field

from sims.sources.eds.aborts import Code
from sims.sources.eds.sdo import FRAME
from virtual_bus import CanFrame
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.faults.base import ActiveFault, OneShotFault
from virtual_bus.faults.messages import Declared
from virtual_bus.model.events import Message
from virtual_bus.model.surroundings import Delivery


class SdoAbort(Declared):
    code: int = Field(Code.GENERAL_ERROR.value, ge=1, le=0xFFFF_FFFF)
    index: int | None = Field(None, ge=0, le=0xFFFF)
    subindex: int | None = Field(None, ge=0, le=0xFF)

    def aims_at(self, subject: Message | None) -> bool:
        if not isinstance(subject, CanFrame) or len(subject.data) != FRAME.size:
            return False
        _, index, subindex, _ = FRAME.unpack(subject.data)
        return self.index in (None, index) and self.subindex in (None, subindex) and super().aims_at(subject)


class _Reporter(Protocol):
    def report_emergency(self, code: int, details: bytes) -> None: ...


class Emergency(OneShotFault):
    # The default is "generic error".
    code: int = Field(0x1000, ge=1, le=0xFFFF)
    hex: str = Field("", pattern=r"^([0-9a-fA-F]{2} ?){0,5}$")

    directions = ("reply",)

    def acts_on_output(self, has_output: bool, is_reply: bool) -> bool:
        """The fault acts only on replies. Otherwise each emergency message could trigger another."""
        return self.aimed and is_reply

    def apply(self, deliveries: list[Delivery], active: ActiveFault) -> list[Delivery]:
        runner = cast(DeviceRunner, active.target)
        node = cast(_Reporter, runner.device)
        runner.timer(0, lambda: node.report_emergency(self.code, bytes.fromhex(self.hex)))
        return deliveries
