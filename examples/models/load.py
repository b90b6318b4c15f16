"""An electronic load that speaks SCPI."""

from typing import ClassVar

from sims import ScpiDevice, ScpiError
from virtual_bus import Value, command


class Load(ScpiDevice):
    identity = "Example Labs,LOAD-150,SIM010,2.1"

    current = Value(0.0, unit="A", minimum=0, maximum=30)
    enabled = Value(False)
    voltage = Value(12.0, unit="V", measured=True)

    @Value.computed(float, unit="W")
    def power(self) -> float:
        return self.voltage * self.current if self.enabled else 0.0

    commands: ClassVar = {"CURRent[:LEVel]": current, "INPut[:STATe]": enabled, "MEASure:POWer?": power}

    @command("MEASure:RESistance?")
    def resistance(self) -> float:
        if not self.enabled or not self.current:
            raise ScpiError(-221)
        return self.voltage / self.current
