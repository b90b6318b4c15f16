"""The series of dilute.py, with the `OT2` driver of PyLabRobot 1.0. From the repository's root:

otdp-sim run examples/pipetting/manifest.json -- python examples/pipetting/dilute_ot2.py
"""

import asyncio
import os
from itertools import pairwise
from pathlib import Path

from pylabrobot.opentrons import OT2
from pylabrobot.resources import set_tip_tracking, set_volume_tracking

from sims import pylabrobot_deck


async def main() -> None:
    set_tip_tracking(True)
    set_volume_tracking(True)
    deck = pylabrobot_deck(Path(__file__).with_name("manifest.json"))
    plate, buffer, tips = map(deck.get_resource, ("plate", "buffer", "tips"))
    robot = OT2(os.environ["OTDP_SIM_ROBOT_HOST"], int(os.environ["OTDP_SIM_ROBOT_PORT"]), deck)
    await robot.setup()
    series, pipette = plate["A1:A5"], robot.left_pipette

    await pipette.pick_up_tip(tips.get_item("A1"))
    for well in series[1:]:
        await pipette.aspirate(buffer.get_item("A1"), 100)
        await pipette.dispense(well, 100)
    await pipette.discard_tip()

    await pipette.pick_up_tip(tips.get_item("B1"))
    for stronger, weaker in pairwise(series):
        await pipette.aspirate(stronger, 100)
        await pipette.dispense(weaker, 100)
    await pipette.discard_tip()

    await robot.stop()
    for well in series:
        print(well.get_identifier(), well.tracker.get_used_volume())


if __name__ == "__main__":
    asyncio.run(main())
