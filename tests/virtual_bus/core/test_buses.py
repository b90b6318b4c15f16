"""Several devices on one link."""

import can
import pytest

from sims import BenchError, ModelError
from sims.bench.config import BenchConfig
from sims.bench.wiring import wire
from tests.clients import PATIENCE, ask, cli, connect, is_quiet, open_bus
from virtual_bus import CanDevice, CanFrame, Option, StreamDevice


class Unit(StreamDevice):
    """Answers a line that begins with its address, or with a star."""

    default_link = "pty:"
    address = Option("1")

    def handle(self, request):
        return f"unit {self.address}\n".encode() if request[:1].decode() in (self.address, "*") else None


class Relay(CanDevice):
    """Answers the frame `hears` with the next ID."""

    hears = Option(1)

    def handle(self, frame):
        if frame.id == self.hears:
            self.send(CanFrame(self.hears + 1, b""))


def line(link=None):
    units = {f"u{n}": {"model": Unit, "bus": "rs485", "options": {"address": n}} for n in "123"}
    return units | {"u2": units["u2"] | ({"link": link} if link else {})}


def notes(device):
    return [entry.data for entry in device.traffic.log if entry.kind == "note"]


@pytest.mark.parametrize("link", [None, "tcp://127.0.0.1:0"])
def test_three_devices_on_one_link_answer_each_under_its_own_faults(start, closing, link):
    bench = start(devices=line(link))
    assert len({bench[name].endpoint.url for name in bench}) == 1
    assert bench["u1"].endpoint.url.startswith("tcp:" if link else "serial:")
    bench["u2"].inject("delay", ms=100)
    bench["u3"].inject("replace", data="garbled\n")
    client = closing(connect(bench["u1"].endpoint))
    assert [ask(client, "1?"), ask(client, "3?")] == ["unit 1", "garbled"]
    client.write(b"2?\n")
    bench.advance(0.099)
    assert is_quiet(client)
    bench.advance(0.001)
    assert client.readline() == b"unit 2\n"
    for name, output in {"u1": b"unit 1\n", "u2": b"unit 2\n", "u3": b"garbled\n"}.items():
        traffic = bench[name].traffic
        assert (traffic.requests, traffic.output, notes(bench[name])) == ([b"1?", b"3?", b"2?"], output, [])


def test_devices_that_answer_at_once_over_tcp_get_a_note(start, closing):
    bench = start(devices=line("tcp://127.0.0.1:0"))
    bench["u3"].inject("drop")
    client = closing(connect(bench["u1"].endpoint))
    assert [ask(client, "*"), client.readline()] == ["unit 1", b"unit 2\n"]
    assert notes(bench["u1"]) == notes(bench["u2"]) == ["collision: u1 and u2 sent at once"]
    assert notes(bench["u3"]) == []
    bench.check(finished=True)


@pytest.mark.parametrize("link", ["pty:", "pty:?baud=115200"])
def test_two_answers_to_one_request_fail_the_run_on_a_serial_line(start, closing, link):
    bench = start(devices=line(link))
    bench["u3"].inject("drop")
    client = closing(connect(bench["u1"].endpoint))
    client.write(b"*\n")
    bench.advance(1)
    assert [client.readline(), client.readline()] == [b"unit 1\n", b"unit 2\n"]
    with pytest.raises(ModelError, match="u1 and u2 answered it at once"):
        bench.check(finished=True)


def test_answers_to_two_requests_in_one_write_pass(start, closing):
    bench = start(devices=line())
    client = closing(connect(bench["u1"].endpoint))
    client.write(b"1?\n2?\n")
    assert [client.readline(), client.readline()] == [b"unit 1\n", b"unit 2\n"]
    bench.check(finished=True)


def test_answers_in_turn_pass_and_so_does_their_replay(start, tmp_path):
    def converse(bench):
        with connect(bench["u1"].endpoint) as client:
            client.write(b"*\n")
            bench.advance(1)
            replies = [client.readline() for _ in range(3)]
        bench.check(finished=True)
        return replies

    path = tmp_path / "r.jsonl"
    with start(devices=line(), record=path) as bench:
        bench["u2"].inject("delay", ms=10)
        bench["u3"].inject("delay", ms=20)
        assert converse(bench) == [b"unit 1\n", b"unit 2\n", b"unit 3\n"]
    with start(path) as replay:
        assert converse(replay) == [b"unit 1\n", b"unit 2\n", b"unit 3\n"]


def test_a_shared_line_is_recorded_and_replayed_as_one(start, tmp_path):
    def converse(bench):
        with connect(bench["u3"].endpoint) as client:
            return [ask(client, f"{n}?") for n in "312"]

    path = tmp_path / "r.jsonl"
    with start(devices=line(), record=path) as bench:
        assert converse(bench) == ["unit 3", "unit 1", "unit 2"]
    with start(path) as replay:
        assert converse(replay) == ["unit 3", "unit 1", "unit 2"]


def test_a_bus_takes_one_link_and_one_kind_of_device(start):
    with pytest.raises(BenchError, match='the bus "rs485" already has the link of u2'):
        start(devices=line("pty:") | {"u4": {"model": Unit, "bus": "rs485", "link": "tcp://127.0.0.1:0"}})
    with pytest.raises(BenchError, match="only one is a CAN device"):
        start(devices=line() | {"relay": {"model": Relay, "bus": "rs485"}})


def test_a_bench_file_names_buses(tmp_path):
    path = tmp_path / "bench.toml"
    path.write_text('[devices.a]\nmodel = "reference-psu"\nbus = 3\n')
    result = cli("up", path)
    assert result.exit_code == 2
    assert "devices.a: bus" in result.stderr


def test_private_can_buses_stand_side_by_side(start, closing, caplog):
    relays = {"a": ("left", 1), "b": ("left", 2), "c": ("right", 2)}
    bench = start(
        devices={n: {"model": Relay, "bus": bus, "options": {"hears": id}} for n, (bus, id) in relays.items()}
    )
    left = closing(open_bus(bench["a"].endpoint))
    left.send(can.Message(arbitration_id=1, is_extended_id=False))
    assert [left.recv(PATIENCE).arbitration_id for _ in range(2)] == [2, 3]
    assert len(bench["c"].traffic) == 0
    assert not caplog.records


def test_can_devices_that_end_up_apart_are_told_so(start, caplog):
    start(devices={"a": {"model": Relay}, "b": {"model": Relay}})
    assert 'a and b are on separate CAN buses; give them the same "bus"' in caplog.text


def test_a_recording_of_a_line_that_one_device_has_cut_verifies(start, tmp_path):
    path = tmp_path / "r.jsonl"
    devices = {name: {"model": "reference-psu", "bus": "line", "link": "memory:"} for name in ("a", "b")}
    with start(devices=devices, record=path) as bench:
        bench["a"].inject("disconnect", on="*IDN?")
        bench["a"].connect().write(b"*IDN?\n")
        assert bench["b"].traffic.log[-1].kind == "close"
    assert cli("verify", path).exit_code == 0


def test_two_named_can_buses_never_meet_on_vcan0():
    config = BenchConfig()
    config.add_devices({name: {"model": Relay, "bus": name} for name in ("a", "b")})
    first, second = wire(config.devices, private=False, vcan=False, virtual=False, host="127.0.0.1")
    assert first.urls == {"a": "can:"}
    assert second.urls == {"b": "slcan://127.0.0.1:0"}


def test_can_devices_that_answer_each_other_are_replayed_on_one_bus(start, tmp_path):
    def converse(bench):
        node = bench["a"].connect()
        bench.advance(0.25)
        return [frame.id for frame in node.read()]

    class Beacon(CanDevice):
        def start(self):
            self.every(0.1, lambda: self.send(CanFrame(1, b"")))

    path = tmp_path / "r.jsonl"
    devices = {"a": {"model": Beacon, "bus": "x"}, "b": {"model": Relay, "bus": "x"}}
    with start(devices=devices, clock="virtual", record=path) as bench:
        assert converse(bench) == [1, 2, 1, 2]
    with start(path, clock="virtual") as replay:
        assert converse(replay) == [1, 2, 1, 2]
        replay.check(finished=True)


@pytest.mark.parametrize("buses", [("body", "engine"), (None, "engine"), ("body", None)])
def test_where_can_means_vcan0_a_second_bus_is_refused_and_gets_no_slcan(start, buses):
    devices = {name: {"model": "reference-can", "bus": bus} for name, bus in zip("ab", buses, strict=True)}
    with pytest.raises(BenchError, match="a and b are on different CAN buses, and vcan0 can carry only one"):
        start(devices=devices, vcan=True)
