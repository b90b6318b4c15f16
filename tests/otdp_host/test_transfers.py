"""The transfer grammar of §8.1, as an adapter meets it."""

import asyncio
import os
import socket
import tty

import can
import pytest

from otdp_host import CanDataFrame, I2cTransport, Operation, SpiTransport
from otdp_host.transports.python_can import PythonCanTransport
from tests.otdp_host.rig import REMOVE, Adapter, Bus, Wire, failure, opened, virtual

RECEIVE = {"kind": "stream_receive", "max_bytes": 8, "termination": "lf", "exact_bytes": None}
CAN_SEND = {"kind": "can_send", "id": 0x7FF, "extended": False, "fd": False, "data": b"go"}
CAN_RECEIVE = {"kind": "can_receive", "max_bytes": 8}


def connection(kind, **settings):
    return {"transport.type": kind, "transport.settings": settings}


CAN = connection("can", receive_id=5, extended=False, fd=False, payload_length=2)


class Registers:
    """A chip with a register pointer. A write's first byte sets the pointer, and each read moves it on."""

    def __init__(self):
        super().__init__()
        self.memory, self.pointer = bytearray(16), 0

    def write(self, data):
        self.pointer = data[0]
        self.memory[self.pointer : self.pointer + len(data) - 1] = data[1:]

    def read(self, count):
        self.pointer += count
        return bytes(self.memory[self.pointer - count : self.pointer])

    async def close(self):
        pass


class I2cChip(Registers, I2cTransport):
    async def transfer(self, address, segments):
        if address != 0x48:
            raise OSError("no acknowledgement")
        done = [self.read(each) if isinstance(each, int) else self.write(each) for each in segments]
        return [data for data in done if data is not None]


class SpiChip(Registers, SpiTransport):
    async def transfer(self, data):
        self.write(bytes([data[0] & 0x7F]) if data[0] & 0x80 else data)
        return b"\0" + self.read(len(data) - 1)


async def perform(transport, *transactions, edits=None, mark=True):
    """What each transaction returns, or the class of what it raises."""
    answers = []

    async def body(services, context):
        if mark:
            await context.mark_dispatch_started()
        for transaction in transactions:
            try:
                answers.append(await services.transfer(transaction, context))
            except (ValueError, RuntimeError, TimeoutError, ConnectionError) as error:
                answers.append(ValueError if isinstance(error, ValueError) else type(error))
        return failure("error", "UNSUPPORTED", "unknown")

    driver = await opened("capture", transport, edits, factory=lambda: Adapter(body))
    await driver.run(Operation("identify"))
    await driver.close()
    return answers


@virtual
async def test_a_stream_is_cut_by_terminator_or_by_count():
    exchange = RECEIVE | {"kind": "stream_exchange", "data": b"?"}
    transactions = exchange, RECEIVE | {"termination": "crlf"}, RECEIVE | {"exact_bytes": 3}, RECEIVE
    answers = await perform(Wire(b"a\nb\nc\r\n\n\n\npart"), *transactions)
    assert answers == [{"data": b"a\n"}, {"data": b"b\nc\r\n"}, {"data": b"\n\n\n"}, TimeoutError]


@pytest.mark.parametrize(
    "change",
    [
        {"host": "lab.example"},
        {"data": "text"},
        {"data": b"x" * 65537},
        {"max_bytes": 65537},
        {"max_bytes": True},
        {"exact_bytes": 9},
        {"exact_bytes": -1},
        {"termination": "eom"},
        {"kind": "custom"},
    ],
    ids=lambda change: next(iter(change)),
)
@virtual
async def test_a_transaction_outside_the_grammar_is_refused_whole(change):
    wire = Wire()
    assert await perform(wire, RECEIVE | {"kind": "stream_exchange", "data": b"?"} | change) == [ValueError]
    assert wire.sent == []


@virtual
async def test_a_transaction_must_suit_the_transport():
    assert await perform(Wire(), CAN_SEND, {"kind": "spi_transfer", "data": b"?"}) == [ValueError] * 2


@virtual
async def test_transmitting_needs_the_dispatch_mark():
    wire = Wire()
    assert await perform(wire, {"kind": "stream_send", "data": b"?"}, mark=False) == [RuntimeError]
    assert wire.sent == []


@virtual
async def test_transfers_need_their_permission():
    edits = {"integration.adapter.permissions": [], "capabilities": ["identify"], "parameters": []}
    edits |= {"operations.read": REMOVE, "operations.capture": REMOVE}
    assert await perform(Wire(), {"kind": "stream_send", "data": b"?"}, edits=edits) == [RuntimeError]


@virtual
async def test_a_can_adapter_sends_valid_frames_and_hears_only_its_own_id():
    bus = Bus()
    bus.feed_after(0.1, CanDataFrame(6, b"no"))
    bus.feed_after(0.25, CanDataFrame(5, b"hi"))
    invalid = [CAN_SEND | change for change in ({"id": 0x800}, {"fd": True}, {"data": bytes(9)})]
    *answers, heard = await perform(bus, *invalid, CAN_SEND, CAN_RECEIVE, edits=CAN)
    assert (answers, bus.sent) == ([ValueError] * 3 + [{}], [CanDataFrame(0x7FF, b"go")])
    assert heard == {
        "id": 5,
        "extended": False,
        "fd": False,
        "data": b"hi",
        "received_at": "2026-01-01T00:00:00.250000Z",
        "received_monotonic": 0.25,
    }


@pytest.mark.parametrize(
    ("address", "expected"), [(0x48, {"reads": [b"\x0a", b"\x0b\0"]}), (9, ConnectionError)]
)
@virtual
async def test_i2c_segments_go_to_the_descriptors_address(address, expected):
    segments = [{"write": b"\x02\x0a\x0b"}, {"write": b"\x02"}, {"read_length": 1}, {"read_length": 2}]
    transactions = [
        {"kind": "i2c_transfer", "segments": each} for each in (segments, [], [{"read_length": 0}])
    ]
    answers = await perform(I2cChip(), *transactions, edits=connection("i2c", address=address))
    assert answers == [expected, ValueError, ValueError]


@virtual
async def test_spi_returns_a_byte_for_each_byte():
    edits = connection("spi", mode=0, speed_hz=1000, bits_per_word=8)
    transactions = [{"kind": "spi_transfer", "data": data} for data in (b"\x03\xaa\xbb", b"\x83\0\0")]
    assert (await perform(SpiChip(), *transactions, edits=edits))[1] == {"data": b"\0\xaa\xbb"}


async def test_tcp_delivers_what_came_before_the_close_and_then_reports_it():
    async def serve(reader, writer):
        writer.write(await reader.readline() + b"cut")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        address = f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        answers = await perform(address, RECEIVE | {"kind": "stream_exchange", "data": b"hi\n"}, RECEIVE)
    assert answers == [{"data": b"hi\n"}, ConnectionError]


async def test_a_serial_port_takes_more_than_its_buffer_and_reports_an_unplug():
    master, slave = os.openpty()
    tty.setraw(slave)

    def read_all_then_unplug():
        with open(master, "rb") as device:
            return device.read(60_000)

    sending = {"kind": "stream_send", "data": b"x" * 60_000}
    received, answers = await asyncio.gather(
        asyncio.to_thread(read_all_then_unplug), perform(f"serial:{os.ttyname(slave)}", sending, RECEIVE)
    )
    os.close(slave)
    assert (received, answers) == (sending["data"], [{}, ConnectionError])


async def test_python_can_carries_data_frames_both_ways_and_drops_the_rest():
    with can.Bus("transfers", "virtual") as peer:
        transport = PythonCanTransport(can.Bus("transfers", "virtual"))
        for flags in ({"is_remote_frame": True}, {"is_error_frame": True}, {"data": b"hi"}):
            peer.send(can.Message(arbitration_id=5, is_extended_id=False, **flags))
        heard, _ = await perform(transport, CAN_RECEIVE, CAN_SEND, edits=CAN)
        assert (heard["data"], peer.recv(5).data) == (b"hi", b"go")


async def test_slcan_survives_a_garbled_line_and_reports_a_lost_bus():
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as client, client.makefile("rb") as commands:
                while commands.read(1) not in (b"t", b""):
                    pass
                commands.read(len("7FF2676F\r"))
                client.sendall(b"tZZ\rt00526869\r")

        address = f"slcan://127.0.0.1:{server.getsockname()[1]}"
        _, answers = await asyncio.gather(
            asyncio.to_thread(serve), perform(address, CAN_SEND, CAN_RECEIVE, CAN_RECEIVE, edits=CAN)
        )
    assert (answers[1]["data"], answers[2]) == (b"hi", ConnectionError)
