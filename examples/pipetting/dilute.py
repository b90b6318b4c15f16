"""A twofold dilution series with stock PyLabRobot. From the repository's root:

otdp-sim run examples/pipetting/manifest.json -- python examples/pipetting/dilute.py
"""

import asyncio
import os
from itertools import pairwise
from pathlib import Path

from pylabrobot.liquid_handling import LiquidHandler, OpentronsOT2Backend
from pylabrobot.resources import set_tip_tracking, set_volume_tracking

from sims import pylabrobot_deck

MANIFEST = Path(__file__).with_name("manifest.json")


async def dilute(handler: LiquidHandler) -> None:
    plate, buffer, tips = map(handler.deck.get_resource, ("plate", "buffer", "tips"))
    series = plate["A1:A5"]

    await handler.pick_up_tips(tips["A1"])
    for well in series[1:]:
        await handler.aspirate(buffer["A1"], vols=[100])
        await handler.dispense([well], vols=[100])
    await handler.discard_tips()

    await handler.pick_up_tips(tips["B1"])
    for stronger, weaker in pairwise(series):
        await handler.aspirate([stronger], vols=[100])
        await handler.dispense([weaker], vols=[100])
    await handler.discard_tips()


async def main() -> None:
    set_tip_tracking(True)
    set_volume_tracking(True)
    backend = OpentronsOT2Backend(os.environ["OTDP_SIM_ROBOT_HOST"], int(os.environ["OTDP_SIM_ROBOT_PORT"]))
    async with LiquidHandler(backend, pylabrobot_deck(MANIFEST)) as handler:
        await dilute(handler)
        for well in handler.deck.get_resource("plate")["A1:A5"]:
            print(well.get_identifier(), well.tracker.get_used_volume())


if __name__ == "__main__":
    asyncio.run(main())
