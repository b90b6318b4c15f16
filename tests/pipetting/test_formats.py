"""Worklists as labs have them, from the command line to the volumes that they leave."""

import json
import re
import shlex
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from click.testing import CliRunner

from sims.cli import main
from tests.pipetting.decks import BUFFER, PLATE, TIPS, at, save

OPENTRONS = (
    "Source Labware,Source Slot,Source Well,Source Aspiration Height Above Bottom (in mm),"
    "Dest Labware,Dest Slot,Dest Well,Volume (in ul)"
)
ECHO = "Source Plate Name,Source Well,Destination Plate Name,Destination Well,Transfer Volume"
WELLS = "Source Well,Dest Well,Volume (µL)"
NAMED = "Source Labware,Source Well,Dest Labware,Dest Well,Volume (in ul)"
START = {"plate:A1": 300, "buffer:A1": 10000}
MOVED = {"plate:A1": 300, "buffer:A1": 9950, "plate:A2": 50}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pipette(text, flags="", name="w.csv", edits=None):
    if text is not None:
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    arguments = ["pipette", str(save(Path(), edits)), name, "--json", *shlex.split(flags)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    result.json = json.loads(result.stdout or "{}")
    result.volumes = result.json.get("volumes_uL")
    result.found = [(each["row"], each["kind"]) for each in result.json.get("findings", [])]
    return result


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (f"{NAMED}\nbuffer,A1,plate,A2,50", ""),
        (f"{OPENTRONS}\nnest_12_reservoir_15ml,2,A1,1,corning_96_wellplate_360ul_flat,1,A2,50", ""),
        (f"{OPENTRONS}\nbuffer,,A1,,plate,,A2,50", ""),
        ("Source Plate,Source Well,Target Plate,Target Well,Transfer Volume (µL)\n2,A1,Slot 1,A2,50", ""),
        ("source_slot,source_well,destination_slot,destination_well,volume_ul\nD2,A1,1.0,A2,50", ""),
        ("Source,Source Well,Destination,Destination Well,Vol [uL]\nbuffer,A1,plate,A2,50", ""),
        ("Source Plate,Source,Dest Plate,Dest,volume_uL\nbuffer,A1,plate,A2,50", ""),
        ("source,Source Well,destination,volume_uL\nbuffer:A1,H12,plate:A2,50", ""),
        ("Source,plate 7\nFrom,To,Volume (µL)\nbuffer:A1,plate:A2,50", ""),
        (f"{WELLS}\nA1,A2,50", "--source buffer --destination 1"),
        (f"{NAMED}\nnest_12_reservoir_15ml,A1,,A2,50", "--source buffer --destination plate"),
        (
            "Well,Water (µL)\nA2,50",
            "--source buffer:A1 --destination plate --column dest_well=well --column volume='Water (µL)'",
        ),
        ("a;b;c\nbuffer:A1;plate:A2;0,05", "--column source=a --column destination=b --column volume_mL=c"),
        (f"{ECHO}\nbuffer,A1,plate,A2,50000", ""),
        (f"{ECHO}\nbuffer,A1,plate,A2,50", "--column 'volume_uL=Transfer Volume'"),
        (f"{ECHO} (µL)\nbuffer,A1,plate,A2,50", ""),
        (f"Source Plate Barcode,Source Plate Type,{ECHO}\n0071,384PP_AQ_BP,buffer,A01,plate,A02,5E4", ""),
        (f"{WELLS}\nA1,A2,50".encode("cp1252"), "--source buffer --destination plate --encoding cp1252"),
        (f"{NAMED}\nbuffer,A1,plate,A2,50".encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_a_table_is_read_as_it_comes(text, flags):
    result = pipette(text, flags)
    assert (result.exit_code, result.volumes, result.found) == (0, MOVED, [])


def test_an_echo_picklist_is_called_one_and_needs_no_tips():
    result = pipette(ECHO + "\nbuffer,A1,plate,A2,2.5" * 100)
    assert (result.volumes["plate:A2"], result.json["tips_used"], result.found) == (0.25, 0, [])
    assert "read as an Echo picklist, with volumes in nL" in result.stderr


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("Origin,Goal,Amount\nbuffer:A1,plate:A2,50", "", 'row 1: the header is "Origin", "Goal", "Amount"'),
        (
            "Run 7\nOrigin,Goal,Amount\nbuffer:A1,plate:A2,50",
            "",
            "add --column volume_uL=Amount, or the same",
        ),
        ("Source Well,Dest Well,Transfer Volume\nA1,A2,50", "", "a unit is never guessed"),
        (f"Source Slot,{ECHO}\n2,buffer,A1,plate,A2,50", "", "a unit is never guessed"),
        (f"{ECHO},Unit\nbuffer,A1,plate,A2,50,uL", "", 'the row\'s unit is "uL"'),
        (f"{ECHO}\nbuffer,A1,plate,A2,50 uL", "", 'volume_nL: found "50 uL"'),
        (f"{WELLS}\nA1,A2,50", "--source buffer", 'no labware for "Dest Well"; add --destination LABWARE'),
        ("source,destination,Vol mL\na,b,1", "--column 'volume_uL=Vol mL'", "is not in uL"),
        ("source,destination,Vol\na,b,1", "--column volume=Vol", "has no unit"),
        (f"{WELLS}\nA1,A2,50", "--column sorce_well=x", 'did you mean "source_well"?'),
        (f"{WELLS}\nA1,A2,50", "--column 'source_well=Sorce Well'", 'did you mean "Source Well"?'),
        (f"{WELLS}\nA1,A2,50", "--column source_well", "write NAME=HEADING"),
        (f"{NAMED},Target Well\nbuffer,A1,plate,A2,50,A3", "", "columns 4 and 6 are both destination_well"),
        (f"buffer,A1,plate,A3,50\n{NAMED}\nbuffer,A1,plate,A2,50", "", "row 1 looks like a transfer"),
        (f"{NAMED},Mix After\nbuffer,A1,plate,A2,50,often", "", 'mix_after: found "often"'),
        (f"{WELLS}\nA1,A2,50".encode("cp1252"), "", "give its --encoding"),
        (f"{WELLS}\nA1,A2,50", "--encoding klingon", "unknown encoding"),
    ],
)
def test_what_cannot_be_placed_is_refused_with_its_remedy(text, flags, cause):
    result = pipette(text, flags)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_the_flags_that_a_refusal_suggests_mend_it():
    text = "Source Plate,Source Pos,Dest Plate,Dest Pos,Volume (nL)\nbuffer,A1,plate,A2,50000"
    suggested = re.findall(r"add (--column \w+='.*?')", pipette(text).stderr)
    assert pipette(text, " ".join(suggested)).volumes == MOVED


OFF_THE_SLOTS = {
    f"{path}.location_mm": at(50, 20 + 100 * row) for row, path in enumerate((PLATE, BUFFER, TIPS))
}


@pytest.mark.parametrize(
    ("row", "edits", "status", "message"),
    [
        ("plate,2,A1,,x,1,A2,50", {}, 0, "the source is buffer, which is in slot 2, and not plate"),
        ("x,4,A1,,x,1,A2,50", {}, 1, "slot 1 has plate, 2 has buffer, 4 has tips"),
        ("x,2,A1,,x,1,A2,50", OFF_THE_SLOTS, 1, "no labware is at an OT-2's slot"),
        ("buffer,2,A1,,plate,1,A2,50", OFF_THE_SLOTS, 0, ""),
    ],
)
def test_a_slot_outranks_the_labware_beside_it(row, edits, status, message):
    result = pipette(f"{OPENTRONS}\n{row}", edits=edits)
    assert (result.exit_code, result.volumes) == (status, START if status else MOVED)
    assert message in result.stderr


def test_source_never_replaces_a_name_of_the_deck_or_merges_two_plates():
    result = pipette(f"{NAMED}\nbuffer,A1,plate,A2,50", "--source plate")
    assert (result.volumes, "--source is not used" in result.stderr) == (MOVED, True)
    assert pipette(f"{NAMED}\nS1,A1,plate,A2,50\nS2,A1,plate,A2,50", "--source buffer").exit_code == 1


@pytest.mark.parametrize(
    "heading",
    [
        "Mix",
        "MixReps",
        "Mix Volume (µL)",
        "Blow Out",
        "touch_tip",
        "New Tip",
        "Sample Volume (uL)",
        "Delay",
        "asp_height",
        "Target Well",
        "Replicates",
    ],
)
def test_a_column_that_may_change_the_outcome_is_not_ignored_in_silence(heading):
    text = f"source,destination_well,volume_uL,{heading}\nbuffer:A1,A2,50,3"
    result = pipette(text, "--destination plate")
    assert (result.volumes, result.found) == (MOVED, [(1, "column")])
    assert pipette(text, f"--destination plate --column 'ignore={heading}'").found == []


def test_other_columns_are_named_without_a_warning():
    result = pipette(f"{NAMED},Sample,Conc (ng/µL),Delay\nbuffer,A1,plate,A2,50,s1,12,0")
    assert (result.found, 'not used: "Sample", "Conc (ng/µL)", "Delay"' in result.stderr) == ([], True)


def gwl(*records, flags="", edits=None):
    """Dry-run Tecan records. `A buffer 1 50` is short for a record with just a rack, position and volume."""
    short = r"^([AD]) (\S+) (\S+) (\S+)(?: (\d+))?$"
    return pipette(
        "\r\n".join(re.sub(short, r"\1;\2;;;\3;;\4;;;\5;", each) for each in records), flags, "w.gwl", edits
    )


def changes(result):
    return {
        well: volume - START.get(well, 0)
        for well, volume in result.volumes.items()
        if volume != START.get(well)
    }


DRAW = "A buffer 1 50.00"


@pytest.mark.parametrize(
    ("records", "filled", "tips"),
    [
        ([DRAW, "D plate 9 50.00", "W;"], {"A2": 50}, 1),
        (
            ["C;a comment; really", "", DRAW, "D plate 96 50,0", "W1;", "B;", DRAW, "D Plate 2 50"],
            {"H12": 50, "B1": 50},
            2,
        ),
        ([DRAW, "D plate 9 50", DRAW, "D plate 10 50"], {"A2": 50, "B2": 50}, 1),
        (["A buffer 1 100", "D plate 9 10", "D plate 10 60", "W;"], {"A2": 10, "B2": 60}, 1),
        ([DRAW, "D plate 9 20", "F;", DRAW, "D plate 10 50"], {"A2": 20, "B2": 50}, 1),
        ([DRAW, DRAW, "D plate 9 100", "A plate 9 50", "D plate 9 50"], {"A2": 100}, 1),
        (["R;buffer;;;1;8;plate;;;9;14;25;;2;2;0;11"], dict.fromkeys(["A2", "B2", "D2", "E2", "F2"], 25), 2),
    ],
)
def test_a_tecan_worklist_is_played_record_by_record(records, filled, tips):
    result = gwl(*records)
    drawn = sum(filled.values()) + result.json.get("waste_uL", 0)
    assert changes(result) == {"buffer:A1": -drawn} | {
        f"plate:{well}": volume for well, volume in filled.items()
    }
    assert (result.found, result.json["tips_used"]) == ([], tips)


def test_each_tip_of_a_tecan_holds_its_own_liquid():
    records = ("A buffer 1 50 1", "A plate 1 30 2", "D plate 9 50 1", "D plate 10 30 2")
    contents = gwl(*records, edits={"constraints.channels": 8}).json["contents_uL"]
    assert (contents["plate:A2"], contents["plate:B2"]) == ({"buffer:A1": 50}, {"plate:A1": 30})


@pytest.mark.parametrize(
    ("records", "status", "message"),
    [
        ([DRAW, "D plate 9 30", "D plate 10 30"], 1, "row 3: cannot dispense 30 uL: the tip holds 20 uL"),
        ([DRAW, "D plate 97 50"], 1, "no position 97; use 1 to 96"),
        ([DRAW, "D plate 0 50"], 1, "no position 0"),
        (["A;buffer;;;1;;50;Oil Free;;;", "D plate 9 50"], 1, "known: aqueous"),
        (["R;plate;;;1;8;plate;;;9;16;25"], 1, "positions 1 to 8 of plate are not one well"),
        ([DRAW], 0, "row 1: no D record follows"),
        (["S;2", DRAW, "D plate 9 50"], 0, '"S;2" is not acted on'),
        ([DRAW, "W;", "D plate 9 50"], 2, "row 3: this dispenses from a new tip"),
        (["A;buffer;;;1"], 2, "stops short"),
        (["A buffer top 50"], 2, 'Position: found "top"'),
        (["A buffer 1 lots"], 2, 'Volume: found "lots"'),
        (['B;Aspirate(1,"Water","50")'], 2, "is not simulated"),
        (["X;1"], 2, "a record starts with"),
        (["C;nothing"], 2, "no transfers"),
    ],
)
def test_a_tecan_worklist_is_told_its_faults(records, status, message):
    result = gwl(*records)
    assert result.exit_code == status
    assert message in result.stderr


def workbook(**sheets):
    """Write a workbook with XlsxWriter, which is not the library that reads it."""
    with xlsxwriter.Workbook("w.xlsx") as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    if isinstance(cell, tuple):
                        sheet.write_formula(number, column, cell[0], None, cell[1])
                    else:
                        sheet.write(number, column, cell)
    return pipette(None, name="w.xlsx")


def test_a_workbook_is_read_from_its_only_sheet_of_transfers():
    header = ["Source Slot", "Source Well", "Dest Slot", "Dest Well", "Volume (µL)", "Notes"]
    rows = [
        ["Run 7"],
        [],
        header,
        [2, "A1", 1, "A2", 20.125],
        [2, "A1", 1, "A2", ("=50-E4", 29.875000000000004)],
    ]
    result = workbook(Notes=[["Source", "the freezer"]], Form=[header], Picks=rows)
    assert (result.volumes, result.found) == (MOVED, [])


def test_a_workbook_with_two_worklists_is_refused_until_one_is_chosen_or_hidden():
    rows = [["source", "destination", "volume_uL"], ["buffer:A1", "plate:A2", 50]]
    result = workbook(Old=[*rows, rows[1]], Picks=rows)
    assert result.exit_code == 2
    assert 'the sheets "Old", "Picks" each hold a worklist' in result.stderr
    assert pipette(None, "--sheet picks", name="w.xlsx").volumes == MOVED
    assert 'choose from "Old", "Picks"' in pipette(None, "--sheet New", name="w.xlsx").stderr
    book = openpyxl.load_workbook("w.xlsx")
    book["Old"].sheet_state = "hidden"
    book.save("w.xlsx")
    assert pipette(None, name="w.xlsx").volumes == MOVED


def test_a_workbook_that_cannot_be_read_is_refused(monkeypatch):
    assert "cannot read this as an .xlsx workbook" in pipette(NAMED, name="w.xlsx").stderr
    assert "found no header" in workbook(Empty=[]).stderr
    with zipfile.ZipFile("w.xlsx") as whole, zipfile.ZipFile("torn.xlsx", "w") as torn:
        for name in whole.namelist():
            torn.writestr(name, whole.read(name)[: -20 if "sheet1" in name else None])
    assert "cannot read this as an .xlsx workbook" in pipette(None, name="torn.xlsx").stderr
    monkeypatch.setattr("sims.files.workbook.MOST_UNPACKED_BYTES", 1000)
    assert "over the limit" in pipette(None, name="w.xlsx").stderr
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    result = pipette(None, name="w.xlsx")
    assert (result.exit_code, "otdp-sim[xlsx]" in result.stderr) == (2, True)


def test_an_old_workbook_is_told_to_be_saved_anew_and_text_of_that_name_is_read():
    result = pipette(bytes.fromhex("d0cf11e0a1b11ae1").ljust(512, b"\0"), name="w.XLS")
    assert result.exit_code == 2
    assert "save it as .xlsx" in result.stderr
    assert pipette(f"{NAMED}\nbuffer,A1,plate,A2,50".replace(",", "\t"), name="w.xls").volumes == MOVED


def test_a_tecan_tip_change_holds_though_the_next_transfer_is_skipped():
    lines = ["A;plate;;;1;;50", "D;plate;;;9;;50", "W;", "A;buffer;;;1;;0", "D;plate;;;10;;0"]
    result = pipette("\n".join([*lines, "A;buffer;;;1;;50", "D;plate;;;11;;50", "W;"]), name="w.gwl")
    assert (result.json["tips_used"], result.found) == (2, [(4, "skipped")])


def test_a_well_on_the_command_line_that_no_row_takes_gets_a_warning():
    result = pipette(f"{WELLS}\nA1,A2,50", "--source buffer:A2 --destination plate")
    assert (result.volumes, result.found) == (MOVED, [(2, "column")])
    assert 'the well "A2" of --source is not used' in result.stderr
