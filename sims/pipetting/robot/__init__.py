"""A simulated Opentrons OT-2, modelled on what PyLabRobot's backend sends, not on the hardware."""

from pathlib import Path

from sims.pipetting.robot.device import model_for
from sims.pipetting.robot.ot2 import read_layout
from virtual_bus.model.device import Device


def load_models(path: Path) -> list[type[Device]]:
    return [model_for(read_layout(path))]
