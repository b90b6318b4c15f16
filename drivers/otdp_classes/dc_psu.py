"""The adapter of `dc-psu`, the power supply."""

from otdp_classes.scpi import Json, Settings, channel_number
from otdp_classes.source import SourceAdapter

_HEADERS = {"VOLT": "voltage_v", "CURR": "current_limit_a", "VOLT:PROT": "ovp_v", "CURR:PROT": "ocp_a"}


class Adapter(SourceAdapter):
    def switch(self, channel: str) -> str:
        return f"OUTP (@{channel_number(channel)})"

    def settings(self, given: Json) -> Settings:
        where = f"(@{channel_number(given['channel'])})"
        # The supply reads a setting back with nine digits, so each level is rounded to match its readback.
        levels = {f"{header} {where}": float(f"{given[key]:.9g}") for header, key in _HEADERS.items()}
        # The output is switched off before a trip is cleared. Otherwise, clearing would switch it back on.
        clearing = {f"OUTP 0,{where}": None, f"OUTP:PROT:CLE {where}": None}
        return levels | {f"CURR:PROT:STAT {where}": True} | clearing

    async def measure(self, given: Json) -> Json:
        suffixes = {channel: f" (@{channel_number(channel)})" for channel in given["channels"]}
        return await self.measure_power(given, "delivered", suffixes)
