"""The error queue (SCPI-99 vol. 2, 21.8) and the status registers (IEEE 488.2, 11)."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from sims.protocols.scpi.messages import MESSAGES
from virtual_bus.model.refusals import Refusal

# The bits of the standard event register (IEEE 488.2, 11.5.1). They are plain integers, for speed.
OPERATION_COMPLETE = 1
_REQUEST_CONTROL = 2
_QUERY_ERROR = 4
_DEVICE_ERROR = 8
EXECUTION_ERROR = 16
COMMAND_ERROR = 32
_USER_REQUEST = 64
_POWER_ON = 128

_EVENTS = {
    -100: COMMAND_ERROR,
    -200: EXECUTION_ERROR,
    -300: _DEVICE_ERROR,
    -400: _QUERY_ERROR,
    -500: _POWER_ON,
    -600: _USER_REQUEST,
    -700: _REQUEST_CONTROL,
    -800: OPERATION_COMPLETE,
}
"""The bit that each class of error sets, by the first code of the class."""

# The bits of the status byte (IEEE 488.2, 11.2).
_MEASUREMENT = 1
_ERROR_AVAILABLE = 4
_QUESTIONABLE = 8
_MESSAGE_AVAILABLE = 16
_EVENT_SUMMARY = 32
_MASTER_SUMMARY = 64
REQUESTING_SERVICE = 64
"""A serial poll shows RQS (request service) in the bit where *STB? shows the master summary."""
_OPERATION = 128

_BAD_DATA = (-222, -223, -224)
"""The execution errors that blame an argument: out of range, too much data, and an illegal value."""


class ScpiError(Exception):
    """A command raises this exception to queue an error. A standard code supplies its own message."""

    def __init__(self, code: int, message: str = "") -> None:
        self.code = code
        self.message = message or MESSAGES.get(code, MESSAGES[self._generic_code])

    def __str__(self) -> str:
        return f"{self.code},{self.quoted_message}"

    @property
    def quoted_message(self) -> str:
        return '"{}"'.format(self.message.replace('"', '""'))

    @property
    def event(self) -> int:
        """The error's bit in the standard event register."""
        return _EVENTS[self._generic_code]

    @property
    def is_refusal(self) -> bool:
        """Whether this is a real error, which fails the run if the client never reads it.

        Codes from -500 to -899 only report events, such as power-on.
        """
        return self._generic_code > -500

    @property
    def depends_on_state(self) -> bool:
        """Whether the same request could have been right at another moment.

        Once an injected fault has fired, such an error does not fail the run, as the fault may be its cause.
        """
        return self.event != COMMAND_ERROR and self.code not in _BAD_DATA

    @property
    def _generic_code(self) -> int:
        """The first code of the error's class: -200 for -299. A device's own codes count as -300."""
        hundreds = math.ceil(self.code / 100) * 100
        return hundreds if hundreds in _EVENTS else -300


@dataclass
class Register:
    event: int = 0
    enable: int = 0
    condition: int = 0

    def update(self, condition: int) -> None:
        """Set the condition, and latch each bit that has gone from 0 to 1 as an event."""
        self.event |= condition & ~self.condition
        self.condition = condition

    def take(self) -> int:
        event, self.event = self.event, 0
        return event

    @property
    def summary(self) -> bool:
        return bool(self.event & self.enable)


class Queued(NamedTuple):
    error: ScpiError
    event: int
    """The error's bit in the standard event register."""
    refusal: Refusal | None
    """The refusal that counts against the client in the verdict, until the client has read this error."""


class Status:
    def __init__(self, queue_length: int = 32) -> None:
        self._queue_length = queue_length
        self.errors: deque[Queued] = deque()
        self.standard = Register(event=_POWER_ON)
        self.operation = Register()
        self.questionable = Register()
        self.measurement = Register()
        """A register for a model's own events. Its summary is bit 0 of the status byte."""
        self.service_enable = 0
        self._reasons = 0
        """The enabled bits of the status byte that were set when `needs_service` was last called."""
        self._requesting = False
        """RQS: service has been requested, and no poll has seen it yet."""

    @property
    def has_room(self) -> bool:
        return len(self.errors) < self._queue_length

    def report(self, error: ScpiError, refusal: Refusal | None) -> None:
        """Queue an error and set its event bit.

        A full queue keeps its oldest errors, and its last entry becomes -350, "Queue overflow".
        """
        self.standard.event |= error.event
        if self.has_room:
            self.errors.append(Queued(error.with_traceback(None), error.event, refusal))
        else:
            last = self.errors[-1]
            self.errors[-1] = Queued(ScpiError(-350), last.event | error.event, refusal or last.refusal)
            self.standard.event |= _DEVICE_ERROR

    def clear(self) -> None:
        self.errors.clear()
        for register in (self.standard, self.operation, self.questionable, self.measurement):
            register.take()

    def enable_service(self, mask: int) -> None:
        self.service_enable = mask & ~_MASTER_SUMMARY

    def byte(self, message_available: bool) -> int:
        """The status byte, as *STB? gives it."""
        byte = 0
        if self.measurement.summary:
            byte |= _MEASUREMENT
        if self.errors:
            byte |= _ERROR_AVAILABLE
        if self.questionable.summary:
            byte |= _QUESTIONABLE
        if message_available:
            byte |= _MESSAGE_AVAILABLE
        if self.standard.summary:
            byte |= _EVENT_SUMMARY
        if self.operation.summary:
            byte |= _OPERATION
        if byte & self.service_enable:
            byte |= _MASTER_SUMMARY
        return byte

    def needs_service(self, message_available: bool) -> bool:
        """Whether to request service now. A request is withdrawn when its reasons have gone (11.3.3)."""
        earlier = self._reasons
        self._reasons = self.byte(message_available) & self.service_enable
        is_new = bool(self._reasons & ~earlier) and not self._requesting
        self._requesting = is_new or (self._requesting and bool(self._reasons))
        return is_new

    def poll(self, message_available: bool) -> int:
        """The status byte with RQS in the place of the master summary. Reading it clears RQS."""
        byte = self.byte(message_available) & ~_MASTER_SUMMARY
        if self._requesting:
            byte |= REQUESTING_SERVICE
        self._requesting = False
        return byte
