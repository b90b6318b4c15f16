"""`hasty.py`, mended. The sweep finds nothing in it."""

import pyvisa


class Supply:
    def __init__(self):
        self.visa = self.connect()

    def connect(self):
        manager = pyvisa.ResourceManager()
        return manager.open_resource("TCPIP::supply.lab.test::5025::SOCKET", read_termination="\n")

    def ask(self, query):
        try:
            return self.visa.query(query)
        except (pyvisa.VisaIOError, ConnectionError):
            # On a new connection, no late reply and no piece of one can be waiting.
            self.visa.close()
            self.visa = self.connect()
            return self.visa.query(query)

    def tell(self, command):
        """A write alone would not notice a lost connection, so the supply is asked to confirm."""
        self.ask(f"{command};*OPC?")


supply = Supply()
try:
    supply.tell("OUTP ON")
    for volts in (1, 2, 3):
        supply.tell(f"VOLT {volts}")
        print(f"{volts} V: {float(supply.ask('MEAS:CURR?')):.3f} A")
finally:
    supply.tell("OUTP OFF")
