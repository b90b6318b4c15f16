"""The adapter of `daq`."""

from otdp_classes.acquisition import AcquisitionAdapter, sampler_settings
from otdp_classes.datasets import UNITS, axis, variable
from otdp_classes.scpi import Json, Settings, invalid, number, numbers

_SENSORS = {"voltage": ("VOLT", 1), "current": ("CURR", 100), "temperature": ("TEMP", 0.01)}
"""Each with the volts that one unit gives."""


class Adapter(AcquisitionAdapter):
    def sweep_settings(self, given: Json) -> Settings:
        settings = {
            **sampler_settings(given),
            "SAMP:MODE": "SIM" if given["sampling"] == "simultaneous" else "MULT",
        }
        for each in given["channels"]:
            (function, volts), where = _SENSORS[each["quantity"]], f"(@{each['channel'][2:]})"
            if each["unit"] != UNITS[each["quantity"]]:
                raise invalid(f"the unit of {each['quantity']} is {UNITS[each['quantity']]}")
            settings[f"FUNC {where}"] = function
            if each["range"]["mode"] == "fixed":
                settings[f"VOLT:RANG {where}"] = each["range"]["value"] * volts
            settings[f"VOLT:RANG:AUTO {where}"] = each["range"]["mode"] == "auto"
        return settings

    async def read_out(self) -> Json:
        data, rate, skew = await self.ask("FETC?", "ACQ:SRAT?", "ACQ:SKEW?")
        samples, channels = numbers(data), self.configuration["channels"]
        if len(samples) % len(channels) or number(rate) <= 0:
            raise ValueError("the samples are not whole scans at some rate")
        variables = [
            variable(
                each["channel"], each["quantity"], each["channel"], samples[place :: len(channels)], "time"
            )
            for place, each in enumerate(channels)
        ]
        offsets = {each["channel"]: place * number(skew) for place, each in enumerate(channels)}
        context = {"channel_time_offsets_s": offsets, "channel_skew_uncertainty_s": None}
        times = axis("time", len(samples) // len(channels), 0, 1 / number(rate))
        return {"kind": "waveform", "axes": [times], "variables": variables, "context": context}
