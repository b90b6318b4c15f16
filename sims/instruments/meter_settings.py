"""The functions, inputs and settings that every 344xxA multimeter has. Their limits are the 34410A's."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from sims.instruments.acquisition import Acquirer
from sims.instruments.base import Commands, terminal
from sims.instruments.settings import Auto, Range
from sims.protocols.scpi import ReplyFormats
from sims.protocols.scpi.data import widened
from virtual_bus import Value

_VOLTS = (0.1, 1, 10, 100, 1000)
AMPS = (1e-4, 1e-3, 0.01, 0.1, 1, 3)
OHMS = (100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9)
PPM_34410A = {0.006: 6, 0.02: 3, 0.06: 1.5, 0.2: 0.7, 1: 0.3, 2: 0.2, 10: 0.1, 100: 0.03}


class Steps(Range):
    """A setting that is rounded up to one of a few steps. MINimum stands for the lowest step."""

    def __init__(self, tops: tuple[float, ...], default: float, unit: str = "") -> None:
        Value.__init__(self, float(default), unit=unit or None, minimum=tops[0], maximum=tops[-1])
        self.tops = tops

    def check_range(self, number: float) -> None:
        if not 0 <= number <= self.minimum:
            super().check_range(number)


class Bandwidth(Steps):
    """The lowest frequency that an AC reading expects.

    A setting is rounded down to the lower limit of one of the three AC filters: 3, 20 or 200 Hz.
    """

    def __init__(self) -> None:
        super().__init__((3, 20, 200), 20, "Hz")

    def check_range(self, number: float) -> None:
        if not self.maximum <= number <= 300e3:
            Value.check_range(self, number)

    def holding(self, level: float) -> float:
        return float(max(top for top in self.tops if top <= level))


class Integration(NamedTuple):
    """The names of the values that say for how long a DC function integrates its input."""

    nplc: str
    aperture: str
    aperture_enabled: str
    auto_zero: str


class MeterFunction(NamedTuple):
    """The names of the values that one function uses. A name is empty if the function has no such setting."""

    input: str
    unit: str
    """The unit as DATA:LAST? spells it."""
    range: str = ""
    auto: str = ""
    integration: Integration | None = None
    bandwidth: str = ""
    resolution: str = ""


_VOLTAGE = Integration("nplc", "aperture", "aperture_enabled", "auto_zero")
_CURRENT = Integration("current_nplc", "current_aperture", "current_aperture_enabled", "current_auto_zero")
_RESISTANCE = Integration(
    "resistance_nplc", "resistance_aperture", "resistance_aperture_enabled", "resistance_auto_zero"
)
_TEMPERATURE = Integration(
    "temperature_nplc", "temperature_aperture", "temperature_aperture_enabled", "temperature_auto_zero"
)
_OHMMETER = MeterFunction("input_ohms", "OHM", "resistance_range", "resistance_range_auto", _RESISTANCE)
_COUNTER = MeterFunction(
    "input", "HZ", "frequency_voltage_range", "frequency_range_auto", bandwidth="frequency_bandwidth"
)

FUNCTIONS = {
    "VOLTage[:DC]": MeterFunction("input", "VDC", "voltage_range", "voltage_range_auto", _VOLTAGE),
    "VOLTage[:DC]:RATio": MeterFunction("input", "", "voltage_range", "voltage_range_auto", _VOLTAGE),
    "VOLTage:AC": MeterFunction(
        "input",
        "VAC",
        "voltage_ac_range",
        "voltage_ac_range_auto",
        bandwidth="voltage_ac_bandwidth",
        resolution="voltage_ac_resolution",
    ),
    "CURRent[:DC]": MeterFunction("input_amps", "ADC", "current_range", "current_range_auto", _CURRENT),
    "CURRent:AC": MeterFunction(
        "input_amps",
        "AAC",
        "current_ac_range",
        "current_ac_range_auto",
        bandwidth="current_ac_bandwidth",
        resolution="current_ac_resolution",
    ),
    # "FRESistance" is SCPI's name for four-wire resistance. It shares its settings with two-wire resistance.
    "RESistance": _OHMMETER,
    "FRESistance": _OHMMETER,
    "CAPacitance": MeterFunction("input_farads", "F", "capacitance_range", "capacitance_range_auto"),
    "FREQuency": _COUNTER,
    "PERiod": _COUNTER._replace(unit="SEC"),
    "TEMPerature": MeterFunction("input_kelvins", "", integration=_TEMPERATURE),
    "CONTinuity": MeterFunction("input_ohms", "OHM", "continuity_range"),
    "DIODe": MeterFunction("input", "VDC", "diode_range"),
}


def function_choice(*lacking: str) -> Value[str]:
    """The value `function` of a product that has every function except the ones in `lacking`."""
    return Value("VOLTage[:DC]", choices=[name for name in FUNCTIONS if name not in lacking])


class MeterSettings(Acquirer):
    reply_formats = ReplyFormats(real="%+.8E", integer="%+d", error_code="%+d")
    error_queue_length = 20
    resolutions_ppm: ClassVar[Mapping[float, float]] = PPM_34410A
    """For each integration time in power-line cycles, the resolution in millionths of the range."""
    memory_size: ClassVar[int] = 50_000
    """How many readings the meter can hold."""

    input_impedance = math.inf

    input = terminal()
    input_sense = terminal(1.0)
    input_amps = terminal(unit="A")
    input_ohms = terminal(1000.0, "Ohm")
    # The limits and the resolution leave only 50 Hz and 60 Hz.
    line_frequency = Value(50, minimum=50, maximum=60, resolution=10, measured=True)
    route_terminals = Value("FRONt", choices=("FRONt", "REAR"))

    function = function_choice("VOLTage[:DC]:RATio")
    sample_count = Value(1, minimum=1, maximum=50_000)
    trigger_count = Value(1, minimum=1, maximum=50_000)
    trigger_count_infinite = Value(False)
    trigger_delay = Value(0.0, unit="s", minimum=0, maximum=3600)
    trigger_delay_auto = Auto(trigger_delay)

    # The integration times are counted in power-line cycles.
    nplc = Steps(tuple(PPM_34410A), 1)
    current_nplc = Steps(tuple(PPM_34410A), 1)
    resistance_nplc = Steps(tuple(PPM_34410A), 1)
    gate_time = Steps((0.001, 0.01, 0.1, 1), 0.1, "s")
    voltage_ac_bandwidth = Bandwidth()
    current_ac_bandwidth = Bandwidth()
    frequency_bandwidth = Bandwidth()

    voltage_range: Range = Steps(_VOLTS, 10, "V")
    voltage_ac_range: Range = Steps(_VOLTS, 10, "V")
    current_range: Range = Steps(AMPS, 1, "A")
    current_ac_range: Range = Steps(AMPS, 1, "A")
    resistance_range: Range = Steps(OHMS, 1e3, "Ohm")
    frequency_voltage_range: Range = Steps(_VOLTS, 10, "V")
    continuity_range = Range((1000,), unit="Ohm")
    diode_range = Range((1,), unit="V")

    voltage_range_auto = Auto(voltage_range)
    voltage_ac_range_auto = Auto(voltage_ac_range)
    current_range_auto = Auto(current_range)
    current_ac_range_auto = Auto(current_ac_range)
    resistance_range_auto = Auto(resistance_range)
    frequency_range_auto = Auto(frequency_voltage_range)

    # An ideal meter has no offset and loads no source, so no reading depends on these settings.
    auto_zero = Value(True)
    input_impedance_auto = Value(False)
    # These settings change only the front panel.
    voltage_ac_resolution = widened(Value(1e-5, unit="V", minimum=1e-7, maximum=0.1), 0, 1e3)
    current_ac_resolution = widened(Value(1e-6, unit="A", minimum=1e-10, maximum=0.1), 0, 1e3)
    display = Value(True)
    display_text = Value("")
    beeper = Value(True)

    commands: ClassVar[Commands] = {
        "[SENSe]:FUNCtion[:ON]": function,
        "[SENSe]:VOLTage[:DC]:RANGe[:UPPer]": voltage_range,
        "[SENSe]:VOLTage[:DC]:RANGe:AUTO": voltage_range_auto,
        "[SENSe]:VOLTage[:DC]:NPLCycles": nplc,
        "[SENSe]:VOLTage:AC:RANGe[:UPPer]": voltage_ac_range,
        "[SENSe]:VOLTage:AC:RANGe:AUTO": voltage_ac_range_auto,
        "[SENSe]:VOLTage:AC:RESolution": voltage_ac_resolution,
        "[SENSe]:CURRent[:DC]:RANGe[:UPPer]": current_range,
        "[SENSe]:CURRent[:DC]:RANGe:AUTO": current_range_auto,
        "[SENSe]:CURRent[:DC]:NPLCycles": current_nplc,
        "[SENSe]:CURRent:AC:RANGe[:UPPer]": current_ac_range,
        "[SENSe]:CURRent:AC:RANGe:AUTO": current_ac_range_auto,
        "[SENSe]:CURRent:AC:RESolution": current_ac_resolution,
        "[SENSe]:RESistance:RANGe[:UPPer]": resistance_range,
        "[SENSe]:RESistance:RANGe:AUTO": resistance_range_auto,
        "[SENSe]:RESistance:NPLCycles": resistance_nplc,
        "[SENSe]:FRESistance:RANGe[:UPPer]": resistance_range,
        "[SENSe]:FRESistance:RANGe:AUTO": resistance_range_auto,
        "[SENSe]:FRESistance:NPLCycles": resistance_nplc,
        "[SENSe]:FREQuency:VOLTage:RANGe[:UPPer]": frequency_voltage_range,
        "[SENSe]:FREQuency:VOLTage:RANGe:AUTO": frequency_range_auto,
        "[SENSe]:FREQuency:APERture": gate_time,
        "[SENSe]:PERiod:VOLTage:RANGe[:UPPer]": frequency_voltage_range,
        "[SENSe]:PERiod:VOLTage:RANGe:AUTO": frequency_range_auto,
        "[SENSe]:PERiod:APERture": gate_time,
        "[SENSe]:DETector:BANDwidth": voltage_ac_bandwidth,
        "[SENSe]:ZERO:AUTO": auto_zero,
        "INPut:IMPedance:AUTO": input_impedance_auto,
        "SAMPle:COUNt": sample_count,
        "TRIGger:COUNt": trigger_count,
        "TRIGger:DELay": trigger_delay,
        "TRIGger:DELay:AUTO": trigger_delay_auto,
        "DISPlay[:WINDow1][:STATe]": display,
        "DISPlay[:WINDow1]:TEXT[:DATA]": display_text,
        "SYSTem:BEEPer:STATe": beeper,
        "ROUTe:TERMinals?": route_terminals,
    }
