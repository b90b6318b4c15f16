"""The model `dmm`, and the products that it can pose as."""

from typing import Any, ClassVar

from sims.instruments.former_values import FormerMeterValues
from sims.instruments.meter_34410a import Meter34410A
from sims.instruments.meter_relatives import (
    Meter34401A,
    Meter34411A,
    Meter34460A,
    Meter34461A,
    Meter34465A,
    Meter34470A,
)
from sims.instruments.meter_settings import FUNCTIONS
from virtual_bus.model.spec import DeviceSpec

_RELATIVES = {
    product: model
    for model in (Meter34401A, Meter34411A, Meter34460A, Meter34461A, Meter34465A, Meter34470A)
    for product in model.products
}
_OTDP_FUNCTIONS = {
    "VOLTage[:DC]": "voltage_dc",
    "VOLTage:AC": "voltage_ac",
    "CURRent[:DC]": "current_dc",
    "CURRent:AC": "current_ac",
    "RESistance": "resistance_2w",
    "FRESistance": "resistance_4w",
    "CAPacitance": "capacitance",
    "FREQuency": "frequency",
    "TEMPerature": "temperature",
    "CONTinuity": "continuity",
    "DIODe": "diode",
}


class Dmm(Meter34410A, FormerMeterValues):
    """A digital multimeter, which follows the Agilent 34410A."""

    default_name = "dmm"
    main_values = ("function", "input", "input_amps", "input_ohms", "voltage_range", "nplc", "acquisition")
    identity = "otdp-sim,dmm,SIM001,1.0"
    products: ClassVar = {
        "34410A": "Agilent Technologies,34410A,MY00000001,2.40-2.40-0.09-46-09",
        **{product: model.products[product] for product, model in _RELATIVES.items()},
    }

    @classmethod
    def product_spec(cls, product: str) -> DeviceSpec:
        if relative := _RELATIVES.get(product):
            return relative.product_spec(product)
        return super().product_spec(product)

    def settings_in_force(self, channel: str) -> dict[str, Any]:
        names = FUNCTIONS[self.function]
        found: dict[str, Any] = {"function": _OTDP_FUNCTIONS.get(self.function, self.function)}
        if names.range and names.auto:
            fixed = {"mode": "fixed", "value": getattr(self, names.range)}
            found["range"] = {"mode": "auto"} if getattr(self, names.auto) else fixed
        if integration := names.integration:
            if self.function != "FRESistance":  # Four-wire resistance has no such setting.
                found["autozero"] = getattr(self, integration.auto_zero)
            by_time = getattr(self, integration.aperture_enabled)
            nplc = getattr(self, integration.nplc)
            seconds = getattr(self, integration.aperture) if by_time else nplc / self.line_frequency
            found["aperture"] = {"seconds": seconds}
        return found
