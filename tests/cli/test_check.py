import gzip
import json
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner

from sims.cli import main
from sims.devices import BUILT_IN
from tests.otdp_host.rig import document


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(model, edits):
        edited = document(model, edits | {"provenance.test_vectors.0.path": "d.json"})
        (tmp_path / "d.json").write_text(json.dumps(edited))
        return "d.json"

    return save


def check(*files):
    return CliRunner().invoke(main, ["check", *files])


def test_built_in_names_pass():
    result = check(*BUILT_IN)
    assert (result.exit_code, result.stdout.splitlines()) == (0, [f"{name}: ok" for name in BUILT_IN])


def test_a_finding_has_its_file_rule_path_and_remedy(saved):
    result = check(saved("psu", {"parameters.0.range": [10, 0]}))
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "d.json: error S02 at $.parameters[0].range: 10 is above 0; put the lower bound first",
        "d.json: 1 error",
    ]


def test_what_we_do_not_run_passes_with_a_note(saved):
    result = check(
        saved("capture", {"transport.type": "custom", "transport.settings": {"protocol_reference": "x"}})
    )
    assert result.exit_code == 0
    assert "note support at $.transport.type: this host does not run a custom transport" in result.stdout


def test_the_adapter_is_not_imported(saved, tmp_path, monkeypatch):
    (tmp_path / "eager_adapter.py").write_text("raise SystemExit(9)")
    monkeypatch.syspath_prepend(tmp_path)
    edits = {"integration.adapter.entry_point": "eager_adapter:create_plugin"}
    assert check(saved("capture", edits)).exit_code == 0


@pytest.mark.parametrize("unreadable", ["absent.json", "."])
def test_an_unreadable_file_is_status_2_and_the_rest_are_still_checked(saved, unreadable):
    result = check(unreadable, saved("psu", {"id": 7}))
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (2, "d.json: 1 error")
    assert unreadable in result.stderr


def test_a_files_text_stays_text(saved):
    output = check(saved("psu", {"\x1b[2J\nforged: ok": 1})).stdout
    assert "\x1b" not in output
    assert [line.partition(":")[0] for line in output.splitlines()] == ["d.json"] * 2


PSU = '[devices.psu]\nmodel = "reference-psu"\n'


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        (PSU + "values = { voltage_setpoint = 5 }", 0, "bench.toml: ok"),
        (PSU + 'lnik = "pty:"', 1, 'devices.psu: unknown key "lnik"'),
        (PSU + 'link = "tpc://127.0.0.1:0"', 1, "tpc"),
        (PSU + "values = { voltage_setpont = 5 }", 1, 'did you mean "voltage_setpoint"'),
        (PSU + 'faults = [{ kind = "dlay" }]', 1, 'did you mean "delay"'),
        (PSU + '[devices.b]\nmodel = "absent.json"', 1, "devices.b: there is no file absent.json"),
        (PSU + '[devices.b]\nmodel = "bench.toml"', 1, "devices.b: bench.toml is a bench file"),
        ("[devices", 1, "not valid TOML"),
    ],
)
def test_a_bench_file_is_checked(saved, text, status, said):
    Path("bench.toml").write_text(text)
    result = check("bench.toml")
    assert result.exit_code == status
    assert said in result.stdout


def test_a_bench_files_links_are_not_opened(saved):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        Path("bench.toml").write_text(PSU + f'link = "tcp://127.0.0.1:{taken.getsockname()[1]}"')
        assert check("bench.toml").stdout == "bench.toml: ok\n"


def test_a_bench_files_code_is_not_imported_and_the_rest_is_checked(saved):
    Path("eager.py").write_text("open('ran', 'w').close()")
    text = '[devices.mine]\nmodel = "eager:Mine"\n' + PSU
    Path("good.toml").write_text(text + 'values = { load_ohms = { signal = "follow", source = "mine.x" } }')
    Path("bad.toml").write_text(text + "options = { strikt = true }")
    good = check("good.toml")
    assert (good.exit_code, "note: no code is imported, so mine and" in good.stdout) == (0, True)
    assert 'unknown option "strikt"' in check("bad.toml").stdout
    assert "eager.py is Python code" in check("eager.py").stdout
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "source,destination,volume_uL\na:A1,b:A1,1\n",
        '\ufeffRun 7\r\n\r\n"Volume (µL)";"Note";"Source";"Destination"\r\n1;;a:A1;b:A1\r\n',
        "source\tvolume_uL\n",
    ],
)
def test_a_worklist_is_called_one(saved, text):
    Path("w.csv").write_bytes(text.encode())
    result = check("w.csv")
    assert (result.exit_code, "this is a worklist" in result.stdout) == (1, True)
    assert "w.csv is a worklist" in CliRunner().invoke(main, ["up", "w.csv"]).stderr


ASC = b"date Mon Jan 5 10:00:00 2026\r\nbase hex  timestamps absolute\r\n 0.1 1 101 Rx d 1 01\r\n"
CANDUMP = b"(1.000000) can0 101#01\n"
CSV = b"timestamp,arbitration_id,extended,remote,error,dlc,data,source,volume\n1.5,0x101,0,0,0,1,AQ==,,\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", ASC),
        ("a.txt", b"\xef\xbb\xbf" + ASC),
        ("a.txt", ASC.splitlines(keepends=True)[-1]),
        ("a.log", b'# "deck": x\n' + CANDUMP),
        ("a.txt", b'# "deck": x\n' + CANDUMP),
        ("a.csv", CSV),
        *(("a.gz", gzip.compress(log, mtime=0)) for log in (ASC, CANDUMP, CSV)),
    ],
    ids=lambda argument: argument if isinstance(argument, str) else "",
)
def test_a_can_log_is_known_by_its_content(saved, name, content):
    Path(name).write_bytes(content)
    result = check(name)
    assert (result.exit_code, "note: frames: 1 on channel" in result.stdout) == (0, True)


def test_a_built_in_name_may_be_typed_in_any_case():
    assert check("Reference-PSU").exit_code == 0


def test_verify_passes_over_the_other_kinds_of_file_in_a_folder(saved):
    Path("conftest.py").write_text("")
    Path("bench.toml").write_text(PSU)
    Path("w.csv").write_text("source,destination,volume_uL\n")
    result = CliRunner().invoke(main, ["verify", ".", "--model", "reference-can"])
    assert "there is no recording in ." in result.stderr
