"""An SMU's sweeps, by staircase or by list.

A sweep makes `arm_count` passes through SCPI's ARM layer. Each pass waits for a trigger, and then takes
`trigger_count` readings.
"""

import math
from itertools import cycle
from typing import Annotated, Any, ClassVar

from sims.instruments.base import Commands, tidy
from sims.instruments.buffer import MOST_READINGS, Buffered, Reading
from sims.instruments.settings import Coupled
from sims.protocols.scpi import ScpiError
from virtual_bus import Process, Value, command

MOST_VOLTS = 210
MOST_AMPS = 1.05
_MODES = ("FIXed", "SWEep", "LIST")
Volts = Annotated[float, Value(0.0, unit="V", minimum=-MOST_VOLTS, maximum=MOST_VOLTS)]
Amps = Annotated[float, Value(0.0, unit="A", minimum=-MOST_AMPS, maximum=MOST_AMPS)]


def _step(quantity: str, unit: str, largest: float) -> Coupled:
    """The value for a staircase's step size. It is computed from `points`, and writing it sets `points`."""

    def span(smu: Any) -> float:
        return float(getattr(smu, f"source_{quantity}_stop") - getattr(smu, f"source_{quantity}_start"))

    def read(smu: Any) -> float:
        return tidy(span(smu) / (smu.points - 1))

    def write(smu: Any, step: float) -> dict[str, float]:
        steps = abs(span(smu) / step) if step else math.inf
        if not 1 <= tidy(steps) < MOST_READINGS - 0.5:  # More steps would round to too many points.
            raise ScpiError(-221)  # Settings conflict.
        return {"points": round(steps) + 1}

    return Coupled(0.0, read=read, write=write, unit=unit, minimum=-largest, maximum=largest)


class Sweeper(Buffered):
    """A source that takes a reading at each level of a sweep. A subclass defines `measure`."""

    faults: ClassVar = {"slow_sweep": "Each point waits a second longer than its dwell."}

    function = Value("VOLTage", choices=("VOLTage", "CURRent"))
    points = Value(MOST_READINGS, minimum=2, maximum=MOST_READINGS)
    spacing = Value("LINear", choices=("LINear", "LOGarithmic"))
    direction = Value("UP", choices=("UP", "DOWN"))
    dwells = Value([0.0], unit="s", minimum=0, maximum=1000)
    # `trigger_source` starts each pass, and `point_source` starts each reading within a pass. TLINk, the
    # trigger link, is the external trigger input.
    trigger_source = Value("IMMediate", choices=("IMMediate", "BUS", "TLINk", "TIMer", "MANual"))
    point_source = Value("IMMediate", choices=("IMMediate", "TLINk"))
    arm_count = Value(1, minimum=1, maximum=MOST_READINGS)
    trigger_count = Value(1, minimum=1, maximum=MOST_READINGS)
    arm_timer = Value(0.1, unit="s", minimum=0.001, maximum=99999.99)
    trigger_delay = Value(0.0, unit="s", minimum=0, maximum=999.9999)
    source_delay = Value(0.001, unit="s", minimum=0, maximum=999.9999)

    source_voltage = Value(0.0, unit="V", minimum=-MOST_VOLTS, maximum=MOST_VOLTS)
    source_voltage_mode = Value("FIXed", choices=_MODES)
    source_voltage_start = Value(0.0, unit="V", minimum=-MOST_VOLTS, maximum=MOST_VOLTS)
    source_voltage_stop = Value(0.0, unit="V", minimum=-MOST_VOLTS, maximum=MOST_VOLTS)
    source_voltage_step = _step("voltage", "V", 2 * MOST_VOLTS)
    source_list_voltage = Value([0.0], unit="V", minimum=-MOST_VOLTS, maximum=MOST_VOLTS)

    source_current = Value(0.0, unit="A", minimum=-MOST_AMPS, maximum=MOST_AMPS)
    source_current_mode = Value("FIXed", choices=_MODES)
    source_current_start = Value(0.0, unit="A", minimum=-MOST_AMPS, maximum=MOST_AMPS)
    source_current_stop = Value(0.0, unit="A", minimum=-MOST_AMPS, maximum=MOST_AMPS)
    source_current_step = _step("current", "A", 2 * MOST_AMPS)
    source_list_current = Value([0.0], unit="A", minimum=-MOST_AMPS, maximum=MOST_AMPS)

    commands: ClassVar[Commands] = {
        "SOURce[1]:FUNCtion[:MODE]": function,
        "SOURce[1]:VOLTage[:LEVel][:IMMediate][:AMPLitude]": source_voltage,
        "SOURce[1]:VOLTage:MODE": source_voltage_mode,
        "SOURce[1]:VOLTage:STARt": source_voltage_start,
        "SOURce[1]:VOLTage:STOP": source_voltage_stop,
        "SOURce[1]:VOLTage:STEP": source_voltage_step,
        "SOURce[1]:LIST:VOLTage": source_list_voltage,
        "SOURce[1]:CURRent[:LEVel][:IMMediate][:AMPLitude]": source_current,
        "SOURce[1]:CURRent:MODE": source_current_mode,
        "SOURce[1]:CURRent:STARt": source_current_start,
        "SOURce[1]:CURRent:STOP": source_current_stop,
        "SOURce[1]:CURRent:STEP": source_current_step,
        "SOURce[1]:LIST:CURRent": source_list_current,
        "SOURce[1]:SWEep:POINts": points,
        "SOURce[1]:SWEep:SPACing": spacing,
        "SOURce[1]:SWEep:DIRection": direction,
        "SOURce[1]:LIST:DWELl": dwells,
        "SOURce[1]:DELay": source_delay,
        "ARM[:SEQuence[1]][:LAYer[1]]:SOURce": trigger_source,
        "ARM[:SEQuence[1]][:LAYer[1]]:COUNt": arm_count,
        "ARM[:SEQuence[1]][:LAYer[1]]:TIMer": arm_timer,
        "TRIGger[:SEQuence]:SOURce": point_source,
        "TRIGger[:SEQuence]:COUNt": trigger_count,
        "TRIGger[:SEQuence]:DELay": trigger_delay,
    }

    sweep_peak = 0.0
    """The largest absolute level in the sweep that is running."""

    def measure(self, level: float | None, settling_s: float) -> Process[Reading]:
        """Take one reading at a level of the sweep, or at the fixed level if `level` is None."""
        raise NotImplementedError

    @command("TRIGger:CLEar")
    def clear_triggers(self) -> None:
        """There is nothing to do, since no trigger is held pending."""

    def _append(self, value: Value[list[float]], levels: tuple[float, ...]) -> None:
        longer = [*value.read(self), *levels]
        if len(longer) > MOST_READINGS:
            raise ScpiError(-223)  # Too much data.
        value.write(self, longer)

    @command("SOURce[1]:LIST:VOLTage:APPend")
    def append_volts(self, first: Volts, *others: Volts) -> None:
        self._append(type(self).source_list_voltage, (first, *others))

    @command("SOURce[1]:LIST:CURRent:APPend")
    def append_amps(self, first: Amps, *others: Amps) -> None:
        self._append(type(self).source_list_current, (first, *others))

    @command("SOURce[1]:LIST:VOLTage:POINts?")
    def count_listed_volts(self) -> int:
        return len(self.source_list_voltage)

    @command("SOURce[1]:LIST:CURRent:POINts?")
    def count_listed_amps(self) -> int:
        return len(self.source_list_current)

    def _levels(self) -> list[tuple[float | None, float]]:
        """Each level of the sweep, with its dwell in seconds. None stands for the fixed level."""
        if self.function == "VOLTage":
            mode, listed = self.source_voltage_mode, self.source_list_voltage
            start, stop = self.source_voltage_start, self.source_voltage_stop
        else:
            mode, listed = self.source_current_mode, self.source_list_current
            start, stop = self.source_current_start, self.source_current_stop
        if mode == "FIXed":
            return [(None, 0)]
        if mode == "LIST":
            if len(self.dwells) not in (1, len(listed)):
                raise ScpiError(-226)  # Lists not same length.
            return list(zip(listed, cycle(self.dwells)))
        shares = [point / (self.points - 1) for point in range(self.points)]
        if self.direction == "DOWN":
            shares.reverse()
        if self.spacing == "LINear":
            return [(tidy(start * (1 - share) + stop * share), 0) for share in shares]
        if start * stop <= 0:  # A logarithmic sweep cannot reach or cross zero.
            raise ScpiError(-221)
        return [(tidy(start * (stop / start) ** share), 0) for share in shares]

    def prepare(self) -> None:
        # A sweep that would overfill the buffer is refused with -221, "Settings conflict".
        if self.arm_count * self.trigger_count > MOST_READINGS:
            raise ScpiError(-221)
        self._sweep = self._levels()
        self.sweep_peak = max(abs(level or 0) for level, _ in self._sweep)
        self._per_pass = self.trigger_count
        self._count = self.arm_count * self.trigger_count
        self.readings = ()

    def wait_for_trigger(self) -> Process[float]:
        if self.trigger_source == "TLINk":
            return self.wait_for_external_trigger()
        return super().wait_for_trigger()

    def acquire(self, triggered_s: float) -> Process[None]:
        late_s = 1.0 if self.fault("slow_sweep") else 0.0
        stop = self._count // 2 if self.fault("interrupted") else self._count
        for index, (level, dwell_s) in zip(range(stop), cycle(self._sweep)):
            if index > 0 and index % self._per_pass == 0:
                if self.trigger_source == "TIMer":
                    yield self.sleep(max(triggered_s + self.arm_timer - self.now, 0))
                triggered_s = yield from self.wait_for_trigger()
            if self.point_source == "TLINk":
                yield from self.wait_for_external_trigger()
            if self.trigger_delay:
                yield self.sleep(self.trigger_delay)
            reading = yield from self.measure(level, self.source_delay + dwell_s + late_s)
            self.keep(reading)
        if stop < self._count:
            raise InterruptedError  # `initiate` catches this, and marks the sweep as aborted.

    def finish(self) -> None:
        if placed := [each for each in self.readings if math.isfinite(each.volts)]:
            self.show([each.volts for each in placed], "V", {"current": [each.amps for each in placed]}, "A")
