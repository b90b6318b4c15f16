"""The simulated OT-2, driven over TCP by an unmodified PyLabRobot."""

import json
import re
import runpy
import sys
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from ot_api.decorators import OTError
from pylabrobot.liquid_handling import LiquidHandler, OpentronsOT2Backend
from pylabrobot.liquid_handling.standard import Mix
from pylabrobot.resources import (
    Coordinate,
    cor_96_wellplate_360uL_Fb,
    no_tip_tracking,
    no_volume_tracking,
    set_tip_tracking,
    set_volume_tracking,
)

from sims import Bench, BenchError, pylabrobot_deck
from tests.pipetting.decks import BUFFER, EXAMPLES, MANIFEST, PLATE, TIPS, at, resource, save


@pytest.fixture
async def lab(start, tmp_path):
    async def lab(edits=None, *, with_tip=True, adjust=lambda deck: None, **settings):
        manifest = save(tmp_path, edits)
        robot, deck = start(manifest, **settings)["robot"], pylabrobot_deck(manifest)
        adjust(deck)
        handler = LiquidHandler(OpentronsOT2Backend(robot.endpoint.host, robot.endpoint.port), deck)
        await stack.enter_async_context(handler)
        labware = {name: deck.get_resource(name) for name in ("plate", "buffer", "tips")}
        if with_tip:
            await handler.pick_up_tips(labware["tips"]["A1"])
        return SimpleNamespace(robot=robot, handler=handler, **labware)

    async with AsyncExitStack() as stack:
        for switch in (set_tip_tracking, set_volume_tracking):
            switch(True)
            stack.callback(switch, False)
        yield lab


def tracked(lab):
    return {
        f"{labware.name}:{well.get_identifier()}": well.tracker.get_used_volume()
        for labware in (lab.plate, lab.buffer)
        for well in labware.get_all_items()
        if well.tracker.get_used_volume()
    }


def findings(lab):
    return [(finding["severity"], finding["kind"]) for finding in lab.robot.get("findings")]


async def move(lab, source, destination, volume=50, **dispensing):
    await lab.handler.aspirate(source, vols=[volume])
    await lab.handler.dispense(destination, vols=[volume], **dispensing)


async def test_a_serial_dilution_leaves_the_same_volumes_on_both_sides(lab):
    lab = await lab(with_tip=False)
    await runpy.run_path(EXAMPLES / "dilute.py")["dilute"](lab.handler)
    series = {"plate:A1": 200, "plate:A2": 100, "plate:A3": 100, "plate:A4": 100, "plate:A5": 200}
    assert lab.robot.get("volumes_uL") == tracked(lab) == series | {"buffer:A1": 9600}
    assert lab.robot.get("contents_uL")["plate:A5"] == {"plate:A1": 200 / 16, "buffer:A1": 200 * 15 / 16}
    assert lab.robot.get("findings") == []
    assert lab.robot.get("tips") == [
        f"tips:{spot.get_identifier()}" for spot in lab.tips.get_all_items() if spot.has_tip()
    ]


@pytest.mark.parametrize("command", ["aspirateInPlace", "dispenseInPlace"])
async def test_a_clog_raises_in_the_driver_and_moves_nothing(lab, command):
    lab = await lab()
    lab.robot.inject("clog", on=command, times=1)
    with pytest.raises(OTError, match="clog"):
        await move(lab, lab.plate["A1"], lab.plate["A2"])
    in_tip = 50 if command == "dispenseInPlace" else 0
    assert lab.robot.get("volumes_uL") == tracked(lab) == {"plate:A1": 300 - in_tip, "buffer:A1": 10000}
    assert lab.robot.get("pipettes")["left"] == {
        "name": "p300_single_gen2",
        "tip": "tips:A1",
        "volume_uL": in_tip,
    }
    await move(lab, lab.plate["A1"], lab.plate["A2"])
    assert findings(lab) == [("error", "clog")]


async def test_a_missing_tip_stays_missing_and_the_next_one_works(lab):
    lab = await lab(with_tip=False)
    lab.robot.inject("missing_tip", times=1)
    for _ in range(2):
        with pytest.raises(OTError, match="no tip at tips:A1"):
            await lab.handler.pick_up_tips(lab.tips["A1"])
    await lab.handler.pick_up_tips(lab.tips["B1"])
    assert lab.robot.get("pipettes")["left"]["tip"] == "tips:B1"


async def test_a_tip_that_the_manifest_does_not_list_is_missing(lab):
    lab = await lab(with_tip=False)
    with no_tip_tracking(), pytest.raises(OTError, match="no tip at tips:H12"):
        await lab.handler.pick_up_tips(lab.tips["H12"])
    assert findings(lab) == [("error", "missing_tip")]


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"vols": [195]}, "dead_volume", "so it can give 190 uL"),
        ({"liquid_height": [10]}, "air", "above the liquid"),
        ({"offsets": [Coordinate(-12, 0, 30)]}, "air", "in no well"),
        ({"offsets": [Coordinate(9, 0, 0)]}, "air", "plate:A2: it holds 0 uL"),
        ({"offsets": [Coordinate(0, 0, -0.5)]}, "crash", "0.5 mm into the bottom of plate:A1"),
        ({"offsets": [Coordinate(-6, 0, 0)]}, "crash", "into the top of plate"),
        ({"offsets": [Coordinate(-30, 0, -10)]}, "crash", "into the deck"),
        ({"flow_rates": [276]}, "rate_limit", "276 uL/s"),
        ({"vols": [-5]}, "volume_limit", "below 0"),
        ({"mix": [Mix(251, 1, 100)]}, "volume_limit", "max_transfer_uL of 250"),
        ({"mix": [Mix(301, 1, 100)]}, "volume_limit", "more than a p300_single_gen2 takes"),
    ],
)
async def test_an_aspiration_that_pylabrobot_lets_through_is_caught(lab, arguments, kind, message):
    lab = await lab({f"{PLATE}.initial_volumes_uL.A1": 200})
    with pytest.raises(OTError, match=message):
        await lab.handler.aspirate(lab.plate["A1"], **{"vols": [50]} | arguments)
    assert findings(lab) == [("error", kind)]
    assert lab.robot.get("volumes_uL") == tracked(lab) == {"plate:A1": 200, "buffer:A1": 10000}


@pytest.mark.parametrize(
    ("well", "arguments", "kind"),
    [
        ("A1", {"vols": [61]}, "overflow"),
        ("A2", {"vols": [101]}, "volume_limit"),
        ("A1", {"vols": [10], "offsets": [Coordinate(-12, 0, 30)]}, "spill"),
    ],
)
async def test_a_dispense_that_pylabrobot_lets_through_is_caught(lab, well, arguments, kind):
    lab = await lab()
    await lab.handler.aspirate(lab.buffer["A1"], vols=[100])
    with no_volume_tracking(), pytest.raises(OTError, match=kind):
        await lab.handler.dispense(lab.plate[well], **arguments)
    assert findings(lab) == [("error", kind)]
    assert lab.robot.get("volumes_uL") == {"plate:A1": 300, "buffer:A1": 9900}


async def test_a_tip_that_has_touched_a_sample_carries_it_into_the_stock(lab):
    lab = await lab()
    await move(lab, lab.buffer["A1"], lab.plate["A1"])
    await lab.handler.return_tips()
    await lab.handler.pick_up_tips(lab.tips["A1"])
    await lab.handler.aspirate(lab.buffer["A1"], vols=[50])
    [finding] = lab.robot.get("findings")
    assert (finding["severity"], finding["kind"]) == ("warning", "carry_over")
    assert finding["message"] == "the tip from tips:A1 carries traces of plate:A1 into buffer:A1"


async def test_dispensing_from_above_the_liquid_keeps_a_tip_clean(lab):
    lab = await lab()
    for _ in range(2):
        await move(lab, lab.buffer["A1"], lab.plate["A1"], 20, liquid_height=[10.5])
    assert findings(lab) == []


async def test_floating_point_dust_in_the_drivers_sums_is_no_finding(lab):
    lab = await lab()
    await lab.handler.transfer(lab.buffer.get_well("A1"), lab.plate["B1:B3"], source_vol=100)
    assert findings(lab) == []
    assert lab.robot.get("volumes_uL") == pytest.approx(tracked(lab))


async def test_pylabrobots_own_plate_definition_reaches_the_same_wells(lab):
    def swap(deck):
        deck.unassign_child_resource(deck.get_resource("plate"))
        deck.assign_child_at_slot(cor_96_wellplate_360uL_Fb("plate"), 1)

    lab = await lab(adjust=swap)
    for corner in ("A12", "H1", "H12"):
        await move(lab, lab.buffer["A1"], lab.plate[corner])
    assert lab.robot.get("volumes_uL") == tracked(lab) | {"plate:A1": 300}


async def test_each_size_of_tip_gets_a_pipette(lab):
    small = resource(2, name="small", location_mm=at(265, 181), tips_available=["C5"])
    lab = await lab({"resources.4": small, "resources.4.grid.tip_capacity_uL": 15}, with_tip=False)
    await lab.handler.pick_up_tips(lab.handler.deck.get_resource("small")["C5"], use_channels=[1])
    with pytest.raises(OTError, match="capacity of 15 uL"):
        await lab.handler.aspirate(lab.plate["A1"], vols=[16], use_channels=[1])
    assert lab.robot.get("pipettes")["right"] == {
        "name": "p20_single_gen2",
        "tip": "small:C5",
        "volume_uL": 0,
    }


async def test_a_manifest_may_use_pylabrobots_deck_coordinates(lab):
    places = {PLATE: at(115.65, 68.03), BUFFER: at(248.15, 68.03), TIPS: at(115.65, 158.53)}
    lab = await lab({f"{path}.location_mm": place for path, place in places.items()})
    await move(lab, lab.buffer["A1"], lab.plate["H12"])
    assert (
        lab.robot.get("volumes_uL") == tracked(lab) == {"plate:A1": 300, "buffer:A1": 9950, "plate:H12": 50}
    )


async def test_faults_traffic_and_reset_work_as_on_any_device(lab):
    lab = await lab()
    await move(lab, lab.plate["A1"], lab.plate["A2"])
    assert lab.robot.traffic.count("aspirateInPlace") == 1
    lab.robot.inject("disconnect", on="aspirateInPlace", times=1)
    with pytest.raises(ConnectionError):
        await lab.handler.aspirate(lab.plate["A1"], vols=[50])
    for name in ("volumes_uL", "contents_uL", "findings", "tips", "pipettes", "duration_s"):
        assert json.loads(json.dumps(lab.robot.get(name))) == lab.robot.get(name)
    lab.robot.reset()
    assert lab.robot.get("volumes_uL") == {"plate:A1": 300, "buffer:A1": 10000}


async def test_a_power_cycle_loses_the_run_and_leaves_the_deck_as_it_is(lab):
    lab = await lab()
    await move(lab, lab.plate["A1"], lab.plate["A2"])
    await lab.handler.aspirate(lab.buffer["A1"], vols=[20])
    lab.robot.inject("power_cycle")
    with pytest.raises(Exception, match=r"404|not the current run"):
        await lab.handler.dispense(lab.plate["A3"], vols=[20])
    assert lab.robot.get("volumes_uL") == {"plate:A1": 250, "plate:A2": 50, "buffer:A1": 9980}
    assert lab.robot.get("pipettes")["left"] == {
        "name": "p300_single_gen2",
        "tip": "tips:A1",
        "volume_uL": 20,
    }
    assert (len(lab.robot.get("tips")), findings(lab)) == (23, [("warning", "carry_over")])
    lab.robot.reset()
    assert lab.robot.get("volumes_uL") == {"plate:A1": 300, "buffer:A1": 10000}
    assert (len(lab.robot.get("tips")), findings(lab)) == (24, [])


def test_a_deck_that_is_off_the_slots_is_told_the_nearest_free_ones(start, tmp_path):
    edits = {f"{PLATE}.location_mm": at(70, 0), f"{BUFFER}.location_mm": at(198, 0), f"{TIPS}.size_mm.y": 90}
    with pytest.raises(BenchError) as refusal:
        start(save(tmp_path, edits))
    assert str(refusal.value).splitlines()[1:] == [
        "  plate is at (70, 0, 0); the nearest free slot is 2, at (132.5, 0, 0)",
        "  buffer is at (198, 0, 0); the nearest free slot is 3, at (265, 0, 0)",
        "  tips is 127.76 x 90 mm; a slot is 128 x 86 mm",
    ]


def test_more_labware_than_slots_is_refused(start, tmp_path):
    more = {f"resources.{4 + n}": resource(0, name=f"p{n}", location_mm=at(500, 100 * n)) for n in range(9)}
    with pytest.raises(BenchError, match="12 pieces of labware do not fit"):
        start(save(tmp_path, more | {"deck.size_mm": at(1000, 1000, 200)}))


def test_a_bad_manifest_is_not_served(start, tmp_path):
    with pytest.raises(BenchError, match=r"error schema at \$\.mode"):
        start(save(tmp_path, {"mode": "live"}))


def test_the_deck_helper_says_what_is_wrong(tmp_path, monkeypatch):
    with pytest.raises(BenchError, match="cannot read"):
        pylabrobot_deck(tmp_path / "absent.json")
    with pytest.raises(BenchError, match='its own "trash"'):
        pylabrobot_deck(save(tmp_path, {f"{PLATE}.name": "trash", "resources.3.name": "bin"}))
    monkeypatch.setitem(sys.modules, "pylabrobot.resources", None)
    with pytest.raises(BenchError, match=r"otdp-sim\[pylabrobot\]"):
        pylabrobot_deck(MANIFEST)


async def test_less_than_a_pipette_measures_is_a_warning(lab):
    lab = await lab()
    await move(lab, lab.buffer["A1"], lab.plate["B1"], 19.5)
    assert (findings(lab), lab.robot.get("volumes_uL")["plate:B1"]) == ([("warning", "least_volume")], 19.5)


async def test_aspirating_above_a_well_with_liquid_in_the_tip_makes_an_air_gap(lab):
    lab = await lab()
    with no_volume_tracking():
        await lab.handler.aspirate(lab.plate["A1"], vols=[100])
        await lab.handler.aspirate(lab.plate["A1"], vols=[30], liquid_height=[15])
        await lab.handler.dispense(lab.plate["A2"], vols=[100])
        assert lab.robot.get("volumes_uL")["plate:A2"] == 70
        await lab.handler.dispense(lab.plate["A2"], vols=[30])
    assert lab.robot.get("volumes_uL") == {"plate:A1": 200, "plate:A2": 100, "buffer:A1": 10000}
    assert findings(lab) == []


MULTI = {"robot": {"left": "p300_multi_gen2"}}
TO_THE_BACK = [Coordinate(0, 31.5, 0)]


async def test_eight_channels_fill_a_column_from_a_trough(lab):
    lab = await lab(options=MULTI)
    await lab.handler.aspirate(lab.buffer["A1"], vols=[50], offsets=TO_THE_BACK)
    assert lab.robot.get("pipettes")["left"]["tips"] == [f"tips:{row}1" for row in "ABCDEFGH"]
    await lab.handler.dispense(lab.plate["A2"], vols=[50])
    await lab.handler.return_tips()
    column = {f"plate:{row}2": 50 for row in "ABCDEFGH"}
    assert lab.robot.get("volumes_uL") == column | {"plate:A1": 300, "buffer:A1": 9600}
    assert (findings(lab), len(lab.robot.get("tips"))) == ([], 24)


@pytest.mark.parametrize(
    ("well", "message"),
    [("A1", "plate:B1: it holds 0 uL"), ("B1", "channel 7 of the left pipette would go .* the top of plate")],
)
async def test_what_one_of_eight_channels_cannot_do_none_does(lab, well, message):
    lab = await lab(options=MULTI)
    with no_volume_tracking(), pytest.raises(OTError, match=message):
        await lab.handler.aspirate(lab.plate[well], vols=[50])
    assert lab.robot.get("volumes_uL") == {"plate:A1": 300, "buffer:A1": 10000}
    assert lab.robot.get("pipettes")["left"]["volume_uL"] == 0


async def test_a_run_writes_the_report_of_a_dry_run(lab, tmp_path):
    report = tmp_path / "run.html"
    lab = await lab(options={"robot": {"report": str(report)}})
    await move(lab, lab.plate["A1"], lab.plate["A2"], 200, mix=[Mix(50, 3, 100)])
    with pytest.raises(OTError):
        await lab.handler.aspirate(lab.plate["A1"], vols=[95])
    await lab.handler.backend.stop()
    page = report.read_text(encoding="utf-8")
    assert "Failed:</b> 1 transfer, 1 tip used (23 left)" in page
    assert "<td>plate:A1</td><td>plate:A2</td><td>tips:A1</td><td>200</td>" in page
    assert re.search('class="failing"[^>]*><title>error dead_volume .* from plate:A1', page)


def test_the_report_is_written_when_the_bench_closes_and_replaces_nothing_else(tmp_path):
    report, settings = tmp_path / "run.html", {"options": {"robot": {"report": str(tmp_path / "run.html")}}}
    with Bench.load(MANIFEST, **settings):
        assert not report.exists()
    assert "0 transfers" in report.read_text(encoding="utf-8")
    report.write_text("notes")
    with pytest.raises(BenchError, match="not the report of a dry run"), Bench.load(MANIFEST, **settings):
        pass


async def test_the_duration_is_a_result_that_cannot_be_set(lab):
    robot = (await lab()).robot
    assert robot.describe("duration_s")["read_only"]
    with pytest.raises(BenchError, match="only the robot's commands change it"):
        robot.set("duration_s", 1)
