"""Drivers for instruments that do not exist, so that nothing in the product can know them."""

from pymeasure.instruments import Channel, Instrument, SCPIMixin
from pymeasure.instruments.validators import strict_discrete_set, strict_range
from qcodes.instrument import VisaInstrument
from qcodes.parameters import Group, GroupParameter
from qcodes.validators import Numbers


class Zone(Channel):
    power = Channel.control("ZONE{ch}:POW?", "ZONE{ch}:POW %g", "In %.", strict_range, (0, 100))


class Oven(SCPIMixin, Instrument):
    zones = Instrument.MultiChannelCreator(Zone, [1, 2])
    setpoint = Instrument.control(
        "SETP?",
        "SETP %d",
        "In °C, and in tenths on the wire.",
        strict_range,
        (0, 300),
        set_process=lambda degrees: round(degrees * 10),
        get_process=lambda tenths: tenths / 10,
    )
    mode = Instrument.control("MODE?", "MODE %d", "", strict_discrete_set, ["hold", "ramp"], map_values=True)
    heating = Instrument.control(
        "HEAT:STAT?", "HEAT:STAT %d", "", strict_discrete_set, {True: 1, False: 0}, map_values=True
    )
    label = Instrument.control("LAB?", "LAB %s", "", cast=str)
    temperature = Instrument.measurement("TEMP?", "In °C.", get_process=lambda kelvin: kelvin - 273.15)
    pressure = Instrument.measurement("PRES?", "", get_process=lambda decades: 2.0**decades)
    door_open = Instrument.measurement("DOOR?", "", cast=bool)
    state = Instrument.measurement("STAT?", "", {"idle": "I", "fault": "F"}, map_values=True, cast=str)
    voltage = Instrument.measurement("READ?", "")
    current = Instrument.measurement("READ?", "")
    voltage_ac = Instrument.measurement("READ?", "")
    humidity = Instrument.measurement("HUM?", "")
    moisture = humidity
    fan_runs = Instrument.measurement("FAN?", "", cast=bool)
    inlet = Instrument.measurement("FLOW?", "", get_process_list=lambda both: both[0])
    outlet = Instrument.measurement("FLOW?", "", get_process_list=lambda both: both[1])

    def __init__(self, adapter, **settings):
        super().__init__(adapter, "Oven", write_termination="\r", read_termination="\r\n", **settings)


def _switch(header, after=""):
    query = f"{header}? {after.strip(', ')}".strip()
    states = {True: 1, False: 0}
    return Instrument.control(query, f"{header} %d{after}", "", strict_discrete_set, states, map_values=True)


class Supply(SCPIMixin, Instrument):
    output = _switch("OUTP")
    guard = _switch("GUAR")
    old_guard = _switch(":GUARD")
    relay_1 = _switch("REL", ", (@1)")
    relay_2 = _switch("REL", ", (@2)")
    protected = _switch("CURR:PROT:STAT")
    auto_range = _switch("SENS:CURR:RANG:AUTO")
    volts = Instrument.control("SOUR:VOLT?", "SOUR:VOLT %g", "", strict_range, (0, 30))
    amps = Instrument.control("CURR:LEV:IMM?", "CURR:LEV:IMM %g", "")
    hertz = Instrument.control("FREQ?", "FREQ %g Hz", "", strict_range, (0, 1e7))
    gain = Instrument.control("GAIN?", "GAIN %g", "")
    source_range = Instrument.control("SOUR:VOLT:RANG?", "SOUR:VOLT:RANG %g", "")
    sense_range = Instrument.control("SENS:VOLT:RANG?", "SENS:VOLT:RANG %g", "")
    amps_range = Instrument.control("SENS:CURR:RANG?", "SENS:CURR:RANG:AUTO 0;:SENS:CURR:RANG %g", "")
    mode = Instrument.control(
        "SOUR:FUNC?", "SOUR:FUNC %s", "", strict_discrete_set, ["VOLT", "CURR"], cast=str
    )

    def __init__(self, adapter, **settings):
        super().__init__(adapter, "Supply", write_termination="\n", read_termination="\n", **settings)

    def run_free(self):
        self.write("SOUR:VOLT INF")

    def set_up(self, part, level):
        self.write(":".join(["GUARD", part]) + f" {level}")

    def use_old_firmware(self):
        self.write("FREQENCY 1")


class Source(VisaInstrument):
    default_terminator = "\n"

    def __init__(self, name, address, **settings):
        super().__init__(name, address, **settings)
        most = {"QS200": 2}[self.IDN()["model"]]
        self.add_parameter(
            "level", get_cmd="LEV?", set_cmd="LEV {:.3f}", get_parser=float, scale=1000, vals=Numbers(0, most)
        )
        self.add_parameter("current", get_cmd=lambda: float(self.ask("CURR?").removesuffix("mA")) / 1000)
        gains = [
            self.add_parameter(name, GroupParameter, get_parser=float, vals=Numbers(0, 9)) for name in "pi"
        ]
        Group(gains, get_cmd="PID? 1", set_cmd="PID 1,{p},{i}")
