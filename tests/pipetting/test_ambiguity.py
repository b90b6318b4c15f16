"""A worklist gives the right result, or a refusal whose flags lead to it."""

import re

import pytest

from tests.pipetting.decks import BUFFER, at, resource
from tests.pipetting.test_formats import ECHO, NAMED, OFF_THE_SLOTS, gwl, in_a_folder, pipette  # noqa: F401

# `plate` is in slot 1, `buffer` in 2, `library` in 3 and `water` in 5.
DECK = {
    "resources.4": resource(0, name="library", location_mm=at(265, 0), initial_volumes_uL={"B2": 100}),
    "resources.5": resource(0, name="water", location_mm=at(132.5, 90.5), initial_volumes_uL={"B2": 100}),
    f"{BUFFER}.initial_volumes_uL": {"A1": 10000, "A2": 10000, "A3": 10000},
}
START = {"plate:A1": 300, "library:B2": 100, "water:B2": 100} | {f"buffer:A{n}": 10000 for n in (1, 2, 3)}
FROM_TWO = {"library:B2": -20, "water:B2": -25, "plate:A2": 20, "plate:A3": 25}


def table(text, flags=""):
    return pipette(text, flags, edits=DECK)


def tecan(*records, flags=""):
    return gwl(*records, flags=flags, edits=DECK)


def moved(result):
    assert result.exit_code == 0, result.stderr
    changes = {well: volume - START.get(well, 0) for well, volume in result.volumes.items()}
    return {well: change for well, change in changes.items() if change}


def refusal(result):
    assert result.exit_code == 2, result.stderr
    return result.stderr


def two_plates(heading, first, second):
    return f"{heading},Source Well,Dest Well,Volume (uL)\n{first},B2,A2,20\n{second},B2,A3,25"


@pytest.mark.parametrize("heading", ["Source Deck", "SlotSource", "Source Deck Position", "Source Labware"])
def test_a_column_of_slots_keeps_its_plates_apart(heading):
    assert moved(table(two_plates(heading, 3, 5), "--destination plate")) == FROM_TWO


@pytest.mark.parametrize("heading", ["Plate number", "Parent Rack", "Source Location", "Src Barcode"])
def test_an_unused_column_that_tells_plates_apart_is_refused(heading):
    text, flags = two_plates(heading, "library", "water"), "--source library --destination plate"
    column = f"--column source_labware='{heading}'"
    assert column in refusal(table(text, flags))
    assert moved(table(text, f"--destination plate {column}")) == FROM_TWO
    assert moved(table(text, f"{flags} --column 'ignore={heading}'"))["library:B2"] == -45
    assert moved(table(two_plates(heading, 7, 7), flags))["library:B2"] == -45


def test_one_well_from_a_flag_never_replaces_a_column_of_wells_in_silence():
    text, flags = "Source Tube,destination,volume_uL\nA1,plate:A2,20\nA2,plate:A2,25", "--source buffer:A1"
    assert "--column source_well='Source Tube'" in refusal(table(text, flags))
    assert moved(table(text, f"{flags} --column 'ignore=Source Tube'"))["buffer:A1"] == -45


def test_a_column_is_known_for_one_of_plates_by_its_cells():
    text, flags = two_plates("Source 1", "Low plate", "High plate"), "--source library --destination plate"
    assert "--column source_labware='Source 1'" in refusal(table(text, flags))


def test_a_barcode_tells_apart_two_plates_of_one_name():
    text = f"Source Plate Barcode,{ECHO}\n71,library,B2,plate,A2,500\n72,library,B2,plate,A2,500"
    assert 'row 2 has "71", and row 3 has "72"' in refusal(table(text))


def test_two_plates_in_one_slot_are_refused_and_two_types_get_a_warning():
    text = two_plates("Source Slot,Source Plate ID", "3,X1", "3,X2")
    assert "--labware X2=NAME --labware X1=NAME" in refusal(table(text, "--destination plate"))
    assert moved(table(text, "--destination plate --labware X1=library --labware X2=water")) == FROM_TWO
    result = table(two_plates("Source Slot,Source Labware", "3,screw", "3,snap"), "--destination plate")
    assert (moved(result)["library:B2"], result.found) == (-45, [(3, "column")])


def test_a_type_beside_two_slots_never_merges_them():
    text = two_plates("Source Slot,Source Labware", "3,corning", "5,corning")
    result = table(text, "--destination plate --labware corning=water")
    assert (moved(result), result.found) == (FROM_TWO, [(2, "column")])
    text = "Source Slot,Source Labware,Source Well,destination,volume_uL\n"
    text += "2,buffer,A1,plate:A2,20\n3,buffer,A1,plate:A2,20"
    assert pipette(text, edits=OFF_THE_SLOTS).exit_code == 1
    assert pipette(text, "--labware 2=buffer --labware 3=buffer", edits=OFF_THE_SLOTS).exit_code == 0


def test_the_number_of_a_plate_is_not_taken_for_a_slot():
    text = two_plates("Source Plate", 3, "water")
    assert "--column source_slot='Source Plate'" in refusal(table(text, "--destination plate"))
    assert moved(table(text, "--destination plate --column 'source_slot=Source Plate'")) == FROM_TWO
    text = two_plates("Source Plate", 1, 2)
    assert moved(table(text, "--destination plate --labware 1=library --labware 2=water")) == FROM_TWO


@pytest.mark.parametrize("slots", [(3, 5), ("D3", "C2"), (3, "Slot 5")])
def test_names_that_cannot_count_the_plates_of_the_deck_are_slots(slots):
    assert moved(table(two_plates("Source Plate", *slots), "--destination plate")) == FROM_TWO


def test_a_number_whose_slot_is_empty_leaves_the_other_numbers_in_doubt():
    assert "--labware 5=NAME" in refusal(table(two_plates("Source Plate", 5, 9), "--destination plate"))


@pytest.mark.parametrize("heading", ["Src Barcode", "Source Labware ID", "Source Name"])
def test_following_a_hint_never_turns_the_numbers_of_plates_into_slots(heading):
    flags = f"--destination plate --column 'source_labware={heading}'"
    assert "--labware 1=NAME" in refusal(table(two_plates(heading, 1, 2), flags))


def test_a_label_that_says_slot_is_a_slot_in_any_format():
    assert moved(table(f"{ECHO}\nSlot 3,B2,plate,A2,500")) == {"library:B2": -0.5, "plate:A2": 0.5}
    assert moved(tecan("A;Slot 3;;;10;;20", "D plate 9 20")) == {"library:B2": -20, "plate:A2": 20}


@pytest.mark.parametrize(
    "heading", ["Barcode", "Source ID", "Source Name", "Source Plate Type", "Source Grid"]
)
def test_one_well_with_two_identities_is_in_two_plates(heading):
    flags = "--source buffer --destination plate"
    text = f"{heading},Source Well,Dest Well,Volume (uL)\nx,A1,A2,20\ny,{{}},A3,25"
    assert "tells two plates apart" in refusal(table(text.format("A1"), flags))
    assert moved(table(text.format("A2"), flags))["buffer:A2"] == -25


def test_a_barcode_that_several_wells_share_is_that_of_a_plate():
    text = "Barcode,Source Well,Dest Well,Volume (uL)\nx,A1,A2,20\nx,A2,A3,20\ny,A3,A4,20"
    assert "tells two plates apart" in refusal(table(text, "--source buffer --destination plate"))


def test_an_echo_has_no_slots():
    text = f"{ECHO}\n1,B2,plate,A2,500"
    assert re.search("--labware 1=NAME.*an Echo has no slots", refusal(table(text)))
    for flags in ("--labware 1=library", "--source library", "--source 3"):
        assert moved(table(text, flags)) == {"library:B2": -0.5, "plate:A2": 0.5}


def test_source_plate_1_and_destination_plate_1_are_told_apart():
    text = f"{ECHO}\n1,B2,1,A2,500"
    flags = re.findall(r"--labware \S+=", refusal(table(text)))
    assert moved(table(text, f"{flags[0]}library {flags[1]}plate")) == {"library:B2": -0.5, "plate:A2": 0.5}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--labware x", "write THEIRS=OURS"),
        ("--labware x=libary", 'did you mean "library"?'),
        ("--labware x=library --labware x=water", "both library and water"),
        ("--trough-rows 0", "write a number of rows"),
        ("--trough-rows 8", "only a .gwl file"),
    ],
)
def test_a_flag_that_cannot_be_followed_is_refused(flags, cause):
    assert cause in refusal(table(f"{NAMED}\nx,B2,plate,A2,20", flags))


def hinted(text):
    return re.findall(
        r"--column \w+='?([^',]+)", refusal(table(text, "--source library --destination plate"))
    )


@pytest.mark.parametrize(
    "other", ["Stock (ug/ml)", "Stock (ng / uL)", "ng per ul", "stock_ng_ul", "Total volume (ul)", "Mix Vol"]
)
def test_a_hint_offers_only_what_could_be_the_volume(other):
    assert hinted(f"Source Well,{other},Dest Well,Sample volume (ul)\nB2,45,A2,20") == ["Sample volume (ul)"]


@pytest.mark.parametrize("heading", ["VolumeNL", "Volume (nanoliters)"])
def test_a_hint_keeps_the_unit_of_its_heading(heading):
    text = f"source,destination,{heading}\nbuffer:A1,plate:A2,50"
    assert "add --column volume_nL=" in refusal(table(text))
    assert "is not in uL" in refusal(table(text, f"--column 'volume_uL={heading}'"))


@pytest.mark.parametrize("other", ["Amount (pmol)", "Volume (L)", "Well volume (uL)"])
def test_a_hint_offers_no_column_that_cannot_be_moved_as_microlitres(other):
    assert hinted(f"Source Well,{other},Dest Well,DNA (ul)\nB2,45,A2,20") == ["DNA (ul)"]


def test_what_a_well_holds_does_not_excuse_a_forgotten_volume():
    text = f"{NAMED},Well Volume (uL)\nlibrary,B2,plate,A2,20,100\nwater,B2,plate,A3,,100"
    assert "row 3: volume_uL is empty" in refusal(table(text))


def test_a_hint_names_every_choice_and_the_other_volume_gets_a_warning():
    text = "Source Well,Dest Well,Water (ul),DNA (ul)\nB2,A2,45,20"
    assert hinted(text) == ["DNA (ul)", "Water (ul)"]
    result = table(text, "--source library --destination plate --column 'volume_uL=DNA (ul)'")
    assert (moved(result)["plate:A2"], result.found) == (20, [(1, "column")])


def test_a_hint_for_a_well_goes_by_the_cells():
    assert hinted("Source Tube Type,Source Tube,Dest Well,volume_uL\nFalcon,B2,A2,20") == ["Source Tube"]


def test_a_height_in_percent_is_not_offered_as_one_in_mm():
    assert "did you mean" not in table(f"{NAMED},Aspiration Height %\nlibrary,B2,plate,A2,20,5").stderr


def test_an_echo_picklist_with_a_second_volume_names_the_choice():
    text = f"{ECHO},Volume (uL)\nlibrary,B2,plate,A2,500,40"
    assert "--column volume_nL='Transfer Volume'" in refusal(table(text))
    assert moved(table(text, "--column 'volume_nL=Transfer Volume'"))["plate:A2"] == 0.5


@pytest.mark.parametrize("row", ["pause", "pause,,,,,", "library,C2,plate,A4,,"])
def test_a_remark_or_an_unfilled_row_costs_only_itself(row):
    result = table(f"{NAMED},Sample\nlibrary,B2,plate,A2,20,s1\n{row}\nwater,B2,plate,A3,25,s2")
    assert (moved(result), result.found) == (FROM_TWO, [(3, "skipped")])


def test_a_row_with_only_another_liquid_is_skipped():
    text = f"{NAMED},Water (uL)\nlibrary,B2,plate,A2,20,5\n,,plate,A4,,25\nwater,B2,plate,A3,25,"
    result = table(text, "--column 'ignore=Water (uL)'")
    assert (moved(result), result.found) == (FROM_TWO, [(3, "skipped")])


@pytest.mark.parametrize("heading", ["Diluent (uL)", "Buffer volume", "H2O (µL)", "Volume 2 (in ul)"])
def test_a_second_liquid_is_refused_until_a_flag_chooses(heading):
    text = f"{NAMED},{heading}\nlibrary,B2,plate,A2,20,45"
    ignoring, choosing = re.findall(r"--column \w+='.*?'", refusal(table(text)))
    assert moved(table(text, ignoring))["plate:A2"] == 20
    assert moved(table(text, choosing))["plate:A2"] == 45


@pytest.mark.parametrize(
    ("heading", "cell"), [("Water (uL)", "0.0"), ("Dilution factor", "10"), ("Total buffer (uL)", "90")]
)
def test_a_column_that_adds_no_liquid_is_not_refused(heading, cell):
    assert moved(table(f"{NAMED},{heading}\nlibrary,B2,plate,A2,20,{cell}"))["plate:A2"] == 20


def test_the_hint_for_an_echo_picklists_bare_volume_is_in_nanolitres():
    text = ECHO.replace("Transfer Volume", "Volume") + "\nlibrary,B2,plate,A2,50"
    assert "add --column volume_nL=Volume" in refusal(table(text))
    result = table(text, "--column volume_nL=Volume")
    assert (moved(result)["plate:A2"], result.json["tips_used"]) == (0.05, 0)


@pytest.mark.parametrize(("first", "second"), [("s1", "s2"), ("", "")])
def test_a_forgotten_volume_is_refused(first, second):
    text = f"{NAMED},Sample\nlibrary,B2,plate,A2,20,{first}\nwater,B2,plate,A3,,{second}"
    assert "row 3: volume_uL is empty" in refusal(table(text))


THREE_TIPS = [each for n in (1, 2, 3) for each in (f"A buffer {n} 100", f"D plate {8 + n} 100", "W;")]


@pytest.mark.parametrize(
    ("flags", "drawn"),
    [
        ("--trough-rows 8", {"A1": -300}),
        ("--trough-rows 1", {"A1": -100, "A2": -100, "A3": -100}),
        ("--trough-rows 8 --trough-rows buffer=2", {"A1": -200, "A2": -100}),
    ],
)
def test_a_position_in_a_trough_needs_its_rows(flags, drawn):
    assert re.search("row 4: position 2 .*--trough-rows", refusal(tecan(*THREE_TIPS)))
    changes = moved(tecan(*THREE_TIPS, flags=flags))
    assert {well[7:]: change for well, change in changes.items() if change < 0} == drawn


@pytest.mark.parametrize(
    ("span", "flags", "well"),
    [
        ("9;16", "", "A2"),
        ("9;16", "--trough-rows 1", "A2"),
        ("5;8", "--trough-rows 4", "A2"),
        ("5;8", "--trough-rows 8", "A1"),
    ],
)
def test_a_distribution_draws_from_one_column(span, flags, well):
    assert moved(tecan(f"R;buffer;;;{span};plate;;;9;10;25", flags=flags))[f"buffer:{well}"] == -50


def test_tecan_labels_are_given_their_labware_by_flags():
    records = ["A;96 Deep[001];;;10;;20", "D plate 9 20", "W;", "A;96 Deep[002];;;B2;;25", "D plate A3 25"]
    flags = "--labware '96 Deep[001]=NAME' --labware '96 Deep[002]=NAME'"
    assert flags in tecan(*records).stderr
    assert (
        moved(tecan(*records, flags=flags.replace("NAME", "library", 1).replace("NAME", "water"))) == FROM_TWO
    )


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        (["A buffer 1 50", "D D1 9 50"], "a Tecan has no slots"),
        (["A buffer 1 50", "D;plate;71;;9;;25", "D;plate;72;;9;;25"], 'the ID "72" here, and "71" above'),
        (["R;buffer;;;5;8;plate;;;9;10;25"], "--trough-rows"),
    ],
)
def test_an_ambiguous_tecan_place_is_refused(records, cause):
    assert cause in refusal(tecan(*records))


def test_a_tecan_timer_waits_for_what_is_left_of_its_time():
    transfer = ["A buffer 1 50", "D plate 9 50", "W;"]

    def extra_s(*records):
        return tecan(*records).json["duration_s"] - tecan(*transfer).json["duration_s"]

    assert extra_s("TS;1", "TW;1;600", *transfer) == pytest.approx(600)
    assert extra_s(*transfer, "TS;1", "TW;1;600", "TW;1;700") == pytest.approx(700)
    assert extra_s("TS;1", *transfer, "TW;1;1") == 0
    assert 580 < extra_s("TS;1", *transfer, "TS;2", "TW;1;600") < 600


@pytest.mark.parametrize("record", ["TW;3;60", "TW;3;soon", "TW"])
def test_a_faulty_timer_refuses_nothing(record):
    result = tecan("A buffer 1 50", record, "D plate 9 50")
    assert (moved(result)["plate:A2"], result.found) == (50, [(2, "skipped")])
