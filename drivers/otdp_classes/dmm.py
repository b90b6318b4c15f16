"""The adapter of `dmm`."""

from otdp_classes.datasets import publish, variable
from otdp_classes.scpi import Json, ScpiAdapter, invalid, number, numbers

CONTINUITY_OHMS = 10
_VOLTS, _AMPS, _OHMS = [0.1, 1, 10, 100, 1000], [1e-4, 1e-3, 0.01, 0.1, 1, 3], [10.0**n for n in range(2, 9)]
_FUNCTIONS: dict[str, tuple[str, str, list[float]]] = {  # The node, the quantity, and the ranges.
    "voltage_dc": ("VOLT", "voltage", _VOLTS),
    "voltage_ac": ("VOLT:AC", "voltage", _VOLTS),
    "current_dc": ("CURR", "current", _AMPS),
    "current_ac": ("CURR:AC", "current", _AMPS),
    "resistance_2w": ("RES", "resistance", _OHMS),
    "resistance_4w": ("FRES", "resistance", _OHMS),
    "capacitance": ("CAP", "capacitance", [1e-9, 1e-8, 1e-7, 1e-6, 1e-5]),
    "frequency": ("FREQ", "frequency", [20e6]),
    "temperature": ("TEMP", "temperature", [1000]),
    "continuity": ("CONT", "continuity", [1000]),
    "diode": ("DIOD", "voltage", [1]),
}


class Adapter(ScpiAdapter):
    async def configure(self, given: Json) -> Json:
        node, _, ranges = _FUNCTIONS[given["function"]]
        aperture, span = given["aperture"], dict[str, object]({f"{node}:RANG:AUTO": True})
        if given["range"]["mode"] == "fixed":
            if not (fitting := [top for top in ranges if top >= given["range"]["value"]]):
                raise invalid(f"the highest range of {given['function']} is {ranges[-1]:g}")
            given, span = (
                given | {"range": {"mode": "fixed", "value": fitting[0]}},
                {f"{node}:RANG": fitting[0]},
            )
        settings = {
            "ABOR": None,
            "FORM ASC": None,
            "FUNC": f'"{node}"',
            **span,
            "SYST:LFR": aperture.get("line_frequency_hz", 50),
            f"{node}:NPLC": aperture.get("nplc") or 50 * aperture["seconds"],
            f"{node}:ZERO:AUTO": given["autozero"],
            "UNIT:TEMP": "K",
            "SAMP:COUN": 1,
            "TRIG:COUN": 1,
            "TRIG:DEL": 0,
            "TRIG:SOUR": "IMM",
        }
        result = await self.apply(given, settings)
        self._configuration = given
        return result

    async def measure(self, given: Json) -> Json:
        node, quantity, _ = _FUNCTIONS[self._configuration["function"]]
        answer, span = await self.ask("READ?", f"{node}:RANG?")
        await self.confirm("ch1")
        (reading,), why = numbers(answer), "open sense lead" if answer == "9.91E+37" else "overload"
        if quantity == "continuity":
            found = variable(
                quantity, quantity, "ch1", [reading is not None and reading < CONTINUITY_OHMS], dtype="bool"
            )
        else:
            found = variable(quantity, quantity, "ch1", [reading], why=why)
        context = {"configuration": self._configuration, "range": number(span)}
        return await publish(
            self, given, [found], context=context | ({"detector": "rms"} if ":AC" in node else {})
        )
