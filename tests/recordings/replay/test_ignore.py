"""A keep-alive is taken out of a replay's order."""

import json
import shlex

import pytest

from sims import BenchError, ModelError
from tests.clients import request
from tests.recordings.recordings import exchanges, recording

PING = ("PING\r\n", "PONG\n")
SESSION = exchanges(("A?\n", "a\n"), PING, ("SET 1\n", None), PING, ("B?\n", "b\n"), PING)


@pytest.fixture
def replay(start, tmp_path):
    def replay(*events, **options):
        bench = start(recording(tmp_path / "r.jsonl", *events), clock="virtual", options={"psu": options})
        return bench, bench["psu"].connect()

    return replay


@pytest.mark.parametrize("order", ["strict", "any"])
@pytest.mark.parametrize("step", [1, 100])
@pytest.mark.parametrize(
    ("sent", "answers"),
    [
        (b"A?\nSET 1\nB?\n", b"a\nb\n"),
        (b"PING\r\nPING\r\nA?\nSET 1\nPING\r\nB?\nPING\r\nPING\r\n", b"PONG\nPONG\na\nPONG\nb\nPONG\nPONG\n"),
    ],
)
def test_it_may_come_at_any_time_or_never(replay, order, step, sent, answers):
    bench, client = replay(*SESSION, ignore="^PING$", order=order)
    for start in range(0, len(sent), step):
        client.write(sent[start : start + step])
    assert client.read() == answers
    bench.check(finished=True)


def test_the_other_requests_keep_their_order(replay):
    bench, client = replay(*SESSION, ignore="PING")
    client.write(b"PING\r\nB?\n")
    with pytest.raises(ModelError, match=r"(?s)expected  A\?.*actual  B\?"):
        bench.check()


@pytest.mark.parametrize(
    ("events", "answer"),
    [
        ([{"in": "A?\nPING\n"}, {"out": "a\nPONG\n"}], b"PONG\n"),
        ([{"in": "PING\nA?\n"}, {"out": "PONG\n"}, {"time": 1, "out": "a\n"}], b"PONG\n"),
        ([{"in": "A?\nPING\n"}, {"out": "a\n"}, {"in": "PING\n"}, {"in": "PING\n"}], b""),
        ([{"in": "PING\n"}, {"time": 1, "in": "A?\n"}, {"out": "a\n"}], b""),
        ([{"in": "A?\nPING\n"}, {"out": "a\n"}], b""),
    ],
)
def test_it_does_not_take_the_reply_of_a_request_that_it_crossed(replay, events, answer):
    bench, client = replay(*events, ignore="PING")
    assert [client.write(sent) or client.read() for sent in (b"PING\n", b"A?\n")] == [answer, b"a\n"]
    bench.check(finished=True)


def test_one_that_was_never_recorded_gets_no_answer(replay):
    bench, client = replay(*exchanges(("ALIVE 1\n", None), ("A?\n", "a\n")), ignore=r"^ALIVE \d+$")
    client.write(b"ALIVE 7\nA?\nALIVE 8\n")
    assert client.read() == b"a\n"
    bench.check(finished=True)


def test_it_does_not_hurry_timed_output_or_overtake_a_reply(replay):
    events = [*exchanges(PING), {"in": "GO\n"}, {"time": 1, "out": "ok\n"}, {"time": 2, "out": "done\n"}]
    bench, client = replay(*events, ignore="PING", delays=True)
    client.write(b"GO\nPING\r\n")
    bench.advance(1.5)
    assert client.read() == b"ok\nPONG\n"


def modbus(transaction, body):
    return f"{transaction:04x}0000{len(body) // 2:04x}{body}"


def envelope(verb, operation_id):
    return (request(verb, operation_id) + "\n").encode().hex()


def result(operation_id, data):
    return (json.dumps({"operation_id": operation_id, "data": data}) + "\n").encode().hex()


@pytest.mark.parametrize(
    ("alive", "work"),
    [
        (lambda n: (b"*OPC?\r\n".hex(), b"1\n".hex()), lambda n: (b"A?\n".hex(), b"a\n".hex())),
        (lambda n: ("ff00", "ff01"), lambda n: ("fe00", "fe01")),
        (
            lambda n: (modbus(n, "010300000001"), modbus(n, "0103020001")),
            lambda n: (modbus(n, "0103000a0001"), modbus(n, "0103020002")),
        ),
        (
            lambda n: (envelope("identify", str(n)), result(str(n), 1)),
            lambda n: (envelope("read", str(n)), result(str(n), 2)),
        ),
    ],
    ids=["text", "binary", "modbus", "otdp"],
)
def test_the_failure_suggests_a_pattern_that_works(replay, alive, work):
    events = [
        {"time": time, key: data}
        for time, pair in enumerate([work(1), alive(2), alive(3)])
        for key, data in zip(("in_hex", "out_hex"), pair, strict=True)
    ]
    live = [alive(7), work(8)]
    bench, client = replay(*events)
    client.write(bytes.fromhex(live[0][0]))
    with pytest.raises(ModelError) as caught:
        bench.check()
    words = shlex.split(str(caught.value).splitlines()[-1])
    bench, client = replay(*events, ignore=words[words.index("--ignore") + 1])
    for sent, answer in live:
        client.write(bytes.fromhex(sent))
        assert client.read().hex() == answer
    bench.check(finished=True)


@pytest.mark.parametrize(
    ("ignore", "message"),
    [("(", "not a regular expression"), ("PING|", "even an empty request"), (3, "a list")],
)
def test_a_bad_pattern_is_refused(replay, ignore, message):
    with pytest.raises(BenchError, match=message):
        replay(*SESSION, ignore=ignore)
