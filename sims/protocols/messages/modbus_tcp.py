"""Modbus TCP: an MBAP header (the TCP guide 1.0b, §3.1.3), and a PDU (the application protocol 1.1b3, §6).

transaction ID (2 bytes) | protocol, always 0 (2) | length of the rest (2) | unit | function | data
"""

import struct
from contextlib import suppress

from sims.protocols.messages.base import Id, Protocol

# Offsets in a message.
_LENGTH_END = 6
_UNIT = 6
_FUNCTION = 7
_DATA = 8

_SHORTEST_MESSAGE = 8
_LENGTHS = range(2, 255)
"""What the length field may hold: the unit's byte, and a PDU of 1 to 253 bytes."""
_EXCEPTION = 0x80
"""The bit of a reply's function code that marks an exception."""
_WRITE_REGISTERS = 16
_MASK_WRITE = 22
_READ_AND_WRITE = 23
_ENCAPSULATED = 43
_READ_IDENTIFICATION = b"\x0e"
_READS = {1: "coil", 2: "discrete", 3: "holding", 4: "input"}
_SINGLE_WRITES = {5: "coil", 6: "holding"}
_MULTIPLE_WRITES = {15: "coil", 16: "holding"}
_BIT_FUNCTIONS = (1, 2, 15)
_COIL_STATES = {0x0000: "off", 0xFF00: "on"}
_EXCEPTIONS = {
    1: "illegal function",
    2: "illegal data address",
    3: "illegal data value",
    4: "server device failure",
    5: "acknowledge",
    6: "server device busy",
    8: "memory parity error",
    10: "gateway path unavailable",
    11: "gateway target device failed to respond",
}


class ModbusTcp(Protocol):
    only_answers = True

    def size(self, data: bytes, start: int = 0) -> int:
        header = data[start : start + _LENGTH_END]
        if any(header[2:5]):  # The protocol is 0, and so is the high byte of any valid length.
            return 0
        if len(header) < _LENGTH_END:
            return _SHORTEST_MESSAGE  # The header is unfinished, so this length reaches past the data.
        length = header[-1]
        return _LENGTH_END + length if length in _LENGTHS else 0

    def ids(self, message: bytes) -> list[Id]:
        return [Id("transaction", message[:2], 0)] if len(message) >= 2 and self.size(message) else []

    def describe(self, message: bytes, *, is_request: bool) -> str | None:
        if not self.is_whole(message):
            return None
        meaning = describe_pdu(message[_FUNCTION], message[_DATA:], is_request=is_request)
        return f"unit {message[_UNIT]}: {meaning}"

    def is_proof(self, request: bytes, reply: bytes) -> bool:
        """Whether the reply fits the request's unit, function and data, which shows that this is Modbus TCP.

        The header alone proves little: the RTU request 01 03 00 00 00 02 c4 0b also has a valid MBAP header.
        """
        function, asked, answer = request[_FUNCTION], request[_DATA:], reply[_DATA:]
        if reply[_UNIT] != request[_UNIT] or _request(function, asked) is None:
            return False
        if reply[_FUNCTION] == function | _EXCEPTION:
            return len(answer) == 1 and answer[0] in _EXCEPTIONS
        if reply[_FUNCTION] != function:
            return False
        if function in _READS or function == _READ_AND_WRITE:
            # Bytes 2 and 3 of the request's data are the count to read.
            return _values(function, answer, int.from_bytes(asked[2:4])) is not None
        if function == _ENCAPSULATED:
            # The reply echoes the request's interface type and access code.
            return answer.startswith(asked[:2])
        # A multiple write echoes its address and count, and any other write echoes all of its data.
        return answer == (asked[:4] if function in _MULTIPLE_WRITES else asked)


def describe_pdu(function: int, data: bytes, *, is_request: bool) -> str:
    meaning = _request(function, data) if is_request else _reply(function, data)
    return meaning or f"function {function}, data {data.hex(' ') or 'none'}"


def _request(function: int, data: bytes) -> str | None:
    """What a request means, or None if its function is a rare one or its data has the wrong layout."""
    with suppress(struct.error):
        if function in _READS:
            return f"read {_place(_READS[function], data)}"
        if function in _SINGLE_WRITES:
            address, word = struct.unpack(">HH", data)
            table = _SINGLE_WRITES[function]
            value = _COIL_STATES.get(word, word) if table == "coil" else word
            return f"write {table} {address} = {value}"
        if function in _MULTIPLE_WRITES:
            values = _values(function, data[4:], int.from_bytes(data[2:4]))
            return values and f"write {_place(_MULTIPLE_WRITES[function], data[:4])} = {values}"
        if function == _MASK_WRITE:
            address, and_mask, or_mask = struct.unpack(">HHH", data)
            return f"mask holding {address} with AND {and_mask:#06x}, OR {or_mask:#06x}"
        if function == _READ_AND_WRITE:
            write = _request(_WRITE_REGISTERS, data[4:])
            return write and f"{write}, and read {_place('holding', data[:4])}"
        if function == _ENCAPSULATED and data.startswith(_READ_IDENTIFICATION):
            _, access, first = struct.unpack("BBB", data)
            return f"read identification, access {access}, from object {first}"
    return None


def _reply(function: int, data: bytes) -> str | None:
    """What a reply means, as far as can be told without its request."""
    if function & _EXCEPTION and len(data) == 1:
        name = _EXCEPTIONS.get(data[0], "not a standard one")
        return f"exception {data[0]} ({name}) to function {function - _EXCEPTION}"
    if data and (function in _READS or function == _READ_AND_WRITE):
        byte_count = data[0]
        values = _values(function, data, byte_count * 8 if function in _BIT_FUNCTIONS else byte_count // 2)
        return values and f"{_READS.get(function, 'holding')} = {values}"
    if function in _MULTIPLE_WRITES and len(data) == 4:
        return f"done: write {_place(_MULTIPLE_WRITES[function], data)}"
    if function in _SINGLE_WRITES or function == _MASK_WRITE:
        echo = _request(function, data)
        return echo and f"done: {echo}"
    return None


def _place(table: str, data: bytes) -> str:
    """Describe the address and the count that make up the four bytes of `data`."""
    address, count = struct.unpack(">HH", data)
    return f"{table} {address}, count {count}"


def _values(function: int, data: bytes, count: int) -> str | None:
    return " ".join(map(str, unpack(data, count, in_bits=function in _BIT_FUNCTIONS))) or None


def unpack(data: bytes, count: int, *, in_bits: bool) -> list[int]:
    """The bits or registers that follow a byte count. The list is empty unless there are exactly `count`."""
    size = (count + 7) // 8 if in_bits else count * 2
    if len(data) != 1 + size or data[0] != size:
        return []
    if in_bits:
        bits = int.from_bytes(data[1:], "little")  # The first coil is the lowest bit of the first byte.
        return [(bits >> index) & 1 for index in range(count)]
    return list(struct.unpack(f">{count}H", data[1:]))
