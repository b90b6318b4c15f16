"""The numbers of ISO 14229-1: its services, and the codes of its negative responses."""

from enum import IntEnum

NEGATIVE = 0x7F
"""The first byte of a negative response."""
POSITIVE = 0x40
"""The first byte of a positive response is the service's number plus this offset."""
SUPPRESS = 0x80
"""The bit of a sub-function that asks for no positive response."""
DEFAULT_SESSION = 1


class Sid(IntEnum):
    """A service, under the standard's name for it."""

    DiagnosticSessionControl = 0x10
    ECUReset = 0x11
    ClearDiagnosticInformation = 0x14
    ReadDTCInformation = 0x19
    ReadDataByIdentifier = 0x22
    ReadMemoryByAddress = 0x23
    ReadScalingDataByIdentifier = 0x24
    SecurityAccess = 0x27
    CommunicationControl = 0x28
    Authentication = 0x29
    ReadDataByPeriodicIdentifier = 0x2A
    DynamicallyDefineDataIdentifier = 0x2C
    WriteDataByIdentifier = 0x2E
    InputOutputControlByIdentifier = 0x2F
    RoutineControl = 0x31
    RequestDownload = 0x34
    RequestUpload = 0x35
    TransferData = 0x36
    RequestTransferExit = 0x37
    RequestFileTransfer = 0x38
    WriteMemoryByAddress = 0x3D
    TesterPresent = 0x3E
    AccessTimingParameter = 0x83
    SecuredDataTransmission = 0x84
    ControlDTCSetting = 0x85
    ResponseOnEvent = 0x86
    LinkControl = 0x87


class Nrc(IntEnum):
    """The code of a negative response."""

    GENERAL_REJECT = 0x10
    SERVICE_NOT_SUPPORTED = 0x11
    SUB_FUNCTION_NOT_SUPPORTED = 0x12
    INCORRECT_MESSAGE_LENGTH = 0x13
    RESPONSE_TOO_LONG = 0x14
    BUSY_REPEAT_REQUEST = 0x21
    CONDITIONS_NOT_CORRECT = 0x22
    REQUEST_SEQUENCE_ERROR = 0x24
    REQUEST_OUT_OF_RANGE = 0x31
    SECURITY_ACCESS_DENIED = 0x33
    INVALID_KEY = 0x35
    EXCEEDED_NUMBER_OF_ATTEMPTS = 0x36
    REQUIRED_TIME_DELAY_NOT_EXPIRED = 0x37
    UPLOAD_DOWNLOAD_NOT_ACCEPTED = 0x70
    TRANSFER_DATA_SUSPENDED = 0x71
    GENERAL_PROGRAMMING_FAILURE = 0x72
    WRONG_BLOCK_SEQUENCE_COUNTER = 0x73
    RESPONSE_PENDING = 0x78
    SUB_FUNCTION_NOT_SUPPORTED_IN_ACTIVE_SESSION = 0x7E
    SERVICE_NOT_SUPPORTED_IN_ACTIVE_SESSION = 0x7F


UNSENT_IF_FUNCTIONAL = (
    Nrc.SERVICE_NOT_SUPPORTED,
    Nrc.SUB_FUNCTION_NOT_SUPPORTED,
    Nrc.REQUEST_OUT_OF_RANGE,
    Nrc.SUB_FUNCTION_NOT_SUPPORTED_IN_ACTIVE_SESSION,
    Nrc.SERVICE_NOT_SUPPORTED_IN_ACTIVE_SESSION,
)
"""These negative responses are not sent if the request was functional, and so went to all ECUs."""


class NegativeResponse(Exception):
    """A service raises this to refuse a request. The `reason`, if there is one, goes in the traffic log."""

    def __init__(self, code: int, reason: str = "") -> None:
        if not 0 < code <= 0xFF:
            raise ValueError(f"the code of a negative response is 0x01 to 0xFF, not {code}")
        super().__init__(code, reason)
        self.code = code
        self.reason = reason


def require(condition: object, code: int, reason: str = "") -> None:
    if not condition:
        raise NegativeResponse(code, reason)


def require_length(condition: object) -> None:
    require(condition, Nrc.INCORRECT_MESSAGE_LENGTH)


def service_name(number: int) -> str:
    return Sid(number).name if number in list(Sid) else f"service {number:02X}"


def code_name(code: int) -> str:
    words = Nrc(code).name.lower().replace("_", " ") if code in list(Nrc) else "negative response"
    return f"{words} ({code:02X})"
