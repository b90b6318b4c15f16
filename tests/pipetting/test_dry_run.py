"""What a dry run does with a worklist's rows: liquid, tips, findings and time."""

import pytest

from sims.pipetting.dry_run import DryRun
from sims.pipetting.review import review
from sims.pipetting.worklist import read_worklist
from sims.pipetting.worklist.transfers import Reading
from tests.pipetting.decks import BUFFER, PLATE, TIPS, at, resource, save

START = {"plate:A1": 300, "buffer:A1": 10000}


@pytest.fixture
def run(tmp_path):
    """Dry-run some rows. Each gives only the cells that differ from 50 uL from plate:A1 to plate:A2."""

    def run(*changes, edits=None, **reading):
        rows = [{"source": "plate:A1", "destination": "plate:A2", "volume_uL": 50} | each for each in changes]
        columns = list(dict.fromkeys(column for row in rows for column in row))
        lines = [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]
        (tmp_path / "w.csv").write_text("\n".join(map(",".join, lines)))
        return DryRun(review(save(tmp_path, edits))[0], read_worklist(tmp_path / "w.csv", Reading(**reading)))

    return run


def test_volumes_and_contents_follow_a_dilution(run):
    done = run(
        {"source": "buffer:A1", "volume_uL": 150}, {}, {"source": "plate:A2", "destination": "plate:A3"}
    )
    assert done.ledger.volumes() == {"plate:A1": 250, "buffer:A1": 9850, "plate:A2": 150, "plate:A3": 50}
    assert done.ledger.contents()["plate:A3"] == {"buffer:A1": 37.5, "plate:A1": 12.5}


def test_a_source_can_be_drawn_exactly_to_its_dead_volume(run):
    assert 50.3 - 30.3 < 20, "floating point would refuse"
    edits = {f"{PLATE}.initial_volumes_uL.A1": 50.3, f"{PLATE}.grid.dead_volume_uL": 20}
    done = run({"volume_uL": 30.3, "aspiration_height_mm": 1}, edits=edits)
    assert (done.ok, done.ledger.volumes()["plate:A1"]) == (True, 20)
    assert not run({"volume_uL": "30.300000000001"}, edits=edits).ok


def test_a_well_can_be_filled_exactly(run):
    edits = {f"{PLATE}.initial_volumes_uL.A2": 359.7}
    done = run(*[{"volume_uL": 0.1}] * 4, edits=edits)
    assert (len(done.steps), done.ledger.volumes()["plate:A2"]) == (3, 360)


def test_names_are_taken_as_people_type_them(run):
    row = {"source": "Plate : a1", "destination": "PLATE:B02", "transfer_id": 1, "tip_policy": "New"}
    done = run(row | {"tip_type": "TIP_300UL", "liquid_class": "Aqueous", "channel": "0.0"})
    assert (done.findings, done.ledger.volumes()["plate:B2"]) == ([], 50)


def test_case_matters_where_it_tells_labware_apart(run):
    edits = {f"{BUFFER}.name": "Plate"}
    assert run({"source": "Plate:A1"}, edits=edits).ledger.volumes()["Plate:A1"] == 9950
    assert "could be plate or Plate" in str(run({"source": "PLATE:A1"}, edits=edits).findings[0])


@pytest.mark.parametrize(
    ("row", "kind", "numbers"),
    [
        (
            {"volume_uL": 240.1},
            "dead_volume",
            "holds 250 uL and keeps a dead volume of 10 uL, so it can give 240",
        ),
        ({"source": "plate:H12"}, "air", "cannot draw 50 uL from plate:H12: it holds 0 uL"),
        ({"aspiration_height_mm": 10}, "air", "10 mm above the bottom of plate:A1, above the liquid"),
        (
            {"source": "buffer:A1", "destination": "plate:A1", "volume_uL": 111},
            "overflow",
            "361 uL would overflow",
        ),
        (
            {"source": "buffer:A1", "volume_uL": 250.5},
            "volume_limit",
            "250.5 uL is over the max_transfer_uL of 250",
        ),
        ({"volume_uL": -5}, "volume_limit", "-5 uL"),
        ({"aspiration_rate_uL_s": 276}, "rate_limit", "276 uL/s is over the max_rate_uL_s of 275"),
        ({"dispense_rate_uL_s": 276}, "rate_limit", "276"),
        ({"dispense_rate_uL_s": 0}, "rate_limit", "0 uL/s"),
        ({"dispense_height_mm": 10.68}, "height_limit", "10.68 mm is above the top of plate:A2"),
        ({"aspiration_height_mm": -1}, "crash", "below the bottom"),
        ({"channel": 1}, "worklist", "no channel 1; use 0 to 0"),
        ({"channel": 0.5}, "worklist", "no channel 0.5"),
        ({"transfer_id": "first"}, "worklist", "row 2 has the same transfer_id"),
        ({"tip_policy": "wash"}, "worklist", 'write "new" or "reuse"'),
        ({"source": "trash"}, "worklist", "nothing can be drawn from the waste"),
        ({"destination": "trash", "mix_after": 2}, "worklist", "the waste cannot be mixed"),
        ({"mix_after": "2x95"}, "dead_volume", "in mixing, cannot draw 95 uL from plate:A2: it holds 100"),
        ({"mix_before": "2x251"}, "volume_limit", "in mixing, a volume of 251"),
        (
            {"volume_uL": 240, "air_gap_uL": 61},
            "volume_limit",
            "air gap of 61 uL, 301 uL is more than the tip",
        ),
        ({"air_gap_uL": -1}, "volume_limit", "-1 uL is below 0"),
        ({"tip_type": "wide"}, "worklist", "known: tip_300uL"),
        ({"liquid_class": "oil"}, "worklist", "known: aqueous"),
        ({"source": "plat:A1"}, "worklist", 'did you mean "plate"?'),
        ({"source": "A1"}, "worklist", "labware:well"),
        ({"destination": "tips:A1"}, "worklist", "known: plate, buffer"),
        ({"destination": "plate:I1"}, "worklist", "use A1 to H12"),
        ({"destination": "plate:a01"}, "worklist", "both plate:A1"),
    ],
)
def test_the_run_stops_at_a_transfer_that_cannot_be_done(run, row, kind, numbers):
    stopped = run({"transfer_id": "first"}, row, {})
    [finding] = stopped.findings
    assert (stopped.ok, finding.row, finding.hazard.kind, finding.hazard.severity) == (
        False,
        3,
        kind,
        "error",
    )
    assert numbers in finding.hazard.message
    assert stopped.ledger.volumes() == START | {"plate:A1": 250, "plate:A2": 50}
    assert len(stopped.ledger.racked) == 23


def test_a_level_that_may_fall_below_the_tip_is_a_warning(run):
    # With straight walls, 250 of 360 uL stands 7.41 of 10.67 mm high.
    assert run({"aspiration_height_mm": 7.4}).findings == []
    done = run({"aspiration_height_mm": 7.5})
    assert (done.ok, [each.hazard[::2] for each in done.findings]) == (True, [("air", "warning")])


def test_a_stroke_that_would_end_in_air_even_in_a_cone_is_an_error(run):
    # A cone of 360 uL has an eighth of that, 45 uL, below half of its depth of 10.67 mm.
    row = {"aspiration_height_mm": 5.335, "volume_uL": 200}
    assert run(row, edits={f"{PLATE}.initial_volumes_uL.A1": 245}).ok
    done = run(row, edits={f"{PLATE}.initial_volumes_uL.A1": 215})
    assert (done.ok, found(done)) == (False, [(2, "air")])
    assert "at most 170.0 uL is above it" in str(done.findings[0])


def test_a_well_may_be_drawn_empty_from_just_above_its_bottom(run):
    edits = {f"{PLATE}.initial_volumes_uL.A1": 50, f"{PLATE}.grid.dead_volume_uL": 0}
    assert run({"aspiration_height_mm": 1}, edits=edits).ok


@pytest.mark.parametrize(("index", "address"), [(0, "plate:A1"), (2, "tips:A1")])
def test_a_well_or_a_tip_under_other_labware_cannot_be_reached(run, index, address):
    lower = resource(index)
    on_top = lower["location_mm"] | {"z": lower["size_mm"]["z"]}
    edits = {"resources.4": resource(0, name="upper", location_mm=on_top)}
    assert f"crash at row 2: {address} is covered by upper" in str(run({}, edits=edits).findings[0])


def test_the_upper_plate_of_a_stack_can_be_reached(run):
    on_top = resource(0)["location_mm"] | {"z": resource(0)["size_mm"]["z"]}
    edits = {"resources.4": resource(0, name="upper", location_mm=on_top)}
    assert run({"source": "upper:A1", "destination": "upper:A2"}, edits=edits).ok


SMALL_TIPS_FIRST = {
    "resources.4": resource(2, name="large", location_mm=at(0, 181), tips_available=["H1", "A1"]),
    f"{TIPS}.tip_type": "tip_20uL",
    f"{TIPS}.grid.tip_capacity_uL": 20,
    f"{TIPS}.tips_available": ["C1", "B1"],
    "constraints.allowed_tip_types": ["tip_20uL", "tip_300uL"],
}


def test_tips_go_in_listed_order_and_by_default_the_first_that_is_large_enough(run):
    rows = (
        {"volume_uL": 20},
        {"volume_uL": 21},
        {"volume_uL": 5, "tip_type": "tip_300uL"},
        {"volume_uL": 5},
        {},
    )
    stopped = run(*rows, edits=SMALL_TIPS_FIRST)
    assert [step.tip for step in stopped.steps] == ["tips:C1", "large:H1", "large:A1", "tips:B1"]
    assert [(each.row, each.hazard.kind) for each in stopped.findings] == [
        (4, "least_volume"),
        (6, "missing_tip"),
    ]


@pytest.mark.parametrize(("tip_type", "kind"), [("", "volume_limit"), ("tip_300uL", "missing_tip")])
def test_small_tips_do_not_stand_in_for_large_ones(run, tip_type, kind):
    [finding] = run(*[{"tip_type": tip_type}] * 3, edits=SMALL_TIPS_FIRST).findings
    assert (finding.row, finding.hazard.kind) == (4, kind)


def test_the_duration_counts_pumping_at_each_rows_rates(run):
    slow = run({"aspiration_rate_uL_s": 5, "dispense_rate_uL_s": 10}, {})
    quick = run({}, {})
    assert slow.duration_s - quick.duration_s == pytest.approx(10 + 5 - 0.5 - 0.5)
    assert 0 == quick.steps[0].start_s < quick.steps[1].start_s < quick.duration_s


def test_the_default_rate_keeps_to_the_manifest(run):
    slow = run({}, edits={"constraints.max_rate_uL_s": 10})
    assert slow.duration_s - run({}).duration_s == pytest.approx(5 + 5 - 0.5 - 0.5)


def found(done):
    return [(each.row, each.hazard.kind) for each in done.findings]


def test_a_row_of_nothing_is_skipped_with_a_warning(run):
    done = run({"volume_uL": 0, "source": ""}, {})
    assert (done.ok, found(done), done.tips_used) == (True, [(2, "skipped")], 1)


def test_keep_going_passes_over_each_row_that_fails(run):
    done = run(
        {"source": "plate:H1"}, {}, {"destination": "plate:Z1"}, {"volume_uL": 245}, {}, keep_going=True
    )
    assert found(done) == [(2, "air"), (4, "worklist"), (5, "dead_volume")]
    assert (done.ok, done.ledger.volumes()["plate:A2"]) == (False, 100)
    assert [step.tip for step in done.steps] == ["tips:A1", "tips:B1"]


FROM_STOCK = {"source": "buffer:A1", "tip_policy": "reuse"}


def test_a_reused_tip_saves_tips_and_time_and_is_harmless_between_like_wells(run):
    rows = [FROM_STOCK | {"destination": f"plate:B{column}"} for column in (1, 2, 3)]
    reused, fresh = run(*rows, {}), run(*[row | {"tip_policy": "new"} for row in rows], {})
    assert [step.tip for step in reused.steps] == ["tips:A1"] * 3 + ["tips:B1"]
    assert (found(reused), reused.ledger.contents()) == ([], fresh.ledger.contents())
    assert fresh.duration_s - reused.duration_s > 2 * (3 + 2)


@pytest.mark.parametrize(
    ("first", "carries"),
    [({}, True), ({"dispense_height_mm": 10.6}, False), ({"dispense_height_mm": 10.6, "mix_after": 1}, True)],
)
def test_a_reused_tip_that_has_touched_a_sample_carries_it_over(run, first, carries):
    done = run(FROM_STOCK | {"destination": "plate:A1"} | first, FROM_STOCK)
    into = [each.hazard.well for each in done.findings if "traces of plate:A1" in each.hazard.message]
    assert into == ["buffer:A1", "plate:A2"] * carries


def test_a_reused_tip_must_suit_its_row(run):
    small, reuse = {"volume_uL": 5}, {"tip_policy": "reuse"}
    assert found(run(small, reuse, edits=SMALL_TIPS_FIRST)) == [(3, "volume_limit")]
    assert found(run(small, small | reuse | {"tip_type": "tip_300uL"}, edits=SMALL_TIPS_FIRST)) == [
        (3, "worklist")
    ]


@pytest.mark.parametrize(
    ("row", "pumped_uL"),
    [
        ({"mix_before": "3x100"}, 300),
        ({"mix_before": 2, "mix_after": 4, "Mix Volume (uL)": 25}, 150),
        ({"mix_after": 2}, 100),
        ({"mix_after_uL": 30}, 90),
        ({"mix_after": "no"}, 0),
        ({"air_gap_uL": 20}, 20),
    ],
)
def test_mixing_and_air_take_time_and_move_no_liquid(run, row, pumped_uL):
    done, plain = run(row), run({})
    assert (found(done), done.ledger.volumes()) == ([], plain.ledger.volumes())
    assert done.duration_s - plain.duration_s == pytest.approx(2 * pumped_uL / 100)


@pytest.mark.parametrize("row", [{"air_gap_uL": 6}, {"mix_before": "1x21"}])
def test_the_tip_is_chosen_to_hold_the_air_gap_and_the_mix(run, row):
    assert run(row | {"volume_uL": 15}, edits=SMALL_TIPS_FIRST).steps[0].tip == "large:H1"


@pytest.mark.parametrize("destination", ["trash", "Trash:A1", "waste", "12:A1"])
def test_liquid_can_go_to_the_waste(run, destination):
    done = run({"destination": destination})
    assert (found(done), done.ledger.waste, done.ledger.volumes()) == ([], 50, START | {"plate:A1": 250})


EIGHT = {"constraints.channels": 8}


def column(number=2, rows="ABCDEFGH", **more):
    return [{"source": "buffer:A1", "destination": f"plate:{row}{number}"} | more for row in rows]


def starts(done):
    return len({step.start_s for step in done.steps})


def test_eight_channels_do_a_column_in_the_time_of_its_first_well(run):
    together, apart = run(*column(), edits=EIGHT), run(*column())
    assert (starts(together), starts(apart), together.tips_used) == (1, 8, 8)
    assert together.ledger.contents() == apart.ledger.contents()
    assert together.duration_s == run(column()[0]).duration_s


WELLS_384 = {f"{PLATE}.grid.rows": 16, f"{PLATE}.grid.columns": 24}
NAMED = [row | {"channel": at, "volume_uL": 30 + at} for at, row in enumerate(column(rows="ABC"))]
DOWN = [
    {"source": f"plate:{a}1", "destination": f"plate:{b}1", "channel": "ABC".index(a)}
    for a, b in ("AB", "BC")
]


@pytest.mark.parametrize(
    ("rows", "edits", "steps"),
    [
        pytest.param(column(rows="ABCDEFG"), {}, 7, id="too few"),
        pytest.param(column(rows="HGFEDCBA"), {}, 8, id="upside down"),
        pytest.param([column(number)[0] for number in range(2, 10)], {}, 8, id="along a row"),
        pytest.param(column(rows="ABCDEFG") + column(rows="H", volume_uL=51), {}, 8, id="two volumes"),
        pytest.param(column(source="plate:A1", volume_uL=20), {}, 8, id="from one small well"),
        pytest.param(column(channel=0), {}, 8, id="one channel named"),
        pytest.param(column(), {"constraints.channels": 2}, 8, id="two pipettes"),
        pytest.param(column(), WELLS_384, 8, id="too close"),
        pytest.param(column(rows="BDFHJLNP"), WELLS_384, 1, id="every other row"),
        pytest.param([{}, *column(3), *column(4)], {}, 3, id="after a single"),
        pytest.param(column(destination="trash"), {}, 1, id="to the waste"),
        pytest.param(NAMED, {}, 1, id="channels that work apart"),
        pytest.param([DOWN[0] | {"volume_uL": 100}, DOWN[1]], {}, 2, id="a series down a column"),
    ],
)
def test_rows_go_together_only_where_the_wells_line_up(run, rows, edits, steps):
    done = run(*rows, edits=EIGHT | edits)
    assert (done.ok, starts(done)) == (True, steps)


def test_each_channel_reuses_its_own_tip(run):
    done = run(*column(2), *column(3, tip_policy="reuse"), edits=EIGHT)
    tips = [step.tip for step in done.steps]
    assert (tips[:8], done.tips_used, starts(done)) == (tips[8:], 8, 2)


def test_a_column_is_refused_as_one_unless_the_run_keeps_going(run):
    edits = EIGHT | {f"{PLATE}.initial_volumes_uL": {"C2": 350, "F2": 350}}
    stopped = run(*column(), edits=edits)
    assert (found(stopped), stopped.steps, stopped.tips_used) == ([(4, "overflow")], [], 0)
    assert stopped.ledger.volumes() == {"plate:C2": 350, "plate:F2": 350, "buffer:A1": 10000}
    going = run(*column(), edits=edits, keep_going=True)
    assert (found(going), len(going.steps)) == ([(4, "overflow"), (7, "overflow")], 6)
