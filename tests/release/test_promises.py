"""What was written against a release keeps working, and what it stored opens whole.

Everything in `files/` but the bench file was written by the first release, ca2f9dc. Never rewrite one.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from sims import Bench
from tests.clients import PATIENCE, PSU_IDENTITY, cli, open_bus, open_visa
from tests.release.drive import drive
from tests.release.surface import surface

HERE = Path(__file__).parent
FILES = HERE / "files"


def events(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_every_released_name_parameter_flag_and_route_is_still_there():
    assert set((HERE / "surface.txt").read_text().splitlines()) - set(surface()) == set()


def test_the_released_fixtures_markers_and_options_are_still_there(tmp_path):
    def listed(option):
        command = [sys.executable, "-m", "pytest", option]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    for option, names in {
        "--fixtures": ("sim_bench ", "sim_replay ", "sim_driver ", "sim_case "),
        "--markers": ("mark.sim_bench", "mark.sim_replay", "mark.sim_conform"),
        "--help": ("--sim-seed", "--sim-vcan", "--sim-record"),
    }.items():
        text = listed(option)
        assert [name for name in names if name not in text] == []


def test_the_bench_file_gives_the_same_bytes_at_the_same_times_in_the_same_format(tmp_path):
    with Bench(FILES / "bench.toml", record=tmp_path / "again.jsonl") as bench:
        drive(bench)
    (old_header, *old), (header, *new) = events(FILES / "bench.jsonl"), events(tmp_path / "again.jsonl")
    assert header == old_header
    for device in header["devices"]:  # Which of two clients is noticed first is up to the kernel.
        assert [e for e in new if e.get("device") == device] == [e for e in old if e.get("device") == device]


@pytest.mark.parametrize("name", ["bench.jsonl", "proxy.jsonl", "can.jsonl"])
def test_a_recording_is_read_whole(name, tmp_path):
    assert cli("convert", FILES / name, tmp_path / name).exit_code == 0
    assert events(tmp_path / name) == events(FILES / name)


@pytest.mark.parametrize(
    ("name", "options"),
    [("bench.jsonl", []), ("can.jsonl", []), ("proxy.jsonl", ["--model", "reference-psu"])],
)
def test_a_recording_still_verifies(name, options):
    result = cli("verify", FILES / name, *options)
    sent = sum("out" in event or "out_hex" in event for event in events(FILES / name))
    assert result.exit_code == 0, result.output
    # A reply that the fault "split" cut in two counts once.
    assert f" {sent - (name == 'bench.jsonl')} messages matched" in result.output


def test_a_proxys_recording_still_replays(start):
    bench = start(FILES / "proxy.jsonl")
    with open_visa(bench["device"].endpoint) as supply:
        assert supply.query("*IDN?") == PSU_IDENTITY
        supply.write("VOLT 1.5")
        assert supply.query("VOLT?") == "1.5"
    bench.check(finished=True)


@pytest.mark.parametrize("suffix", ["jsonl", "log", "asc", "blf", "trc", "csv"])
def test_a_can_recording_still_replays(suffix, start):
    bench = start(FILES / f"can.{suffix}")
    device = bench[next(iter(bench))]
    with open_bus(device.endpoint) as bus:
        bench.advance(1)
        assert [bus.recv(PATIENCE).data.hex() for _ in range(4)] == ["04d2ff9c"] * 2 + ["0960ff9c"] * 2
    times = [entry.time for entry in device.traffic]
    assert [time - times[0] for time in times] == pytest.approx([0, 0.02, 0.04, 0.06], abs=1e-5)
