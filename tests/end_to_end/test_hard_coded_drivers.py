"""Drivers from QCoDeS and PyMeasure, in scripts that name their instruments as on a real bench."""

import json
import os
import sys

from tests.clients import otdp_sim

NAMES = {"gpib": "GPIB0::8::INSTR", "usb": "USB0::0x05E6::0x2260::1234::INSTR", "serial": "COM3"}
BENCH = "".join(
    f'[devices.{bus}]\nmodel = "reference-psu"\nknown_as = "{name}"\n' for bus, name in NAMES.items()
)

QCODES = f"""
from qcodes.instrument_drivers.Keysight import KeysightB2962A

supplies = [KeysightB2962A(bus, name) for bus, name in {NAMES}.items()]
for volts, supply in enumerate(supplies, 1):
    supply.ch1.source_voltage(volts)
    supply.ch1.enable(volts > 1)
for supply in supplies:
    print("=>", supply.address, supply.IDN()["serial"], supply.ch1.source_voltage(), supply.ch1.enable())
"""

PYMEASURE = f"""
from pymeasure.instruments.keithley import Keithley2260B

supplies = [Keithley2260B(name, asrl=dict(baud_rate=19200)) for name in {list(NAMES.values())}]
for volts, supply in enumerate(supplies, 1):
    supply.voltage_setpoint = volts
    supply.output_enabled = volts > 1
print([(supply.voltage, supply.check_errors()) for supply in supplies])
"""

SWEEP = """
from pymeasure.instruments.keithley import Keithley2260B

supply = Keithley2260B("GPIB0::8::INSTR")
supply.adapter.connection.clear()
supply.output_enabled = True
for volts in (1.5, 2.5):
    supply.voltage_setpoint = volts
    print(supply.voltage, supply.adapter.connection.read_stb())
"""


def run(tmp_path, *command):
    (bench := tmp_path / "bench.toml").write_text(BENCH)
    result = otdp_sim("run", bench, "--", *command, env=os.environ | {"HOME": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_qcodes_script_runs_unedited(tmp_path):
    assert [line for line in run(tmp_path, sys.executable, "-c", QCODES).splitlines() if "=>" in line] == [
        "=> GPIB0::8::INSTR SIM001 1.0 False",
        "=> USB0::0x05E6::0x2260::1234::0::INSTR SIM001 2.0 True",
        "=> ASRL3::INSTR SIM001 3.0 True",
    ]


def test_a_pymeasure_script_runs_unedited(tmp_path):
    assert run(tmp_path, sys.executable, "-c", PYMEASURE) == "[(0.0, []), (2.0, []), (3.0, [])]\n"


def test_a_script_is_recorded_through_visa_and_replayed_with_the_instrument_gone(tmp_path):
    path, script = tmp_path / "sweep.jsonl", ["--", sys.executable, "-c", SWEEP]
    recorded = run(
        tmp_path, sys.executable, "-m", "sims", "record", "--to", "visa:GPIB0::8::INSTR", "-o", path, *script
    )
    replayed = otdp_sim("replay", path, *script)
    assert (recorded, replayed.stdout, replayed.returncode) == ("1.5 0\n2.5 0\n", recorded, 0)
    events = [event.get("in_event") for event in map(json.loads, path.read_text().splitlines())]
    assert list(filter(None, events)) == ["device clear", "status poll", "status poll"]
    assert otdp_sim("verify", path, "--model", "reference-psu").returncode == 0
