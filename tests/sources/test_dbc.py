"""Each expected payload is worked out by hand from the database's bit positions."""

import sys

import can
import cantools
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sims import Bench, BenchError
from sims.control.server import ControlServer
from tests.clients import PATIENCE, ROOT, cli, open_bus
from virtual_bus import CanFrame

VEHICLE = ROOT / "examples/vehicle.dbc"
TEXT = VEHICLE.read_text()
LINKS = ["slcan://127.0.0.1:0", pytest.param("socketcan:vcan0", marks=pytest.mark.vcan)]
NESTED = """BU_: A
BO_ 1 Tree: 3 A
 SG_ Outer M : 0|8@1+ (1,0) [0|0] "" A
 SG_ Plain m0 : 8|8@1+ (1,0) [0|0] "" A
 SG_ Inner m1M : 8|8@1+ (1,0) [0|0] "" A
 SG_ Left m4 : 16|8@1+ (1,0) [0|0] "" A
 SG_ Right m5 : 16|8@1+ (1,0) [0|0] "" A
BA_DEF_ BO_ "GenMsgCycleTime" INT 0 65535;
BA_DEF_DEF_ "GenMsgCycleTime" %d;
SG_MUL_VAL_ 1 Plain Outer 0-0;
SG_MUL_VAL_ 1 Inner Outer 1-1;
SG_MUL_VAL_ 1 Left Inner 4-4;
SG_MUL_VAL_ 1 Right Inner 5-5;
"""


@pytest.fixture
def play(start, tmp_path):
    def play(text=TEXT, link="memory:", values=(), **options):
        (path := tmp_path / "vehicle.dbc").write_bytes(text if isinstance(text, bytes) else text.encode())
        table = {"model": str(path), "link": link, "options": options, "values": dict(values)}
        bench = start(devices={"vehicle": table})
        return bench, bench["vehicle"]

    return play


def payloads(device, id):
    return [frame.data.hex().upper() for frame in device.traffic.output if frame.id == id]


def notes(device):
    return [entry.text for entry in device.traffic.log if entry.kind == "note"]


@pytest.mark.parametrize("link", LINKS)
def test_a_client_gets_what_was_set_and_is_heard(play, closing, link):
    bench, vehicle = play(link=link, without=["Dash"])
    bus = closing(open_bus(vehicle.endpoint))
    engine = {"Speed": 1234.5, "Coolant": -7, "Torque": -100.5, "Gear": "Drive", "Check": 0, "Alive": 9}
    wanted = {
        "EngineState": engine,
        "Cells": {"Index": 2, "Cell2": 4.2},
        "Pack": {"Current": -2.5, "Energy": 2**64 - 2},
        "Warning": {"Code": 17},
    }
    for message, levels in wanted.items():
        for signal, level in levels.items():
            vehicle.set(f"{message}.{signal}", level)
    bench.advance(0.1)
    messages = [bus.recv(PATIENCE) for _ in range(14)]
    # 4938 is 0x134A, and -201 in 12 bits is 0xF37. -2.5 as a float is 0xC0200000.
    assert {str(CanFrame.from_message(message)) for message in messages} == {
        "100#4A1321F370030009",
        "18FF0100#026810",
        "200##1000020C0FEFFFFFFFFFFFFFF",
        "300#11",
    }
    database = cantools.database.load_file(VEHICLE)
    for message in messages:
        known = database.get_message_by_frame_id(message.arbitration_id)
        assert known.decode(message.data) == wanted[known.name]

    bus.send(can.Message(arbitration_id=0x400, is_extended_id=False, data=b"\x7d\x01"))
    assert (vehicle.get("Request.Pedal"), vehicle.get("Request.Mode")) == (50, "Sport")


def test_a_file_is_a_device_that_sends_start_values_at_each_cycle_time(start):
    bench = start(VEHICLE, links={"vehicle": "memory:"})
    bench.advance(1)
    vehicle = bench["vehicle"]
    assert payloads(vehicle, 0x100) == ["800C820000000000"] * 100
    assert [entry.ns for entry in vehicle.traffic if entry.data.id == 0x400] == [
        n * 20_000_000 for n in range(1, 51)
    ]
    assert payloads(vehicle, 0x300) == []
    assert (vehicle.get("EngineState.Speed"), vehicle.get("EngineState.Coolant")) == (800, 90)


@given(st.integers(0, 32000), st.integers(-2000, 2000), st.floats(-0.49, 0.49))
def test_a_number_goes_to_the_nearest_step(speed, torque, off):
    with Bench(VEHICLE, clock="virtual") as bench:
        bench["vehicle"].set("EngineState.Speed", min(max((speed + off) / 4, 0), 8000))
        bench["vehicle"].set("EngineState.Torque", torque / 2)
        bench.advance(0.01)
        data = bench["vehicle"].traffic.output[0].data
        assert data[:2] == speed.to_bytes(2, "little")
        assert data[3:5] == (torque * 16).to_bytes(2, signed=True)
        assert bench["vehicle"].get("EngineState.Speed") == speed / 4


def test_a_multiplexer_takes_turns_until_it_is_set(play):
    bench, vehicle = play()
    bench.advance(0.15)
    vehicle.set("Cells.Index", 1)
    bench.advance(0.1)
    first, second = "01740E", "02420E"
    assert payloads(vehicle, 0x18FF0100) == [first, second, first, first, first]


def test_nested_multiplexers_reach_every_page(play):
    bench, vehicle = play(NESTED % 10, values={"Tree.Plain": 7, "Tree.Left": 8, "Tree.Right": 9})
    bench.advance(0.04)
    assert payloads(vehicle, 1) == ["000700", "010408", "000700", "010509"]


def test_a_message_with_no_cycle_time_is_sent_with_the_page_that_was_set(play):
    bench, vehicle = play(NESTED % 0, values={"Tree.Left": 8})
    vehicle.set("Tree.Right", 9)
    vehicle.set("Tree.Right", 9)
    vehicle.set("Tree.Plain", 7)
    bench.advance(1)
    assert payloads(vehicle, 1) == ["010509", "010509", "000700"]


def test_a_counter_wraps_at_its_maximum_and_sticks_while_it_is_set(play):
    bench, vehicle = play(counters=["EngineState.Alive"])
    bench.advance(0.17)
    vehicle.set("EngineState.Alive", 5)
    bench.advance(0.02)
    assert [int(data[-2:], 16) for data in payloads(vehicle, 0x100)] == [*range(15), 0, 1, 5, 5]


def test_signals_drive_numbers_choices_and_messages_with_no_cycle_time(play):
    values = {
        "EngineState.Speed": {"signal": "follow", "source": "vehicle.Request.Pedal", "gain": 100},
        "EngineState.Gear": {"signal": "steps", "steps": [[0.015, "Reverse"], [0.025, 3]]},
        "Warning.Code": {"signal": "steps", "steps": [[0.5, 1], [0.7, 2]]},
    }
    bench, vehicle = play(values=values, without="Dash")
    bench.advance(0.01)
    vehicle.connect().write(CanFrame(0x400, b"\xfa\x00"))  # 10,000 rpm saturates at 8,000, or 0x7D00.
    bench.advance(1)
    assert payloads(vehicle, 0x100)[:3] == ["0000820000000000", "007D820000010000", "007D820000030000"]
    assert [(e.time, e.data.data) for e in vehicle.traffic if e.data.id == 0x300] == [
        (0.5, b"\1"),
        (0.7, b"\2"),
    ]


def test_names_and_numbers_both_set_a_signal_with_choices(play, closing, monkeypatch):
    bench, vehicle = play()
    monkeypatch.setenv("OTDP_SIM_CONTROL", closing(ControlServer(bench)).url)
    for name, typed, shown in [
        ("Gear", "Neutral", '"Neutral"'),
        ("Gear", "1", '"Reverse"'),
        ("Gear", "6", "6"),
        ("Coolant", "NotAvailable", "215"),
    ]:
        assert cli("set", f"vehicle.EngineState.{name}", typed).exit_code == 0
        assert cli("get", f"vehicle.EngineState.{name}").output == f"{shown}\n"
    bench.advance(0.01)
    assert payloads(vehicle, 0x100) == ["800CFF0000060000"]


@pytest.mark.parametrize(
    ("name", "level", "message"),
    [
        ("EngineState.Speed", 8001, "8001 is outside 0 to 8000 rpm"),
        ("EngineState.Speed", float("nan"), "expected a finite number"),
        ("EngineState.Gear", "drive", 'did you mean "Drive"'),
        ("Cells.Index", 3, "selects nothing; this multiplexer takes 1, 2"),
    ],
)
def test_a_level_that_cannot_be_sent_is_refused(play, name, level, message):
    with pytest.raises(BenchError, match=message):
        play()[1].set(name, level)


def test_misspelt_options_are_refused(play):
    with pytest.raises(BenchError, match=r'without: unknown node "Dahs" .*"Dash"'):
        play(without=["Dahs"])
    with pytest.raises(BenchError, match=r'counters: unknown signal .*"EngineState.Alive"'):
        play(counters=["Engine.Alive"])


def test_the_log_shows_frames_decoded_and_why_one_was_ignored(play):
    bench, vehicle = play(without=["Dash"], log_decoded=True)
    node = vehicle.connect()
    for frame in ("400#0A01", "400#0B", "300#01", "00000400#0C00", "400#R2"):
        node.write(CanFrame.parse(frame))
    bench.advance(0.01)
    heard, short, ours, sent = notes(vehicle)
    assert heard == "Request: Pedal=4.0 %, Mode=Sport"
    assert short.startswith("ignored 400#0B, which is no Request")
    assert "put its sender in `without`" in ours
    assert sent == "EngineState: Speed=800.0 rpm, Coolant=90 degC, Torque=0.0 Nm, Gear=Park, Check=0, Alive=0"
    assert (vehicle.get("Request.Pedal"), vehicle.get("Warning.Code")) == (4, 0)


def test_faults_and_a_reset_work_as_on_any_device(play):
    bench, vehicle = play(counters="EngineState.Alive")
    for _ in range(2):
        vehicle.reset()
        vehicle.inject("drop", on="100#", times=2)
        bench.advance(0.03)
        assert payloads(vehicle, 0x100) == ["800C820000000002"]


def test_a_power_cycle_returns_to_the_start_values(play):
    bench, vehicle = play(values={"EngineState.Gear": "Drive"}, counters="EngineState.Alive")
    vehicle.set("EngineState.Speed", 0)
    bench.advance(0.02)
    vehicle.inject("power_cycle")
    bench.advance(0.01)
    assert payloads(vehicle, 0x100) == ["0000820000030000", "0000820000030001", "800C820000030000"]


def test_following_a_float_that_is_not_a_number_sends_zero(play):
    follow = {"signal": "follow", "source": "vehicle.Pack.Current"}
    bench, vehicle = play(values={"EngineState.Speed": follow}, without="Battery")
    vehicle.connect().write(CanFrame(0x200, b"\xff" * 12, fd=True))
    bench.advance(0.01)
    assert payloads(vehicle, 0x100) == ["0000820000000000"]


def test_a_recording_verifies_against_its_database(start, tmp_path):
    options = {"vehicle": {"without": ["Dash"], "counters": ["EngineState.Alive"]}}
    file = tmp_path / "drive.jsonl"
    with Bench(VEHICLE, clock="stepped", links={"vehicle": "memory:"}, options=options, record=file) as bench:
        bench["vehicle"].connect().write(CanFrame(0x400, b"\1\1"))
        bench.advance(0.025)
        bench["vehicle"].set("Warning.Code", 3)
        bench.advance(0.1)
    result = cli("verify", file)
    assert result.exit_code == 0, result.output
    file.write_text(file.read_text().replace("300#03", "300#04"))
    assert cli("verify", file).exit_code == 1


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("cp1252", "\r\n"), ("cp1252", "\r"), ("utf-8-sig", "\n"), ("utf-8-sig", "\r\n")],
)
def test_encodings_and_line_ends_make_no_difference(play, caplog, encoding, newline):
    text = TEXT.replace("degC", "°C").replace("Reverse", "Rückwärts").replace("\n", newline)
    _, vehicle = play(text.encode(encoding), values={"EngineState.Gear": 1})
    assert vehicle.describe("EngineState.Coolant")["unit"] == "°C"
    assert vehicle.get("EngineState.Gear") == "Rückwärts"
    assert not caplog.records


def test_start_values_come_from_the_default_and_may_be_unsigned_bits(play):
    text = TEXT.replace('"GenSigStartValue" 0;', '"GenSigStartValue" 1;')
    _, vehicle = play(text.replace("Speed 3200", "Torque 4094"))
    assert (vehicle.get("EngineState.Gear"), vehicle.get("EngineState.Torque")) == ("Reverse", -1)


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("", "", 0, ": ok"),
        ("Warning: 1", "Warning: 100", 0, "line 26: Warning: it is left out, as no frame holds its 100"),
        ("Coolant 130", "Coolant 300", 0, "EngineState.Coolant: its start value 300 does not fit"),
        ("degC", "°C", 0, "line 11: units and names may be garbled"),
        ("(0.25,0)", "(0,25,0)", 0, "line 10: this signal is left out: invalid syntax"),
        ("16|8@1+", "15|8@1+", 0, "line 11: EngineState.Coolant: it overlaps another"),
        ("(0.25,0)", "(0,0)", 0, "line 10: EngineState.Speed: it is left out, as its factor"),
        ("BO_ 768", "BO_ 256", 0, "line 26: Warning: it is left out, as EngineState has the ID 100"),
        ("Warning:", "Cells:", 0, "line 26: Cells: another message has this name, so this one is Cells_300"),
        ("Cell2 m2", "Cell1 m2", 0, "so the second is Cell1_2"),
        ("Cell2 m2", "Cell2 m300", 0, "line 20: Cells.Cell2: it is left out, as no multiplexer"),
        ("BO_ 256 10;", "BO_ 256 -5;", 0, "line 9: EngineState: its cycle time -5 is ignored"),
        ("Warning: 1", "Warning: 99999999999", 1, "line 26: a message may be at most"),
        ("0|16@1+", "0|99999999999@1+", 1, "line 10: a message may be at most"),
        ("VAL_ 1024", "SG_MUL_VAL_ 1 A B 0-4294967295;\nVAL_ 1024", 1, "ranges may span 65536"),
        ("VERSION", "V\0E\0", 1, "binary or UTF-16"),
        pytest.param(TEXT, "Dear reader", 1, "cantools cannot read it: Invalid syntax at line 1", id="prose"),
        pytest.param("VERSION", " " * (8 << 20), 1, "at most 8 MiB", id="huge"),
        pytest.param(TEXT, 'VERSION ""', 0, "no message to play", id="empty"),
    ],
)
def test_check_names_the_place_and_the_cause(tmp_path, caplog, old, new, status, message):
    (path := tmp_path / "Bus.DBC").write_text(TEXT.replace(old, new), encoding="utf-8")
    result = cli("check", path)
    assert result.exit_code == status
    assert message in result.output + caplog.text


def test_any_file_name_gives_a_device_name(start, tmp_path):
    (path := tmp_path / "2026 body (v1.2).dbc").write_text(TEXT)
    assert start(path, clock="virtual")["dbc_2026_body_v1_2_"].get("Warning.Code") == 0


def test_without_cantools_the_extra_is_named(start, monkeypatch):
    monkeypatch.delitem(sys.modules, "sims.sources.dbc.database", raising=False)
    monkeypatch.setitem(sys.modules, "cantools.database", None)
    with pytest.raises(BenchError, match=r"otdp-sim\[dbc\]"):
        start(VEHICLE)
