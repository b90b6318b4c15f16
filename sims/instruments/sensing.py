"""An SMU's SENSe functions: voltage, current and resistance.

With resistance switched on and in its automatic mode, the SMU acts as an ohmmeter: it ignores its source
settings and chooses a test current itself.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from sims.instruments.base import Commands, Instrument
from sims.protocols.scpi import ScpiError
from sims.protocols.scpi.grammar import forms
from virtual_bus import Value, command

SENSED = ("VOLTage[:DC]", "CURRent[:DC]", "RESistance")
OHMMETER_VOLTS = 21
"""The voltage limit (compliance) while automatic ohms forces its test current."""
_TEST_AMPS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
Function = Annotated[str, Value("", choices=SENSED)]


def ohmmeter_amps(volts_at: Callable[[float], float]) -> float:
    """The test current for automatic ohms: the highest that gives at most 2 V, or else the lowest."""
    return next((amps for amps in _TEST_AMPS if volts_at(amps) <= 2), _TEST_AMPS[-1])


class Sensing(Instrument):
    sensed = Value(["CURRent[:DC]"])
    concurrent = Value(True)
    resistance_mode = Value("AUTO", choices=("MANual", "AUTO"))

    commands: ClassVar[Commands] = {
        "[SENSe[1]]:FUNCtion:CONCurrent": concurrent,
        "[SENSe[1]]:RESistance:MODE": resistance_mode,
    }

    @property
    def is_ohmmeter(self) -> bool:
        return self.resistance_mode == "AUTO" and "RESistance" in self.sensed

    def take_setting(self, value: Value[Any], setting: Any) -> None:
        if value is type(self).concurrent and self.concurrent and not setting:
            self.sensed = ["VOLTage[:DC]"]
        super().take_setting(value, setting)

    @command("[SENSe[1]]:FUNCtion[:ON]")
    def sense(self, first: Function, *others: Function) -> None:
        wanted = {first, *others}
        if self.concurrent:
            wanted.update(self.sensed)
        elif len(wanted) > 1:
            raise ScpiError(-221)  # Settings conflict.
        self.sensed = [function for function in SENSED if function in wanted]

    @command("[SENSe[1]]:FUNCtion[:ON]:ALL")
    def sense_all(self) -> None:
        self.sensed = list(SENSED) if self.concurrent else ["RESistance"]

    @command("[SENSe[1]]:FUNCtion[:ON]:COUNt?")
    def count_sensed(self) -> int:
        return len(self.sensed)

    @command("[SENSe[1]]:FUNCtion:STATe?")
    def is_sensed(self, function: Function) -> bool:
        return function in self.sensed

    @command("[SENSe[1]]:FUNCtion:OFF")
    def ignore(self, first: Function, *others: Function) -> None:
        self.sensed = [function for function in self.sensed if function not in (first, *others)]

    @command("[SENSe[1]]:FUNCtion:OFF:ALL")
    def ignore_all(self) -> None:
        self.sensed = []

    @command("[SENSe[1]]:FUNCtion[:ON]?")
    def sensed_functions(self) -> str:
        """List the functions that are on, as quoted short forms such as "VOLT:DC","RES".

        If no function is on, the answer is a pair of quotes with nothing between them.
        """
        short_forms = [forms(function)[0].replace("[:DC]", ":DC") for function in self.sensed]
        return ",".join(f'"{name}"' for name in short_forms) or '""'
