"""The four reference devices of OTDP §12."""

BUILT_IN = {
    "reference-psu": "sims.devices.psu:Psu",
    "reference-controller": "sims.devices.controller:Controller",
    "reference-can": "sims.devices.can_sensor:CanSensor",
    "reference-capture": "sims.devices.capture:Capture",
}

MODELS = BUILT_IN | {
    "modbus": "sims.protocols.modbus:ModbusDevice",
    "dc-psu": "sims.instruments.dc_psu:DcPsu",
    "electronic-load": "sims.instruments.electronic_load:ElectronicLoad",
    "smu": "sims.instruments.smu:Smu",
    "switch-matrix": "sims.instruments.switch_matrix:SwitchMatrix",
    "embedded-controller": "sims.instruments.embedded_controller:EmbeddedController",
    "daq": "sims.instruments.daq:Daq",
    "logic-analyser": "sims.instruments.logic_analyser:LogicAnalyser",
}
"""Every model that has a name of its own."""
