"""The faults that the models declare."""

import json

import pytest

from tests.clients import ask, open_port, open_visa, request


@pytest.mark.parametrize(
    ("kind", "lines", "reply"),
    [
        ("reject", ["VOLT 5", "VOLT?;:SYST:ERR?"], '0;-200,"Execution error"'),
        ("ignore_write", ["VOLT 5", "VOLT?;:SYST:ERR?"], '0;0,"No error"'),
        ("fail_self_test", ["*TST?;:SYST:ERR?"], '1;-330,"Self-test failed"'),
        ("wrong_identity", ["*IDN?"], "OTDP Reference,another-model,SIM001,1.0"),
    ],
)
def test_the_supply(bench, closing, kind, lines, reply):
    psu = closing(open_visa(bench["psu"].endpoint))
    fault = bench["psu"].inject(kind, times=1)
    for line in lines:
        psu.write(line)
    assert psu.read() == reply
    assert fault.hits == 1


@pytest.mark.parametrize(
    ("kind", "line", "reply"),
    [("reject", "V?", "ERR"), ("wrong_identity", "ID?", "OTDP Reference,another-model,SIM003,1.0")],
)
def test_the_digitiser(bench, closing, kind, line, reply):
    bench["capture_device"].inject(kind)
    assert ask(closing(open_port(bench["capture_device"].endpoint)), line) == reply


@pytest.fixture
def port(bench, closing):
    return closing(open_port(bench["controller"].endpoint))


@pytest.mark.parametrize(
    ("kind", "line", "part", "expected"),
    [
        (
            "reject",
            request("write", parameter="led_state", value="red"),
            "error",
            {"code": "DEVICE_REJECTED"},
        ),
        (
            "ignore_write",
            request("write", parameter="led_state", value="red"),
            "data",
            {"effective_value": "off"},
        ),
        ("fail_self_test", request("self_test"), "data", {"verdict": "fail"}),
        ("wrong_identity", request("identify"), "data", {"model": "another-model"}),
    ],
)
def test_the_controller(bench, port, kind, line, part, expected):
    bench["controller"].inject(kind)
    assert json.loads(ask(port, line))[part].items() >= expected.items()
    assert bench["controller"].get("led_state") == "off"


def test_a_stale_id_is_that_of_the_request_before(bench, port):
    bench["controller"].inject("stale_id", on='"b"')
    assert [json.loads(ask(port, request("identify", id)))["operation_id"] for id in "abc"] == list("aac")


def test_lost_telemetry_is_announced_by_a_gap(bench, port):
    ask(port, request("stream_subscribe", subscription_id="s", parameters=["led_state"], min_interval_ms=100))
    bench["controller"].inject("gap", after=1, times=2)
    bench.advance(0.4)
    events = [json.loads(port.readline()) for _ in range(3)]
    assert [(event["sequence"], event["kind"]) for event in events] == [
        (0, "telemetry"),
        (1, "gap"),
        (2, "telemetry"),
    ]
    assert events[2]["reading"]["observed_at"] == "2026-01-01T00:00:00.400Z"
