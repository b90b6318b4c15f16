"""The four reference devices of OTDP §12, and the name of every model that comes with otdp-sim."""

BUILT_IN = {
    "reference-psu": "sims.devices.psu:Psu",
    "reference-controller": "sims.devices.controller:Controller",
    "reference-can": "sims.devices.can_sensor:CanSensor",
    "reference-capture": "sims.devices.capture:Capture",
}

CLASSES = {
    name: f"sims.instruments.{name.replace('-', '_')}:{name.title().replace('-', '')}"
    for name in (
        *("dc-psu", "dmm", "oscilloscope", "logic-analyser", "function-generator", "electronic-load", "smu"),
        *("daq", "embedded-controller", "switch-matrix", "spectrum-analyser", "vna"),
    )
}

DESCRIBED = BUILT_IN | CLASSES
"""The models whose name also stands for a descriptor."""

MODELS = DESCRIBED | {"modbus": "sims.protocols.modbus:ModbusDevice"}
"""Every model that has a name of its own."""
