"""The model `function-generator`, which is a 33220A unless it poses as one of its relatives."""

from sims.instruments.generator_relatives import RELATIVES
from sims.instruments.waveform_generator import WaveformGenerator
from virtual_bus.model.spec import DeviceSpec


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
