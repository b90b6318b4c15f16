"""The reasons for which an SDO transfer is aborted (CiA 301 §7.2.4.3.17)."""

from enum import IntEnum


class Code(IntEnum):
    TOGGLE_BIT_NOT_ALTERNATED = 0x0503_0000
    TIMED_OUT = 0x0504_0000
    UNEXPECTED_COMMAND = 0x0504_0001
    INVALID_BLOCK_SIZE = 0x0504_0002
    INVALID_SEQUENCE_NUMBER = 0x0504_0003
    CRC_ERROR = 0x0504_0004
    OUT_OF_MEMORY = 0x0504_0005
    UNSUPPORTED_ACCESS = 0x0601_0000
    WRITE_ONLY = 0x0601_0001
    READ_ONLY = 0x0601_0002
    NO_SUCH_OBJECT = 0x0602_0000
    NOT_MAPPABLE = 0x0604_0041
    PDO_TOO_LONG = 0x0604_0042
    INCOMPATIBLE_PARAMETERS = 0x0604_0043
    HARDWARE_ERROR = 0x0606_0000
    LENGTH_DOES_NOT_MATCH = 0x0607_0010
    DATA_TOO_LONG = 0x0607_0012
    DATA_TOO_SHORT = 0x0607_0013
    NO_SUCH_SUBINDEX = 0x0609_0011
    INVALID_VALUE = 0x0609_0030
    VALUE_TOO_HIGH = 0x0609_0031
    VALUE_TOO_LOW = 0x0609_0032
    GENERAL_ERROR = 0x0800_0000
    CANNOT_STORE = 0x0800_0020
    WRONG_DEVICE_STATE = 0x0800_0022
    NO_DATA = 0x0800_0024


_MEANINGS = {code.value: code.name.lower().replace("_", " ") for code in Code}


def spell(code: int) -> str:
    return f"0x{code:08X} ({_MEANINGS[code]})" if code in _MEANINGS else f"0x{code:08X}"


class Abort(Exception):
    """Ends an SDO transfer. The `reason` is for the log, where the code alone would not explain it."""

    def __init__(self, code: int, reason: str = "") -> None:
        super().__init__(reason or spell(code))
        self.code = code
        self.reason = reason


def require(condition: object, code: Code, reason: str = "") -> None:
    if not condition:
        raise Abort(code, reason)
