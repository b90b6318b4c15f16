"""What `otdp-sim pipette` prints, its exit status and its report."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from sims.cli import main
from tests.pipetting.decks import BUFFER, EXAMPLES, MANIFEST, PLATE, at, save

WORKLIST = EXAMPLES / "worklist.csv"
COVERED = {f"{BUFFER}.location_mm": at(0, 0, 14.2)}
COLLIDING = {f"{BUFFER}.location_mm": at(100, 0)}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def otdp_sim(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def worklist(*rows, header="source,destination,volume_uL"):
    Path("w.csv").write_text("\n".join((header, *rows)))
    return "w.csv"


def test_check_tells_a_manifest_from_a_descriptor():
    result = otdp_sim("check", MANIFEST, "reference-psu")
    assert (result.exit_code, result.stdout.splitlines()) == (0, [f"{MANIFEST}: ok", "reference-psu: ok"])


@pytest.mark.parametrize(
    ("edits", "status", "line"),
    [
        (COLLIDING, 1, "error collision at $.resources[1].location_mm: buffer overlaps plate"),
        ({"resources.0.grid.well_depth_mm": 20}, 0, "warning depth at $.resources[0].grid.well_depth_mm"),
    ],
)
def test_both_commands_fail_on_a_manifests_error_and_pass_on_a_warning(edits, status, line):
    manifest = save(Path(), edits)
    checked, ran = otdp_sim("check", manifest), otdp_sim("pipette", manifest, WORKLIST)
    assert checked.exit_code == ran.exit_code == status
    assert f"manifest.json: {line}" in checked.stdout
    assert f"manifest.json: {line}" in ran.stderr
    result = json.loads(otdp_sim("pipette", manifest, WORKLIST, "--json").stdout)
    assert (result["ok"], result["findings"][0]["kind"]) == (not status, line.split()[1])


def test_a_covered_plate_is_a_warning_in_the_manifest_and_a_crash_in_a_run_that_uses_it():
    manifest = save(Path(), COVERED)
    checked, ran = otdp_sim("check", manifest), otdp_sim("pipette", manifest, WORKLIST)
    assert (checked.exit_code, ran.exit_code) == (0, 1)
    assert "warning covered at $.resources[0].location_mm: plate is covered by buffer" in checked.stdout
    assert "plate:A2 is covered by buffer" in ran.stderr


def test_a_dry_run_gives_volumes_tips_and_time_and_asks_for_confirmation():
    result = otdp_sim("pipette", MANIFEST, WORKLIST)
    assert result.exit_code == 0
    assert re.search(r"plate:A5 +0 +200  93.75% buffer:A1, 6.25% plate:A1", result.stdout)
    assert re.search(r"8 transfers, 8 tips used \(16 left\), about 1 min \d+ s", result.stdout)
    assert "does not replace the human confirmation" in result.stderr


def test_json_has_the_ledger():
    result = json.loads(otdp_sim("pipette", MANIFEST, worklist("plate:A1,plate:B1,150"), "--json").stdout)
    assert 5 < result.pop("duration_s") < 30
    assert result == {
        "ok": True,
        "findings": [],
        "protocol_id": "serial_dilution",
        "transfers_done": 1,
        "tips_used": 1,
        "tips_left": 23,
        "volumes_uL": {"plate:A1": 150.0, "plate:B1": 150.0, "buffer:A1": 10000.0},
        "contents_uL": {
            "plate:A1": {"plate:A1": 150},
            "plate:B1": {"plate:A1": 150},
            "buffer:A1": {"buffer:A1": 10000},
        },
    }


def test_a_transfer_that_cannot_be_done_is_status_1_with_its_row_and_numbers():
    rows = worklist("plate:A1,plate:B1,150", "", "plate:A1,plate:B2,150")
    result = otdp_sim("pipette", MANIFEST, rows, "--json")
    assert result.exit_code == 1
    assert result.stderr == (
        "w.csv: error dead_volume at row 4: cannot draw 150 uL from plate:A1: it holds 150 uL "
        "and keeps a dead volume of 10 uL, so it can give 140 uL\n"
    )
    [finding] = json.loads(result.stdout)["findings"]
    assert (finding["row"], finding["kind"]) == (4, "dead_volume")
    assert "stopped at row 4, after 1 of 2 transfers" in otdp_sim("pipette", MANIFEST, rows).stdout


def test_a_flood_of_warnings_is_cut_short(monkeypatch):
    monkeypatch.setattr("sims.pipetting.report.MOST_TABLE_ROWS", 5)
    rows = [f"buffer:A1,plate:B{row % 12 + 1},20,20" for row in range(23)]
    saved = worklist(*rows, header="source,destination,volume_uL,aspiration_height_mm")
    result = otdp_sim("pipette", MANIFEST, saved, "--report", "r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert (page.count("warning air"), page.count("Only the first 5")) == (5, 2)
    assert "and 18 more warnings" in page
    assert (result.exit_code, result.stderr.count("warning air")) == (0, 20)
    assert "and 3 more warnings" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.json", WORKLIST], "absent.json"),
        ([MANIFEST, "."], "is a directory"),
        ([MANIFEST, "w.csv"], 'w.csv: row 2: volume_uL: found "some"'),
        ([MANIFEST, WORKLIST, "--report", "absent/r.html"], "absent/r.html: No such file"),
        ([MANIFEST, "w.csv", "--report", "./w.csv"], "would overwrite"),
    ],
)
def test_a_file_that_cannot_be_used_is_status_2(arguments, cause):
    before = Path(worklist("plate:A1,plate:B1,some")).read_text()
    result = otdp_sim("pipette", *arguments)
    assert (result.exit_code, result.stdout, Path("w.csv").read_text()) == (2, "", before)
    assert cause in result.stderr


def test_the_report_draws_the_deck_to_scale_before_and_after():
    otdp_sim("pipette", MANIFEST, WORKLIST, "--report", "r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<link|src=|href=|@import|url\((?!#)", page)
    before, after = map(ElementTree.fromstring, re.findall(r"<svg.*?</svg>", page, re.DOTALL))
    boxes = [
        [float(box.get(key)) for key in ("x", "y", "width", "height")]
        for box in after.findall("*[@class='box']")
    ]
    assert boxes[:2] == [[0, -85.48, 127.76, 85.48], [132.5, -85.48, 127.76, 85.48]]
    assert [len(deck.findall("*[@class='tip']")) for deck in (before, after)] == [24, 16]
    assert [len(deck.findall("*[@class='liquid']")) for deck in (before, after)] == [2, 6]
    assert after.findtext("*[@class='liquid']/title") == "plate:A1: 200 µL (100% plate:A1)"


def test_a_worklists_text_stays_text():
    rows = [f"plate:A1,plate:B1,{volume},<script>\x1b[2J\x9b{volume}" for volume in (50, 999)]
    saved = worklist(*rows, header="source,destination,volume_uL,transfer_id")
    result = otdp_sim(
        "pipette", save(Path(), {f"{PLATE}.grid.well_depth_mm": 20}), saved, "--report", "r.html"
    )
    page = Path("r.html").read_text(encoding="utf-8")
    assert not {"\x1b", "\x9b"} & set(result.output)
    assert (page.count("<script>"), page.count("&lt;script&gt;")) == (0, 3)
    assert page.index("Failed") < page.index("error volume_limit at row 3") < page.index("warning depth")


def test_the_terminal_lists_only_the_wells_that_changed():
    lines = otdp_sim("pipette", MANIFEST, worklist("plate:A1,plate:B1,150")).stdout.splitlines()
    assert [line.split()[:3] for line in lines[1:-2]] == [
        ["plate:A1", "300", "150"],
        ["plate:B1", "0", "150"],
    ]


@pytest.mark.parametrize(("volume", "status"), [("50", 1), ("some", 2)])
def test_keep_going_lists_every_row_that_fails(volume, status):
    result = otdp_sim("pipette", MANIFEST, worklist(*[f"plate:H1,plate:B1,{volume}"] * 30), "--keep-going")
    assert (result.exit_code, re.findall(r"row (\d+):", result.stderr)) == (
        status,
        list(map(str, range(2, 32))),
    )


def test_the_report_names_its_worklist_and_time_and_shows_where_it_failed():
    started = datetime.now(UTC).replace(microsecond=0)
    rows = ("plate:A1,plate:B1,200", "plate:A1,plate:B2,0", "buffer:A1,plate:B1,200", "plate:A1,plate:B3,20")
    otdp_sim("pipette", MANIFEST, worklist(*rows), "--report", "r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    time = re.search(r'<p>w.csv, run on <time datetime="(.*?)"', page)[1]
    assert started <= datetime.fromisoformat(time) <= datetime.now(UTC)
    before, after = map(ElementTree.fromstring, re.findall(r"<svg.*?</svg>", page, re.DOTALL))
    [ring] = [*before.findall("*[@class='failing']"), *after.findall("*[@class='failing']")]
    [well] = [each for each in after.findall("*[@class='liquid']") if "plate:B1:" in each.findtext("title")]
    assert (ring.get("x"), ring.get("y")) == (well.get("x"), well.get("y"))
    assert re.findall(r"<td>([a-z ]+)</td></tr>", page) == ["done", "skipped", "failed", "not done"]


def test_check_calls_a_tecan_file_a_worklist():
    Path("w.gwl").write_text("A;buffer;;;1;;50\n")
    assert "this is a worklist" in otdp_sim("check", "w.gwl").stdout
