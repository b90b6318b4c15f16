"""Unedited programs on the clock `auto`, in the bench's own process and as a COMMAND."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Row

HOUR = 3600

_OVEN = """
clock = "auto"
[devices.oven]
model = "modbus"
known_as = "tcp://127.0.0.2:502"
values.temperature = { signal = "sine", amplitude = 5, offset = 80, period_s = 600 }
options.registers = [
    { name = "temperature", table = "input", address = 0, scale = 0.1 },
    { name = "power", table = "holding", address = 0 },
]
"""
_CONTROLLER = f"""
import time
from pymodbus.client import ModbusTcpClient

with ModbusTcpClient("127.0.0.2") as oven:
    for _ in range({HOUR}):
        error = 80 - oven.read_input_registers(0).registers[0] / 10
        assert not oven.write_register(0, round(50 + 5 * error)).isError()
        time.sleep(1)
"""
_SENSOR = """
clock = "auto"
[devices.sensor]
model = "reference-can"
known_as = "can:can0"
"""
_READER = f"""
import time, can

with can.Bus(interface="socketcan", channel="can0") as bus:
    began = time.monotonic()
    for _ in range(50 * {HOUR}):
        assert bus.recv(1)
    assert round(time.monotonic() - began) == {HOUR}
"""
_TEST = """
import runpy, pytest

@pytest.mark.sim_bench("bench.toml")
def test_an_hour():
    runpy.run_path("program.py")
"""


def _an_hour(work: str, bench: str, program: str) -> Row:
    """Each figure counts the whole command, with the start of Python and of pytest or otdp-sim."""
    commands = {
        "in a test": ["-m", "pytest", "-q", "test_program.py"],
        "as a COMMAND": ["-m", "sims", "run", "bench.toml", "--", sys.executable, "program.py"],
    }
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (("bench.toml", bench), ("program.py", program), ("test_program.py", _TEST)):
            Path(folder, name).write_text(text)
        for how, arguments in commands.items():
            began = time.perf_counter()
            subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
            figures.append(f"{HOUR / (time.perf_counter() - began):,.0f} x real time {how}")
    return Row(work, "; ".join(figures))


def measure(peers: Path) -> Iterator[Row]:
    yield _an_hour("An unedited hour of a 1 Hz Modbus control loop, on `auto`", _OVEN, _CONTROLLER)
    yield _an_hour(
        "An unedited hour of the reference CAN sensor into python-can, on `auto`", _SENSOR, _READER
    )
