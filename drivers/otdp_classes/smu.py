"""The adapter of `smu`."""

from typing import Any, ClassVar

from otdp_classes.acquisition import AcquisitionAdapter
from otdp_classes.datasets import axis, publish, variable
from otdp_classes.scpi import Json, Settings, numbers, rejected
from otdp_classes.source import SourceAdapter

COMPLIANCE = 1 << 3
_NODES = {"voltage": ("VOLT", "CURR"), "current": ("CURR", "VOLT")}


def _sourcing(given: Json, mode: str, count: int, arming: str) -> dict[str, Any]:
    forced, limited = _NODES[given["source_function"]]
    return {
        "SOUR:FUNC": forced,
        f"SOUR:{limited}:MODE": "FIX",
        f"SOUR:{forced}:MODE": mode,
        f"{limited}:PROT": given["compliance_abs"],
        f"{limited}:RANG:AUTO": True,
        "RES:MODE": "MAN",
        "SYST:RSEN": given["sense"] == "four_wire",
        "SOUR:CLE:AUTO": mode == "LIST",
        "ARM:SOUR": arming,
        "ARM:COUN": 1,
        "TRIG:SOUR": "IMM",
        "TRIG:COUN": count,
    }


def _variables(answer: str, along: str = "") -> list[Json]:
    found = numbers(answer)
    if len(found) % 5 or None in found[4::5]:
        raise ValueError("the readings are not whole")
    limited = [bool(int(status) & COMPLIANCE) for status in found[4::5]]
    return [
        variable("voltage", "voltage", "ch1", found[0::5], along, "out of range, or a sense lead is open"),
        variable("current", "current", "ch1", found[1::5], along),
        variable("compliance_active", "compliance_active", "ch1", limited, along, dtype="bool"),
        variable("time", "time", "ch1", found[3::5], along),
    ]


class Adapter(SourceAdapter, AcquisitionAdapter):
    SAFE_STATE: ClassVar = {"OUTP": False}
    ELEMENTS = "FORM:ELEM VOLT,CURR,RES,TIME,STAT"

    def settings(self, given: Json) -> Settings:
        node, span = f"SOUR:{_NODES[given['source_function']][0]}", given["range"]
        if abs(given["level"]) > span.get("value", abs(given["level"])):
            raise rejected("the level is beyond the range")
        ranging = {f"{node}:RANG": span["value"]} if "value" in span else {f"{node}:RANG:AUTO": True}
        return _sourcing(given, "FIX", 1, "IMM") | ranging | {node: given["level"]}

    def sweep_settings(self, given: Json) -> Settings:
        points, forced = given["points"], _NODES[given["source_function"]][0]
        return _sourcing(given, "LIST", len(points), self.SOURCES[given["trigger"]["kind"]]) | {
            f"SOUR:LIST:{forced}": [point["level"] for point in points],
            "SOUR:LIST:DWEL": [point["dwell_s"] for point in points],
        }

    async def configure_sweep(self, given: Json) -> Json:
        await self.require_off(given["channel"])
        return await AcquisitionAdapter.configure(self, given)

    async def measure(self, given: Json) -> Json:
        if await self.ask("SOUR:VOLT:MODE?", "SOUR:CURR:MODE?", "SOUR:CLE:AUTO?") != ["FIX", "FIX", "0"]:
            raise rejected("a reading would start the sweep that is set up; configure a level first")
        (answer,) = await self.ask("FORM ASC", self.ELEMENTS, "READ?")
        return await publish(self, given, _variables(answer), context={"direction": "delivered"})

    async def read_out(self) -> Json:
        (answer,), wanted = await self.ask(self.ELEMENTS, "FETC?"), self.configuration
        count = len((variables := _variables(answer, "index"))[0]["values"])
        levels = [float(point["level"]) for point in wanted["points"][:count]]
        variables.append(variable("source_level", wanted["source_function"], "ch1", levels, "index"))
        return {"kind": "table", "axes": [axis("index", count)], "variables": variables}
