"""Telnet's framing (RFC 854 and 855): bytes in, data and commands out. Data is always taken as binary."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

_LONGEST_SUBNEGOTIATION = 1024
"""The most bytes that may stand on the wire between IAC SB and IAC SE."""

_DATA = re.compile(rb"(?:[^\xff]+|\xff\xff)*")


class Code(IntEnum):
    """Telnet's commands. Each follows an IAC, which means "interpret as command"."""

    SE = 240  # The end of a subnegotiation.
    SB = 250  # The beginning of a subnegotiation.
    WILL = 251
    WONT = 252
    DO = 253
    DONT = 254
    IAC = 255


class Option(IntEnum):
    BINARY = 0
    SUPPRESS_GO_AHEAD = 3
    COM_PORT = 44


class TelnetError(Exception):
    """The stream cannot be followed any further."""


class Negotiation(NamedTuple):
    verb: int
    option: int

    def __bytes__(self) -> bytes:
        return bytes([Code.IAC, *self])


class Subnegotiation(NamedTuple):
    body: bytes
    """The option, and then its parameters."""

    def __bytes__(self) -> bytes:
        return bytes([Code.IAC, Code.SB]) + escape(self.body) + bytes([Code.IAC, Code.SE])


def escape(data: bytes) -> bytes:
    return data.replace(b"\xff", b"\xff\xff")


def _data_at(wire: bytes, start: int) -> tuple[bytes, int]:
    """The data up to the next command, and the offset of that command."""
    found = _DATA.match(wire, start)
    assert found
    return found[0].replace(b"\xff\xff", b"\xff"), found.end()


class Parser:
    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, wire: bytes) -> Iterator[bytes | Negotiation | Subnegotiation]:
        """Yield the data and the commands in `wire`. Commands with no parameter, such as NOP, are skipped."""
        wire = self._unfinished + wire
        start = 0
        while True:
            data, start = _data_at(wire, start)
            if data:
                yield data
            if len(wire) < start + 2:
                break
            command = wire[start + 1]
            if command == Code.SB:
                body, end = _data_at(wire, start + 2)
                if end - start - 2 > _LONGEST_SUBNEGOTIATION:
                    raise TelnetError(f"a subnegotiation is longer than {_LONGEST_SUBNEGOTIATION} bytes")
                if len(wire) < end + 2:
                    break
                if wire[end + 1] != Code.SE:
                    raise TelnetError("a subnegotiation does not end with IAC SE")
                yield Subnegotiation(body)
                start = end + 2
            # This is WILL, WONT, DO or DONT, each followed by an option. A doubled IAC was taken as data.
            elif command >= Code.WILL:
                if len(wire) < start + 3:
                    break
                yield Negotiation(command, wire[start + 2])
                start += 3
            elif command > Code.SE:
                start += 2
            else:
                raise TelnetError(f"IAC is followed by {command}; a data byte of 255 must be sent twice")
        self._unfinished = wire[start:]
