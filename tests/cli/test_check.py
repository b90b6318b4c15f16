import json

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
    result = check(saved("psu", {"transport.settings.protocol": "vxi11"}))
    assert result.exit_code == 0
    assert "note support at $.transport.settings.protocol: this host does not run VXI-11" in result.stdout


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


def test_a_bench_file_is_not_called_broken():
    result = check("bench.toml")
    assert (result.exit_code, "otdp-sim run FILE -- true" in result.stderr) == (2, True)


def test_a_built_in_name_may_be_typed_in_any_case():
    assert check("Reference-PSU").exit_code == 0
