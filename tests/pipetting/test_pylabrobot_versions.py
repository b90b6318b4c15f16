"""What every version of PyLabRobot must do. tox runs this file under each, with few other packages."""

import json
import subprocess
import sys
from importlib.metadata import version

from tests.pipetting.decks import EXAMPLES, MANIFEST

SCRIPT = """
import runpy, subprocess, sys
runpy.run_path(sys.argv[1], run_name="__main__")
for name in ("contents_uL", "findings"):
    subprocess.run([sys.executable, "-m", "sims", "get", f"robot.{name}"], check=True)
"""


def dilute(example):
    """Run an example as its docstring says, check the robot's ledger, and return the run's stderr."""
    command = [
        "-m",
        "sims",
        "run",
        "--free-ports",
        MANIFEST,
        "--",
        sys.executable,
        "-uc",
        SCRIPT,
        EXAMPLES / example,
    ]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *_, tracked, contents, findings = done.stdout.splitlines()
    assert (tracked, json.loads(findings)) == ("A5 200.0", [])
    assert json.loads(contents)["plate:A5"] == {"plate:A1": 200 / 16, "buffer:A1": 200 * 15 / 16}
    return done.stderr


def test_the_example_runs_and_only_a_client_that_misnames_a_dispense_is_told():
    assert dilute("dilute.py").count("each dispense as aspirateInPlace") == (version("pylabrobot") == "0.2.1")
