"""The adapter of `electronic-load`."""

from otdp_classes.scpi import Json, Settings
from otdp_classes.source import SourceAdapter

_MODES = {"cc": "CURR", "cv": "VOLT", "cr": "RES", "cp": "POW"}


class Adapter(SourceAdapter):
    def switch(self, channel: str) -> str:
        return "INP"

    def settings(self, given: Json) -> Settings:
        return {
            "FUNC": _MODES[given["mode"]],
            _MODES[given["mode"]]: given["setpoint"],
            "VOLT:PROT:UND": given["min_voltage_v"],
            "CURR:PROT": given["max_current_a"],
            "POW:PROT": given["max_power_w"],
            "INP:PROT:CLE": None,
        }

    async def measure(self, given: Json) -> Json:
        return await self.measure_power(given, "absorbed", {"ch1": ""})
