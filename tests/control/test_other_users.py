"""Nobody gains access to hardware through a bench. The hardware is a pty or a port that the test holds."""

import json
import os
import select
import signal
import socket
import subprocess
import tempfile
import time
import tty
from pathlib import Path

import psutil
import pytest

from sims import BenchError
from sims.control.server import ControlServer
from tests.clients import (
    NOBODY,
    OTDP_SIM,
    PATIENCE,
    PSU_IDENTITY,
    as_ordinary_user,
    ask,
    connect,
    need,
    open_visa,
    served,
)
from virtual_bus.proxy import proxy_for
from virtual_bus.system import peers
from virtual_bus.system.sock_diag import user_of

STRANGER = 65533
RULE = "serves only the user who started it"
SYSTEMS = pytest.mark.parametrize("portable", ["", "1"], ids=["linux", "portable"])


def run_as(user, *command, input=""):
    if os.getuid():
        pytest.skip("only root can run a program as another user")
    need(command[0])
    identity = {"user": user, "group": user, "extra_groups": []}
    return subprocess.run(
        command, input=input, capture_output=True, text=True, timeout=PATIENCE, cwd="/", **identity
    )


def send_as(user, address, text):
    """It stays connected until the bench hangs up, or for a second."""
    return run_as(user, "socat", "-t1", "-", f"{address},shut-none", input=text)


def call_as(user, url, *options):
    done = run_as(user, "curl", "-qs", "--noproxy", "*", "-w", "\n%{http_code}", *options, url)
    body, _, status = done.stdout.rpartition("\n")
    return int(status), body


def tcp(endpoint):
    return f"TCP:127.0.0.1:{endpoint.url.split('/')[2].rpartition(':')[2]}"


def next_complaint(bench):
    assert select.select([bench.process.stderr], [], [], PATIENCE)[0]
    return bench.process.stderr.readline()


class SerialInstrument:
    """The far end of a serial port that only its owner may open."""

    def __init__(self, closing):
        self._end, port = (closing(open(fd, "r+b", buffering=0)) for fd in os.openpty())  # noqa: SIM115
        tty.setraw(port)
        self.path = os.ttyname(port.fileno())
        os.chmod(self.path, 0o600)
        self.url = f"serial:{self.path}"

    def heard_until(self, end):
        heard = b""
        while not heard.endswith(end):
            assert select.select([self._end], [], [], PATIENCE)[0], heard
            heard += self._end.read(100)
        return heard


@pytest.fixture
def instrument(closing):
    return SerialInstrument(closing)


@pytest.fixture
def record(instrument, closing, tmp_path):
    def record(link, portable="", **settings):
        words = ["record", "--to", instrument.url, "-o", tmp_path / "a.jsonl", "--link", link]
        return closing(served(*words, env=os.environ | {"OTDP_SIM_PORTABLE": portable}, **settings))

    return record


@pytest.fixture
def proxied(instrument, start):
    """A bench in this process, as the pytest plugin makes for --sim-record."""

    def proxied(link, **others):
        devices = {"device": {"model": proxy_for(instrument.url), "link": link}, **others}
        return start(devices=devices, clock="real")

    return proxied


@pytest.fixture
def public_folder(closing):
    folder = Path(closing(tempfile.TemporaryDirectory()))
    folder.chmod(0o755)
    return folder


# Links over TCP


@SYSTEMS
@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("127.0.0.1", "TCP4:127.0.0.1"),
        ("127.0.0.1", "TCP6:[::ffff:127.0.0.1]"),
        ("[::ffff:127.0.0.1]", "TCP4:127.0.0.1"),
        ("[::1]", "TCP6:[::1]"),
    ],
)
def test_only_its_own_user_writes_through_the_proxys_port(record, instrument, host, address, portable):
    bench = record(f"tcp://{host}:0", portable)
    send_as(STRANGER, f"{address}:{bench.device.port}", "OUTP ON\n")
    send_as(0, f"{address}:{bench.device.port}", "mine\n")
    assert instrument.heard_until(b"mine\n") == b"mine\n"
    complaint = next_complaint(bench)
    assert "another user" in complaint
    assert RULE in complaint


@SYSTEMS
@pytest.mark.parametrize("ending", ["shut-close", "shut-close,linger=0"], ids=["closed", "reset"])
@pytest.mark.parametrize("pause", ["0", "0.3"], ids=["just now", "a while ago"])
def test_a_stranger_who_has_left_is_not_taken_for_root(record, instrument, portable, ending, pause):
    bench = record("tcp://127.0.0.1:0", portable)
    bench.process.send_signal(signal.SIGSTOP)
    try:
        script = f"socat -u - {tcp(bench.device)},{ending} && sleep {pause}"
        assert run_as(STRANGER, "sh", "-c", script, input="OUTP ON\n").returncode == 0
    finally:
        bench.process.send_signal(signal.SIGCONT)
    send_as(0, tcp(bench.device), "mine\n")
    assert instrument.heard_until(b"mine\n") == b"mine\n"


@pytest.mark.parametrize("scheme", ["vxi11", "hislip", "rfc2217", "usbtmc"])
def test_every_protocol_over_tcp_turns_a_stranger_away(proxied, caplog, scheme):
    bench = proxied(f"{scheme}://127.0.0.1:0")
    assert send_as(STRANGER, tcp(bench["device"].endpoint), "").stdout == ""
    assert bench.log() == []
    assert f"another user (ID {STRANGER})" in caplog.text


@pytest.mark.parametrize("scheme", ["tcp", "vxi11", "hislip"])
def test_the_users_own_pyvisa_needs_no_edit(proxied, instrument, scheme):
    with open_visa(proxied(f"{scheme}://127.0.0.1:0")["device"].endpoint) as resource:
        resource.write("OUTP ON")
        assert instrument.heard_until(b"\n") == b"OUTP ON\r\n"


def test_a_stranger_puts_no_frame_on_a_real_can_bus(start, closing):
    server = closing(socket.create_server(("127.0.0.1", 0)))
    model = proxy_for(f"slcan://127.0.0.1:{server.getsockname()[1]}")
    bench = start(devices={"device": {"model": model}}, clock="real")
    adapter = closing(server.accept()[0])
    send_as(STRANGER, tcp(bench["device"].endpoint), "t1111AA\r")
    send_as(0, tcp(bench["device"].endpoint), "t2221BB\r")
    bench.close()
    assert closing(adapter.makefile("rb")).read() == b"O\rt2221BB\r"


def test_users_are_told_apart_where_only_root_may_list_all_sockets(proxied, instrument, monkeypatch):
    def as_on_macos(kind):
        raise psutil.AccessDenied

    monkeypatch.setattr(peers, "LINUX", False)
    monkeypatch.setattr(psutil, "net_connections", as_on_macos)
    address = tcp(proxied("tcp://127.0.0.1:0")["device"].endpoint)
    send_as(STRANGER, address, "OUTP ON\n")
    with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as client:
        client.sendall(b"mine\n")
        assert instrument.heard_until(b"mine\n") == b"mine\n"


def test_a_client_on_another_host_is_refused(instrument, tmp_path):
    """Both hosts are network namespaces of the test's own, and the client is the bench's own user."""
    need("ip")
    script = """
        exec 3</proc/self/ns/net
        unshare --net sh -ec '
            ip link add far type veth peer name near netns /proc/self/fd/3
            ip address add 192.0.2.2/24 dev far; ip link set far up
            nsenter --net=/proc/self/fd/3 sh -ec "ip address add 192.0.2.1/24 dev near; ip link set near up"
            echo OUTP ON | socat -t1 - TCP:192.0.2.1:5025,shut-none || true'
        echo mine | socat -t1 - TCP:127.0.0.1:5025,shut-none
    """
    own_network = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
    words = ["record", "--to", instrument.url, "-o", tmp_path / "a.jsonl", "--link", "tcp://0.0.0.0:5025"]
    command = [*own_network, *OTDP_SIM, *words, "--", "sh", "-ec", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert instrument.heard_until(b"mine\n") == b"mine\n"
    assert "on another host" in done.stderr


# A user who is not root


def test_an_ordinary_user_and_root_are_let_in_and_a_third_user_is_not(instrument, public_folder, closing):
    if os.getuid():
        pytest.skip("only root can run a program as another user")
    os.chown(instrument.path, NOBODY, NOBODY)
    words = ["record", "--to", instrument.url, "-o", "a.jsonl", "--link", "tcp://127.0.0.1:0"]
    bench = closing(served(*words, program=[*as_ordinary_user(public_folder), *OTDP_SIM]))
    for user in (STRANGER, 0, NOBODY):
        send_as(user, tcp(bench.device), f"{user}\n")
    assert instrument.heard_until(b"%d\n" % NOBODY) == b"0\n%d\n" % NOBODY


def test_the_user_is_known_within_the_user_namespace_of_isolate(instrument, public_folder):
    need("socat")
    before = as_ordinary_user(public_folder)
    os.chown(instrument.path, public_folder.stat().st_uid, -1)
    record = ["record", "--to", instrument.url, "-o", "a.jsonl", "--link", "tcp://192.0.2.50:5025", "--"]
    client = ["socat", "-t1", "-", "TCP:192.0.2.50:5025,shut-none"]
    command = [*before, *OTDP_SIM, "run", "reference-psu", "--isolate", "--", *OTDP_SIM, *record, *client]
    done = subprocess.run(command, input="mine\n", capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert instrument.heard_until(b"\n") == b"mine\n"


# The control address


@SYSTEMS
def test_only_its_own_user_writes_through_post_send(record, instrument, portable):
    url = record("tcp://127.0.0.1:0", portable).addresses["control"] + "/api/v1/devices/device/send"
    status, body = call_as(STRANGER, url, "-d", r'{"text": "OUTP ON\n"}')
    assert status == 403
    assert RULE in json.loads(body)["error"]
    assert call_as(0, url, "-d", r'{"text": "mine\n"}')[0] == 200
    assert instrument.heard_until(b"mine\n") == b"mine\n"


def test_every_route_and_the_page_are_closed_to_a_stranger(proxied, closing):
    url = closing(ControlServer(proxied("tcp://127.0.0.1:0"))).url
    paths = json.loads(call_as(0, f"{url}/api/v1/openapi.json")[1])["paths"]
    calls = [("GET", "/"), ("GET", "/main.js")]
    for path, methods in paths.items():
        named = "/".join("device" if "{" in step else step for step in path.split("/"))
        calls += [(method.upper(), f"/api/v1{named}") for method in methods if method != "parameters"]
    assert ("POST", "/api/v1/stop") in calls
    assert {call_as(STRANGER, url + path, "-m5", "-X", method)[0] for method, path in calls} == {403}


def test_the_users_own_browser_needs_no_token(proxied, visit):
    assert "device" in visit(proxied("tcp://127.0.0.1:0")).texts(".device")[0]


def test_whoever_was_given_the_token_may_use_the_api(proxied, closing, monkeypatch):
    monkeypatch.setenv("OTDP_SIM_TOKEN", "secret")
    url = closing(ControlServer(proxied("tcp://127.0.0.1:0"))).url + "/api/v1/status"
    assert call_as(STRANGER, url)[0] == 401
    assert call_as(STRANGER, url, "-H", "Authorization: Bearer secret")[0] == 200


# Which benches are closed


@pytest.mark.parametrize("link", ["serial:{}", "socat:{},rawer", "socat:OPEN:{},rawer"])
def test_a_link_onto_a_real_port_closes_the_whole_bench(start, closing, instrument, link):
    bench = start(links={"controller": link.format(instrument.path)})
    assert call_as(STRANGER, closing(ControlServer(bench)).url + "/api/v1/status")[0] == 403
    assert send_as(STRANGER, tcp(bench["psu"].endpoint), "*IDN?\n").stdout == ""
    with connect(bench["psu"].endpoint) as psu:
        assert ask(psu, "*IDN?") == PSU_IDENTITY


def test_a_simulated_bench_stays_open_to_other_users(bench, closing):
    assert call_as(STRANGER, closing(ControlServer(bench)).url + "/api/v1/status")[0] == 200
    assert send_as(STRANGER, tcp(bench["psu"].endpoint), "*IDN?\n").stdout == f"{PSU_IDENTITY}\n"


def test_sim_record_is_closed_to_a_stranger(pytester, instrument):
    if os.getuid():
        pytest.skip("only root can run a program as another user")
    need("socat")
    pytester.makepyfile(f"""
        import subprocess, pytest

        @pytest.mark.sim_replay(link="tcp://127.0.0.1:0")
        def test_it(sim_replay):
            client = ["socat", "-t1", "-", f"TCP:127.0.0.1:{{sim_replay.endpoint.port}},shut-none"]
            subprocess.run(client, input=b"OUTP ON\\n", user={STRANGER})
            subprocess.run(client, input=b"mine\\n")
    """)
    pytester.runpytest_subprocess("--sim-record", instrument.url).assert_outcomes(passed=1)
    assert instrument.heard_until(b"mine\n") == b"mine\n"


# Links that are not on TCP


@pytest.mark.parametrize(
    "link",
    [
        "udp://127.0.0.1:0",
        "socat:TCP-LISTEN:0",
        "socat:UDP-RECVFROM:0",
        "socat:ABSTRACT-LISTEN:otdp-sim-test",
        "socat:UNIX-LISTEN:{}/socket,mode=666",
        "socat:PTY,link={}/port,perm=666",
    ],
)
def test_a_link_that_cannot_keep_strangers_out_does_not_open(proxied, public_folder, link):
    with pytest.raises(BenchError, match=f"{RULE}.*; use tcp://"):
        proxied(link.format(public_folder))


def test_a_unix_socket_is_the_users_own_whatever_the_umask(record, instrument, public_folder):
    path = record(f"socat:UNIX-LISTEN:{public_folder}/socket", umask=0).device.path
    assert "Permission denied" in send_as(STRANGER, f"UNIX-CONNECT:{path}", "OUTP ON\n").stderr
    send_as(0, f"UNIX-CONNECT:{path}", "mine\n")
    assert instrument.heard_until(b"mine\n") == b"mine\n"


@pytest.mark.parametrize("link", ["pty:{}/port", "socat:PTY,link={}/port"])
def test_a_pty_is_the_users_own_whatever_the_system_gives_a_new_one(public_folder, link):
    """In a mount namespace of the test's own, anyone may open a new pty."""
    need("socat")
    script = "mount -t devpts -o newinstance,mode=666,ptmxmode=666 devpts /dev/pts"
    script += '; mount --bind /dev/pts/ptmx /dev/ptmx; exec "$@"'
    before = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        words = [
            "record",
            "--to",
            f"tcp://127.0.0.1:{server.getsockname()[1]}",
            "-o",
            public_folder / "a.jsonl",
        ]
        words += ["--link", link.format(public_folder), "--", "stat", "-Lc%a", public_folder / "port"]
        done = subprocess.run([*before, *OTDP_SIM, *words], capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout == "600\n", done.stderr


def test_input_that_is_lost_because_its_sender_left_untraced_fails_the_run(record, instrument):
    """The bench is held up meanwhile, so that the client has certainly gone when it looks."""
    bench = record("tcp://127.0.0.1:0", portable="1")
    bench.process.send_signal(signal.SIGSTOP)
    with connect(bench.device) as client:
        client.write(b"OUTP OFF\n")
    bench.process.send_signal(signal.SIGCONT)
    bench.process.terminate()
    assert bench.process.wait(PATIENCE) == 1
    assert "a client's input was lost" in bench.process.stderr.read()


def test_a_client_that_only_connects_and_leaves_untraced_is_still_logged(proxied):
    bench = proxied("tcp://127.0.0.1:0")
    at = bench["device"].endpoint

    def connect_and_leave():
        """This runs on the bench's thread, which accepts only once the kernel has forgotten the user."""
        with socket.create_connection((at.host, at.port), PATIENCE) as client:
            client.shutdown(socket.SHUT_WR)
            ends = client.getsockname(), client.getpeername()
        deadline = time.monotonic() + PATIENCE
        while user_of(*ends) is not None:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    bench.engine.call(connect_and_leave)
    assert "open" in [entry.kind for entry in bench.log()]
    bench.check()
