"""The model `dmm`, and the products that it can pose as."""

from typing import ClassVar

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
from virtual_bus.model.spec import DeviceSpec

_RELATIVES = {
    product: model
    for model in (Meter34401A, Meter34411A, Meter34460A, Meter34461A, Meter34465A, Meter34470A)
    for product in model.products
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
