"""A redirected bus acts as the interface that the program asked for does in python-can's own source."""

from contextlib import ExitStack

import can
import pytest
from can.interfaces.pcan import PcanBus
from can.interfaces.socketcan import SocketcanBus
from can.interfaces.vector import VectorBus

from sims.bench.directory import directory_of
from sims.client.redirection import redirect
from tests.clients import PATIENCE

OURS = [{"can_id": 0x7A0, "can_mask": 0x7F0}]


def message(number=0x7A0, **fields):
    return can.Message(arbitration_id=number, is_extended_id=False, **fields)


@pytest.fixture
def listener(start):
    bench = start(devices={"sensor": {"model": "reference-can", "known_as": "can:0"}})
    with ExitStack() as undo:
        redirect(undo, directory_of(bench.engine))
        yield undo.enter_context(can.Bus(0, "socketcan", can_filters=OURS))


@pytest.mark.parametrize(
    "open_bus",
    [
        lambda: can.Bus(0, "pcan", state=can.BusState.PASSIVE),
        lambda: can.Bus(0, "kvaser", driver_mode=False),
        lambda: VectorBus(0, listen_only=True),
    ],
)
def test_an_adapter_that_only_listens_sends_nothing(listener, open_bus, caplog):
    with open_bus() as bus:
        bus.send(message(0x7A1))
        listener.send(message(0x123))
        assert 0x123 in (bus.recv(PATIENCE).arbitration_id for _ in range(100))
    with can.Bus(0, "socketcan", listen_only=True) as bus:  # SocketCAN has no such keyword.
        bus.send(message(0x7A2))
    assert listener.recv(PATIENCE).arbitration_id == 0x7A2
    assert "is set only to listen" in caplog.text


@pytest.mark.parametrize("open_bus", [lambda: can.Bus(0, "pcan"), lambda: PcanBus(0)])
def test_a_pcan_bus_can_change_its_state(listener, open_bus):
    with open_bus() as bus:
        for number, state in (0x7A1, can.BusState.PASSIVE), (0x7A2, can.BusState.ACTIVE):
            bus.state = state
            assert bus.state is state
            bus.send(message(number))
    assert listener.recv(PATIENCE).arbitration_id == 0x7A2


@pytest.mark.parametrize(
    ("interface", "dlc", "sent"), [("pcan", 0, ""), ("vector", 4, "01020000"), ("socketcan", 0, "0102")]
)
def test_a_vendors_adapter_sends_as_many_bytes_as_the_dlc_says(listener, interface, dlc, sent):
    with can.Bus(0, interface) as bus:
        bus.send(message(dlc=dlc, data=[1, 2]))
    assert listener.recv(PATIENCE).data.hex() == sent


@pytest.mark.parametrize(
    ("open_bus", "after_the_change"),
    [(lambda: can.Bus(0, "socketcan"), 1), (lambda: SocketcanBus(0), 1), (lambda: can.Bus(0, "kvaser"), 2)],
)
def test_on_socketcan_a_periodic_message_changes_only_by_modify_data(listener, open_bus, after_the_change):
    def next_period():
        """The byte of the second frame after a marker. The first may have been under way before it."""
        bus.send(message(0x7AF))
        while listener.recv(PATIENCE).arbitration_id != 0x7AF:
            pass
        listener.recv(PATIENCE)
        return listener.recv(PATIENCE).data[0]

    with open_bus() as bus:
        task = bus.send_periodic(periodic := message(data=[1]), 0.002)
        periodic.data[0] = 2
        assert next_period() == after_the_change
        task.modify_data(periodic)
        assert next_period() == 2
        task.stop()
        task.thread.join()
        periodic.data[0] = 3
        task.start()
        assert next_period() == 3
        task.stop()
        task.thread.join()


def test_a_vector_bus_takes_a_list_of_one_channel_and_can_be_flushed(listener):
    with VectorBus([0]) as bus:
        bus.flush_tx_buffer()
        bus.send(message())
    assert listener.recv(PATIENCE).arbitration_id == 0x7A0


def test_an_adapters_own_method_fails_by_name(listener):
    with can.Bus(0, "pcan") as bus, pytest.raises(AttributeError, match=r"has no status; .* not simulated"):
        bus.status()
