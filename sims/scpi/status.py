"""The error queue (SCPI-99 vol. 2, 21.8) and the status registers (IEEE 488.2, 11)."""

from collections import deque
from dataclasses import dataclass

QUEUE_LENGTH = 32

_MESSAGES = {
    0: "No error",
    -101: "Invalid character",
    -102: "Syntax error",
    -104: "Data type error",
    -108: "Parameter not allowed",
    -109: "Missing parameter",
    -113: "Undefined header",
    -114: "Header suffix out of range",
    -123: "Exponent too large",
    -131: "Invalid suffix",
    -138: "Suffix not allowed",
    -151: "Invalid string data",
    -200: "Execution error",
    -221: "Settings conflict",
    -222: "Data out of range",
    -224: "Illegal parameter value",
    -330: "Self-test failed",
    -350: "Queue overflow",
    -363: "Input buffer overrun",
}

OPERATION_COMPLETE, QUERY_ERROR, DEVICE_ERROR, EXECUTION_ERROR, COMMAND_ERROR, POWER_ON = 1, 4, 8, 16, 32, 128
_ERROR_AVAILABLE, _QUESTIONABLE, _MESSAGE_AVAILABLE = 4, 8, 16
_EVENT_SUMMARY, _MASTER_SUMMARY, _OPERATION = 32, 64, 128


class ScpiError(Exception):
    """Raise it from a command to queue an error. Standard codes know their own message."""

    def __init__(self, code: int, message: str = "") -> None:
        self.code = code
        self.message = message or _MESSAGES.get(code, "Device-specific error")

    def __str__(self) -> str:
        return '{},"{}"'.format(self.code, self.message.replace('"', '""'))

    @property
    def event(self) -> int:
        """Its bit in the standard event register."""
        return {1: COMMAND_ERROR, 2: EXECUTION_ERROR, 4: QUERY_ERROR}.get(-self.code // 100, DEVICE_ERROR)


@dataclass
class Register:
    event: int = 0
    enable: int = 0
    condition: int = 0

    def update(self, condition: int) -> None:
        """A bit that rises is latched as an event."""
        self.event |= condition & ~self.condition
        self.condition = condition

    def take(self) -> int:
        event, self.event = self.event, 0
        return event

    @property
    def summary(self) -> bool:
        return bool(self.event & self.enable)


class Status:
    def __init__(self) -> None:
        self.errors: deque[str] = deque()
        self.standard = Register(event=POWER_ON)
        self.operation = Register()
        self.questionable = Register()
        self.service_enable = 0

    def report(self, error: ScpiError) -> None:
        """In a full queue the oldest errors stay, and the last becomes -350."""
        self.standard.event |= error.event
        if len(self.errors) < QUEUE_LENGTH:
            self.errors.append(str(error))
        else:
            self.errors[-1] = str(ScpiError(-350))
            self.standard.event |= DEVICE_ERROR

    def next_error(self) -> str:
        return self.errors.popleft() if self.errors else str(ScpiError(0))

    def clear(self) -> None:
        self.errors.clear()
        for register in (self.standard, self.operation, self.questionable):
            register.take()

    def enable_service(self, mask: int) -> None:
        self.service_enable = mask & ~_MASTER_SUMMARY

    def byte(self, message_available: bool) -> int:
        byte = (
            _ERROR_AVAILABLE * bool(self.errors)
            | _QUESTIONABLE * self.questionable.summary
            | _MESSAGE_AVAILABLE * message_available
            | _EVENT_SUMMARY * self.standard.summary
            | _OPERATION * self.operation.summary
        )
        return byte | _MASTER_SUMMARY * bool(byte & self.service_enable)
