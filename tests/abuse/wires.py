"""Fuzz targets for the wire protocols. What comes back is read from the specifications, not with our code."""

import logging
import socket
import struct
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from logging.handlers import BufferingHandler

from pymodbus.framer import FramerRTU

from sims import Bench
from tests.clients import Socket
from tests.protocols.modbus.test_protocol import METER
from tests.protocols.scpi.instrument import Source
from tests.recordings.formats.captures.test_vxi11 import CORE, exchange, marked, xdr
from tests.usb_host import BULK_IN, BULK_OUT, INTERRUPT_IN, UsbHost, header, import_request, submission
from tests.virtual_bus.links.instrument.test_hislip import message
from virtual_bus.links.serial import telnet
from virtual_bus.model.events import Control
from virtual_bus.system.native import reset_on_close

CUT = b"~|"
"""It stands between two writes of an input."""


class _Source(Source):
    def start(self):
        self.traces = defaultdict(bytes)


def scpi_blocks(data):
    """Any bytes come back whole from a block, and replies do not depend on how the input is cut."""
    with Bench(devices={name: {"model": _Source} for name in ("whole", "cut")}, clock="virtual") as bench:
        whole, cut = (bench[name].connect() for name in bench)
        block = b"#%d%d%s" % (len(str(len(data))), len(data), data)
        for client in whole, cut:
            client.write(b'TRAC:DATA "a",%s;DATA? "a"\n' % block)
            assert client.read() == block + b"\n"
        with suppress(BlockingIOError):  # Too many requests wait behind a slow one.
            pieces = (data + b"\nSYST:ERR:ALL?\n").split(CUT)
            whole.write(b"".join(pieces))
            for piece in pieces:
                cut.write(piece)
            assert whole.read() == cut.read()
        cut.signal(Control.CLEAR)
        cut.read()
        cut.write(b"*IDN?\n")
        assert cut.read().count(b",") == 3


@contextmanager
def no_error_logged():
    """An exception in a link does not stop the bench, so only the log shows it."""
    handler = BufferingHandler(capacity=1 << 20)
    handler.setLevel(logging.ERROR)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
    assert not handler.buffer, handler.format(handler.buffer[0])


@contextmanager
def abused(scheme, data):
    """A supply after its clients have gone, and what each sent and got.

    The first byte of each write chooses one of four clients. If nothing follows, that client resets.
    """
    links = {"psu": f"{scheme}://127.0.0.1:0"}
    with no_error_logged(), Bench("reference-psu", links=links, clock="stepped") as bench:
        at, clients, talks = bench["psu"].endpoint, {}, []
        with ExitStack() as stack:
            for piece in filter(None, data.split(CUT)[:32]):
                if (number := piece[0] % 4) not in clients:
                    client = stack.enter_context(socket.create_connection((at.host, at.port)))
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    client.setblocking(False)
                    reset_on_close(client)
                    talks.append((bytearray(), bytearray()))
                    clients[number] = client, *talks[-1]
                client, sent, got = clients[number]
                sent += piece[1:]
                with suppress(OSError):
                    client.sendall(piece[1:])
                bench.advance(0)
                with suppress(OSError):
                    while more := client.recv(1 << 20):
                        got += more
                if not piece[1:]:
                    clients.pop(number)[0].close()
        bench.advance(0)
        yield at, talks


def _records(stream):
    """The whole RPC records in it."""
    record = b""
    while len(stream) >= (end := 4 + int.from_bytes(stream[:4]) % 2**31):
        record += stream[4:end]
        if stream[0] & 0x80:
            yield record
            record = b""
        stream = stream[end:]


def _call(procedure, *arguments):
    return exchange(procedure, arguments, [])[0]


def vxi11(data):
    """Calls are answered once and in order, and no lock or half message outlasts its client."""
    with abused("vxi11", data) as (at, talks), Socket(at) as client:
        for sent, got in talks:
            replies = list(_records(got))
            assert b"".join(map(marked, replies)) == got
            calls = list(_records(sent))[: len(replies)]
            assert [reply[:8] for reply in replies] == [call[:4] + xdr(1) for call in calls]

        def results(*call):
            client.write(_call(*call))
            reply = client.read(int.from_bytes(client.read(4)) % 2**31)
            assert reply[:28] == xdr(7, 1, 0, 0, 0, 0, 0)
            return reply[28:]

        link = int.from_bytes(results(10, 1, 1, 0, b"inst0")[:4])
        assert results(11, link, 0, 0, 8, b"*ESE 5;*ESE?") == xdr(12)
        assert results(12, link, 99, 0, 0, 0, 0) == xdr(4, b"5\n")


def hislip_message(client):
    prologue, kind, code, parameter, length = struct.unpack(">2sBBIQ", client.read(16))
    assert prologue == b"HS"
    return kind, code, parameter, client.read(length)


def hislip(data):
    """Only a server's messages come back, whole, and no lock or half message outlasts its client."""
    with abused("hislip", data) as (at, talks), Socket(at) as first, Socket(at) as second:
        for _, got in talks:
            while got:
                prologue, kind, length = struct.unpack_from(">2sB5xQ", got)
                assert prologue == b"HS"
                assert kind in (1, 2, 3, 5, 6, 7, 9, 11, 13, 14, 16, 18, 20, 22, 23, 25)
                assert len(got) >= 16 + length
                del got[: 16 + length]
        first.write(_INITIALIZE)
        second.write(message(17, 0, hislip_message(first)[2] & 0xFFFF) + message(24) + message(4, 1))
        assert [hislip_message(second) for _ in range(3)][1:] == [(25, 0, 0, b""), (5, 1, 0, b"")]
        first.write(message(7, 0, 2, b"*ESE 5;*ESE?"))
        assert hislip_message(first) == (7, 0, 2, b"5\n")


def _urbs(stream):
    """The number of each, whether data comes in, and the length that it allows."""
    while len(stream) >= 48:
        command, number, inward, length = struct.unpack_from(">II4xI8xI", stream)
        yield number, command == 1 and inward, length * (command == 1)
        stream = stream[48 + length * (command == 1 and not inward) :]


def usbip(data):
    """A URB returns at most once, with no more than it allowed, and the next host finds the device free."""
    with abused("usbtmc", data) as (at, talks), UsbHost(at) as host:
        for sent, got in talks:
            urbs = list(_urbs(sent[40:]))
            waiting = {number: rest for number, *rest in urbs}
            returns = got[320:] if got[2:4] == b"\0\3" and len(waiting) == len(urbs) else b""
            while returns:
                command, number, length = struct.unpack_from(">II16xI", returns)
                inward, allowed = waiting.pop(number)
                assert command in (3, 4)
                assert length <= allowed
                assert len(returns) >= 48 + length * inward
                del returns[: 48 + length * inward]
        assert host.query("*ESE 5;*ESE?") == "5"


def _telnet_items(pieces):
    parser, items = telnet.Parser(), []
    with suppress(telnet.TelnetError):
        for piece in pieces:
            for item in parser.feed(piece):
                items.append(item)
    runs = groupby(items, lambda item: isinstance(item, bytes))
    return [b"".join(run) if is_data else list(run) for is_data, run in runs]


def rfc2217(data):
    """Telnet reads the same however it is cut, and the next client is served."""
    assert _telnet_items(data.split(CUT)) == _telnet_items([data.replace(CUT, b"")])
    assert _telnet_items([data.replace(b"\xff", b"\xff\xff")]) == [data] * bool(data)
    with abused("rfc2217", data) as (at, _), Socket(at) as client:
        client.write(b"*ESE 5;*ESE?\n")
        assert client.readline()[9:] == b"5\n"  # Three offers come first.


_WRAPPINGS = {
    "tcp": lambda unit: b"id\0\0" + len(unit).to_bytes(2) + unit,
    "rtu": lambda unit: unit + FramerRTU.compute_CRC(unit).to_bytes(2),
    "ascii": lambda unit: b":%s%02X\r\n" % (unit.hex().upper().encode(), -sum(unit) % 256),
}


def modbus(data):
    """Each PDU gets its own answer, a refusal changes nothing, and a serial line recovers from any noise."""
    tables = {
        kind: {"model": "modbus", "options": {"registers": METER, "framing": kind}} for kind in _WRAPPINGS
    }
    with Bench(devices=tables, clock="virtual") as bench:
        clients = {kind: bench[kind].connect() for kind in bench}

        def ask(kind, pdu):
            clients[kind].write(_WRAPPINGS[kind](b"\1" + pdu))
            return clients[kind].read()

        def state():
            return ask("tcp", bytes.fromhex("03 0000 000F")), ask("tcp", bytes.fromhex("01 0000 0001"))

        for pdu in (piece[:253] for piece in data.split(CUT)[:16] if piece):
            before, answer = state(), (reply := ask("tcp", pdu))[7:]
            assert reply == _WRAPPINGS["tcp"](b"\1" + answer)
            assert len(answer) <= 253
            assert ask("ascii", pdu) == _WRAPPINGS["ascii"](b"\1" + answer)
            if answer[0] & 0x80:
                assert (answer[0], len(answer), state()) == (pdu[0] | 0x80, 2, before)
            else:
                assert answer[0] == pdu[0]
                assert ask("rtu", pdu) == _WRAPPINGS["rtu"](b"\1" + answer)
        for kind, client in clients.items():
            client.write(data)
            client.read()
            if kind != "tcp":
                client.write(bytes(256) + b"\r\n")
                client.read()
                assert ask(kind, bytes.fromhex("04 0000 0001")) == _WRAPPINGS[kind](
                    b"\1\4\2" + (2301).to_bytes(2)
                )


def _script(*writes):
    return CUT.join(bytes([client]) + b"".join(data) for client, *data in writes)


def _control(number, *setup):
    return submission(number, setup[0] & 0x80, setup[-1], struct.pack("<BBHHH", *setup))


def _bulk(number, transfer):
    return submission(number, BULK_OUT, len(transfer)) + transfer


_INITIALIZE = message(0, 0, 0x01000000, b"hislip0")
_SESSIONS = (0, _INITIALIZE), (1, message(17, 0, 1)), (2, _INITIALIZE), (3, message(17, 0, 2))

SEEDS = {
    scpi_blocks: [
        b'TRAC:DATA "b",#1~|5a\n;"b;DATA? "b",ON\r\nTRAC:DATA "#1",#0a~|b\nTRAC:DATA? "#1"',
        b"ROUT:CLOS? (@1,3:5);:LIST? 1,2 mV;:INIT 1;*WAI;:LAB 'a''~|#12'\nTRAC:DATA 'c',#9999999999",
    ],
    vxi11: [
        _script(
            (
                0,
                _call(10, 1, 1, 0, b"inst0"),
                _call(11, 1, 0, 0, 8, b"*IDN?"),
                _call(12, 1, 9, 0, 0, 128, 44),
            ),
            (1, _call(10, 2, 0, 0, b"inst0"), _call(18, 2, 1, 9999), _call(12, 2, 99, 9999, 0, 0, 0)),
            (0,),
            (2, marked(xdr(8, 0, 2, CORE + 1, 1), last=False), marked(xdr(1, 0, 0, 0, 0, 2))),
        ),
        _script(
            (0, marked(xdr(9, 0, 2, 100_000, 2, 3, 0, 0, 0, 0, CORE, 1, 6, 0)), _call(10, 1, 0, 0, b"inst0")),
            (0, _call(20, 1, 1, b"h"), *(_call(procedure, 1, 0, 0, 0) for procedure in (13, 14, 15, 18, 19))),
            (0, _call(11, 1, 0, 0, 0, b"VOLT #15a"), _call(25, 0, 0, 0, 0, 0), _call(26), _call(23, 1)),
        ),
    ],
    hislip: [
        _script(
            *_SESSIONS,
            (1, message(15, payload=(40).to_bytes(8)), message(4, 1), message(24)),
            (0, message(6, 0, 2, b"*ID"), message(7, 0, 4, b"N?"), message(12, 1, 6)),
            (2, message(7, 0, 2, b"VOLT #15a")),
            (3, message(4, 1, 9999, b"key"), message(21)),
            (1, message(19), message(10, 1), message(4)),
            (0, message(8)),
            (1,),
        )
    ],
    usbip: [
        _script(
            (1, bytes.fromhex("0111 8005 00000000")),
            (0, import_request()),
            (
                0,
                _control(1, 0x80, 6, 0x200, 0, 255),
                _control(2, 0, 9, 1, 0, 0),
                _control(3, 0xA1, 7, 0, 0, 24),
            ),
            (0, _bulk(4, header(1, 1, 5, 1) + b"*IDN?\0\0\0"), _bulk(5, header(2, 2, 9, 2, 44))),
            (0, submission(6, BULK_IN, 512), submission(7, INTERRUPT_IN, 2), _control(8, 0xA1, 128, 5, 0, 3)),
            (0, submission(9, BULK_IN, 512), struct.pack(">6I24x", 2, 10, 0x10001, 0, 0, 9)),
            (
                0,
                _control(11, 0xA2, 3, 2, BULK_IN, 2),
                _control(12, 0xA1, 5, 0, 0, 1),
                _bulk(13, header(128, 3)),
            ),
            (2, import_request()),
        )
    ],
    rfc2217: [
        _script(
            (0, bytes.fromhex("FFFB2C FFFD03 FFFA2C01 0000 2580 FFF0 FFF1 FFFA2C05 08")),
            (0, bytes.fromhex("FFF0 FFFA2C0B FFFF FFF0 FFFA2C0C 03 FFF0 FFFE00"), b"*IDN?\n\xff\xff"),
        )
    ],
    modbus: [
        CUT.join(map(bytes.fromhex, pdus.split(",")))
        for pdus in (
            "01 0000 0001, 02 0000 0001, 04 0000 0003, 05 0000 FF00, 06 0003 4142, 0F 0000 0001 01 01",
            "10 0009 0002 04 3FC00000, 17 0000 000F 000B 0001 02 4000, 2B 0E 01 00",
        )
    ],
}
