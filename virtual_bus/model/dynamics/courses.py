"""The course of a signal that has state: an integrator, a filter or a delay."""

from dataclasses import dataclass, field, replace
from typing import Any

from virtual_bus.model.courses import Course
from virtual_bus.model.dynamics.history import History
from virtual_bus.model.dynamics.states import Delay, Filter, Integrator, State
from virtual_bus.model.waveforms import Noise, Waveform


@dataclass(frozen=True)
class Remembering(Course):
    history: History
    state: State
    _is_reading_noise: list[bool] = field(default_factory=list)

    def level(self) -> Any:
        level = self.state.waveform.level_at(self.setup.timeline.moment())
        if isinstance(self.state, Delay):
            level += sum(noise.samples(0, 1).item() for noise in self._noises())
        return bool(round(level)) if self.setup.type is bool else level

    def waveform(self) -> Waveform:
        noises = self._noises()
        return replace(self.state.waveform, noises=noises) if noises else self.state.waveform

    def _noises(self) -> tuple[Noise, ...]:
        """The source's noise, as a filter or a delay passes it on. An integrator passes on none."""
        state = self.state
        if isinstance(state, Integrator) or self.setup.timeline.is_quiet or self._is_reading_noise:
            return ()
        self._is_reading_noise.append(True)  # The source may depend on this very value.
        try:
            noises = self.history.apart(state.sources[0].waveform).noises
        finally:
            self._is_reading_noise.clear()
        return tuple(noise.filtered(state.lag) for noise in noises) if isinstance(state, Filter) else noises

    def outline(self) -> Waveform:
        return self.state.waveform

    @property
    def has_state(self) -> bool:
        return True

    def stop(self) -> None:
        self.history.remove(self.state)
