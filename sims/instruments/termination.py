"""Works out the resistance that a bench's wiring puts across an output."""

import math
from typing import TYPE_CHECKING, cast

from sims.instruments.base import Instrument
from virtual_bus.model.cells import Cell

if TYPE_CHECKING:
    from virtual_bus.core.runner import DeviceRunner


def wired_ohms(source: Instrument, output: str) -> float | None:
    """The resistance of all the inputs that are wired to an output, which is infinite if none loads it.

    It is None if nothing is wired to the output, or if anything is whose resistance the bench does not tell.
    """
    runner = cast("DeviceRunner", source.device_runner)
    leader = runner.values[output]
    cells = (cell for each in runner.neighbours.values() for cell in each.values.by_value.values())
    found = [_ohms_of(cell) for cell in cells if leader in cell.leaders]
    if not found or None in found:
        return None
    siemens = sum(1 / ohms for ohms in found if ohms)
    return 1 / siemens if siemens else math.inf


def _ohms_of(follower: Cell) -> float | None:
    """The resistance of an instrument's input that is reached by a plain wire or an RC filter, or None."""
    # A formula or a gain stands for a circuit in between, which may have any resistance.
    wire = follower.setting
    is_plain = wire.get("signal") in ("follow", "lowpass", "delay") and wire.get("gain", 1) == 1
    if is_plain and follower.value.unit == "V" and isinstance(follower.device, Instrument):
        return follower.device.input_impedance
    return None
