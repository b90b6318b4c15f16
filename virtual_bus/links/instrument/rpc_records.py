"""The records of ONC RPC (RFC 5531), and the XDR types that VXI-11 needs (RFC 4506). There is no I/O here.

The VXI-11 link and the reader of packet captures both use this file. A *layout* describes XDR data with one
letter for each item: `I` for a 32-bit number, and `s` for bytes that follow their length.
"""

import re
import struct
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from virtual_bus.model.framing import Framer, Overrun

RPC_VERSION = 2
MARK_BYTES = 4
"""On TCP, each fragment of a record follows a mark that gives its size (RFC 5531, §11)."""
_LAST_FRAGMENT = 1 << 31
"""The bit of a mark that says that its fragment ends the record."""
_AUTH_NONE = (0, 0)
"""Credentials or a verifier that say nothing: the flavour 0, and a body of no bytes."""


class MessageType(IntEnum):
    CALL = 0
    REPLY = 1


class ReplyStatus(IntEnum):
    MSG_ACCEPTED = 0
    MSG_DENIED = 1


class AcceptStatus(IntEnum):
    SUCCESS = 0
    PROG_UNAVAIL = 1
    PROG_MISMATCH = 2
    PROC_UNAVAIL = 3
    GARBAGE_ARGS = 4


class RejectStatus(IntEnum):
    RPC_MISMATCH = 0


_ACCEPTED = (MessageType.REPLY, ReplyStatus.MSG_ACCEPTED, *_AUTH_NONE)
"""The fields that follow the transaction ID in nearly every reply."""


class Call(NamedTuple):
    """The header of a call."""

    transaction: int
    message_type: int
    rpc_version: int
    program: int
    version: int
    procedure: int
    arguments_at: int
    """Where the arguments begin in the record."""


# Reading


class Records(Framer):
    """Cuts one direction of a TCP stream into records, and joins the fragments of each.

    A record of more than `limit` bytes gives an `Overrun`, as soon as a mark announces it. All later input is
    ignored, because such a mark most likely means that the stream is not RPC.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._unparsed = bytearray()
        self._fragments = bytearray()
        self._has_failed = False

    def feed(self, data: bytes) -> Sequence[bytes | Overrun]:
        if self._has_failed:
            return []
        if not self._unparsed and not self._fragments and self._is_one_record(data):
            return [data[MARK_BYTES:]]
        self._unparsed += data
        records: list[bytes | Overrun] = []
        while len(self._unparsed) >= MARK_BYTES:
            mark = int.from_bytes(self._unparsed[:MARK_BYTES])
            size = mark & ~_LAST_FRAGMENT
            if len(self._fragments) + size > self._limit:
                self._has_failed = True
                return [*records, Overrun()]
            end = MARK_BYTES + size
            if len(self._unparsed) < end:
                break
            with memoryview(self._unparsed)[MARK_BYTES:end] as fragment:  # A view spares a copy.
                if mark & _LAST_FRAGMENT:
                    records.append(b"".join((self._fragments, fragment)))
                    self._fragments.clear()
                else:
                    self._fragments += fragment
            del self._unparsed[:end]
        return records

    def _is_one_record(self, data: bytes) -> bool:
        """Whether `data` is exactly one whole record, as nearly every read is, and so needs no buffering."""
        size = len(data) - MARK_BYTES
        return 0 <= size <= self._limit and int.from_bytes(data[:MARK_BYTES]) == _LAST_FRAGMENT | size


@cache
def _runs(layout: str) -> list[tuple[struct.Struct, bool]]:
    """Each run of numbers in a layout, and whether its last number is the length of bytes that follow."""
    return [(struct.Struct(f">{len(run)}I"), run.endswith("s")) for run in re.findall("I*s|I+", layout)]


def _padding(size: int) -> int:
    """Return how many bytes of padding follow `size` bytes. XDR pads to a multiple of four."""
    return -size % 4


def unpack(layout: str, data: bytes, at: int = 0) -> tuple[list[Any], int]:
    """The items of a layout, and the offset after them. Raises `struct.error` if the data is too short."""
    items: list[Any] = []
    for numbers, has_bytes in _runs(layout):
        items += numbers.unpack_from(data, at)
        at += numbers.size
        if has_bytes:
            size = items[-1]
            if at + size > len(data):
                raise struct.error("the data ends within an item")
            items[-1] = data[at : at + size]
            at += size + _padding(size)
    return items, at


def parse_call(record: bytes) -> Call:
    """Parse a call's header, skipping credentials and verifier. Raises `struct.error` if it is cut short."""
    # Six numbers are followed by the credentials and the verifier, each a flavour and a body ("Is").
    (transaction, message_type, rpc_version, program, version, procedure, *_), at = unpack(
        "IIIIIIIsIs", record
    )
    return Call(transaction, message_type, rpc_version, program, version, procedure, at)


def results_at(reply: bytes) -> int | None:
    """Where the results begin in a reply, or None if the call was not carried out."""
    (_transaction, _message_type, reply_status), at = unpack("III", reply)
    if reply_status != ReplyStatus.MSG_ACCEPTED:
        return None
    (_flavour, _verifier, accept_status), at = unpack("IsI", reply, at)
    return at if accept_status == AcceptStatus.SUCCESS else None


# Writing


def call(transaction: int, program: int, version: int, procedure: int, *arguments: int | bytes) -> bytes:
    header = (transaction, MessageType.CALL, RPC_VERSION, program, version, procedure)
    return _record(*header, *_AUTH_NONE, *_AUTH_NONE, *arguments)


def accepted_reply(transaction: int, *outcome: int | bytes) -> bytes:
    """Make the reply to an accepted call. `outcome` is an `AcceptStatus` and the items that go with it."""
    return _record(transaction, *_ACCEPTED, *outcome)


def version_mismatch_reply(transaction: int) -> bytes:
    lowest = highest = RPC_VERSION
    return _record(
        transaction, MessageType.REPLY, ReplyStatus.MSG_DENIED, RejectStatus.RPC_MISMATCH, lowest, highest
    )


def _record(*items: int | bytes) -> bytes:
    """A record of one fragment, with its mark. Only the last item may be bytes."""
    *numbers, last = items
    mark_and_numbers = f">I{len(items)}I"
    if isinstance(last, int):
        return struct.pack(mark_and_numbers, _LAST_FRAGMENT | 4 * len(items), *items)
    padding = bytes(_padding(len(last)))
    size = 4 * len(items) + len(last) + len(padding)
    return struct.pack(mark_and_numbers, _LAST_FRAGMENT | size, *numbers, len(last)) + last + padding
