"""What users stored with the release 599f3ec opens whole, and replays.

That release wrote the recordings in `format2/`, from the bench file there. Never rewrite one of these files.
"""

import shutil
from pathlib import Path

import pytest
import pyvisa

from sims import Bench
from tests.clients import PATIENCE, PSU_IDENTITY, cli
from tests.release.drive_format2 import drive, drive_supply
from tests.release.test_promises import events

FILES = Path(__file__).parent / "format2"
HEARD = {
    "vehicle": [0x1A2, 0x1A3, 0x1A2],
    "psu": ["5", "9.9E37", 96, PSU_IDENTITY],
    "careless": ["-410", "-420"],
    "balance": ["1.25 kg", True, "OFF", False],
    "dmm": "4.998881822",
    "generator": "250",
    "digitiser": b"1000\n",
    "controller": '{"operation_id":"op","verb":"identify","status":"ok","data":{"manufacturer":'
    '"OTDP Reference","model":"reference-controller","serial":"SIM002","firmware":"1.0","source":"device"}}',
    "rs485": ["030400000001302803040208fd06b1", "03840662c2", "04050000ff008c6f"],
}
"""What the clients heard from the release."""
REFORMATTED = {"dmm": "+4.99888182E+00", "generator": "+2.5000000000000E+02"}
"""The only replies that have changed. These two instruments now use their products' formats."""


def reformatted_events():
    """The release's events, with those two replies in their new formats."""
    recorded = events(FILES / "bench.jsonl")
    for device, reply in REFORMATTED.items():
        (event,) = (each for each in recorded if each.get("out") == f"{HEARD[device]}\n")
        event["out"] = f"{reply}\n"
    return recorded


def test_the_bench_file_gives_the_same_events_at_the_same_times_in_the_same_format(tmp_path):
    with Bench(FILES / "bench.toml", record=tmp_path / "again.jsonl") as bench:
        assert drive(bench) == HEARD | REFORMATTED
    (old_header, *old), (header, *new) = reformatted_events(), events(tmp_path / "again.jsonl")
    assert header == old_header

    def of_connection(recorded, device, connection):
        """Whether one client's close or the next one's open is noticed first is up to the kernel."""
        return [
            each for each in recorded if (each.get("device"), each.get("connection")) == (device, connection)
        ]

    assert len(new) == len(old)
    for key in {(each.get("device"), each.get("connection")) for each in old}:
        assert of_connection(new, *key) == of_connection(old, *key)


@pytest.mark.parametrize("name", ["bench.jsonl", "proxy.jsonl"])
def test_a_recording_is_read_whole(name, tmp_path):
    assert cli("check", FILES / name).stdout == f"{FILES / name}: ok\n"
    assert cli("convert", FILES / name, tmp_path / name).exit_code == 0
    assert events(tmp_path / name) == events(FILES / name)
    assert events(FILES / name)[0]["otdp_sim_recording"] == 2


def test_the_changed_replies_differ_only_in_format():
    assert f"{float(HEARD['dmm']):+.8E}" == REFORMATTED["dmm"]
    assert f"{float(HEARD['generator']):+.13E}" == REFORMATTED["generator"]


def test_verify_stops_at_the_first_changed_reply():
    result = cli("verify", FILES / "bench.jsonl", "--model", FILES / "bench.toml")
    lines = [line.strip() for line in result.stdout.splitlines()]
    assert result.exit_code == 1
    assert lines[0] == f"FAILED {FILES / 'bench.jsonl'}:48: dmm sent something other than was recorded"
    assert lines[4:] == [f"expected  {HEARD['dmm']}\\n", f"actual  {REFORMATTED['dmm']}\\n"]


def test_update_rewrites_those_replies_alone_and_the_recording_then_verifies(tmp_path):
    recording = shutil.copy(FILES / "bench.jsonl", tmp_path)
    assert cli("verify", recording, "--model", FILES / "bench.toml", "--update").exit_code == 0
    assert events(Path(recording)) == reformatted_events()
    result = cli("verify", recording, "--model", FILES / "bench.toml")
    assert (result.exit_code, result.stdout) == (0, f"ok {recording}: 23 messages matched\n")


def test_a_benchs_recording_still_replays_on_its_links_and_buses(start):
    bench = start(FILES / "bench.jsonl")
    assert drive(bench) == HEARD
    bench.check(finished=True)
    assert bench["meter"].endpoint.path == bench["relays"].endpoint.path
    assert bench["spare"].endpoint.url.startswith("usbtmc://")


def test_a_proxys_recording_still_replays(start):
    bench = start(FILES / "proxy.jsonl")
    assert drive_supply(bench["device"].endpoint) == HEARD["psu"]
    bench.check(finished=True)


@pytest.mark.parametrize("name", ["bench.toml", "bench.jsonl", "proxy.jsonl"])
def test_the_supply_is_still_known_by_its_gpib_name(name, start):
    start(FILES / name)
    manager = pyvisa.ResourceManager("@otdp")
    with manager.open_resource("GPIB0::8::INSTR", read_termination="\n", timeout=PATIENCE * 1000) as supply:
        assert supply.query("MEAS:VOLT?") == "5"
