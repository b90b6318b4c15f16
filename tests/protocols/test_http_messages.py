"""A recording of HTTP, replayed on another port."""

import json

import pytest

from sims import Bench
from sims.protocols.messages.http import Http
from tests.client.programs import python
from tests.clients import otdp_sim
from tests.pipetting.decks import MANIFEST

GET = b"GET /health HTTP/1.1\r\nHost: robot\r\n\r\n"
POST = b"POST /runs HTTP/1.1\r\nhost: robot:1\r\ncontent-length: 9\r\n\r\n\r\nHost: a"


def test_requests_end_where_their_headers_say():
    assert list(Http().split(GET + POST + GET)) == [GET, POST, GET]
    assert all(Http().is_unfinished(POST[:end]) for end in range(1, len(POST)))


def test_only_the_host_header_may_differ():
    normalised = Http().normalised
    assert normalised(POST.replace(b"robot:1", b"127.0.0.1:31950")) == normalised(POST)
    assert normalised(POST.replace(b"Host: a", b"Host: b")) != normalised(POST)


@pytest.mark.parametrize("data", [b"GET VOLT\r\n", b"*IDN?\n", GET.replace(b"Host", b"Upgrade")])
def test_other_traffic_is_not_taken_for_http(data):
    assert Http().size(data) == 0


def client(*requests):
    return python(f"""
        import os, urllib.request
        for path, body in {requests}:
            url = "http://127.0.0.1:" + os.environ["OTDP_SIM_ROBOT_PORT"] + path
            print(urllib.request.urlopen(url, body, timeout=1).read())
    """)


def test_the_robots_recording_replays_and_verifies(tmp_path):
    recording = tmp_path / "robot.jsonl"
    health, home = ("/health", None), ("/robot/home", b'{"target": "robot"}')
    live = otdp_sim("run", MANIFEST, "--record", recording, *client(health, home))
    again = otdp_sim("replay", recording, "--clock", "auto", *client(health, home))
    assert (again.returncode, again.stdout) == (0, live.stdout), again.stderr
    turned = otdp_sim("replay", recording, "--clock", "auto", "--order", "any", *client(home, health))
    assert turned.stdout.splitlines() == live.stdout.splitlines()[::-1]
    other = otdp_sim(
        "replay", recording, "--clock", "auto", *client(health, ("/robot/home", b'{"target": "mount"}'))
    )
    assert (other.returncode, "another request than was recorded" in other.stderr) == (1, True)
    assert otdp_sim("verify", recording).returncode == 0


@pytest.mark.parametrize(
    ("request_line", "head"),
    [
        ("HEAD /file", "200 OK\r\nContent-Length: 500"),
        ("GET /file", "304 Not Modified\r\nContent-Length: 500"),
        ("GET /events", "200 OK\r\nContent-Type: text/event-stream"),
    ],
)
def test_a_reply_whose_head_does_not_tell_its_end_comes_as_recorded(tmp_path, request_line, head):
    request, reply = f"{request_line} HTTP/1.1\r\n\r\n", f"HTTP/1.1 {head}\r\n\r\n"
    lines = [
        {"otdp_sim_recording": 1, "devices": {"web": {"link": "tcp"}}},
        {"time": 0, "in": GET.decode()},
        {"time": 0, "out": "HTTP/1.1 204 No Content\r\n\r\n"},
        {"time": 0, "in": request},
        {"time": 0, "out": reply},
        {"time": 5, "out": "later"},
    ]
    (recording := tmp_path / "web.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    with Bench(recording, clock="virtual") as bench:
        web = bench["web"].connect()
        web.write(GET + request.encode())
        assert web.read().endswith(reply.encode())
