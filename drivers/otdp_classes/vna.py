"""The adapter of `vna`. It uses the first channel, with a trace for each pair of ports."""

import math
from typing import ClassVar

from otdp_classes.acquisition import AcquisitionAdapter
from otdp_classes.datasets import axis, variable
from otdp_classes.scpi import Json, Settings, numbers, rejected


def _name(pair: Json) -> str:
    """The name of the S-parameter of a pair of ports, such as S21. A port's ID ends in its number."""
    return f"S{pair['response'][-1]}{pair['stimulus'][-1]}"


def _attenuation(dbm: float) -> int:
    """The least attenuation, in steps of 10 dB, that brings the source's lowest power of -5 dBm to `dbm`."""
    return max(0, 10 * math.ceil((-5 - dbm) / 10))


class Adapter(AcquisitionAdapter):
    START: ClassVar = ("OUTP ON", "INIT1")
    SAFE_STATE: ClassVar = {"OUTP": False}
    SOURCES: ClassVar = {"immediate": "INT", "software": "BUS"}

    def sweep_settings(self, given: Json) -> Settings:
        return {
            "OUTP OFF": None,
            "INIT1:CONT": False,
            "TRIG:SOUR": self.SOURCES[given["trigger"]["kind"]],
            "SENS1:FREQ:STAR": given["start_hz"],
            "SENS1:FREQ:STOP": given["stop_hz"],
            "SENS1:SWE:TYPE": "LIN",
            "SENS1:SWE:POIN": given["points"],
            "SENS1:SWE:TIME:AUTO": True,
            "SENS1:BAND": given["if_bandwidth_hz"],
            "SOUR1:POW:ATT": _attenuation(given["source_power_dbm"]),
            "SOUR1:POW": given["source_power_dbm"],
            "CALC1:PAR:COUN": len(given["parameters"]),
            **{f"CALC1:PAR{place}:DEF": _name(pair) for place, pair in enumerate(given["parameters"], 1)},
        }

    async def read_out(self) -> Json:
        wanted = self.configuration
        variables = []
        for place, pair in enumerate(wanted["parameters"], 1):
            data, corrected = await self.ask(f"CALC1:PAR{place}:SEL", "CALC1:DATA:SDAT?", "SENS1:CORR:STAT?")
            parts = numbers(data)  # Real and imaginary parts take turns.
            if None in parts:
                raise rejected("the receiver is overloaded")
            points = [[real, imaginary] for real, imaginary in zip(parts[::2], parts[1::2], strict=True)]
            name = _name(pair).lower()
            trace = variable(name, "scattering_parameter", "", points, "frequency", dtype="complex128")
            trace["channel_ids"] = sorted(set(pair.values()))
            trace["port_pair"] = pair
            trace["calibration"] = {"status": "unknown" if int(corrected) else "not_applied"}
            variables.append(trace)
        step = (wanted["stop_hz"] - wanted["start_hz"]) / (wanted["points"] - 1)
        axes = [axis("frequency", len(points), wanted["start_hz"], step)]
        context = {"reference_impedance_ohm": 50}
        return {"kind": "network_parameters", "axes": axes, "variables": variables, "context": context}
