"""The model `embedded-controller`: its outputs, its telemetry record, and its restarts."""

from typing import ClassVar, Self

from sims.instruments.base import Instrument, terminal
from sims.protocols.scpi.status import Status
from virtual_bus import Reply, Value, command

_FULL_SPEED_RPM = 3000


class EmbeddedController(Instrument):
    """A board with two sensors, an LED, a fan and a telemetry record, which follows no product."""

    default_name = "board"
    identity = "otdp-sim,embedded-controller,SIM001,1.0"
    faults: ClassVar = {
        "stale_telemetry": "TELemetry? gives the last record again.",
        "firmware_mismatch": "A record names another firmware than *IDN? does.",
        "malformed_telemetry": "A record lacks its supply voltage, so the later fields move up.",
        "reboot": "The board restarts instead of running the line.",
    }

    supply = terminal(3.3)
    temperature = Value(298.15, unit="K", minimum=0, measured=True)
    led_enabled = Value(False)
    fan_duty = Value(0.0, unit="%", minimum=0, maximum=100)

    @Value.computed(float, unit="1/min")
    def fan_speed(self) -> float:
        return _FULL_SPEED_RPM * self.fan_duty / 100

    commands: ClassVar = {"CONTrol:LED": led_enabled, "CONTrol:FAN": fan_duty}

    boot_count = 0

    def take_over_from(self, predecessor: Self) -> None:
        self.boot_count = predecessor.boot_count

    def start(self) -> None:
        self.boot_count += 1
        self._booted_s = self.now
        self._sequence = 0
        self._record: tuple[object, ...] = ()

    def handle(self, request: bytes) -> Reply:
        if not self.fault("reboot"):
            return super().handle(request)
        self.reset()
        self._status = Status()
        self.start()
        return None

    @command("SYSTem:UPTime?")
    def uptime(self) -> float:
        return round(self.now - self._booted_s, 9)

    @command("SYSTem:BOOTs?")
    def boots(self) -> int:
        return self.boot_count

    @command("TELemetry?")
    def telemetry(self) -> tuple[object, ...]:
        if self._record and self.fault("stale_telemetry"):
            return self._record
        self._sequence += 1
        # The firmware version is the last field of the *IDN? answer.
        firmware = self.identity.rpartition(",")[2]
        if self.fault("firmware_mismatch"):
            firmware += "-other"
        heading = (f'"{firmware}"', self.boot_count, self._sequence, self.uptime())
        supply = self.supply
        readings = (self.temperature, self.fan_speed, self.fan_duty, self.led_enabled)
        self._record = (*heading, supply, *readings)
        self.sent_samples = {
            "supply voltage": [supply],
            "sensor temperature": [readings[0]],
            "fan frequency": [readings[1] / 60],
            "led digital_level": [self.led_enabled],
        }
        return (*heading, *readings) if self.fault("malformed_telemetry") else self._record
