"""Direct moves of the simulated OT-2, sent by an unmodified PyLabRobot.

The plate is in slot 1 and is 14.2 mm high, with A1 at (14.38, 74.24). The buffer's twelve troughs are in
slot 2 and are 31.4 mm high. The tips are in slot 4, and slots 3 and 7 are empty.
"""

import pytest
from ot_api.decorators import OTError
from pylabrobot.resources import Coordinate

from tests.pipetting.decks import PLATE
from tests.pipetting.test_robot import findings, lab  # noqa: F401

IN_A1 = (14.38, 74.24, 5)


async def go(bench, point, *, is_direct=False):
    await bench.handler.backend.move_pipette_head(
        Coordinate(*point), pipette_id="left", force_direct=is_direct
    )


@pytest.mark.parametrize(
    ("origin", "end", "wall"),
    [
        (IN_A1, (23.38, 74.24, 5), "the wall of a well of plate"),
        (IN_A1, (114.38, 74.24, 100), "the wall of a well of plate"),
        ((60, 40, 20), (300, 40, 20), "the side of buffer"),
        ((146.88, 40, 10), (155.88, 40, 10), "the wall of a well of buffer"),
        ((60, 40, 20), (60, 220, 20), "the side of tips"),
    ],
)
async def test_a_direct_move_through_labware_crashes_and_an_arc_does_not(lab, origin, end, wall):  # noqa: F811
    bench = await lab()
    await go(bench, origin)
    with pytest.raises(OTError, match=f"would hit {wall}"):
        await go(bench, end, is_direct=True)
    await go(bench, end)
    assert findings(bench) == [("error", "crash")]


@pytest.mark.parametrize(
    ("origin", "end", "edits"),
    [
        pytest.param(IN_A1, (14.38, 74.24, 120), {}, id="straight up"),
        pytest.param(IN_A1, (17, 74.24, 13), {}, id="to the side of the same well"),
        pytest.param((146.88, 15, 10), (146.88, 70, 10), {}, id="along a trough"),
        pytest.param((60, 40, 32), (300, 40, 32), {}, id="just over the buffer"),
        pytest.param((60, 40, 60), (60, 220, 60), {}, id="over places that may have no tips"),
        pytest.param(
            (18, 74, 5),
            (24, 74, 5),
            {f"{PLATE}.grid.rows": 4, f"{PLATE}.grid.columns": 6},
            id="within a well whose place is a guess",
        ),
    ],
)
async def test_a_direct_move_that_may_be_clear_passes(lab, origin, end, edits):  # noqa: F811
    bench = await lab(edits)
    await go(bench, origin)
    await go(bench, end, is_direct=True)
    assert findings(bench) == []


async def test_a_direct_move_from_a_height_that_the_robot_chose_is_checked_only_at_its_end(lab):  # noqa: F811
    bench = await lab(with_tip=False)
    await go(bench, (300, 40, 20))
    await bench.handler.pick_up_tips(bench.tips["A1"])
    await go(bench, (300, 40, 5), is_direct=True)
    assert findings(bench) == []
