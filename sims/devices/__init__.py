"""The four reference devices of OTDP §12."""

BUILT_IN = {
    "reference-psu": "sims.devices.psu:Psu",
    "reference-controller": "sims.devices.controller:Controller",
    "reference-can": "sims.devices.can_sensor:CanSensor",
    "reference-capture": "sims.devices.capture:Capture",
}

MODELS = BUILT_IN | {"modbus": "sims.protocols.modbus:ModbusDevice"}
"""Every model that has a name of its own."""
