"""Decodes the calls on VXI-11's core channel into the messages and bus events that they carried.

A call is kept only once its reply says that it worked, or that it was a read that timed out. Each VXI-11 link
becomes a connection to the device that it names.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sims.recordings.formats.captures.connections import Connection, Plain
from sims.recordings.formats.captures.flows import Piece
from sims.recordings.problems import Problems
from virtual_bus.core.traffic import Entry
from virtual_bus.links.instrument.rpc_records import (
    MARK_BYTES,
    RPC_VERSION,
    MessageType,
    Records,
    parse_call,
    results_at,
    unpack,
)
from virtual_bus.links.instrument.vxi11_numbers import Error, Flag, Procedure, Program, Reason
from virtual_bus.model.events import Control, StatusByte

_LARGEST_RECORD = 256 << 20
_CALL_START = struct.Struct(">8xIII")
"""Skips a call's record mark and transaction ID, and reads its message type, RPC version and program."""
HEAD = _CALL_START.size
"""How many bytes at the start of a call are needed to tell its program."""
_MOST_CALLS = 64
"""How many calls may await a reply. One more makes the oldest count as unanswered."""
_NO_REPLY = "a VXI-11 call has no reply, and is left out"


class _Layouts(NamedTuple):
    """The leading arguments and results of a procedure, as far as a recording needs them.

    Each is a layout for `unpack`: `I` is a 32-bit number, and `s` is a string of bytes with its length.
    """

    arguments: str
    results: str


_LAYOUTS: dict[int, _Layouts] = {
    Procedure.CREATE_LINK: _Layouts("IIIs", "II"),
    Procedure.DEVICE_WRITE: _Layouts("IIIIs", "II"),
    Procedure.DEVICE_READ: _Layouts("I", "IIs"),
    Procedure.DEVICE_READSTB: _Layouts("I", "II"),
    Procedure.DEVICE_TRIGGER: _Layouts("I", "I"),
    Procedure.DEVICE_CLEAR: _Layouts("I", "I"),
    Procedure.DEVICE_ENABLE_SRQ: _Layouts("II", "I"),
    Procedure.DEVICE_DOCMD: _Layouts("I", "I"),
    Procedure.DESTROY_LINK: _Layouts("I", "I"),
}
"""The procedures that are decoded. The others, such as locks, never reach the device."""


class _OpenCall(NamedTuple):
    """A call whose reply has not come yet."""

    packet_number: int
    procedure: int
    arguments: list[Any]


def _program_called(head: bytes) -> int | None:
    """The number of the program that an RPC call is for, or None if these bytes do not begin a call."""
    if len(head) < HEAD:
        return None
    message_type, rpc_version, program = _CALL_START.unpack_from(head)
    return program if message_type == MessageType.CALL and rpc_version == RPC_VERSION else None


def _transaction(record: bytes) -> int:
    return int.from_bytes(record[:4])


def is_core_channel(head: bytes) -> bool:
    return _program_called(head) == Program.DEVICE_CORE


def is_side_channel(head: bytes, protocol: str) -> bool:
    """Whether these bytes begin a call to the portmapper, the abort channel or the interrupt channel."""
    if protocol == "udp":  # A datagram has no record mark.
        head = bytes(MARK_BYTES) + head
    return _program_called(head) in (Program.PORTMAPPER, Program.DEVICE_ASYNC, Program.DEVICE_INTR)


@dataclass
class _Link:
    connection: Connection
    reads: list[Piece] = field(default_factory=list)
    """The parts of a reply that have been read so far. They become one message."""

    def flush(self) -> Iterator[Entry]:
        reads, self.reads = self.reads, []
        if data := b"".join(read.data for read in reads):
            yield from self.connection.event(reads[-1], "out", data)


class CoreChannel(Plain):
    def __init__(self, opened: Counter[str], problems: Problems) -> None:
        self._opened = opened
        self._problems = problems
        self._links: dict[int, _Link] = {}
        self._calls: dict[int, _OpenCall] = {}
        """The calls that await a reply, by transaction."""
        self._records: dict[str, Records] = {}
        """The framer of each direction. There is none while we do not know where the next record begins."""

    def feed(self, piece: Piece) -> Iterator[Entry]:
        if piece.kind == "open" and piece.flow.from_start:
            self._records = {"in": Records(_LARGEST_RECORD), "out": Records(_LARGEST_RECORD)}
        elif piece.kind in ("gap", "close"):
            yield from self.finish()
            closed_by = "host" if piece.kind == "gap" else piece.data
            for link in self._links.values():
                yield from link.connection.event(piece, "close", closed_by)
        elif piece.kind in self._records or self._begins_record(piece):
            if piece.kind not in self._records:
                self._records[piece.kind] = Records(_LARGEST_RECORD)
            try:
                for record in self._records[piece.kind].feed(piece.data):
                    if not isinstance(record, bytes):
                        raise struct.error("the record is too large")
                    if piece.kind == "in":
                        self._take_call(piece, record)
                    else:
                        yield from self._take_reply(piece, record)
            except struct.error:
                self._problems.add(piece.number, "an RPC record is damaged, and is left out")
                del self._records[piece.kind]

    def finish(self) -> Iterator[Entry]:
        for link in self._links.values():
            yield from link.flush()
        for call in self._calls.values():
            if call.procedure != Procedure.DESTROY_LINK:
                self._problems.add(call.packet_number, _NO_REPLY)
        self._records = {}
        self._calls = {}

    def _begins_record(self, piece: Piece) -> bool:
        """Whether a piece begins a call, or the reply to an open call, so that framing can start there."""
        if piece.kind == "in":
            return is_core_channel(piece.data)
        return piece.kind == "out" and _transaction(piece.data[MARK_BYTES:]) in self._calls

    def _take_call(self, piece: Piece, record: bytes) -> None:
        call = parse_call(record)
        if len(self._calls) >= _MOST_CALLS:
            oldest = self._calls.pop(next(iter(self._calls)))
            self._problems.add(oldest.packet_number, _NO_REPLY)
        if call.program == Program.DEVICE_CORE and call.procedure in _LAYOUTS:
            arguments, _ = unpack(_LAYOUTS[call.procedure].arguments, record, call.arguments_at)
            self._calls[call.transaction] = _OpenCall(piece.number, call.procedure, arguments)

    def _take_reply(self, piece: Piece, record: bytes) -> Iterator[Entry]:
        call = self._calls.pop(_transaction(record), None)
        if call is None:
            return
        at = results_at(record)
        if at is None:
            self._problems.add(call.packet_number, "a VXI-11 call was refused, and is left out")
            return
        (error, *results), _ = unpack(_LAYOUTS[call.procedure].results, record, at)
        read_timed_out = error == Error.IO_TIMEOUT and call.procedure == Procedure.DEVICE_READ
        if error and not read_timed_out:
            self._problems.add(
                call.packet_number, f"a VXI-11 call failed with error {error}, and is left out"
            )
            return
        call_piece = piece._replace(number=call.packet_number)
        yield from self._events(call_piece, piece, call.procedure, call.arguments, results)

    def _events(
        self, call: Piece, reply: Piece, procedure: int, arguments: list[Any], results: list[Any]
    ) -> Iterator[Entry]:
        if procedure == Procedure.CREATE_LINK:
            *_, device = arguments
            (link_id,) = results
            name = re.sub(r"\W", "_", device[:64].decode("latin-1").lower(), flags=re.ASCII)
            link = self._links[link_id] = self._link(name if name[:1].isalpha() else f"inst{name}")
            yield from link.connection.event(call, "open")
            return
        link_id = arguments[0]
        if link_id not in self._links:  # The link is older than the capture.
            self._links[link_id] = self._link("inst0")
        link = self._links[link_id]
        if procedure == Procedure.DEVICE_READ:
            reason, data = results
            link.reads.append(reply._replace(data=data))
            if reason & Reason.END:
                yield from link.flush()
            return
        yield from link.flush()
        if procedure == Procedure.DEVICE_WRITE:
            *_, flags, data = arguments
            (accepted,) = results
            end = bool(flags & Flag.END) and accepted >= len(data)
            yield from link.connection.request(call, data[:accepted], end=end)
        elif procedure == Procedure.DEVICE_READSTB:
            (status,) = results
            yield from link.connection.event(call, "in", Control.POLL)
            # RPC carries the status byte in a 32-bit number.
            yield from link.connection.event(reply, "out", StatusByte(status % 256))
        elif procedure == Procedure.DEVICE_TRIGGER:
            yield from link.connection.event(call, "in", Control.TRIGGER)
        elif procedure == Procedure.DEVICE_CLEAR:
            yield from link.connection.event(call, "in", Control.CLEAR)
        elif procedure == Procedure.DESTROY_LINK:
            del self._links[link_id]
            yield from link.connection.event(call, "close", "host")
        elif procedure == Procedure.DEVICE_DOCMD:
            self._problems.add(call.number, "a command to the gateway's own interface is left out")
        elif procedure == Procedure.DEVICE_ENABLE_SRQ:
            _, enable = arguments
            if enable:
                self._problems.add(
                    call.number, "service requests are switched on, but any that came are left out"
                )

    def _link(self, device: str) -> _Link:
        return _Link(Connection(device, self._opened))
