"""What the 34410A and the later meters add to the 34401A: apertures, a sample timer, and more functions."""

import math
from typing import Any, ClassVar, Literal

from sims.instruments.acquisition import EXTERNAL_LEVEL_V
from sims.instruments.base import Commands, terminal, tidy
from sims.instruments.meter_commands import MeterCommands
from sims.instruments.meter_readings import Readings
from sims.instruments.meter_settings import FUNCTIONS, PPM_34410A, Steps
from sims.instruments.settings import Auto, Range
from sims.protocols.scpi import Block, ScpiError, data
from virtual_bus import Process, Value, command

FARADS = (1e-9, 1e-8, 1e-7, 1e-6, 1e-5)
_FROM_KELVINS = {"C": (1, -273.15), "K": (1, 0), "F": (1.8, -459.67)}
"""The factor and the offset that give each unit of temperature."""
_INTEGRATIONS = {names.integration for names in FUNCTIONS.values() if names.integration}
_MEMORY_OVERFLOW = 1 << 14
"""The questionable status register's bit for a reading that was pushed out of the memory."""
_SENSOR_TYPE = Value(85, minimum=85, maximum=10_000)

Probe = Literal["FRTD", "RTD", "FTHermistor", "THERmistor", "DEFault"]


def aperture_time(least_s: float, most_s: float) -> Value[float]:
    return Value(0.1, unit="s", minimum=least_s, maximum=most_s)


class Meter34410A(MeterCommands):
    input_farads = terminal(unit="F")
    input_kelvins = terminal(298.15, "K")

    capacitance_range: Range = Steps(FARADS, 1e-6, "F")
    capacitance_range_auto = Auto(capacitance_range)
    temperature_nplc = Steps(tuple(PPM_34410A), 1)
    temperature_unit = Value("C", choices=("C", "K", "F"))
    aperture = aperture_time(1e-4, 1)
    aperture_enabled = Value(False)
    current_aperture = aperture_time(1e-4, 1)
    current_aperture_enabled = Value(False)
    resistance_aperture = aperture_time(1e-4, 1)
    resistance_aperture_enabled = Value(False)
    temperature_aperture = aperture_time(1e-4, 1)
    temperature_aperture_enabled = Value(False)
    current_auto_zero = Value(True)
    resistance_auto_zero = Value(True)
    temperature_auto_zero = Value(True)
    trigger_slope = Value("NEGative", choices=("POSitive", "NEGative"))
    sample_source = Value("IMMediate", choices=("IMMediate", "TIMer"))
    sample_timer = Value(1.0, unit="s", minimum=0, maximum=3600)
    second_display = Value(True)
    second_display_text = Value("")

    commands: ClassVar[Commands] = {
        "[SENSe]:VOLTage[:DC]:APERture": aperture,
        "[SENSe]:VOLTage[:DC]:APERture:ENABled": aperture_enabled,
        "[SENSe]:VOLTage[:DC]:ZERO:AUTO": MeterCommands.auto_zero,
        "[SENSe]:CURRent[:DC]:APERture": current_aperture,
        "[SENSe]:CURRent[:DC]:APERture:ENABled": current_aperture_enabled,
        "[SENSe]:CURRent[:DC]:ZERO:AUTO": current_auto_zero,
        "[SENSe]:RESistance:APERture": resistance_aperture,
        "[SENSe]:RESistance:APERture:ENABled": resistance_aperture_enabled,
        "[SENSe]:FRESistance:APERture": resistance_aperture,
        "[SENSe]:FRESistance:APERture:ENABled": resistance_aperture_enabled,
        "[SENSe]:RESistance:ZERO:AUTO": resistance_auto_zero,
        "[SENSe]:TEMPerature:APERture": temperature_aperture,
        "[SENSe]:TEMPerature:APERture:ENABled": temperature_aperture_enabled,
        "[SENSe]:TEMPerature:ZERO:AUTO": temperature_auto_zero,
        "[SENSe]:VOLTage[:DC]:IMPedance:AUTO": MeterCommands.input_impedance_auto,
        "[SENSe]:VOLTage:AC:BANDwidth": MeterCommands.voltage_ac_bandwidth,
        "[SENSe]:CURRent:AC:BANDwidth": MeterCommands.current_ac_bandwidth,
        "[SENSe]:FREQuency:RANGe:LOWer": MeterCommands.frequency_bandwidth,
        "[SENSe]:PERiod:RANGe:LOWer": MeterCommands.frequency_bandwidth,
        "[SENSe]:CAPacitance:RANGe[:UPPer]": capacitance_range,
        "[SENSe]:CAPacitance:RANGe:AUTO": capacitance_range_auto,
        "[SENSe]:TEMPerature:NPLCycles": temperature_nplc,
        "UNIT:TEMPerature": temperature_unit,
        "TRIGger:SLOPe": trigger_slope,
        "SAMPle:SOURce": sample_source,
        "SAMPle:TIMer": sample_timer,
        "DISPlay:WINDow2[:STATe]": second_display,
        "DISPlay:WINDow2:TEXT[:DATA]": second_display_text,
        "SYSTem:LFRequency?": MeterCommands.line_frequency,
    }

    _last_reading = math.nan

    def reset(self) -> None:
        super().reset()
        self._last_reading = math.nan

    def carry_along(self, changed: Value[Any]) -> None:
        """A function integrates for its aperture or for its power-line cycles, whichever was set last."""
        super().carry_along(changed)
        for names in _INTEGRATIONS:
            if changed.attribute in (names.nplc, names.aperture):
                setattr(self, names.aperture_enabled, changed.attribute == names.aperture)

    def presets(self, function: str) -> dict[str, Any]:
        return super().presets(function) | {"sample_source": "IMMediate", "trigger_slope": "NEGative"}

    def auto_zero_of(self, function: str) -> str:
        names = FUNCTIONS[function].integration
        return names.auto_zero if names else "auto_zero"

    def aperture_s(self, function: str) -> float:
        names = FUNCTIONS[function].integration
        if names and getattr(self, names.aperture_enabled):
            return float(getattr(self, names.aperture))
        return super().aperture_s(function)

    def pause_s(self) -> float:
        if self.sample_source == "TIMer":
            return max(self.sample_timer - self.aperture_s(self.function), 0)
        return super().pause_s()

    def prepare(self) -> None:
        super().prepare()
        self.set_condition(questionable=0)
        shortest_s = self.aperture_s(self.function)
        if self.sample_source == "TIMer" and self.sample_count > 1 and self.sample_timer < tidy(shortest_s):
            self.sample_timer = shortest_s
            self._queue(ScpiError(-221))  # Settings conflict: the timer was shorter than one reading.

    def wait_for_external_trigger(self) -> Process[float]:
        rising = self.trigger_slope == "POSitive"
        return self.edge(lambda: self.waveform("external_trigger"), EXTERNAL_LEVEL_V, rising=rising)

    def take_reading(self) -> float:
        reading = super().take_reading()
        if self.function != "TEMPerature":
            return reading
        factor, offset = _FROM_KELVINS[self.temperature_unit]
        return tidy(round(reading * factor + offset, 9))

    def unit_of_readings(self) -> str:
        return self.temperature_unit if self.function == "TEMPerature" else super().unit_of_readings()

    def store(self, reading: float) -> None:
        if len(self.readings) == self.memory_size:
            self.set_condition(questionable=_MEMORY_OVERFLOW)
        self._last_reading = reading
        super().store(reading)

    @command("CONFigure:CAPacitance")
    def configure_capacitance(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("CAPacitance", span, resolution)

    @command("MEASure:CAPacitance?")
    def measure_capacitance(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("CAPacitance", span, resolution)

    @command("CONFigure:TEMPerature")
    def configure_temperature(
        self, probe: Probe = "DEFault", sensor_type: str = "DEF", span: str = "1", resolution: str = "DEF"
    ) -> None:
        """The reading is `input_kelvins`, whatever the probe and the sensor type. `span` must be 1."""
        data.parse(sensor_type, _SENSOR_TYPE)
        data.parse(span, Value(1, minimum=1, maximum=1))
        self.configure("TEMPerature", "AUTO", resolution)

    @command("MEASure:TEMPerature?")
    def measure_temperature(
        self, probe: Probe = "DEFault", sensor_type: str = "DEF", span: str = "1", resolution: str = "DEF"
    ) -> Readings:
        self.configure_temperature(probe, sensor_type, span, resolution)
        return self.read()

    @command("[SENSe]:VOLTage[:DC]:RANGe:AUTO")
    def set_voltage_autorange(self, state: str) -> None:
        self._set_autorange("VOLTage[:DC]", state)

    @command("[SENSe]:VOLTage:AC:RANGe:AUTO")
    def set_voltage_ac_autorange(self, state: str) -> None:
        self._set_autorange("VOLTage:AC", state)

    @command("[SENSe]:CURRent[:DC]:RANGe:AUTO")
    def set_current_autorange(self, state: str) -> None:
        self._set_autorange("CURRent[:DC]", state)

    @command("[SENSe]:CURRent:AC:RANGe:AUTO")
    def set_current_ac_autorange(self, state: str) -> None:
        self._set_autorange("CURRent:AC", state)

    @command("[SENSe]:RESistance:RANGe:AUTO")
    @command("[SENSe]:FRESistance:RANGe:AUTO")
    def set_resistance_autorange(self, state: str) -> None:
        self._set_autorange("RESistance", state)

    @command("[SENSe]:CAPacitance:RANGe:AUTO")
    def set_capacitance_autorange(self, state: str) -> None:
        self._set_autorange("CAPacitance", state)

    @command("[SENSe]:FREQuency:VOLTage:RANGe:AUTO")
    @command("[SENSe]:PERiod:VOLTage:RANGe:AUTO")
    def set_frequency_autorange(self, state: str) -> None:
        self._set_autorange("FREQuency", state)

    @command("[SENSe]:VOLTage[:DC]:ZERO:AUTO")
    def set_voltage_auto_zero(self, state: str) -> None:
        self.switch_or_once("auto_zero", state)

    @command("[SENSe]:CURRent[:DC]:ZERO:AUTO")
    def set_current_auto_zero(self, state: str) -> None:
        self.switch_or_once("current_auto_zero", state)

    @command("[SENSe]:RESistance:ZERO:AUTO")
    def set_resistance_auto_zero(self, state: str) -> None:
        self.switch_or_once("resistance_auto_zero", state)

    @command("[SENSe]:TEMPerature:ZERO:AUTO")
    def set_temperature_auto_zero(self, state: str) -> None:
        self.switch_or_once("temperature_auto_zero", state)

    def _set_autorange(self, function: str, state: str) -> None:
        if self.switch_or_once(FUNCTIONS[function].auto, state):
            self.autorange(function)

    @command("SAMPle:TIMer?")
    def chosen_timer(self, limit: Literal["MINimum", "MAXimum", "DEFault"] | None = None) -> float:
        if limit == "MINimum":
            return self.aperture_s(self.function)
        return float(data.limit(limit, self.declared_value("sample_timer"))) if limit else self.sample_timer

    @command("SAMPle:TIMer")
    def set_timer(self, interval: str) -> None:
        seconds = data.parse(interval, self.declared_value("sample_timer"))
        self.write_setting("sample_timer", seconds or self.aperture_s(self.function))

    @command("DATA:LAST?")
    def last_reading(self) -> str:
        unit = self.temperature_unit if self.function == "TEMPerature" else FUNCTIONS[self.function].unit
        return f"{self.reply_formats.spell(self._last_reading)} {unit}".rstrip()

    @command("DATA:REMove?")
    def remove_readings(self, count: int, wait: Literal["WAIT"] | None = None) -> Readings:
        """Give the oldest readings, and forget them. With WAIT, first wait until there are enough."""
        while wait and self.busy and len(self.readings) < count <= self.memory_size:
            yield self.sleep(self.aperture_s(self.function))
        if not 1 <= count <= len(self.readings):
            raise ScpiError(-222)  # Data out of range
        return self.transfer([self.readings.popleft() for _ in range(count)])

    @command("R?")
    def remove_as_block(self, most: int | None = None) -> Block | list[float]:
        """Give up to `most` of the oldest readings in a block, and forget them."""
        if most is not None and most < 1:
            raise ScpiError(-222)  # Data out of range
        count = min(most or self.memory_size, len(self.readings))
        oldest = [self.readings.popleft() for _ in range(count)]
        oldest = self.transfer(oldest) if oldest else oldest
        return oldest if self._data_format.bits else Block(self.reply_formats.spell_all(oldest).encode())

    @command("DISPlay:WINDow2:TEXT:CLEar")
    def clear_second_text(self) -> None:
        self.second_display_text = ""
