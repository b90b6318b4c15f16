"""A device built from a declarative descriptor (§6). It does what that says, and invents no physics."""

import logging
from pathlib import Path

from otdp_host import AdmissionError, Descriptor, admit
from otdp_host.admission.semantics import unsupported
from sims.described import passive_can, scpi, uart_json
from sims.described.values import defaults_taken
from virtual_bus.errors import BenchError, place
from virtual_bus.model.device import Device

logger = logging.getLogger("otdp_sim")

_BUILDERS = {
    "lan_scpi": scpi.build,
    "uart_scpi": scpi.build,
    "uart_json": uart_json.build,
    "can": passive_can.build,
}


def load_models(path: Path) -> list[type[Device]]:
    try:
        descriptor = admit(path)
    except AdmissionError as error:
        raise BenchError(str(error)) from None
    with place(path):
        model = model_of(descriptor)
    logger.warning("%s: a descriptor gives no values, so these are defaults: %s", path, defaults_taken(model))
    return [model]


def model_of(descriptor: Descriptor) -> type[Device]:
    if descriptor.integration.mode == "adapter":
        raise BenchError(
            "an adapter's descriptor holds no wire protocol, so no device can be made from it; "
            "name a model (module:Class) or a recording of the device instead"
        )
    for note in unsupported(descriptor):
        raise BenchError(f"{note.path}: {note.problem}; only raw TCP, UART and CAN devices can be served")
    return _BUILDERS[descriptor.transport.type](descriptor)
