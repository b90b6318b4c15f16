"""The model `function-generator`, which is a 33220A unless it poses as one of its relatives."""

from typing import Any

from sims.instruments.generator_relatives import RELATIVES
from sims.instruments.levels import INFINITY
from sims.instruments.waveform_generator import WaveformGenerator
from virtual_bus.model.spec import DeviceSpec

_OTDP_FUNCTIONS = {
    "SINusoid": "sine",
    "SQUare": "square",
    "RAMP": "ramp",
    "PULSe": "pulse",
    "NOISe": "noise",
    "DC": "dc",
    "USER": "arbitrary",
}


class FunctionGenerator(WaveformGenerator):
    """A function and arbitrary waveform generator, which follows the Agilent 33220A."""

    default_name = "generator"
    main_values = ("enabled", "function", "frequency", "amplitude", "offset", "output")
    identity = "otdp-sim,function-generator,SIM001,1.0"

    @classmethod
    def product_spec(cls, product: str) -> DeviceSpec:
        if cls is FunctionGenerator and product in RELATIVES:
            return RELATIVES[product].product_spec(product)
        return super().product_spec(product)

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        found: dict[str, Any] = {
            "function": _OTDP_FUNCTIONS[self.function],
            "offset_v": self.offset,
            "load_ohm": None if self.declared_ohms == INFINITY else self.declared_ohms,
        }
        if self.function != "DC":
            found["amplitude_vpp"] = self.amplitude
        if self.function not in ("DC", "NOISe"):
            found |= {"frequency_hz": self.frequency, "phase_deg": self.phase}
        if self.function in ("SQUare", "PULSe"):
            percent = self.duty_cycle if self.function == "SQUare" else self.function_pulse_dcycle
            found["duty_cycle"] = percent / 100
        return found
