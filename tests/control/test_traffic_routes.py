"""The routes behind the page's traffic: the stream of events, a message sent, and the log as a recording."""

import json
from contextlib import closing as closed
from http.client import HTTPConnection

import pytest

from sims.control.server import ControlServer
from tests.clients import PATIENCE, PSU_IDENTITY, Socket, ask, cli, request
from tests.control.test_api import client_of
from virtual_bus import StreamDevice


@pytest.fixture
def api(bench, closing):
    return client_of(closing(ControlServer(bench)))


@pytest.fixture
def get(api, closing):
    def get(path):
        connection = closing(closed(HTTPConnection(api.netloc, timeout=PATIENCE)))
        connection.request("GET", f"/api/v1/{path}")
        return connection.getresponse()

    return get


def events(response):
    return (json.loads(line.removeprefix(b"data:")) for line in response if line.strip())


def test_events_hold_the_whole_status_then_only_changes_and_a_heartbeat(bench, api, get):
    stream = events(get("events"))
    assert next(stream)["status"] == api("GET", "status")[1]
    assert next(stream) == {}
    bench["can_sensor"].set("current", 2)
    status = next(event["status"] for event in stream if "status" in event)
    assert {name: list(device["values"]) for name, device in status.pop("devices").items()} == {
        "can_sensor": ["current"]
    }
    assert status == {}
    bench.close()
    assert all("status" not in event for event in stream)


def test_the_filter_takes_words_in_any_order_and_looks_past_what_is_shown(bench, get, closing):
    one, other = (closing(Socket(bench["psu"].endpoint)) for _ in range(2))
    ask(one, "VOLT 1;" * 60 + "*IDN?")
    ask(other, "VOLT?")
    rows = next(events(get("events?text=*idn+PSU")))["traffic"]["rows"]
    assert [(row["connection"], row["kind"]) for row in rows] == [(1, "in"), (1, "out")]


def test_a_log_that_has_overflowed_says_so_in_the_events_and_in_the_recording(bench, get, tmp_path):
    bench.advance(600)
    assert next(events(get("events")))["traffic"]["dropped"] == ["can_sensor"]
    (file := tmp_path / "a.jsonl").write_bytes(get("recording").read())
    _, note, remark, *frames, _ = map(json.loads, file.read_text().splitlines())
    assert "names no models, because the log has let go" in remark["note"]
    assert note["note"] == f"{30_000 - len(frames)} older entries had left the log"
    assert cli("check", file).exit_code == 0


def test_a_recording_from_the_start_repeats_faults_once(bench, get, closing, tmp_path):
    bench["psu"].inject("replace", data="9\n", times=1)
    client = closing(Socket(bench["psu"].endpoint))
    assert [ask(client, "VOLT?"), ask(client, "VOLT?")] == ["9", "0"]
    (file := tmp_path / "a.jsonl").write_bytes(get("recording").read())
    assert "2 messages matched" in cli("verify", file).stdout


def test_a_recording_after_a_reset_can_be_replayed(bench, get, start, closing, tmp_path):
    client = closing(Socket(bench["psu"].endpoint))
    bench["psu"].inject("delay", ms=10)
    client.write(b"VOLT?\n")
    bench.advance(5)
    client.readline()
    bench.reset()
    assert ask(client, "VOLT 2;VOLT?") == "2"
    (file := tmp_path / "a.jsonl").write_bytes(get("recording?device=psu").read())
    replay = start(file)
    assert list(replay) == ["psu"]
    assert ask(closing(Socket(replay["psu"].endpoint)), "VOLT 2;VOLT?") == "2"


@pytest.mark.parametrize("text", ["*IDN?", r"*IDN?\n", r"\x2aIDN?"])
def test_a_sent_message_gets_one_terminator_and_its_reply(api, bench, text):
    answer = api("POST", "devices/psu/send", {"text": text})[1]
    assert (bytes.fromhex(answer["hex"]), answer["done"]) == (f"{PSU_IDENTITY}\n".encode(), True)
    assert bench["psu"].traffic.requests == [b"*IDN?"]


def test_a_sent_message_meets_the_faults_and_a_late_reply_is_in_the_log(api, bench):
    bench["controller"].inject("delay", ms=300)
    answer = api("POST", "devices/controller/send", {"text": request("identify")})[1]
    assert answer == {"text": "", "hex": "", "size": 0, "done": False}
    bench.advance(0.3)
    assert json.loads(bench["controller"].traffic.output)["status"] == "ok"
    assert bench["controller"].traffic.log[-1].kind == "close"
    bench["psu"].inject("disconnect")
    assert api("POST", "devices/psu/send", {"text": "*IDN?"})[1] == {
        "text": "",
        "hex": "",
        "size": 0,
        "done": True,
    }


def test_a_binary_message_needs_no_silence_to_end_it(start, closing):
    registers = [{"name": "level", "table": "holding", "address": 0, "type": "uint16", "value": 7}]
    bench = start(devices={"meter": {"model": "modbus", "link": "pty:", "options": {"registers": registers}}})
    api = client_of(closing(ControlServer(bench)))
    answer = api("POST", "devices/meter/send", {"text": r"\x01\x03\x00\x00\x00\x01\x84\x0a"})[1]
    assert answer["hex"] == "0103020007f986"


def test_of_a_long_reply_only_the_start_is_kept_and_the_connection_still_ends(start, closing):
    class Talker(StreamDevice):
        def handle(self, request):
            return b"x" * 3_000_000

    api = client_of(closing(ControlServer(start(Talker))))
    answer = api("POST", "devices/talker/send", {"text": "go"})[1]
    assert answer == {"text": "x" * 300, "hex": "78" * 65536, "size": 3_000_000, "done": True}
