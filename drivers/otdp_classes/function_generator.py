"""The adapter of `function-generator`."""

import math
import struct

from otdp_classes.scpi import Json, Settings, invalid, number, rejected
from otdp_classes.source import SourceAdapter

RAIL_V, MOST_POINTS = 10, 65_536
_FUNCTIONS = {"sine": "SIN", "square": "SQU", "ramp": "RAMP", "pulse": "PULS", "noise": "NOIS", "dc": "DC"}


class Adapter(SourceAdapter):
    _waveform: tuple[str, float] = "", 0
    """The ID of the one waveform that the generator holds, and how often it repeats."""

    def settings(self, given: Json) -> Settings:
        function, hertz = given["function"], given["frequency_hz"]
        if abs(given["offset_v"]) + given["amplitude_vpp"] / 2 > RAIL_V:
            raise invalid(f"with this offset, the output would clip at {RAIL_V} V")
        if function == "arbitrary" and given["waveform_id"] != self._waveform[0]:
            raise invalid("a later upload has replaced this waveform")
        if function == "arbitrary" and not math.isclose(hertz, self._waveform[1]):
            raise invalid(f"at its sample rate, this waveform repeats at {self._waveform[1]:g} Hz")
        duty = {"square": "FUNC:SQU:DCYC", "pulse": "FUNC:PULS:DCYC"}.get(function)
        return {
            "FUNC": _FUNCTIONS.get(function, "USER"),
            **({} if function in ("dc", "noise") else {"FREQ": hertz}),
            **({duty: 100 * given["duty_cycle"]} if duty else {}),
            "BURS:STAT": False,
            "FUNC:RAMP:SYMM": 100,
            "VOLT:UNIT": "VPP",
            "VOLT": given["amplitude_vpp"],
            "VOLT:OFFS": given["offset_v"],
            "PHAS": given["phase_deg"],
            "OUTP:LOAD": given["load_ohm"] or 9.9e37,
        }

    async def upload(self, given: Json) -> Json:
        dataset = await self.services.dataset_lookup(given["dataset_id"], self.context)
        (source,), count, rate = dataset["variables"], dataset["axes"][0]["length"], given["sample_rate_hz"]
        if count > MOST_POINTS or source.get("artifact", {}).get("encoding", "f64le") != "f64le":
            raise invalid(f"an upload has at most {MOST_POINTS} samples, inline or as f64le")
        if (samples := source.get("values")) is None:
            data = await self.services.artifact_read(
                source["artifact"]["artifact_id"], 0, 8 * count, self.context
            )
            samples = struct.unpack(f"<{count}d", data)
        await self.require_off(given["channel"])
        self._waveform = "", 0
        (kept,) = await self.ask(
            f"DATA VOLATILE,{','.join(f'{each:.6g}' for each in samples)}", "DATA:ATTR:POIN?"
        )
        if number(kept) != count:
            raise rejected(f"the generator kept {kept} of the {count} samples")
        self._waveform = f"waveform-{self.context.operation_id}", rate / count
        return {"waveform_id": self._waveform[0], "sample_count": count, "sample_rate_hz": rate}
