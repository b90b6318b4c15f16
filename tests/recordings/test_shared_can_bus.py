"""A recording of several devices on one CAN bus holds each frame several times, but a client saw it once."""

import json

import can
import pytest

from sims import Bench
from tests.clients import otdp_sim
from virtual_bus import CanFrame

DEVICES = {"ecu": {"model": "uds", "bus": "car"}, "sensor": {"model": "reference-can", "bus": "car"}}
TESTER_PRESENT = CanFrame(0x7E0, bytes.fromhex("023E00CCCCCCCCCC"))


@pytest.fixture
def recording(tmp_path):
    """The sensor sends twice, at 20 ms and 40 ms. Then the client asks the ECU, which answers."""
    path = tmp_path / "bus.jsonl"
    with Bench(devices=DEVICES, clock="virtual", record=path) as bench:
        bench.advance(0.045)
        bench["ecu"].connect().write(TESTER_PRESENT)
    return path


def test_a_driver_passes_the_replay_of_its_own_run(recording):
    with Bench(recording, clock="virtual") as bench:
        client = bench["sensor"].connect()
        client.write(TESTER_PRESENT)
        bench.advance(0.1)
        assert [frame.id for frame in client.read()] == [0x1A2, 0x1A2, 0x7E8]
        bench.check(finished=True)


def test_a_can_log_has_each_frame_once(recording):
    log = recording.with_suffix(".log")
    assert otdp_sim("convert", recording, log).returncode == 0
    with can.LogReader(log) as reader:
        frames = [(message.arbitration_id, message.is_rx) for message in reader]
    assert frames == [(0x1A2, True), (0x1A2, True), (0x7E0, False), (0x7E8, True)]


def test_an_update_that_would_leave_stale_copies_is_refused(recording):
    header, *events = recording.read_text().splitlines()
    fields = json.loads(header)
    fields["devices"]["sensor"]["values"] = {"voltage": 5}
    recording.write_text(before := "\n".join([json.dumps(fields), *events, ""]))
    result = otdp_sim("verify", recording, "--update")
    assert (result.returncode, recording.read_text()) == (2, before)
    assert "record it again" in result.stderr
