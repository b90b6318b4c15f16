"""The conventions of diagnostics on CAN that tell a replay which frames belong together."""

from virtual_bus.model.frames import CLASSIC_LENGTH, CanFrame

# ISO 15765-2: the high half of a frame's first byte is its type.
_CONSECUTIVE_FRAME = 2
_FLOW_CONTROL = 3
# ISO 14229-1 (UDS): a service's number, and the marks of a positive and a negative response.
_TESTER_PRESENT = 0x3E
_POSITIVE = 0x40
_NEGATIVE = 0x7F
# ISO 15765-4: the 11-bit IDs, and the format byte of a 29-bit ID that addresses one ECU or all ECUs.
_REQUEST_IDS = range(0x7DF, 0x7E8)
_RESPONSE_IDS = range(0x7E8, 0x7F0)
_PHYSICAL = 0xDA
_FUNCTIONAL = 0xDB
# CiA 301 (CANopen): the IDs of service data objects. A request's ID is its response's plus the offset.
_SDO_RESPONSE_IDS = range(0x581, 0x600)
_SDO_REQUEST_OFFSET = 0x80


def is_response_id(response: int, request: int) -> bool:
    """Whether a standard reserves the ID `response` for answers to the ID `request`."""
    if response in _RESPONSE_IDS:
        return request in _REQUEST_IDS
    if response in _SDO_RESPONSE_IDS:
        return request == response + _SDO_REQUEST_OFFSET
    # An extended ID ends in the addresses of its target and its source.
    is_to_the_tester = response >> 8 & 0xFF == request & 0xFF
    return (
        _format(response) == _PHYSICAL and _format(request) in (_PHYSICAL, _FUNCTIONAL) and is_to_the_tester
    )


def _format(identifier: int) -> int:
    return identifier >> 16 & 0xFF


def continues_a_transfer(frame: CanFrame) -> bool:
    """Whether the frame looks like ISO-TP's flow control, or like one of its consecutive frames."""
    return bool(frame.data) and frame.data[0] >> 4 in (_CONSECUTIVE_FRAME, _FLOW_CONTROL)


def is_tester_present(frame: CanFrame) -> bool:
    return _payload(frame) in (bytes([_TESTER_PRESENT, 0]), bytes([_TESTER_PRESENT, 0x80]))


def is_service_request(frame: CanFrame) -> bool:
    is_diagnostic = frame.id in _REQUEST_IDS or _format(frame.id) in (_PHYSICAL, _FUNCTIONAL)
    return is_tester_present(frame) or (is_diagnostic and bool(_payload(frame)))


def answers_service(response: CanFrame, request: CanFrame) -> bool:
    """Whether a single frame is the positive or the negative response to a request in a single frame."""
    asked, answer = _payload(request), _payload(response)
    if answer[:2] == bytes([_NEGATIVE, asked[0]]):
        return True
    # A positive response repeats the request's second byte, which is a sub-function or begins an identifier.
    # The top bit is not compared, because in a sub-function it asks for no response, and is not repeated.
    repeats = all(sent & 0x7F == echoed & 0x7F for sent, echoed in zip(asked[1:2], answer[1:2], strict=False))
    return bool(answer) and answer[0] == asked[0] + _POSITIVE and repeats


def _payload(frame: CanFrame) -> bytes:
    """The payload of an ISO-TP single frame. It is empty for any other frame."""
    length = frame.data[0] if frame.data else 0
    return frame.data[1 : 1 + length] if length < min(len(frame.data), CLASSIC_LENGTH) else b""
