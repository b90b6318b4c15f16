"""The adapter of `dmm`, the multimeter."""

from otdp_classes.datasets import publish, variable
from otdp_classes.scpi import Json, ScpiAdapter, invalid, number, numbers

_CONTINUITY_OHMS = 10
"""A continuity test reports a closed circuit if the resistance is below this."""
_NOT_A_NUMBER = 9.91e37
"""SCPI's not-a-number, which the adapter reports as an open sense lead."""
_NPLCS = (0.006, 0.02, 0.06, 0.2, 1, 2, 10, 100)
"""The integration times that the meter can count in power-line cycles. Any other time is set in seconds."""
_APERTURES_S = (1e-4, 1)
_INTEGRATING = ("VOLT", "CURR", "RES", "FRES", "TEMP")
"""The functions whose aperture can be set. For the others, the meter decides how long a reading takes."""
_VOLTS = [0.1, 1, 10, 100, 1000]
_AMPS = [1e-4, 1e-3, 0.01, 0.1, 1, 3]
_OHMS = [1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9]

# For each function: its SCPI node, the quantity that it measures, and its ranges in rising order.
_FUNCTIONS: dict[str, tuple[str, str, list[float]]] = {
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
        ranging: Json = {f"{node}:RANG:AUTO": True}
        if given["range"]["mode"] == "fixed":
            # The meter takes the lowest range that holds the value, and the result reports that range.
            fitting = [top for top in ranges if top >= given["range"]["value"]]
            if not fitting:
                raise invalid(f"the highest range of {given['function']} is {ranges[-1]:g}")
            given = given | {"range": {"mode": "fixed", "value": fitting[0]}}
            ranging = {f"{node}:RANG": fitting[0]}
        settings = {
            "ABOR": None,
            "FORM ASC": None,
            "FUNC": f'"{node}"',
            **(ranging if len(ranges) > 1 else {}),
            **await self._integration(node, given),
            "UNIT:TEMP": "K",
            "SAMP:COUN": 1,
            "TRIG:COUN": 1,
            "TRIG:DEL": 0,
            "TRIG:SOUR": "IMM",
        }
        result = await self.apply(given, settings)
        self._configuration = given
        return result

    async def _integration(self, node: str, given: Json) -> Json:
        """The settings for the aperture and the auto-zero."""
        if node not in _INTEGRATING:
            return {}
        aperture = given["aperture"]
        if node == "FRES" and not given["autozero"]:
            raise invalid("the meter always auto-zeroes a four-wire resistance")
        settings = {} if node == "FRES" else {f"{node}:ZERO:AUTO": given["autozero"]}
        if aperture.get("nplc") in _NPLCS:
            (line_hz,) = await self.ask("SYST:LFR?")
            if number(line_hz) == aperture["line_frequency_hz"]:
                return settings | {f"{node}:NPLC": aperture["nplc"], f"{node}:APER:ENAB": False}
        seconds = aperture.get("seconds") or aperture["nplc"] / aperture["line_frequency_hz"]
        least, most = _APERTURES_S
        if not least <= seconds <= most:
            raise invalid(f"an aperture of {seconds:g} s is outside the meter's {least:g} to {most:g} s")
        # The meter reads a setting back with nine digits, so the aperture is rounded to match its readback.
        return settings | {f"{node}:APER": float(f"{seconds:.9g}"), f"{node}:APER:ENAB": True}

    async def measure(self, given: Json) -> Json:
        node, quantity, ranges = _FUNCTIONS[self._configuration["function"]]
        span = ranges[0]
        if len(ranges) > 1:
            answer, chosen = await self.ask("READ?", f"{node}:RANG?")
            span = number(chosen)
        else:
            (answer,) = await self.ask("READ?")
        await self.confirm("ch1")
        (reading,) = numbers(answer)
        if quantity == "continuity":
            is_continuous = reading is not None and reading < _CONTINUITY_OHMS
            found = variable(quantity, quantity, "ch1", [is_continuous], dtype="bool")
        else:
            why = "open sense lead" if float(answer) == _NOT_A_NUMBER else "overload"
            found = variable(quantity, quantity, "ch1", [reading], why=why)
        context: Json = {"configuration": self._configuration, "range": span}
        if node.endswith(":AC"):
            context["detector"] = "rms"
        return await publish(self, given, [found], context=context)
