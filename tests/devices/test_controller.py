"""Expected values come from OTDP §5, §6.2, §7 and §12."""

import json

import pytest

from tests.clients import ask, connect, is_quiet, open_port, request


@pytest.fixture(params=["pty:", "tcp://127.0.0.1:0"])
def bench(start, request):
    return start("reference-controller", links={"controller": request.param})


@pytest.fixture
def port(bench, closing):
    return closing(connect(bench["controller"].endpoint))


def call(port, verb, **arguments):
    return json.loads(ask(port, request(verb, **arguments)))


def subscribe(port, name="s", parameters=("battery_voltage",), ms=100):
    return call(port, "stream_subscribe", subscription_id=name, parameters=parameters, min_interval_ms=ms)


def refusal(result):
    return result["status"], result["error"]["code"], result["error"]["dispatch_state"]


def test_a_reading_is_one_compact_line(port):
    assert ask(port, request("read", "r-1", parameter="battery_voltage") + "\r") == (
        '{"operation_id":"r-1","verb":"read","status":"ok","data":{"parameter":"battery_voltage","value":4.01,'
        '"unit":"V","observed_at":"2026-01-01T00:00:00Z","age_ms":0,"quality":"valid","source":"device"}}'
    )


def test_identity_and_self_test(port):
    assert call(port, "identify")["data"] == {
        "manufacturer": "OTDP Reference",
        "model": "reference-controller",
        "serial": "SIM002",
        "firmware": "1.0",
        "source": "device",
    }
    diagnostic = call(port, "self_test")["data"]
    assert (diagnostic["verdict"], diagnostic["details"]) == ("pass", [])


def test_a_write_acknowledges_the_effective_value(port):
    assert call(port, "read", parameter="led_state")["data"]["value"] == "off"
    assert call(port, "write", parameter="led_state", value="blue")["data"] == {
        "parameter": "led_state",
        "requested_value": "blue",
        "effective_value": "blue",
        "assurance": "acknowledged",
        "verification": None,
    }
    reading = call(port, "read", parameter="led_state")["data"]
    assert (reading["value"], reading["unit"]) == ("blue", None)


@pytest.mark.parametrize("verb", ["get_errors", "capture", "reset", "invoke"])
def test_an_unadvertised_verb_is_unsupported(port, verb):
    assert refusal(call(port, verb)) == ("error", "UNSUPPORTED", "not_dispatched")


@pytest.mark.parametrize(
    "line",
    [
        request("write", parameter="led_state", value="RED"),
        request("write", parameter="led_state", value=1),
        request("write", parameter="led_state", value=None),
        request("write", parameter="led_state"),
        request("write", parameter="led_state", value="red", colour="red"),
        request("write", parameter="battery_voltage", value=1),
        request("read", parameter="temperature"),
        request("read", parameter=["led_state"]),
        request("stream_unsubscribe", subscription_id="never"),
        request("stream_subscribe", subscription_id="s", parameters=["led_state"], min_interval_ms=99),
        request("stream_subscribe", subscription_id="s", parameters=["led_state"], min_interval_ms=100.5),
        request("stream_subscribe", subscription_id="s", parameters=["led_state"], min_interval_ms=10**400),
        request("stream_subscribe", subscription_id="s", parameters=["led_state"] * 2, min_interval_ms=100),
        request("stream_subscribe", subscription_id="s", parameters=[], min_interval_ms=100),
        '{"operation_id":"op","verb":"identify"}',
        '{"operation_id":"op","verb":"identify","arguments":{},"extra":1}',
    ],
    ids=lambda line: line[22:110],
)
def test_a_bad_request_that_can_be_echoed_is_refused(bench, port, line):
    result = json.loads(ask(port, line))
    assert (result["operation_id"], *refusal(result)) == ("op", "error", "INVALID_ARGUMENT", "not_dispatched")
    assert bench["controller"].get("led_state") == "off"


RED = request("write", parameter="led_state", value="red").encode()


@pytest.mark.parametrize(
    "line",
    [
        b"",
        b"[]",
        RED[:-1],
        b"\xef\xbb\xbf" + RED,
        RED + b"\r\r",
        RED.replace(b'"op"', b'"\xff"'),
        RED.replace(b'"op"', b'""'),
        RED.replace(b'"op"', b"7"),
        RED.replace(b'"op"', b'"' + b"o" * 3900 + b'"'),
        RED.replace(b'"write"', b'"paint"'),
        RED.replace(b'"write"', b"{}"),
        RED[:-1] + b',"x-a-b":NaN}',
        RED[:-1] + b',"x-a-b":1e999}',
        RED[:-1] + b',"verb":"write"}',
        b"[" * 4000,
        RED.ljust(4096),
    ],
    ids=range(16),
)
def test_anything_else_gets_silence_and_changes_nothing(port, line):
    port.write(line + b"\n")
    result = call(port, "read", operation_id="next", parameter="led_state")
    assert (result["operation_id"], result["data"]["value"]) == ("next", "off")


def test_vendor_extensions_and_a_frame_of_exactly_4096_bytes_are_taken(port):
    line = (RED[:-1] + b',"x-acme-trace":1}').decode().ljust(4095)
    assert json.loads(ask(port, line))["status"] == "ok"


def test_each_tick_emits_each_parameter_in_order_on_one_sequence(bench, port):
    assert subscribe(port, parameters=["led_state", "battery_voltage"], ms=250)["data"] == {
        "subscription_id": "s"
    }
    bench.advance(0.249)
    assert is_quiet(port)
    bench.advance(0.251)
    events = [json.loads(port.readline()) for _ in range(4)]
    assert [
        (e["sequence"], e["kind"], e["reading"]["value"], e["reading"]["observed_at"]) for e in events
    ] == [
        (0, "telemetry", "off", "2026-01-01T00:00:00.250Z"),
        (1, "telemetry", 4.01, "2026-01-01T00:00:00.250Z"),
        (2, "telemetry", "off", "2026-01-01T00:00:00.500Z"),
        (3, "telemetry", 4.01, "2026-01-01T00:00:00.500Z"),
    ]


def test_ended_precedes_the_result_and_unsubscribing_is_idempotent(bench, port):
    subscribe(port)
    assert refusal(subscribe(port, "second")) == ("error", "RESOURCE_LIMIT", "not_dispatched")
    ended = call(port, "stream_unsubscribe", subscription_id="s")
    assert (ended["subscription_id"], ended["sequence"], ended["kind"]) == ("s", 0, "ended")
    assert ended["code"]
    assert ended["message"]
    assert json.loads(port.readline())["status"] == "ok"
    bench.advance(1)
    assert call(port, "stream_unsubscribe", subscription_id="s")["status"] == "ok"
    subscribe(port, "second")
    bench.advance(0.1)
    assert json.loads(port.readline())["sequence"] == 0


def test_a_subscription_outlives_a_closed_port_and_what_is_sent_meanwhile_is_lost(start):
    bench = start("reference-controller")
    with open_port(bench["controller"].endpoint) as port:
        subscribe(port)
    bench.advance(0.5)
    with open_port(bench["controller"].endpoint) as port:
        bench.advance(0.1)
        assert json.loads(port.readline())["sequence"] == 5
