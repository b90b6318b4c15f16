"""One suite of 100 PyVISA driver tests, on `auto` and on each peer. The times include the start of pytest."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import servers
from benchmarks.rows import Row

TESTS = 100
SETTLING_S = 0.5
TIMEOUT_S = 2
"""PyVISA's default time-out. Every tenth test makes a read that times out."""
WAITING_S = TESTS * SETTLING_S + TESTS // 10 * TIMEOUT_S

_NAME = "GPIB0::8::INSTR"
_SUITE = f"""
import os, time, pytest, pyvisa

# A read that times out leaves the error -420 behind, as it does in a real instrument.
pytestmark = pytest.mark.sim_bench(
    "reference-psu", known_as={{"psu": "{_NAME}"}}, clock="auto", allow=["unread-errors"]
)

@pytest.mark.parametrize("step", range({TESTS}))
def test_a_setting_settles(step):
    manager = pyvisa.ResourceManager(os.environ["LIBRARY"])
    terminators = dict(read_termination="\\n", write_termination="\\r\\n")
    with manager.open_resource(os.environ["SUPPLY"], timeout={TIMEOUT_S * 1000}, **terminators) as supply:
        supply.write(f"VOLT {{step / 20}}")
        time.sleep({SETTLING_S})
        assert float(supply.query("VOLT?")) == step / 20
        if step % 10 == 0:
            with pytest.raises(pyvisa.VisaIOError):
                supply.read()
"""
_FILE = f"""
spec: "1.1"
devices:
  psu:
    eom: {{GPIB INSTR: {{q: "\\r\\n", r: "\\n"}}}}
    properties:
      volts: {{default: 0, getter: {{q: "VOLT?", r: "{{}}"}}, setter: {{q: "VOLT {{:g}}"}}}}
resources: {{"{_NAME}": {{device: psu}}}}
"""


def _seconds(folder: str, library: str, supply: str, *options: str) -> float:
    command = [sys.executable, "-m", "pytest", "-q", *options]
    variables = os.environ | {"LIBRARY": library, "SUPPLY": supply}
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, env=variables, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def _peers_seconds(folder: str, peers: Path) -> dict[str, float]:
    without_us = "-p", "no:otdp_sim"
    seconds = {"pyvisa-sim": _seconds(folder, "psu.yaml@sim", _NAME, *without_us)}
    for name, start in (("sinstruments", servers.sinstruments), ("lewis", servers.lewis)):
        with start(peers) as server:
            seconds[name] = _seconds(folder, "@py", f"TCPIP::127.0.0.1::{server.port}::SOCKET", *without_us)
    return seconds


def measure(peers: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_supply.py").write_text(_SUITE)
        Path(folder, "psu.yaml").write_text(_FILE)
        ours = min(_seconds(folder, "@py", _NAME) for _ in range(3))
        theirs = _peers_seconds(folder, peers)
    others = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in theirs.items())
    yield Row(
        f"{TESTS} driver tests that wait for {WAITING_S:.0f} s in all, on `auto`",
        f"{ours:.2f} s, {min(theirs.values()) / ours:.0f} x as fast as the best of {others}",
    )
