"""How a test's child processes find that test's benches, and no others."""

import json
import os
from pathlib import Path
from typing import Any

from virtual_bus.errors import BenchError

VARIABLE = "OTDP_SIM_TEST_BENCHES"
"""This environment variable lists an address file for each of the test's benches, as PATH lists folders."""

Device = tuple[str, dict[str, Any]]
"""A device's name, and the fields of its endpoint."""


def inherited_devices() -> list[Device] | None:
    """The devices of the test that started this process, or None if no test did."""
    if VARIABLE not in os.environ:
        return None
    try:
        benches = [json.loads(Path(file).read_bytes()) for file in os.environ[VARIABLE].split(os.pathsep)]
    except OSError:
        raise BenchError("the test that started this process has ended, and its bench with it") from None
    return [device for bench in benches for device in bench["devices"].items()]
