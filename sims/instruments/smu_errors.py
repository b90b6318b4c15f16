"""The errors that the Keithley 2400 adds to SCPI's (its user's manual, table B-1)."""

from enum import IntEnum

from sims.protocols.scpi import ScpiError
from sims.protocols.scpi.status import EXECUTION_ERROR


class Code(IntEnum):
    OUTPUT_OFF = 803
    SOURCE_READ_BACK = 823
    COMPLIANCE_RANGE = 824
    AUTO_OHMS = 825
    POWER_LIMIT = 826


_MESSAGES = {
    Code.OUTPUT_OFF: "Not permitted with OUTPUT off",
    Code.SOURCE_READ_BACK: "Invalid with source read-back on",
    Code.COMPLIANCE_RANGE: "Cannot exceed compliance range",
    Code.AUTO_OHMS: "Invalid with auto-ohms on",
    Code.POWER_LIMIT: "Attempt to exceed power limit",
}


class SmuError(ScpiError):
    def __init__(self, code: Code) -> None:
        super().__init__(code.value, _MESSAGES[code])

    @property
    def event(self) -> int:
        return EXECUTION_ERROR
