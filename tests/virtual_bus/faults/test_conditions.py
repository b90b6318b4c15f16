"""A fault's `when`. The oven's temperature is 20 + t degrees, so it passes 30 at 10 s."""

import socket

import pytest

from sims import Bench, BenchError, ModelError
from sims.sources import file_loader
from sims.verify import Verifier

HOT = "oven.temperature > 30"
RAMP = {"signal": "ramp", "start": 20, "stop": 120, "duration_s": 100}


def start(*faults, model="reference-capture", clock="virtual", record=None, **table):
    oven = {"model": "plant", "values": {"temperature": RAMP}}
    devices = {"meter": {"model": model, "faults": list(faults), **table}, "oven": oven}
    return Bench(devices=devices, clock=clock, record=record)


def ask(client, request=b"V?\n"):
    client.write(request)
    return client.read()


@pytest.mark.parametrize(("kind", "reply"), [("drop", b""), ("reject", b"ERR\n")])
def test_a_fault_on_messages_acts_only_while_its_formula_holds(kind, reply):
    with start({"kind": kind, "when": HOT}) as bench:
        client = bench["meter"].connect()
        bench.advance(10)
        assert ask(client) == b"3300\n"
        bench.advance(1e-6)
        assert ask(client) == reply
        bench["oven"].set("temperature", 20)
        assert ask(client) == b"3300\n"


def test_after_counts_only_the_messages_that_meet_the_condition():
    with start({"kind": "drop", "when": "t > 1", "after": 1}) as bench:
        client = bench["meter"].connect()
        ask(client)
        bench.advance(2)
        assert [ask(client), ask(client)] == [b"3300\n", b""]


@pytest.mark.parametrize("advances", [1, 37])
@pytest.mark.parametrize("kind", ["power_cycle", "disconnect", "noise"])
def test_a_fault_that_needs_no_message_happens_once_within_10_ms(kind, advances):
    with start({"kind": kind, "when": HOT}) as bench:
        bench["meter"].connect()
        for _ in range(advances):
            bench.advance(20 / advances)
            bench.status()
        entries = bench.engine.runners["meter"].log.entries()
        assert [entry.ns for entry in entries if entry.kind == "fault"] == [10_010_000_000]


def test_clients_are_refused_while_the_formula_holds_and_the_window_is_open():
    fault = {"kind": "refuse", "when": HOT, "duration_s": 15.005}
    with start(fault, clock="stepped", link="tcp://127.0.0.1:0") as bench:

        def is_open():
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", bench["meter"].endpoint.port)) == 0

        assert is_open()
        bench.advance(11)
        assert not is_open()
        bench["oven"].set("temperature", 20)
        assert is_open()
        bench["oven"].set("temperature", 90)
        assert not is_open()
        bench.advance(4.005)
        assert is_open()


def test_a_timed_silence_starts_when_the_formula_first_holds():
    with start({"kind": "silence", "ms": 500, "when": HOT}, model="reference-can") as bench:
        node = bench["meter"].connect()
        counts = []
        for seconds in (10.02, 0.48, 2):
            bench.advance(seconds)
            counts.append(len(node.read()))
        assert [count > 0 for count in counts] == [True, False, True]


def test_a_formula_does_not_change_the_noise_in_replies():
    def replies(*faults):
        with start(*faults, values={"voltage": {"noise": 0.1}}) as bench:
            client = bench["meter"].connect()
            return [ask(client) for _ in range(5)]

    assert replies({"kind": "drop", "when": "meter.voltage > 99"}) == replies()


def test_a_misspelt_name_is_refused_when_the_fault_is_armed():
    with start() as bench:
        with pytest.raises(BenchError, match=r'when: unknown value "temprature".*temperature'):
            bench["meter"].inject("drop", when="oven.temprature > 1")
        assert bench["meter"].inject("power_cycle").id == 1


def test_a_division_by_zero_fails_the_device():
    fault = {"kind": "power_cycle", "when": "1 / (t - 1) > 1000"}
    message = r"meter: fault 1 \(power_cycle\) is off, because the formula .* divides by zero"
    with pytest.raises(ModelError, match=message), start(fault) as bench:
        bench.advance(2)


def test_a_recording_keeps_the_condition(tmp_path):
    with start(record=tmp_path / "hot.jsonl") as bench:
        bench["meter"].inject("replace", data="0\n", when=HOT)
        client = bench["meter"].connect()
        assert ask(client) == b"3300\n"
        bench.advance(11)
        assert ask(client) == b"0\n"
    assert Verifier().verify(file_loader(tmp_path / "hot.jsonl").recording()) == 2
