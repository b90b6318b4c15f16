"""python-can's interface `otdp`, against a real bench."""

import asyncio
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import can
import pytest

from sims import Bench, ModelError
from tests.clients import PATIENCE
from tests.virtual_bus.links.can.test_can_links import MESSAGES, Echo, same
from virtual_bus.links.can import record_adapter

NEW_YEAR_2026 = 1_767_225_600  # date -ud 2026-01-01 +%s
EVERY_KIND = MESSAGES | {
    "20000040#0000000000000000": can.Message(
        arbitration_id=0x40, is_extended_id=False, is_error_frame=True, data=bytes(8)
    ),
    "003##3" + bytes(range(48)).hex().upper(): can.Message(
        arbitration_id=3,
        is_extended_id=False,
        is_fd=True,
        bitrate_switch=True,
        error_state_indicator=True,
        data=range(48),
    ),
}


def standard(number, data=b""):
    return can.Message(arbitration_id=number, is_extended_id=False, data=data)


@pytest.fixture
def bench(start):
    return start("reference-can")


@pytest.fixture
def sensor(bench):
    return bench["can_sensor"]


@pytest.fixture
def connect(sensor, closing):
    return lambda **settings: closing(can.Bus(interface="otdp", channel=sensor.endpoint.url, **settings))


@pytest.mark.parametrize("watched", [False, True])
def test_every_kind_of_frame_goes_both_ways(sensor, connect, watched):
    talker, listener = connect(bitrate=500_000, app_name="CANalyzer"), connect(fd=True)
    if watched:
        listener.fileno()
    for message in EVERY_KIND.values():
        talker.send(message)
    for message in EVERY_KIND.values():
        assert same(listener.recv(PATIENCE), message)
    assert [str(frame) for frame in sensor.traffic.requests] == list(EVERY_KIND)
    assert talker.recv(0) is None


def test_a_stock_slcan_client_shares_the_bus(sensor, connect):
    ours = connect()
    with socket.create_connection(("127.0.0.1", int(sensor.endpoint.url.rpartition(":")[2]))) as stock:
        stock.sendall(b"t1231AB\r")
        assert same(ours.recv(PATIENCE), standard(0x123, b"\xab"))
        ours.send(standard(0x321, b"\xcd"))
        assert stock.recv(100) == b"t3211CD\r"


def test_frames_bear_the_time_at_which_they_were_on_the_bus(bench, connect):
    bus = connect()
    bench.advance(0.07)
    times = [bus.recv(PATIENCE).timestamp - NEW_YEAR_2026 for _ in range(3)]
    assert times == pytest.approx([0.02, 0.04, 0.06], abs=1e-6)


def test_an_own_message_comes_back_before_its_answer(start):
    bench = start(devices={"echo": {"model": Echo}})
    with can.Bus(bench["echo"].endpoint.url, "otdp", receive_own_messages=True) as bus:
        bus.send(standard(418))
        heard = [bus.recv(PATIENCE) for _ in range(2)]
    assert [(message.arbitration_id, message.is_rx) for message in heard] == [(418, False), (419, True)]


def test_filters_skip_other_frames_but_not_error_frames(connect):
    talker, listener = (
        connect(),
        connect(can_filters=[{"can_id": 0x7FF, "can_mask": 0x7FF, "extended": False}]),
    )
    for message in EVERY_KIND.values():
        talker.send(message)
    assert [listener.recv(PATIENCE).arbitration_id for _ in range(2)] == [0x7FF, 0x40]
    assert listener.recv(0) is None


def test_an_fd_frame_is_padded_and_an_impossible_frame_is_refused(sensor, connect):
    bus = connect()
    with pytest.raises(can.CanOperationError, match="800 does not fit 11 bits"):
        bus.send(standard(0x800))
    with pytest.raises(can.CanOperationError, match="cannot hold 65 bytes"):
        bus.send(can.Message(is_fd=True, data=bytes(65)))
    bus.send(can.Message(is_fd=True, data=b"123456789"), timeout=PATIENCE)
    assert [frame.data for frame in sensor.traffic.requests] == [b"123456789\0\0\0"]


def test_frames_sent_just_before_shutdown_arrive_although_input_is_unread(bench, sensor, connect):
    bus = connect()
    bench.advance(1)
    for number in range(500):
        bus.send(standard(number))
    bus.shutdown()
    assert [frame.id for frame in sensor.traffic.requests] == list(range(500))


def test_send_periodic(connect):
    talker, listener = connect(), connect()
    talker.send_periodic([standard(1, b"a"), standard(1, b"b")], 0.001)
    assert [listener.recv(PATIENCE).data for _ in range(4)] == [b"a", b"b", b"a", b"b"]


def test_threads_share_a_bus(connect):
    bus = connect(receive_own_messages=True)

    def send(sender):
        for number in range(200):
            bus.send(standard(sender, bytes([number])))

    def receive():
        return [bus.recv(PATIENCE) for _ in range(300)]

    with ThreadPoolExecutor(5) as threads:
        readers = [threads.submit(receive) for _ in range(2)]
        list(threads.map(send, range(3)))
    heard = [(message.arbitration_id, message.data[0]) for reader in readers for message in reader.result()]
    assert sorted(heard) == [(sender, number) for sender in range(3) for number in range(200)]


def test_the_descriptor_is_readable_until_the_last_frame_is_received(bench, connect):
    bus = connect()
    bus.fileno()
    bench.advance(0.1)
    for _ in range(5):
        assert select.select([bus], [], [], PATIENCE)[0]
        assert bus.recv(PATIENCE)
    assert not select.select([bus], [], [], 0)[0]


async def test_an_asyncio_notifier_gets_frames_that_were_read_before_it_began(bench, connect):
    bus = connect()
    bench.advance(0.1)
    assert bus.recv(PATIENCE)
    reader = can.AsyncBufferedReader()
    with can.Notifier(bus, [reader], loop=asyncio.get_running_loop()):
        async with asyncio.timeout(PATIENCE):
            times = [(await reader.get_message()).timestamp - NEW_YEAR_2026 for _ in range(4)]
    assert times == pytest.approx([0.04, 0.06, 0.08, 0.1], abs=1e-6)


def test_a_bench_that_has_gone_gives_its_last_frames_and_then_an_error(bench, connect):
    bus = connect()
    bench.advance(0.04)
    bench.close()
    assert all(bus.recv(PATIENCE) for _ in range(2))
    for call in (bus.recv, lambda: bus.recv(0), lambda: bus.send(standard(1))):
        with pytest.raises(can.CanOperationError, match="has closed the connection"):
            call()


async def test_an_asyncio_notifier_reports_the_end_of_the_bench_once(bench, connect):
    loop = asyncio.get_running_loop()
    errors = asyncio.Queue()
    loop.set_exception_handler(lambda _, context: errors.put_nowait(context["exception"]))
    with can.Notifier(connect(), [], loop=loop):
        bench.close()
        assert isinstance(await asyncio.wait_for(errors.get(), PATIENCE), can.CanOperationError)
        for _ in range(5):
            await asyncio.sleep(0)
    assert errors.empty()


def test_shutdown_wakes_a_thread_that_waits(bench, connect):
    bus = connect()
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(bus.recv)
        bench.advance(0.001)
        bus.shutdown()
        with pytest.raises(can.CanOperationError, match="shut down"):
            waiting.result(PATIENCE)


@pytest.mark.parametrize(
    ("channel", "remedy"),
    [("can0", "endpoint's url"), (0, "endpoint's url"), ("socketcan:vcan0", 'channel="vcan0"')],
)
def test_a_wrong_channel_is_refused_with_a_remedy(channel, remedy):
    with pytest.raises(can.CanInitializationError, match=remedy):
        can.Bus(channel, "otdp")


def test_the_error_fault_reaches_the_client(bench, sensor, connect):
    sensor.inject("error", times=1)
    bus = connect()
    bench.advance(0.04)
    assert [bus.recv(PATIENCE).is_error_frame for _ in range(2)] == [True, False]


def test_the_error_fault_fails_by_name_if_the_only_client_speaks_slcan():
    def use_slcan():
        with Bench("reference-can", clock="stepped") as bench:
            bench["can_sensor"].inject("error")
            with can.Bus(**bench["can_sensor"].endpoint.python_can):
                bench.advance(0.04)

    with pytest.raises(ModelError, match="slcan has no error frames"):
        use_slcan()


def test_a_client_that_falls_behind_is_told_of_the_overflow(bench, connect, monkeypatch):
    bus = connect()
    with monkeypatch.context() as patch:
        patch.setattr(record_adapter, "MOST_QUEUED_BYTES", 0)
        bench.advance(0.1)
    bench.advance(0.02)
    overflow, frame = bus.recv(PATIENCE), bus.recv(PATIENCE)
    # These are CAN_ERR_CRTL and CAN_ERR_CRTL_RX_OVERFLOW in linux/can/error.h.
    assert (overflow.is_error_frame, overflow.arbitration_id, overflow.data[1]) == (True, 0x04, 0x01)
    assert frame.timestamp - NEW_YEAR_2026 == pytest.approx(0.12, abs=1e-6)


def test_a_server_that_hangs_up_fails_the_constructor():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as threads:
        threads.submit(lambda: server.accept()[0].close())
        with pytest.raises(can.CanInitializationError, match="did not answer as a bench's CAN link"):
            can.Bus(f"slcan://127.0.0.1:{server.getsockname()[1]}", "otdp")


@pytest.fixture
def scripted_bench(closing):
    """Opens a bus on a server that sends the given bytes, one by one, and then reads nothing."""

    def serve(server, output):
        peer = closing(server.accept()[0])
        for byte in output:
            peer.sendall(bytes([byte]))
        return peer

    def connect(output):
        server = closing(socket.create_server(("127.0.0.1", 0)))
        with ThreadPoolExecutor(1) as threads:
            peer = threads.submit(serve, server, output)
            bus = closing(can.Bus(f"slcan://127.0.0.1:{server.getsockname()[1]}", "otdp"))
        closing(peer.result())  # The server now closes first, so that the bus does not wait for it.
        return bus

    return connect


def test_slcan_lines_before_the_welcome_are_skipped_and_a_record_may_come_in_pieces(scripted_bench):
    record = bytes.fromhex("000000000000F03F 23010000 02 0C") + b"twelve bytes"
    message = scripted_bench(b"t1A2404D2FF9C\r!!o!otdp1\r" + record).recv(PATIENCE)
    assert (message.timestamp, message.arbitration_id, message.data) == (1.0, 0x123, b"twelve bytes")


def test_send_times_out_when_the_bench_does_not_read(scripted_bench):
    bus = scripted_bench(b"!otdp1\r")
    bus._connection._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)

    def flood():
        for _ in range(200_000):
            bus.send(can.Message(is_fd=True, data=bytes(64)), timeout=0)

    with pytest.raises(can.CanOperationError, match="transmit buffer is full"):
        flood()
