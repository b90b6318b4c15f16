"""What the log, the filter and Send make of messages."""

import json
import pickle

import pytest

from sims.control.rows import Rows
from sims.control.sending import send
from tests.clients import Socket, ask, request
from virtual_bus import LineDevice, StreamDevice
from virtual_bus.errors import BenchError

REGISTERS = [
    {"name": "voltage", "table": "holding", "address": 100, "scale": 0.1, "unit": "V", "value": 230.5},
    {"name": "limit", "table": "holding", "address": 101, "type": "float32", "unit": "A"},
    {"name": "pump", "table": "coil", "address": 0},
]
READ = "unit 3: read holding 100, count 1: voltage"
RTU_READ = "03 03 00 64 00 01 c4 37"


def meter(framing):
    options = {"registers": REGISTERS, "unit": 3, "framing": framing}
    return {"meter": {"model": "modbus", "link": "tcp://127.0.0.1:0", "options": options}}


def meanings(device):
    return [entry.meaning for entry in device.traffic]


def selected(bench, words):
    return Rows(bench, None, words, 0).changes()["rows"]


@pytest.mark.parametrize(
    ("framing", "typed"),
    [("rtu", RTU_READ), ("tcp", "0001 0000 0006 03 03 0064 0001"), ("ascii", ":03030064000195")],
)
def test_a_modbus_read_names_its_register_and_value(start, framing, typed):
    bench = start(devices=meter(framing))
    assert send(bench, "meter", typed)["meaning"] == f"{READ} = 230.5 V"
    assert meanings(bench["meter"]) == [READ, f"{READ} = 230.5 V"]


@pytest.mark.parametrize(
    ("pdu", "asked", "answered"),
    [
        ("10 0065 0002 04 3fc00000", "write holding 101, count 2: limit = 1.5 A", "done: {}"),
        ("05 0000 ff00", "write coil 0, count 1: pump = true", "done: {}"),
        ("03 0066 0001", "read holding 102, count 1: word 2 of limit", "{} = 0"),
        ("04 0007 0001", "read input 7, count 1", "exception 2 (illegal data address) to function 4, {}"),
        ("41", "function 65, data none", "exception 1 (illegal function) to function 65"),
    ],
)
def test_other_modbus_messages(start, pdu, asked, answered):
    bench = start(devices=meter("tcp"))
    send(bench, "meter", f"0001 0000 {1 + len(bytes.fromhex(pdu)):04x} 03 {pdu}")
    assert meanings(bench["meter"]) == [f"unit 3: {asked}", f"unit 3: {answered.format(asked)}"]


def test_a_split_reply_is_hexadecimal_and_is_described_at_its_last_piece(start):
    bench = start(devices=meter("rtu"))
    bench["meter"].set("voltage", 1670.6)  # Its bytes are the letters "AB".
    bench["meter"].inject("split", size=1, ms=1)
    send(bench, "meter", RTU_READ)
    bench.advance(1)
    asked, *pieces = bench["meter"].traffic
    assert str(asked).endswith(f"<-  {READ}  |  {RTU_READ}")
    assert [piece.text for piece in pieces[:5]] == ["03", "03", "02", "41", "42"]
    assert [piece.meaning for piece in pieces] == [None] * 6 + [f"{READ} = 1670.6 V"]
    assert pickle.loads(pickle.dumps(asked)) == asked


def test_a_replay_describes_modbus_without_the_names(start, tmp_path):
    bench = start(devices=meter("rtu"), record=tmp_path / "a.jsonl")
    send(bench, "meter", RTU_READ)
    bench.close()
    replay = start(tmp_path / "a.jsonl")
    assert send(replay, "meter", RTU_READ)["meaning"] == "unit 3: read holding 100, count 1: 100 = 2305"


def test_send_refuses_half_a_byte_and_leaves_digits_as_text_for_a_line_device(start):
    class Lines(LineDevice):
        pass

    with pytest.raises(BenchError, match="two digits for each byte"):
        send(start(devices=meter("rtu")), "meter", "03 0")
    bench = start(Lines, allow=["unread-errors"])
    for typed in ("10 20", "31 ff 0a"):
        send(bench, "lines", typed)
    assert bench["lines"].traffic.requests == [b"10 20", b"1\xff"]


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (b"\xaa\x01d", "aa 01 64"),
        (b"2.5\xb0C\n", "2.5\N{MIDDLE DOT}C\\n  |  32 2e 35 b0 43 0a"),
        (b"#12\x00\x01", "#12...  |  23 31 32 00 01"),
    ],
)
def test_binary_data_is_hexadecimal_with_any_text_ahead_of_it(start, data, shown):
    class Talker(StreamDevice):
        def handle(self, request):
            return data

    bench = start(Talker)
    send(bench, "talker", "go")
    assert str(bench["talker"].traffic[-1]).endswith(f"->  {shown}")


def test_the_filter_keeps_a_request_its_fault_and_its_reply_but_no_telemetry(start, closing):
    bench = start(devices={"controller": {"model": "reference-controller", "link": "tcp://127.0.0.1:0"}})
    client = closing(Socket(bench["controller"].endpoint))
    stream = {"subscription_id": "s", "parameters": ["battery_voltage"], "min_interval_ms": 100}
    assert json.loads(ask(client, request("stream_subscribe", "op-1", **stream)))["status"] == "ok"
    bench["controller"].inject("delay", ms=250, on="op-2")
    client.write(request("identify", "op-2").encode() + b"\n")
    bench.advance(2)
    assert len(selected(bench, "telemetry")) > 10
    rows = selected(bench, "controller op-2 arguments")
    assert [row["kind"] for row in rows] == ["in", "fault", "out"]
    assert rows[-1]["meaning"].startswith('identify: status "ok", manufacturer')
