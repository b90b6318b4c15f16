"""The four reference devices of OTDP §12."""

BUILT_IN = {
    "reference-psu": "sims.devices.psu:Psu",
    "reference-controller": "sims.devices.controller:Controller",
    "reference-can": "sims.devices.can_sensor:CanSensor",
    "reference-capture": "sims.devices.capture:Capture",
}
