import json
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from sims import ModelError
from sims.control.access import Listening
from sims.control.server import ControlServer
from tests.clients import PATIENCE, Socket, ask
from tests.control.test_openapi import OPERATIONS
from virtual_bus import LineDevice

SETPOINT = "devices/psu/values/voltage_setpoint"


@pytest.fixture
def api(bench, closing):
    return client_of(closing(ControlServer(bench)))


def client_of(server):
    netloc = server.url.removeprefix("http://")

    def api(method, path, body=None, **headers):
        connection = HTTPConnection(netloc, timeout=PATIENCE)
        payload = body if isinstance(body, bytes | None) else json.dumps(body)
        connection.request(method, f"/api/v1/{path}", payload, headers)
        with connection.getresponse() as response:
            answer = response.status, json.load(response)
        connection.close()
        return answer

    api.netloc = netloc
    return api


def test_values_are_set_and_read(api, bench, closing):
    client = closing(Socket(bench["psu"].endpoint))
    described = {"value": 5, "type": "number", "unit": "V", "minimum": 0, "maximum": 10}
    assert api("PUT", SETPOINT, {"value": 5}) == (200, described)
    assert ask(client, "VOLT?") == "5"
    client.write(b"VOLT 6\n")
    assert api("GET", SETPOINT)[1]["value"] == 6
    ramp = {"signal": "ramp", "start": 0, "stop": 10, "duration_s": 10}
    api("PUT", SETPOINT, {"value": ramp})
    assert api("POST", "advance", {"seconds": 2.5}) == (200, {"now": 2.5})
    status = api("GET", "status")[1]
    assert (status["clock"], status["utc"]) == ("stepped", "2026-01-01T00:00:02.500Z")
    assert status["devices"]["psu"]["values"]["voltage_setpoint"] == described | {
        "value": 2.5,
        "signal": ramp,
    }
    api("POST", "devices/psu/reset")
    assert ask(client, "VOLT?") == "0"


def test_faults_are_armed_listed_and_cleared_and_the_log_shows_them(api, bench, closing):
    fault = {"kind": "replace", "hex": "1b0a"}
    assert api("POST", "devices/psu/faults", fault) == (200, fault | {"id": 1, "hits": 0, "spent": False})
    assert ask(closing(Socket(bench["psu"].endpoint)), "VOLT?") == "\x1b"
    assert api("GET", "devices/psu/faults")[1][0]["hits"] == 1
    log = api("GET", "log?device=psu&last=3")[1]
    assert [entry["kind"] for entry in log] == ["in", "fault", "out"]
    assert (log[2]["text"], log[2]["hex"]) == ("1b 0a", "1b0a")
    assert api("GET", f"log?after={log[1]['serial']}")[1] == log[2:]
    assert api("DELETE", "devices/psu/faults/1") == (200, {})
    assert api("GET", "devices/psu/faults") == (200, [])


def test_a_device_offers_the_faults_that_its_model_and_link_allow(api):
    kinds = {
        name: api("GET", f"devices/{name}/fault-kinds")[1] for name in ("psu", "controller", "can_sensor")
    }
    assert [name for name in kinds if "refuse" in kinds[name]] == ["psu"]
    assert [name for name in kinds if "gap" in kinds[name]] == ["controller"]
    assert kinds["can_sensor"]["delay"]["keys"]["ms"] == {"type": "number"}


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("GET", "devices/pus/values/x", None, 404, 'did you mean "psu"'),
        ("GET", "devices/psu/values/voltage_set", None, 400, 'did you mean "voltage_setpoint"'),
        ("GET", "../../pyproject.toml", None, 404, "Not Found"),
        ("GET", "advance", None, 405, "Not Allowed"),
        ("GET", "log?after=-1", None, 400, "expected a whole number"),
        ("GET", "log?devise=psu", None, 400, 'did you mean "device"'),
        ("PUT", SETPOINT, b"\xff", 400, "not JSON"),
        ("PUT", SETPOINT, b"[" * 100_000, 400, "not JSON"),
        ("PUT", SETPOINT, b'{"value": ' + b"[" * 700 + b"]" * 700 + b"}", 400, "nested too deeply"),
        ("PUT", SETPOINT, b'{"value": NaN}', 400, "finite"),
        ("PUT", SETPOINT, b" " * (2**20 + 1), 413, "1048576"),
        ("PUT", SETPOINT, 5, 400, "must be a JSON object"),
        ("PUT", SETPOINT, {}, 400, '"value" is missing'),
        ("PUT", "clock", {"clock": "virtual"}, 400, "unknown clock"),
        ("POST", "advance", {"seconds": 86_401}, 400, "0 to 86400 seconds"),
        ("POST", "devices/psu/faults", {"ms": 1}, 400, '"kind" must name'),
        ("PUT", SETPOINT, {"typed": "1e999"}, 400, "finite"),
        ("PUT", SETPOINT, {"typed": "1", "value": 1}, 400, "unknown key"),
        ("PUT", SETPOINT, {"typed": {"signal": "sign"}}, 400, 'did you mean "sine"'),
        ("POST", "devices/psu/faults", {"kind": "delay", "typed": {"ms": 1}}, 400, "valid string"),
        ("POST", "devices/psu/send", {"text": "\ud800"}, 400, "surrogate"),
        ("GET", "events?device=pus", None, 404, 'did you mean "psu"'),
        ("GET", "recording?devise=psu", None, 400, 'did you mean "device"'),
        ("POST", "stop", None, 400, "ends with the program that made it"),
        ("DELETE", "devices/psu/faults/9", None, 400, "unknown fault"),
    ],
    ids=lambda argument: str(argument)[:30],
)
def test_a_bad_request_gets_its_cause_and_changes_nothing(api, bench, method, path, body, status, message):
    before = bench.status()
    answer = api(method, path, body)
    assert answer[0] == status
    assert message in answer[1]["error"]
    assert bench.status() == before


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.invalid"},
        {"Host": "127.0.0.1.example.invalid"},
        {"Origin": "http://example.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "192.0.2.1"},
        {"Host": ""},
    ],
)
def test_no_other_page_can_drive_the_bench(api, bench, headers):
    assert api("PUT", SETPOINT, {"value": 5}, **headers)[0] == 403
    assert bench["psu"].get("voltage_setpoint") == 0
    assert api("PUT", SETPOINT, {"value": 5}, Origin=f"http://{api.netloc}")[0] == 200


def test_a_body_is_never_decompressed(api):
    status, answer = api("PUT", SETPOINT, b"xx", **{"Content-Encoding": "gzip"})
    assert (status, answer["error"][:20]) == (400, "the body is not JSON")


def test_a_caller_that_leaves_in_mid_request_causes_no_traceback(api, caplog):
    connection = HTTPConnection(api.netloc, timeout=PATIENCE)
    connection.request("PUT", f"/api/v1/{SETPOINT}", b"{", {"Content-Length": "50"})
    assert api("GET", SETPOINT)[0] == 200  # By now the server waits for the rest.
    connection.close()
    assert api("GET", SETPOINT)[0] == 200
    assert caplog.text == ""


def test_a_long_advance_does_not_keep_other_callers_waiting(api, bench):
    with ThreadPoolExecutor() as pool:
        advancing = pool.submit(api, "POST", "advance", {"seconds": 86_400})
        while (now := api("GET", "status")[1]["now"]) == 0:
            pass
        bench.close()
        assert now < 86_400
        assert advancing.result() == (400, {"error": "the bench is closed"})


def test_advances_starve_nobody_and_end_when_their_callers_go(api, bench):
    callers = [HTTPConnection(api.netloc, timeout=PATIENCE) for _ in range(40)]
    for caller in callers:
        caller.request("POST", "/api/v1/advance", b'{"seconds": 86400}')
    assert api("GET", "status")[0] == 200
    for caller in callers:
        caller.close()
    status, answer = api("POST", "advance", {"seconds": 0})
    assert (status, bench.now) == (200, answer["now"])
    assert bench.now < 86400


def test_the_host_may_be_the_one_that_the_server_was_given(bench, closing):
    api = client_of(closing(ControlServer(bench, Listening.at("127.0.0.2:0"))))
    assert api.netloc.startswith("127.0.0.2:")
    assert [api("GET", "health")[0], api("GET", "health", Host="127.0.0.3")[0]] == [200, 403]


def test_with_a_token_every_route_demands_it(bench, closing, monkeypatch):
    monkeypatch.setenv("OTDP_SIM_TOKEN", "s3cret")
    api = client_of(closing(ControlServer(bench)))
    for method, path in OPERATIONS:
        url = path[1:].format(device="psu", name=1)
        assert api(method.upper(), url, {"value": 5})[0] == 401
    for wrong in ("s3cret", "Bearer", "Bearer s3cre", "Bearer s3cret2", "Basic s3cret", "Bearer \xff"):
        assert api("PUT", SETPOINT, {"value": 5}, Authorization=wrong)[0] == 401
    assert bench["psu"].get("voltage_setpoint") == 0
    assert api("PUT", SETPOINT, {"value": 5}, Authorization="bearer s3cret")[0] == 200


class Timed(LineDevice):
    def start(self):
        self.after(1, lambda: 1 / 0)


class Evented(LineDevice):
    def start(self):
        self.sleep(1).callbacks.append(lambda _: 1 / 0)


@pytest.mark.parametrize("model", [Timed, Evented])
def test_health_fails_from_when_a_model_has_until_a_reset(model, start, closing):
    bench = start(model)
    api = client_of(closing(ControlServer(bench)))
    assert api("GET", "health") == (200, {"status": "ok"})
    bench.advance(1)
    status, answer = api("GET", "health")
    assert (status, "ZeroDivisionError" in answer["error"]) == (503, True)
    bench.reset()
    assert api("GET", "health")[0] == 200
    with pytest.raises(ModelError):
        bench.close()
    assert api("GET", "health") == (503, {"error": "the bench is closed"})
