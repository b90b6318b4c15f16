"""The adapter of `spectrum-analyser`."""

from otdp_classes.acquisition import AcquisitionAdapter
from otdp_classes.datasets import axis, variable
from otdp_classes.scpi import Json, Settings, invalid, number, numbers

# Bits of the questionable status register.
_OVERLOADED = 8
_UNCALIBRATED = 256
_DETECTORS = {"peak": "POS", "rms": "RMS", "average": "AVER"}


class Adapter(AcquisitionAdapter):
    def sweep_settings(self, given: Json) -> Settings:
        centre = given["centre_hz"]
        half = given["span_hz"] / 2
        if half > centre:
            raise invalid("the span would reach below 0 Hz")
        return {
            "INIT:CONT": False,
            "UNIT:POW": "DBM",
            "FREQ:STAR": centre - half,
            "FREQ:STOP": centre + half,
            "BAND": given["rbw_hz"],
            "BAND:VID": given["vbw_hz"],
            "DET": _DETECTORS[given["detector"]],
            "POW:ATT": given["attenuation_db"],
            "POW:GAIN": given["preamp_enabled"],
            "DISP:WIND:TRAC:Y:RLEV": given["reference_level_dbm"],
            "SWE:POIN": given["points"],
            "TRIG:SOUR": self.SOURCES[given["trigger"]["kind"]],
        }

    async def read_out(self) -> Json:
        data, condition, duration = await self.ask("TRAC? TRACE1", "STAT:QUES:COND?", "SWE:TIME?")
        levels = numbers(data)
        flags = int(condition)
        wanted = self.configuration
        span = wanted["span_hz"]
        steps = wanted["points"] - 1
        if span:
            along = axis("frequency", len(levels), wanted["centre_hz"] - span / 2, span / steps)
        else:  # With a span of zero, the trace shows one frequency over time.
            along = axis("time", len(levels), 0, number(duration) / steps)
        if flags & _OVERLOADED:
            levels = [None] * len(levels)
        power = variable("power", "power", "ch1", levels, along["id"], "the input is overloaded", unit="dBm")
        power["log_reference"] = {"value": 0.001, "unit": "W", "impedance_ohm": 50}
        power["calibration"] = {"status": "not_applied" if flags & _UNCALIBRATED else "unknown"}
        return {"kind": "spectrum" if span else "waveform", "axes": [along], "variables": [power]}
