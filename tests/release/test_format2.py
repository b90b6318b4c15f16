"""What users stored with the release 599f3ec opens whole, and replays.

That release wrote the recordings in `format2/`, from the bench file there. Never rewrite one of these files.
"""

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
READING_NOW = "+4.99888182E+00"
"""The meter now gives the release's reading in its product's format."""


def test_the_bench_file_gives_the_same_events_at_the_same_times_in_the_same_format(tmp_path):
    with Bench(FILES / "bench.toml", record=tmp_path / "again.jsonl") as bench:
        assert drive(bench) == HEARD | {"dmm": READING_NOW}
    (old_header, *old), (header, *new) = events(FILES / "bench.jsonl"), events(tmp_path / "again.jsonl")
    assert header == old_header
    (reading,) = (each for each in old if each.get("out") == f"{HEARD['dmm']}\n")
    reading["out"] = f"{READING_NOW}\n"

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


def test_a_benchs_recording_still_verifies_to_the_meters_nine_digits():
    result = cli("verify", FILES / "bench.jsonl", "--model", FILES / "bench.toml", "--tolerance", "5e-9")
    assert (result.exit_code, result.stdout) == (0, f"ok {FILES / 'bench.jsonl'}: 23 messages matched\n")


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
