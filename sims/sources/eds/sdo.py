"""The server's side of expedited, segmented and block SDO transfers (CiA 301 §7.2.4).

A transfer is a generator. It yields the payloads to send, is given the client's next payload, and returns
the last payloads. It raises `Abort` to end early.
"""

import struct
from binascii import crc_hqx
from collections.abc import Callable, Generator
from enum import IntEnum
from itertools import cycle
from typing import Protocol

from sims.sources.eds.aborts import Abort, Code, require
from sims.sources.eds.dictionary import ObjectValue
from virtual_bus.time.timeline import Timer

_LARGEST_DOWNLOAD = 1 << 20
_TIMEOUT_S = 2.0
"""How long the server waits for the client's next frame of a transfer."""

FRAME = struct.Struct("<BHBI")
"""The command, the index, the sub-index, and a size or an abort code."""
_SEGMENT_SIZE = 7
EXPEDITED_SIZE = 4
_LARGEST_BLOCK = 127

# The flags in a frame's first byte.
EXPEDITED = 0x02
HAS_SIZE = 0x01
_TOGGLE = 0x10
_LAST_SEGMENT = 0x01
LAST_OF_BLOCKS = 0x80
_HAS_CRC = 0x04
_BLOCK_HAS_SIZE = 0x02

SPECIFIER = 0xE0
ABORT = 0x80


class Request(IntEnum):
    DOWNLOAD_SEGMENT = 0x00
    DOWNLOAD = 0x20
    UPLOAD = 0x40
    UPLOAD_SEGMENT = 0x60
    BLOCK_UPLOAD = 0xA0
    BLOCK_DOWNLOAD = 0xC0


class Response(IntEnum):
    UPLOAD_SEGMENT = 0x00
    DOWNLOAD_SEGMENT = 0x20
    UPLOAD = 0x40
    DOWNLOAD = 0x60
    BLOCK_DOWNLOAD = 0xA0
    BLOCK_UPLOAD = 0xC0


class Block(IntEnum):
    """The steps of a block transfer, in the lowest bits of the first byte."""

    END = 1
    ACKNOWLEDGE = 2
    START = 3


Transfer = Generator[list[bytes], bytes, list[bytes]]


class Served(Protocol):
    """What a server needs of its node."""

    def open_entry(self, index: int, subindex: int, *, to_write: bool) -> ObjectValue: ...
    def upload(self, value: ObjectValue) -> bytes: ...
    def download(self, value: ObjectValue, data: bytes) -> None: ...
    def after(self, seconds: float, callback: Callable[[], object]) -> Timer: ...
    def note(self, text: str) -> None: ...


def begins_transfer(request: bytes) -> bool:
    """Whether a request names an entry, given that it is not one of a block's segments."""
    command = request[0]
    if command & SPECIFIER == Request.BLOCK_UPLOAD:
        return not command & Block.START
    if command & SPECIFIER == Request.BLOCK_DOWNLOAD:
        return not command & Block.END
    return command & SPECIFIER in (Request.DOWNLOAD, Request.UPLOAD)


def _segments(data: bytes) -> list[bytes]:
    return [data[start : start + _SEGMENT_SIZE] for start in range(0, len(data), _SEGMENT_SIZE)] or [b""]


def _expect(request: bytes, command: int, mask: int = SPECIFIER) -> None:
    require(request[0] & mask == command, Code.UNEXPECTED_COMMAND, "another transfer was not finished")


class SdoServer:
    def __init__(self, node: Served, send: Callable[[bytes], None]) -> None:
        self._node = node
        self._send = send
        self._transfer: Transfer | None = None
        self._timeout: Timer | None = None
        self._index = 0
        self._subindex = 0

    def receive(self, request: bytes) -> None:
        transfer = self._transfer
        self.forget()
        # The whole byte is compared, because a block transfer's last segment also has the top bit set. No
        # segment begins with exactly 0x80, since that would mean the sequence number 0.
        if request[0] == ABORT:
            return
        try:
            if transfer:
                replies = transfer.send(request)
            else:
                transfer = self._begin(request)
                replies = next(transfer)
        except StopIteration as end:
            replies = end.value
        except Abort as abort:
            self._abort(abort)
            return
        else:
            self._transfer = transfer
            self._timeout = self._node.after(_TIMEOUT_S, lambda: self._abort(Abort(Code.TIMED_OUT)))
        for reply in replies:
            self._send(reply.ljust(FRAME.size, b"\0"))

    def forget(self) -> None:
        """Drop the transfer that is under way, if there is one."""
        self._transfer = None
        if self._timeout:
            self._timeout.cancel()

    def _abort(self, abort: Abort) -> None:
        self.forget()
        if abort.reason:
            self._node.note(f"aborted the SDO transfer: {abort.reason}")
        self._send(self._headed(ABORT, abort.code))

    def _headed(self, command: int, number: int = 0) -> bytes:
        return FRAME.pack(command, self._index, self._subindex, number)

    def _begin(self, request: bytes) -> Transfer:
        command, self._index, self._subindex, size = FRAME.unpack(request)
        require(begins_transfer(request), Code.UNEXPECTED_COMMAND, "no transfer is under way")
        kind = command & SPECIFIER
        to_write = kind in (Request.DOWNLOAD, Request.BLOCK_DOWNLOAD)
        value = self._node.open_entry(self._index, self._subindex, to_write=to_write)
        if kind == Request.UPLOAD:
            return self._upload(self._node.upload(value))
        if kind == Request.BLOCK_UPLOAD:
            return self._block_upload(request, self._node.upload(value))
        if kind == Request.BLOCK_DOWNLOAD:
            return self._block_download(value, size if command & _BLOCK_HAS_SIZE else None, command)
        return self._download(value, request)

    def _upload(self, data: bytes) -> Transfer:
        if 0 < len(data) <= EXPEDITED_SIZE:
            command = Response.UPLOAD | EXPEDITED_SIZE - len(data) << 2 | EXPEDITED | HAS_SIZE
            return [self._headed(command, int.from_bytes(data, "little"))]
        reply = self._headed(Response.UPLOAD | HAS_SIZE, len(data))
        segments = _segments(data)
        for (number, segment), toggle in zip(enumerate(segments, 1), cycle((0, _TOGGLE))):
            request = yield [reply]
            _expect(request, Request.UPLOAD_SEGMENT)
            require(request[0] & _TOGGLE == toggle, Code.TOGGLE_BIT_NOT_ALTERNATED)
            last = _LAST_SEGMENT if number == len(segments) else 0
            unused = _SEGMENT_SIZE - len(segment)
            reply = bytes([Response.UPLOAD_SEGMENT | toggle | unused << 1 | last]) + segment
        return [reply]

    def _download(self, value: ObjectValue, request: bytes) -> Transfer:
        command, _, _, number = FRAME.unpack(request)
        reply = self._headed(Response.DOWNLOAD)
        if command & EXPEDITED:
            if command & HAS_SIZE:
                length = EXPEDITED_SIZE - (command >> 2 & 3)
            else:
                length = value.entry.type.size or EXPEDITED_SIZE
            self._node.download(value, request[-EXPEDITED_SIZE:][:length])
            return [reply]
        size = number if command & HAS_SIZE else None
        _check_announced(value, size)
        data = bytearray()
        for toggle in cycle((0, _TOGGLE)):
            request = yield [reply]
            _expect(request, Request.DOWNLOAD_SEGMENT)
            require(request[0] & _TOGGLE == toggle, Code.TOGGLE_BIT_NOT_ALTERNATED)
            unused = request[0] >> 1 & 7
            data += request[1 : FRAME.size - unused]
            require(len(data) <= _LARGEST_DOWNLOAD, Code.OUT_OF_MEMORY)
            reply = bytes([Response.DOWNLOAD_SEGMENT | toggle])
            if request[0] & _LAST_SEGMENT:
                break
        _check_received(data, size)
        self._node.download(value, bytes(data))
        return [reply]

    def _block_download(self, value: ObjectValue, size: int | None, command: int) -> Transfer:
        _check_announced(value, size)
        replies = [self._headed(Response.BLOCK_DOWNLOAD | _HAS_CRC, _LARGEST_BLOCK)]
        data = bytearray()
        received = 0
        is_complete = False
        while not is_complete:
            segment = yield replies
            replies = []
            is_last, sequence = divmod(segment[0], LAST_OF_BLOCKS)
            require(sequence, Code.INVALID_SEQUENCE_NUMBER)
            if sequence == received + 1:  # After a gap, the client has to send the rest again.
                received = sequence
                data += segment[1:]
                require(len(data) < _LARGEST_DOWNLOAD + _SEGMENT_SIZE, Code.OUT_OF_MEMORY)
                is_complete = bool(is_last)
            if is_last or sequence == _LARGEST_BLOCK:
                replies = [bytes([Response.BLOCK_DOWNLOAD | Block.ACKNOWLEDGE, received, _LARGEST_BLOCK])]
                received = 0
        end = yield replies
        _expect(end, Request.BLOCK_DOWNLOAD | Block.END, SPECIFIER | Block.END)
        unused = end[0] >> 2 & 7
        del data[len(data) - unused :]
        _check_received(data, size)
        if command & _HAS_CRC:
            require(int.from_bytes(end[1:3], "little") == crc_hqx(data, 0), Code.CRC_ERROR)
        self._node.download(value, bytes(data))
        return [bytes([Response.BLOCK_DOWNLOAD | Block.END])]

    def _block_upload(self, request: bytes, data: bytes) -> Transfer:
        block_size, switch_threshold = request[4:6]
        require(0 < block_size <= _LARGEST_BLOCK, Code.INVALID_BLOCK_SIZE)
        if switch_threshold and len(data) <= switch_threshold:
            return (yield from self._upload(data))
        crc = crc_hqx(data, 0) if request[0] & _HAS_CRC else 0
        step_mask = SPECIFIER | Block.START
        request = yield [self._headed(Response.BLOCK_UPLOAD | _HAS_CRC | _BLOCK_HAS_SIZE, len(data))]
        _expect(request, Request.BLOCK_UPLOAD | Block.START, step_mask)
        segments = _segments(data)
        confirmed = 0
        while confirmed < len(segments):
            require(0 < block_size <= _LARGEST_BLOCK, Code.INVALID_BLOCK_SIZE)
            block = []
            for sequence, segment in enumerate(segments[confirmed : confirmed + block_size], 1):
                last = LAST_OF_BLOCKS if confirmed + sequence == len(segments) else 0
                block.append(bytes([last | sequence]) + segment)
            request = yield block
            _expect(request, Request.BLOCK_UPLOAD | Block.ACKNOWLEDGE, step_mask)
            received, block_size = request[1:3]
            require(received <= len(block), Code.INVALID_SEQUENCE_NUMBER)
            confirmed += received
        unused = _SEGMENT_SIZE - len(segments[-1])
        request = yield [struct.pack("<BH", Response.BLOCK_UPLOAD | unused << 2 | Block.END, crc)]
        _expect(request, Request.BLOCK_UPLOAD | Block.END, step_mask)
        return []


def _check_announced(value: ObjectValue, size: int | None) -> None:
    if size is not None:
        value.check_length(size)
        require(size <= _LARGEST_DOWNLOAD, Code.OUT_OF_MEMORY, "a download may take at most 1 MiB")


def _check_received(data: bytearray, size: int | None) -> None:
    if size is not None:
        reason = f"the client announced {size} bytes, and sent {len(data)}"
        require(len(data) <= size, Code.DATA_TOO_LONG, reason)
        require(len(data) >= size, Code.DATA_TOO_SHORT, reason)
