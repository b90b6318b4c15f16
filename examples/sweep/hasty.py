"""Measure a resistor at three voltages. It works on the bench, but it has two bugs that the sweep finds.

A reply that comes late is taken for the answer to the retry, which shifts every later answer by one. And an
error leaves the output on. `careful.py` mends both.
"""

import pyvisa


class Supply:
    def __init__(self):
        manager = pyvisa.ResourceManager()
        self.visa = manager.open_resource("TCPIP::supply.lab.test::5025::SOCKET", read_termination="\n")

    def ask(self, query):
        try:
            return self.visa.query(query)
        except pyvisa.VisaIOError:
            return self.visa.query(query)


supply = Supply()
supply.visa.write("OUTP ON")
for volts in (1, 2, 3):
    supply.visa.write(f"VOLT {volts}")
    print(f"{volts} V: {float(supply.ask('MEAS:CURR?')):.3f} A")
supply.visa.write("OUTP OFF")
