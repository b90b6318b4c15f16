"""The faults of an ECU. Each can be aimed at one service, and is carried out by the ECU's model."""

from contextlib import suppress

from pydantic import Field, PositiveInt, field_validator

from sims.protocols.isotp import frames
from sims.protocols.uds.codes import Nrc, Sid
from virtual_bus.errors import unknown
from virtual_bus.faults.base import Milliseconds
from virtual_bus.faults.messages import Declared
from virtual_bus.model.events import Message
from virtual_bus.model.frames import CanFrame


class ServiceFault(Declared):
    service: int | str | None = None
    """The number or the name of the only service on which the fault acts."""

    @field_validator("service")
    @classmethod
    def _exists(cls, given: int | str | None) -> int | str | None:
        if given is not None and not 0 <= _number_of(given) <= 0xFF:
            raise ValueError(f"expected one byte, such as 0x22, found {given}")
        return given

    def aims_at(self, subject: Message | None) -> bool:
        """Whether the fault applies to a request. `subject` is the frame with which the request began."""
        is_wanted = self.service is None or _service_in(subject) == _number_of(self.service)
        return is_wanted and super().aims_at(subject)


class Refusing(ServiceFault):
    code: int = Field(int(Nrc.CONDITIONS_NOT_CORRECT), ge=1, le=0xFF)


class Pending(ServiceFault):
    ms: Milliseconds = 1000


class FrameFault(ServiceFault):
    frame: PositiveInt = 1
    """The consecutive frame that the fault acts on, counted from 1, or the last if a response has fewer."""


CLASSES = {
    "negative_response": Refusing,
    "response_pending": Pending,
    "no_response": ServiceFault,
    "lost_consecutive_frame": FrameFault,
    "wrong_sequence_number": FrameFault,
    "no_flow_control": ServiceFault,
    "buffer_overflow": ServiceFault,
}


def _number_of(service: int | str) -> int:
    if isinstance(service, int):
        return service
    if service.lower().startswith("0x"):
        return int(service, 16)
    for known in Sid:
        if known.name.lower() == service.replace("_", "").lower():
            return known
    raise unknown("service", service, Sid.__members__)


def _service_in(subject: Message | None) -> int | None:
    if isinstance(subject, CanFrame):
        with suppress(frames.Malformed):
            if isinstance(frame := frames.parse(subject.data), frames.Single | frames.First):
                return frame.data[0]
    return None
