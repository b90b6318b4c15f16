"""Reads the packets in a pcap or pcapng file.

dpkt decodes pcap's headers. dpkt's readers are not used, because they take every packet to be from the first
interface, and do not say when a file stops short. Its classes for pcapng blocks are not used either, because
they refuse a comment that is not UTF-8.
"""

import struct
import zlib
from collections.abc import Iterator
from gzip import BadGzipFile
from itertools import count
from pathlib import Path
from typing import IO, Literal, NamedTuple

from dpkt import UnpackError, pcap, pcapng

from sims.recordings.formats.can_logs.packing import open_bytes
from sims.recordings.formats.marks import UnknownFormat
from sims.recordings.problems import Problems
from virtual_bus.errors import BenchError
from virtual_bus.time.timeline import SECOND

_LARGEST_BLOCK = 16 << 20

ByteOrder = Literal["big", "little"]
_LINK_TYPE_MASK = 0xFFFF
"""The link type's bits in a pcap header's `linktype`. The other bits describe the frame check sequence."""
_SMALLEST_BLOCK = 12
"""A pcapng block is its type, its length, a body and its length again. All but the body take four bytes."""
_SECTION = b"\n\r\r\n"
"""The type of a pcapng section header block, with which every pcapng file begins."""
_BYTE_ORDERS: dict[bytes, ByteOrder] = {b"\x1a\x2b\x3c\x4d": "big", b"\x4d\x3c\x2b\x1a": "little"}
_PREFIXES: dict[ByteOrder, str] = {"big": ">", "little": "<"}
_PACKET_BLOCKS = {pcapng.PCAPNG_BT_EPB: "IIII4x", pcapng.PCAPNG_BT_PB: "H2xIII4x"}
"""What comes before a packet's data: its interface, the two halves of its time, and its captured length."""


class Interface(NamedTuple):
    link_type: int
    order: ByteOrder
    """The byte order of the machine that made the capture."""
    name: str = ""
    ticks_a_second: int = 1_000_000
    offset_s: int = 0


class Packet(NamedTuple):
    number: int
    """Packets are counted from 1, as in Wireshark."""
    ns: int
    interface: Interface
    data: bytes


def read_packets(path: Path, problems: Problems) -> Iterator[Packet]:
    number = 0
    try:
        with open_bytes(path) as file:
            magic = file.read(4)
            if magic != _SECTION and int.from_bytes(magic) not in pcap.MAGIC_TO_PKT_HDR:
                raise UnknownFormat(
                    path,
                    "it begins as neither pcap nor pcapng does; if it is one, copy it again in binary mode",
                )
            for number, found in enumerate(_blocks(file) if magic == _SECTION else _records(file, magic), 1):
                interface, ticks, data = found
                ns = ticks * SECOND // interface.ticks_a_second + interface.offset_s * SECOND
                yield Packet(number, ns, interface, data)
    except UnknownFormat:
        raise
    except EOFError:
        problems.add(number + 1, "the file stops short, so this packet and any after it are missing")
    except (ValueError, UnpackError, struct.error, BadGzipFile, zlib.error) as error:
        raise BenchError(
            f"{path}: packet {number + 1}: the file is damaged ({_cause(error)});"
            " copy it again in binary mode, or save it again from Wireshark"
        ) from None


def _cause(error: Exception) -> str:
    return "a block is too short" if isinstance(error, UnpackError | struct.error) else str(error)


def _read(file: IO[bytes], size: int) -> bytes:
    if not 0 <= size <= _LARGEST_BLOCK:
        raise ValueError(f"it claims a length of {size} bytes, and the limit is {_LARGEST_BLOCK >> 20} MiB")
    if len(data := file.read(size)) < size:
        raise EOFError
    return data


def _records(file: IO[bytes], magic: bytes) -> Iterator[tuple[Interface, int, bytes]]:
    """Yield the interface, the time in ticks and the data of each packet in a pcap file."""
    record = pcap.MAGIC_TO_PKT_HDR[int.from_bytes(magic)]
    # Every pcap magic number begins with 0xA1 when it is written big-endian.
    order: ByteOrder = "big" if magic[0] == 0xA1 else "little"
    # The file's header takes 24 bytes, of which the magic number is the first four.
    header = (pcap.FileHdr if order == "big" else pcap.LEFileHdr)(magic + _read(file, 20))
    per_second = SECOND if header.magic == pcap.TCPDUMP_MAGIC_NANO else 1_000_000
    interface = Interface(header.linktype & _LINK_TYPE_MASK, order, "", per_second)
    while first := file.read(1):
        found = record(first + _read(file, record.__hdr_len__ - 1))
        # Despite its name, `tv_usec` holds nanoseconds if the file counts in them.
        yield interface, found.tv_sec * per_second + found.tv_usec, _read(file, found.caplen)


def _blocks(file: IO[bytes]) -> Iterator[tuple[Interface, int, bytes]]:
    """Yield the interface, the time in ticks and the data of each packet in a pcapng file."""
    interfaces: list[Interface] = []
    order: ByteOrder = "big"
    ticks = 0
    for index in count():
        head = file.read(4) if index else _SECTION  # The caller has read the first block's type.
        if not head:
            return
        head += _read(file, _SMALLEST_BLOCK - len(head))
        if head.startswith(_SECTION):
            if head[8:] not in _BYTE_ORDERS:
                raise ValueError("a section has no byte-order mark")
            order = _BYTE_ORDERS[head[8:]]
            interfaces = []
        block = head + _read(file, int.from_bytes(head[4:8], order) - _SMALLEST_BLOCK)
        if block[-4:] != head[4:8]:
            raise ValueError("the two lengths of a block differ")
        kind = int.from_bytes(head[:4], order)
        body = block[8:-4]
        if kind == pcapng.PCAPNG_BT_IDB:
            interfaces.append(_interface(body, order))
        elif kind in _PACKET_BLOCKS or kind == pcapng.PCAPNG_BT_SPB:
            if kind in _PACKET_BLOCKS:
                source, ticks, data = _packet(body, _PREFIXES[order] + _PACKET_BLOCKS[kind])
            else:  # A simple packet block has no time, so it keeps the previous packet's `ticks`.
                source = 0
                length = int.from_bytes(body[:4], order)
                data = body[4 : 4 + length]
            if source >= len(interfaces):
                raise ValueError(f"interface {source} is not described")
            yield interfaces[source], ticks, data


def _packet(body: bytes, layout: str) -> tuple[int, int, bytes]:
    """The interface's number, the time in ticks and the data. No option of a packet matters here."""
    source, high, low, length = struct.unpack_from(layout, body)
    data = body[struct.calcsize(layout) :][:length]
    if len(data) < length:
        raise ValueError("a packet is longer than its block")
    return source, high << 32 | low, data


def _options(data: bytes, order: ByteOrder) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        code, length = struct.unpack_from(f"{_PREFIXES[order]}HH", data, start)
        if code == pcapng.PCAPNG_OPT_ENDOFOPT:
            return
        start += 4
        yield code, data[start : start + length]
        start += length + -length % 4  # A value is padded to 32 bits.


def _interface(body: bytes, order: ByteOrder) -> Interface:
    (link_type,) = struct.unpack_from(f"{_PREFIXES[order]}H6x", body)
    # The options follow the link type, two reserved bytes and the four bytes of the snapshot length.
    options = dict(_options(body[8:], order))
    # A tick is 10 ** -exponent seconds, or 2 ** -exponent if the top bit is set. The default is 1 µs.
    resolution = (options.get(pcapng.PCAPNG_OPT_IF_TSRESOL) or b"\6")[0]
    base = 2 if resolution & 0x80 else 10
    exponent = resolution & 0x7F
    return Interface(
        link_type,
        order,
        options.get(pcapng.PCAPNG_OPT_IF_NAME, b"").rstrip(b"\0").decode(errors="replace"),
        base**exponent,
        int.from_bytes(options.get(pcapng.PCAPNG_OPT_IF_TSOFFSET, b""), order, signed=True),
    )
