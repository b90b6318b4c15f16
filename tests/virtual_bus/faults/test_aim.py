"""Which messages a fault acts on."""

import sys

import pytest

from tests.clients import Socket, ask, open_port, otdp_sim, request
from virtual_bus import Packets, StreamDevice


@pytest.fixture
def affected(bench, closing):
    """Arms a fault, asks one query a second, and shows each reply as x if it was affected."""
    client = closing(Socket(bench["psu"].endpoint))

    def affected(queries, **aim):
        bench["psu"].inject("replace", data="x\n", **aim)
        replies = ""
        for query in queries:
            replies += ask(client, query)
            bench.advance(1)
        return replies

    return affected


@pytest.mark.parametrize(
    ("aim", "replies"),
    [
        ({}, "xxxxxx"),
        ({"on": "VOLT?"}, "xx00xx"),
        ({"on": "VOLT?\n"}, "xx00xx"),
        ({"match": "^(VOLT|OUTP)[?]$"}, "x0x0x0"),
        ({"times": 2}, "xx0000"),
        ({"after": 4}, "0000xx"),
        ({"on": "VOLT", "after": 1, "times": 2}, "0x00x0"),
        ({"start_s": 1, "duration_s": 2}, "0xx000"),
        ({"probability": 0}, "000000"),
        ({"direction": "unsolicited"}, "000000"),
    ],
)
def test_a_fault_acts_on_what_it_is_aimed_at(affected, aim, replies):
    assert affected(["VOLT?", "MEAS:VOLT?", "OUTP?", "volt?", "VOLT?", "MEAS:VOLT?"], **aim) == replies


def test_a_probability_is_the_share_that_is_affected(affected):
    assert (
        190 < affected(["VOLT?"] * 1000, probability=0.25).count("x") < 310
    )  # Over four standard deviations.


def test_telemetry_can_be_affected_apart_from_replies(bench, closing):
    port = closing(open_port(bench["controller"].endpoint))
    bench["controller"].inject("drop", direction="unsolicited", on='"sequence":0')
    subscribe = request(
        "stream_subscribe", subscription_id="s", parameters=["led_state"], min_interval_ms=100
    )
    assert '"status":"ok"' in ask(port, subscribe)
    bench.advance(0.2)
    assert b'"sequence":1' in port.readline()


def test_faults_are_listed_counted_and_cleared(bench, closing):
    psu = bench["psu"]
    client = closing(Socket(psu.endpoint))
    first, second = psu.inject("replace", data="x\n", times=1), psu.inject("duplicate", on="OUTP")
    assert ask(client, "VOLT?") == "x"
    assert [fault.describe() for fault in psu.faults] == [
        {"id": 1, "kind": "replace", "data": "x\n", "times": 1, "hits": 1, "spent": True},
        {"id": 2, "kind": "duplicate", "on": "OUTP", "hits": 0, "spent": False},
    ]
    second.clear()
    assert [fault.id for fault in psu.faults] == [first.id]
    assert [ask(client, "OUTP?"), ask(client, "*OPC?")] == ["0", "1"]
    psu.clear_faults()
    assert psu.faults == []


FAULTY = """
[devices.{name}]
model = "reference-psu"
faults = [{{ kind = "corrupt", probability = 0.5 }}]
"""
CLIENT = """
import os, socket
for name in sorted(key for key in os.environ if key.startswith("OTDP_SIM_") and key.endswith("_PORT")):
    link = socket.create_connection(("127.0.0.1", int(os.environ[name]))).makefile("rwb", 0)
    replies = [link.write(b"*IDN?\\n") and link.readline() for _ in range(40)]
print(replies)
"""


def test_a_seed_gives_the_same_faults_in_any_process_and_beside_any_device(tmp_path):
    def replies(seed, *names):
        (tmp_path / "bench.toml").write_text("".join(FAULTY.format(name=name) for name in names))
        result = otdp_sim("run", tmp_path / "bench.toml", "--seed", seed, "--", sys.executable, "-c", CLIENT)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert replies(7, "psu") == replies(7, "another", "psu") != replies(8, "psu")


class Pairs(StreamDevice):
    def framer(self):
        return Packets(2, lambda header: 2)

    def handle(self, request):
        return request


@pytest.mark.parametrize(
    ("aim", "affected"),
    [
        ({"on": "\x84"}, b"\x01\x84"),
        ({"on": b"\x01\x84"}, b"\x01\x84"),
        ({"match": r"^\x01[\x80-\xff]"}, b"\x01\x84"),
        ({"on": "\x01\n"}, b"\x01\n"),
        ({"on": "µ"}, b"\xc2\xb5"),
    ],
)
def test_a_fault_can_aim_at_any_byte(start, aim, affected):
    device = start(Pairs, clock="virtual")["pairs"]
    device.inject("drop", **aim)
    requests = [b"\x01\x04", b"\x01\x84", b"\x01\n", b"\x02\x85", b"\xc2\xb5"]
    client = device.connect()
    client.write(b"".join(requests))
    assert client.read() == b"".join(request for request in requests if request != affected)
