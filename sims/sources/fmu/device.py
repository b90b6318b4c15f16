"""An FMU as a plant. It steps on the bench's timeline, so nothing depends on when its values are read."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sims.devices.plant import Unlinked
from sims.sources.fmu.archive import Archive
from sims.sources.fmu.process import FmuProcess
from sims.sources.fmu.variables import Access, Batch, Setting, Variable
from virtual_bus.errors import BenchError, place
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.values import Option
from virtual_bus.time.timeline import SECOND, Timer, nanoseconds

_USUAL_STEP_S = 0.01
_SHORTEST_STEP_S = 1e-6
_USUAL_TIMEOUT_S = 60.0
"""How much real time one call of an FMU may take."""
_WHY_FIXED = {
    Access.AT_START: 'the FMU takes this value only as a constant at its start; give it in "values"',
    Access.NEVER: "the FMU works this value out, so it can only be read",
}


class FmuPlant(Unlinked):
    """A co-simulation FMU, whose variables are values."""

    step_s: float
    timeout_s: float

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._process: FmuProcess | None = None
        self._timers: list[Timer] = []
        self._steps = 0
        self._inputs = [each for each in archive.variables if each.access is Access.ALWAYS]
        """The inputs and the tunable parameters."""
        self._sampled: list[Setting] = []
        """The levels of `_inputs` for the step that is under way."""
        self._written: list[Setting] = []
        """The levels of `_inputs` that the FMU has."""
        self._outputs = [
            value
            for each in archive.variables
            for value in each.values
            if each.causality == "output" and value.type is float
        ]
        self._results: dict[str, list[Variable]] = defaultdict(list)
        """The variables that are read after each step, by their type."""
        for each in archive.variables:
            if each.access is not Access.ALWAYS:
                self._results[each.fmi_type].append(each)

    def start(self) -> None:
        given = [each for each in self._archive.variables if self._is_given(each)]
        self._written = self._sampled = self._levels_of(self._inputs)
        settings = [
            level for each, level in zip(self._inputs, self._sampled, strict=True) if self._is_given(each)
        ]
        settings += self._levels_of([each for each in given if each.access is Access.AT_START])
        batches = [
            Batch(fmi_type, [each.reference for each in group], sum(len(each.values) for each in group))
            for fmi_type, group in self._results.items()
        ]
        with place("the FMU cannot start"):
            self._process = FmuProcess(self._archive, self.device_runner.name, self.timeout_s)
            self._take_results(self._process.call("initialise", settings, batches))
        step = nanoseconds(self.step_s)
        # The inputs are sampled a nanosecond into each step. By then they show every event at the step's
        # start, such as a client's command or another FMU's step, whatever the order of those events.
        timer = self.device_runner.timer
        self._timers = [timer(1, self._sample_inputs, step), timer(step, self._step, step)]

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with place("the FMU cannot be closed"):
                process.close()

    def _is_given(self, variable: Variable) -> bool:
        """Whether the bench sets the variable. Raise if the FMU could not take that setting."""
        given = [value.name for value in variable.values if self.is_set(value.name)]
        for name in given:
            is_driven = self.device_runner.values[name].is_driven
            if variable.access is Access.NEVER or (variable.access is Access.AT_START and is_driven):
                raise BenchError(f"{name}: {_WHY_FIXED[variable.access]}")
        return bool(given)

    def _levels_of(self, variables: Sequence[Variable]) -> list[Setting]:
        return [
            Setting(
                each.reference, each.fmi_type, each.causality == "input", [v.read(self) for v in each.values]
            )
            for each in variables
        ]

    def _sample_inputs(self) -> None:
        try:
            self._sampled = self._levels_of(self._inputs)
        except Exception:
            self._halt()
            raise

    def _step(self) -> None:
        assert self._process
        step = nanoseconds(self.step_s)
        changed = [new for new, old in zip(self._sampled, self._written, strict=True) if new != old]
        try:
            self._take_results(
                self._process.call("step", changed, self._steps * step / SECOND, step / SECOND)
            )
        except BenchError as error:
            self._halt()
            raise BenchError(f"the FMU's step to {self.now:.9g} s failed: {error}") from None
        self._written = self._sampled
        self._steps += 1

    def _halt(self) -> None:
        for timer in self._timers:
            timer.cancel()

    def _take_results(self, batches: list[list[Any]]) -> None:
        for group, levels in zip(self._results.values(), batches, strict=True):
            values = (value for each in group for value in each.values)
            for value, level in zip(values, levels, strict=True):
                value.write(self, level)
        for value in self._outputs:
            if not math.isfinite(level := value.read(self)):
                value.write(self, value.default)  # Instruments that follow this value need a finite level.
                raise BenchError(f"its output {value.name} is {level}; try a shorter step_s")


def spec_of(archive: Archive) -> DeviceSpec:
    variables = archive.variables
    fixed = {
        value.name: _WHY_FIXED[each.access]
        for each in variables
        for value in each.values
        if each.access in _WHY_FIXED
    }
    step_s = max(archive.step_s or _USUAL_STEP_S, _SHORTEST_STEP_S)
    spec = (
        FmuPlant.device_spec()
        .with_arguments(archive)
        .with_values(value for each in variables for value in each.values)
        .with_options(step_s=Option(step_s, unit="s", minimum=_SHORTEST_STEP_S, maximum=1e9))
        .with_options(timeout_s=Option(_USUAL_TIMEOUT_S, unit="s", minimum=0.1, maximum=1e9))
    )
    # The file's name is cut down to what can name a device, and can stand in a formula.
    name = re.sub(r"\W", "_", archive.path.stem, flags=re.ASCII).lstrip("_0123456789")[:64]
    return replace(spec, name=name.lower() or "fmu", fixed_values=fixed)
