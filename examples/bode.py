"""Sweep a filter with PyMeasure's own drivers, find its corner, and plot its response to the file given.

Nothing here knows of a simulator. The same script runs on real instruments at these GPIB addresses.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from pymeasure.instruments.agilent import Agilent33220A
from pymeasure.instruments.keysight import KeysightDSOX1102G

generator, scope = Agilent33220A("GPIB0::10::INSTR"), KeysightDSOX1102G("GPIB0::7::INSTR")
generator.shape, generator.amplitude, generator.output = "SIN", 2, True
for channel in (scope.ch1, scope.ch2):
    channel.setup(display=True, vertical_range=2.5)

frequencies, gains_db = np.geomspace(100, 20_000, 24), []
for hertz in frequencies:
    generator.frequency, scope.timebase_range = hertz, 4 / hertz
    scope.digitize("channel1")
    before, after = (scope.download_data(name, 1000)[0].std() for name in ("channel1", "channel2"))
    gains_db.append(20 * np.log10(after / before))
generator.output = False

half_power_db = 10 * np.log10(0.5)
corner_hz = np.exp(np.interp(-half_power_db, np.negative(gains_db), np.log(frequencies)))
print(f"The corner is at {corner_hz:.0f} Hz.")

axes = Figure().subplots()
axes.semilogx(frequencies, gains_db, ".-", corner_hz, half_power_db, "o")
axes.set(xlabel="Frequency (Hz)", ylabel="Gain (dB)", title=f"The corner is at {corner_hz:.0f} Hz")
axes.grid(which="both")
axes.figure.savefig(sys.argv[1] if sys.argv[1:] else "bode.png")
