"""The OpenAPI description, held against the routes and against what they really answer."""

import json
from urllib.request import ProxyHandler, Request, build_opener

import yaml
from jsonschema import Draft202012Validator

from sims.control.access import Access
from sims.control.api import application
from tests.clients import PATIENCE, ROOT, Socket, ask, served

DESCRIPTION = yaml.safe_load((ROOT / "sims/control/openapi.yaml").read_text())
OPERATIONS = [
    (method, path) for path, item in DESCRIPTION["paths"].items() for method in item if method != "parameters"
]


def resolved(part):
    """With references followed. A key that a schema does not describe becomes an error."""
    if isinstance(part, list):
        return list(map(resolved, part))
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        _, _, section, name = part["$ref"].split("/")
        return resolved(DESCRIPTION["components"][section][name])
    closed = {"additionalProperties": False} if "properties" in part else {}
    return closed | {key: resolved(each) for key, each in part.items()}


def test_it_describes_every_route_and_no_other(bench):
    routes = application(bench, Access(None), None).router.routes()
    found = {(route.method.lower(), route.resource.canonical) for route in routes}
    assert {route for route in found if "/api/" in route[1]} == {(m, f"/api/v1{p}") for m, p in OPERATIONS}


def test_each_example_gets_an_answer_of_the_described_form():
    def call(method, url, body=None):
        payload = body and json.dumps(body).encode()
        request = Request(f"{bench.addresses['control']}/api/v1{url}", payload, method=method.upper())
        return build_opener(ProxyHandler({})).open(request, timeout=PATIENCE)

    arguments = "up", "--free-ports", "--clock", "stepped", "--known-as", "psu=GPIB0::5::INSTR"
    with served(*arguments, "--link", "psu=tcp://:0") as bench, Socket(bench.psu) as client:
        for method, path in OPERATIONS:  # The last one stops the bench.
            call("post", "/reset").close()
            call("post", "/devices/psu/faults", {"kind": "drop", "on": "never"}).close()
            call("put", "/devices/psu/values/voltage_measured", {"value": 1}).close()
            ask(client, "VOLT?")
            item = resolved(DESCRIPTION["paths"][path])
            url = path.format(**{each["name"]: each["example"] for each in item.get("parameters", [])})
            if body := item[method].get("requestBody", {}).get("content", {}).get("application/json"):
                Draft202012Validator(body["schema"]).validate(body["example"])
            with call(method, url, body and body["example"]) as response:
                kind = response.headers.get_content_type()
                schema = item[method]["responses"][str(response.status)]["content"][kind]["schema"]
                if kind == "application/json":
                    Draft202012Validator(schema).validate(answer := json.load(response))
                    assert path != "/openapi.json" or answer == DESCRIPTION
        assert bench.process.wait(PATIENCE) == 0
