"""How a multimeter's settings depend on each other, and what CONFigure does to them."""

from typing import Any

from sims.instruments.base import tidy
from sims.instruments.meter_readings import MeterReadings, Readings
from sims.instruments.meter_settings import FUNCTIONS
from sims.instruments.settings import Range
from sims.protocols.scpi import ScpiError, data
from virtual_bus import Value, command

_EXPECTED_INPUTS = {
    "FREQuency": Value(20.0, unit="Hz", minimum=3, maximum=300e3),
    "PERiod": Value(0.05, unit="s", minimum=3.3e-6, maximum=0.334),
}
"""For these functions, CONFigure's first argument is the expected frequency or period, and not a range."""
_GATES_PPM = {0.001: 1000, 0.01: 100, 0.1: 10, 1: 1}
"""For each gate time in seconds, the resolution in millionths of the expected input."""


def _is_one_of(text: str, *words: str) -> bool:
    return text.upper() in words


class MeterConfiguration(MeterReadings):
    _expected_input: float | None = None

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        if value.attribute == "function" and setting != self.function:
            self._expected_input = None
            self.readings.clear()
        if value.attribute == "trigger_delay_auto" and setting:
            self.trigger_delay = 0.0  # An ideal meter needs no time to settle.
        super().take_setting(value, setting)

    def reset(self) -> None:
        beeper = self.beeper  # The meter keeps this setting in non-volatile memory.
        super().reset()
        self.beeper = beeper
        self._expected_input = None

    def write_setting(self, name: str, setting: Any) -> None:
        """Write a setting that a SCPI command has given. Under the fault `ignore_write`, do nothing."""
        if not self.fault("ignore_write"):
            self.take_setting(self.declared_value(name), setting)

    def configure(self, function: str, span: str = "AUTO", resolution: str = "DEF") -> None:
        """Choose a function, its range and its resolution, and prepare for one reading.

        Nothing changes if either argument is refused.
        """
        if function not in self.declared_value("function").choices:
            raise ScpiError(-113)  # Undefined header
        names = FUNCTIONS[function]
        is_auto = _is_one_of(span, "AUTO", "DEF", "DEFAULT")
        expected = _EXPECTED_INPUTS.get(function)
        if expected:
            top = expected.default if is_auto else data.parse(span, expected)
        elif is_auto:
            top = self.full_scale(function)
        else:
            declared: Range = getattr(type(self), names.range)
            top = declared.holding(data.parse(span, declared))
        settings = self.settings_for_resolution(function, resolution, top)
        if is_auto and names.auto and names.integration and not resolution[:1].isalpha():
            raise ScpiError(-221)  # Settings conflict: the integration time would change with the range.
        if names.auto:
            settings |= {names.auto: True} if is_auto or expected else {names.range: top}
        if names.bandwidth:
            settings[names.bandwidth] = self.declared_value(names.bandwidth).default
        self.abort_operations()
        for name, setting in settings.items():
            self.take_setting(self.declared_value(name), setting)
        for name, setting in self.presets(function).items():
            self.take_setting(self.declared_value(name), setting)
        self._expected_input = top if expected else None
        self.readings.clear()

    def presets(self, function: str) -> dict[str, Any]:
        """The settings that CONFigure writes whatever its arguments are, by name."""
        presets: dict[str, Any] = {
            "function": function,
            "trigger_source": "IMMediate",
            "sample_count": 1,
            "trigger_count": 1,
            "trigger_count_infinite": False,
            "trigger_delay_auto": True,
            "input_impedance_auto": False,
        }
        if FUNCTIONS[function].integration:
            presets[self.auto_zero_of(function)] = tidy(self.aperture_s(function) * self.line_frequency) >= 1
        return presets

    def auto_zero_of(self, function: str) -> str:
        """The name of the value that holds a function's auto-zero."""
        return "auto_zero"

    def measure(self, function: str, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        self.configure(function, span, resolution)
        return self.read()

    @command("CONFigure?")
    def configuration(self) -> str:
        """The function, the range and the resolution, in one quoted string."""
        name = data.show(self.function, self.declared_value("function")).strip('"')
        if self.function in ("CONTinuity", "DIODe"):
            return f'"{name}"'
        return f'"{name} {self.full_scale(self.function):+.8E},{self.resolution(self.function):+.8E}"'

    def resolution(self, function: str, limit: str | None = None) -> float:
        """A function's resolution on its present range, or what MINimum, MAXimum or DEFault would give."""
        names = FUNCTIONS[function]
        top = self.full_scale(function)
        if function in _EXPECTED_INPUTS:
            return tidy(top * _GATES_PPM[self.gate_time] * 1e-6)
        if not names.integration:
            return float(getattr(self, names.resolution)) if names.resolution else top * 1e-4
        cycles = tidy(self.aperture_s(function) * self.line_frequency)
        if limit is not None:
            if not limit[:1].isalpha():
                raise ScpiError(-224)  # Illegal parameter value
            cycles = self.settings_for_resolution(function, limit, top)[names.integration.nplc]
        reached = [ppm for nplc, ppm in self.resolutions_ppm.items() if nplc <= cycles]
        return tidy(top * min(reached, default=max(self.resolutions_ppm.values())) * 1e-6)

    def set_resolution(self, function: str, resolution: str) -> None:
        for name, setting in self.settings_for_resolution(
            function, resolution, self.full_scale(function)
        ).items():
            self.write_setting(name, setting)

    def resolution_error(self) -> ScpiError:
        """The error for a resolution that is finer than the range allows."""
        return ScpiError(-222)  # Data out of range

    def full_scale(self, function: str) -> float:
        if expected := _EXPECTED_INPUTS.get(function):
            return self._expected_input or expected.default
        span = FUNCTIONS[function].range
        return float(getattr(self, span)) if span else 1.0

    def settings_for_resolution(self, function: str, resolution: str, top: float) -> dict[str, Any]:
        """The settings for the quickest reading that reaches `resolution` on the range `top`."""
        names = FUNCTIONS[function]
        if names.integration:
            name, table = names.integration.nplc, self.resolutions_ppm
        elif function in _EXPECTED_INPUTS:
            name, table = "gate_time", _GATES_PPM
        else:
            wanted = data.parse(resolution, self._resolution_limits(function, top * 1e-6))
            shown = min(max(wanted, top * 1e-6), top * 1e-4)
            return {names.resolution: tidy(shown)} if names.resolution else {}
        timing = self.declared_value(name)
        steps = {time: tidy(top * ppm * 1e-6) for time, ppm in table.items() if time >= timing.minimum}
        if _is_one_of(resolution, "MIN", "MINIMUM"):
            return {name: timing.maximum}
        wanted = data.parse(resolution, self._resolution_limits(function, steps[timing.default]))
        if fitting := [time for time, step in steps.items() if step <= wanted]:
            return {name: min(fitting)}
        raise self.resolution_error()

    def _resolution_limits(self, function: str, default: float) -> Value[float]:
        span = FUNCTIONS[function].range
        like = _EXPECTED_INPUTS.get(function) or (self.declared_value(span) if span else Value(0.0))
        return Value(default, unit=like.unit, minimum=0, maximum=1e9)

    def switch_or_once(self, name: str, state: str) -> bool:
        """Take ON, OFF or ONCE for a setting. Return whether it was ONCE, which turns the setting off."""
        is_once = _is_one_of(state, "ONCE")
        self.write_setting(name, not is_once and data.parse(state, self.declared_value(name)))
        return is_once
