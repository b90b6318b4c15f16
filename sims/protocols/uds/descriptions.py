"""One readable line for each frame of a diagnostic connection."""

from collections.abc import Iterable, Mapping
from itertools import islice

from sims.protocols.isotp import frames
from sims.protocols.uds.codes import NEGATIVE, POSITIVE, SUPPRESS, Sid, code_name, service_name
from sims.protocols.uds.identifiers import Identifier
from virtual_bus.errors import quote

_SHOWN_BYTES = 24
_LOOK_BACK = 64
"""How many earlier frames are searched for the start of a message. Without a bound, the cost is quadratic."""
_SUPPRESSIBLE = (
    Sid.DiagnosticSessionControl,
    Sid.ECUReset,
    Sid.SecurityAccess,
    Sid.CommunicationControl,
    Sid.RoutineControl,
    Sid.TesterPresent,
    Sid.ControlDTCSetting,
)


def describe_frame(data: bytes, earlier: Iterable[bytes], identifiers: Mapping[int, Identifier]) -> str:
    """Describe a frame. `earlier` gives the preceding frames that have the same CAN ID, newest first."""
    try:
        frame = frames.parse(data)
    except frames.Malformed as problem:
        return f"not ISO-TP: {problem}"
    if isinstance(frame, frames.Single):
        return _describe_whole(frame.data, identifiers)
    if isinstance(frame, frames.First):
        return f"first frame of {frame.length} bytes: {_title(frame.data[0])}"
    if isinstance(frame, frames.FlowControl):
        return f"flow control: {_describe_flow(frame)}"
    line = f"consecutive frame {frame.number}"
    message = frames.completed_message(frame, islice(earlier, _LOOK_BACK))
    return f"{line}, the last: {_describe_whole(message, identifiers)}" if message else line


def _describe_flow(frame: frames.FlowControl) -> str:
    if frame.status == frames.FlowStatus.CONTINUE:
        separation_ms = frames.separation_s(frame.st_min) * 1000
        return f"continue, block size {frame.block_size}, STmin {separation_ms:g} ms"
    if frame.status in list(frames.FlowStatus):
        return frames.FlowStatus(frame.status).name.lower()
    return f"the unknown status {frame.status}"


def _title(first_byte: int) -> str:
    if first_byte == NEGATIVE:
        return "negative response"
    name = service_name(first_byte & ~POSITIVE)
    return f"{name} response" if first_byte & POSITIVE else name


def _describe_whole(message: bytes, identifiers: Mapping[int, Identifier]) -> str:
    first_byte, rest = message[0], message[1:]
    if first_byte == NEGATIVE and len(rest) == 2:
        return f"{service_name(rest[0])}: {code_name(rest[1])}"
    if first_byte in (Sid.ReadDataByIdentifier, Sid.WriteDataByIdentifier | POSITIVE):
        details = _describe_identifiers(rest, identifiers, with_values=False)
    elif first_byte in (Sid.WriteDataByIdentifier, Sid.ReadDataByIdentifier | POSITIVE):
        details = _describe_identifiers(rest, identifiers, with_values=True)
    elif first_byte in _SUPPRESSIBLE and rest and rest[0] & SUPPRESS:
        details = f"{_hex(bytes([rest[0] & ~SUPPRESS]) + rest[1:])}, no response wanted"
    else:
        details = _hex(rest)
    return f"{_title(first_byte)} {details}".rstrip()


def _describe_identifiers(data: bytes, identifiers: Mapping[int, Identifier], *, with_values: bool) -> str:
    parts: list[str] = []
    while len(data) >= 2 and len(parts) < _SHOWN_BYTES:
        identifier = identifiers.get(int.from_bytes(data[:2]))
        if not identifier or (with_values and len(data) < 2 + identifier.size):
            break
        part, data = f"{identifier.id:04X} {identifier.name}", data[2:]
        if with_values:
            level, data = identifier.decode(data[: identifier.size]), data[identifier.size :]
            part += f" = {quote(level)} {identifier.unit or ''}".rstrip()
        parts.append(part)
    return ", ".join([*parts, _hex(data)] if data else parts)


def _hex(data: bytes) -> str:
    return data[:_SHOWN_BYTES].hex(" ").upper() + (" ..." if len(data) > _SHOWN_BYTES else "")
