"""The 34410A's relatives. Each class holds what sets its product apart."""

from collections import deque
from collections.abc import Mapping
from typing import Any, ClassVar

from sims.instruments.base import Commands
from sims.instruments.meter_34410a import FARADS, Meter34410A, aperture_time
from sims.instruments.meter_commands import MeterCommands
from sims.instruments.meter_readings import Readings
from sims.instruments.meter_settings import AMPS, FUNCTIONS, OHMS, PPM_34410A, Steps, function_choice
from sims.instruments.settings import Range
from sims.protocols.scpi import ScpiError
from virtual_bus import Process, Value, command

_PPM_34401A = {0.02: 100, 0.2: 10, 1: 3, 10: 1, 100: 0.3}
_PPM_34411A = {0.001: 30, 0.002: 15, **PPM_34410A}
_PPM_34460A: dict[float, float] = {0.02: 300, 0.2: 100, 1: 30, 10: 10, 100: 3}
_PPM_34465A = {0.001: 30, 0.002: 15, 0.006: 6, 0.02: 3, 0.06: 1.5, 0.2: 0.7, 1: 0.3, 10: 0.1, 100: 0.03}
_PPM_34470A = {0.001: 30, 0.002: 10, 0.006: 3, 0.02: 1, 0.06: 0.5, 0.2: 0.3, 1: 0.1, 10: 0.03, 100: 0.01}
_LONGEST_READ = 1_000_000
"""The most readings that we simulate for one READ? of the 34401A."""


def _nplc_of_each_function(resolutions_ppm: Mapping[float, float], default: float) -> list[Steps]:
    """The NPLCycles settings of voltage, current, resistance and temperature."""
    return [Steps(tuple(resolutions_ppm), default) for _ in range(4)]


class Meter34401A(MeterCommands):
    default_name = "dmm"
    products: ClassVar = {"34401A": "HEWLETT-PACKARD,34401A,0,11-5-2"}
    resolutions_ppm = _PPM_34401A
    memory_size = 512

    function = function_choice("CAPacitance", "TEMPerature")
    nplc = Steps(tuple(_PPM_34401A), 10)
    current_nplc = Steps(tuple(_PPM_34401A), 10)
    resistance_nplc = Steps(tuple(_PPM_34401A), 10)
    gate_time = Steps((0.01, 0.1, 1), 0.1, "s")
    current_range = Steps((0.01, 0.1, 1, 3), 1, "A")
    current_ac_range = Steps((1, 3), 1, "A")
    resistance_range = Steps(OHMS[:-1], 1e3, "Ohm")

    _is_reading = False
    """Whether READ? is under way. It sends its readings straight out, so the memory does not limit them."""

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        super().take_setting(value, setting[:12] if value.attribute == "display_text" else setting)

    def prepare(self) -> None:
        total = self.sample_count * self.trigger_count
        if not self._is_reading and (self.trigger_count_infinite or total > self.memory_size):
            raise ScpiError(531, "Insufficient memory")
        if total > _LONGEST_READ:
            self.cannot_simulate(f"a READ? of more than {_LONGEST_READ} readings")
            raise ScpiError(-225)  # Out of memory
        self.readings = deque()

    def read(self) -> Readings:
        if self.trigger_count_infinite:
            self.cannot_simulate("a READ? with an infinite trigger count")
        self._is_reading = True
        try:
            return self._unstored(super().read())
        finally:
            self._is_reading = False

    def _unstored(self, fetching: Readings) -> Readings:
        readings = yield from fetching
        self.readings.clear()
        return readings

    def set_resolution(self, function: str, resolution: str) -> None:
        if getattr(self, FUNCTIONS[function].auto) and not resolution[:1].isalpha():
            raise ScpiError(-221)  # Settings conflict
        super().set_resolution(function, resolution)

    def resolution_error(self) -> ScpiError:
        return ScpiError(532, "Cannot achieve requested resolution")

    @command("SYSTem:REMote")
    @command("SYSTem:RWLock")
    def go_to_remote(self) -> None:
        """The model has no front panel to lock."""

    @command("SYSTem:VERSion?")
    def scpi_version(self) -> str:
        return "1991.0"


class Digitiser(Meter34410A):
    """A meter that has apertures down to 20 µs, and can trigger on the level of its own input."""

    trigger_source = Value("IMMediate", choices=("IMMediate", "BUS", "EXTernal", "INTernal"))
    trigger_level = Value(0.0, minimum=-1000, maximum=1000)
    pretrigger_count = Value(0, minimum=0, maximum=999_999)
    aperture = aperture_time(2e-5, 1)
    current_aperture = aperture_time(2e-5, 1)
    resistance_aperture = aperture_time(2e-5, 1)
    temperature_aperture = aperture_time(2e-5, 1)

    commands: ClassVar[Commands] = {
        "TRIGger:LEVel": trigger_level,
        "SAMPle:COUNt:PRETrigger": pretrigger_count,
    }

    def presets(self, function: str) -> dict[str, Any]:
        return super().presets(function) | {"pretrigger_count": 0}

    def prepare(self) -> None:
        super().prepare()
        if self.pretrigger_count:
            self.cannot_simulate("taking readings ahead of the trigger")

    def watched_inputs(self) -> list[str]:
        if self.trigger_source == "INTernal":
            return [FUNCTIONS[self.function].input]
        return super().watched_inputs()

    def wait_for_trigger(self) -> Process[float]:
        if self.trigger_source != "INTernal":
            return super().wait_for_trigger()
        names = FUNCTIONS[self.function]
        if names.bandwidth or self.function in ("TEMPerature", "VOLTage[:DC]:RATio"):
            self.cannot_simulate(f"a level trigger on the function {self.function}")
        rising = self.trigger_slope == "POSitive"
        return self.edge(lambda: self.waveform(names.input), self.trigger_level, rising=rising)


class Meter34411A(Digitiser):
    default_name = "dmm"
    products: ClassVar = {"34411A": "Agilent Technologies,34411A,MY00000001,2.40-2.40-0.09-46-09"}
    resolutions_ppm = _PPM_34411A
    memory_size = 1_000_000

    sample_count = Value(1, minimum=1, maximum=1_000_000)
    trigger_count = Value(1, minimum=1, maximum=1_000_000)
    nplc, current_nplc, resistance_nplc, temperature_nplc = _nplc_of_each_function(_PPM_34411A, 1)


class Truevolt(Meter34410A):
    """What the 34460A, the 34461A, the 34465A and the 34470A share."""

    function = function_choice()
    capacitance_range = Steps((*FARADS, 1e-4), 1e-6, "F")
    diode_range = Range((5,), unit="V")

    @command("SYSTem:LICense:CATalog?")
    def licences(self) -> str:
        return '""'


class Meter34461A(Truevolt):
    default_name = "dmm"
    products: ClassVar = {"34461A": "Keysight Technologies,34461A,MY00000001,A.03.01-03.15-03.01-00.52-01-01"}
    resolutions_ppm = _PPM_34401A
    memory_size = 10_000

    sample_count = Value(1, minimum=1, maximum=1_000_000)
    trigger_count = Value(1, minimum=1, maximum=1_000_000)
    nplc, current_nplc, resistance_nplc, temperature_nplc = _nplc_of_each_function(_PPM_34401A, 10)
    gate_time = Steps((0.01, 0.1, 1), 0.1, "s")
    resistance_range = Steps(OHMS[:-1], 1e3, "Ohm")

    # The 34461A has no aperture in seconds and no sample timer. None removes an inherited command.
    commands: ClassVar[Commands] = {
        header: None for header in Meter34410A.commands if "APERture" in header or header == "SAMPle:SOURce"
    }


class Meter34460A(Meter34461A):
    default_name = "dmm"
    products: ClassVar = {"34460A": "Keysight Technologies,34460A,MY00000001,A.03.01-03.15-03.01-00.52-01-01"}
    resolutions_ppm = _PPM_34460A
    memory_size = 1000


class Meter34465A(Truevolt, Digitiser):
    default_name = "dmm"
    products: ClassVar = {"34465A": "Keysight Technologies,34465A,MY00000001,A.03.01-03.15-03.01-00.52-02-01"}
    resolutions_ppm = _PPM_34465A

    sample_count = Value(1, minimum=1, maximum=1_000_000_000)
    trigger_count = Value(1, minimum=1, maximum=1_000_000_000)
    pretrigger_count = Value(0, minimum=0, maximum=49_999)
    nplc, current_nplc, resistance_nplc, temperature_nplc = _nplc_of_each_function(_PPM_34465A, 10)
    current_range = Steps((1e-6, 1e-5, *AMPS), 1, "A")


class Meter34470A(Meter34465A):
    default_name = "dmm"
    products: ClassVar = {"34470A": "Keysight Technologies,34470A,MY00000001,A.03.01-03.15-03.01-00.52-02-01"}
    resolutions_ppm = _PPM_34470A
