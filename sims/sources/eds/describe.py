"""One readable line for each frame that concerns a node."""

from collections.abc import Iterable, Iterator

from sims.sources.eds import profile, sdo
from sims.sources.eds.aborts import Abort, spell
from sims.sources.eds.dictionary import Dictionary, ObjectValue
from sims.sources.eds.emergencies import PAYLOAD
from sims.sources.eds.error_control import GUARD_TOGGLE
from sims.sources.eds.mapping import length_of, unpack
from sims.sources.eds.pdo import Pdo
from sims.sources.eds.profile import COMMAND_NAMES, STATE_NAMES, State
from sims.sources.eds.sdo import Block, Request, Response
from virtual_bus import CanFrame
from virtual_bus.errors import quote
from virtual_bus.model.device import Logged

_REQUESTS = {
    Request.DOWNLOAD: "write",
    Request.UPLOAD: "read",
    Request.BLOCK_DOWNLOAD: "block write",
    Request.BLOCK_UPLOAD: "block read",
}


def describe_nmt(data: bytes) -> str | None:
    if len(data) != 2 or data[0] not in COMMAND_NAMES:
        return None
    return f"NMT {COMMAND_NAMES[data[0]]}: {f'node {data[1]}' if data[1] else 'all nodes'}"


def describe_error_control(frame: CanFrame) -> str | None:
    node = f"node {frame.id - profile.HEARTBEAT_ID}"
    if frame.remote:
        return f"node guarding: {node}"
    if len(frame.data) != 1 or (state := frame.data[0] & ~GUARD_TOGGLE) not in STATE_NAMES:
        return None
    return f"boot-up: {node}" if state == State.INITIALISING else f"{node} is {STATE_NAMES[state]}"


def describe_emergency(data: bytes) -> str | None:
    if len(data) != PAYLOAD.size:
        return None
    code, register, _ = PAYLOAD.unpack(data)
    return f"EMCY {f'0x{code:04X}' if code else 'error reset'}, error register 0x{register:02X}"


def describe_pdo(pdo: Pdo, frame: CanFrame) -> str | None:
    """Describe a PDO's frame by the PDO's name and the levels of its mapped entries.

    The entries are left out if the PDO has had several mappings, since a frame does not say which it used.
    """
    mappings = pdo.mappings_used.get(CanFrame(frame.id, extended=frame.extended))
    if not mappings:
        return pdo.name if pdo.fields and pdo.cob_id.matches(frame) else None
    if frame.remote:
        return f"remote frame for {pdo.name}"
    fields, *others = mappings
    if others or len(frame.data) < length_of(fields):
        return pdo.name
    levels = (f"{value.name} = {_level(value, data)}" for value, data in unpack(fields, frame.data))
    return f"{pdo.name}: {', '.join(levels)}"


def describe_sdo(objects: Dictionary, message: Logged, earlier: Iterator[Logged]) -> str | None:
    """Describe an SDO frame. `earlier` has the earlier frames of the same SDO channel, newest first."""
    data = message.data.data
    if len(data) != sdo.FRAME.size:
        return None
    command, index, subindex, number = sdo.FRAME.unpack(data)
    value = objects.members(index).get(subindex)
    entry = f"{profile.address(index, subindex)} {value.name if value else ''}".rstrip()
    if command == sdo.ABORT:
        return f"SDO abort {entry}: {spell(number)}"
    if _is_block_segment(message, reversed(list(earlier))):
        return f"SDO block segment {command & ~sdo.LAST_OF_BLOCKS}"
    kind = command & sdo.SPECIFIER
    carries_data = kind == (Request.DOWNLOAD if message.is_input else Response.UPLOAD)
    if carries_data:
        verb = "write " if message.is_input else ""
        if not command & sdo.EXPEDITED:
            return f"SDO {verb}{entry}" + (f": {number} bytes" if command & sdo.HAS_SIZE else "")
        length = sdo.EXPEDITED_SIZE - (command >> 2 & 3)
        return f"SDO {verb}{entry} = {_level(value, data[-sdo.EXPEDITED_SIZE :][:length])}"
    if message.is_input and sdo.begins_transfer(data):
        return f"SDO {_REQUESTS[Request(kind)]} {entry}"
    if not message.is_input and kind == Response.DOWNLOAD:
        return f"SDO accepted {entry}"
    if kind in (Request.BLOCK_UPLOAD, Request.BLOCK_DOWNLOAD):
        return "SDO block handshake"
    if kind > sdo.ABORT:
        return None
    is_confirmation = kind == (Request.UPLOAD_SEGMENT if message.is_input else Response.DOWNLOAD_SEGMENT)
    return "SDO segment handshake" if is_confirmation else "SDO segment"


def _is_block_segment(message: Logged, history: Iterable[Logged]) -> bool:
    """Whether a frame is a segment of a block transfer.

    Such a segment has no command specifier, so it can be recognised only from the frames before it. `history`
    gives those frames, oldest first.
    """
    segments_are_input: bool | None = None
    last_sequence: int | None = None
    for is_input, frame in history:
        command = frame.data[0]
        if command == sdo.ABORT:
            segments_are_input = None
        elif is_input == segments_are_input:
            last_sequence = command - sdo.LAST_OF_BLOCKS if command > sdo.LAST_OF_BLOCKS else None
        elif command == Request.BLOCK_UPLOAD | Block.ACKNOWLEDGE:  # Both sides acknowledge with this byte.
            segments_are_input = None if frame.data[1] == last_sequence else not is_input
        elif command & sdo.SPECIFIER == Request.BLOCK_UPLOAD:
            begins_segments = command & Block.START == (Block.START if is_input else 0)
            segments_are_input = not is_input if begins_segments else None
            last_sequence = None
    return message.is_input == segments_are_input


def _level(value: ObjectValue | None, data: bytes) -> str:
    if value and value.entry.type.size in (0, len(data)):
        try:
            level = value.entry.type.decode(data)
        except Abort:
            return data.hex(" ").upper()
        return f"{level:.7g}" if isinstance(level, float) else quote(level)
    return data.hex(" ").upper()
