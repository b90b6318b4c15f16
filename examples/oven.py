"""Hold an oven at 70 °C for an hour with a PID controller, and plot the result to the file given.

Nothing here knows of a simulator. The same script runs on a real heater and thermometer at these addresses.
"""

import math
import sys
import time

import minimalmodbus
from matplotlib.figure import Figure
from pymodbus.client import ModbusTcpClient

SETPOINT = 70
MOST_WATTS = 200
PROPORTIONAL, INTEGRAL, DERIVATIVE = 20, 0.1, 40


class Pid:
    def __init__(self):
        self.integral = 0
        self.previous = None

    def watts(self, degrees, now):
        then, before = self.previous or (now - 1, degrees)
        self.previous = now, degrees
        error = SETPOINT - degrees
        wanted = PROPORTIONAL * error + self.integral - DERIVATIVE * (degrees - before) / (now - then)
        if 0 < wanted < MOST_WATTS:  # The integral must not wind up while the heater is at a limit.
            self.integral += INTEGRAL * error * (now - then)
        return min(max(wanted, 0), MOST_WATTS)


thermometer = minimalmodbus.Instrument("/dev/ttyUSB0", 1)
pid = Pid()
log = []
with ModbusTcpClient("heater.lab.test") as heater:
    began = time.monotonic()
    for second in range(3600):
        time.sleep(max(began + second - time.monotonic(), 0))
        try:
            degrees = thermometer.read_register(0, 2, functioncode=4)
            watts = pid.watts(degrees, time.monotonic())
        except minimalmodbus.NoResponseError:  # Without its sensor, the oven must not heat.
            degrees, watts, pid.previous = math.nan, 0, None
        heater.write_register(0, round(10 * watts))
        log.append((second / 60, degrees, watts))
    heater.write_register(0, 0)

minutes, temperatures, powers = zip(*log, strict=True)
print(f"The oven ends at {temperatures[-1]:.0f} degrees, with {sum(powers[-300:]) / 300:.1f} W.")
print(f"The sensor was lost for {sum(map(math.isnan, temperatures))} s.")

figure = Figure()
above, below = figure.subplots(2, sharex=True)
above.plot(minutes, temperatures)
above.set(ylabel="Temperature (°C)")
below.plot(minutes, powers)
below.set(xlabel="Time (min)", ylabel="Power (W)")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "oven.png")
