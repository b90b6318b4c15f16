"""Modbus's functions: from a request's function code and data to the PDU of its reply.

Each function checks its quantity, then its addresses, as the diagrams of §6 do. Each § is a section of the
Modbus application protocol specification, 1.1b3.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sims.protocols.modbus.registers import BIT_TABLES

_ILLEGAL_FUNCTION = 1
ILLEGAL_ADDRESS = 2
ILLEGAL_VALUE = 3
EXCEPTION = 0x80
"""The bit of a reply's function code that marks an exception."""
_COIL_ON = 0xFF00

# The quantities that one request may name (§6.1 to §6.17).
_MOST_BITS_READ = 2000
_MOST_WORDS_READ = 125
_MOST_BITS_WRITTEN = 1968
_MOST_WORDS_WRITTEN = 123
_MOST_WORDS_WRITTEN_BEFORE_READ = 121

# Read Device Identification (§6.21).
_READ_IDENTIFICATION = 14
_ONE_OBJECT = 4
"""The access code that asks for a single object. Codes 1 to 3 ask for all objects from a given object on."""
_BASIC_CONFORMITY = 0x81
"""The conformity level that offers only the basic objects, either as a stream or one at a time."""
_BASIC_OBJECTS = 3
"""The basic objects are the vendor, the product code and the revision."""
_LONGEST_OBJECT = 80
"""Each object is cut to this many bytes, so that all three fit in one PDU of 253 bytes."""


class Refusal(Exception):
    """The request gets an exception reply."""

    def __init__(self, code: int) -> None:
        self.code = code


class Server(NamedTuple):
    """What the functions need of a device. `fetch_words` and `store_words` may raise `Refusal`."""

    fetch_words: Callable[[str, int, int], list[int]]
    """Reads words, given a table's name, an address and a count."""
    store_words: Callable[[str, int, Sequence[int]], None]
    identity: str


def answer(server: Server, function: int, data: bytes) -> bytes:
    try:
        _require(function in _FUNCTIONS, _ILLEGAL_FUNCTION)
        serve, table = _FUNCTIONS[function]
        return bytes([function]) + serve(server, table, data)
    except Refusal as refusal:
        return exception_reply(function, refusal.code)
    except struct.error:  # The request has the wrong length.
        return exception_reply(function, ILLEGAL_VALUE)


def exception_reply(function: int, code: int) -> bytes:
    return bytes([function | EXCEPTION, code])


def _require(condition: object, code: int = ILLEGAL_VALUE) -> None:
    if not condition:
        raise Refusal(code)


def _read(server: Server, table: str, data: bytes) -> bytes:
    address, count = struct.unpack(">HH", data)
    _require(1 <= count <= (_MOST_BITS_READ if table in BIT_TABLES else _MOST_WORDS_READ))
    words = server.fetch_words(table, address, count)
    if table in BIT_TABLES:
        packed = sum(bit << at for at, bit in enumerate(words)).to_bytes((count + 7) // 8, "little")
    else:
        packed = struct.pack(f">{count}H", *words)
    return bytes([len(packed)]) + packed


def _write_one(server: Server, table: str, data: bytes) -> bytes:
    address, word = struct.unpack(">HH", data)
    _require(table == "holding" or word in (0, _COIL_ON))
    server.store_words(table, address, [word])
    return data


def _write_many(server: Server, table: str, data: bytes) -> bytes:
    address, count, size = struct.unpack_from(">HHB", data)
    packed = data[5:]  # The values follow the address, the count and the byte count.
    if table == "coil":
        _require(1 <= count <= _MOST_BITS_WRITTEN and len(packed) == size == (count + 7) // 8)
        server.store_words(table, address, [(packed[at // 8] >> (at % 8)) & 1 for at in range(count)])
    else:
        _require(1 <= count <= _MOST_WORDS_WRITTEN and len(packed) == size)
        server.store_words(table, address, struct.unpack(f">{count}H", packed))
    return data[:4]  # The reply echoes the address and the count.


def _write_and_read(server: Server, table: str, data: bytes) -> bytes:
    read, write = data[:4], data[4:]
    _, count_written = struct.unpack_from(">HH", write)
    _require(count_written <= _MOST_WORDS_WRITTEN_BEFORE_READ)
    _read(server, table, read)  # If the read is refused, nothing is written.
    _write_many(server, table, write)
    return _read(server, table, read)


def _identify(server: Server, _table: str, data: bytes) -> bytes:
    _require(data[:1] == bytes([_READ_IDENTIFICATION]), _ILLEGAL_FUNCTION)
    _, access, first = struct.unpack("BBB", data)
    _require(1 <= access <= _ONE_OBJECT)
    if first >= _BASIC_OBJECTS:
        _require(access != _ONE_OBJECT, ILLEGAL_ADDRESS)
        first = 0  # A stream that starts at an unknown object starts from the beginning.
    texts = [text.encode()[:_LONGEST_OBJECT] for text in server.identity.split(",", _BASIC_OBJECTS - 1)]
    texts += [b""] * (_BASIC_OBJECTS - len(texts))
    wanted = [first] if access == _ONE_OBJECT else range(first, _BASIC_OBJECTS)
    objects = b"".join(bytes([number, len(texts[number])]) + texts[number] for number in wanted)
    more_follows = next_object = 0
    head = [_READ_IDENTIFICATION, access, _BASIC_CONFORMITY, more_follows, next_object, len(wanted)]
    return bytes(head) + objects


_FUNCTIONS: Mapping[int, tuple[Callable[[Server, str, bytes], bytes], str]] = {
    1: (_read, "coil"),
    2: (_read, "discrete"),
    3: (_read, "holding"),
    4: (_read, "input"),
    5: (_write_one, "coil"),
    6: (_write_one, "holding"),
    15: (_write_many, "coil"),
    16: (_write_many, "holding"),
    23: (_write_and_read, "holding"),
    43: (_identify, ""),
}
"""By function code, the function that serves it and the table that it works on."""
