"""The binary framing that python-can's interface `otdp` uses on an slcan link.

The client sends the line `HELLO` and waits for `WELCOME`. From then on, both ends send only records.
A record is `HEAD`, followed by those bytes of a CAN FD frame that come after the first eight.
"""

import struct

from virtual_bus.model.frames import CLASSIC_LENGTH, CanFrame

HELLO = b"?otdp1"
WELCOME = b"!otdp1\r"
BITRATE = b"?bitrate"
"""Before `HELLO`, a client may state its bit rate in a line of this word and a decimal number."""

HEAD = struct.Struct("<dIBB8s")
"""The Unix time, the ID, the flags, the length, and the first eight bytes. A client's time is ignored."""

EXTENDED = 0x01
FD = 0x02
BITRATE_SWITCH = 0x04
REMOTE = 0x08
ERROR = 0x10
ERROR_STATE_INDICATOR = 0x20
ECHO = 0x40
"""The client wants this record back, with the time at which it was on the bus."""
NO_FRAME = 0x80
"""The record holds no frame.

A client sends such a record with `ECHO` to make its own socket readable, which wakes whoever watches it.
"""

Fields = tuple[float, int, int, int, bytes]
"""The fields of `HEAD`, but with all the frame's data and no padding."""

_LENGTH_AT = struct.calcsize("<dIB")


def pack(time: float, frame: CanFrame, flags: int = 0) -> bytes:
    number, data, extended, fd, bitrate_switch, remote, error, requested, error_state_indicator = frame
    if extended:
        flags |= EXTENDED
    if error:
        flags |= ERROR
    if remote:
        return HEAD.pack(time, number, flags | REMOTE, min(requested, CLASSIC_LENGTH), b"")
    if fd:
        flags |= FD
        if bitrate_switch:
            flags |= BITRATE_SWITCH
        if error_state_indicator:
            flags |= ERROR_STATE_INDICATOR
    return HEAD.pack(time, number, flags, len(data), data) + data[CLASSIC_LENGTH:]


def to_frame(fields: Fields) -> CanFrame:
    """Make a frame from a record's fields. Raise ValueError if a bus cannot carry the frame."""
    _, number, flags, length, data = fields
    if flags & REMOTE:
        if length > CLASSIC_LENGTH:
            raise ValueError(f"a remote frame cannot ask for {length} bytes")
        return CanFrame(number, extended=bool(flags & EXTENDED), remote=True, requested=length).checked()
    return CanFrame(
        number,
        data,
        extended=bool(flags & EXTENDED),
        fd=bool(flags & FD),
        bitrate_switch=bool(flags & FD and flags & BITRATE_SWITCH),
        error=bool(flags & ERROR),
        error_state_indicator=bool(flags & FD and flags & ERROR_STATE_INDICATOR),
    ).checked()


class Reader:
    """Cuts a stream into records. It holds at most one incomplete record."""

    def __init__(self) -> None:
        self._pending = b""

    @property
    def missing(self) -> int:
        """How many bytes can be read without passing the end of the next record."""
        size = HEAD.size
        if len(self._pending) >= size:
            size += self._pending[_LENGTH_AT] - CLASSIC_LENGTH
        return size - len(self._pending)

    def feed(self, data: bytes) -> list[Fields]:
        data = self._pending + data
        records = []
        start = 0
        while (end := start + HEAD.size) <= len(data):
            time, number, flags, length, payload = HEAD.unpack_from(data, start)
            if length > CLASSIC_LENGTH:
                payload += data[end : end + length - CLASSIC_LENGTH]
                end += length - CLASSIC_LENGTH
                if end > len(data):
                    break
            records.append((time, number, flags, length, payload[:length]))
            start = end
        self._pending = data[start:]
        return records
