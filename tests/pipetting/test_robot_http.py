"""The simulated OT-2 over raw HTTP, including requests that PyLabRobot would never send."""

import json
import socket
from contextlib import closing as closed
from http.client import HTTPConnection
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sims.pipetting.robot.http import MOST_BYTES, Requests
from tests.clients import PATIENCE
from tests.pipetting.decks import MANIFEST
from virtual_bus.model.framing import Overrun

LEFT = {"pipetteId": "pipette-left"}


class Client:
    """One kept-alive connection, with a run and a pipette."""

    def __init__(self, bench):
        self.bench, self.robot = bench, bench["robot"]
        self.http = HTTPConnection(self.robot.endpoint.host, self.robot.endpoint.port, timeout=PATIENCE)
        self.run = "/runs/" + self.ask("POST", "/runs")[1]["data"]["id"]
        self.command("loadPipette", pipetteName="p300_single_gen2", mount="left")

    def ask(self, method, path, body=None):
        self.http.request(
            method, path, body if isinstance(body, bytes | None) else json.dumps({"data": body})
        )
        response = self.http.getresponse()
        return response.status, json.loads(response.read() or "null")

    def command(self, kind, **params):
        return self.ask("POST", f"{self.run}/commands", {"commandType": kind, "params": params})[1]["data"]

    def load_tips(self, slot="4", columns=12):
        names = {"namespace": "n", "version": 1}
        ordering = [[f"{column}.{row}" for row in range(8)] for column in range(columns)]
        definition = names | {"parameters": {"loadName": "rack"}, "ordering": ordering}
        self.ask("POST", f"{self.run}/labware_definitions", definition)
        return self.command(
            "loadLabware", **names, loadName="rack", labwareId="r", location={"slotName": slot}
        )

    def close(self):
        self.http.close()


@pytest.fixture
def client(start, closing):
    return lambda **options: closing(closed(Client(start(MANIFEST, options={"robot": options}))))


def exchange(robot, data):
    """Return everything that the robot sends before it closes the connection."""
    with socket.create_connection((robot.endpoint.host, robot.endpoint.port), PATIENCE) as connection:
        connection.sendall(data)
        with connection.makefile("rb") as replies:
            return replies.read()


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "detail"),
    [
        ("GET", "/camera", None, 404, "GET /health"),
        ("GET", "/runs/run-9/commands/command-1", None, 404, "not the current run"),
        ("GET", "/runs/run-1/commands/command-9", None, 404, "no command"),
        ("POST", "/runs/run-1/commands", b"\xff{", 422, "not JSON"),
        ("POST", "/runs/run-1/commands", b"[" * 100_000, 422, "nested too deeply"),
        ("POST", "/runs/run-1/commands", b"[]", 422, "the body should be"),
        ("POST", "/runs/run-1/commands", {"commandType": "aspirate"}, 422, 'did you mean "aspirateInPlace"'),
        ("POST", "/runs/run-1/commands", {"commandType": "aspirateInPlace", "params": LEFT}, 422, "volume"),
        ("POST", "/runs/run-1/labware_definitions", {}, 422, "namespace"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_told_why_and_the_connection_goes_on(client, method, path, body, status, detail):
    client = client()
    got, answer = client.ask(method, path, body)
    assert got == status
    assert detail in answer["errors"][0]["detail"]
    assert client.ask("HEAD", "/health") == (404, None)
    assert client.ask("GET", "/health?x=1")[1]["api_version"] == "7.1.0"
    assert {entry.connection for entry in client.robot.traffic} == {1}


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"*IDN?\r\n\r\n", b"400"),
        (b"\x16\x03\x01", b"400"),
        (b"POST /runs HTTP/1.1\r\nHost: r\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", b"400"),
        (b"GET /" + b"a" * 17_000, b"431"),
        (b"POST /runs HTTP/1.1\r\nHost: r\r\nContent-Length: %d\r\n\r\n" % (MOST_BYTES + 1), b"413"),
        (b"GET /modules HTTP/1.0\r\n\r\n", b"200"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_the_robot_hangs_up_where_http_cannot_go_on(start, data, status):
    assert exchange(start(MANIFEST)["robot"], data).split()[1] == status


REQUESTS = [
    b"GET /health HTTP/1.1\r\nHost: r\r\n\r\n",
    b"POST /runs HTTP/1.1\r\nHost: r\r\nContent-Length: 5000\r\n\r\n" + b" " * 5000,
    b"POST /runs HTTP/1.1\r\nHost: r\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
]


@given(st.lists(st.sampled_from(REQUESTS), max_size=6), st.lists(st.integers(0, 6000), max_size=8))
def test_how_the_bytes_are_split_changes_nothing(requests, cuts):
    data, framer, edges = b"".join(requests), Requests(), [0, *sorted(cuts), None]
    pieces = [data[start:end] for start, end in pairwise(edges)]
    assert [request for piece in pieces for request in framer.feed(piece)] == requests


def test_an_endless_chunked_body_is_cut_off():
    framer = Requests()
    head = b"POST /runs HTTP/1.1\r\nHost: r\r\nTransfer-Encoding: chunked\r\n\r\nfffffff\r\n"
    assert (framer.feed(head + bytes(2 * MOST_BYTES)), framer.pending) == ([Overrun()], b"")


def test_commands_that_cannot_be_done_fail_with_their_kind(client):
    client = client()
    tip = LEFT | {"labwareId": "r", "wellName": "0.0"}
    outcomes = [
        client.command("loadPipette", pipetteName="p20_single_gen2", mount="right"),
        client.command("dropTipInPlace", pipetteId="nobody"),
        client.command("pickUpTip", **tip),
        client.load_tips(slot="1"),
        client.load_tips(columns=11),
        client.load_tips(),
        client.command("aspirateInPlace", **LEFT, volume=1, flowRate=1),
        client.command("pickUpTip", **tip),
        client.command("pickUpTip", **tip | {"wellName": "0.1"}),
        client.command("dropTip", **tip | {"wellName": "0.1"}),
        client.command("dropTipInPlace", **LEFT),
    ]
    kinds = [outcome.get("error", {}).get("errorType") for outcome in outcomes]
    assert kinds == [*["setup"] * 5, None, "missing_tip", None, "crash", "crash", "spill"]
    assert [finding["kind"] for finding in client.robot.get("findings")] == list(filter(None, kinds))


def test_liquid_can_be_dispensed_into_the_trash(client):
    client = client()
    client.load_tips()
    client.command("pickUpTip", **LEFT, labwareId="r", wellName="0.0")
    client.command("moveToCoordinates", **LEFT, coordinates={"x": 14.38, "y": 74.24, "z": 4})
    client.command("aspirateInPlace", **LEFT, volume=50, flowRate=10)
    client.command("moveToAddressableAreaForDropTip", **LEFT, addressableAreaName="fixedTrash")
    assert client.command("dispenseInPlace", **LEFT, volume=20, flowRate=10)["status"] == "succeeded"
    assert client.robot.get("pipettes")["left"]["volume_uL"] == 30


def test_a_pipette_takes_only_its_own_tips(client):
    client = client(right="p1000_single_gen2")
    client.load_tips()
    right = client.command("loadPipette", pipetteName="p1000_single_gen2", mount="right")["result"]
    assert (
        "do not fit" in client.command("pickUpTip", **right, labwareId="r", wellName="0.0")["error"]["detail"]
    )


def test_a_cancelled_run_takes_no_more_commands(client):
    client = client()
    assert client.ask("POST", f"{client.run}/cancel")[0] == 200
    assert client.ask("POST", f"{client.run}/commands", {})[0] == 404


def test_a_run_from_before_a_power_cycle_is_not_taken_for_a_new_one(client):
    client = client()
    client.robot.inject("power_cycle")
    assert client.ask("POST", "/runs")[0] == 201
    assert client.ask("POST", f"{client.run}/commands", {})[0] == 404


def test_timed_commands_run_one_after_another_on_the_timeline(client):
    client = client(timed=True)
    moves = [
        client.command("moveToCoordinates", **LEFT, coordinates={"x": x, "y": 0, "z": 99}) for x in (0, 400)
    ]

    def statuses():
        return [
            client.ask("GET", f"{client.run}/commands/{move['id']}")[1]["data"]["status"] for move in moves
        ]

    assert statuses() == ["running", "running"]
    client.bench.advance(client.robot.get("duration_s") - 0.01)
    assert statuses() == ["succeeded", "running"]
    client.bench.advance(0.02)
    assert statuses() == ["succeeded", "succeeded"]


def act(client, action):
    return client.ask("POST", f"{client.run}/actions", {"actionType": action})


def test_actions_take_a_run_through_its_statuses(client):
    client = client()
    seen = [
        (act(client, action)[0], client.ask("GET", client.run)[1]["data"]["status"])
        for action in ("pause", "jump", "play", "pause", "play", "stop", "play")
    ]
    assert seen == [
        *[(409, "idle"), (422, "idle"), (201, "running"), (201, "paused")],
        *[(201, "running"), (201, "stopped"), (409, "stopped")],
    ]
    actions = client.ask("GET", client.run)[1]["data"]["actions"]
    assert [each["actionType"] for each in actions] == ["play", "pause", "play", "stop"]
    status, answer = client.ask("POST", f"{client.run}/commands", {"commandType": "home"})
    assert (status, answer["errors"][0]["id"]) == (409, "RunStopped")


@pytest.mark.parametrize(("action", "status", "tips"), [("play", "succeeded", 23), ("stop", "failed", 24)])
def test_a_command_waits_while_its_run_is_paused(client, action, status, tips):
    client = client()
    client.load_tips()
    act(client, "play")
    act(client, "pause")
    waiting = client.command("pickUpTip", **LEFT, labwareId="r", wellName="0.0")
    assert (waiting["status"], len(client.robot.get("tips"))) == ("queued", 24)
    act(client, action)
    assert client.ask("GET", f"{client.run}/commands/{waiting['id']}")[1]["data"]["status"] == status
    assert len(client.robot.get("tips")) == tips


def test_a_command_with_the_intent_protocol_waits_for_play(client):
    client = client()
    _, answer = client.ask("POST", f"{client.run}/commands", {"commandType": "home", "intent": "protocol"})
    assert (answer["data"]["status"], client.command("home")["status"]) == ("queued", "succeeded")
    act(client, "play")
    _, answer = client.ask("GET", f"{client.run}/commands/{answer['data']['id']}")
    assert answer["data"]["status"] == "succeeded"


def test_a_run_that_is_playing_is_not_deleted_replaced_or_set_up(client):
    client = client()
    act(client, "play")
    setup = {"commandType": "home", "intent": "setup"}
    requests = [("DELETE", client.run), ("POST", "/runs"), ("POST", f"{client.run}/commands", setup)]
    assert [client.ask(*request)[0] for request in requests] == [409] * 3
    act(client, "stop")
    assert [client.ask(method, client.run)[0] for method in ("DELETE", "GET", "DELETE")] == [200, 404, 404]


def test_an_earlier_run_can_be_read_but_not_acted_on(client):
    client = client()
    client.ask("POST", "/runs")
    assert [(run["id"], run["current"]) for run in client.ask("GET", "/runs")[1]["data"]] == [
        ("run-1", False),
        ("run-2", True),
    ]
    assert act(client, "play")[0] == 409


def test_a_client_may_choose_its_pipette_id_and_load_a_standard_rack(client):
    client, mine = client(), {"pipetteId": "mine"}
    assert (
        client.command("loadPipette", pipetteName="p300_single_gen2", mount="left", **mine)["result"] == mine
    )
    rack = {"namespace": "opentrons", "loadName": "opentrons_96_tiprack_300ul", "version": 1}
    loaded = client.command("loadLabware", **rack, location={"slotName": "4"})["result"]
    client.command("pickUpTip", **mine, **loaded, wellName="B2")
    position = client.command("savePosition", **mine)["result"]["position"]
    assert position == pytest.approx({"x": 14.38 + 9, "y": 90.5 + 74.24 - 9, "z": 64.5})
    assert client.command("airGapInPlace", **mine, volume=250, flowRate=10)["status"] == "succeeded"
    assert client.command("airGapInPlace", **mine, volume=51, flowRate=10)["status"] == "failed"
