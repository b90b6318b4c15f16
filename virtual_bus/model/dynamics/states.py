"""The three kinds of state, as they were set up. What becomes of them in time is an epoch's job."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from virtual_bus.model.courses import Source
from virtual_bus.model.formulas import Formula
from virtual_bus.model.waveforms import Known, Waveform


@dataclass(eq=False)
class State:
    name: str
    """The value that it drives, as DEVICE.VALUE."""
    sources: Sequence[Source]
    start: int
    """The time at which it was set up."""
    first_level: float | None
    """Its level at `start`. This is None until the bench has settled it."""
    waveform: Waveform = field(init=False)
    """Its level at any time, without noise."""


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
