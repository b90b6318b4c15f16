"""The adapter of `function-generator`."""

import math
import struct

from otdp_classes.scpi import SCPI_INFINITY, Json, Settings, invalid, number, rejected
from otdp_classes.source import SourceAdapter

_RAIL_V = 10
"""The highest voltage, of either sign, that the generator gives into an open circuit."""
_SOURCE_OHMS = 50
_MOST_POINTS = 65_536
_FUNCTIONS = {"sine": "SIN", "square": "SQU", "ramp": "RAMP", "pulse": "PULS", "noise": "NOIS", "dc": "DC"}
_TOP_HZ = {"ramp": 200e3, "pulse": 5e6, "arbitrary": 6e6}
"""The highest frequency of each function that cannot reach the descriptor's limit."""


class Adapter(SourceAdapter):
    _waveform_id = ""
    """The ID of the uploaded waveform. The generator holds only one."""
    _waveform_hz = 0.0
    """How often the uploaded waveform repeats, when it is played at the sample rate given in the upload."""

    def settings(self, given: Json) -> Settings:
        """The settings that carry out the input of `configure`.

        A ramp gets a symmetry of 100%, so that it rises for its whole period. A null `load_ohm` is declared
        as an open circuit.
        """
        function = given["function"]
        hertz = given["frequency_hz"]
        ohms = given["load_ohm"] or SCPI_INFINITY
        rail = _RAIL_V * ohms / (ohms + _SOURCE_OHMS)
        if abs(given["offset_v"]) + given["amplitude_vpp"] / 2 > rail:
            raise invalid(f"with this offset and this load, the output would clip at {rail:g} V")
        if hertz > _TOP_HZ.get(function, math.inf):
            raise invalid(f"this function goes up to {_TOP_HZ[function]:g} Hz")
        if function == "arbitrary" and given["waveform_id"] != self._waveform_id:
            raise invalid("a later upload has replaced this waveform")
        if function == "arbitrary" and not math.isclose(hertz, self._waveform_hz):
            raise invalid(f"at its sample rate, this waveform repeats at {self._waveform_hz:g} Hz")
        # The generator checks each new setting against the others. So it is first set to a sine with no
        # offset, and the rest follow in an order in which no step conflicts if the final settings do not.
        settings: Json = {"BURS:STAT": False, "SWE:STAT": False, "VOLT:UNIT": "VPP"}
        settings |= {"VOLT:OFFS 0": None, "FUNC SIN": None, "OUTP:LOAD": ohms}
        if function not in ("dc", "noise"):
            settings["FREQ"] = hertz
        if function in ("square", "pulse"):
            settings[f"FUNC:{_FUNCTIONS[function]}:DCYC"] = 100 * given["duty_cycle"]
        if function == "arbitrary":
            settings["FUNC:USER"] = "VOLATILE"
        settings["FUNC"] = _FUNCTIONS.get(function, "USER")
        if function != "dc":
            settings["VOLT"] = given["amplitude_vpp"]
        return {
            **settings,
            "VOLT:OFFS": given["offset_v"],
            "FUNC:RAMP:SYMM": 100,
            "PHAS": given["phase_deg"],
            "OUTP:POL": "NORM",
        }

    async def upload(self, given: Json) -> Json:
        dataset = await self.services.dataset_lookup(given["dataset_id"], self.context)
        (source,) = dataset["variables"]
        count = dataset["axes"][0]["length"]
        rate = given["sample_rate_hz"]
        if count > _MOST_POINTS or source.get("artifact", {}).get("encoding", "f64le") != "f64le":
            raise invalid(f"an upload has at most {_MOST_POINTS} samples, inline or as f64le")
        if (samples := source.get("values")) is None:
            layout = struct.Struct(f"<{count}d")
            artifact_id = source["artifact"]["artifact_id"]
            data = await self.services.artifact_read(artifact_id, 0, layout.size, self.context)
            samples = layout.unpack(data)
        await self.require_off(given["channel"])
        self._waveform_id = ""  # Even an upload that fails may overwrite the earlier waveform.
        points = ",".join(f"{each:.6g}" for each in samples)
        (kept,) = await self.ask(f"DATA VOLATILE,{points}", "DATA:ATTR:POIN?")
        if number(kept) != count:
            raise rejected(f"the generator kept {kept} of the {count} samples")
        self._waveform_id = f"waveform-{self.context.operation_id}"
        self._waveform_hz = rate / count
        return {"waveform_id": self._waveform_id, "sample_count": count, "sample_rate_hz": rate}
