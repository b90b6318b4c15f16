"""The settings of the three kinds of state. `epoch.py` works out their levels over time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from virtual_bus.model.courses import Source
from virtual_bus.model.formulas import Formula
from virtual_bus.model.waveforms import Known, Waveform


@dataclass(eq=False)
class State:
    name: str
    """The value that the state drives, as DEVICE.VALUE."""
    sources: Sequence[Source]
    start: int
    """The time at which the state was set up."""
    first_level: float | None
    """The state's level at `start`. For a filter or a delay, this is None until `History.settle` runs."""
    waveform: Waveform = field(init=False)
    """The state's level at any time, without noise."""


@dataclass(eq=False)
class Integrator(State):
    rate: Formula


@dataclass(eq=False)
class Filter(State):
    """A first-order filter.

    Its level is the closed form that it settles on, if its source has one, plus a remainder which is solved
    for. So a fast signal costs no steps once the filter has settled.
    """

    lag: float

    def settled(self, known: Known) -> Waveform | None:
        if self not in known:
            known[self] = None  # In a loop of filters, none has a closed form.
            source = self.sources[0].waveform().settled(known)
            known[self] = source and source.filtered(self.lag)
        return known[self]


@dataclass(eq=False)
class Delay(State):
    delay: int
