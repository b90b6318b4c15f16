"""`candump -L` logged `tester.py` on vcan0, with a simulated ECU among 16 periodic messages of a DBC.

The log begins 4.6 s before the tester's first request.
"""

import runpy
import sys
from pathlib import Path

import pytest

from tests.clients import otdp_sim

FOLDER = Path(__file__).with_name("diagnostic_session")
PRINTED = "OTDPSIM0123456789\n[1, 2, 3, 4, 5]\ntwenty letters long.\n"
KEEP_ALIVE = ("--ignore", "#023E")


def replay(*flags, arguments=()):
    wiring = ("--known-as", "can:vcan0", "--link", "slcan://127.0.0.1:0", "--clock", "auto")
    command = (sys.executable, FOLDER / "tester.py", *arguments)
    return otdp_sim(
        "replay", FOLDER / "session.log.gz", *wiring, "--host-ids", "7E0,7DF", *flags, "--", *command
    )


@pytest.mark.parametrize("flags", [KEEP_ALIVE, ("--order", "any")])
def test_the_tester_that_made_the_log_passes(flags):
    result = replay(*flags)
    assert (result.returncode, result.stdout) == (0, PRINTED), result.stderr


def test_a_tester_that_also_resets_the_ecu_fails():
    result = replay(*KEEP_ALIVE, arguments=["--reset"])
    assert result.returncode == 1
    assert "actual  7E0#0211010000000000\n" in result.stderr
    assert "\\n" not in result.stderr


@pytest.mark.sim_replay(
    FOLDER / "session.log.gz", host_ids="7E0,7DF", ignore="#023E", known_as="can:vcan0", clock="auto"
)
def test_the_marker_takes_the_same_options(capsys):
    runpy.run_path(str(FOLDER / "tester.py"), run_name="__main__")
    assert capsys.readouterr().out == PRINTED
