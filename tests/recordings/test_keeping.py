"""A good recording is replaced only by a good one, and a shortened one does not pass for whole."""

import json
import signal
import socket
import subprocess
import sys
import threading

import can
import pytest

from sims import Bench, BenchError
from tests.clients import OTDP_SIM, PATIENCE, cli, disk_of, open_bus, otdp_sim
from tests.recordings.recordings import events_of, exchanges, recording

FOUR_QUERIES = exchanges(*((f"Q{number}?\n", "old\n") for number in range(4)))


@pytest.fixture
def device(closing):
    """Starts a device that answers queries with `new`, but has `trouble` with the request `at`."""

    def start(at, trouble):
        server = closing(socket.create_server(("127.0.0.1", 0)))
        server.settimeout(PATIENCE)

        def serve():
            for _ in ("verify", "update"):
                link, _ = server.accept()
                with link, link.makefile("rb") as requests:
                    for request in requests:
                        if request == at:
                            if trouble(link) == "hang up":
                                break
                        elif b"?" in request:
                            link.sendall(b"new\n")

        threading.Thread(target=serve, daemon=True).start()
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"

    return start


@pytest.mark.parametrize("at", [b"Q1?\n", b"Q3?\n"], ids=["second", "last"])
@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (lambda link: "hang up", "hung up"),
        (lambda link: None, "said nothing"),
        (lambda link: link.sendall(b"ne"), "stopped part-way"),
    ],
    ids=["hangs up", "times out", "sends half"],
)
def test_an_update_from_a_device_that_fails_part_way_leaves_the_file(device, tmp_path, at, trouble, cause):
    path = recording(tmp_path / "r.jsonl", *FOUR_QUERIES)
    before = path.read_bytes()
    result = cli("verify", path, "--update", "--timeout", 0.5, "--at", device(at, trouble))
    assert (result.exit_code, path.read_bytes(), list(tmp_path.iterdir())) == (2, before, [path])
    assert f"is left as it was, because the device {cause}" in result.stderr


@pytest.mark.parametrize("rest", [[{"time": 0.5, "in": "C\n"}], [{"time": 0.5, "close": "host"}]])
def test_an_update_notices_a_hang_up_among_writes(device, tmp_path, rest):
    path = recording(tmp_path / "r.jsonl", *exchanges(("A?\n", "old\n"), ("B\n", None)), *rest)
    before = path.read_bytes()
    result = cli("verify", path, "--update", "--at", device(b"B\n", lambda link: "hang up"))
    assert (result.exit_code, path.read_bytes()) == (2, before)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_update_leaves_the_file(device, tmp_path, ending):
    path = recording(tmp_path / "r.jsonl", *FOUR_QUERIES)
    before, reached = path.read_bytes(), threading.Event()
    url = device(b"Q2?\n", lambda link: reached.set())
    with subprocess.Popen([*OTDP_SIM, "verify", path, "--update", "--timeout", "60", "--at", url]) as process:
        assert reached.wait(PATIENCE)
        process.send_signal(ending)
        assert process.wait(PATIENCE) != 0
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_an_update_takes_the_new_replies_and_keeps_the_link_and_the_names(device, tmp_path):
    wiring = {"dmm": {"link": "vxi11", "known_as": ["GPIB0::8::INSTR"]}}
    path = recording(tmp_path / "r.jsonl", *FOUR_QUERIES, devices=wiring)
    assert cli("verify", path, "--update", "--at", device(None, None)).exit_code == 0
    assert [event["out"] for event in events_of(path) if "out" in event] == ["new\n"] * 4
    assert json.loads(path.read_text().splitlines()[0])["devices"] == wiring


DRIVER = """
import os, socket, sys
with socket.create_connection(("127.0.0.1", os.environ["OTDP_SIM_PSU_PORT"])) as link:
    link.sendall(b"VOLT?\\n")
    link.recv(99)
"""


@pytest.fixture(params=["record", "run"])
def record_over(request, bench, tmp_path):
    """Records a driver, which then runs the code `ending`, over the file r.jsonl."""
    (tmp_path / "r.jsonl").write_text("precious")
    (tmp_path / "r.jsonl").chmod(0o600)
    words = {
        "record": ["record", "--to", bench["psu"].endpoint.url, "--name", "psu", "-o"],
        "run": ["run", "reference-psu", "--record"],
    }[request.param]
    return lambda ending: otdp_sim(
        *words, tmp_path / "r.jsonl", "--overwrite", "--", sys.executable, "-c", DRIVER + ending
    )


def test_a_command_that_fails_leaves_the_old_recording_and_its_own_beside_it(record_over, tmp_path):
    for number in (1, 2):
        result, kept = record_over("sys.exit(3)"), tmp_path / f"r.unfinished-{number}.jsonl"
        assert (result.returncode, (tmp_path / "r.jsonl").read_text()) == (3, "precious")
        assert f"the new traffic is in {kept}" in result.stderr
        assert [event["out"] for event in events_of(kept) if "out" in event] == ["0\n"]
        assert kept.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_recorder_that_is_stopped_leaves_the_old_recording(record_over, tmp_path, ending):
    stop = f"import signal, time; recorder = os.getppid(); os.kill(recorder, signal.{ending})\n"
    record_over(stop + "while os.getppid() == recorder: time.sleep(0.01)")
    assert (tmp_path / "r.jsonl").read_text() == "precious"
    assert any("out" in event for event in events_of(tmp_path / "r.unfinished-1.jsonl"))


def test_a_command_that_passes_replaces_the_old_recording(record_over, tmp_path):
    result, path = record_over(""), tmp_path / "r.jsonl"
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, "", [path])
    assert (events_of(path)[-1]["end"], path.stat().st_mode & 0o777) == (True, 0o600)


def test_a_command_that_passes_on_a_bench_that_fails_leaves_the_old_recording(tmp_path):
    (path := tmp_path / "r.jsonl").write_text("precious")
    replayed = recording(tmp_path / "two.jsonl", *exchanges(("VOLT?\n", "0\n"), ("CURR?\n", "0\n")))
    result = otdp_sim("run", replayed, "--record", path, "--overwrite", "--", sys.executable, "-c", DRIVER)
    assert (result.returncode, path.read_text()) == (1, "precious")


def test_a_disk_that_fills_under_a_command_leaves_the_old_recording(tmp_path):
    (path := tmp_path / "r.jsonl").write_text("precious")
    words = ["run", "reference-can", "--speed", 10, "--record", path, "--overwrite", "--", "sleep", 30]
    assert (otdp_sim(*words, **disk_of(2000)).returncode, path.read_text()) == (2, "precious")


def test_a_recording_that_filled_its_disk_passes_nowhere(tmp_path):
    script = """
        mount -t tmpfs -o size=8k tmpfs disk
        "$@" up reference-can --free-ports --speed 100 --record disk/r.jsonl
        cp disk/r.jsonl ."""
    (tmp_path / "disk").mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *OTDP_SIM]
    filled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert "No space left on device" in filled.stderr
    path = tmp_path / "r.jsonl"
    before = path.read_bytes()
    for status, words in [
        (1, ["check", path]),
        (2, ["verify", path]),
        (2, ["verify", path, "--update"]),
        (2, ["replay", path, "--", "true"]),
        (2, ["convert", path, tmp_path / "copy.jsonl"]),
    ]:
        result = otdp_sim(*words)
        assert (result.returncode, "stops short" in result.stdout + result.stderr) == (status, True)
    assert path.read_bytes() == before
    path.write_bytes(before.removesuffix(b'{"end": false}\n'))  # As the message advises.
    assert cli("verify", path).exit_code == 0


FILL_AT_EVERY_BYTE = """
import resource, sys
from sims import Bench, BenchError

for size in range(1000, 1100):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        with Bench("reference-can", clock="virtual", record=f"{size}.{sys.argv[1]}") as bench:
            bench.advance(1)
    except BenchError as error:
        print(error)
"""


@pytest.mark.parametrize("suffix", ["jsonl", "log", "asc", "blf", "csv", "trc"])
def test_wherever_the_disk_fills_the_file_is_not_ok(tmp_path, suffix):
    command = [sys.executable, "-B", "-c", FILL_AT_EVERY_BYTE, suffix]
    filled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert filled.stdout.count("stops short") == 100
    for path in tmp_path.iterdir():
        assert cli("check", path).stdout.splitlines()[-1] == f"{path}: 1 error"
    for words in (["replay", path, "--", "true"], ["verify", path, "--model", "reference-can"]):
        result = otdp_sim(*words)
        assert (result.returncode, "stops short" in result.stderr) == (2, True)


def test_a_log_that_stopped_at_a_frame_that_it_cannot_hold_is_not_ok(tmp_path):
    bench = Bench("reference-can", clock="stepped", record=tmp_path / "a.trc")
    bench.advance(0.1)
    with open_bus(bench["can_sensor"].endpoint) as bus:
        bus.send(can.Message(arbitration_id=1, is_fd=True, data=bytes(12)))
        with pytest.raises(BenchError, match="cannot hold"):
            bench.close()
    path = tmp_path / "a.trc"
    assert cli("check", path).exit_code == 1
    path.write_bytes(path.read_bytes()[:-1])  # As the message advises.
    said = cli("check", path).stdout
    assert ("frames: 5 on" in said, said.endswith(": ok\n")) == (True, True)


def test_a_folder_does_not_stand_for_the_traffic_of_a_failed_run(tmp_path):
    recording(tmp_path / "r.jsonl", *exchanges(("VOLT 1.5;VOLT?\n", "1.5\n")))
    failed = recording(tmp_path / "r.unfinished-12.jsonl", *exchanges(("VOLT 1.5;VOLT?\n", "2\n")))
    result = cli("verify", tmp_path, "--model", "reference-psu")
    assert (result.exit_code, f"{failed} is left out" in result.stderr) == (0, True)
    assert cli("verify", failed, "--model", "reference-psu").exit_code == 1


def test_a_recording_needs_no_end_to_be_ok(tmp_path):
    """One that was typed has none, nor has that of a recorder that was killed."""
    path = recording(tmp_path / "r.jsonl", *FOUR_QUERIES, epoch="2026-01-01T00:00:00Z")
    assert cli("check", path).stdout == f"{path}: ok\n"
