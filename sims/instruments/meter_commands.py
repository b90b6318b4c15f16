"""The commands that every 344xxA multimeter has, other than those that only store a setting."""

import math

from sims.instruments.meter_configuration import MeterConfiguration
from sims.instruments.meter_readings import Readings
from sims.protocols.scpi import data
from virtual_bus import Value, command

_ANY_COUNT = Value(1.0, minimum=0, maximum=1e38)
"""Parses a count that may be 9.9E37, which is how the meter itself reports an infinite count."""


class MeterCommands(MeterConfiguration):
    """Most functions' CONFigure and MEASure take a range (`span`) and a resolution."""

    @command("CONFigure[:VOLTage][:DC]")
    def configure_voltage(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("VOLTage[:DC]", span, resolution)

    @command("MEASure[:VOLTage][:DC]?")
    def measure_voltage(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("VOLTage[:DC]", span, resolution)

    @command("CONFigure[:VOLTage]:AC")
    def configure_voltage_ac(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("VOLTage:AC", span, resolution)

    @command("MEASure[:VOLTage]:AC?")
    def measure_voltage_ac(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("VOLTage:AC", span, resolution)

    @command("CONFigure:CURRent[:DC]")
    def configure_current(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("CURRent[:DC]", span, resolution)

    @command("MEASure:CURRent[:DC]?")
    def measure_current(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("CURRent[:DC]", span, resolution)

    @command("CONFigure:CURRent:AC")
    def configure_current_ac(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("CURRent:AC", span, resolution)

    @command("MEASure:CURRent:AC?")
    def measure_current_ac(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("CURRent:AC", span, resolution)

    @command("CONFigure:RESistance")
    def configure_resistance(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("RESistance", span, resolution)

    @command("MEASure:RESistance?")
    def measure_resistance(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("RESistance", span, resolution)

    @command("CONFigure:FRESistance")
    def configure_fresistance(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("FRESistance", span, resolution)

    @command("MEASure:FRESistance?")
    def measure_fresistance(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("FRESistance", span, resolution)

    @command("CONFigure[:VOLTage][:DC]:RATio")
    def configure_ratio(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("VOLTage[:DC]:RATio", span, resolution)

    @command("MEASure[:VOLTage][:DC]:RATio?")
    def measure_ratio(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("VOLTage[:DC]:RATio", span, resolution)

    @command("CONFigure:FREQuency")
    def configure_frequency(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("FREQuency", span, resolution)

    @command("MEASure:FREQuency?")
    def measure_frequency(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("FREQuency", span, resolution)

    @command("CONFigure:PERiod")
    def configure_period(self, span: str = "AUTO", resolution: str = "DEF") -> None:
        self.configure("PERiod", span, resolution)

    @command("MEASure:PERiod?")
    def measure_period(self, span: str = "AUTO", resolution: str = "DEF") -> Readings:
        return self.measure("PERiod", span, resolution)

    @command("CONFigure:CONTinuity")
    def configure_continuity(self) -> None:
        self.configure("CONTinuity")

    @command("MEASure:CONTinuity?")
    def measure_continuity(self) -> Readings:
        return self.measure("CONTinuity")

    @command("CONFigure:DIODe")
    def configure_diode(self) -> None:
        self.configure("DIODe")

    @command("MEASure:DIODe?")
    def measure_diode(self) -> Readings:
        return self.measure("DIODe")

    @command("[SENSe]:VOLTage[:DC]:RESolution")
    def set_voltage_resolution(self, resolution: str) -> None:
        self.set_resolution("VOLTage[:DC]", resolution)

    @command("[SENSe]:VOLTage[:DC]:RESolution?")
    def chosen_voltage_resolution(self, limit: str | None = None) -> float:
        return self.resolution("VOLTage[:DC]", limit)

    @command("[SENSe]:CURRent[:DC]:RESolution")
    def set_current_resolution(self, resolution: str) -> None:
        self.set_resolution("CURRent[:DC]", resolution)

    @command("[SENSe]:CURRent[:DC]:RESolution?")
    def chosen_current_resolution(self, limit: str | None = None) -> float:
        return self.resolution("CURRent[:DC]", limit)

    @command("[SENSe]:RESistance:RESolution")
    @command("[SENSe]:FRESistance:RESolution")
    def set_resistance_resolution(self, resolution: str) -> None:
        self.set_resolution("RESistance", resolution)

    @command("[SENSe]:RESistance:RESolution?")
    @command("[SENSe]:FRESistance:RESolution?")
    def chosen_resistance_resolution(self, limit: str | None = None) -> float:
        return self.resolution("RESistance", limit)

    @command("[SENSe]:ZERO:AUTO")
    def set_auto_zero(self, state: str) -> None:
        self.switch_or_once("auto_zero", state)

    @command("[SENSe]:DETector:BANDwidth")
    def set_bandwidths(self, hertz: str) -> None:
        """Choose the AC filter of every function."""
        for name in ("voltage_ac_bandwidth", "current_ac_bandwidth", "frequency_bandwidth"):
            self.write_setting(name, data.parse(hertz, self.declared_value(name)))

    @command("TRIGger:COUNt")
    def set_trigger_count(self, count: str) -> None:
        is_infinite = (
            count.upper() in ("INF", "INFINITE", "INFINITY") or data.real(count, _ANY_COUNT) == math.inf
        )
        if not is_infinite:
            self.write_setting("trigger_count", data.parse(count, self.declared_value("trigger_count")))
        self.write_setting("trigger_count_infinite", is_infinite)

    @command("TRIGger:COUNt?")
    def chosen_trigger_count(self, limit: str | None = None) -> float:
        if limit is not None:
            return float(data.limit(limit, self.declared_value("trigger_count")))
        return math.inf if self.trigger_count_infinite else float(self.trigger_count)

    @command("DISPlay[:WINDow1]:TEXT:CLEar")
    def clear_text(self) -> None:
        self.display_text = ""

    @command("SYSTem:BEEPer[:IMMediate]")
    def beep(self) -> None:
        self.note("the meter beeps")

    @command("*OPT?")
    def installed_options(self) -> str:
        return "0"

    @command("SYSTem:LOCal")
    def go_to_local(self) -> None:
        """The model has no front panel to unlock."""
