"""Says what a Modbus message in the log means, in any framing, with the names and values of its registers."""

import json
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

from sims.protocols.messages import modbus_tcp
from sims.protocols.messages.pieces import runs
from sims.protocols.modbus.framing import FRAMINGS
from sims.protocols.modbus.registers import BIT_TABLES, Register, Tables
from virtual_bus.model.device import Logged

_LONGEST_FRAME = {"rtu": 256, "ascii": 513, "tcp": 260}
_READS = {1: "coil", 2: "discrete", 3: "holding", 4: "input"}
_WRITE_COIL, _WRITE_REGISTER, _WRITE_COILS, _WRITE_REGISTERS, _READ_AND_WRITE = 5, 6, 15, 16, 23
_COIL_STATES = {0x0000: 0, 0xFF00: 1}
_EXCEPTION = 0x80


class _Message(NamedTuple):
    transaction: bytes
    """The transaction ID. It is empty in RTU and ASCII, since only Modbus TCP has one."""
    unit: int
    function: int
    data: bytes

    def answers(self, request: "_Message") -> bool:
        return (self.transaction, self.function & ~_EXCEPTION) == (request.transaction, request.function)


class _Span(NamedTuple):
    """The addresses that a request reads or writes, with their words or bits if those are known."""

    verb: str
    table: str
    addresses: range
    words: Sequence[int] = ()


def describe(
    framing: str, message: Logged, earlier: Iterator[Logged], tables: dict[int, Tables]
) -> str | None:
    """Describe the Modbus messages that end in `message`, which is one read or write in the log.

    `earlier` gives the reads and writes before it, newest first. `tables` has each known unit's registers.
    """
    found = runs(chain([message], earlier), partial(_frames, framing), _LONGEST_FRAME[framing])
    own = [_parse(framing, frame) for frame in next(found).messages]
    asked = (_parse(framing, frame) for run in found if run.is_input for frame in reversed(run.messages))
    requests: list[_Message] = []
    lines = []
    for each in own:
        registers = tables.get(each.unit, {})
        if message.is_input:
            line = _request(each, registers)
        else:
            # Without a transaction ID, only the latest request can be the one that is answered.
            while not any(map(each.answers, requests)) and (each.transaction or not requests):
                if (request := next(asked, None)) is None:
                    break
                requests.append(request)
            line = _reply(each, next(filter(each.answers, requests), None), registers)
        lines.append(f"unit {each.unit}: {line}")
    return "; ".join(lines) or None


def _frames(framing: str, data: bytes) -> list[bytes]:
    """The frames that `data` consists of, or an empty list if any of them is unfinished or damaged."""
    if framing == "tcp":
        protocol = modbus_tcp.ModbusTcp()
        frames = list(protocol.split(data))
        return frames if all(map(protocol.is_whole, frames)) else []
    if framing == "ascii":
        frames = data.split(b"\r\n")[:-1] if data.endswith(b"\r\n") else []
    else:
        frames = [data] if len(data) <= _LONGEST_FRAME["rtu"] else []
    return frames if all(map(FRAMINGS[framing].unwrap, frames)) else []


def _parse(framing: str, frame: bytes) -> _Message:
    message = FRAMINGS[framing].unwrap(frame)
    assert message
    return _Message(frame[:2] if framing == "tcp" else b"", message[0], message[1], message[2:])


def _request(request: _Message, registers: Tables) -> str:
    return _listed(_spans(request), registers) or _plain(request, is_request=True)


def _reply(reply: _Message, request: _Message | None, registers: Tables) -> str:
    plain = _plain(reply, is_request=False)
    if not request or request.unit != reply.unit or not (spans := _spans(request)):
        return plain
    if reply.function & _EXCEPTION:
        return f"{plain}, {_listed(spans, registers)}"
    last = spans[-1]
    if last.verb == "read":
        words = _unpack(last.table, len(last.addresses), reply.data)
        return _listed([last._replace(words=words)], registers) if words else plain
    # The reply to a write echoes the address, and then the value or the count.
    return f"done: {_listed(spans, registers)}" if reply.data == request.data[:4] else plain


def _plain(message: _Message, *, is_request: bool) -> str:
    return modbus_tcp.describe_pdu(message.function, message.data, is_request=is_request)


def _spans(request: _Message) -> list[_Span]:
    """The span that a request writes, if any, and then the span that it reads, if any.

    The list is empty if the request is malformed, or if its function is not one of those handled here.
    """
    function, data = request.function, request.data
    with suppress(struct.error):
        address, number = struct.unpack_from(">HH", data)
        one, many = range(address, address + 1), range(address, address + number)
        if function in _READS and len(data) == 4:
            return [_Span("read", _READS[function], many)]
        if function == _WRITE_REGISTER and len(data) == 4:
            return [_Span("write", "holding", one, [number])]
        if function == _WRITE_COIL and len(data) == 4 and number in _COIL_STATES:
            return [_Span("write", "coil", one, [_COIL_STATES[number]])]
        if function in (_WRITE_COILS, _WRITE_REGISTERS):
            table = "coil" if function == _WRITE_COILS else "holding"
            words = _unpack(table, number, data[4:])
            return [_Span("write", table, many, words)] if words else []
        if function == _READ_AND_WRITE:
            write = _spans(request._replace(function=_WRITE_REGISTERS, data=data[4:]))
            return [*write, _Span("read", "holding", many)] if write else []
    return []


def _unpack(table: str, count: int, data: bytes) -> Sequence[int]:
    """The bits or words that follow a byte count. The result is empty unless there are exactly `count`."""
    return modbus_tcp.unpack(data, count, in_bits=table in BIT_TABLES)


def _listed(spans: Sequence[_Span], registers: Tables) -> str:
    lines = []
    for span in spans:
        place = f"{span.verb} {span.table} {span.addresses.start}, count {len(span.addresses)}"
        contents = ", ".join(_contents(span, registers.get(span.table, {})))
        lines.append(f"{place}: {contents}" if contents else place)
    return ", and ".join(lines)


def _contents(span: _Span, by_address: dict[int, list[Register]]) -> Iterator[str]:
    """Yield the name of each register in the span, with its value if the span's words are known.

    A word is shown as a raw number if it has no register, or if the span covers only part of its register.
    """
    words = dict(zip(span.addresses, span.words, strict=False))
    # A request may name 65,535 addresses, so those without a register or a word are not visited.
    for address in words or sorted(filter(span.addresses.__contains__, by_address)):
        if words and address not in by_address:
            yield f"{address} = {words[address]}"
        for register in by_address.get(address, ()):
            if register.address not in span.addresses or register.addresses[-1] not in span.addresses:
                part = f"word {address - register.address + 1} of {register.name}"
                yield f"{part} = {words[address]}" if words else part
            elif address == register.address:
                yield _with_value(register, words) if words else register.name


def _with_value(register: Register, words: dict[int, int]) -> str:
    value = json.dumps(register.decode([words[at] for at in register.addresses]), ensure_ascii=False)
    return f"{register.name} = {value} {register.unit or ''}".rstrip()
