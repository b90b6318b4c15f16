"""A recording of several devices on one CAN bus holds each frame several times, but a client saw it once."""

import json

import can
import pytest

from sims import Bench, BenchError
from sims.sources import file_loader
from sims.verify import Verifier
from tests.clients import cli
from virtual_bus import CanFrame

TESTER_PRESENT = CanFrame(0x7E0, bytes.fromhex("023E00CCCCCCCCCC"))
JOINED_BY = {
    "bus": ({"bus": "car"}, {"bus": "car"}),
    "name": ({"known_as": "can:can0"}, {"known_as": "can:CAN0"}),
    "both": ({"known_as": "can:can0"}, {"bus": "car", "known_as": "can:can0"}),
    "link": ({"link": "socketcan:vcan0"}, {"link": "socketcan:vcan0"}),
}


@pytest.fixture(params=JOINED_BY)
def recording(tmp_path, request):
    """The sensor sends twice, at 20 ms and 40 ms. Then the client asks the ECU, which answers."""
    path = tmp_path / "bus.jsonl"
    ecu, sensor = JOINED_BY[request.param]
    devices = {"ecu": {"model": "uds", **ecu}, "sensor": {"model": "reference-can", **sensor}}
    with Bench(devices=devices, clock="virtual", record=path) as bench:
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
    assert cli("convert", recording, log).exit_code == 0
    with can.LogReader(log) as reader:
        frames = [(message.arbitration_id, message.is_rx) for message in reader]
    assert frames == [(0x1A2, True), (0x1A2, True), (0x7E0, False), (0x7E8, True)]


def change_the_voltage(recording):
    header, *events = recording.read_text().splitlines()
    fields = json.loads(header)
    fields["devices"]["sensor"]["values"] = {"voltage": 5}
    recording.write_text("\n".join([json.dumps(fields), *events, ""]))


def frames_of(path):
    events = file_loader(path).recording().events()
    return [(each.ns, each.device, each.kind, each.data) for each in events if each.kind in ("in", "out")]


def test_verify_names_the_device_whose_frame_has_changed(recording):
    assert "3 messages matched" in cli("verify", recording).stdout
    change_the_voltage(recording)
    result = cli("verify", recording)
    assert result.exit_code == 1
    assert "sensor sent something other than was recorded" in result.output


def test_an_update_gives_what_recording_again_would(recording):
    change_the_voltage(recording)
    cli("verify", recording, "--update")
    devices = {
        "ecu": {"model": "uds", "bus": "car"},
        "sensor": {"model": "reference-can", "bus": "car", "values": {"voltage": 5}},
    }
    with Bench(devices=devices, clock="virtual", record=recording.with_name("again.jsonl")) as bench:
        bench.advance(0.045)
        bench["ecu"].connect().write(TESTER_PRESENT)
    assert frames_of(recording) == frames_of(recording.with_name("again.jsonl"))
    assert cli("verify", recording).exit_code == 0


def test_an_update_lets_a_device_answer_its_neighbours_new_frames(tmp_path):
    (tmp_path / "pair.py").write_text(
        "from virtual_bus import CanDevice, CanFrame, Option\n"
        "class Greeter(CanDevice):\n"
        "    number = Option(1)\n"
        "    def connected(self):\n"
        "        self.send(CanFrame(0x100, bytes([self.number])))\n"
        "class Gateway(CanDevice):\n"
        "    def handle(self, frame):\n"
        "        self.send(CanFrame(0x200, frame.data))\n"
    )
    text = (
        '[devices.gateway]\nmodel = "pair:Gateway"\nbus = "car"\n'
        '[devices.greeter]\nmodel = "pair:Greeter"\nbus = "car"\n'
    )
    (file := tmp_path / "bench.toml").write_text(text)
    with Bench(file, clock="virtual", record=(path := tmp_path / "pair.jsonl")) as bench:
        bench["gateway"].connect()
    assert "2 messages matched" in cli("verify", path, "--model", file).stdout
    file.write_text(text + "options = { number = 2 }\n")
    cli("verify", path, "--model", file, "--update")
    assert [f"{device} {kind} {frame}" for _, device, kind, frame in frames_of(path)] == [
        "greeter out 100#02",
        "gateway in 100#02",
        "gateway out 200#02",
        "greeter in 200#02",
    ]


def test_real_devices_on_one_bus_are_not_updated(recording):
    nowhere = "slcan://127.0.0.1:1"
    with pytest.raises(BenchError, match="real devices that share a CAN bus"):
        Verifier(at={"ecu": nowhere, "sensor": nowhere}).update(file_loader(recording).recording())


@pytest.mark.parametrize("names", [("booter", "gateway"), ("gateway", "booter")])
def test_a_reset_of_the_whole_bench_verifies(tmp_path, names):
    (tmp_path / "boot.py").write_text(
        "from virtual_bus import CanDevice, CanFrame\n"
        "class Booter(CanDevice):\n"
        "    def start(self):\n"
        "        self.send(CanFrame(0x100))\n"
        "class Gateway(CanDevice):\n"
        "    heard = 0\n"
        "    def handle(self, frame):\n"
        "        self.heard += 1\n"
        "        self.send(CanFrame(0x200, bytes([self.heard])))\n"
    )
    tables = (f'[devices.{name}]\nmodel = "boot:{name.title()}"\nbus = "car"\n' for name in names)
    (file := tmp_path / "bench.toml").write_text("".join(tables))
    with Bench(file, clock="virtual", record=(path := tmp_path / "boot.jsonl")) as bench:
        bench.reset()
        bench["gateway"].connect().write(CanFrame(0x300))
        bench["booter"].reset()
    result = cli("verify", path, "--model", file)
    assert result.exit_code == 0, result.output
