"""The name of every model that comes with otdp-sim. The four reference devices are in this package."""

BUILT_IN = {
    "reference-psu": "sims.devices.psu:Psu",
    "reference-controller": "sims.devices.controller:Controller",
    "reference-can": "sims.devices.can_sensor:CanSensor",
    "reference-capture": "sims.devices.capture:Capture",
}
"""The reference devices of OTDP §12."""

CLASSES = {
    "dc-psu": "sims.instruments:DcPsu",
    "dmm": "sims.instruments:Dmm",
    "oscilloscope": "sims.instruments:Oscilloscope",
    "logic-analyser": "sims.instruments:LogicAnalyser",
    "function-generator": "sims.instruments:FunctionGenerator",
    "electronic-load": "sims.instruments:ElectronicLoad",
    "smu": "sims.instruments:Smu",
    "daq": "sims.instruments:Daq",
    "embedded-controller": "sims.instruments:EmbeddedController",
    "switch-matrix": "sims.instruments:SwitchMatrix",
    "spectrum-analyser": "sims.instruments:SpectrumAnalyser",
    "vna": "sims.instruments:Vna",
}
"""The twelve classes of instrument of OTDP §14."""

DESCRIBED = BUILT_IN | CLASSES
"""The models that come with a descriptor, NAME.json. A user may give NAME in place of that file's path."""

MODELS = DESCRIBED | {
    "modbus": "sims.protocols.modbus:ModbusDevice",
    "plant": "sims.devices.plant:Plant",
    "scpi-memory": "sims.devices.memory:ScpiMemory",
    "uds": "sims.protocols.uds:UdsDevice",
}
"""Every model that has a name of its own."""
