"""Trace a diode's curve with a PyMeasure procedure, save it to the CSV file given, and fit the diode.

Nothing here knows of a simulator. The same script runs on a real Keithley 2400 at this GPIB address.
"""

import sys
from pathlib import Path
from time import sleep

import numpy as np
from pymeasure.experiment import FloatParameter, IntegerParameter, Procedure, Results, Worker
from pymeasure.instruments.keithley import Keithley2400

THERMAL_VOLTS = 0.025852  # kT/q at 300 K


class DiodeCurve(Procedure):
    first_amps = FloatParameter("First current", units="A", default=1e-6)
    last_amps = FloatParameter("Last current", units="A", default=1e-2)
    points = IntegerParameter("Points", default=41)
    settling_s = FloatParameter("Settling time", units="s", default=2)

    DATA_COLUMNS = ("Current (A)", "Voltage (V)")

    def startup(self):
        self.smu = Keithley2400("GPIB0::24::INSTR")
        self.smu.reset()
        self.smu.source_mode = "current"
        self.smu.compliance_voltage = 2
        self.smu.enable_source()

    def execute(self):
        for amps in np.geomspace(self.first_amps, self.last_amps, self.points):
            self.smu.source_current = amps
            sleep(self.settling_s)
            self.emit("results", {"Current (A)": amps, "Voltage (V)": self.smu.voltage})
            if self.should_stop():
                break

    def shutdown(self):
        self.smu.shutdown()


path = Path(sys.argv[1] if len(sys.argv) > 1 else "diode.csv")
if path.exists():
    sys.exit(f"{path} exists, and PyMeasure would add to it; name a new file.")
procedure = DiodeCurve()
results = Results(procedure, str(path))
worker = Worker(results)
worker.start()
worker.join(timeout=600)
if procedure.status != Procedure.FINISHED:
    sys.exit("The procedure did not finish.")

# Well above the saturation current, the voltage is a straight line in the logarithm of the current.
slope, intercept = np.polyfit(np.log(results.data["Current (A)"]), results.data["Voltage (V)"], 1)
print(f"The ideality factor is {slope / THERMAL_VOLTS:.2f}.")
print(f"The saturation current is {np.exp(-intercept / slope) * 1e9:.1f} nA.")
