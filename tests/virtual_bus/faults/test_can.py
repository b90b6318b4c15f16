"""Each fault of a CAN bus, as python-can sees it."""

import pytest

from tests.clients import PATIENCE, open_bus

DATA = bytes.fromhex("04D2FF9C")
TRUE = {
    "arbitration_id": 0x1A2,
    "data": DATA,
    "is_extended_id": False,
    "is_remote_frame": False,
    "is_fd": False,
    "is_error_frame": False,
}
VCAN = pytest.param("socketcan:vcan0", marks=pytest.mark.vcan)


@pytest.fixture(params=["slcan://127.0.0.1:0", VCAN])
def rig(request, start, closing):
    bench = start("reference-can", links={"can_sensor": request.param})
    sensor, bus = bench["can_sensor"], closing(open_bus(bench["can_sensor"].endpoint))

    def hear(seconds, count):
        bench.advance(seconds)
        messages = [bus.recv(PATIENCE) for _ in range(count)]
        assert bus.recv(0) is None
        return [{key: getattr(message, key) for key in TRUE} for message in messages]

    return sensor, hear


@pytest.mark.parametrize(
    ("kind", "settings", "changes"),
    [
        ("drop", {}, []),
        ("duplicate", {}, [{}, {}]),
        ("corrupt", {"at": 1, "mask": 0xFF}, [{"data": bytes.fromhex("042DFF9C")}]),
        ("other_id", {}, [{"arbitration_id": 0x1A3}]),
        ("other_id", {"can_id": 7, "keep": True}, [{}, {"arbitration_id": 7}]),
        ("extended", {}, [{"is_extended_id": True}]),
        ("remote", {}, [{"is_remote_frame": True, "data": b""}]),
        ("fd", {}, [{"is_fd": True}]),
        ("wrong_length", {}, [{"data": DATA[:3]}]),
        ("wrong_length", {"length": 8}, [{"data": DATA + bytes(4)}]),
    ],
)
def test_a_frame_is_altered_and_the_next_is_not(rig, kind, settings, changes):
    sensor, hear = rig
    sensor.inject(kind, times=1, **settings)
    assert hear(0.04, len(changes) + 1) == [*(TRUE | change for change in changes), TRUE]


def test_a_delayed_frame_holds_back_those_behind_it(rig):
    sensor, hear = rig
    sensor.inject("delay", ms=50, times=1)
    assert hear(0.069, 0) == []
    assert hear(0.001, 3) == [TRUE] * 3


def test_silence_lasts_as_long_as_it_says(rig):
    sensor, hear = rig
    sensor.inject("silence", ms=110)
    assert hear(0.119, 0) == []
    assert hear(0.001, 1) == [TRUE]


def test_on_looks_at_the_frame_as_candump_writes_it(rig):
    sensor, hear = rig
    sensor.inject("drop", on="1A2#0000")
    assert hear(0.02, 1) == [TRUE]
    sensor.set("voltage", 0)
    assert hear(0.02, 0) == []


@pytest.mark.parametrize("rig", [VCAN], indirect=True)
def test_an_error_frame_reaches_a_kernel_socket(rig):
    sensor, hear = rig
    sensor.inject("error", times=1)
    assert [frame["is_error_frame"] for frame in hear(0.04, 2)] == [True, False]
