"""The adapter of `smu`, the source measure unit."""

from typing import Any, ClassVar

from otdp_classes.acquisition import AcquisitionAdapter
from otdp_classes.datasets import axis, publish, variable
from otdp_classes.scpi import Json, Settings, numbers, rejected
from otdp_classes.source import SourceAdapter

COMPLIANCE = 1 << 3 | 1 << 16
"""One of these bits is set in a reading's status if the compliance, or else a range, limited the output."""
_NODES = {"voltage": ("VOLT", "CURR"), "current": ("CURR", "VOLT")}
"""For each source function: the SCPI nodes of the forced quantity and of the limited quantity."""
_ELEMENTS = ("VOLT", "CURR", "RES", "TIME", "STAT")
"""The numbers that make up one reading, in order."""
_RANGES = {
    "voltage": (0.21, 2.1, 21, 210),
    "current": (1.05e-6, 1.05e-5, 1.05e-4, 1.05e-3, 0.0105, 0.105, 1.05),
}


def _rounded(setting: float) -> float:
    """Round a setting to the seven digits with which the SMU reads it back, so that the readback matches."""
    return float(f"{setting:.7g}")


def _sourcing(given: Json, mode: str, count: int, arming: str) -> dict[str, Any]:
    """Return the settings that a fixed level (`mode` FIX) and a sweep (`mode` LIST) share.

    `count` is the number of readings, and `arming` is the SCPI source of the event that starts them.
    """
    forced, limited = _NODES[given["source_function"]]
    return {
        "RES:MODE": "MAN",
        "FUNC:CONC": True,
        'FUNC "VOLT","CURR"': None,
        "SOUR:FUNC": forced,
        f"SOUR:{limited}:MODE": "FIX",
        f"SOUR:{forced}:MODE": mode,
        f"{limited}:PROT": _rounded(given["compliance_abs"]),
        f"{limited}:RANG:AUTO": True,
        "SYST:RSEN": given["sense"] == "four_wire",
        "SOUR:CLE:AUTO": mode == "LIST",
        "ARM:SOUR": arming,
        "ARM:COUN": 1,
        "TRIG:SOUR": "IMM",
        "TRIG:COUN": count,
    }


def _variables(answer: str, along: str = "") -> list[Json]:
    """Parse the readings in `answer` into a dataset's variables. `along` names their axis, if any."""
    found = numbers(answer)
    width = len(_ELEMENTS)
    columns = {element: found[place::width] for place, element in enumerate(_ELEMENTS)}
    if len(found) % width or None in columns["STAT"]:
        raise ValueError("the readings are not whole")
    limited = [bool(int(status) & COMPLIANCE) for status in columns["STAT"]]
    return [
        variable(
            "voltage", "voltage", "ch1", columns["VOLT"], along, "out of range, or a sense lead is open"
        ),
        variable("current", "current", "ch1", columns["CURR"], along),
        variable("compliance_active", "compliance_active", "ch1", limited, along, dtype="bool"),
        variable("time", "time", "ch1", columns["TIME"], along),
    ]


class Adapter(SourceAdapter, AcquisitionAdapter):
    SAFE_STATE: ClassVar = {"OUTP": False}
    ELEMENTS = f"FORM:ELEM {','.join(_ELEMENTS)}"

    def settings(self, given: Json) -> Settings:
        forced, _ = _NODES[given["source_function"]]
        node = f"SOUR:{forced}"
        span = given["range"]
        ranging = {f"{node}:RANG": span["value"]} if "value" in span else {f"{node}:RANG:AUTO": True}
        return _sourcing(given, "FIX", 1, "IMM") | ranging | {node: _rounded(given["level"])}

    def sweep_settings(self, given: Json) -> Settings:
        points = given["points"]
        forced, _ = _NODES[given["source_function"]]
        return _sourcing(given, "LIST", len(points), self.SOURCES[given["trigger"]["kind"]]) | {
            f"SOUR:LIST:{forced}": [_rounded(point["level"]) for point in points],
            "SOUR:LIST:DWEL": [_rounded(point["dwell_s"]) for point in points],
        }

    async def configure(self, given: Json) -> Json:
        span = given["range"]
        if "value" in span:
            if abs(given["level"]) > span["value"]:
                raise rejected("the level is beyond the range")
            # The SMU takes the lowest range that holds the value, and the result reports that range.
            fitting = [top for top in _RANGES[given["source_function"]] if top >= span["value"]]
            if not fitting:
                raise rejected("no range holds the value")
            given = given | {"range": span | {"value": fitting[0]}}
        return await SourceAdapter.configure(self, given)

    async def configure_sweep(self, given: Json) -> Json:
        await self.require_off(given["channel"])
        return await AcquisitionAdapter.configure(self, given)

    async def measure(self, given: Json) -> Json:
        if await self.ask("SOUR:VOLT:MODE?", "SOUR:CURR:MODE?", "SOUR:CLE:AUTO?") != ["FIX", "FIX", "0"]:
            raise rejected("a reading would start the sweep that is set up; configure a level first")
        (answer,) = await self.ask("FORM ASC", self.ELEMENTS, "READ?")
        return await publish(self, given, _variables(answer), context={"direction": "delivered"})

    async def read_out(self) -> Json:
        (answer,) = await self.ask(self.ELEMENTS, "FETC?")
        wanted = self.configuration
        variables = _variables(answer, "index")
        count = len(variables[0]["values"])
        levels = [float(point["level"]) for point in wanted["points"][:count]]
        variables.append(variable("source_level", wanted["source_function"], "ch1", levels, "index"))
        return {"kind": "table", "axes": [axis("index", count)], "variables": variables}
