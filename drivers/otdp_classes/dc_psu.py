"""The adapter of `dc-psu`."""

from otdp_classes.scpi import Json, Settings
from otdp_classes.source import SourceAdapter

_HEADERS = {"VOLT": "voltage_v", "CURR": "current_limit_a", "VOLT:PROT": "ovp_v", "CURR:PROT": "ocp_a"}


class Adapter(SourceAdapter):
    def switch(self, channel: str) -> str:
        return f"OUTP (@{channel[2:]})"

    def settings(self, given: Json) -> Settings:
        where = f"(@{given['channel'][2:]})"
        levels = {f"{header} {where}": given[key] for header, key in _HEADERS.items()}
        return levels | {f"CURR:PROT:STAT {where}": True, f"OUTP:PROT:CLE {where}": None}

    async def measure(self, given: Json) -> Json:
        return await self.measure_power(
            given, "delivered", {each: f" (@{each[2:]})" for each in given["channels"]}
        )
