"""The ticker of Windows, which needs nothing that other systems lack."""

import subprocess
import sys

SCRIPT = """
import importlib, sys
from virtual_bus.system import ticker

sys.platform, ticks = "win32", []
with importlib.reload(ticker).ticking(0.001, lambda *_: ticks.append(1)):
    while not ticks:
        pass
"""


def test_it_ends_well_where_the_fault_handler_had_its_signal():
    command = [sys.executable, "-X", "faulthandler", "-c", SCRIPT]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
