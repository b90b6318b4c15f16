"""A CAN log checks the driver, once it is known which frames are the driver's."""

import can
import pytest

from sims import Bench, BenchError, ModelError
from tests.clients import cli
from tests.recordings.recordings import events_of, recording
from virtual_bus import CanFrame

SESSION = """\
(100.073284) vcan0 7E0#0210030000000000 T
(100.073284) vcan0 7E8#065003003201F4AA R
(100.078362) vcan0 7E0#0322F19000000000 T
(100.078362) vcan0 7E8#101462F190575657 R
(100.081064) vcan0 7E0#3008000000000000 T
(100.081064) vcan0 7E8#215A5A5A314A5A58 R
(100.081064) vcan0 7E8#2257303030303031 R
"""
REQUESTS = ["7E0#0210030000000000", "7E0#0322F19000000000", "7E0#3008000000000000"]
ANSWERS = [
    ["7E8#065003003201F4AA"],
    ["7E8#101462F190575657"],
    ["7E8#215A5A5A314A5A58", "7E8#2257303030303031"],
]
RESET = "7E0#0211010000000000"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "session.log").write_text(SESSION)
    return tmp_path / "session.log"


class Driver:
    def __init__(self, bench):
        self.bench = bench
        self.client = bench["can"].connect()

    def heard(self):
        return [(entry.time, str(entry.data)) for entry in self.bench["can"].traffic if entry.kind == "out"]

    def ask(self, frame, wait=0.01):
        before = len(self.heard())
        self.client.write(CanFrame.parse(frame))
        self.bench.advance(wait)
        return [frame for _, frame in self.heard()[before:]]


@pytest.fixture
def driver(start):
    return lambda path, **options: Driver(start(path, clock="virtual", options={"can": options}))


def log_of(folder, frames):
    lines = (f"({time:.6f}) can0 {frame}\n" for time, frame in sorted(frames, key=lambda item: item[0]))
    (folder / "made.log").write_text("".join(lines))
    return folder / "made.log"


def beat(count, period=0.01):
    return [(n * period, f"100#{n:04X}") for n in range(count)]


@pytest.mark.parametrize("host_ids", ["7E0", "7e0, 0x7DF", "tx", [0x7E0], ["7E0", "7DF"]])
def test_each_request_of_the_host_gets_its_answer(driver, log, host_ids):
    tester = driver(log, host_ids=host_ids)
    tester.bench.advance(1)
    assert tester.heard() == []
    assert [tester.ask(request) for request in REQUESTS] == ANSWERS
    tester.bench.check(finished=True)


@pytest.mark.parametrize("order", ["strict", "any"])
@pytest.mark.parametrize("wrong", [RESET, "123#00"])
def test_a_request_that_was_never_logged_fails(driver, log, order, wrong):
    tester = driver(log, host_ids="7E0", order=order)
    tester.ask(REQUESTS[0])
    tester.ask(wrong)
    with pytest.raises(ModelError, match=f"actual  {wrong}") as caught:
        tester.bench.check()
    assert "--ignore" not in str(caught.value)


def test_a_request_that_is_left_out_fails(driver, log):
    tester = driver(log, host_ids="tx")
    tester.ask(REQUESTS[0])
    with pytest.raises(ModelError, match="frame 3: can was never sent this request"):
        tester.bench.check(finished=True)


def test_with_no_host_ids_a_driver_may_not_send_an_id_that_is_played(driver, log):
    tester = driver(log)
    tester.ask("123#00")
    tester.ask("7E8#R")
    tester.ask(RESET)
    with pytest.raises(ModelError, match=f"frame 1: the driver sent {RESET}.*--host-ids 7E0"):
        tester.bench.check()


def test_other_devices_on_the_bus_are_not_taken_for_the_driver(log):
    devices = {name: {"model": str(log), "bus": "car"} for name in ("can", "twin")}
    with Bench(devices=devices, clock="virtual") as bench:
        tester = Driver(bench)
        tester.ask("123#00")
        assert len(tester.heard()) == 7
        bench.check(finished=True)


@pytest.mark.parametrize("suffix", ["asc", "blf", "trc", "log"])
def test_tx_reads_the_direction_that_python_can_writes(tmp_path, suffix):
    with can.Logger(path := tmp_path / f"a.{suffix}") as writer:
        for n in range(3):
            writer(can.Message(1.7e9 + n, n, is_extended_id=False, data=b"\1", is_rx=n != 1, channel=0))
    assert cli("convert", path, tmp_path / "a.jsonl", "--host-ids", "tx").exit_code == 0
    assert [event.get("in") for event in events_of(tmp_path / "a.jsonl")] == [None, "001#01", None]


@pytest.mark.parametrize("flags", [(), ("--host-ids", "7E0")])
def test_convert_keeps_the_direction_in_another_log(log, tmp_path, flags):
    assert cli("convert", log, tmp_path / "a.asc", *flags).exit_code == 0
    with can.LogReader(tmp_path / "a.asc") as reader:
        assert [message.is_rx for message in reader] == [False, True, False, True, False, True, True]


def test_host_ids_apply_to_a_log_that_was_converted_without_them(driver, log, tmp_path):
    cli("convert", log, tmp_path / "a.jsonl")
    tester = driver(tmp_path / "a.jsonl", host_ids="7E0")
    assert [tester.ask(request) for request in REQUESTS] == ANSWERS


def test_verify_sends_the_frames_of_the_host(log, tmp_path):
    cli("convert", log, model := tmp_path / "ecu.jsonl", "--host-ids", "tx")
    assert "4 messages matched" in cli("verify", log, "--model", model, "--host-ids", "7E0").stdout
    log.write_text(SESSION.replace("2257", "2258"))
    assert cli("verify", log, "--model", model, "--host-ids", "7E0").exit_code == 1


@pytest.mark.parametrize(
    ("text", "host_ids", "message"),
    [
        (SESSION, "7E1", "no frame has a host ID (7E1)"),
        (SESSION, "7E0,tx", "expected CAN IDs in hexadecimal"),
        (SESSION, "FFFFFFFF", "expected CAN IDs in hexadecimal"),
        (SESSION.replace(" T", " R"), "tx", "no frame is marked as transmitted"),
        (SESSION.replace(" R", " T"), "tx", "every frame is marked as transmitted"),
    ],
)
def test_host_ids_that_cannot_be_right_are_refused(log, tmp_path, text, host_ids, message):
    log.write_text(text)
    result = cli("convert", log, tmp_path / "a.jsonl", "--host-ids", host_ids)
    assert (result.exit_code, message in result.stderr) == (2, True)
    with pytest.raises((BenchError, ModelError)) as caught:
        Bench(log, clock="virtual", options={"can": {"host_ids": host_ids}})
    assert message in str(caught.value)


@pytest.mark.parametrize("asked", [0, 1, 3])
def test_in_any_order_periodic_frames_come_once_at_their_own_times(driver, tmp_path, asked):
    path = recording(
        tmp_path / "r.jsonl",
        {"time": 0, "out": "100#01"},
        {"time": 0.01, "in": "7E0#023E00"},
        {"time": 0.011, "out": "100#02"},
        {"time": 0.03, "out": "7E8#027E00"},
        {"time": 0.04, "out": "100#03"},
        devices={"can": {"link": "can"}},
    )
    tester = driver(path, order="any")
    for _ in range(asked):
        tester.ask("7E0#023E00", wait=0.025)
    tester.bench.advance(1)
    periodic = [item for item in tester.heard() if item[1] != "7E8#027E00"]
    assert periodic == [(0, "100#01"), (0.011, "100#02"), (0.04, "100#03")]
    assert len(tester.heard()) == 3 + asked


def test_answers_to_steady_polling_are_not_periodic(driver, tmp_path):
    polls = [(n / 10, "050#01") for n in range(10)]
    answers = [(n / 10 + 0.002, f"051#{n:02X}") for n in range(10)]
    others = [(time + 0.001, frame) for time, frame in beat(100)]
    tester = driver(log_of(tmp_path, polls + answers + others), host_ids="50", order="any")
    tester.bench.advance(2)
    assert [frame for _, frame in tester.heard()] == [frame for _, frame in others]
    assert [tester.ask("050#01") for _ in range(2)] == [["051#00"], ["051#01"]]


def test_in_any_order_flow_control_continues_the_transfer_that_has_begun(driver, tmp_path):
    frames = ["7E0#0322F190", "7E8#100862F190AAAAAA", "7E0#300000", "7E8#21AAAA"]
    frames += ["7E0#0322F191", "7DF#023E80", "7E8#100862F191BBBBBB", "7E0#300000", "7E8#21BBBB"]
    path = log_of(tmp_path, [(n / 1000, frame) for n, frame in enumerate(frames)])
    tester = driver(path, host_ids="7E0,7DF", order="any")
    asked = ["7E0#0322F191", "7DF#023E80", "7E0#300000", "7E0#0322F190", "7E0#300000"]
    assert [tester.ask(frame) for frame in asked] == [[frames[6]], [], [frames[8]], [frames[1]], [frames[3]]]


def test_a_driver_that_asks_long_before_its_time_is_not_flooded(driver, tmp_path):
    frames = [*beat(1000), (9.001, "7E0#021003"), (9.002, "7E8#025003")]
    heard = driver(log_of(tmp_path, frames), host_ids="7E0").ask("7E0#021003", wait=0.005)
    assert heard == [*(f"100#{n:04X}" for n in range(801, 901)), "7E8#025003"]


@pytest.mark.parametrize(("alive", "answer"), [("7E0#023E00", "7E8#027E00"), ("050#AA", "7E8#AB")])
def test_a_keep_alive_takes_its_own_answer_and_no_other(driver, tmp_path, alive, answer):
    frames = [alive, answer, "7E0#021003", alive, "7E8#025003", answer, alive, answer]
    frames += ["7E0#021101", "7DF#023E80", "7E8#025101"]
    path = log_of(tmp_path, [(n / 1000, frame) for n, frame in enumerate(frames)])
    tester = driver(path, host_ids="7E0,7DF,50", ignore=["#023E", "^050#"])
    asked = ["7DF#023E80", "7E0#021003", "7E0#021101", *[alive] * 4]
    assert [tester.ask(frame) for frame in asked] == [[], ["7E8#025003"], ["7E8#025101"], *[[answer]] * 4]
    tester.bench.check(finished=True)


def test_a_report_shows_the_conversation_and_suggests_only_the_request_that_repeats(driver, tmp_path):
    frames = [(0.1, "7E0#021003"), (0.11, "7E8#025003"), (0.3, "7DF#023E80"), (0.4, "7E0#021101")]
    tester = driver(log_of(tmp_path, [*beat(60), *frames, (0.5, "7DF#023E80")]), host_ids="7E0,7DF")
    tester.ask("7E0#021003")
    tester.ask("7E0#021101")
    with pytest.raises(ModelError, match=r"(?s)-> 7E8#025003.* with --ignore '\^7DF#023E80\$'$"):
        tester.bench.check()


def test_a_bench_file_has_both_options(start, log):
    options = 'options = { host_ids = [0x7E0], ignore = ["#021003"] }'
    (file := log.with_name("bench.toml")).write_text(
        f'format = 1\n[devices.can]\nmodel = "session.log"\n{options}\n'
    )
    tester = Driver(start(file, clock="virtual"))
    assert [tester.ask(request) for request in REQUESTS[1:]] == ANSWERS[1:]
    tester.bench.check(finished=True)
