"""A sensor that only sends, and has just one kind of CAN frame (OTDP §12, reference-can)."""

import struct

from virtual_bus import CanDevice, CanFrame, Option, Value

_FRAME_ID = 0x1A2


class CanSensor(CanDevice):
    """OTDP's reference CAN sensor, which sends its voltage and current every 20 ms."""

    default_name = "can_sensor"

    # The longest period is one day.
    period_ms = Option(20.0, minimum=0.1, maximum=86_400_000)

    # The limits are what the frame can hold: 16 unsigned bits of 10 mV, and 16 signed bits of 100 mA.
    voltage = Value(12.34, unit="V", minimum=0, maximum=655.35, resolution=0.01, measured=True)
    current = Value(-10.0, unit="A", minimum=-3276.8, maximum=3276.7, resolution=0.1, measured=True)

    def start(self) -> None:
        self.every(self.period_ms / 1000, self.report)

    def report(self) -> None:
        centivolts = round(self.voltage * 100)
        deciamps = round(self.current * 10)
        self.send(CanFrame(_FRAME_ID, struct.pack(">Hh", centivolts, deciamps)))
