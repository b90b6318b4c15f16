"""Giving a device the VISA names that a driver has hard-coded."""

import json
import os
import sys
from dataclasses import replace

import pytest

from sims import Bench, BenchError
from sims.devices.psu import Psu
from tests.clients import PSU_IDENTITY, cli, otdp_sim

ASK = """
import sys, pyvisa
for name in sys.argv[1:]:
    print(pyvisa.ResourceManager().open_resource(name, read_termination="\\n").query("*IDN?"))
"""


def supplies(**tables):
    return {name: {"model": "reference-psu"} | table for name, table in tables.items()}


@pytest.mark.parametrize(
    ("names", "scheme"),
    [
        ("GPIB0::8::INSTR", "vxi11"),
        ("USB0::0x1AB1::0x0E11::DP8::INSTR", "vxi11"),
        ("TCPIP::192.0.2.5::INSTR", "vxi11"),
        ("TCPIP::192.0.2.5::5025::SOCKET", "tcp"),
        ("COM3", "serial"),
        (["COM3", "GPIB::8"], "vxi11"),
    ],
)
def test_a_device_gets_a_link_that_can_do_what_its_name_implies(start, names, scheme):
    assert start("reference-psu", known_as={"psu": names})["psu"].endpoint.url.startswith(f"{scheme}:")


def test_a_named_link_is_kept_and_a_bus_suits_all_its_names(start):
    bench = start(
        devices=supplies(
            alone={"known_as": "GPIB::1", "link": "pty:"},
            first={"bus": "gpib"},
            second={"bus": "gpib", "known_as": "GPIB::2"},
        )
    )
    assert [bench[name].endpoint.url.partition(":")[0] for name in bench] == ["serial", "vxi11", "vxi11"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("GPIB0::8::INSTR", "gpib::08"),
        ("COM3", "ASRL3::INSTR"),
        ("USB0::0x1AB1::0x0588::DS1::INSTR", "USB::6833::1416::DS1::0"),
        ("TCPIP::scope", "TCPIP0::SCOPE::inst0::INSTR"),
    ],
)
def test_two_devices_cannot_have_one_name_in_any_spelling(one, other):
    with pytest.raises(BenchError, match="left and right are both known as"):
        Bench(devices=supplies(left={"known_as": one}, right={"known_as": other}))


@pytest.mark.parametrize(
    ("model", "known_as", "message"),
    [
        ("reference-psu", '"GPBI0::8"', 'devices.one: known_as: "GPBI0::8" is not the VISA name'),
        ("reference-psu", "8", "expected a name or a list of them, found 8"),
        ("reference-psu", '["COM3", ""]', '"" is not the VISA name'),
        ("reference-can", '"COM3"', "COM3 cannot reach a CAN device"),
    ],
)
def test_check_finds_a_bad_name(tmp_path, model, known_as, message):
    (file := tmp_path / "bench.toml").write_text(f'[devices.one]\nmodel = "{model}"\nknown_as = {known_as}')
    result = cli("check", file)
    assert result.exit_code == 1
    assert message in result.output


def test_a_model_has_its_own_names_until_the_bench_gives_others(start):
    model = replace(Psu.device_spec(), known_as=("GPIB::4",))
    tables = {"own": {}, "moved": {"known_as": "COM1"}, "unnamed": {"known_as": []}}
    bench = start(devices={name: {"model": model} | table for name, table in tables.items()})
    assert [bench[name].endpoint.known_as for name in bench] == [["GPIB::4"], ["COM1"], None]


def test_run_and_replay_lead_a_command_to_the_names(tmp_path):
    path, script = tmp_path / "r.jsonl", ["--", sys.executable, "-c", ASK]
    names = ["--known-as", "psu=GPIB::8", "--known-as", "psu=COM3"]
    results = [
        otdp_sim("run", "reference-psu", *names, "--record", path, *script, "GPIB::8", "COM3"),
        otdp_sim("replay", path, *script, "GPIB::8", "COM3"),
        otdp_sim("replay", path, "--known-as", "COM9", *script, "COM9", "COM9"),
    ]
    assert [(result.returncode, result.stdout) for result in results] == [(0, f"{PSU_IDENTITY}\n" * 2)] * 3
    assert json.loads(path.read_text().splitlines()[0])["otdp_sim_recording"] == 2


def test_without_a_name_the_users_library_is_left_alone():
    environment = os.environ | {"PYVISA_LIBRARY": "@py"}
    assert (
        otdp_sim("run", "reference-psu", "--", "printenv", "PYVISA_LIBRARY", env=environment).stdout
        == "@py\n"
    )


def test_the_fixture_sets_the_variable_and_restores_it(pytester, monkeypatch):
    monkeypatch.setenv("PYVISA_LIBRARY", "@py")
    pytester.makepyfile(f"""
        import os, pytest, pyvisa

        @pytest.mark.sim_bench("reference-psu", known_as=dict(psu="GPIB::8"))
        def test_named(sim_bench):
            assert pyvisa.ResourceManager().open_resource("GPIB::8").query("*IDN?") == "{PSU_IDENTITY}\\n"

        def test_unnamed(sim_bench):
            assert os.environ["PYVISA_LIBRARY"] == "@py"
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=2)
